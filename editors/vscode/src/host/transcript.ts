// Folds session updates into the entries that the chat and the tree draw.

import type * as acp from "@agentclientprotocol/sdk";
import { isRunning, labelOf, summary } from "../shared/format.ts";
import type {
  Content,
  Contest,
  Delegation,
  Entry,
  Level,
  Standing,
  Subagent,
} from "../shared/state.ts";
import { MAIN } from "../shared/state.ts";

export interface Details {
  agentId?: string;
  subagent?: Subagent;
  notice?: { level: Level; text: string };
  discard?: boolean;
  standing?: Standing;
  bestOf?: Contest;
}

export class Transcript {
  readonly entries = new Map<string, Entry>();
  /** Each subagent's latest delegation, by the agent's id. */
  readonly subagents = new Map<string, Delegation>();
  /** How the last parallel work ended, until more starts. */
  summary?: string;
  /** The subagents that have run since none was running, by id: one that goes on counts once. */
  private readonly group = new Map<string, Delegation>();
  private readonly changed: (entry: Entry) => void;
  private serial = 0;

  constructor(changed: (entry: Entry) => void) {
    this.changed = changed;
  }

  add(content: Content, agent = MAIN): void {
    this.put(`local-${++this.serial}`, agent, content);
  }

  apply(update: acp.SessionUpdate, details: Details): void {
    const agent = details.agentId ?? MAIN;
    if (details.bestOf) this.add({ kind: "contest", ...details.bestOf });
    switch (update.sessionUpdate) {
      case "user_message_chunk":
        this.told(update, agent);
        break;
      case "agent_message_chunk":
        this.stream(update, agent, details);
        break;
      case "plan": {
        // Within one task a plan is rewritten in place.
        const own = [...this.entries.values()].filter((entry) => entry.agent === agent);
        const task = own.findLast((entry) => entry.kind === "prompt");
        this.put(`plan-${task?.id ?? agent}`, agent, { kind: "plan", steps: update.entries });
        break;
      }
      case "tool_call":
      case "tool_call_update":
        if (details.subagent) this.delegated(update.toolCallId, agent, details.subagent);
        else this.called(update, agent);
        break;
      default:
    }
  }

  /** The program has gone, so nothing is under way. */
  interrupt(): void {
    this.group.clear();
    for (const entry of this.entries.values()) {
      if (entry.kind === "delegation" && isRunning(entry)) {
        this.put(entry.id, entry.agent, { ...entry, interrupted: true });
      } else if (entry.kind === "call" && entry.call.status !== "completed") {
        this.called({ ...entry.call, status: "failed" }, entry.agent);
      }
    }
  }

  private told(chunk: acp.ContentChunk, agent: string): void {
    const id = chunk.messageId ?? `local-${++this.serial}`;
    const earlier = this.entries.get(id);
    const { text = "", attachments = [] } = earlier?.kind === "prompt" ? earlier : {};
    const more = chunk.content.type === "resource_link" ? [labelOf(chunk.content.uri)] : [];
    const whole = { text: text + textOf(chunk), attachments: [...attachments, ...more] };
    this.put(id, agent, { kind: "prompt", ...whole });
  }

  private stream(chunk: acp.ContentChunk, agent: string, { notice, discard }: Details): void {
    const id = chunk.messageId ?? `local-${++this.serial}`;
    const earlier = this.entries.get(id);
    const text = (earlier?.kind === "answer" ? earlier.text : "") + textOf(chunk);
    if (notice) this.put(id, agent, { kind: "notice", ...notice });
    else this.put(id, agent, { kind: "answer", text: discard ? "" : text });
  }

  private called(update: acp.ToolCallUpdate, agent: string): void {
    const earlier = this.entries.get(update.toolCallId);
    const call = { ...(earlier?.kind === "call" && earlier.call), ...update, rawInput: undefined };
    this.put(update.toolCallId, agent, { kind: "call", call });
  }

  private delegated(id: string, parent: string, subagent: Subagent): void {
    const entry = this.put(id, parent, { kind: "delegation", ...subagent }) as Delegation;
    if (isRunning(entry)) this.summary = undefined;
    this.group.set(entry.receipt.id, entry);
    const group = [...this.group.values()];
    if (group.some(isRunning)) return;
    this.group.clear();
    const agents = group.filter((it) => !it.workflow);
    if (agents.length > 1) {
      this.summary = summary(agents);
      this.add({ kind: "notice", level: "info", text: this.summary });
    }
  }

  private put(id: string, agent: string, content: Content): Entry {
    const within = this.entries.get(id)?.within ?? this.subagents.get(agent)?.id;
    const entry = { ...content, id, agent, within };
    this.entries.set(id, entry);
    if (entry.kind === "delegation") this.subagents.set(entry.receipt.id, entry);
    this.changed(entry);
    return entry;
  }
}

const textOf = ({ content }: acp.ContentChunk) => (content.type === "text" ? content.text : "");
