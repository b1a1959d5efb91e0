"""Measure `deputize map`, and run its migration example on real code. Linux only.

    python3 -B benches/map.py target/release/deputize [--items 5000 50000]
    python3 -B benches/map.py target/release/deputize --migrate FOLDER

FOLDER is a Python package that uses typing.List and its like, such as pip 23. A copy of it is
migrated, and one file is made to fail its check and one to conflict. Needs what peers.py needs.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from model_server import Json, Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import isolate, run
from rig.scratch import Scratch, git, new_scratch
from rig.table import print_table

LATENCY = 0.2
WIDTH = 200
LIMIT = 3600  # Seconds that one run may take.
MIGRATION = Path(__file__).resolve().parent.parent / "examples" / "map" / "migrate.sh"
OLD_FORM = re.compile(r"\b(List|Dict|Set|FrozenSet|Tuple|Type)\[")


def read_lines(out: Path) -> list[Json]:
    with out.open() as lines:
        return [json.loads(line) for line in lines]


def throughput(binary: Path, scratch: Scratch, count: int) -> str:
    items, out = scratch.tmp / "items", scratch.tmp / "out"
    items.write_text("".join(f"item {number}\n" for number in range(count)))
    arguments = ["map", "--agent=Explore", f"--items={items}", f"--out={out}"]
    arguments += [f"--max-parallel={WIDTH}", "-p", "Look at {item}"]
    reply = Reply("fine", delay=LATENCY)
    result = run(Deputize(binary), scratch, lambda _: reply, limit=LIMIT, arguments=arguments)
    completed = {line["item"] for line in read_lines(out) if line["status"] == "completed"}
    if result.status != 0 or len(completed) != count:
        raise RuntimeError(f"{len(completed)} of {count} completed: {result.stderr[-500:]}")
    ideal = math.ceil(count / WIDTH) * LATENCY
    times = f"{result.wall:.2f}|{result.wall / ideal:.2f}|{result.cpu:.2f}"
    return f"{count:,}|{times}|{result.peak_mb:.0f}"


class Example(Deputize):
    """The example's script, which finds the binary on its PATH."""

    def __init__(self, binary: Path) -> None:
        super().__init__(MIGRATION)
        self.path = f"{binary.parent}:{os.defpath}"

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        return super().configure(scratch, url, children) | {"PATH": self.path}


def modern(text: str) -> str:
    return OLD_FORM.sub(lambda found: found[0].lower(), text)


def migrate(binary: Path, scratch: Scratch, package: Path) -> None:
    skipped = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(package, scratch.repo / package.name, ignore=skipped)
    git(scratch, "add", ".")
    git(scratch, "commit", "-q", "-m", package.name)
    files = {str(p.relative_to(scratch.repo)): p.read_bytes().decode() for p in copy.rglob("*.py")}
    before = {name: text for name, text in sorted(files.items()) if OLD_FORM.search(text)}
    rivals, broken = list(before)[:2], list(before)[2]

    def policy(request: Request) -> Reply:
        name = request.first_user_text.partition("Migrate ")[2].split()[0]
        if request.turn == 0:
            return Reply(tool_calls=[ToolCall("Read", {"file_path": name})])
        if request.turn > 1:
            return Reply("Migrated.")
        content = modern(before[name]) + ("def (" if name == broken else "")
        calls = [ToolCall("Write", {"file_path": name, "content": content})]
        if name in rivals:  # Both start at once, and each adds the same file in its own words.
            calls.append(ToolCall("Write", {"file_path": "NEWS", "content": name}))
        return Reply(tool_calls=calls)

    flags = ["--output-format=text"]
    result = run(Example(binary), scratch, policy, limit=LIMIT, arguments=flags)
    print(result.stdout, end="")
    lines = read_lines(scratch.repo.parent / "migration.jsonl")
    wanted = Counter(completed=len(before) - 2, check_failed=1, conflict=1)
    if result.status != 3 or Counter(line["status"] for line in lines) != wanted:
        raise RuntimeError(f"expected {wanted}: {result.stderr[-2000:]}")
    for line in lines:
        old = before[line["item"]]
        expected = modern(old) if line["status"] == "completed" else old
        if (scratch.repo / line["item"]).read_bytes().decode() != expected:
            raise RuntimeError(f"{line['item']} is not as its status says")
    subprocess.run(["git", "diff", "--shortstat"], cwd=scratch.repo, check=True)
    print(f"{result.wall:.1f} s, {result.cpu:.1f} CPU s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure deputize map.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--items", nargs="+", type=int, default=[5000, 50_000])
    parser.add_argument("--migrate", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    binary = options.binary.resolve()
    isolate()
    if options.migrate:
        with new_scratch() as scratch:
            migrate(binary, scratch, options.migrate.resolve())
        return
    rows = []
    for count in options.items:
        with new_scratch() as scratch:
            rows.append(throughput(binary, scratch, count))
    machine = f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    title = f"{WIDTH} at once, {LATENCY} s each; {machine}"
    print_table(title, "items|seconds|times the ideal|CPU s|peak MiB", rows)


if __name__ == "__main__":
    main()
