#!/usr/bin/env bash
# Lints the Python, checks its types, and runs the protocol's own MCP client and server.
set -euo pipefail

tools=$PWD/target/python
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --requirement .ci/requirements.txt

"$tools/bin/ruff" check --no-cache
"$tools/bin/ruff" format --no-cache --check
"$tools/bin/mypy" --strict --cache-dir "$tools/mypy" benches release action
DEPUTIZE_MCP_PYTHON=$tools/bin/python cargo test --locked --test e2e official_python -- --ignored
