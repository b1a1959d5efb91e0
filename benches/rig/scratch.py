"""A home and a repository for one agent to be measured in."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FILES = 50  # In the scratch repository; the round-trip test reads each once.


@dataclass(frozen=True)
class Scratch:
    """Where one agent lives while it is measured."""

    home: Path
    repo: Path
    tmp: Path

    def file(self, index: int) -> Path:
        return self.repo / f"file{index % FILES:02}.txt"


def base_environment(scratch: Scratch) -> dict[str, str]:
    return {"PATH": os.defpath, "HOME": str(scratch.home), "TMPDIR": str(scratch.tmp)}


def git(scratch: Scratch, *arguments: str) -> None:
    identity = ["-c", "user.name=rig", "-c", "user.email=rig@example.invalid"]
    command = ["git", *identity, *arguments]
    subprocess.run(command, cwd=scratch.repo, env=base_environment(scratch), check=True)


@contextlib.contextmanager
def new_scratch() -> Iterator[Scratch]:
    """An empty HOME and a git repository of FILES committed files of about 2 kB."""
    with tempfile.TemporaryDirectory(prefix="rig-") as folder:
        scratch = Scratch(*(Path(folder, name) for name in ("home", "repo", "tmp")))
        for path in (scratch.home, scratch.repo, scratch.tmp):
            path.mkdir()
        for index in range(FILES):
            lines = (f"RIG-FILE-{index}. line {line} of a plain text file\n" for line in range(50))
            scratch.file(index).write_text("".join(lines))
        git(scratch, "init", "-q", "-b", "main")
        git(scratch, "add", ".")
        git(scratch, "commit", "-q", "-m", "files")
        yield scratch
