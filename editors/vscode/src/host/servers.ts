// The MCP servers: how each one is, and signing in.

import { setTimeout } from "node:timers/promises";
import * as vscode from "vscode";
import type { McpServer } from "../shared/state.ts";
import { attempt, type Deed, tell } from "./messages.ts";
import type { Session } from "./session.ts";

const POLL_MS = 250;
const ICONS = {
  starting: "loading~spin",
  connected: "pass",
  needsSignIn: "account",
  failed: "error",
  off: "circle-slash",
};

export async function signIn(session: Session, server: string): Promise<void> {
  if (!(await session.program.ask<{ signedIn: boolean }>("signIn", { server })).signedIn) return;
  await session.listServers(true);
  tell(`You are signed in to ${server}.`);
}

/** The list follows the servers as they start. */
export async function pickServer(session: Session): Promise<void> {
  await session.listServers(true);
  const reload: Deed = {
    label: "$(refresh) Read the settings again",
    description: "After `deputize mcp add` in a terminal",
    run: async () => {
      if (await session.reload()) await pickServer(session);
      else tell("They are read once this run has ended.");
    },
  };
  const entry = ({ name, origin, address, state, text }: McpServer): Deed => ({
    label: `$(${ICONS[state]}) ${name}`,
    description: text,
    detail: `${address} · ${origin}`,
    run: () => {
      if (state === "needsSignIn") return signIn(session, name);
      return state === "failed" ? pickServer(session) : undefined;
    },
  });
  const list = vscode.window.createQuickPick<Deed>();
  const closed = new AbortController();
  list.title = "MCP servers";
  list.placeholder =
    session.status.servers.length > 0
      ? "Choose one to sign in, or to try it again"
      : "None is set up";
  list.onDidHide(() => {
    closed.abort();
    list.dispose();
  });
  list.onDidAccept(() => {
    const [chosen] = list.selectedItems;
    list.hide();
    void attempt(() => chosen?.run?.());
  });
  list.show();
  let drawn = "";
  while (!closed.signal.aborted) {
    const { servers } = session.status;
    if (drawn !== JSON.stringify(servers)) list.items = [...servers.map(entry), reload];
    drawn = JSON.stringify(servers);
    if (servers.every(({ state }) => state !== "starting")) return;
    await setTimeout(POLL_MS);
    await session.listServers();
  }
}
