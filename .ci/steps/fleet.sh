#!/usr/bin/env bash
# Tests the fleet on a real Temporal server.
set -euo pipefail

if ! command -v temporal >/dev/null; then
  tools=$PWD/target/temporal
  [ -x "$tools/bin/temporal" ] || micromamba create -y -q -p "$tools" -c conda-forge temporalio-cli
  PATH=$PATH:$tools/bin
fi

cargo test --locked -p deputize-fleet -- --test-threads 4
