#!/usr/bin/env bash
# The GitHub Action's script against the built program, and the linter of GitHub's workflows.
set -euo pipefail

PYTHONPATH=benches python3 -m unittest discover --verbose --start-directory action/tests &
tests=$!
trap wait EXIT

linters=$PWD/target/actionlint
if [ ! -x "$linters/bin/actionlint" ]; then
  micromamba create -y -q -p "$linters" -c conda-forge actionlint shellcheck
fi
export PATH=$linters/bin:$PATH
actionlint .github/workflows/*.yml examples/gate/.github/workflows/*.yml
shellcheck --external-sources release/*.sh .ci/jobs/*.sh
wait $tests
