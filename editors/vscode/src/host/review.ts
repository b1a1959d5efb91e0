// Reviewing a worktree in the diff editor, and merging it.

import * as vscode from "vscode";
import { count } from "../shared/format.ts";
import type { Session } from "./session.ts";
import { saveForMerge } from "./unsaved.ts";

export const REVIEW_SCHEME = "deputize-review";

interface Change {
  path: string;
  before: string | null;
  after: string | null;
}

export class Reviews implements vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();
  /** Gives each review its own addresses, since the editor keeps a text that it has read. */
  private serial = 0;

  constructor(private readonly session: Session) {}

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    return this.texts.get(uri.toString());
  }

  async review(branch: string): Promise<void> {
    const { files } = await this.session.request<{ files: Change[] }>("changes", { branch });
    const side = (path: string, text: string | null) => {
      if (text === null) return undefined;
      const query = String(++this.serial);
      const uri = vscode.Uri.from({ scheme: REVIEW_SCHEME, path: `/${path}`, query });
      this.texts.set(uri.toString(), text);
      return uri;
    };
    const rows = files.map(({ path, before, after }) => {
      const [left, right] = [side(path, before), side(path, after)];
      return [right ?? left, left, right];
    });
    await vscode.commands.executeCommand("vscode.changes", branch, rows);
  }

  async merge(branch: string): Promise<void> {
    const waiting = this.session.status.worktrees.find((it) => it.branch === branch);
    if (!(await saveForMerge(waiting?.files))) return;
    try {
      const { files } = await this.session.request<{ files: string[] }>("merge", { branch });
      const text = `Merged ${branch}: ${count(files.length, "file")} changed.`;
      this.session.transcript.add({ kind: "notice", level: "info", text });
    } finally {
      await this.session.listWorktrees();
    }
  }
}
