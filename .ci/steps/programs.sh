#!/usr/bin/env bash
# The real Claude Code, Codex and OpenCode as the model, each signed in to a scripted one.
set -euo pipefail

export DEPUTIZE_PEERS=$PWD/target/programs
npm install --prefix "$DEPUTIZE_PEERS" --ignore-scripts --no-audit --no-fund --save-exact \
  @anthropic-ai/claude-code-linux-x64@2.1.358 \
  @openai/codex-linux-x64@npm:@openai/codex@0.177.3-linux-x64 \
  opencode-linux-x64@1.19.5

cargo test --locked --test e2e programs::real -- --ignored
