import assert from "node:assert/strict";
import { test } from "node:test";
import { Transcript } from "../src/host/transcript.ts";
import type { Receipt } from "../src/shared/state.ts";

test("a subagent that is continued counts once in a summary, and so do its tokens", () => {
  const transcript = new Transcript(() => undefined);
  const show = (toolCallId: string, id: string, status: string, input_tokens: number) => {
    const facts = { id, status, usage: { input_tokens }, cost_usd: 0, files_changed: [] };
    const receipt = facts as unknown as Receipt;
    const subagent = {
      receipt,
      activity: "",
      interrupted: false,
      awaitsProvider: false,
      costsMore: false,
      workflow: null,
      phase: null,
    };
    transcript.apply({ sessionUpdate: "tool_call_update", toolCallId }, { subagent });
  };
  show("call-1", "slow", "unfinished", 0);
  show("call-2", "quick", "completed", 100);
  show("call-3", "quick", "unfinished", 100);
  show("call-3", "quick", "completed", 200);
  show("call-1", "slow", "completed", 10);
  assert.equal(transcript.summary, "2 subagents ended: 2 completed · 210 tokens · $0.0000");
});
