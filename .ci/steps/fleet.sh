#!/usr/bin/env bash
# Lints the fleet, and tests it on a real Temporal server.
set -euo pipefail

if ! command -v temporal >/dev/null; then
  tools=$PWD/target/temporal
  [ -x "$tools/bin/temporal" ] || micromamba create -y -q -p "$tools" -c conda-forge temporalio-cli
  PATH=$PATH:$tools/bin
fi

cargo fmt -p deputize-fleet --check
# Clippy is the compiler of this one build, so that Temporal's crates are not compiled twice.
RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver) CLIPPY_ARGS=-Dwarnings \
  cargo test --locked -p deputize-fleet -- --test-threads 4
