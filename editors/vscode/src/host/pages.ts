// The webviews: the chat, and a tab for each subagent or comparison that the user opens.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { titleOf } from "../shared/format.ts";
import {
  type Change,
  type Entry,
  type FromPage,
  MAIN,
  type Question,
  type ToPage,
} from "../shared/state.ts";
import { attachments, onAttachmentsChanged } from "./attachments.ts";
import { coalesced } from "./coalesced.ts";
import { attempt, inert } from "./messages.ts";
import type { Session } from "./session.ts";

const FRAME_MS = 40;

export class Pages implements vscode.WebviewViewProvider {
  private chat?: vscode.WebviewView;
  private readonly tabs = new Map<string, vscode.WebviewPanel>();
  private isCalling = false;

  constructor(
    private readonly session: Session,
    private readonly assets: vscode.Uri,
    private readonly perform: (message: FromPage) => unknown,
  ) {
    session.questions.onAsked((question) => void this.call(question));
    session.onStatus(({ questions: { length: value } }) => {
      if (this.chat) this.chat.badge = { value, tooltip: "Waiting for your answer" };
    });
    // Agents' ids mean nothing in another conversation.
    session.onEntry((entry) => {
      if (entry === "all") for (const tab of this.tabs.values()) tab.dispose();
    });
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.chat = view;
    this.serve(view, MAIN);
    view.onDidDispose(() => (this.chat = undefined));
    void this.session.resume();
  }

  showAgent(id: string): void {
    const subagent = this.session.transcript.subagents.get(id);
    if (subagent) this.showTab(id, titleOf(subagent));
  }

  compare(id: string): void {
    const contest = this.session.transcript.entries.get(id);
    if (contest?.kind === "contest") this.showTab(id, `Best of ${contest.attempts.length}`);
  }

  /** Opens the fields for several attempts, with this task in the input. */
  offerBestOf(text: string): void {
    const messages: ToPage[] = [{ type: "bestOf" }, { type: "unsent", text }];
    for (const message of messages) void this.chat?.webview.postMessage(message);
  }

  /** `id` is an agent's, or a contest's. */
  private showTab(id: string, title: string): void {
    const open = this.tabs.get(id);
    open?.reveal();
    if (open) return;
    const tab = vscode.window.createWebviewPanel(
      "deputize.agent",
      title,
      vscode.ViewColumn.Active,
      {
        enableFindWidget: true,
      },
    );
    tab.onDidDispose(() => this.tabs.delete(id));
    this.tabs.set(id, tab);
    this.serve(tab, id);
  }

  /** Work stands still until a question is answered, so one in a hidden chat is announced. */
  private async call({ agentName }: Question): Promise<void> {
    if (this.chat?.visible || this.isCalling) return;
    this.isCalling = true;
    const text = inert(`Deputize: ${agentName} waits for your answer.`);
    const chosen = await vscode.window.showInformationMessage(text, "Show");
    this.isCalling = false;
    if (chosen) await vscode.commands.executeCommand("deputize.chat.focus");
  }

  private serve(host: vscode.WebviewView | vscode.WebviewPanel, agent: string): void {
    const { session } = this;
    const { webview } = host;
    const post = (message: ToPage) => void webview.postMessage(message);
    const concerns = (entry: Entry) =>
      entry.agent === agent || entry.id === agent || entry.kind === "delegation";

    const changed = new Map<string, Entry>();
    const sendChanged = coalesced(FRAME_MS, () => {
      post({ type: "entries", entries: [...changed.values()], isWhole: false });
      changed.clear();
    });
    const sendAll = () => {
      changed.clear();
      const entries = [...session.transcript.entries.values()].filter(concerns);
      post({ type: "entries", entries, isWhole: true });
    };
    const sendAttachments = coalesced(FRAME_MS, () => {
      const offered = attachments().map(({ id, icon, label }) => ({ id, icon, label }));
      post({ type: "attachments", attachments: offered });
    });

    const subscriptions = vscode.Disposable.from(
      onAttachmentsChanged(sendAttachments),
      session.onUnsent((text) => post({ type: "unsent", text })),
      session.onStatus((status) => post({ type: "status", status })),
      session.onEntry((entry) => {
        if (entry === "all") {
          sendAll();
        } else if (concerns(entry)) {
          changed.set(entry.id, entry);
          sendChanged();
        }
      }),
      webview.onDidReceiveMessage((message: FromPage) => {
        if (message.type === "ready") {
          sendAll();
          sendAttachments();
          post({ type: "status", status: session.status });
        } else if (message.type === "changes") {
          const { branch } = message;
          void attempt(async () => {
            const { files } = await session.request<{ files: Change[] }>("changes", { branch });
            post({ type: "changes", branch, files });
          });
        } else {
          void attempt(() => this.perform(message));
        }
      }),
    );
    host.onDidDispose(() => void subscriptions.dispose());
    webview.options = { enableScripts: true, localResourceRoots: [this.assets] };
    webview.html = this.html(webview, agent);
  }

  private html(webview: vscode.Webview, agent: string): string {
    const asset = (name: string) =>
      webview.asWebviewUri(vscode.Uri.joinPath(this.assets, name)).toString();
    const [nonce, own] = [randomUUID(), webview.cspSource];
    const policy = `default-src 'none'; style-src ${own}; font-src ${own}; script-src 'nonce-${nonce}'`;
    return `<!DOCTYPE html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta http-equiv="Content-Security-Policy" content="${policy}">
          <link rel="stylesheet" href="${asset("style.css")}">
        </head>
        <body data-agent="${encodeURIComponent(agent)}">
          <div id="page"></div>
          <script nonce="${nonce}" src="${asset("main.js")}"></script>
        </body>
      </html>`;
  }
}
