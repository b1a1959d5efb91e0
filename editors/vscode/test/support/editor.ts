// VS Code, as code-server in Chromium, with the packaged extension installed.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Browser, FrameLocator, Locator, Page } from "playwright-core";
import { launch, which } from "./chromium.ts";
import { PATIENCE_MS, type Project, until } from "./project.ts";

const QUIET = {
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.tips.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.lightbulb.enabled": "off",
  "editor.stickyScroll.enabled": false,
  "editor.colorDecorators": false,
  "editor.links": false,
  "editor.folding": false,
  "editor.quickSuggestions": { other: "off" },
  "breadcrumbs.enabled": false,
  "remote.autoForwardPorts": false,
  "workbench.localHistory.enabled": false,
  "workbench.commandPalette.experimental.enableNaturalLanguageSearch": false,
  "extensions.ignoreRecommendations": true,
  "git.enabled": false,
  "workbench.reduceMotion": "on",
  "editor.cursorBlinking": "solid",
  "files.autoSave": "off",
  "window.autoDetectColorScheme": true,
};

/** A spinner would have the window drawn again and again. */
const STILL = `{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("*, ::before { animation: none !important }");
  if (window === top) document.adoptedStyleSheets.push(sheet);
}`;

/** The built-in extensions that are kept. The others, language servers above all, only cost time. */
const BUILT_IN = ["theme-defaults", "theme-seti", "javascript", "markdown-basics"];

const ONE_TRY = { timeout: 20_000 };
const MOST_TRIES = 8;

/** VS Code drops a pick if its list is redrawn, or loses the focus, during the click. */
async function untilTaken(pick: (isRetry: boolean) => Promise<void>): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      await pick(tries > 1);
      return;
    } catch (error) {
      if (tries === MOST_TRIES) throw error;
    }
  }
}

export class Editor {
  page!: Page;
  private browser?: Browser;
  private server?: ChildProcess;
  private readonly project: Project;

  constructor(project: Project) {
    this.project = project;
  }

  /** The chat, which is the first webview that opens. */
  get chat(): FrameLocator {
    return this.webview("[src*='purpose=webviewView']");
  }

  /** A subagent's tab. */
  get tab(): FrameLocator {
    return this.webview(":not([src*='purpose=webviewView'])");
  }

  async start(settings: object, moreFlags: string[] = []): Promise<void> {
    const { env, root, scratch } = this.project;
    const data = join(scratch, "editor");
    // Only here is a setting of machine scope read.
    for (const [folder, values] of Object.entries({ User: QUIET, Machine: settings })) {
      mkdirSync(join(data, folder), { recursive: true });
      writeFileSync(join(data, folder, "settings.json"), JSON.stringify(values));
    }
    const keys = [{ key: "f9", command: "workbench.action.closeAllEditors" }];
    writeFileSync(join(data, "User/keybindings.json"), JSON.stringify(keys));
    const workspace = join(scratch, "shop.code-workspace");
    writeFileSync(workspace, JSON.stringify({ folders: [{ path: root }, { path: "second" }] }));
    const shipped = resolve(which("code-server"), "../../share/code-server/lib/vscode/extensions");
    for (const name of BUILT_IN) {
      cpSync(join(shipped, name), join(data, "built-in", name), { recursive: true });
    }
    const common = [
      `--user-data-dir=${data}`,
      `--extensions-dir=${join(data, "extensions")}`,
      `--builtin-extensions-dir=${join(data, "built-in")}`,
    ];
    execFileSync("code-server", [...common, "--install-extension", resolve("deputize.vsix")], {
      env,
    });
    const flags = [
      "--auth=none",
      "--bind-addr=127.0.0.1:0",
      "--disable-telemetry",
      "--disable-update-check",
    ];
    const server = spawn("code-server", [...common, ...flags, ...moreFlags], {
      env,
      detached: true,
    });
    this.server = server;
    let said = "";
    for (const stream of [server.stdout, server.stderr]) {
      stream.setEncoding("utf8").on("data", (text: string) => (said += text));
    }
    const address = () => /listening on (http:\S+)\s/.exec(said)?.[1];
    await until("code-server listens", () => address() !== undefined);

    this.browser = await launch(env);
    const viewport = { width: 1280, height: 960 };
    this.page = await this.browser.newPage({
      viewport,
      colorScheme: "dark",
      reducedMotion: "reduce",
    });
    this.page.setDefaultTimeout(PATIENCE_MS);
    await this.page.addInitScript(STILL);
    await this.page.goto(`${address() ?? ""}?workspace=${workspace}`);
    await this.page.getByRole("treeitem", { name: "README.md" }).waitFor();
    await this.widenSideBar();
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    if (!this.server?.pid) return;
    process.kill(-this.server.pid, "SIGKILL");
    await once(this.server, "exit");
  }

