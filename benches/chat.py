"""Measure the chat in a pseudo-terminal: first frame, idle CPU, and echo under load. Linux only.

    python3 -B benches/chat.py target/release/deputize

Needs what peers.py needs. The streaming model shares the machine's cores with the chat.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from model_server import ModelServer, Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import PROMPT, isolate
from rig.scenarios import child_index
from rig.scratch import Scratch, base_environment, new_scratch
from rig.table import print_table

AGENTS = 200
KEYS = 100
STARTS = 21
IDLE_SECONDS = 10
PATIENCE = 120  # Seconds that any one wait may take.
READY = "Ask anything"
STYLE = re.compile(rb"\x1b\[[0-9;]*m")

Rows = Iterator[tuple[str, str]]


class Chat:
    """The program on a terminal of 200 columns and 50 rows."""

    def __init__(self, binary: Path, scratch: Scratch, url: str) -> None:
        self.terminal, other_end = pty.openpty()
        fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
        environment = base_environment(scratch) | Deputize(binary).configure(scratch, url, None)
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            [binary, f"--max-parallel={AGENTS}"],
            cwd=scratch.repo,
            env=environment | {"TERM": "xterm-256color"},
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
            start_new_session=True,
        )
        os.close(other_end)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def press(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def wait_for(self, text: str) -> float:
        """Read until `text` is drawn, and return when that was."""
        drawn, deadline = b"", time.monotonic() + PATIENCE
        while text.encode() not in STYLE.sub(b"", drawn):
            if not select.select([self.terminal], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"{text!r} was not drawn")
            drawn = drawn[-4096:] + os.read(self.terminal, 1 << 16)
        return time.monotonic()

    def watch(self, seconds: float) -> None:
        """Read whatever is drawn for that long, as a terminal would."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self.terminal], [], [], left)[0]:
                os.read(self.terminal, 1 << 16)

    def cpu_milliseconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return 1e3 * (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def wakeups(self) -> int:
        """How often its present threads have been switched out."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        statuses = "".join(thread.read_text() for thread in threads)
        return sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", statuses)))


def first_frame(binary: Path, scratch: Scratch) -> Rows:
    times = []
    with ModelServer(lambda _: Reply("end")) as server:
        for _ in range(STARTS):
            with contextlib.closing(Chat(binary, scratch, server.url)) as chat:
                times.append(1e3 * (chat.wait_for(READY) - chat.started))
    yield "First frame, in a new home", f"{times[0]:.1f} ms"
    yield "First frame, later", f"median {statistics.median(times[1:]):.1f} ms"


def idle(binary: Path, scratch: Scratch) -> Rows:
    with (
        ModelServer(lambda _: Reply("the end")) as server,
        contextlib.closing(Chat(binary, scratch, server.url)) as chat,
    ):
        chat.wait_for(READY)
        chat.press(f"{PROMPT}\r")
        chat.wait_for("the end")
        chat.watch(12)  # Spare threads end after ten seconds.
        cpu, wakeups = chat.cpu_milliseconds(), chat.wakeups()
        chat.watch(IDLE_SECONDS)
        cpu, wakeups = chat.cpu_milliseconds() - cpu, chat.wakeups() - wakeups
    yield f"Idle for {IDLE_SECONDS} s, after a run", f"{cpu:.0f} ms of CPU, {wakeups} wake-ups"


def echo(binary: Path, scratch: Scratch) -> Rows:
    words, delta_chars, delay = "Some words of a model that thinks aloud. " * 10, 4, 2.0
    deltas = len(words) // delta_chars

    def policy(request: Request) -> Reply:
        index = child_index(request)
        if index is None:
            calls = [Deputize(binary).delegate(at, f"RIG-CHILD-{at}") for at in range(AGENTS)]
            return Reply(tool_calls=calls)
        read = ToolCall("Read", {"file_path": str(scratch.file(request.turn)), "limit": 1})
        # The first answers are spread out, so that the later ones are too.
        wait = delay if request.turn else delay * index / AGENTS
        return Reply(words, [read], delay=wait, delta_chars=delta_chars)

    with (
        ModelServer(policy) as server,
        contextlib.closing(Chat(binary, scratch, server.url)) as chat,
    ):
        chat.wait_for(READY)
        chat.press(f"{PROMPT}\r")
        chat.wait_for(f"{AGENTS} running")
        chat.watch(delay)
        began, before, times = time.monotonic(), len(server.requests), []
        for count in range(1, KEYS + 1):
            pressed = time.monotonic()
            chat.press("x")
            times.append(1e3 * (chat.wait_for("› " + "x" * count) - pressed))
            chat.watch(0.08)
        rate = (len(server.requests) - before) * deltas / (time.monotonic() - began)
    median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    yield (
        f"Echo while {AGENTS} agents stream {rate:,.0f} deltas a second",
        f"median {median:.1f} ms, 95th percentile {high:.1f} ms, worst {max(times):.1f} ms",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the chat in a pseudo-terminal.")
    parser.add_argument("binary", type=Path, help="the release binary")
    options = parser.parse_args()
    isolate()
    rows = []
    for scenario in (first_frame, idle, echo):
        with new_scratch() as scratch:
            rows += ["|".join(row) for row in scenario(options.binary.resolve(), scratch)]
    print_table(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", "measure|result", rows)


if __name__ == "__main__":
    main()
