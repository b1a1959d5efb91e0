"""As much of GitHub's runner as the action's script meets."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from model_server import Json
from rig.scratch import Scratch, base_environment

ROOT = Path(__file__).resolve().parents[2]
MANIFEST = (ROOT / "action.yml").read_text()
PROGRAM = Path(os.environ.get("DEPUTIZE_PROGRAM", ROOT / "target/debug/deputize")).absolute()


@dataclass(frozen=True)
class Command:
    name: str
    properties: dict[str, str]
    message: str


@dataclass(frozen=True)
class Step:
    code: int
    log: str
    commands: list[Command]
    outputs: dict[str, str]
    summary: str


def unescape(text: str, characters: str) -> str:
    for character in characters + "%":
        text = text.replace(f"%{ord(character):02X}", character)
    return text


def commands_in(log: str) -> list[Command]:
    """What the runner would obey, in the present form and in the old one."""
    commands = []
    resume = None
    for line in re.split("[\r\n]", log):
        command = re.match(r"\s*::(\S+?)(?: (.*?))?::(.*)", line)
        if resume:
            if line == resume:
                resume = None
        elif command and command[1] == "stop-commands":
            resume = f"::{command[3]}::"
        elif command:
            pairs = [pair.split("=", 1) for pair in (command[2] or "").split(",") if pair]
            properties = {name: unescape(value, "\r\n:,") for name, value in pairs}
            commands.append(Command(command[1], properties, unescape(command[3], "\r\n")))
        elif old := re.search(r"##\[(.*?)\](.*)", line):
            commands.append(Command(old[1], {}, old[2]))
    assert resume is None, "commands were left switched off"
    return commands


def start(scratch: Scratch, url: str, event: Json, inputs: dict[str, str]) -> subprocess.Popen[str]:
    """Starts the step as action.yml has it."""
    declared = re.findall(r"^  ([\w-]+):$", MANIFEST.split("\noutputs:")[0], re.MULTILINE)
    assert set(inputs) <= set(declared), declared
    (script,) = re.findall(r"^ +run: (.+)$", MANIFEST, re.MULTILINE)
    assert "${{" not in script
    (variable,) = re.findall(r"(\w+): \$\{\{ toJSON\(inputs\) \}\}", MANIFEST)

    (scratch.tmp / "event").write_text(json.dumps(event))
    for name in ("output", "summary"):
        (scratch.tmp / name).write_text("")
    environment = base_environment(scratch) | {
        "PATH": f"{PROGRAM.parent}:{os.defpath}",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_WORKSPACE": str(scratch.repo),
        "GITHUB_EVENT_PATH": str(scratch.tmp / "event"),
        "GITHUB_OUTPUT": str(scratch.tmp / "output"),
        "GITHUB_STEP_SUMMARY": str(scratch.tmp / "summary"),
        "RUNNER_TEMP": str(scratch.tmp),
        variable: json.dumps(dict.fromkeys(declared, "") | inputs),
    }
    return subprocess.Popen(
        ["bash", "-e", "-c", script],
        cwd=scratch.repo / inputs.get("working-directory", "."),
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(scratch: Scratch, process: subprocess.Popen[str]) -> Step:
    log, errors = process.communicate(timeout=120)
    assert errors == "", errors
    lines = (scratch.tmp / "output").read_text().splitlines()
    outputs = dict(line.split("=", 1) for line in lines)
    assert all(f"steps.run.outputs.{name} " in MANIFEST for name in outputs), outputs
    summary = (scratch.tmp / "summary").read_text()
    return Step(process.returncode, log, commands_in(log), outputs, summary)
