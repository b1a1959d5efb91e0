// Shows what `deputize agents check` finds, in the files themselves.

import * as vscode from "vscode";
import { coalesced } from "./coalesced.ts";
import { messageOf } from "./messages.ts";
import type { Session } from "./session.ts";

const AGENT_FILE = /\/(AGENTS\.md|\.[^/]+\/(.+\/)?(sub)?agents?\/.+\.(md|toml))$/;
const SETTLE_MS = 200;

interface Problem {
  path: string;
  line: number | null;
  level: "error" | "warning";
  message: string;
}

export function watchAgentFiles(session: Session, log: vscode.OutputChannel): vscode.Disposable {
  const shown = vscode.languages.createDiagnosticCollection("deputize");
  const check = async () => {
    try {
      const ask = ({ uri }: vscode.WorkspaceFolder) =>
        session.program.ask<{ problems: Problem[] }>("problems", { cwd: uri.fsPath });
      const answers = await Promise.all(vscode.workspace.workspaceFolders?.map(ask) ?? []);
      // Each folder's answer has the user's own agents too.
      const all = answers.flatMap((answer) => answer.problems);
      const problems = [...new Map(all.map((it) => [JSON.stringify(it), it])).values()];
      shown.clear();
      shown.set(problems.map((it) => [vscode.Uri.file(it.path), [diagnostic(it)]]));
    } catch (error) {
      log.appendLine(`Agent files were not checked: ${messageOf(error)}`);
    }
  };
  const checkSoon = coalesced(SETTLE_MS, () => void check());
  const noticed = ({ uri }: vscode.TextDocument) => {
    if (uri.scheme === "file" && AGENT_FILE.test(uri.path)) checkSoon();
  };
  const moved = () => {
    if ([...shown].length > 0) checkSoon();
  };
  // A marked file may be mended elsewhere, with no editor open on it.
  const watcher = vscode.workspace.createFileSystemWatcher("**/*.{md,toml}");
  const changed = (uri: vscode.Uri) => {
    if (shown.has(uri)) checkSoon();
  };
  vscode.workspace.textDocuments.forEach(noticed);
  return vscode.Disposable.from(
    shown,
    watcher,
    watcher.onDidChange(changed),
    watcher.onDidCreate(changed),
    watcher.onDidDelete(changed),
    vscode.workspace.onDidOpenTextDocument(noticed),
    vscode.workspace.onDidSaveTextDocument(noticed),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      // A change that leaves it saved came from outside the editor.
      if (!document.isDirty) noticed(document);
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(checkSoon),
    vscode.workspace.onDidDeleteFiles(moved),
    vscode.workspace.onDidRenameFiles(moved),
    vscode.workspace.onDidGrantWorkspaceTrust(() =>
      vscode.workspace.textDocuments.forEach(noticed),
    ),
  );
}

function diagnostic({ line, level, message }: Problem): vscode.Diagnostic {
  const row = Math.max((line ?? 1) - 1, 0);
  const { Error, Warning } = vscode.DiagnosticSeverity;
  const range = new vscode.Range(row, 0, row, Number.MAX_SAFE_INTEGER);
  const found = new vscode.Diagnostic(range, message, level === "error" ? Error : Warning);
  found.source = "deputize";
  return found;
}
