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
