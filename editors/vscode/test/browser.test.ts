// The packaged extension in real VS Code, with the real program. The steps build on each other.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { Editor } from "./support/editor.ts";
import { call, delegate, gate, Model } from "./support/model.ts";
import { BINARY, Project, until } from "./support/project.ts";

const CART = `export function total(items, discount) {
  let sum = 0;
  for (let i = 1; i < items.length; i++) {
    sum += items[i].price * items[i].quantity;
  }
  return sum * (1 - discount);
}
`;

const NOTES = Array.from({ length: 20 }, (_, line) => `line${line + 1}\n`).join("");

const model = new Model();
const project = new Project(await model.start(), {
  "README.md": "# Shop\n",
  "src/cart.js": CART,
  "app/[id]/page.tsx": NOTES,
  "docs/my notes.md": NOTES,
  "src/__init__.py": NOTES,
  "one/index.js": NOTES,
  "two/index.js": NOTES,
  "notes.txt": NOTES,
  ".claude/settings.json": JSON.stringify({ permissions: { allow: ["Bash(make lint)"] } }),
  ".deputize/agents/fixer.md":
    "---\nname: fixer\ndescription: Fixes a bug on a branch\nisolation: worktree\n---\nFix it.\n",
  ".deputize/agents/odd.md": "---\nname: odd\ndescription: Odd\ntools: Read, Teleport\n---\nGo.\n",
});
delete project.env.ANTHROPIC_API_KEY;
const editor = new Editor(project);
after(async () => {
  await editor.stop();
  model.stop();
  project.remove();
});

// The program is missing until the test writes this script, which also tells its process id.
const launcher = join(project.scratch, "deputize");
const card = (name: string) => editor.chat.getByRole("article", { name }).last();
const row = (name: string) => editor.page.locator(".pane .monaco-list-row", { hasText: name });
const button = (name: string) => editor.chat.getByRole("button", { name, exact: true });
const input = () => editor.chat.getByRole("textbox", { name: "Prompt" });
const shows = (text: string | RegExp) => editor.chat.getByText(text).first().waitFor();
const lastTask = () => model.requests.at(-1)?.task ?? "";

async function inTerminal(words: string[], input = ""): Promise<string> {
  const running = promisify(execFile)(BINARY, words, { cwd: project.root, env: project.env });
  running.child.stdin?.end(input);
  return (await running).stdout;
}

