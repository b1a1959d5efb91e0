#!/usr/bin/env bash
# Fails if the library's public API would break a program that was written for the released commit.
set -euo pipefail

released=e25df14
work=$PWD/target/semver
mkdir -p "$work"

if ! command -v cargo-semver-checks >/dev/null; then
  # Its own profile optimises every dependency, which takes longer than it ever saves here.
  [ -x "$work/bin/cargo-semver-checks" ] || cargo install --quiet --locked --debug --root "$work" \
    --config 'profile.dev.debug=false' --config 'profile.dev.package."*".opt-level=0' \
    cargo-semver-checks@0.51.0
  PATH=$PATH:$work/bin
fi

# Rustdoc's JSON is unstable. Only rustdoc is told so, and so cargo reuses what clippy has checked.
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n' >"$work/rustdoc"
chmod +x "$work/rustdoc"
target=${CARGO_TARGET_DIR:-$PWD/target}
describe() {
  RUSTDOC=$work/rustdoc cargo rustdoc --quiet --locked --lib --manifest-path "$1/Cargo.toml" \
    --target-dir "$target" -- -Zunstable-options --output-format=json --document-private-items \
    --document-hidden-items --cap-lints=allow
  mv "$target/doc/deputize.json" "$2"
}

old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT
git archive "$released" | tar -x -C "$old"
describe "$old" "$work/released.json"
describe . "$work/current.json"

cargo-semver-checks semver-checks --release-type minor \
  --baseline-rustdoc "$work/released.json" --current-rustdoc "$work/current.json"
