// What the extension holds and its pages draw, and the messages between them.

import type * as acp from "@agentclientprotocol/sdk";

export const MAIN = "main";

/** The runtime's record of an agent, as `deputize -p --output-format json` prints it. */
export interface Receipt {
  id: string;
  parent: string;
  name: string;
  description: string;
  trigger: "auto" | "manual";
  reason: string;
  status: string;
  error: string | null;
  model: string;
  turns: number;
  tool_calls: number;
  duration_ms: number;
  usage: Record<string, number>;
  cost_usd: number | null;
  files_changed: string[];
  files_changed_complete: boolean;
  commands: { command: string; exit_code: number }[];
  denials: { tool_name: string; reason: string }[];
  warnings: string[];
  check: { command: string; exit_code: number | null; attempts: number } | null;
  worktree: { path: string; branch: string } | null;
  report: string;
  /** The report as data, if a schema asked for that. */
  structured_output?: unknown;
}

export interface Subagent {
  receipt: Receipt;
  activity: string;
  interrupted: boolean;
  awaitsProvider: boolean;
  costsMore: boolean;
  /** Set if it is a script, and its subagents do the work. */
  workflow: Workflow | null;
  /** The phase of its parent, a workflow, that it belongs to. */
  phase: string | null;
}

export interface Workflow {
  phases: { title: string; live: number; ended: number; text: string }[];
  /** Its latest phase or log line. */
  news: string | null;
  /** As Markdown. */
  result: string;
}

/** What the user asks of a best of several. `attempts` is a number, or models with commas. */
export interface BestOf {
  attempts: string;
  check: string;
}

/** How that came out, by the ids of its agents. */
export interface Contest {
  winner: string | null;
  reason?: string;
  attempts: string[];
}

export type Side = "before" | "after";

/** A file that a worktree changes. A side is null where there is no file. */
export interface Change extends Record<Side, string | null> {
  path: string;
  /** Git's file modes, if they differ. */
  modes?: Record<Side, string>;
}

export type Level = "info" | "warning" | "error";

export type Content =
  | { kind: "prompt"; text: string; attachments: string[] }
  | { kind: "answer"; text: string }
  | { kind: "notice"; level: Level; text: string }
  | { kind: "call"; call: Omit<acp.ToolCallUpdate, "rawInput"> }
  | { kind: "plan"; steps: acp.PlanEntry[] }
  | ({ kind: "contest" } & Contest)
  | ({ kind: "delegation" } & Subagent);

/** One item in an agent's history. `within` is the delegation that the agent was serving. */
export type Entry = Content & { id: string; agent: string; within?: string };
export type Delegation = Extract<Entry, { kind: "delegation" }>;

export interface Question {
  id: number;
  agent: string;
  agentName: string;
  title: string;
  isCommand: boolean;
  content: acp.ToolCallContent[];
  options: acp.PermissionOption[];
  /** The files with unsaved changes that it would write. Allowing it saves them first. */
  unsaved: string[];
  /** Set if it is a choice, and not an approval. */
  choice?: { multiple: boolean };
}

export interface AgentChoice {
  name: string;
  handle: string;
  description: string;
  source: "flag" | "project" | "user" | "plugin" | "builtin";
}

export interface Worktree {
  branch: string;
  path: string;
  task: string;
  running: boolean;
  files: string[];
}

/** Something from the editor that goes with the next prompt. */
export interface Attachment {
  id: string;
  icon: string;
  label: string;
}

export type Remedy =
  | "restart"
  | "settings"
  | "newConversation"
  | "trust"
  | "folder"
  | "key"
  | "chatgpt"
  | "ollama"
  | "program";

/** What stands between the user and a first run. */
export interface Setup {
  noModel: string | null;
  providers: string[];
  /** The coding agents that are installed, and can be the model. */
  programs: string[];
  /** The providers that have a saved key or a sign-in. */
  logins: string[];
  keysFile: string;
  heldBack: string[];
}

export interface McpServer {
  name: string;
  origin: string;
  address: string;
  state: "starting" | "connected" | "needsSignIn" | "failed" | "off";
  text: string;
}

/** What holds a run up. */
export interface Standing {
  waits: { provider: string; reason: string; until: string | null }[];
  /** The main agent was interrupted, and its background subagents keep running. */
  awaitsMessage: boolean;
}

export interface Status {
  phase: "closed" | "opening" | "idle" | "running";
  /** Why no conversation is open. */
  trouble?: { text: string; remedies: Remedy[] };
  setup?: Setup;
  standing?: Standing;
  canContinue: boolean;
  modes?: acp.SessionModeState;
  model?: { current: string; offered: acp.SessionConfigSelectOption[] };
  servers: McpServer[];
  usage?: acp.UsageUpdate;
  commands: acp.AvailableCommand[];
  agents: AgentChoice[];
  worktrees: Worktree[];
  questions: Question[];
  /** Prompts that wait for the run to end. */
  queued: string[];
}

/** Entries are those that changed, or with `isWhole` all that there are. */
export type ToPage =
  | { type: "entries"; entries: Entry[]; isWhole: boolean }
  | { type: "status"; status: Status }
  | { type: "unsent"; text: string }
  | { type: "bestOf" }
  | { type: "changes"; branch: string; files: Change[] }
  | { type: "attachments"; attachments: Attachment[] };

export type FromPage =
  | { type: "ready" | "cancel" | "interrupt" | "listAgents" | "newAgent" | "trustProject" | Remedy }
  | { type: "model" }
  | { type: "signIn"; server: string }
  | { type: "compare"; contest: string }
  | { type: "prompt"; text: string; attachments: string[]; bestOf?: BestOf }
  | { type: "mode"; mode: string }
  | { type: "answer"; question: number; option: string; text?: string }
  | { type: "open"; agent: string; path: string; line?: number }
  | { type: "show" | "stop" | "message"; agent: string }
  | { type: "changes" | "review" | "merge" | "discard"; branch: string };
