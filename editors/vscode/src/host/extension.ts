import * as vscode from "vscode";
import type { FromPage } from "../shared/state.ts";
import { perform, pickConversation } from "./actions.ts";
import { watchAgentFiles } from "./agent-files.ts";
import { attempt } from "./messages.ts";
import { watchOutside } from "./outside.ts";
import { Pages } from "./pages.ts";
import { REVIEW_SCHEME, Reviews } from "./review.ts";
import { Session } from "./session.ts";
import { type Row, Tree } from "./tree.ts";

let shutDown: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Deputize");
  const session = new Session(context.workspaceState, log);
  const reviews = new Reviews(session);
  const act = (action: FromPage): unknown => perform(action, { session, pages, reviews });
  const pages = new Pages(session, vscode.Uri.joinPath(context.extensionUri, "dist"), act);
  shutDown = () => session.shutDown();

  // The palette can be used before the view has opened a conversation.
  const typing = (text: string) => async () => {
    await session.resume();
    if (session.status.trouble) throw new Error(session.status.trouble.text);
    return act({ type: "prompt", text, attachments: [] });
  };
  const commands: Record<string, (row: Row) => unknown> = {
    newConversation: () => act({ type: "newConversation" }),
    openConversation: () => pickConversation(session),
    newAgent: () => act({ type: "newAgent" }),
    restart: () => session.restart(),
    showLog: () => log.show(),
    show: ({ agent }) => act({ type: "show", agent }),
    stop: ({ agent }) => act({ type: "stop", agent }),
    message: ({ agent }) => act({ type: "message", agent }),
    review: ({ branch }) => act({ type: "review", branch }),
    merge: ({ branch }) => act({ type: "merge", branch }),
    discard: ({ branch }) => act({ type: "discard", branch }),
    setKey: () => act({ type: "key" }),
    signIn: typing("/login"),
    chooseModel: typing("/model"),
    servers: typing("/mcp"),
    plugins: typing("/plugin"),
    export: typing("/export"),
  };
  const retry = () => {
    if (session.status.trouble) void session.resume();
    else if (session.status.setup?.noModel) void session.reload();
  };
  context.subscriptions.push(
    log,
    new Tree(session),
    watchOutside(session),
    watchAgentFiles(session, log),
    vscode.window.registerWebviewViewProvider("deputize.chat", pages, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.workspace.registerTextDocumentContentProvider(REVIEW_SCHEME, reviews),
    vscode.workspace.onDidGrantWorkspaceTrust(retry),
    vscode.workspace.onDidChangeWorkspaceFolders(() => {
      if (session.status.phase !== "closed") void session.reload();
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("deputize")) retry();
    }),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`deputize.${name}`, (row: Row) => attempt(() => run(row))),
    ),
  );
}

export const deactivate = () => shutDown?.();
