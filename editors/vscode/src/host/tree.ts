// The Subagents view: the conversation's tree, and any other worktrees that wait.

import * as vscode from "vscode";
import { count, isRunning, lookOf, statusOf, tally } from "../shared/format.ts";
import { type Delegation, MAIN, type Worktree } from "../shared/state.ts";
import { coalesced } from "./coalesced.ts";
import type { Session } from "./session.ts";

const REDRAW_MS = 150;
const COLORS = {
  busy: "charts.blue",
  good: "charts.green",
  bad: "errorForeground",
  quiet: "descriptionForeground",
};

/** What a row's actions apply to. An action is offered only where its field is set. */
export class Row extends vscode.TreeItem {
  agent = "";
  branch = "";
}

export class Tree implements vscode.TreeDataProvider<Row>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view: vscode.TreeView<Row>;
  /** Rows are kept, since a click may name one that was drawn before the latest change. */
  private readonly rows = new Map<string, Row>();

  constructor(private readonly session: Session) {
    this.view = vscode.window.createTreeView("deputize.subagents", { treeDataProvider: this });
    const redraw = coalesced(REDRAW_MS, () => {
      this.view.description = tally(this.subagents().filter(isRunning));
      this.view.message = session.transcript.summary;
      this.changed.fire(undefined);
    });
    // The chat may be collapsed, and then does not open the conversation.
    const load = () => {
      if (this.view.visible && !session.status.trouble) void session.resume();
    };
    this.view.onDidChangeVisibility(load);
    load();
    session.onStatus(redraw);
    session.onEntry((entry) => {
      if (entry === "all") this.rows.clear();
      if (entry === "all" || entry.kind === "delegation") redraw();
    });
  }

  dispose(): void {
    this.view.dispose();
  }

  getTreeItem(row: Row): Row {
    return row;
  }

  getChildren(parent?: Row): Row[] {
    const all = this.subagents();
    const parents = new Set(all.map((it) => it.receipt.parent));
    const children = all.filter((it) => it.receipt.parent === (parent?.agent ?? MAIN));
    const rows = children.map((it) => this.agentRow(it, parents.has(it.receipt.id)));
    if (parent) return rows;
    const shown = new Set(all.map((it) => it.receipt.worktree?.branch));
    const others = this.session.status.worktrees.filter((it) => !shown.has(it.branch));
    // The latest come first, so that a short pane shows what is running.
    return [...rows.reverse(), ...others.map((it) => this.worktreeRow(it))];
  }

  private subagents(): Delegation[] {
    return [...this.session.transcript.subagents.values()];
  }

  private agentRow(subagent: Delegation, hasChildren: boolean): Row {
    const { id, name, description, trigger, reason, model, worktree } = subagent.receipt;
    const { worktrees, questions } = this.session.status;
    const waiting = worktrees.find((it) => it.branch === worktree?.branch);
    const { icon, tone } = lookOf(subagent);
    const state = isRunning(subagent) ? subagent.activity : statusOf(subagent);
    const { Expanded, None } = vscode.TreeItemCollapsibleState;
    // VS Code keeps a row folded if it was first drawn as a leaf, so a new parent gets a new row.
    return this.row(hasChildren ? `${id}/` : id, {
      agent: id,
      branch: waiting?.branch,
      label: name,
      description: `${description} · ${waiting ? `${state}, not merged` : state}`,
      tooltip: `${description}\n${trigger}: ${reason}\n${model}`,
      iconPath: questions.some((question) => question.agent === id)
        ? new vscode.ThemeIcon("bell-dot", new vscode.ThemeColor("list.warningForeground"))
        : new vscode.ThemeIcon(icon, new vscode.ThemeColor(COLORS[tone])),
      collapsibleState: hasChildren ? Expanded : None,
      contextValue: `agent ${isRunning(subagent) ? "running" : waiting ? "worktree" : ""}`,
      command: { command: "deputize.show", title: "Show Output", arguments: [{ agent: id }] },
    });
  }

  private worktreeRow({ branch, task, files }: Worktree): Row {
    return this.row(branch, {
      branch,
      label: branch,
      description: `${count(files.length, "file")}, not merged`,
      tooltip: task,
      iconPath: new vscode.ThemeIcon("git-branch"),
      contextValue: "worktree",
      command: { command: "deputize.review", title: "Review Changes", arguments: [{ branch }] },
    });
  }

  private row(id: string, fields: Partial<Row>): Row {
    const row = Object.assign(this.rows.get(id) ?? new Row(id), fields, { id });
    this.rows.set(id, row);
    return row;
  }
}
