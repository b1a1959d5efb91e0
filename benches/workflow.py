"""Measure a workflow beside a map of the same calls. Linux only.

    python3 -B benches/workflow.py target/release/deputize [--calls 10000] [--latency 0.2]

Needs what peers.py needs.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from model_server import Reply
from rig.agents import Deputize
from rig.running import Run, isolate, run
from rig.scratch import Scratch, new_scratch
from rig.table import print_table

WIDTH = 500
LIMIT = 3600  # Seconds that one run may take.
SCRIPT = """export const meta = {name: 'look', description: 'Look at each item'}
const look = number => agent(`Look at item ${number}`, {agentType: 'Explore'})
return (await pipeline([...Array(args).keys()], look)).filter(it => it === 'fine').length
"""


def as_map(scratch: Scratch, calls: int) -> list[str]:
    items, out = scratch.tmp / "items", scratch.tmp / "out"
    items.write_text("".join(f"item {number}\n" for number in range(calls)))
    return ["map", "--agent=Explore", f"--items={items}", f"--out={out}", "-p", "Look at {item}"]


def as_workflow(scratch: Scratch, calls: int) -> list[str]:
    script = scratch.tmp / "look.js"
    script.write_text(SCRIPT)
    return ["workflow", "run", str(script), f"--args={calls}", f"--max-agents={calls}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a workflow beside a map.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--latency", type=float, default=0.2, help="seconds for each answer")
    options = parser.parse_args()
    program = Deputize(options.binary.resolve())
    isolate()
    reply = Reply("fine", delay=options.latency)
    results: dict[str, Run] = {}
    for name, command in [("map", as_map), ("workflow", as_workflow)]:
        with new_scratch() as scratch:
            arguments = [*command(scratch, options.calls), f"--max-parallel={WIDTH}"]
            result = run(program, scratch, lambda _: reply, limit=LIMIT, arguments=arguments)
        if result.status != 0 or len(result.requests) != options.calls:
            raise RuntimeError(f"the {name} did not make its calls: {result.stderr[-500:]}")
        results[name] = result
    rows = [
        f"{name}|{it.wall:.2f}|{it.wall / results['map'].wall:.2f}|{it.cpu:.2f}|{it.peak_mb:.0f}"
        for name, it in results.items()
    ]
    machine = f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    title = f"{options.calls:,} calls, {WIDTH} at once, {options.latency} s each; {machine}"
    print_table(title, "as a|seconds|times the map's|CPU s|peak MiB", rows)


if __name__ == "__main__":
    main()
