// Browsing, installing and switching plugins.

import * as vscode from "vscode";
import { type Deed, heading, inert, offer, showing, tell } from "./messages.ts";
import type { Session } from "./session.ts";
import { apply } from "./setup.ts";

interface Offer {
  id: string;
  description: string;
}

interface Plugin extends Offer {
  contents: string;
  whyOff: string | null;
  /** Deputize installed it, and not Claude Code. */
  isOurs: boolean;
  options: { key: string; description: string; sensitive: boolean; missing: boolean }[];
}

interface Listing {
  installed: Plugin[];
  offers: Offer[];
  warnings: string[];
}

/** Takes the words that plugins' own instructions tell users to type after `/plugin`. */
export function pluginCommand(session: Session, words: string): Promise<void> {
  const [, verb, name = ""] = /^(marketplace\s+add|\S+)\s+(.+)$/.exec(words) ?? [];
  if (!words) return browse(session);
  if (verb === "install" || verb === "update") return install(session, name, verb);
  if (verb === "enable" || verb === "disable") return turn(session, name, verb === "enable");
  if (verb === "uninstall") return uninstall(session, name);
  if (verb?.startsWith("marketplace") && verb.endsWith("add")) return addMarketplace(session, name);
  throw new Error(
    "/plugin takes nothing, or: install, update, uninstall, enable or disable and a name, " +
      "or marketplace add SOURCE.",
  );
}

async function browse(session: Session): Promise<void> {
  const { installed, offers, warnings } = await session.program.ask<Listing>("plugins");
  for (const warning of warnings) void vscode.window.showWarningMessage(inert(warning));
  const add = async () => {
    const prompt = "A folder, a git URL, or GitHub's owner/repo";
    const source = await vscode.window.showInputBox({ title: "Where is the marketplace?", prompt });
    if (source?.trim()) await addMarketplace(session, source.trim());
  };
  await offer("Plugins", "Search by name or purpose", [
    heading("installed"),
    ...installed.map((plugin) => ({
      label: `$(${plugin.whyOff ? "circle-slash" : "pass"}) ${plugin.id}`,
      description: `${plugin.whyOff ? "off" : "on"} · ${plugin.contents}`,
      detail: plugin.description,
      run: () => manage(session, plugin),
    })),
    heading(""),
    { label: "$(add) Add a marketplace…", run: add },
    heading("available"),
    ...offers.map(({ id, description }) => ({
      label: `$(cloud-download) ${id}`,
      detail: description,
      run: () => install(session, id, "install"),
    })),
  ]);
}

function manage(session: Session, plugin: Plugin): Promise<void> {
  const { id, whyOff, contents, isOurs, options } = plugin;
  const set = (option: Plugin["options"][number]): Deed => ({
    label: `$(gear) Set ${option.key}…`,
    description: option.missing ? "It needs a value" : option.description,
    run: async () => {
      if (await configure(session, id, option)) await apply(session, `${option.key} is set.`);
    },
  });
  const own: Deed[] = [
    { label: "$(sync) Update", run: () => install(session, id, "update") },
    { label: "$(trash) Uninstall", run: () => uninstall(session, id) },
  ];
  return offer(id, whyOff ? `It is off: ${whyOff}` : `It is on, with ${contents}`, [
    {
      label: whyOff ? "$(pass) Switch on" : "$(circle-slash) Switch off",
      run: () => turn(session, id, whyOff !== null),
    },
    ...options.map(set),
    ...(isOurs ? own : []),
  ]);
}

async function addMarketplace(session: Session, source: string): Promise<void> {
  await showing(`Fetching ${source}`, () => session.program.ask("addMarketplace", { source }));
  await browse(session);
}

async function install(session: Session, plugin: string, verb: "install" | "update") {
  const { installed, unchanged } = await showing(`Fetching ${plugin}`, () =>
    session.program.ask<{ installed: Plugin[]; unchanged: string[] }>(`${verb}Plugin`, { plugin }),
  );
  for (const { id, options } of installed) {
    for (const option of options) if (option.missing) await configure(session, id, option);
  }
  const names = installed.map(({ id, contents }) => `${id} (${contents})`).join(", ");
  if (names) await apply(session, `Installed ${names}.`);
  else if (unchanged.length > 0) tell(`${unchanged.join(", ")} is up to date.`);
}

async function configure(session: Session, plugin: string, option: Plugin["options"][number]) {
  const { key, description, sensitive } = option;
  const value = await vscode.window.showInputBox({
    title: `${plugin} asks for ${key}`,
    prompt: inert(description),
    password: sensitive,
    ignoreFocusOut: true,
  });
  if (value) await session.program.ask("configurePlugin", { plugin, key, value });
  return Boolean(value);
}

async function turn(session: Session, plugin: string, enabled: boolean): Promise<void> {
  const { text } = await session.program.ask<{ text: string }>("switchPlugin", { plugin, enabled });
  await apply(session, text);
}

async function uninstall(session: Session, plugin: string): Promise<void> {
  const { id } = await session.program.ask<{ id: string }>("uninstallPlugin", { plugin });
  await apply(session, `Uninstalled ${id}.`);
}
