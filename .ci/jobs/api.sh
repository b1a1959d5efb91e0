#!/usr/bin/env bash
# Fails if the library's documentation has a fault, or if its public API would break a program that
# was written for the released commit.
set -euo pipefail
cd "$(dirname "$0")/../.."

RUSTDOCFLAGS=-Dwarnings cargo doc --locked --no-deps --lib

released=e25df14
work=$PWD/target/semver
mkdir -p "$work"
PATH=$PATH:$work/bin
# Its own profile optimises every dependency, which takes longer than it ever saves here.
command -v cargo-semver-checks >/dev/null ||
  cargo install --quiet --locked --debug --root "$work" --target-dir "$work/build" \
    --config 'profile.dev.debug=false' --config 'profile.dev.package."*".opt-level=0' \
    cargo-semver-checks@0.51.0

# Rustdoc's JSON is unstable. Only rustdoc is told so, and so cargo reuses what it has checked.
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
