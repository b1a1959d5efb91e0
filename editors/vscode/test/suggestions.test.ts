import assert from "node:assert/strict";
import { test } from "node:test";
import type { AgentChoice, Status } from "../src/shared/state.ts";
import { completions, sharingTasks } from "../src/webview/suggestions.ts";

const agents = ["Explore", "Plan"].map((name): AgentChoice => ({
  name,
  handle: name,
  description: "",
  source: "builtin",
}));

test("agents that were added together share the one task", () => {
  assert.equal(sharingTasks("@Plan \n@Explore look", agents), "@Plan look\n@Explore look");
  assert.equal(sharingTasks("@Plan look\n@Explore", agents), "@Plan look\n@Explore look");
  for (const whole of ["@Plan\nthink\n@Explore look", "@a.txt\n@Explore look", "@Plan"]) {
    assert.equal(sharingTasks(whole, agents), whole);
  }
});

test("a name with an ending still finds its agent", () => {
  const offered = (text: string) =>
    completions({ text, caret: text.length }, { agents } as Status).map((it) => it.label);
  assert.deepEqual(offered("@Explorer"), ["Explore"]);
  assert.deepEqual(offered("@plan.md"), []);
});

test("an agent says where it is from, and a plugin's from which", () => {
  const name = "kit:db:fixer";
  const all = [...agents, { name, handle: name, description: "", source: "plugin" }];
  const offered = completions({ text: "@", caret: 1 }, { agents: all } as Status);
  assert.deepEqual(
    offered.map((it) => it.note),
    ["built-in", "built-in", "plugin kit"],
  );
});
