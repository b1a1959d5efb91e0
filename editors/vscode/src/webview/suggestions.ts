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

const SOURCES = { builtin: "built-in", project: "project", user: "yours", flag: "flag" };

function describe(agent: AgentChoice, draft: Draft): Suggestion {
  return { label: agent.name, note: SOURCES[agent.source], detail: agent.description, draft };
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

/** For an `@name` or a `/command` that is being typed. */
export function completions({ text, caret }: Draft, { agents, commands }: Status): Suggestion[] {
  const word = text.slice(0, caret).split(/\s/).at(-1) ?? "";
  const typed = word.slice(1).toLowerCase();
  const complete = (whole: string) => replaced(text, caret - word.length, caret, `${whole} `);
  if (word.startsWith("@")) {
    const place = (agent: AgentChoice) => agent.handle.toLowerCase().indexOf(typed);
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
