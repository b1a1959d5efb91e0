#!/usr/bin/env bash
# Type-checks the program and its tests for macOS, from x86-64 Linux, with warnings denied.
set -euo pipefail
cd "$(dirname "$0")/../.."

source .ci/jobs/toolchain.sh
use_toolchain macos rust-std-aarch64-apple-darwin

RUSTFLAGS=-Dwarnings cargo-zigbuild check --locked --all-targets --keep-going \
  --target aarch64-apple-darwin
