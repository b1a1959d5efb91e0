"""The main job, for any build: a subagent edits a file and passes its check.

PYTHONPATH=benches python3 release/tests/main_job.py [EMULATOR...] /path/to/deputize
"""

import json
import subprocess
import sys
from collections.abc import Sequence

from model_server import ModelServer, Reply, Request, ToolCall
from rig.scratch import Scratch, base_environment, new_scratch

TASK = "Fix the spelling in greeting.txt"
CHECK = "grep -qx hello greeting.txt"
AGENTS = {"fixer": {"description": "Fixes spelling", "prompt": "You fix spelling.", "check": CHECK}}


def model(request: Request) -> Reply:
    if TASK in request.first_user_text:
        edit = {"file_path": "greeting.txt", "old_string": "helo", "new_string": "hello"}
        calls = [ToolCall("Read", {"file_path": "greeting.txt"}), ToolCall("Edit", edit)]
    else:
        task = {"subagent_type": "fixer", "description": "Fix a typo", "prompt": TASK}
        calls = [ToolCall("Agent", task)]
    if request.turn < len(calls):
        return Reply(tool_calls=[calls[request.turn]])
    return Reply("Fixed.")


def environment(scratch: Scratch, server: ModelServer) -> dict[str, str]:
    provider = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key"}
    return base_environment(scratch) | provider


def run_main_job(program: Sequence[str]) -> None:
    flags = ["--agents", json.dumps(AGENTS), "--permission-mode", "acceptEdits"]
    with new_scratch() as scratch, ModelServer(model) as server:
        greeting = scratch.repo / "greeting.txt"
        greeting.write_text("helo\n")
        run = subprocess.run(
            [*program, "-p", "Have the typo fixed", *flags, "--output-format", "json"],
            cwd=scratch.repo,
            env=environment(scratch, server),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert run.returncode == 0, run
        _, fixer = json.loads(run.stdout)["agents"]
        assert (fixer["name"], fixer["status"]) == ("fixer", "completed"), fixer
        assert (fixer["check"]["command"], fixer["check"]["exit_code"]) == (CHECK, 0), fixer
        assert fixer["files_changed"] == ["greeting.txt"], fixer
        assert greeting.read_text() == "hello\n"


if __name__ == "__main__":
    run_main_job(sys.argv[1:])
    print("The main job passed.")
