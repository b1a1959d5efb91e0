// A workflow's card: its phases, its log, and stopping one of its agents.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gate } from "../support/model.ts";
import { card, editor, input, model, project, step } from "./stage.ts";

const SCRIPT = `export const meta = {name: 'survey', description: 'Look at each part'}
phase('Look')
log('two parts')
const parts = await pipeline(['cart', 'page'], part => delegate('survey the ' + part))
return {summary: '**' + parts.map(it => it.status).join(' and ') + '**'}
`;

step("a workflow shows its phases, and one of its agents is stopped", async () => {
  const folder = join(project.root, ".deputize/workflows");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "survey.js"), SCRIPT);
  model.script = { "survey the cart": [["Fine."]], "survey the page": [[gate(), "Never."]] };
  await input().fill("/survey now");
  await editor.page.keyboard.press("Enter");

  const workflow = card("survey: /survey now");
  await workflow.getByText("two parts").waitFor();
  await workflow.getByText("Look: 1 of 2 completed").click();
  await editor.screenshot("workflow");
  await card("survey the page").getByRole("button", { name: "Stop" }).click();
  await workflow.locator("strong", { hasText: "completed and cancelled" }).waitFor();
  await workflow.getByText("Look: 1 of 2 completed, 1 incomplete").waitFor();
  await editor.idle();
});
