// The open conversation: its process, its state, and what the user can do to it.

import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { isRunning } from "../shared/format.ts";
import type {
  AgentChoice,
  Entry,
  Question,
  Remedy,
  Setup,
  Status,
  Worktree,
} from "../shared/state.ts";
import { MAIN } from "../shared/state.ts";
import type { Attached } from "./attachments.ts";
import { coalesced } from "./coalesced.ts";
import { messageOf } from "./messages.ts";
import { detailsOf, isRefusal, type Listener, Program } from "./program.ts";
import { type Details, Transcript } from "./transcript.ts";
import { nameOf, repeatEdit, save, touchedBy } from "./unsaved.ts";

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
  queued: [],
};
/** The commands that need no program. */
const OWN_COMMANDS: acp.AvailableCommand[] = [
  { name: "clear", description: "Start a new conversation" },
  { name: "help", description: "List the commands and keys" },
];
const KEYS =
  "Enter sends, or queues during a run. Shift+Enter starts a line, Esc interrupts, " +
  "Up recalls the last prompt, and `@` names a subagent.";

interface Prompt {
  text: string;
  labels: string[];
  blocks: acp.ContentBlock[];
}

interface Open {
  request: acp.RequestPermissionRequest;
  reply: (response: acp.RequestPermissionResponse) => void;
}

export class Session implements Listener {
  private readonly entryChanged = new vscode.EventEmitter<Entry | "all">();
  private readonly statusChanged = new vscode.EventEmitter<Status>();
  private readonly asked = new vscode.EventEmitter<Question>();
  private readonly gaveBack = new vscode.EventEmitter<string>();
  readonly onEntry = this.entryChanged.event;
  readonly onStatus = this.statusChanged.event;
  readonly onQuestion = this.asked.event;
  /** Queued prompts that will not be sent. */
  readonly onUnsent = this.gaveBack.event;

