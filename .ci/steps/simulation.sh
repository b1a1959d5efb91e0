#!/usr/bin/env bash
# Thousands of random schedules of the supervisor.
set -euo pipefail

cargo test --locked --lib simulation -- --ignored
