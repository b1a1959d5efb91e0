#!/usr/bin/env bash
# The VS Code extension: its linters, the protocol's official client, and real VS Code in a browser.
set -euo pipefail

if ! command -v chromium >/dev/null || ! command -v ip >/dev/null; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium fonts-liberation iproute2 >/dev/null
fi

# It brings Node.js 22, which runs the tests' TypeScript as it is.
code_server=$PWD/target/code-server
if [ ! -x "$code_server/bin/code-server" ]; then
  micromamba create -y -q -p "$code_server" -c conda-forge code-server=4.114
fi
export PATH=$code_server/bin:$PATH

cargo build --locked

cd editors/vscode
npm ci --no-audit --no-fund
npm run lint
npm run package
npm test
npm run test:browser
