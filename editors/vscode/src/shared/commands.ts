// The slash commands that the extension carries out itself.

import type * as acp from "@agentclientprotocol/sdk";

const OWN: acp.AvailableCommand[] = [
  {
    name: "best-of",
    description: "Make several attempts at a task, and compare them",
  },
  { name: "clear", description: "Start a new conversation" },
  {
    name: "export",
    description: "Save this conversation as a page, Markdown or JSON",
    input: { hint: "file" },
  },
  { name: "help", description: "List the commands and keys" },
  { name: "login", description: "Sign in, or sign out" },
  { name: "mcp", description: "Show the MCP servers, and sign in to them" },
  { name: "plugin", description: "Browse, install and switch plugins" },
];

const KEYS =
  "Enter sends, or queues during a run. Shift+Enter starts a line, Esc interrupts, " +
  "Up recalls the last prompt, and `@` names a subagent.";

export const withOwn = (offered: acp.AvailableCommand[]) => [
  ...OWN,
  ...offered.filter(({ name }) => !OWN.some((own) => own.name === name)),
];

export function help(commands: acp.AvailableCommand[]): string {
  const lines = commands.map((it) => `- \`/${it.name}\`: ${it.description}`);
  return `${lines.join("\n")}\n\n${KEYS}`;
}
