// The open conversation: its process, its state, and what the user can do to it.

import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { withOwn } from "../shared/commands.ts";
import { isRunning } from "../shared/format.ts";
import type * as state from "../shared/state.ts";
import { type Entry, MAIN, type Status } from "../shared/state.ts";
import type { Attached } from "./attachments.ts";
import { coalesced } from "./coalesced.ts";
import { type Choices, Memory } from "./memory.ts";
import { messageOf } from "./messages.ts";
import { detailsOf, isRefusal, type Listener, modelIn, Program } from "./program.ts";
import { Questions } from "./questions.ts";
import { type Details, Transcript } from "./transcript.ts";
import { repeatEdit } from "./unsaved.ts";

const BLANK: Status = {
  phase: "closed",
  canContinue: false,
  commands: [],
  agents: [],
  worktrees: [],
  servers: [],
  questions: [],
  queued: [],
};

interface Prompt {
  text: string;
  labels: string[];
  blocks: acp.ContentBlock[];
  bestOf?: state.BestOf;
}

export class Session implements Listener {
  private readonly entryChanged = new vscode.EventEmitter<Entry | "all">();
  private readonly statusChanged = new vscode.EventEmitter<Status>();
  private readonly gaveBack = new vscode.EventEmitter<string>();
  readonly onEntry = this.entryChanged.event;
  readonly onStatus = this.statusChanged.event;
  /** Queued prompts that will not be sent. */
  readonly onUnsent = this.gaveBack.event;

  readonly questions = new Questions((questions) => this.set({ questions }));
  status = BLANK;
  transcript = this.blankTranscript();
  private process?: Program;
  private id?: string;
  private readonly memory: Memory;
  private readonly queue: Prompt[] = [];
  private readonly listWorktreesSoon = coalesced(300, () => void this.listWorktrees());
  /** Conversations are opened one after the other. */
  private opening = Promise.resolve();
  private openings = 0;
  private isStale = false;

