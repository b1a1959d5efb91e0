// From the first start to subagents at work, their worktrees and their questions.

import assert from "node:assert/strict";
import { call, delegate, gate } from "../support/model.ts";
import { until } from "../support/project.ts";
import {
  button,
  card,
  CART,
  editor,
  firstStep,
  input,
  install,
  inTerminal,
  lastTask,
  launcher,
  model,
  project,
  row,
  shows,
  step,
} from "./stage.ts";

firstStep("an untrusted workspace waits, and a missing program is explained", async () => {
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

  install();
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
  await editor.selectLine(3);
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

  await editor.closeAll();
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
  await editor.closeAll();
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
    "First draft": [write("first"), ["Drafted."]],
    "Other draft": [write("other"), ["Drafted."]],
  };
  const reviewed = (text: string) =>
    editor.page.locator(".multiDiffEditor .view-line", { hasText: text }).first().waitFor();
  await editor.prompt("Draft twice");
  await shows("Both drafted.");
  await card("Other draft").getByRole("button", { name: "Review" }).click();
  await reviewed("other");
  await card("First draft").getByRole("button", { name: "Review" }).click();
  await reviewed("first");
  await card("First draft").getByRole("button", { name: "Message" }).click();
  await editor.reply("Message to fixer: First draft", "Draft again");
  await reviewed("second");
  await editor.idle();
  await editor.reload();
  await reviewed("second");
  await editor.page.getByRole("tab", { name: "other-draft" }).click();
  await reviewed("other");
  await editor.closeAll();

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
