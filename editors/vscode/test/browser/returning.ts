// Leaving a conversation, coming back to it, and sending it to someone.

import assert from "node:assert/strict";
import { delegate, gate } from "../support/model.ts";
import {
  afresh,
  button,
  card,
  editor,
  lastTask,
  model,
  project,
  row,
  shows,
  step,
} from "./stage.ts";

step("a stopped run is as it was left, in its conversation and after a reload", async () => {
  model.script = {
    "Weigh it": [[delegate("Explore", "Weigh the notes")], ["The first half", gate()]],
    "Weigh the notes": [["Light."]],
  };
  const { page } = editor;
  const isAsLeft = async () => {
    for (const text of ["The first half", "Stopped.", "notes.txt, Line 2, Line 5"])
      await shows(text);
    await button("Continue").waitFor();
    assert.equal(await editor.chat.getByRole("combobox").inputValue(), "plan");
  };
  await afresh();
  await editor.openFile("notes.txt");
  await editor.selectLine(2);
  await editor.selectLine(5, ["Alt"]);
  await button("Remove Line 5").waitFor();
  await editor.prompt("Weigh it");
  await shows("The first half");
  assert.match(lastTask(), /#L2-2[^]*#L5-5/);
  await button("Stop all").click();
  await button("Continue").waitFor();
  await editor.chat.getByRole("combobox").selectOption("Plan");

  // A message that is being typed is for nobody in the next conversation.
  await card("Weigh the notes").getByRole("button", { name: "Message" }).click();
  await page.getByText("Message to Explore").first().waitFor();
  await page.getByRole("button", { name: "New Conversation" }).dispatchEvent("click");
  await shows("Ask for anything");
  await editor.reply("Message to Explore", "Too late");
  await editor.tells("so this was not sent: Too late");

  await editor.command("Deputize: Open Conversation…");
  await editor.entry("Weigh it").click();
  await isAsLeft();

  const chat = page.getByRole("button", { name: "Chat Section" });
  await chat.click({ position: { x: 9, y: 9 } });
  await editor.reload();
  await row("Weigh the notes").waitFor();
  await chat.click({ position: { x: 9, y: 9 } });
  await editor.heightenChat();
  await isAsLeft();
  await editor.screenshot("stopped");
});

step("a denied file's unsaved text stays out, and the run is exported and shown", async () => {
  model.script = {
    "Count them": [[delegate("Explore", "Count the notes")], ["There are **twenty**."]],
    "Count the notes": [["Twenty."]],
  };
  await afresh();
  await editor.openFile("private.txt");
  await editor.append("UNSAVED");
  await editor.prompt("Count them");
  await shows("private.txt is not attached: a deny rule covers it.");
  await shows("There are twenty.");
  assert.doesNotMatch(model.requests.at(-1)?.body ?? "", /UNSAVED/);
  await editor.idle();
  await editor.command("View: Revert and Close Editor");

  await editor.prompt("/export ../run.html");
  await editor.page.getByRole("button", { name: "OK", exact: true }).click();
  await editor.tab.getByRole("region", { name: "Answer" }).getByText("twenty").waitFor();
  await editor.screenshot("export");
  await editor.tab.locator("button.row", { hasText: "Count the notes" }).click();
  await editor.tab.getByRole("dialog").getByText("Twenty.").first().waitFor();
  assert.match(project.read("../run.html"), /Count the notes/);
});
