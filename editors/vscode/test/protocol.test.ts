// `deputize acp` under the protocol's official client, which knows nothing of our extensions.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { test } from "node:test";
import * as acp from "@agentclientprotocol/sdk";
import { Accounts } from "./support/accounts.ts";
import { call, delegate, Model } from "./support/model.ts";
import { BINARY, CONFIG, Project, until } from "./support/project.ts";

test("two approvals are open at once, and are answered in reverse order", async (context) => {
  const model = new Model();
  const project = new Project(await model.start(), { "README.md": "# Shop\n" });
  model.script = {
    "Make both": [[delegate("Bash", "Make left"), delegate("Bash", "Make right")], ["Both ended."]],
    "Make left": [[call("Bash", { command: "touch left" })], ["Left ended."]],
    "Make right": [[call("Bash", { command: "touch right" })], ["Right ended."]],
  };
  const child = spawn(BINARY, ["acp"], { env: project.env, stdio: ["pipe", "pipe", "inherit"] });
  context.after(() => {
    child.kill();
    model.stop();
    project.remove();
  });

  let updates: acp.SessionUpdate[] = [];
  const open: { file: string; choose: (kind: acp.PermissionOptionKind) => void }[] = [];
  const ask = ({ toolCall, options }: acp.RequestPermissionRequest) =>
    new Promise<acp.RequestPermissionResponse>((resolve) => {
      const choose = (kind: acp.PermissionOptionKind) => {
        const optionId = options.find((option) => option.kind === kind)?.optionId ?? "";
        resolve({ outcome: { outcome: "selected", optionId } });
      };
      open.push({ file: toolCall.title?.split(" ").at(-1) ?? "", choose });
    });
  const { agent } = acp
    .client()
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", ({ params }) => ask(params))
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));

  const hello = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  assert.equal(hello.protocolVersion, 1);
  const setup: acp.NewSessionRequest = { cwd: project.root, mcpServers: [] };
  const { sessionId } = await agent.request("session/new", setup);
  const prompt: acp.ContentBlock[] = [{ type: "text", text: "Make both" }];
  const turn = agent.request("session/prompt", { sessionId, prompt });

  await until("two approvals are open", () => open.length === 2);
  const [first, second] = open;
  assert.ok(first && second);
  assert.deepEqual([first.file, second.file].sort(), ["left", "right"]);
  second.choose("allow_once");
  await until("the second command has run", () => project.has(second.file));
  assert.ok(!project.has(first.file));
  first.choose("reject_once");
  assert.equal((await turn).stopReason, "end_turn");
  assert.ok(!project.has(first.file));

  const assertShown = () => {
    const completed = updates.flatMap((it) =>
      it.sessionUpdate === "tool_call_update" && it.status === "completed" ? (it.title ?? []) : [],
    );
    assert.deepEqual(completed.sort(), ["Bash: Make left", "Bash: Make right"]);
    const answer = updates.findLast((it) => it.sessionUpdate === "agent_message_chunk");
    assert.deepEqual(answer?.content, { type: "text", text: "Both ended." });
  };
  assertShown();
  updates = [];
  await agent.request("session/load", { ...setup, sessionId });
  assertShown();

  child.stdin.end();
  assert.deepEqual(await once(child, "exit"), [0, null]);
});

test("an editor with no key signs in the advertised way, and gets the plan's model", async (context) => {
  const accounts = new Accounts();
  const config = await accounts.start();
  const project = new Project(accounts.url, { "README.md": "# Shop\n" });
  project.write(CONFIG, config);
  project.write("../bin/browser", `#!/bin/sh\nexec node -e 'fetch(process.argv[1])' "$1"\n`, 0o755);
  const env = { ...project.env, ANTHROPIC_API_KEY: undefined, BROWSER: "browser" };
  const child = spawn(BINARY, ["acp"], {
    env,
    cwd: project.root,
    stdio: ["pipe", "pipe", "ignore"],
  });
  context.after(() => {
    child.kill();
    accounts.stop();
    project.remove();
  });
  const { agent } = acp
    .client()
    .onNotification("session/update", () => undefined)
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));

  const hello = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
  const [way] = hello.authMethods ?? [];
  assert.ok(way && "id" in way);
  await agent.request("authenticate", { methodId: way.id });
  const setup: acp.NewSessionRequest = { cwd: project.root, mcpServers: [] };
  const { configOptions } = await agent.request("session/new", setup);
  const choice = configOptions?.find(({ category }) => category === "model");
  assert.equal(choice?.currentValue, "chatgpt/gpt-plan");
});
