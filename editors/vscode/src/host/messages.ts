// Telling the user things outside the chat.

import * as vscode from "vscode";

export const messageOf = (error: unknown) =>
  error instanceof Error ? error.message : String(error);

/** Notifications and prompts turn `[x](command:y)` into a link, which a model must not place. */
export const inert = (text: string) => text.replaceAll("](", "] (");

/** Does what the user asked for, and shows why if it fails. */
export async function attempt(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    void vscode.window.showErrorMessage(inert(messageOf(error)));
  }
}

export const tell = (text: string) => void vscode.window.showInformationMessage(inert(text));

export const showing = <T>(title: string, work: () => Promise<T>) =>
  vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: inert(title) },
    work,
  );

/** An entry of a list, with what choosing it does. */
export interface Deed extends vscode.QuickPickItem {
  run?: () => unknown;
}

export const heading = (label: string): Deed => ({
  label,
  kind: vscode.QuickPickItemKind.Separator,
});

export async function offer(title: string, placeHolder: string, deeds: Deed[]): Promise<void> {
  const options = { title, placeHolder, matchOnDescription: true, matchOnDetail: true };
  await (await vscode.window.showQuickPick(deeds, options))?.run?.();
}
