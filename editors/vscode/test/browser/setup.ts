// Plugins, models and signing in.

import assert from "node:assert/strict";
import { join } from "node:path";
import { until } from "../support/project.ts";
import {
  accounts,
  afresh,
  button,
  card,
  editor,
  input,
  inTerminal,
  model,
  project,
  shows,
  step,
} from "./stage.ts";

const openPage = () => editor.page.getByRole("button", { name: "Open", exact: true }).click();

step(
  "a plugin is found, installed after a look at what it runs, used and switched off",
  async () => {
    const plugins = [
      { name: "kit", source: "./kit", description: "Reviews a change" },
      { name: "paint", source: "./paint", description: "Chooses colours" },
    ];
    const hooks = { SessionEnd: [{ hooks: [{ type: "command", command: "echo goodbye" }] }] };
    const userConfig = { tone: { type: "string", description: "How it speaks", required: true } };
    const files = {
      ".claude-plugin/marketplace.json": JSON.stringify({ name: "bazaar", plugins }),
      "kit/.claude-plugin/plugin.json": JSON.stringify({
        ...plugins[0],
        source: undefined,
        userConfig,
      }),
      "kit/hooks/hooks.json": JSON.stringify({ hooks }),
      "kit/agents/critic.md": "---\ndescription: Finds fault\n---\nBe ${user_config.tone}.\n",
    };
    for (const [path, text] of Object.entries(files)) project.write(`../bazaar/${path}`, text);
    model.script = { "Judge it": [["No fault."]] };
    const dialog = editor.page.locator(".monaco-dialog-box", { hasText: "echo goodbye" });
    await afresh();
    await editor.command("Deputize: Plugins…");
    await editor.entry("Add a marketplace").click();
    await editor.reply("Where is the marketplace?", join(project.scratch, "bazaar"));
    await editor.entry("Reviews a change").click();
    await dialog.getByRole("button", { name: "Cancel" }).click();
    assert.doesNotMatch(await inTerminal(["plugin", "list"]), /kit/);

    await editor.prompt("/plugin install kit");
    await dialog.waitFor();
    await editor.screenshot("plugin-install");
    await dialog.getByRole("button", { name: "Install" }).click();
    await editor.reply("kit@bazaar asks for tone", "gentle");
    await editor.tells("Installed kit@bazaar (1 agent).");
    await button("Add subagent").click();
    const critic = editor.chat.getByRole("option", { name: /kit:critic\s+plugin kit/ });
    await critic.click();
    await editor.page.keyboard.type("Judge it\n");
    await card("kit:critic").getByText("No fault.").waitFor();
    assert.ok(model.requests.some(({ body }) => body.includes("Be gentle.")));
    await editor.idle();

    await editor.prompt("/plugin");
    await editor.entry("paint@bazaar").waitFor();
    await editor.screenshot("plugins");
    await editor.entry("kit@bazaar").click();
    await editor.entry("Switch off").click();
    await editor.tells("kit@bazaar is off.");
    await button("Add subagent").click();
    await editor.chat.getByRole("option", { name: "Explore" }).waitFor();
    assert.equal(await critic.count(), 0);
    await input().press("Escape");
  },
);

step("an MCP server is signed in to, from a browser on another machine", async () => {
  await inTerminal(["mcp", "add", "--transport", "http", "notes", `${accounts.url}/mcp`]);
  accounts.isFar = true;
  await editor.prompt("/mcp");
  await editor.entry("Read the settings again").click();
  await editor.entry("needs a sign-in").waitFor();
  await editor.screenshot("servers");
  await editor.page.keyboard.press("Escape");
  await button("Sign in").click();
  await openPage();
  await until("the page of consent is open", () => accounts.end !== "");
  await editor.screenshot("consent");
  await editor.reply("in your browser", accounts.end);
  await editor.tells("You are signed in to notes.");
  await editor.prompt("/mcp");
  await editor.entry("connected, 1 tool").click();
  assert.equal(await button("Sign in").count(), 0);
});

step("ChatGPT is signed in to and out of, and an installed program can be the model", async () => {
  accounts.isFar = false;
  await editor.prompt("/login");
  await editor.entry("Use codex").waitFor();
  await editor.screenshot("sign-in");
  await editor.entry("Continue with ChatGPT").click();
  await openPage();
  const news = await editor.tells("You are signed in with ChatGPT.");
  await news.getByRole("button", { name: "Use My Plan" }).click();
  await button("chatgpt/gpt-plan").waitFor();
  await editor.prompt("Hello");
  await shows("On the plan.");
  await editor.idle();

  await button("chatgpt/gpt-plan").click();
  await editor.entry("haiku").waitFor();
  await editor.screenshot("models");
  await editor.entry("codex").click();
  await button("codex").waitFor();
  await editor.prompt("/login");
  await editor.entry("Sign out of ChatGPT").click();
  await editor.tells("What was saved for chatgpt is forgotten.");
  await button("codex").click();
  await editor.entry("haiku").waitFor();
  assert.equal(await editor.entry("ChatGPT plan").count(), 0);
});
