// Problems in agent files, and making a new one.

import assert from "node:assert/strict";
import { button, editor, lastTask, model, project, shows, step } from "./stage.ts";

step("problems show in an agent file of either folder, and go with a prompt", async () => {
  model.script = { "What is wrong?": [["There is no such tool."]] };
  await editor.openFile("far.md");
  await button("Remove 1 problem").waitFor();
  await editor.prompt("What is wrong?");
  await shows("There is no such tool.");
  assert.match(lastTask(), /points to \S+far\.md[^]*line 5: \w+: .*Fly/);

  await editor.openFile("odd.md");
  await editor.page.locator(".squiggly-warning").waitFor({ state: "attached" });
  project.write(".deputize/agents/odd.md", "---\nname: odd\ndescription: Odd\n---\nGo.\n");
  await editor.page.locator(".squiggly-warning").waitFor({ state: "detached" });
});

step("guided questions make a subagent, and keep their answers after a clash", async () => {
  const reply = async (answers: string[], first: number) => {
    for (const [place, text] of answers.entries()) await editor.reply(`(${first + place}/7)`, text);
  };
  await editor.command("Deputize: New Subagent…");
  await editor.reply("(1/7)", "Fixer");
  await editor.page.getByText("There is a subagent fixer already").first().waitFor();
  await reply(["late", "Checks links", "Read files", "haiku", "Only when", "This project"], 1);
  project.write(".deputize/agents/late.md", "---\nname: late\ndescription: Late\n---\nGo.\n");
  await reply(["Check."], 7);
  const clash = await editor.tells("already exists");
  await clash.getByRole("button", { name: "Change Answers" }).click();
  await reply(["linker"], 1);
  for (let place = 2; place <= 7; place++) {
    await editor.page.getByText(`(${place}/7)`).waitFor();
    await editor.page.keyboard.press("Enter");
  }
  await editor.page.getByRole("tab", { name: "linker.md" }).waitFor();
  assert.match(project.read(".deputize/agents/linker.md"), /model: haiku[^]*strict[^]*Check\./);
  await button("Add subagent").click();
  await editor.chat.getByRole("option", { name: /linker\s+project/ }).waitFor();
});
