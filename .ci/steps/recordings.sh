#!/usr/bin/env bash
# Plays providers' recorded responses to the program. They belong to others, and are kept apart.
set -euo pipefail

recordings=${DEPUTIZE_RECORDINGS:-../shared/recordings}
if [ -z "${DEPUTIZE_RECORDINGS:-}" ] && [ ! -d "$recordings" ]; then
  echo "skipped: DEPUTIZE_RECORDINGS names no folder of recordings"
  exit 0
fi

DEPUTIZE_BIN=${CARGO_TARGET_DIR:-target}/debug/deputize python3 -B benches/replay.py "$recordings"