  constructor(
    store: vscode.Memento,
    private readonly log: vscode.OutputChannel,
  ) {
    this.memory = new Memory(store);
  }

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
      const { last } = this.memory;
      const stored = (await this.stored()).find((it) => it.sessionId === last)?.sessionId;
      return [stored, this.memory.choicesFor(last)];
    });
  }

  /** Has keys and settings read again, as soon as no run is under way. False if that is later. */
  async reload(): Promise<boolean> {
    this.isStale = this.status.phase === "running";
    if (this.isStale) return false;
    await this.restart();
    return true;
  }

  /** Opens a stored conversation, or a new one on the same model. */
  open(stored?: string): Promise<void> {
    return this.switchTo(async () => {
      const { id: sessionId, memory } = this;
      if (!this.process?.isConnected) await this.shutDown();
      else if (sessionId)
        await this.program.call((it) => it.request("session/close", { sessionId }));
      const { model } = memory.choicesFor(memory.last);
      return [stored, stored ? memory.choicesFor(stored) : { model }];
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
  async prompt(text: string, attached: Attached[] = [], bestOf?: state.BestOf): Promise<void> {
    const labels = attached.map((it) => it.label);
    const prompt = { text, labels, blocks: attached.map((it) => it.block()), bestOf };
    // Mentions and commands count only in a prompt of their own.
    if (this.status.standing?.awaitsMessage && !bestOf && !/^\/|(^|\s)@/.test(text)) {
      await this.redirect(prompt);
      return;
    }
    this.queue.push(prompt);
    if (this.status.phase === "idle") await this.runQueue();
    else if (this.status.phase === "running") this.showQueue();
    else this.giveQueueBack();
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
      await this.memory.note(sessionId, { mode: modeId });
    } finally {
      // After a refusal, this puts the menu back.
      this.set({ modes });
    }
  }

  async setModel(value: string): Promise<void> {
    const option = { sessionId: this.sessionId, configId: "model", value };
    const set = await this.program.call<acp.SetSessionConfigOptionResponse>((it) =>
      it.request("session/set_config_option", option),
    );
    await this.modelChanged(set.configOptions);
  }

  /** One of the `_deputize/…` requests about the conversation. */
  request<T>(method: string, params: object = {}): Promise<T> {
    return this.program.ask<T>(method, { sessionId: this.sessionId, ...params });
  }

  async listAgents(): Promise<void> {
    this.set(await this.program.ask<{ agents: state.AgentChoice[] }>("agents"));
  }

  async listWorktrees(): Promise<void> {
    try {
      const { worktrees } = await this.request<{ worktrees: state.Worktree[] }>("worktrees");
      this.set({ worktrees: worktrees.filter((worktree) => !worktree.running) });
    } catch (error) {
      // Outside a git repository there are none.
      this.log.appendLine(`No worktrees were listed: ${messageOf(error)}`);
    }
  }

  /** With `connect`, those that are not running are started. */
  async listServers(connect = false): Promise<void> {
    this.set(await this.request<{ servers: state.McpServer[] }>("servers", { connect }));
  }

  update(notification: acp.SessionNotification): void {
    const { update } = notification;
    const details: Details = detailsOf(notification);
    if (details.standing) this.set({ standing: details.standing });
    if (update.sessionUpdate === "usage_update") this.set({ usage: update });
    if (update.sessionUpdate === "available_commands_update") {
      this.set({ commands: withOwn(update.availableCommands) });
    }
    if (update.sessionUpdate === "config_option_update")
      void this.modelChanged(update.configOptions);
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
    return this.questions.ask(request, withdrawn);
  }

  get sessionId(): string {
    if (!this.id) throw new Error("No conversation is open. Run Deputize: Restart.");
    return this.id;
  }

  private async modelChanged(options: acp.SessionConfigOption[]): Promise<void> {
    const [model, { setup }] = [modelIn(options), this.status];
    this.set({ model, setup: setup && { ...setup, noModel: null } });
    await this.memory.note(this.sessionId, { model: model?.current });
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
    if (this.isStale) await this.reload();
    else await Promise.allSettled([this.listWorktrees(), this.listServers()]);
  }

  private async run({
    text,
    labels,
    blocks,
    bestOf,
  }: Prompt): Promise<"ended" | "unfinished" | "refused"> {
    const { program, sessionId, transcript } = this;
    const prompt = [{ type: "text" as const, text }, ...blocks];
    const request = { sessionId, prompt, _meta: { deputize: { bestOf } } };
    transcript.add({ kind: "prompt", text, attachments: labels });
    try {
      const end = await program.call((it) => it.request("session/prompt", request));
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

  /** `leave` ends what is open, and names the conversation to load, if any, and its choices. */
  private switchTo(leave: () => Promise<[string | undefined, Choices]>): Promise<void> {
    const next = async () => {
      this.set({ phase: "opening", trouble: undefined });
      this.giveQueueBack();
      try {
        const leaving = leave();
        this.id = undefined;
        await this.enter(...(await leaving));
      } catch (error) {
        this.fail(messageOf(error));
      } finally {
        this.openings--;
      }
    };
    this.openings++;
    return (this.opening = this.opening.then(next));
  }

  private async enter(stored: string | undefined, { mode, model }: Choices): Promise<void> {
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
    await this.memory.note(this.id, { model: undefined });
    this.set({ modes: opened.modes ?? undefined, model: modelIn(opened.configOptions) });
    // A run that was read-only must not go on with more rights.
    if (mode) await this.setMode(mode);
    if (model) {
      await this.setModel(model).catch((error: unknown) => {
        const text = `${model} can no longer be used: ${messageOf(error)}`;
        this.transcript.add({ kind: "notice", level: "warning", text });
      });
    }
    const { interrupted = false }: { interrupted?: boolean } = detailsOf(opened);
    const needs = await this.request<state.Setup>("setup");
    this.set({ phase: "idle", canContinue: interrupted, setup: needs });
    await Promise.all([this.listAgents(), this.listWorktrees()]);
  }

  private fail(text: string): void {
    this.id = undefined;
    this.giveQueueBack();
    this.questions.cancelAll();
    this.transcript.interrupt();
    this.set({
      phase: "closed",
      canContinue: false,
      setup: undefined,
      trouble: { text, remedies: this.remedies() },
    });
  }

  private remedies(): state.Remedy[] {
    if (!vscode.workspace.workspaceFolders?.length) return ["folder"];
    if (!vscode.workspace.isTrusted) return ["trust"];
    return ["restart", this.process?.isConnected ? "newConversation" : "settings"];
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
