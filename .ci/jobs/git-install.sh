#!/usr/bin/env bash
# Installs the last commit from a git URL and runs the main job. Without `--locked`, Cargo takes
# the newest dependencies that fit, as it does for a user who leaves that flag out.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cargo install --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" \
  --profile quick --root "$work" deputize
echo "Installed in $SECONDS s."

PYTHONPATH=$checkout/benches python3 "$checkout/release/tests/main_job.py" "$work/bin/deputize"
