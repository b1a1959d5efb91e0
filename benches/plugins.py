"""Install every local plugin of some marketplaces, and time a start with them. Linux only.

    git clone https://github.com/wshobson/agents
    python3 -B benches/plugins.py --deputize target/release/deputize agents [--peers-dir DIR]

Each marketplace gets a scratch HOME. It is validated, and each plugin whose files are in its own
repository is installed. The first request is then timed against the scripted model, as in
peers.py, and once more with no plugins. The time includes the plugins' own start hooks, which have
no network here.

With --peers-dir (see peers.py), Claude Code installs the same plugins in another HOME. The names
that it gives their agents, skills and commands must be those that deputize gives, both to its own
copies and to Claude Code's.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from model_server import Reply
from rig.agents import ClaudeCode, Deputize, Peer
from rig.running import PROMPT, isolate, run
from rig.scenarios import one_turn
from rig.scratch import Scratch, base_environment, new_scratch
from rig.table import print_table

LISTING = ".claude-plugin/marketplace.json"
LIMIT = 120  # Seconds for one run.


def plugin(peer: Peer, scratch: Scratch, *arguments: str) -> str:
    """The output of a `plugin` command, which must succeed."""
    done = subprocess.run(
        [str(peer.binary), "plugin", *arguments],
        cwd=scratch.repo,
        env=base_environment(scratch),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{peer.name} plugin {arguments[0]}: {done.stdout}{done.stderr}")
    return done.stdout


def local_plugins(marketplace: Path) -> list[str]:
    listing = json.loads((marketplace / LISTING).read_text())
    local = [entry for entry in listing["plugins"] if isinstance(entry["source"], str)]
    return [f"{entry['name']}@{listing['name']}" for entry in local]


def our_names(ours: Peer, scratch: Scratch) -> set[str]:
    listed: list[dict[str, Any]] = json.loads(plugin(ours, scratch, "list", "--json"))
    enabled = [each for each in listed if each["enabled"]]
    return {
        f"{kind} {name}" for kind in ("agents", "skills") for it in enabled for name in it[kind]
    }


def their_names(claude: Peer, scratch: Scratch) -> set[str]:
    """From the first event of a run, and from the skills that its model is told of."""
    flags = ["-p", PROMPT, "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
    quiet = ["--settings", json.dumps({"disableAllHooks": True})]
    result = run(claude, scratch, lambda _: Reply("done"), limit=LIMIT, arguments=flags + quiet)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    start = next(event for event in events if event.get("subtype") == "init")
    plugins = {each["name"] for each in start["plugins"]}
    told = json.dumps(result.requests[0].body).split("\\n- ")
    listed = {line.split("\\n")[0].split(" ")[0].rstrip(':",') for line in told}
    skills = {*start["slash_commands"], *start["skills"], *(listed - set(start["agents"]))}
    names = {f"agents {name}" for name in start["agents"]} | {f"skills {name}" for name in skills}
    return {name for name in names if ":" in name and name.split(" ")[1].split(":")[0] in plugins}


def workflow_names(marketplace: Path) -> set[str]:
    """Claude Code lists these among its commands."""
    names = set()
    for script in marketplace.glob("**/workflows/*.js"):
        if name := re.search(r"""name: *["']([^"']+)""", script.read_text()):
            names.add(f"skills {script.parent.parent.name}:{name[1]}")
    return names


def compare(ours: Peer, claude: Peer, marketplace: Path, own_copies: set[str]) -> list[str]:
    """Each name that only one of the two programs has."""
    with new_scratch() as scratch:
        # Claude Code takes an official marketplace's name only from GitHub.
        copy = shutil.copytree(marketplace, scratch.tmp / "copy", symlinks=True)
        listing = copy / LISTING
        listing.write_text(json.dumps(json.loads(listing.read_text()) | {"name": "local-copy"}))
        plugin(claude, scratch, "marketplace", "add", str(copy))
        for name in local_plugins(copy):
            try:
                plugin(claude, scratch, "install", name)
            except RuntimeError as error:
                print(f"not compared: {error}", file=sys.stderr)
                own_copies = {it for it in own_copies if f" {name.split('@')[0]}:" not in it}
        theirs = their_names(claude, scratch) - (workflow_names(copy) - own_copies)
        their_copies = our_names(ours, scratch)
    print(f"{marketplace.name}: Claude Code gives {len(theirs)} names", file=sys.stderr)
    differences = set()
    for names in (own_copies, their_copies):
        differences |= {f"only deputize: {name}" for name in names - theirs}
        differences |= {f"only Claude Code: {name}" for name in theirs - names}
    return sorted(differences)


def timed(label: str, ours: Peer, scratch: Scratch, repeats: int) -> str:
    turn = one_turn(ours, scratch, repeats, LIMIT)
    return f"{label}|{turn['first_request_ms']:.1f}|{turn['request']['body']}"


def main() -> int:
    parser = argparse.ArgumentParser(description="Install, name and time real plugins.")
    parser.add_argument("marketplaces", nargs="+", type=Path, help="clones of their repositories")
    parser.add_argument("--deputize", type=Path, required=True, help="our release binary")
    parser.add_argument("--peers-dir", type=Path, help="where Claude Code is installed")
    parser.add_argument("--repeats", type=int, default=21, help="0 times nothing")
    options = parser.parse_args()
    isolate()

    ours = Deputize(options.deputize.resolve())
    rows = []
    if options.repeats:
        with new_scratch() as scratch:
            rows.append(timed("none|0|0", ours, scratch, options.repeats))
    differences = []
    for marketplace in map(Path.resolve, options.marketplaces):
        wanted = local_plugins(marketplace)
        with new_scratch() as scratch:
            plugin(ours, scratch, "validate", str(marketplace))
            plugin(ours, scratch, "marketplace", "add", str(marketplace))
            plugin(ours, scratch, "install", *wanted)
            names = our_names(ours, scratch)
            label = f"{marketplace.name}|{len(wanted)}|{len(names)}"
            if options.repeats:
                rows.append(timed(label, ours, scratch, options.repeats))
        if options.peers_dir:
            claude = ClaudeCode(min(options.peers_dir.resolve().glob(ClaudeCode.binary_glob)))
            differences += compare(ours, claude, marketplace, names)
    header = "marketplace|plugins|agents, skills and commands|to first request ms|its bytes"
    if rows:
        print_table(f"One turn, medians of {options.repeats}", header, rows)
    print("\n".join(differences))
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
