#!/usr/bin/env bash
# Confined agents on real cargo, npm, pnpm, pip and uv projects, whose packages the tests download.
set -euo pipefail

cargo test --locked --test e2e -- --ignored confinement::toolchains confinement::installed
