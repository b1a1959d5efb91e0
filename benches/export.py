"""Measure the export of a large run, and how soon its page opens. Linux only.

    python3 -B benches/export.py target/release/deputize [--agents 1000]

Each agent reads a file of 4 kB three times. Needs chromium, and what peers.py needs.
"""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from model_server import Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import isolate, run
from rig.scratch import new_scratch
from rig.table import print_table

LIMIT = 600  # Seconds that one run may take.
SCRIPT = """export const meta = {name: 'look', description: 'Look at each item'}
await pipeline([...Array(args).keys()], number => agent(`Look at item ${number}`))
"""


def policy(request: Request) -> Reply:
    if request.turn == 3:
        return Reply("All is **well** in `notes.txt`.")
    call = ToolCall("Read", {"file_path": "notes.txt", "offset": request.turn + 1})
    return Reply(tool_calls=[call])


def seconds_to_draw(page: Path, home: Path) -> float:
    """Chromium's start is in this, so an empty page's time is taken off."""
    flags = ["--headless", "--no-sandbox", f"--screenshot={home / 'shot.png'}"]
    times = []
    for _ in range(5):
        began = time.perf_counter()
        command = [shutil.which("chromium") or "chromium", *flags, page.as_uri()]
        subprocess.run(command, env={"HOME": str(home)}, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure deputize runs export.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--agents", type=int, default=1000)
    options = parser.parse_args()
    program = Deputize(options.binary.resolve())
    isolate()
    with new_scratch() as scratch:
        (scratch.repo / "notes.txt").write_text("Forty characters of notes on one line.\n" * 100)
        script, page, empty = (scratch.tmp / name for name in ["look.js", "run.html", "empty.html"])
        script.write_text(SCRIPT)
        empty.write_text("<!doctype html>")
        words = ["workflow", "run", str(script), f"--args={options.agents}", "--output-format=json"]
        made = run(program, scratch, policy, limit=LIMIT, arguments=words)
        words = ["runs", "export", json.loads(made.stdout)["session_id"], f"--out={page}"]
        exported = run(program, scratch, policy, limit=LIMIT, arguments=words)
        if made.status != 0 or exported.status != 0:
            raise RuntimeError(made.stderr[-500:] + exported.stderr)
        opening = seconds_to_draw(page, scratch.tmp) - seconds_to_draw(empty, scratch.tmp)
        row = f"{exported.wall:.2f}|{page.stat().st_size / 1e6:.1f}|{opening:.2f}"
    print_table(f"{options.agents:,} agents", "seconds to export|MB|seconds to open", [row])


if __name__ == "__main__":
    main()
