// Several attempts at a task, from the input to the merge.

import assert from "node:assert/strict";
import { call } from "../support/model.ts";
import { afresh, button, card, CART, editor, model, project, shows, step } from "./stage.ts";

const FIXED = CART.replace("i = 1", "i = 0");
const REDUCED = `export function total(items, discount) {
  const sum = items.reduce((all, it) => all + it.price * it.quantity, 0);
  return sum * (1 - discount);
}
`;

step("attempts are started from the view, compared side by side, and one is merged", async () => {
  const file_path = "src/cart.js";
  const attempt = (files: Record<string, string>) => [
    [call("Read", { file_path })],
    Object.entries(files).map(([file_path, content]) => call("Write", { file_path, content })),
    ...Array.from({ length: 5 }, () => ["The first item counts."]),
  ];
  const verdict = { winner: "agent-2", reason: "It is the smallest change that mends the loop." };
  model.script = {
    "Choose the best": [[JSON.stringify(verdict)]],
    "claude-haiku": attempt({ [file_path]: CART.replace("1 - d", "1 + d") }),
    "claude-sonnet": attempt({ [file_path]: FIXED }),
    "claude-opus": attempt({ [file_path]: REDUCED, "NEWS.md": "The first item counts.\n" }),
  };
  project.write(file_path, CART);
  await afresh();
  await button("Best of several").click();
  await editor.chat.getByLabel("Attempts").fill("haiku,sonnet,opus");
  await editor.prompt("Count the first item");
  await editor.chat.locator("input:focus:invalid").fill("! grep -q 'i = 1' src/cart.js");
  await editor.screenshot("best-of-asked");
  await editor.page.keyboard.press("Enter");

  await card("Best of 3")
    .getByText(`Attempt 2 wins. The judge chose it: ${verdict.reason}`)
    .waitFor();
  await button("Compare").click();
  const cells = editor.tab.locator("tbody", { hasText: file_path }).getByRole("cell");
  for (const [place, text] of ["1 + d", "i = 0", "reduce"].entries()) {
    await cells.nth(place).locator(".added", { hasText: text }).waitFor();
  }
  assert.deepEqual(await cells.nth(1).locator("mark").allInnerTexts(), ["1", "0"]);
  const [left, right] = [await cells.first().boundingBox(), await cells.last().boundingBox()];
  assert.ok(left && right && left.y === right.y && left.x < right.x);
  await editor.screenshot("best-of");
  assert.equal(project.read(file_path), CART);

  const winner = editor.tab.getByRole("columnheader", { name: "winner" });
  await winner.getByRole("button", { name: "Merge" }).click();
  await shows(/Merged agent\//);
  assert.equal(project.read(file_path), FIXED);
  await button("Compare").waitFor({ state: "detached" });
});
