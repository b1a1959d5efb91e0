"""Measure what confinement adds to a shell command, at each level. Linux only.

    python3 -B benches/confinement.py target/release/deputize

Needs what peers.py needs. A command's time runs from the model's answer to the next request.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
from pathlib import Path

from model_server import Json, Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import isolate, run
from rig.scratch import Scratch, new_scratch
from rig.table import print_table
from scale import LIMIT, checked, trips

ROUNDS = 3
BASELINE = "not confined|"
LEVELS = {"namespaces": "", "Landlock": "landlock"}  # The values of DEPUTIZE_SANDBOX.
# Each kind of agent: the fields of its definition, and the permission mode.
FREE: tuple[Json, str] = ({}, "bypassPermissions")
CONFINED: dict[str, tuple[Json, str]] = {
    "read-only": ({"disallowedTools": ["Edit", "Write"]}, "default"),
    "worktree": ({"isolation": "worktree"}, "default"),
    "writePaths": ({"writePaths": ["docs"]}, "acceptEdits"),
    "acceptEdits": ({}, "acceptEdits"),
}
# Each is a layer to mount, and each credential a path to hide, as in a developer's home.
HOME_FOLDERS = [".cache", ".cargo", ".npm", ".ssh", ".gnupg", ".aws"]


class Confining(Deputize):
    """Runs one kind of agent at one level."""

    def __init__(self, binary: Path, level: str, fields: Json, mode: str) -> None:
        super().__init__(binary)
        self.level, self.fields, self.mode = level, fields, mode

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        return super().configure(scratch, url, children) | {"DEPUTIZE_SANDBOX": self.level}

    def arguments(self, prompt: str) -> list[str]:
        agents = json.dumps({"timed": {"description": "Timed", "prompt": "Work.", **self.fields}})
        flags = ["--agents", agents, "--agent", "timed", "--permission-mode", self.mode]
        return [*super().arguments(prompt), *flags]


def time_commands(peer: Confining, scratch: Scratch, count: int, confined: bool) -> list[float]:
    """Milliseconds for each of `count` commands, of which the first also sets the sandbox up."""

    def policy(request: Request) -> Reply:
        if request.turn:
            said = request.tool_results[0].text
            if said != f"{request.turn - 1} {'confined' if confined else 'free'}":
                raise RuntimeError(f"the command said: {said}")
        # Only a confined command gets a TMPDIR of its own.
        state = f'[ "$TMPDIR" = {scratch.tmp} ] && s=free || s=confined'
        call = ToolCall("Bash", {"command": f"{state}; echo {request.turn} $s"})
        return Reply(tool_calls=[call]) if request.turn < count else Reply("end")

    return trips(checked(run(peer, scratch, policy, limit=LIMIT, watch_memory=False)))


def measure(binary: Path, scratch: Scratch, count: int) -> list[str]:
    peers = {BASELINE: Confining(binary, "", *FREE)}
    for name, level in LEVELS.items():
        peer = Confining(binary, level, *FREE)
        doctor = run(peer, scratch, lambda _: Reply(""), limit=LIMIT, arguments=["doctor"])
        if re.search(rf"^ok +confinement +{name}", doctor.stdout, re.MULTILINE):
            for kind, terms in CONFINED.items():
                peers[f"{kind}|{name}"] = Confining(binary, level, *terms)
        else:
            print(f"This machine has no {name} level.")

    # In rounds, so that a change in the machine's load falls on all alike.
    runs: dict[str, list[list[float]]] = {label: [] for label in peers}
    for _ in range(ROUNDS):
        for label, peer in peers.items():
            runs[label].append(time_commands(peer, scratch, count, label != BASELINE))

    rows, free = [], None
    for label, rounds in runs.items():
        later = [took for times in rounds for took in times[1:]]
        median, first = statistics.median(later), statistics.median(times[0] for times in rounds)
        free = free or median
        slow = statistics.quantiles(later, n=20)[-1]
        rows.append(f"{label}|{median:.1f}|{median - free:+.1f}|{slow:.1f}|{first:.1f}")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what confinement adds to a command.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--commands", type=int, default=100, help="in each run (default: 100)")
    options = parser.parse_args()
    if options.commands < 2:
        parser.error("--commands must be 2 or more")
    isolate()
    with new_scratch() as scratch:
        for name in HOME_FOLDERS:
            (scratch.home / name).mkdir()
        rows = measure(options.binary.resolve(), scratch, options.commands)
    title = f"Milliseconds a command; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print_table(title, "agent|level|median|added|p95|first", rows)


if __name__ == "__main__":
    main()
