/** What the workflow was given. Text that holds a JSON object or list arrives parsed. */
declare const args: any;

interface AgentOptions {
  /** The subagent to start. By default, a general one that starts none of its own. */
  agentType?: string;
  /** Its task in a few words, for people. */
  label?: string;
  /** The phase to show it under, if not the current one. */
  phase?: string;
  /** A JSON Schema of an object, which its report must match. */
  schema?: object;
  /** A command that must pass before it counts as completed, and again when it is merged. */
  check?: string;
  /** It works in a git worktree of its own. */
  isolation?: "worktree";
  /** It starts in the worktree of this finished agent, which must have left one. */
  in?: Receipt;
  model?: string;
  effort?: "low" | "medium" | "high" | "xhigh" | "max";
  disallowedTools?: string[];
}

/** The runtime's record of an agent. */
interface Receipt<T = unknown> {
  id: string;
  name: string;
  status:
    | "completed"
    | "failed"
    | "check_failed"
    | "turn_limit"
    | "budget"
    | "timeout"
    | "looping"
    | "cancelled";
  error: string | null;
  report: string;
  structured_output?: T;
  files_changed: string[];
  commands: { command: string; exit_code: number }[];
  check: { command: string; exit_code: number | null; tests_changed?: string[] } | null;
  /** Null if it had none, or changed nothing there. */
  worktree: { path: string; branch: string } | null;
  cost_usd: number | null;
}

/** An agent's report, or with `schema` its object. Null if it did not complete, which fails the run. */
declare function agent<T = string>(prompt: string, options?: AgentOptions): Promise<T | null>;

/** An agent's receipt, however it ended. The script judges it. */
declare function delegate<T = unknown>(prompt: string, options?: AgentOptions): Promise<Receipt<T>>;

/** Runs all at once, and keeps their order. One that throws gives null. */
declare function parallel<T>(tasks: (() => T | Promise<T>)[]): Promise<(T | null)[]>;

type Stage<Item, From, To> = (previous: From, item: Item, index: number) => To | Promise<To>;

/** Each item goes through the stages by itself. A throw or a null ends that item, as null. */
declare function pipeline<I, A>(items: I[], a: Stage<I, I, A>): Promise<(A | null)[]>;
declare function pipeline<I, A, B>(
  items: I[],
  a: Stage<I, I, A>,
  b: Stage<I, NonNullable<A>, B>,
): Promise<(B | null)[]>;
declare function pipeline<I>(items: I[], ...stages: Stage<I, never, unknown>[]): Promise<unknown[]>;

/** Runs a command, as a Bash call would. The words of a list reach the program as they are. */
declare function sh(
  command: string | string[],
  options?: { in?: Receipt },
): Promise<{ exitCode: number; output: string }>;

/** Merges a worktree into the user's files, if its last writer completed and its check passes. */
declare function merge(
  receipt: Receipt,
): Promise<{ status: "merged" | "conflict"; files: string[]; error?: string }>;

/** The result of another workflow, which can call no third. */
declare function workflow<T = unknown>(
  which: string | { scriptPath: string },
  args?: unknown,
): Promise<T>;

/** Later agents are shown under this title. */
declare function phase(title: string): void;
declare function log(...values: unknown[]): void;
/** The script goes on and its result is kept, but the run fails with this reason. */
declare function fail(reason: string): void;

declare const budget: {
  /** `--max-tokens`. */
  readonly total: number | null;
  /** The run's output tokens. */
  spent(): number;
  /** What is left of the total, against which input counts too. */
  remaining(): number;
};

declare function setTimeout(callback: () => void, milliseconds?: number): number;
declare function clearTimeout(timer: number): void;
