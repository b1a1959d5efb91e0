#!/bin/sh
# Reads each source file for flaws, and prints the findings as one table, worst first.
set -u
git -c core.quotePath=false ls-files -- '*.py' '*.js' '*.ts' '*.go' '*.rs' |
  deputize map --agent Code-reviewer --items - --out ../audit.jsonl \
    --json-schema "$(dirname "$0")/findings.schema.json" \
    -p 'Audit {item} for injection, missing authorisation and leaked secrets. Follow calls into
other files, but report only flaws in this one, and only those that you can trigger.' "$@" >&2
status=$?
[ $status -ne 2 ] || exit 2

python3 - ../audit.jsonl <<'PYTHON'
import json, sys
rows = [
    (finding["severity"], f"{line['item']}:{finding['line']}", json.dumps(finding["problem"]))
    for line in map(json.loads, open(sys.argv[1]))
    for finding in (line["structured_output"] or {}).get("findings", [])
]
for row in sorted(rows, key=lambda row: (["high", "medium", "low"].index(row[0]), row)):
    print(*row, sep="\t")
PYTHON
exit $status
