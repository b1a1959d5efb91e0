#!/usr/bin/env bash
# Confined agents on real cargo, npm and pytest projects, whose packages the tests download.
set -euo pipefail

if ! command -v npm >/dev/null || ! /usr/bin/python3 -c 'import ensurepip'; then
  apt-get update -qq
  command -v npm >/dev/null || apt-get install -y -qq npm
  apt-get install -y -qq python3-venv
fi
cargo test --locked --test e2e confinement::toolchains -- --ignored
