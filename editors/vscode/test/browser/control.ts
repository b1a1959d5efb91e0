// Approvals, interruptions, limits and restarts.

import assert from "node:assert/strict";
import { call, delegate, gate } from "../support/model.ts";
import { until } from "../support/project.ts";
import {
  button,
  card,
  editor,
  input,
  lastTask,
  model,
  NOTES,
  project,
  row,
  shows,
  step,
} from "./stage.ts";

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
  await editor.closeAll();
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
  await editor.closeAll();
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
  const limited = gate();
  model.script = {
    "Meet a limit": [[limited, delegate("Explore", "Look later")]],
    "": [["After the limit."], ["After the limit."]],
  };
  await editor.prompt("Meet a limit");
  await until("the model is asked", () => lastTask().includes("Meet a limit"));
  model.retryAfter = 3600;
  limited.open();
  await shows(/Waiting for anthropic until .*\d/);
  await shows("Rate limit reached");
  await card("Look later").getByRole("status").getByText("waiting").waitFor();
  await editor.screenshot("waiting");
  await button("Stop all").click();
  model.retryAfter = undefined;
  await button("Continue").click();
  await card("Look later").getByText("After the limit.").waitFor();
  await editor.idle();
});

step(
  "a long approval keeps its heading in view, and a provider's error offers Continue",
  async () => {
    const content = "line\n".repeat(600);
    model.script = { "Write much": [[call("Write", { file_path: "long.txt", content })]] };
    await editor.prompt("Write much");
    const heading = editor.chat.getByText("Deputize asks: Write long.txt");
    await editor.chat.getByRole("button", { name: "Refuse", disabled: false }).waitFor();
    const [top, pane] = [
      await heading.boundingBox(),
      await editor.chat.getByRole("main").boundingBox(),
    ];
    assert.ok(top && pane && top.y >= pane.y);
    await button("Refuse").click();
    await shows("nothing is scripted");
    model.script = { "": [["Carried on."], ["Carried on."]] };
    await button("Continue").click();
    await shows("Carried on.");
    await editor.idle();
  },
);

step("the mode binds the next run, and a failed prompt can be recalled", async () => {
  const write = call("Write", { file_path: "note.txt", content: "hello\n" });
  model.script = { "Write freely": [[write], ["Written unasked."]] };
  await editor.chat.getByRole("combobox").selectOption("Accept edits");
  await editor.prompt("Write freely");
  await shows("Written unasked.");
  assert.ok(project.has("note.txt"));

  const edit = call("Edit", {
    file_path: "src/__init__.py",
    old_string: "line2\n",
    new_string: "two\n",
  });
  model.script = {
    "Edit freely": [[call("Read", { file_path: "src/__init__.py" })], [edit], ["Edited."]],
  };
  await editor.openFile("__init__.py");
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
  await card("Plan").getByRole("status").getByText("running").waitFor();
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
