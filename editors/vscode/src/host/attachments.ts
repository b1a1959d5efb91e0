// What the editor offers to send with a prompt: the active file, its selection and its problems.

import { basename } from "node:path";
import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { count, labelOf } from "../shared/format.ts";
import type { Attachment } from "../shared/state.ts";

const MOST_PROBLEMS = 50;

export interface Attached extends Attachment {
  block(): acp.ContentBlock;
}

export function onAttachmentsChanged(listener: () => void): vscode.Disposable {
  return vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(listener),
    vscode.window.onDidChangeTextEditorSelection(listener),
    vscode.languages.onDidChangeDiagnostics(listener),
  );
}

export function attachments(): Attached[] {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !["file", "untitled"].includes(editor.document.uri.scheme)) return [];
  const { document, selections } = editor;
  const ranges = selections.toSorted((a, b) => a.start.compareTo(b.start));
  const parts = ranges.map((range) => selected(document, range));
  return [file(document), ...parts, problems(document)].filter((it) => it !== undefined);
}

const embedded = (uri: string, text: string): acp.ContentBlock => ({
  type: "resource",
  resource: { uri, text },
});

function file(document: vscode.TextDocument): Attached {
  const [uri, name] = [document.uri.toString(), basename(document.fileName)];
  // An agent reads a saved file itself, under the user's rules.
  const block = (): acp.ContentBlock =>
    document.isDirty || document.isUntitled
      ? embedded(`${uri}#unsaved`, document.getText())
      : { type: "resource_link", uri, name };
  return { id: uri, icon: "file", label: name, block };
}

function selected(document: vscode.TextDocument, range: vscode.Range): Attached | undefined {
  if (range.isEmpty) return undefined;
  const first = range.start.line + 1;
  const last = range.end.character === 0 ? range.end.line : range.end.line + 1;
  const id = `${document.uri.toString()}#L${first}-${last}`;
  const label = labelOf(id);
  return { id, icon: "selection", label, block: () => embedded(id, document.getText(range)) };
}

function problems(document: vscode.TextDocument): Attached | undefined {
  const found = vscode.languages
    .getDiagnostics(document.uri)
    .filter((problem) => problem.severity <= vscode.DiagnosticSeverity.Warning)
    .sort((a, b) => a.severity - b.severity)
    .slice(0, MOST_PROBLEMS);
  if (found.length === 0) return undefined;
  const lines = found.map(({ range, severity, message }) => {
    const level = severity === vscode.DiagnosticSeverity.Error ? "error" : "warning";
    return `line ${range.start.line + 1}: ${level}: ${message}`;
  });
  const id = `${document.uri.toString()}#problems`;
  const label = count(found.length, "problem");
  return { id, icon: "warning", label, block: () => embedded(id, lines.join("\n")) };
}
