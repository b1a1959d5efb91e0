#!/usr/bin/env bash
# Compiles for arm64 Linux as a release does, with warnings denied, and runs the main job under
# qemu. That emulates no seccomp or Landlock, so confinement is not tested here.
set -euo pipefail
cd "$(dirname "$0")/../.."

libraries=/usr/aarch64-linux-gnu/lib
if ! command -v qemu-aarch64 >/dev/null || [ ! -e "$libraries/libc.so.6" ]; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    qemu-user libc6-arm64-cross >/dev/null
fi

# conda-forge has no recent standard library for this target, so Cargo compiles one.
source .ci/jobs/toolchain.sh
use_toolchain arm64 rust-src
binary=$(RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std RUSTFLAGS=-Dwarnings \
  release/build.py compile aarch64-unknown-linux-gnu --profile dev)

# With qemu's `-L`, opening `/` would give that folder, and edits would land there.
PYTHONPATH=benches python3 release/tests/main_job.py "$(command -v qemu-aarch64)" \
  "$libraries/ld-linux-aarch64.so.1" --library-path "$libraries" "$binary"
