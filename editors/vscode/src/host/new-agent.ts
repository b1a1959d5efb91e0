// "New Subagent": asks, has the program write the file, and opens it.

import * as vscode from "vscode";
import type { AgentChoice } from "../shared/state.ts";
import { inert, messageOf, showing } from "./messages.ts";
import type { Session } from "./session.ts";

interface Draft {
  name?: string;
  description?: string;
  prompt?: string;
  tools?: string;
  model?: string;
  readOnly?: boolean;
  strict?: boolean;
  forUser?: boolean;
}

/** Gives nothing if the user gave up. */
type Step = (title: string, draft: Draft) => Promise<Draft | undefined>;

const typed =
  (
    field: "name" | "description" | "prompt",
    prompt: string,
    validateInput?: (text: string) => string | undefined,
  ): Step =>
  async (title, draft) => {
    const options = { title, prompt, validateInput, value: draft[field], ignoreFocusOut: true };
    const text = await vscode.window.showInputBox(options);
    return text === undefined ? undefined : { [field]: text.trim() || undefined };
  };

const picked =
  (placeHolder: string, choices: [label: string, description: string, Draft][]): Step =>
  async (title, earlier) => {
    const items = choices.map(([label, description, draft]) => ({ label, description, draft }));
    // The earlier answer comes first, so that Enter keeps it.
    const isKept = ({ draft }: { draft: Draft }) =>
      Object.entries(draft).every(([field, value]) => earlier[field as keyof Draft] === value);
    items.sort((a, b) => Number(isKept(b)) - Number(isKept(a)));
    const options = { title, placeHolder, ignoreFocusOut: true };
    return (await vscode.window.showQuickPick(items, options))?.draft;
  };

function nameProblem(name: string, agents: AgentChoice[]): string | undefined {
  if (!/^[\p{L}\d][\p{L}\d_-]*$/u.test(name)) return "Use letters, digits and hyphens";
  // A built-in agent may be replaced.
  const others = agents.filter(({ source }) => source !== "builtin");
  const taken = others.find((agent) => agent.name.toLowerCase() === name.toLowerCase());
  return taken && inert(`There is a subagent ${taken.name} already`);
}

const steps = (agents: AgentChoice[]): Step[] => [
  typed("name", "Its name, such as test-runner", (name) => nameProblem(name.trim(), agents)),
  typed("description", "What does it do, and when should it be used?", (text) =>
    text.trim() ? undefined : "The main agent chooses it by this text",
  ),
  picked("What may it do?", [
    ["Read files", "", { tools: "Read, Glob, Grep", readOnly: true }],
    [
      "Read and run commands",
      "changing nothing",
      { tools: "Read, Glob, Grep, Bash", readOnly: true },
    ],
    ["Everything", "as far as your mode allows", { tools: undefined, readOnly: false }],
  ]),
  picked("Which model?", [
    ["Its parent's", "", { model: undefined }],
    ["haiku", "fast and cheap", { model: "haiku" }],
    ["sonnet", "", { model: "sonnet" }],
    ["opus", "for hard problems", { model: "opus" }],
  ]),
  picked("When does it start?", [
    ["Whenever it fits", "the main agent may choose it", { strict: false }],
    ["Only when I name it", "", { strict: true }],
  ]),
  picked("Where is it kept?", [
    ["This project", ".deputize/agents", { forUser: false }],
    ["All my projects", "~/.config/deputize/agents", { forUser: true }],
  ]),
  typed("prompt", "Its system prompt. Leave it empty to have the model draft one"),
];

export async function newAgent(session: Session, draft: Draft = {}): Promise<void> {
  await session.listAgents();
  const all = steps(session.status.agents);
  for (const [place, step] of all.entries()) {
    const answer = await step(`New subagent (${place + 1}/${all.length})`, draft);
    if (!answer) return;
    Object.assign(draft, answer);
  }
  try {
    const { path } = await showing("Writing the subagent", () =>
      session.program.ask<{ path: string }>("create", { agent: draft }),
    );
    await vscode.window.showTextDocument(vscode.Uri.file(path));
    await session.listAgents();
  } catch (error) {
    if (await vscode.window.showErrorMessage(inert(messageOf(error)), "Change Answers")) {
      await newAgent(session, draft);
    }
  }
}
