// Reviewing a worktree in the diff editor, and merging or discarding it.

import * as vscode from "vscode";
import { count } from "../shared/format.ts";
import type { Change, Side } from "../shared/state.ts";
import { inert, messageOf } from "./messages.ts";
import type { Session } from "./session.ts";
import { saveForMerge } from "./unsaved.ts";

export const REVIEW_SCHEME = "deputize-review";

/** An address says all that its text comes from, so that a tab outlasts a reload. */
const address = (branch: string, path: string, side: Side) =>
  vscode.Uri.from({ scheme: REVIEW_SCHEME, path: `/${path}`, query: `${side}:${branch}` });

export class Reviews implements vscode.TextDocumentContentProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  private readonly changes = new Map<string, Promise<Change[]>>();

  constructor(private readonly session: Session) {
    let { worktrees } = session.status;
    session.onStatus((status) => {
      if (status.worktrees !== worktrees) this.refresh();
      ({ worktrees } = status);
    });
  }

  async provideTextDocumentContent({ path, query }: vscode.Uri): Promise<string> {
    const [side, branch = ""] = query.split(":") as [Side, string?];
    try {
      const change = (await this.changesOn(branch)).find((it) => `/${it.path}` === path);
      if (!change) return `${branch} no longer changes this file.`;
      const mode = change.modes ? `(file mode ${change.modes[side]})\n` : "";
      return mode + (change[side] ?? "");
    } catch (error) {
      return messageOf(error);
    }
  }

  async review(branch: string): Promise<void> {
    this.refresh();
    const rows = (await this.changesOn(branch)).map((change) => {
      const side = (side: Side) =>
        change[side] === null ? undefined : address(branch, change.path, side);
      return [side("after") ?? side("before"), side("before"), side("after")];
    });
    await vscode.commands.executeCommand("vscode.changes", branch, rows);
    // As a preview, it would give way to the next review.
    await vscode.commands.executeCommand("workbench.action.keepEditor");
  }

  async merge(branch: string): Promise<void> {
    const { session } = this;
    const waiting = session.status.worktrees.find((it) => it.branch === branch);
    if (!(await saveForMerge(waiting?.files))) return;
    try {
      const { files } = await session.request<{ files: string[] }>("merge", { branch });
      const text = `Merged ${branch}: ${count(files.length, "file")} changed.`;
      session.transcript.add({ kind: "notice", level: "info", text });
      await session.listWorktrees();
    } catch (error) {
      await session.listWorktrees();
      if (!session.status.worktrees.some((it) => it.branch === branch)) throw error;
      await this.offerNextStep(branch, messageOf(error));
    }
  }

  async discard(branch: string): Promise<void> {
    const { session } = this;
    const question = `Delete ${branch} and its work for good?`;
    if (!(await vscode.window.showWarningMessage(question, { modal: true }, "Delete"))) return;
    try {
      await session.request("discard", { branch });
      session.transcript.add({ kind: "notice", level: "info", text: `Discarded ${branch}.` });
    } finally {
      await session.listWorktrees();
    }
  }

  private async offerNextStep(branch: string, why: string): Promise<void> {
    const task = `The branch ${branch} does not merge. Make its change in my files by hand.`;
    const block = () => ({ type: "resource" as const, resource: { uri: "merge:", text: why } });
    const failure = { id: branch, icon: "warning", label: "Why it failed", block };
    const steps = {
      "Ask Deputize to Resolve": () => this.session.prompt(task, [failure]),
      Review: () => this.review(branch),
      Discard: () => this.discard(branch),
    };
    const names = Object.keys(steps) as (keyof typeof steps)[];
    const chosen = await vscode.window.showErrorMessage(inert(why), ...names);
    if (chosen) await steps[chosen]();
  }

  private changesOn(branch: string): Promise<Change[]> {
    const read = async () => {
      await this.session.resume();
      return (await this.session.request<{ files: Change[] }>("changes", { branch })).files;
    };
    const changes = this.changes.get(branch) ?? read();
    this.changes.set(branch, changes);
    return changes;
  }

  /** An agent that is continued changes its branch under the open tabs. */
  private refresh(): void {
    if (this.session.status.trouble) return;
    this.changes.clear();
    for (const { uri } of vscode.workspace.textDocuments) {
      if (uri.scheme === REVIEW_SCHEME) this.changed.fire(uri);
    }
  }
}
