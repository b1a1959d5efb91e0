// Opening the file that a model's text names.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import type { Reference } from "../shared/references.ts";

const MOST_FOUND = 200;

/** A path is looked for in the agent's worktree, in the project, and then in any subfolder. */
export async function openFile({ path, line }: Reference, worktree?: string): Promise<void> {
  const project = vscode.workspace.workspaceFolders?.map((folder) => folder.uri.fsPath) ?? [];
  const places = [worktree ?? [], project].flat().map((folder) => resolve(folder, path));
  const direct = places.find((place) => statSync(place, { throwIfNoEntry: false })?.isFile());
  const uri = direct ? vscode.Uri.file(direct) : await choose(path, await search(path));
  if (!uri) return;
  const row = Math.max((line ?? 1) - 1, 0);
  const selection = line === undefined ? undefined : new vscode.Range(row, 0, row, 0);
  await vscode.commands.executeCommand("vscode.open", uri, { selection });
}

async function search(path: string): Promise<vscode.Uri[]> {
  const name = basename(path).replace(/[[\]{}*]/g, "?");
  const found = await vscode.workspace.findFiles(`**/*${name}`, "**/node_modules/**", MOST_FOUND);
  const ending = (before: string) => found.filter((uri) => uri.path.endsWith(before + path));
  // In prose, a name with a space in it is linked from its last word on.
  return ending("/").length > 0 ? ending("/") : ending(" ");
}

async function choose(path: string, found: vscode.Uri[]): Promise<vscode.Uri | undefined> {
  if (found.length === 0) throw new Error(`There is no file ${path} in this workspace.`);
  if (found.length === 1) return found[0];
  const items = found.map((uri) => ({ label: vscode.workspace.asRelativePath(uri), uri }));
  items.sort((a, b) => a.label.localeCompare(b.label));
  return (await vscode.window.showQuickPick(items, { title: `Which ${path}?` }))?.uri;
}
