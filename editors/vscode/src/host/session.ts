// The open conversation: its process, its state, and what the user can do to it.

import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { isRunning } from "../shared/format.ts";
import type { AgentChoice, Entry, Question, Remedy, Status, Worktree } from "../shared/state.ts";
import { MAIN } from "../shared/state.ts";
import type { Attached } from "./attachments.ts";
import { coalesced } from "./coalesced.ts";
import { messageOf } from "./messages.ts";
import { detailsOf, type Listener, Program } from "./program.ts";
import { type Details, Transcript } from "./transcript.ts";

/** The keys under which a workspace remembers its conversation, and the mode chosen for it. */
const [LAST, MODE] = ["conversation", "mode"];
const CANCELLED: acp.RequestPermissionResponse = { outcome: { outcome: "cancelled" } };
const BLANK: Status = {
  phase: "closed",
  canContinue: false,
  commands: [],
  agents: [],
  worktrees: [],
  questions: [],
};

export class Session implements Listener {
  private readonly entryChanged = new vscode.EventEmitter<Entry | "all">();
  private readonly statusChanged = new vscode.EventEmitter<Status>();
  private readonly asked = new vscode.EventEmitter<Question>();
  readonly onEntry = this.entryChanged.event;
  readonly onStatus = this.statusChanged.event;
  readonly onQuestion = this.asked.event;

  status = BLANK;
  transcript = this.blankTranscript();
  private process?: Program;
  private id?: string;
  private readonly replies = new Map<number, (response: acp.RequestPermissionResponse) => void>();
  private serial = 0;
  private readonly listWorktreesSoon = coalesced(300, () => void this.listWorktrees());
  /** Conversations are opened one after the other. */
  private opening = Promise.resolve();

  constructor(
    private readonly memory: vscode.Memento,
    private readonly log: vscode.OutputChannel,
  ) {}

  /** Starts the process at first need. After a crash, only `restart` starts another. */
  get program(): Program {
    if (this.process) return this.process;
    const folder = vscode.workspace.workspaceFolders?.[0];
    if (!folder) throw new Error("Deputize works in a folder. Open one to start.");
    if (!vscode.workspace.isTrusted) {
      throw new Error("Deputize changes files and runs commands. Trust this workspace to start.");
    }
    const program = new Program(folder.uri.fsPath, this, this.log);
    void program.ended.then((why) => {
      if (this.process === program) this.fail(why);
    });
    return (this.process = program);
  }

  /** Opens the workspace's last conversation, unless one is open. */
  resume(): Promise<void> {
    return this.status.phase === "closed" ? this.restart() : this.opening;
  }

  restart(): Promise<void> {
    return this.switchTo(async () => {
      await this.shutDown();
      // A conversation is stored from its first prompt on.
      const last = this.memory.get<string>(LAST);
      return (await this.stored()).find((it) => it.sessionId === last)?.sessionId;
    });
  }

  /** Opens a stored conversation, or a new one. */
  open(stored?: string): Promise<void> {
    return this.switchTo(async () => {
      const sessionId = this.id;
      if (!this.process?.isConnected) await this.shutDown();
      else if (sessionId)
        await this.program.call((it) => it.request("session/close", { sessionId }));
      return stored;
    });
  }

  async shutDown(): Promise<void> {
    const program = this.process;
    this.process = undefined;
    await program?.stop();
  }

  async stored(): Promise<acp.SessionInfo[]> {
    const { cwd } = this.program;
    return (await this.program.call((agent) => agent.request("session/list", { cwd }))).sessions;
  }

  async prompt(text: string, attached: Attached[] = []): Promise<void> {
    if (this.status.phase !== "idle") throw new Error("Wait for the run to end, or stop it.");
    const { program, sessionId, transcript } = this;
    const prompt = [{ type: "text" as const, text }, ...attached.map((it) => it.block())];
    transcript.add({ kind: "prompt", text, attachments: attached.map((it) => it.label) });
    this.set({ phase: "running", canContinue: false });
    let canContinue = false;
    try {
      const end = await program.call((it) => it.request("session/prompt", { sessionId, prompt }));
      canContinue = end.stopReason === "cancelled";
      if (canContinue) transcript.add({ kind: "notice", level: "info", text: "Stopped." });
    } catch (error) {
      if (!program.isConnected) return;
      transcript.add({ kind: "notice", level: "error", text: messageOf(error) });
    }
    if (this.id !== sessionId) return;
    this.set({ phase: "idle", canContinue });
    await this.listWorktrees();
  }

  async cancel(): Promise<void> {
    const { sessionId } = this;
    await this.program.call((agent) => agent.notify("session/cancel", { sessionId }));
  }

  async setMode(modeId: string): Promise<void> {
    const { sessionId } = this;
    let { modes } = this.status;
    try {
      await this.program.call((agent) => agent.request("session/set_mode", { sessionId, modeId }));
      modes &&= { ...modes, currentModeId: modeId };
      await this.memory.update(MODE, modeId === "bypassPermissions" ? undefined : modeId);
    } finally {
      // After a refusal, this puts the menu back.
      this.set({ modes });
    }
  }

  /** One of the `_deputize/…` requests about the conversation. */
  request<T>(method: string, params: object = {}): Promise<T> {
    return this.program.ask<T>(method, { sessionId: this.sessionId, ...params });
  }

