// What a workspace remembers: its last conversation, and what was chosen for each.

import type * as vscode from "vscode";

const MOST_KEPT = 50;

/** The program stores these only with a run, so a later choice would be lost. */
export interface Choices {
  mode?: string;
  model?: string;
}

export class Memory {
  constructor(private readonly store: vscode.Memento) {}

  get last(): string | undefined {
    return this.store.get<string>("conversation");
  }

  choicesFor(conversation?: string): Choices {
    return this.all().find(([id]) => id === conversation)?.[1] ?? {};
  }

  async note(conversation: string, change: Choices): Promise<void> {
    const choices = { ...this.choicesFor(conversation), ...change };
    // Lifting every question does not outlast the window.
    if (choices.mode === "bypassPermissions") delete choices.mode;
    const others = this.all().filter(([id]) => id !== conversation);
    await Promise.all([
      this.store.update("conversation", conversation),
      this.store.update("choices", [[conversation, choices], ...others].slice(0, MOST_KEPT)),
    ]);
  }

  private all(): [string, Choices][] {
    return this.store.get("choices", []);
  }
}
