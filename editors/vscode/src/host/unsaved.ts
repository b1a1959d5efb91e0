// Agents change the files on disk. This keeps the next save from undoing that, or being undone.

import { realpathSync } from "node:fs";
import { basename } from "node:path";
import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";

export const nameOf = (document: vscode.TextDocument) => basename(document.fileName);

function real(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** The files with unsaved changes among `paths`, which are absolute or from the project's root. */
export function unsaved(paths?: string[]): vscode.TextDocument[] {
  return vscode.workspace.textDocuments.filter(({ isDirty, uri }) => {
    if (!isDirty || uri.scheme !== "file") return false;
    if (!paths) return vscode.workspace.getWorkspaceFolder(uri) !== undefined;
    const file = real(uri.fsPath);
    return paths.some((path) =>
      path.startsWith("/") ? real(path) === file : file.endsWith(`/${path}`),
    );
  });
}

/** Those that an approved call would write over. A merge names no file, so it may be any. */
export function touchedBy({ kind, locations }: acp.ToolCallUpdate): vscode.TextDocument[] {
  return kind === "edit" ? unsaved(locations?.map(({ path }) => path)) : [];
}

export async function save(documents: vscode.TextDocument[]): Promise<void> {
  for (const document of documents) {
    if (!(await document.save()) && document.isDirty) {
      throw new Error(`${nameOf(document)} could not be saved. Save or revert it, and try again.`);
    }
  }
}

/** Asks to save what a merge would write over. False if the user would rather not. */
export async function saveForMerge(paths?: string[]): Promise<boolean> {
  const documents = unsaved(paths);
  if (documents.length === 0) return true;
  const question = `Save your changes to ${documents.map(nameOf).join(", ")} before the merge?`;
  if (!(await vscode.window.showWarningMessage(question, { modal: true }, "Save and Merge"))) {
    return false;
  }
  await save(documents);
  return true;
}

/** Repeats an agent's edit in the unsaved text of its file. Returns what the user should know. */
export async function repeatEdit(content: acp.ToolCallContent[]): Promise<string | undefined> {
  const hunks = content.filter((part) => part.type === "diff");
  const [document] = unsaved(hunks.map(({ path }) => path));
  if (!document) return undefined;
  const text = document.getText();
  const edit = new vscode.WorkspaceEdit();
  let fits = true;
  for (const { oldText, newText } of hunks) {
    const at = oldText ? text.indexOf(oldText) : -1;
    if (!oldText || at < 0 || text.includes(oldText, at + 1)) {
      fits = false;
      break;
    }
    const range = new vscode.Range(
      document.positionAt(at),
      document.positionAt(at + oldText.length),
    );
    edit.replace(document.uri, range, newText);
  }
  const changed = `An agent changed ${nameOf(document)} while you had unsaved changes.`;
  if (fits && (await vscode.workspace.applyEdit(edit))) {
    return `${changed} The editor now has both, so choose Overwrite when you save.`;
  }
  await vscode.commands.executeCommand("workbench.files.action.compareWithSaved", document.uri);
  return `${changed} They overlap: take its lines over from the comparison before you save.`;
}
