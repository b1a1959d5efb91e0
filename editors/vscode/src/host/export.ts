// Saving a conversation as one file, to read or send.

import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import type { Session } from "./session.ts";

export async function exportRun(session: Session, name = ""): Promise<void> {
  const { sessionId, program } = session;
  if (!(await session.stored()).some((it) => it.sessionId === sessionId)) {
    throw new Error("There is nothing to export yet.");
  }
  const usual = `deputize-${sessionId.slice(0, 8)}.html`;
  const file = await vscode.window.showSaveDialog({
    title: "Export as .html, .md or .json",
    defaultUri: vscode.Uri.file(resolve(program.cwd, name || usual)),
  });
  if (!file) return;
  const title = basename(file.path);
  const { text } = await session.request<{ text: string }>("export", { sessionId, name: title });
  await vscode.workspace.fs.writeFile(file, Buffer.from(text));
  if (!/^<!doctype html>/.test(text)) {
    await vscode.window.showTextDocument(file);
    return;
  }
  // The page has a policy of its own, under which it loads nothing.
  const tab = vscode.window.createWebviewPanel("deputize.export", title, vscode.ViewColumn.Active, {
    enableScripts: true,
    localResourceRoots: [],
  });
  tab.webview.html = text;
  const news = `The conversation is in ${vscode.workspace.asRelativePath(file)}.`;
  session.transcript.add({ kind: "notice", level: "info", text: news });
}