  get isStarted(): boolean {
    return this.server !== undefined;
  }

  async reload(): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.command("Developer: Reload Window")]);
  }

  /** An entry of the list that is open. */
  entry(text: string | RegExp): Locator {
    return this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: text });
  }

  /** Waits for a notification. VS Code shows no toast for one that closely follows others. */
  async tells(text: string): Promise<Locator> {
    const item = this.page.locator(".notification-list-item:visible", { hasText: text }).first();
    try {
      await item.waitFor({ timeout: 10_000 });
    } catch {
      await this.command("Notifications: Show Notifications");
      await item.waitFor();
    }
    return item;
  }

  /** Runs a command by its name in the palette. */
  async command(name: string): Promise<void> {
    await untilTaken((isRetry) => this.quickOpen(`>${name}`, name, isRetry));
  }

  /** By a key, which costs far less than the palette. */
  async closeAll(): Promise<void> {
    await this.page.locator(".part.statusbar").press("F9");
    await this.page.locator(".editor-group-container.empty").waitFor();
  }

  /** No other file may have this name: the list shows recent files before it has searched. */
  async openFile(name: string): Promise<void> {
    await untilTaken(async (isRetry) => {
      await this.quickOpen(name, name, isRetry);
      await this.page.getByRole("tab", { name, selected: true }).waitFor(ONE_TRY);
    });
  }

  /** By its number in the margin, since a busy machine takes a double click for two. */
  async selectLine(line: number, modifiers: "Alt"[] = []): Promise<void> {
    const numbers = this.page.locator(".editor-group-container .line-numbers");
    await numbers.getByText(String(line), { exact: true }).click({ modifiers });
  }

  /** Types at the end of the open file, and leaves it unsaved. */
  async append(text: string): Promise<void> {
    await this.page.locator(".editor-group-container .view-lines").click();
    await this.page.keyboard.press("Control+End");
    await this.page.keyboard.insertText(text);
    await this.page.locator(".tab.active.dirty").waitFor();
  }

  /** Answers the input box or list whose title or prompt holds `asks`. */
  async reply(asks: string, text: string): Promise<void> {
    const widget = this.page.locator(".quick-input-widget", { hasText: asks });
    await widget.locator(".quick-input-box input").fill(text);
    await this.page.keyboard.press("Enter");
  }

  async prompt(text: string): Promise<void> {
    await this.chat.getByRole("textbox", { name: "Prompt" }).fill(text);
    await this.chat.getByRole("button", { name: "Send", exact: true }).click();
  }

  /** Waits until no run is under way. */
  async idle(): Promise<void> {
    await this.chat.getByRole("button", { name: "Send", exact: true }).waitFor();
  }

  /** Saves a picture in each theme, if SCREENSHOTS names a folder. */
  async screenshot(name: string): Promise<void> {
    const folder = process.env.SCREENSHOTS;
    if (!folder) return;
    for (const colorScheme of ["light", "dark"] as const) {
      await this.page.emulateMedia({ colorScheme });
      await this.chat.locator(`body.vscode-${colorScheme}`).waitFor({ state: "attached" });
      await this.page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
    }
  }

  async saveFailure(): Promise<void> {
    await this.page.screenshot({ path: "failure.png" });
  }

  /** VS Code gives a section that was collapsed at a reload its least height. */
  async heightenChat(): Promise<void> {
    const box = await this.page.getByRole("button", { name: "Subagents Section" }).boundingBox();
    if (!box) throw new Error("there is no Subagents view");
    await this.drag([200, box.y], [200, 760]);
  }

  private async widenSideBar(): Promise<void> {
    const box = await this.page.locator(".part.sidebar").boundingBox();
    if (!box) throw new Error("there is no side bar");
    await this.drag([box.x + box.width, 400], [box.x + 440, 400]);
  }

  private async drag(from: [number, number], to: [number, number]): Promise<void> {
    const { mouse } = this.page;
    await mouse.move(...from);
    await mouse.down();
    await mouse.move(...to);
    await mouse.up();
  }

  private async quickOpen(typed: string, label: string, isRetry: boolean): Promise<void> {
    const input = this.page.locator(".quick-input-box input");
    if (isRetry && (await input.isVisible())) await input.press("Escape");
    await this.page.locator(".command-center-center").click();
    await input.fill(typed, ONE_TRY);
    await this.page
      .locator(".quick-input-list .label-name")
      .getByText(label, { exact: true })
      .first()
      .click(ONE_TRY);
  }

  private webview(which: string): FrameLocator {
    return this.page.frameLocator(`iframe.webview${which}`).frameLocator("#active-frame");
  }
}
