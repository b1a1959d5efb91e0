// The page that `deputize runs export` writes, in a real browser.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { launch } from "./support/chromium.ts";
import { call, delegate, Model } from "./support/model.ts";
import { BINARY, PATIENCE_MS, Project } from "./support/project.ts";

const MARKUP = `</script><img src="http://127.0.0.1:9/x" onerror="document.title='run'"><!--`;

test("the page shows the answer, the tree and each agent, and all text stays text", async (t) => {
  const model = new Model();
  const project = new Project(await model.start(), { "cart.js": `let i = 1; // ${MARKUP}\n` });
  const browser = await launch(project.env);
  t.after(async () => {
    await browser.close();
    model.stop();
    project.remove();
  });
  const edit = { file_path: "cart.js", old_string: "i = 1", new_string: "i = 0" };
  model.script = {
    "mend the cart": [
      [delegate("general-purpose", "fix the loop"), delegate("Explore", "look")],
      [`**Mended.** [Run](javascript:alert(1)) ![x](http://127.0.0.1:9/y)\n\n${MARKUP}`],
    ],
    "fix the loop": [[call("Read", { file_path: "cart.js" })], [call("Edit", edit)], ["Fixed."]],
  };
  const run = (...words: string[]) =>
    promisify(execFile)(BINARY, words, { cwd: project.root, env: project.env });
  const asked = run("-p", "mend the cart", "--permission-mode=acceptEdits", "--output-format=json");
  asked.child.stdin?.end();
  const { session_id } = JSON.parse((await asked).stdout) as { session_id: string };
  const file = join(project.scratch, "run.html");
  await run("runs", "export", session_id, "--out", file);

  const page = await browser.newPage({
    viewport: { width: 375, height: 700 },
    colorScheme: "dark",
  });
  page.setDefaultTimeout(PATIENCE_MS);
  const faults: string[] = [];
  page.on("request", (request) => request.url().startsWith("file:") || faults.push(request.url()));
  page.on("console", (message) => faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  await page.goto(`file://${file}`);
  const answer = page.getByRole("region", { name: "Answer" });
  assert.equal(await answer.locator("strong").innerText(), "Mended.");
  assert.ok((await answer.innerText()).includes(MARKUP));
  assert.equal(await page.locator("img, a[href^=javascript]").count(), 0);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 375);

  const rows = page.locator("button.row:visible");
  await page.getByRole("button", { name: "failed 1" }).click();
  assert.match(await rows.innerText(), /Explore/);
  await page.getByRole("button", { name: "all 3" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("i = 0");
  assert.match(await rows.innerText(), /fix the loop/);
  await page.getByRole("searchbox").clear();

  await rows.first().focus();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  const panel = page.getByRole("dialog", { name: "fix the loop" });
  assert.match(await panel.innerText(), /Fixed\.[^]*cart\.js[^]*\+let i = 0; \/\/ <\/script>/);
  await page.keyboard.press("Escape");
  await panel.waitFor({ state: "hidden" });
  assert.deepEqual(faults, []);
});