  async listAgents(): Promise<void> {
    this.set(await this.program.ask<{ agents: AgentChoice[] }>("agents"));
  }

  async listWorktrees(): Promise<void> {
    try {
      const { worktrees } = await this.request<{ worktrees: Worktree[] }>("worktrees");
      this.set({ worktrees: worktrees.filter((worktree) => !worktree.running) });
    } catch (error) {
      // Outside a git repository there are none.
      this.log.appendLine(`No worktrees were listed: ${messageOf(error)}`);
    }
  }

  answer(question: number, optionId: string, text?: string): void {
    const outcome = { outcome: "selected" as const, optionId };
    this.settle(question, { outcome, _meta: { deputize: { text } } });
  }

  update(notification: acp.SessionNotification): void {
    const { update } = notification;
    const details: Details = detailsOf(notification);
    if (update.sessionUpdate === "usage_update") this.set({ usage: update });
    if (update.sessionUpdate === "available_commands_update") {
      this.set({ commands: update.availableCommands });
    }
    this.transcript.apply(update, details);
    const { subagent } = details;
    if (this.id && subagent?.receipt.worktree && !isRunning(subagent)) this.listWorktreesSoon();
  }

  ask(request: acp.RequestPermissionRequest, withdrawn: AbortSignal) {
    const details: Details & Partial<Question> = detailsOf(request);
    const question: Question = {
      id: ++this.serial,
      agent: details.agentId ?? MAIN,
      agentName: details.agentName ?? MAIN,
      title: request.toolCall.title ?? "",
      isCommand: request.toolCall.kind === "execute",
      content: request.toolCall.content ?? [],
      options: request.options,
      choice: details.choice,
    };
    if (withdrawn.aborted) return Promise.resolve(CANCELLED);
    return new Promise<acp.RequestPermissionResponse>((resolve) => {
      this.replies.set(question.id, resolve);
      withdrawn.addEventListener("abort", () => this.settle(question.id, CANCELLED));
      this.set({ questions: [...this.status.questions, question] });
      this.asked.fire(question);
    });
  }

  private get sessionId(): string {
    if (!this.id) throw new Error("No conversation is open. Run Deputize: Restart.");
    return this.id;
  }

  /** `leave` ends what is open, and names the conversation to load, if any. */
  private switchTo(leave: () => Promise<string | undefined>): Promise<void> {
    const next = async () => {
      this.set({ phase: "opening", trouble: undefined });
      try {
        const leaving = leave();
        this.id = undefined;
        await this.enter(await leaving);
      } catch (error) {
        this.fail(messageOf(error));
      }
    };
    return (this.opening = this.opening.then(next));
  }

  private async enter(stored?: string): Promise<void> {
    const { program } = this;
    const others = vscode.workspace.workspaceFolders?.slice(1) ?? [];
    const additionalDirectories = others.map((folder) => folder.uri.fsPath);
    const setup: acp.NewSessionRequest = {
      cwd: program.cwd,
      additionalDirectories,
      mcpServers: [],
    };
    this.transcript = this.blankTranscript();
    this.entryChanged.fire("all");
    this.set({ ...BLANK, phase: "opening", usage: undefined });
    const opened = await program.call<acp.NewSessionResponse>(async (agent) => {
      if (!stored) return agent.request("session/new", setup);
      const loaded = await agent.request("session/load", { ...setup, sessionId: stored });
      return { ...loaded, sessionId: stored };
    });
    this.id = opened.sessionId;
    const mode = this.id === this.memory.get(LAST) ? this.memory.get<string>(MODE) : undefined;
    await Promise.all([this.memory.update(LAST, this.id), this.memory.update(MODE, mode)]);
    this.set({ modes: opened.modes ?? undefined });
    // A run that was read-only must not go on with more rights.
    if (mode) await this.setMode(mode);
    const { interrupted = false }: { interrupted?: boolean } = detailsOf(opened);
    this.set({ phase: "idle", canContinue: interrupted });
    await Promise.all([this.listAgents(), this.listWorktrees()]);
  }

  private fail(text: string): void {
    this.id = undefined;
    for (const question of this.replies.keys()) this.settle(question, CANCELLED);
    this.transcript.interrupt();
    this.set({ phase: "closed", canContinue: false, trouble: { text, remedies: this.remedies() } });
  }

  private remedies(): Remedy[] {
    if (!vscode.workspace.workspaceFolders?.length) return ["folder"];
    if (!vscode.workspace.isTrusted) return ["trust"];
    return ["restart", this.process?.isConnected ? "newConversation" : "settings"];
  }

  private settle(question: number, response: acp.RequestPermissionResponse): void {
    this.replies.get(question)?.(response);
    if (!this.replies.delete(question)) return;
    this.set({ questions: this.status.questions.filter((it) => it.id !== question) });
  }

  private set(change: Partial<Status>): void {
    this.status = { ...this.status, ...change };
    this.statusChanged.fire(this.status);
  }

  private blankTranscript(): Transcript {
    const transcript = new Transcript((entry) => {
      if (this.transcript === transcript) this.entryChanged.fire(entry);
    });
    return transcript;
  }
}
