"""Measure what driving a coding agent adds to its own time. Linux only.

    python3 -B benches/programs.py target/release/deputize --peers-dir DIR

Needs what peers.py needs. Each program reads some files, one a turn, and answers: alone with its
own tools, and then as deputize's model. The scripted model answers at once, so nothing hides the
difference. It exits 1 if driving adds more than a tenth.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from pathlib import Path

from model_server import Reply, Request, ToolCall
from rig.agents import ClaudeCode, Codex, Deputize, OpenCode, Peer
from rig.running import isolate, run
from rig.scratch import Scratch, new_scratch
from rig.table import print_table
from scale import checked

MOST_ADDED = 0.1
LIMIT = 300  # Seconds for one run.
PREFIXES: dict[type[Peer], str] = {ClaudeCode: "mcp__host__", Codex: "host.", OpenCode: "host_"}


class Driven(Deputize):
    """deputize, with `program` as its model."""

    def __init__(self, binary: Path, program: Peer) -> None:
        super().__init__(binary)
        self.program = program

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        config = scratch.home / ".config/deputize/config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(
            f"[providers.{self.program.name}]\n"
            f"command = {json.dumps([str(self.program.binary)])}\n"
            'api_key_env = "ANTHROPIC_API_KEY"\n'
        )
        return self.program.configure(scratch, url, children)

    def arguments(self, prompt: str) -> list[str]:
        return [*super().arguments(prompt), "--model", self.program.name]

    def read(self, path: Path) -> ToolCall:
        return ToolCall(PREFIXES[type(self.program)] + "Read", {"file_path": str(path)})


def seconds(peer: Peer, scratch: Scratch, reads: int) -> float:
    def policy(request: Request) -> Reply:
        if request.turn < reads:
            return Reply(tool_calls=[peer.read(scratch.file(request.turn))])
        return Reply("done")

    result = checked(run(peer, scratch, policy, limit=LIMIT, watch_memory=False))
    if f"RIG-FILE-{reads - 1}." not in result.requests[-1].all_text:
        raise RuntimeError(f"{peer.name} did not read the files")
    return result.wall


def medians(alone: Peer, driven: Peer, reads: int, rounds: int) -> tuple[float, float]:
    """The two take turns, after a round that is not counted."""
    with new_scratch() as scratch:
        pairs = [
            (seconds(alone, scratch, reads), seconds(driven, scratch, reads))
            for _ in range(rounds + 1)
        ][1:]
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure what driving a coding agent adds.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--peers-dir", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=[kind.name for kind in PREFIXES])
    parser.add_argument("--reads", type=int, default=10, help="in each run (default: 10)")
    parser.add_argument("--rounds", type=int, default=5, help="(default: 5)")
    options = parser.parse_args()
    isolate()

    rows, worst = [], 0.0
    for kind in PREFIXES:
        if options.only and kind.name not in options.only:
            continue
        binary = min(options.peers_dir.resolve().glob(kind.binary_glob), default=None)
        if binary is None:
            parser.error(f"{kind.name} is not installed in {options.peers_dir}")
        program = kind(binary)
        deputize = Driven(options.binary.resolve(), program)
        alone, driven = medians(program, deputize, options.reads, options.rounds)
        added = driven / alone - 1
        worst = max(worst, added)
        rows.append(f"{kind.name}|{alone:.2f}|{driven:.2f}|{added:+.0%}")
    print_table(f"{options.reads} reads, medians", "program|alone s|driven s|added", rows)
    return int(worst > MOST_ADDED)


if __name__ == "__main__":
    sys.exit(main())
