#!/usr/bin/env bash
# Installs cargo-semver-checks in target/semver, unless it is there or on the PATH.
set -euo pipefail

work=$PWD/target/semver
mkdir -p "$work"
exec 9>"$work/lock"
flock 9
if ! command -v cargo-semver-checks >/dev/null && [ ! -x "$work/bin/cargo-semver-checks" ]; then
  # Its own profile optimises every dependency, which takes longer than it ever saves here.
  exec cargo install --quiet --locked --debug --root "$work" --target-dir "$work/build" \
    --config 'profile.dev.debug=false' --config 'profile.dev.package."*".opt-level=0' \
    cargo-semver-checks@0.51.0
fi
