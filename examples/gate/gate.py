"""Exit 0 only if the checker allows the deploy and its receipt shows that every check passed."""

import json
import subprocess
import sys
from pathlib import Path

COMMAND = ["deputize", "-p", "--trust", "--agent", "pre-deploy-checker", "--output-format", "json"]

run = subprocess.run(
    [*COMMAND, "May this commit be deployed?"],
    stdin=subprocess.DEVNULL,
    stdout=subprocess.PIPE,
    check=False,
)
result = json.loads(run.stdout)
print(result["result"])
if run.returncode != 0:
    sys.exit(run.returncode)

# The verdict is the model's word. The exit codes in the receipt are the runtime's.
ran = result["agents"][0]["commands"]
for script in sorted(Path("release-checks").glob("*.sh")):
    codes = {each["exit_code"] for each in ran if each["command"] == f"sh {script}"}
    if codes != {0}:
        print(f"blocked: {script} {'failed' if codes else 'was not run'}", file=sys.stderr)
        sys.exit(3)
