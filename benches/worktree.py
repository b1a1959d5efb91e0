"""Measure how soon a worktree agent can work in a large project, at each level. Linux only.

    python3 -B benches/worktree.py target/release/deputize

Needs what peers.py needs. The time runs from the program's start to the result of the agent's
first command, which reads a file of the project and one of its dependencies.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from pathlib import Path

from confinement import LEVELS, Confining
from model_server import Reply, Request, ToolCall
from rig.running import isolate, run
from rig.scratch import Scratch, git, new_scratch
from rig.table import print_table
from scale import LIMIT, checked

ROUNDS = 5
FILES_A_FOLDER = 20
TEXT = "export const line = 'some ordinary source code';\n" * 40


def fill(folder: Path, count: int) -> None:
    for number in range(count):
        file = folder / f"p{number // FILES_A_FOLDER}" / f"f{number % FILES_A_FOLDER}.js"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"// {number}\n{TEXT}")


def seconds_until_ready(peer: Confining, scratch: Scratch) -> float:
    ready: list[float] = []

    def policy(request: Request) -> Reply:
        if not request.turn:
            command = "head -qn1 src/p0/f1.js node_modules/p0/f2.js"
            return Reply(tool_calls=[ToolCall("Bash", {"command": command})])
        ready.append(time.monotonic())
        if request.tool_results[0].text != "// 1\n// 2":
            raise RuntimeError(f"the command said: {request.tool_results[0].text}")
        return Reply("end")

    os.sync()
    began = time.monotonic()
    checked(run(peer, scratch, policy, limit=LIMIT, watch_memory=False))
    return ready[0] - began


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how soon a worktree is ready.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--files", type=int, default=10_000, help="tracked (default: 10000)")
    parser.add_argument("--installed", type=int, default=30_000, help="ignored (default: 30000)")
    options = parser.parse_args()
    isolate()
    rows = []
    with new_scratch() as scratch:
        fill(scratch.repo / "src", options.files)
        fill(scratch.repo / "node_modules", options.installed)
        (scratch.repo / ".gitignore").write_text("node_modules\n")
        git(scratch, "add", ".")
        git(scratch, "-c", "gc.auto=0", "commit", "-q", "-m", "Files")
        git(scratch, "gc", "-q")
        for name, level in LEVELS.items():
            peer = Confining(options.binary.resolve(), level, {"isolation": "worktree"}, "default")
            times = [seconds_until_ready(peer, scratch) for _ in range(ROUNDS)]
            rows.append(f"{name}|{statistics.median(times):.2f}|{min(times):.2f}|{max(times):.2f}")
    title = f"Seconds until ready; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print_table(title, "level|median|least|most", rows)


if __name__ == "__main__":
    main()