  status = BLANK;
  transcript = this.blankTranscript();
  private process?: Program;
  private id?: string;
  private readonly questions = new Map<number, Open>();
  private readonly queue: Prompt[] = [];
  private serial = 0;
  private readonly listWorktreesSoon = coalesced(300, () => void this.listWorktrees());
  /** Conversations are opened one after the other. */
  private opening = Promise.resolve();
  private openings = 0;
  private isStale = false;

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
    return this.status.phase === "closed" && this.openings === 0 ? this.restart() : this.opening;
  }

  restart(): Promise<void> {
    return this.switchTo(async () => {
      await this.shutDown();
      // A conversation is stored from its first prompt on.
      const last = this.memory.get<string>(LAST);
      return (await this.stored()).find((it) => it.sessionId === last)?.sessionId;
    });
  }

  /** Has keys and settings read again, as soon as no run is under way. */
  reload(): void {
    this.isStale = this.status.phase === "running";
    if (!this.isStale) void this.restart();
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

  /** Sends a prompt now, or when the run has ended. */
  async prompt(text: string, attached: Attached[] = []): Promise<void> {
    const labels = attached.map((it) => it.label);
    const prompt = { text, labels, blocks: attached.map((it) => it.block()) };
    // Mentions and commands count only in a prompt of their own.
    if (this.status.standing?.awaitsMessage && !/^\/|(^|\s)@/.test(text)) {
      await this.redirect(prompt);
      return;
    }
    this.queue.push(prompt);
    if (this.status.phase === "idle") await this.runQueue();
    else if (this.status.phase === "running") this.showQueue();
    else this.giveQueueBack();
  }

  help(): void {
    const lines = this.status.commands.map((it) => `- \`/${it.name}\`: ${it.description}`);
    this.transcript.add({ kind: "answer", text: `${lines.join("\n")}\n\n${KEYS}` });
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

  async answer(question: number, optionId: string, text?: string): Promise<void> {
    const request = this.questions.get(question)?.request;
    const allows = request?.options
      .find((it) => it.optionId === optionId)
      ?.kind.startsWith("allow");
    // The agent then finds the file changed, and makes its edit on the user's text.
    if (request && allows) await save(touchedBy(request.toolCall));
    const outcome = { outcome: "selected" as const, optionId };
    this.settle(question, { outcome, _meta: { deputize: { text } } });
  }

  update(notification: acp.SessionNotification): void {
    const { update } = notification;
    const details: Details = detailsOf(notification);
    if (details.standing) this.set({ standing: details.standing });
    if (update.sessionUpdate === "usage_update") this.set({ usage: update });
    if (update.sessionUpdate === "available_commands_update") {
      const others = update.availableCommands.filter(
        ({ name }) => !OWN_COMMANDS.some((own) => own.name === name),
      );
      this.set({ commands: [...others, ...OWN_COMMANDS] });
    }
    // While a conversation is loaded, its edits are old ones.
    if (update.sessionUpdate === "tool_call_update" && update.content && this.id) {
      void repeatEdit(update.content).then((text) => {
        if (text) this.transcript.add({ kind: "notice", level: "warning", text });
      });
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
      unsaved: touchedBy(request.toolCall).map(nameOf),
      choice: details.choice,
    };
    if (withdrawn.aborted) return Promise.resolve(CANCELLED);
    return new Promise<acp.RequestPermissionResponse>((resolve) => {
      this.questions.set(question.id, { request, reply: resolve });
      withdrawn.addEventListener("abort", () => this.settle(question.id, CANCELLED));
      this.set({ questions: [...this.status.questions, question] });
      this.asked.fire(question);
    });
  }

  private get sessionId(): string {
    if (!this.id) throw new Error("No conversation is open. Run Deputize: Restart.");
    return this.id;
  }

  private async runQueue(): Promise<void> {
    const { program, sessionId } = this;
    let canContinue = false;
    for (let next = this.queue.shift(); next; next = this.queue.shift()) {
      this.set({ phase: "running", canContinue: false });
      this.showQueue();
      const ending = await this.run(next);
      if (!program.isConnected || this.id !== sessionId) return;
      canContinue = ending === "unfinished";
      if (ending !== "ended") this.giveQueueBack();
    }
    this.set({ phase: "idle", canContinue });
    if (this.isStale) this.reload();
    else await this.listWorktrees();
  }

  private async run({ text, labels, blocks }: Prompt): Promise<"ended" | "unfinished" | "refused"> {
    const { program, sessionId, transcript } = this;
    const prompt = [{ type: "text" as const, text }, ...blocks];
    transcript.add({ kind: "prompt", text, attachments: labels });
    try {
      const end = await program.call((it) => it.request("session/prompt", { sessionId, prompt }));
      if (end.stopReason !== "cancelled") return "ended";
      transcript.add({ kind: "notice", level: "info", text: "Stopped." });
      return "unfinished";
    } catch (error) {
      if (program.isConnected) {
        transcript.add({ kind: "notice", level: "error", text: messageOf(error) });
      }
      return isRefusal(error) ? "refused" : "unfinished";
    }
  }

  /** Gives the main agent, which was interrupted, its new course. */
  private async redirect({ text, labels, blocks }: Prompt): Promise<void> {
    const { transcript } = this;
    transcript.add({ kind: "prompt", text, attachments: labels });
    const message = { agentId: MAIN, text, context: blocks };
    const sent = await this.request<{ delivered: boolean; withheld: string[] }>("send", message);
    for (const path of sent.withheld) {
      const text = `${path} is not attached: a deny rule covers it.`;
      transcript.add({ kind: "notice", level: "warning", text });
    }
    if (!sent.delivered) await this.prompt("/continue");
  }

  private showQueue(): void {
    this.set({ queued: this.queue.map(({ text }) => text) });
  }

  private giveQueueBack(): void {
    const texts = this.queue.splice(0).map(({ text }) => text);
    if (texts.length > 0) this.gaveBack.fire(texts.join("\n"));
    this.showQueue();
  }

  /** `leave` ends what is open, and names the conversation to load, if any. */
  private switchTo(leave: () => Promise<string | undefined>): Promise<void> {
    const next = async () => {
      this.set({ phase: "opening", trouble: undefined });
      this.giveQueueBack();
      try {
        const leaving = leave();
        this.id = undefined;
        await this.enter(await leaving);
      } catch (error) {
        this.fail(messageOf(error));
      } finally {
        this.openings--;
      }
    };
    this.openings++;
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
    this.set({ ...BLANK, phase: "opening", usage: undefined, standing: undefined });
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
    const needs = await this.request<Setup>("setup");
    this.set({ phase: "idle", canContinue: interrupted, setup: needs });
    await Promise.all([this.listAgents(), this.listWorktrees()]);
  }

  private fail(text: string): void {
    this.id = undefined;
    this.giveQueueBack();
    for (const question of this.questions.keys()) this.settle(question, CANCELLED);
    this.transcript.interrupt();
    this.set({
      phase: "closed",
      canContinue: false,
      setup: undefined,
      trouble: { text, remedies: this.remedies() },
    });
  }

  private remedies(): Remedy[] {
    if (!vscode.workspace.workspaceFolders?.length) return ["folder"];
    if (!vscode.workspace.isTrusted) return ["trust"];
    return ["restart", this.process?.isConnected ? "newConversation" : "settings"];
  }

  private settle(question: number, response: acp.RequestPermissionResponse): void {
    this.questions.get(question)?.reply(response);
    if (!this.questions.delete(question)) return;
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
