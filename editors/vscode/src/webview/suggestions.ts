// What the menu over the input offers, and what choosing does to the text.

import type { AgentChoice, Status } from "../shared/state.ts";

export interface Draft {
  text: string;
  caret: number;
}

export interface Suggestion {
  label: string;
  note: string;
  detail: string;
  /** The draft after choosing it. */
  draft: Draft;
}

const MOST_LETTERS = 100;
const SOURCES = {
  builtin: "built-in",
  project: "project",
  user: "yours",
  flag: "flag",
};

function describe(agent: AgentChoice, draft: Draft): Suggestion {
  const [plugin] = agent.name.split(":");
  const note = agent.source === "plugin" ? `plugin ${plugin ?? ""}` : SOURCES[agent.source];
  return { label: agent.name, note, detail: agent.description, draft };
}

function replaced(text: string, from: number, to: number, insert: string): Draft {
  return { text: text.slice(0, from) + insert + text.slice(to), caret: from + insert.length };
}

/** For the button. Each agent leads a line of its own, which is how several start at once. */
export function agentsToAdd({ text, caret }: Draft, agents: AgentChoice[]): Suggestion[] {
  const start = text.slice(0, caret).lastIndexOf("\n") + 1;
  const end = `${text}\n`.indexOf("\n", caret);
  const line = text.slice(start, end);
  return agents.map((agent) => {
    const mention = `@${agent.handle} `;
    const draft = line.startsWith("@")
      ? replaced(text, end, end, `\n${mention}`)
      : replaced(text, start, end, mention + line);
    return describe(agent, draft);
  });
}

/** Gives each agent that stands alone on its line the task of the next that has one. */
export function sharingTasks(text: string, agents: AgentChoice[]): string {
  const handles = new Set(agents.map(({ handle }) => `@${handle.toLowerCase()}`));
  const lines = text.split("\n");
  const orders = lines.map((line) => {
    const [, mention = "", task = ""] = /^(\S+)\s*(.*)$/.exec(line) ?? [];
    return handles.has(mention.toLowerCase()) ? { mention, task } : undefined;
  });
  const shared = lines.map((line, place) => {
    const order = orders[place];
    // Its task may stand on the lines below it.
    const hasOwn = place + 1 < lines.length && !orders[place + 1];
    if (!order || order.task || hasOwn) return line;
    const next = orders.slice(place).find((it) => it?.task);
    const task = (next ?? orders.findLast((it) => it?.task))?.task;
    return task ? `${order.mention} ${task}` : line;
  });
  return shared.join("\n");
}

/** For an `@name` or a `/command` that is being typed. */
export function completions({ text, caret }: Draft, { agents, commands }: Status): Suggestion[] {
  const word = text.slice(0, caret).split(/\s/).at(-1) ?? "";
  const typed = word.slice(1).toLowerCase();
  const complete = (whole: string) => replaced(text, caret - word.length, caret, `${whole} `);
  if (word.startsWith("@")) {
    const place = (agent: AgentChoice) => {
      const handle = agent.handle.toLowerCase();
      // `@Explorer` still offers Explore, after any agent whose name holds all of it.
      const isLonger = typed.startsWith(handle) && /^[a-z]{1,3}$/.test(typed.slice(handle.length));
      return isLonger ? MOST_LETTERS : handle.indexOf(typed);
    };
    return agents
      .filter((agent) => place(agent) >= 0)
      .sort((a, b) => place(a) - place(b))
      .map((agent) => describe(agent, complete(`@${agent.handle}`)));
  }
  if (!word.startsWith("/") || word.length !== caret) return [];
  return commands
    .filter(({ name }) => name.toLowerCase().startsWith(typed))
    .map(({ name, description, input }) => ({
      label: `/${name}`,
      note: input?.hint ?? "",
      detail: description,
      draft: complete(`/${name}`),
    }));
}
