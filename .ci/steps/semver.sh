#!/usr/bin/env bash
# Fails if the library's public API would break a program that was written for the released commit.
set -euo pipefail

released=e25df14
work=$PWD/target/semver
bash .ci/semver-tool.sh
PATH=$PATH:$work/bin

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
