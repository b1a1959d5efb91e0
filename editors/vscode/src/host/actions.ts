// What the user can ask for, from a page, the tree or the command palette.

import * as vscode from "vscode";
import { help } from "../shared/commands.ts";
import { titleOf } from "../shared/format.ts";
import type { FromPage } from "../shared/state.ts";
import { attachments } from "./attachments.ts";
import { exportRun } from "./export.ts";
import { openFile } from "./files.ts";
import { inert } from "./messages.ts";
import { newAgent } from "./new-agent.ts";
import type { Pages } from "./pages.ts";
import { pluginCommand } from "./plugins.ts";
import type { Reviews } from "./review.ts";
import { pickServer, signIn } from "./servers.ts";
import type { Session } from "./session.ts";
import {
  pasteKey,
  pickModel,
  pickSignIn,
  trustProject,
  useChatGpt,
  useOllama,
  useProgram,
} from "./setup.ts";

export interface Parts {
  session: Session;
  pages: Pages;
  reviews: Reviews;
}

/** What a prompt does, if it is a command that is not the program's. */
function ownCommand(text: string, parts: Parts): (() => unknown) | undefined {
  const { session, pages, reviews } = parts;
  const [, name, rest = ""] = /^\/(\S+)\s*([^]*)$/.exec(text) ?? [];
  const bare = (run: () => unknown) => {
    if (rest) throw new Error(`/${name ?? ""} takes nothing after it.`);
    return run;
  };
  switch (name) {
    case "best-of":
      return () => pages.offerBestOf(rest);
    case "clear":
      return bare(() => switchConversation(session));
    case "export":
      return () => exportRun(session, rest);
    case "help":
      return bare(() =>
        session.transcript.add({ kind: "answer", text: help(session.status.commands) }),
      );
    case "login":
      return bare(() => pickSignIn(session));
    case "mcp":
      return bare(() => pickServer(session));
    case "merge":
      return rest ? () => reviews.merge(rest) : undefined;
    case "model":
      return rest ? undefined : () => pickModel(session);
    case "plugin":
      return () => pluginCommand(session, rest);
    default:
      return undefined;
  }
}

export function perform(action: FromPage, parts: Parts): unknown {
  const { session, pages, reviews } = parts;
  switch (action.type) {
    case "prompt": {
      const own = ownCommand(action.text, parts);
      if (own) return own();
      // Only what the user saw, and left in place, is sent.
      const kept = attachments().filter(({ id }) => action.attachments.includes(id));
      return session.prompt(action.text, kept, action.bestOf);
    }
    case "cancel":
      return session.cancel();
    case "interrupt":
      return session.request("interrupt");
    case "mode":
      return session.setMode(action.mode);
    case "answer":
      return session.questions.answer(action.question, action.option, action.text);
    case "listAgents":
      return session.status.trouble ?? session.listAgents();
    case "newAgent":
      return newAgent(session);
    case "open":
      return openFile(
        action,
        session.transcript.subagents.get(action.agent)?.receipt.worktree?.path,
      );
    case "show":
      pages.showAgent(action.agent);
      return;
    case "stop":
      return session.request("stop", { agentId: action.agent });
    case "message":
      return message(session, action.agent);
    case "review":
      return reviews.review(action.branch);
    case "merge":
      return reviews.merge(action.branch);
    case "discard":
      return reviews.discard(action.branch);
    case "key":
      return pasteKey(session);
    case "chatgpt":
      return useChatGpt(session);
    case "model":
      return pickModel(session);
    case "signIn":
      return signIn(session, action.server);
    case "compare":
      pages.compare(action.contest);
      return;
    case "ollama":
      return useOllama();
    case "program":
      return useProgram(session);
    case "trustProject":
      return trustProject(session);
    case "restart":
      return session.restart();
    case "newConversation":
      return switchConversation(session);
    case "settings":
      return vscode.commands.executeCommand("workbench.action.openSettings", "deputize.");
    case "trust":
      return vscode.commands.executeCommand("workbench.trust.manage");
    case "folder":
      return vscode.commands.executeCommand("vscode.openFolder");
  }
}

export async function pickConversation(session: Session): Promise<void> {
  const items = (await session.stored()).map(({ sessionId, title, updatedAt }) => ({
    sessionId,
    label: title ?? sessionId,
    description: updatedAt ? new Date(updatedAt).toLocaleString() : "",
  }));
  const placeHolder = items.length > 0 ? "A conversation in this folder" : "None is stored yet";
  const chosen = await vscode.window.showQuickPick(items, { placeHolder });
  if (chosen) await switchConversation(session, chosen.sessionId);
}

async function switchConversation(session: Session, stored?: string): Promise<void> {
  if (session.status.phase === "running") {
    const question = "Agents are at work. Stop them, and leave this conversation?";
    if (!(await vscode.window.showWarningMessage(question, { modal: true }, "Stop"))) return;
  }
  await session.open(stored);
  await vscode.commands.executeCommand("deputize.chat.focus");
}

async function message(session: Session, agentId: string): Promise<void> {
  const { transcript } = session;
  const subagent = transcript.subagents.get(agentId);
  const name = subagent?.receipt.name ?? agentId;
  const text = await vscode.window.showInputBox({
    prompt: inert(`Message to ${subagent ? titleOf(subagent) : name}`),
    ignoreFocusOut: true,
  });
  if (!text?.trim()) return;
  // Another conversation has another agent of that id.
  if (session.transcript !== transcript) {
    throw new Error(`The conversation of ${name} is closed, so this was not sent: ${text}`);
  }
  const { delivered } = await session.request<{ delivered: boolean }>("send", { agentId, text });
  session.transcript.add({ kind: "notice", level: "info", text: `To ${name}: ${text}` });
  if (!delivered && session.status.phase === "idle") await session.prompt("/continue");
}
