"""Merge the work of 40 worktree agents into a real project, and count the checks. Linux only.

    git clone https://github.com/pallets/click && cd click
    python3 -m venv .venv && .venv/bin/pip install -e . pytest
    python3 -B benches/merges.py target/release/deputize PATH/TO/click [--tests PATH...]

A copy of that checkout is used. Each agent adds a module and its test. Six also add a line at one
place in the change log, and so conflict. One renames a function and one adds a caller of its old
name, so they pass alone and fail together. The check is pytest, on --tests or on everything, and
the whole suite runs at the end. Needs what peers.py needs.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from model_server import Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import isolate, run
from rig.scratch import Scratch, base_environment, new_scratch

AGENTS = 40
LIMIT = 3600  # Seconds that the run may take.
CONFLICTING = (1, 4, 7, 20, 22, 35)
RENAMER, CALLER = 2, 9
RENAME = "grep -rl --include=*.py _posixify src tests | xargs sed -i s/_posixify/_folder_name/g"
KEEP_BOTH = "sed -i -E '/^(<{7} |={7}$|>{7} )/d' CHANGES.*"
PYTEST = ".venv/bin/python -m pytest -q -p no:cacheprovider"


def work(number: int) -> str:
    body = f"def extra() -> int:\n    return {number}\n"
    if number == CALLER:
        body = f"from .utils import _posixify as _posixify\n\n\n{body}"
    test = f"from click._extra_{number} import extra\n\n\n"
    test += f"def test_extra():\n    assert extra() == {number}\n"
    steps = [
        f"printf %s {shlex.quote(body)} > src/click/_extra_{number}.py",
        f"printf %s {shlex.quote(test)} > tests/test_extra_{number}.py",
    ]
    if number in CONFLICTING:
        steps.append(f"sed -i '1a - Add extra {number}.' CHANGES.*")
    if number == RENAMER:
        steps.append(RENAME)
    return " && ".join(steps)


def policy(request: Request) -> Reply:
    number = int(request.first_user_text.partition("Add extra ")[2].split()[0])
    if request.turn == 0:
        command = work(number)
    elif "conflicts with newer work" in request.messages[-1].text:
        command = KEEP_BOTH if number in CONFLICTING else RENAME
    else:
        return Reply("Done.")
    return Reply(tool_calls=[ToolCall("Bash", {"command": command})])


def copy_project(source: Path, scratch: Scratch) -> None:
    shutil.rmtree(scratch.repo)
    shutil.copytree(source, scratch.repo, symlinks=True)
    for link in scratch.repo.glob(".venv/lib/*/site-packages/*.pth"):
        link.write_text(link.read_text().replace(str(source), str(scratch.repo)))


def measure(binary: Path, scratch: Scratch, tests: list[str]) -> None:
    items, out, log = scratch.tmp / "items", scratch.tmp / "out", scratch.home / "log" / "checks"
    items.write_text("".join(f"{number}\n" for number in range(AGENTS)))
    log.parent.mkdir()
    config = scratch.home / ".config" / "deputize" / "config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f"sandbox.writable = [{json.dumps(str(log.parent))}]\n")
    chosen = " ".join([*tests, "tests/test_extra_*.py"]) if tests else ""
    check = f"git branch --show-current >> {log}; {PYTEST} {chosen}"
    arguments = ["map", "--agent=general-purpose", "--isolation=worktree", "--merge"]
    arguments += [f"--items={items}", f"--out={out}", f"--check={check}", "--output-format=json"]
    arguments += ["-p", "Add extra {item} now"]

    result = run(Deputize(binary), scratch, policy, limit=LIMIT, arguments=arguments)

    if result.status != 0:
        raise RuntimeError(f"not all were merged: {result.stdout}{result.stderr[-2000:]}")
    changes = next(scratch.repo.glob("CHANGES.*")).read_text()
    if changes.count("- Add extra") != len(CONFLICTING) or "<<<<<<<" in changes:
        raise RuntimeError(f"the change log is wrong:\n{changes[:1000]}")
    suite = subprocess.run(
        PYTEST.split(),
        cwd=scratch.repo,
        env=base_environment(scratch),
        capture_output=True,
        text=True,
        check=True,
    )
    branches = log.read_text().splitlines()
    on_merges = sum("merge-test" in branch for branch in branches)
    receipts = [json.loads(line)["receipt"] for line in out.read_text().splitlines()]
    print(f"merged: {json.loads(result.stdout)['merged']}")
    print(f"repaired: {sum(receipt['turns'] > 2 for receipt in receipts)}")
    print(f"checks on merges: {on_merges}; of agents: {len(branches) - on_merges}")
    print(f"the whole suite: {suite.stdout.splitlines()[-1]}")
    print(f"{result.wall:.0f} s; {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Merge 40 agents' work into a real project.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("project", type=Path, help="a checkout of pallets/click, with its .venv")
    parser.add_argument("--tests", nargs="+", default=[], help="for the check (default: all)")
    options = parser.parse_args()
    isolate()
    with new_scratch() as scratch:
        copy_project(options.project.resolve(), scratch)
        measure(options.binary.resolve(), scratch, options.tests)


if __name__ == "__main__":
    main()