let isBroken = false;
function step(name: string, work: () => Promise<void>): void {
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

step("an untrusted workspace waits, and a missing program is explained", async () => {
  await editor.start({ "deputize.path": launcher });
  const { page } = editor;
  await page.getByRole("tab", { name: "Deputize" }).click();
  await shows("Trust this workspace");
  await button("Manage Workspace Trust").click();
  await page
    .getByRole("button", { name: /^Trust\b/ })
    .first()
    .click();
  await shows("was not found");
  await page.getByRole("button", { name: "Close Modal Editor" }).click();
  await editor.screenshot("missing");

  writeFileSync(launcher, `#!/bin/sh\necho $$ > ../pid\nexec '${BINARY}' "$@"\n`, { mode: 0o755 });
  await button("Restart").click();
  await shows("Ask for anything");
});

step("a key is pasted, a replaced one counts at once, and the project is trusted", async () => {
  await editor.screenshot("setup");
  await button("Paste an API key").click();
  await editor.reply("Your API key", "sk-ant-dummy-first-key");
  await button("Paste an API key").waitFor({ state: "detached" });

  const restarted = async (cause: () => unknown) => {
    await until("the conversation is open", () => button("Add subagent").isEnabled());
    const before = project.read("../pid");
    await cause();
    await until("the program restarts", () => project.read("../pid") !== before);
  };
  await restarted(() => inTerminal(["login"], "sk-ant-dummy-second-key"));
  await restarted(async () => {
    await button("Trust").click();
    await editor.page
      .locator(".monaco-dialog-box", { hasText: "allow rules" })
      .getByRole("button", { name: "Trust" })
      .click();
  });
  await button("Trust").waitFor({ state: "detached" });
});

step("the button picks an agent, and the selection goes with the prompt", async () => {
  const verdict = "**No.** The loop at `src/cart.js:3` starts at 1, so the first item is free.";
  model.script = { "is this right?": [[call("Read", { file_path: "src/cart.js" })], [verdict]] };
  const { page } = editor;
  await editor.openFile("cart.js");
  await page.locator(".view-line", { hasText: "for (let" }).click({ clickCount: 3 });
  await button("Remove Line 3").waitFor();
  await button("Remove cart.js").click();
  await button("Add subagent").click();
  await editor.chat.getByRole("option", { name: /fixer\s+project/ }).waitFor();
  await editor.screenshot("picker");
  await editor.chat.getByRole("option", { name: /Verifier\s+built-in/ }).click();
  await page.keyboard.type("is this right?");
  assert.equal(await input().inputValue(), "@Verifier is this right?");
  await page.keyboard.press("Enter");

  await card("Verifier").getByText("Verifier took the task").waitFor();
  await card("Verifier").getByText("Result from Verifier").waitFor();
  assert.match(await card("Verifier").innerText(), /manual[^]*completed[^]*first item is free/);
  assert.match(lastTask(), /cart\.js#L3-3">\s+for \(let i = 1/);
  assert.doesNotMatch(lastTask(), /points to|let sum/);
  assert.equal(model.key, "sk-ant-dummy-second-key");

  await editor.command("View: Close All Editors");
  await card("Verifier").getByRole("link", { name: "src/cart.js:3" }).click();
  await page.getByText("Ln 3, Col 1").waitFor();
});

step("two agents run at once, one is approved, and each result has its agent", async () => {
  const [fixing, ending] = [gate(), gate()];
  const edit = { file_path: "src/cart.js", old_string: "i = 1", new_string: "i = 0" };
  model.script = {
    "Fix it, and": [
      [
        delegate("fixer", "Count the first item", { reason: "a bug fix belongs on a branch" }),
        delegate("Bash", "Record the history", { reason: "it is one shell command" }),
      ],
      ["**fixer** mended the loop", ending, ", and **Bash** wrote `log.txt`."],
    ],
    "Count the first item": [
      [call("Read", { file_path: "src/cart.js" })],
      [call("Edit", edit)],
      [fixing, "The loop now starts at 0."],
    ],
    "Record the history": [
      [call("Bash", { command: "git log > log.txt" })],
      ["It has one commit."],
    ],
  };
  await editor.prompt("Fix it, and save the git log");
  const approval = card("Bash").getByRole("region", { name: "Bash asks" });
  await approval.locator("pre", { hasText: "git log > log.txt" }).waitFor();
  await card("fixer").getByText("2 tool calls").waitFor();
  assert.match(await card("fixer").innerText(), /auto[^]*running[^]*belongs on a branch/);
  await editor.page.getByText("2 running").waitFor();
  await row("waiting for your approval").waitFor();
  await editor.screenshot("running");

  assert.ok(!project.has("log.txt"));
  await approval
    .getByRole("button", { name: "Allow", exact: true, disabled: false })
    .press("Enter");
  await card("Bash").getByText("It has one commit.").waitFor();
  assert.match(project.read("log.txt"), /Start/);
  fixing.open();
  await card("fixer").getByText("The loop now starts at 0.").waitFor();
  await editor.page.getByText("2 subagents ended: 2 completed").waitFor();
  await shows("mended the loop");
  ending.open();
  await shows("log.txt");
  await editor.idle();
});

step("the tree opens an agent's output, and reviews and merges its worktree", async () => {
  const { page } = editor;
  await row("fixer").getByText("fixer").click();
  await editor.tab.locator("summary", { hasText: "Edit" }).locator(".codicon").click();
  await editor.tab.locator(".added", { hasText: "i = 0" }).waitFor();
  assert.match(await editor.tab.getByLabel("Receipt").innerText(), /src\/cart\.js[^]*agent\//);
  await editor.screenshot("output");

  await row("fixer").hover();
  await row("fixer").getByRole("button", { name: "Review Changes" }).click();
  await page
    .locator(".multiDiffEditor .view-line", { hasText: /i\s=\s0/ })
    .first()
    .waitFor();
  await editor.screenshot("review");
  assert.equal(project.read("src/cart.js"), CART);

  project.write("src/cart.js", CART.replace("i = 1", "i = 2"));
  await card("fixer").getByRole("button", { name: "Merge" }).click();
  const conflict = page.locator(".notification-toast", { hasText: "these files conflict" });
  await conflict.getByRole("button", { name: "Ask Deputize to Resolve" }).waitFor();
  await editor.command("Notifications: Clear All Notifications");
  project.write("src/cart.js", CART);
  await editor.openFile("cart.js");
  await editor.append("// mine");
  await row("fixer").hover();
  await row("fixer").getByRole("button", { name: "Merge" }).click();
  await page.getByRole("button", { name: "Save and Merge" }).click();
  await shows(/Merged agent\//);
  assert.equal(project.read("src/cart.js"), `${CART.replace("i = 1", "i = 0")}// mine`);
  await button("Merge").waitFor({ state: "detached" });
  await editor.command("View: Close All Editors");
});

step("a review follows its branch, and the list follows what is discarded", async () => {
  const write = (content: string) => [call("Write", { file_path: "draft.txt", content })];
  model.script = {
    "Drafted again": [["It is redone."]],
    "Draft again": [write("second"), ["Drafted again."]],
    "Draft twice": [
      [delegate("fixer", "First draft"), delegate("fixer", "Other draft")],
      ["Both drafted."],
    ],
    " draft": [write("first"), ["Drafted."]],
  };
  const reviewed = (text: string) =>
    editor.page.locator(".multiDiffEditor .view-line", { hasText: text }).first().waitFor();
  await editor.prompt("Draft twice");
  await shows("Both drafted.");
  await card("First draft").getByRole("button", { name: "Review" }).click();
  await reviewed("first");
  await card("First draft").getByRole("button", { name: "Message" }).click();
  await editor.reply("Message to fixer: First draft", "Draft again");
  await reviewed("second");
  await editor.idle();
  await Promise.all([editor.page.waitForEvent("load"), editor.command("Developer: Reload Window")]);
  await reviewed("second");
  await editor.command("View: Close All Editors");

  await card("First draft").getByRole("button", { name: "Discard" }).click();
  await editor.page.getByRole("button", { name: "Delete", exact: true }).click();
  await shows(/Discarded agent\//);
  const [other] = JSON.parse(await inTerminal(["worktrees", "list", "--json"])) as {
    branch: string;
  }[];
  await inTerminal(["worktrees", "discard", other?.branch ?? ""]);
  await button("Merge").waitFor({ state: "detached" });
});

step("a model's text is never HTML", async () => {
  const html = '<img src="x" onerror="document.body.remove()"><b id="planted">bold</b>';
  const links = "[run](command:workbench.action.quit) ![picture](http://127.0.0.1:1/a.png)";
  model.script = { "Show markup": [[`${html}\n\n${links}`]] };
  await editor.prompt("Show markup");
  await shows(html);
  await editor.idle();
  assert.equal(await editor.chat.locator("img, #planted, a[href^=command]").count(), 0);
  const policy = editor.chat.locator("meta[http-equiv=Content-Security-Policy]");
  assert.match((await policy.getAttribute("content")) ?? "", /^default-src 'none'/);
});

step("the main agent's plan is shown, and its question takes several answers", async () => {
  const options = ["Red", "Green", "Blue"].map((label) => ({ label, description: "paint" }));
  const questions = [{ question: "Which colours?", options, multiSelect: true }];
  const todos = [{ content: "Choose colours", status: "in_progress" }];
  model.script = {
    "Paint it": [
      [call("TodoWrite", { todos })],
      [call("AskUserQuestion", { questions })],
      ["Noted."],
    ],
  };
  await editor.prompt("Paint it");
  await editor.chat.getByRole("list", { name: "Plan" }).getByText("Choose colours").waitFor();
  await editor.chat.getByRole("checkbox", { name: "Red" }).check();
  await editor.chat.getByRole("checkbox", { name: "Blue" }).check();
  await editor.screenshot("question");
  await button("Answer").click();
  await shows("Noted.");
  await editor.chat.locator("summary", { hasText: "AskUserQuestion" }).click();
  await shows("Answer: Red, Blue");
  await editor.idle();
});

step("@ completes by keyboard, and the tree stops an agent and continues it", async () => {
  model.script = {
    "one function": [["Explore has read the cart."]],
    "Only the cart": [["The cart is one function."]],
    "Study every file": [[gate()]],
    "@Explore": [[delegate("Explore", "Study every file")], ["It was stopped."]],
  };
  const { keyboard } = editor.page;
  await editor.page.locator(".editor-group-container").click();
  await keyboard.press("Control+Alt+d");
  await editor.chat.locator("textarea:focus").waitFor();
  await keyboard.type("@exp");
  await editor.chat.getByRole("option", { name: "Explore" }).waitFor();
  await keyboard.press("Tab");
  await keyboard.type("read everything\n");
  await until("Explore has asked its model", () => lastTask().includes("Study every file"));
  await row("Explore").hover();
  await row("Explore").getByRole("button", { name: "Stop" }).click();
  await card("Explore").getByRole("status").getByText("cancelled").waitFor();
  await editor.idle();

  await row("Explore").hover();
  await row("Explore").getByRole("button", { name: "Send a Message" }).click();
  await editor.reply("Message to Explore", "Only the cart");
  await card("Explore").getByText("The cart is one function.").waitFor();
  await shows("Explore has read the cart.");
  await editor.idle();
});

step("a grandchild's call is refused with a reason, and Esc withdraws the next", async () => {
  const write = (file_path: string) => [call("Write", { file_path, content: "hello\n" })];
  const drawnAsLeaf = gate();
  model.script = {
    "Go deep": [[delegate("general-purpose", "Pass it on")]],
    "Pass it on": [[drawnAsLeaf, delegate("general-purpose", "Leave a note")]],
    "Leave a note": [write("one.txt"), write("two.txt")],
  };
  await editor.prompt("Go deep");
  await row("Pass it on").waitFor();
  drawnAsLeaf.open();
  const grandchild = card("Pass it on").getByRole("article", { name: "Leave a note" });
  await grandchild.locator(".added", { hasText: "hello" }).waitFor();
  await row("Leave a note").and(editor.page.locator("[aria-level='2']")).waitFor();
  await editor.screenshot("nested");
  await grandchild.getByRole("textbox").fill("Call it two");
  await grandchild.getByRole("textbox").press("Enter");
  await grandchild.getByRole("region", { name: "two.txt" }).waitFor();
  assert.match(model.requests.at(-1)?.body ?? "", /Call it two/);

  await input().press("Escape");
  await button("Continue").waitFor();
  await editor.chat.getByRole("region").waitFor({ state: "detached" });
  assert.ok(!project.has("one.txt") && !project.has("two.txt"));
});

step("a double click allows one of two calls, and a note goes with it", async () => {
  const touch = (name: string) => [[call("Bash", { command: `touch ${name}` })], ["Touched."]];
  model.script = {
    "Mind the gap": [["Minded."]],
    "Touch both": [
      [delegate("Bash", "Make left"), delegate("Bash", "Make right")],
      ["Both ended."],
    ],
    "Make left": touch("left"),
    "Make right": touch("right"),
  };
  await editor.prompt("Touch both");
  await button("2 questions").waitFor();
  await card("Make left").getByRole("textbox").fill("Mind the gap");
  await card("Make left")
    .getByRole("button", { name: "Allow", exact: true })
    .dblclick({ delay: 100 });
  await card("Make left").getByText("Minded.").waitFor();
  const allow = card("Make right").getByRole("button", {
    name: "Allow",
    exact: true,
    disabled: false,
  });
  await allow.dispatchEvent("click", { detail: 2 });
  await card("Make right").getByRole("button", { name: "Refuse" }).click();
  await shows("Both ended.");
  assert.ok(project.has("left") && !project.has("right"));
  await editor.idle();
});

step("an approved edit is made on the unsaved text of its file", async () => {
  const read = [call("Read", { file_path: "notes.txt" })];
  const edit = [
    call("Edit", { file_path: "notes.txt", old_string: "line2\n", new_string: "two\n" }),
  ];
  model.script = { "Spell it out": [read, edit, read, edit, ["Spelt."]] };
  await editor.openFile("notes.txt");
  await editor.append("mine");
  await editor.prompt("Spell it out");
  await shows("Allowing saves your changes to notes.txt first.");
  await editor.screenshot("unsaved");
  await button("Allow").click();
  await until("the edit is tried again", () => model.requests.at(-1)?.turn === 3);
  await button("Allow").click();
  await shows("Spelt.");
  assert.equal(project.read("notes.txt"), `${NOTES.replace("line2\n", "two\n")}mine`);
  await editor.idle();
  await editor.command("View: Close All Editors");
});

step("a file with an odd name opens at its line, and an ambiguous one asks", async () => {
  const cited = "app/[id]/page.tsx:15, src/__init__.py:3, docs/my notes.md:18, index.js:7";
  model.script = { "Cite some": [[`See ${cited} and example.com:8080.`]] };
  await editor.prompt("Cite some");
  const link = (name: string) => editor.chat.getByRole("link", { name });
  for (const name of ["app/[id]/page.tsx:15", "src/__init__.py:3", "notes.md:18"]) {
    await link(name).click();
    await editor.page.getByText(`Ln ${name.split(":")[1] ?? ""}, Col 1`).waitFor();
  }
  await link("index.js:7").click();
  await editor.reply("Which index.js?", "two");
  await editor.page.getByText("Ln 7, Col 1").waitFor();
  assert.equal(await link("example.com").count(), 0);
  await editor.idle();
  await editor.command("View: Close All Editors");
});

step("a prompt waits for the run, and comes back if that is stopped", async () => {
  const first = gate();
  model.script = { "Come first": [[first, "First done."]], "Come second": [[gate()]] };
  await editor.prompt("Come first");
  for (const text of ["Come second", "Come third"]) {
    await input().fill(text);
    await input().press("Enter");
    await shows(`Queued: ${text}`);
  }
  first.open();
  await until("the second is sent", () => lastTask().includes("Come second"));
  await button("Stop all").click();
  await editor.idle();
  await until("the third is back", async () => (await input().inputValue()) === "Come third");

  await editor.prompt("/help");
  await shows("Start a new conversation");
});

step("Esc leaves a background subagent running, and the next prompt steers", async () => {
  const studying = gate();
  model.script = {
    "Studied.": [["All is in."]],
    "Change course": [["Course changed."]],
    "Start a study": [
      [delegate("Explore", "Study long", { run_in_background: true })],
      ["Half a thought", gate()],
    ],
    "Study long": [[studying, "Studied."]],
  };
  await editor.prompt("Start a study");
  await shows("Half a thought");
  await input().press("Escape");
  await shows("Say what to do next");
  await input().fill("Change course");
  await input().press("Enter");
  await shows("Course changed.");
  await card("Study long").getByRole("status").getByText("running").waitFor();
  studying.open();
  await shows("All is in.");
  await editor.idle();
});

step("a limit is shown with its end, and Continue takes the work up", async () => {
  model.script = { "": [["After the limit."]] };
  model.retryAfter = 3600;
  await editor.prompt("Meet a limit");
  await shows(/Waiting for anthropic until \d/);
  await shows("Rate limit reached");
  await editor.screenshot("waiting");
  await button("Stop all").click();
  model.retryAfter = undefined;
  await button("Continue").click();
  await shows("After the limit.");
  await editor.idle();
});

step("the mode binds the next run, and a failed prompt can be recalled", async () => {
  const write = call("Write", { file_path: "note.txt", content: "hello\n" });
  model.script = { "Write freely": [[write], ["Written unasked."]] };
  await editor.chat.getByRole("combobox").selectOption("Accept edits");
  await editor.prompt("Write freely");
  await shows("Written unasked.");
  assert.ok(project.has("note.txt"));

  const edit = call("Edit", {
    file_path: "one/index.js",
    old_string: "line2\n",
    new_string: "two\n",
  });
  model.script = {
    "Edit freely": [[call("Read", { file_path: "one/index.js" })], [edit], ["Edited."]],
  };
  await editor.openFile("index.js", "one/");
  await editor.append("mine");
  await editor.prompt("Edit freely");
  await shows("The editor now has both");
  for (const text of [/^two$/, /^mine$/])
    await editor.page.locator(".view-line", { hasText: text }).waitFor();
  await editor.idle();
  await editor.command("View: Revert and Close Editor");

  await editor.prompt("@Verifer look");
  await shows("did you mean @Verifier?");
  await input().press("ArrowUp");
  assert.equal(await input().inputValue(), "@Verifer look");
});

step("after a crash, a restart keeps the conversation and the run goes on", async () => {
  const crashed = gate();
  model.script = {
    "Study the shop": [[delegate("Plan", "Outline the work")], ["The outline is ready."]],
    "Outline the work": [[crashed, "Add tests."]],
  };
  await editor.prompt("Study the shop");
  await until("Plan has asked its model", () => lastTask().includes("Outline the work"));
  process.kill(Number(project.read("../pid")), "SIGKILL");
  await shows("deputize stopped (SIGKILL)");
  await card("Plan").getByRole("status").getByText("interrupted").waitFor();
  await editor.screenshot("crash");
  crashed.open();

  await button("Restart").click();
  await button("Continue").click();
  await shows("The outline is ready.");
  assert.equal(await editor.chat.getByRole("combobox").inputValue(), "acceptEdits");
  await card("Plan").getByText("Add tests.").waitFor();
  await card("Verifier").getByText("first item is free").waitFor();
  await editor.idle();
});

step("an earlier conversation can be opened again, and outlasts a reload", async () => {
  await editor.command("Deputize: New Conversation");
  await shows("Ask for anything");
  await editor.command("Deputize: Open Conversation…");
  await editor.reply("is this right?", "Verifier");
  await shows("The outline is ready.");
  await Promise.all([editor.page.waitForEvent("load"), editor.command("Developer: Reload Window")]);
  await shows("The outline is ready.");
});

step("problems show in an agent file, and go with a prompt", async () => {
  model.script = { "What is wrong?": [["There is no such tool."]] };
  await editor.openFile("odd.md");
  await editor.page.locator(".squiggly-warning").waitFor({ state: "attached" });
  await button("Remove 1 problem").waitFor();
  await editor.prompt("What is wrong?");
  await shows("There is no such tool.");
  assert.match(lastTask(), /points to \S+odd\.md[^]*line 4: warning: .*Teleport/);

  project.write(".deputize/agents/odd.md", "---\nname: odd\ndescription: Odd\n---\nGo.\n");
  await editor.page.locator(".squiggly-warning").waitFor({ state: "detached" });
});

step("guided questions make a subagent that the button then offers", async () => {
  await editor.command("Deputize: New Subagent…");
  await editor.page
    .locator(".quick-input-widget", { hasText: "(1/7)" })
    .locator("input[type=text]")
    .fill("Fixer");
  await editor.page.getByText("There is a subagent fixer already").first().waitFor();
  const answers = [
    "linker",
    "Checks links",
    "Read files",
    "haiku",
    "Only when",
    "This project",
    "Check.",
  ];
  for (const [place, answer] of answers.entries()) await editor.reply(`(${place + 1}/7)`, answer);
  await editor.page.getByRole("tab", { name: "linker.md" }).waitFor();
  assert.match(project.read(".deputize/agents/linker.md"), /model: haiku[^]*strict[^]*Check\./);
  await button("Add subagent").click();
  await editor.chat.getByRole("option", { name: /linker\s+project/ }).waitFor();
});
