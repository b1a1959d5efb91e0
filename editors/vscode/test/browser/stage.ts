// The editor, the project and the model that all steps share.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { Accounts } from "../support/accounts.ts";
import { Editor } from "../support/editor.ts";
import { Model } from "../support/model.ts";
import { BINARY, CONFIG, Project, until } from "../support/project.ts";

export const CART = `export function total(items, discount) {
  let sum = 0;
  for (let i = 1; i < items.length; i++) {
    sum += items[i].price * items[i].quantity;
  }
  return sum * (1 - discount);
}
`;

export const NOTES = Array.from({ length: 20 }, (_, line) => `line${line + 1}\n`).join("");

export const model = new Model();
export const project = new Project(await model.start(), {
  "README.md": "# Shop\n",
  "src/cart.js": CART,
  "app/[id]/page.tsx": NOTES,
  "docs/my notes.md": NOTES,
  "src/__init__.py": NOTES,
  "one/index.js": NOTES,
  "two/index.js": NOTES,
  "notes.txt": NOTES,
  "private.txt": NOTES,
  ".claude/settings.json": JSON.stringify({
    permissions: { allow: ["Bash(make lint)"], deny: ["Read(private.txt)"] },
  }),
  ".deputize/agents/fixer.md":
    "---\nname: fixer\ndescription: Fixes a bug on a branch\nisolation: worktree\n---\nFix it.\n",
  ".deputize/agents/odd.md": "---\nname: odd\ndescription: Odd\ntools: Read, Teleport\n---\nGo.\n",
});
delete project.env.ANTHROPIC_API_KEY;
export const accounts = new Accounts();
project.write(CONFIG, await accounts.start());
project.write("../bin/codex", "#!/bin/sh\nexit 1\n", 0o755);
project.write(
  "../second/.deputize/agents/far.md",
  "---\nname: far\ndescription: Far\n\ntools: Read, Fly\n---\nGo.\n",
);
export const editor = new Editor(project);
after(async () => {
  await editor.stop();
  model.stop();
  accounts.stop();
  project.remove();
});

// The program is missing until the test writes this script, which also tells its process id.
export const launcher = join(project.scratch, "deputize");
export function install(): void {
  // code-server takes its PATH from a login shell, which lacks the stand-in programs.
  const script = `echo $$ > ../pid\nPATH='${project.env.PATH ?? ""}' exec '${BINARY}' "$@"`;
  project.write("../deputize", `#!/bin/sh\n${script}\n`, 0o755);
}
export const card = (name: string) => editor.chat.getByRole("article", { name }).last();
export const row = (name: string) =>
  editor.page.locator(".pane .monaco-list-row", { hasText: name });
export const button = (name: string) => editor.chat.getByRole("button", { name, exact: true });
export const input = () => editor.chat.getByRole("textbox", { name: "Prompt" });
export const shows = (text: string | RegExp) => editor.chat.getByText(text).first().waitFor();
export const lastTask = () => model.requests.at(-1)?.task ?? "";

export async function inTerminal(words: string[], input = ""): Promise<string> {
  const running = promisify(execFile)(BINARY, words, { cwd: project.root, env: project.env });
  running.child.stdin?.end(input);
  return (await running).stdout;
}

/** Begins a conversation with nothing in it, and no editor open. */
export async function afresh(): Promise<void> {
  await editor.closeAll();
  await editor.prompt("/clear");
  await shows("Ask for anything");
  await until("the conversation is open", () => button("Add subagent").isEnabled());
}

/** Does what the first steps would have, for a step that is run alone. */
async function skipFirstStart(): Promise<void> {
  install();
  await inTerminal(["login"], "sk-ant-dummy-second-key");
  await inTerminal(["trust"]);
  await editor.start({ "deputize.path": launcher }, ["--disable-workspace-trust"]);
  await editor.page.getByRole("tab", { name: "Deputize" }).click();
  await shows("Ask for anything");
}

export function step(name: string, work: () => Promise<void>): void {
  firstStep(name, async () => {
    if (!editor.isStarted) await skipFirstStart();
    await work();
  });
}

let isBroken = false;
export function firstStep(name: string, work: () => Promise<void>): void {
  test(name, async (context) => {
    if (isBroken) {
      context.skip("an earlier step failed");
      return;
    }
    try {
      await work();
    } catch (error) {
      isBroken = true;
      await Promise.allSettled([editor.saveFailure()]);
      throw error;
    }
  });
}
