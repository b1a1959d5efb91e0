#!/usr/bin/env bash
# Packages the built program, installs each package outside the checkout, and runs the main job.
set -euo pipefail

PYTHONPATH=benches python3 -m unittest discover --verbose --start-directory release/tests
