#!/usr/bin/env bash
# The VS Code extension: its linters, the protocol's official client, and real VS Code in a browser.
# It tests target/debug/deputize, or the program that DEPUTIZE names.
set -euo pipefail

if ! command -v chromium-headless-shell >/dev/null || ! command -v ip >/dev/null; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    chromium-headless-shell fonts-liberation iproute2 >/dev/null
fi

# It brings Node.js 22, which runs the tests' TypeScript as it is.
code_server=$PWD/target/code-server
if [ ! -x "$code_server/bin/code-server" ]; then
  micromamba create -y -q -p "$code_server" -c conda-forge code-server=4.114
fi
export PATH=$code_server/bin:$PATH

cd editors/vscode
npm ci --no-audit --no-fund --prefer-offline
PATH=$PWD/node_modules/.bin:$PATH

# The program's own JavaScript borrows the extension's tools.
lint_own_scripts() {
  local page=../../src/project/export/page script
  prettier --print-width 100 --check ../../workflows/*.{js,d.ts} ../../src/workflow/*.js "$page".{js,css}
  # A workflow is a function's body, so it is wrapped.
  for script in ../../workflows/*.js; do
    sed '0,/^};$/s//}; export async function run() {/; $s/$/ }/' "$script" >"$copies/${script##*/}"
  done
  for script in ../../src/workflow/*.js; do
    sed '0,/^(/s//export default (/' "$script" >"$copies/${script##*/}"
  done
  local tsc=(tsc --noEmit --strict --checkJs --skipDefaultLibCheck --target es2024 --typeRoots "$copies")
  "${tsc[@]}" --lib es2024 "$copies"/*.js ../../workflows/*.d.ts
  cp "$page.js" "$copies"
  "${tsc[@]}" "$copies/page.js"
  eslint --rule 'no-undef: off' "$copies"
}
copies=$(mktemp -d scripts.XXXX)
trap 'wait; rm -rf "$copies"' EXIT

# The browser mostly waits, so the linters run beside it.
(
  npm run lint
  lint_own_scripts
) &
linters=$!
npm run package
npm test
npm run test:browser
wait $linters
