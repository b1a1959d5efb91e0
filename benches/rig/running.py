"""Runs one agent once, in namespaces of its own, and records what that cost."""

from __future__ import annotations

import contextlib
import gc
import os
import re
import resource
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from model_server import ModelServer, Policy, Reply, Request

from .agents import Peer
from .scratch import Scratch, base_environment

PF_FORKNOEXEC = 0x40  # A flag in /proc/PID/stat.
PROMPT = "RIG-MAIN: do as the script says."


def isolate() -> None:
    """Start this script again as process 1 of new network and PID namespaces."""
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        flags = ["--net", "--pid", "--fork", "--mount-proc", "--kill-child", *as_user]
        os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    gc.disable()  # The server keeps every request, and collecting them would slow long runs.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def agent_processes() -> list[int]:
    """Every process of our PID namespace but this one: what the agent has started."""
    if os.getpid() != 1:
        raise RuntimeError("call isolate() first")
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def kill_agent() -> None:
    for pid in agent_processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def pss_megabytes() -> float:
    """Summed PSS, without processes yet to exec: after vfork they repeat their parent's."""
    total = 0
    for pid in agent_processes():
        with contextlib.suppress(OSError):
            flags = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[6]
            if int(flags) & PF_FORKNOEXEC:
                continue
            found = re.search(rb"\nPss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_bytes())
            total += int(found[1]) if found else 0
    return total / 1024


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Run:
    started: float
    wall: float
    cpu: float
    peak_mb: float
    status: int | None  # None: stopped at the time limit.
    stdout: str
    stderr: str
    server: ModelServer

    @property
    def requests(self) -> list[Request]:
        """The agents' requests, without side calls such as asking for a title."""
        return [request for request in self.server.requests if request.tools]


def run(
    peer: Peer,
    scratch: Scratch,
    policy: Policy,
    *,
    limit: float,
    children: int | None = None,
    arguments: Sequence[str] | None = None,
    watch_memory: bool = True,
    tls: ssl.SSLContext | None = None,
) -> Run:
    """Run `peer` to its end, or for `limit` seconds. Side calls do not reach `policy`."""
    with (
        ModelServer(lambda r: policy(r) if r.tools else Reply("A title"), tls=tls) as server,
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        env = base_environment(scratch) | peer.configure(scratch, server.url, children)
        command = [str(peer.binary), *(arguments or peer.arguments(PROMPT))]
        ended, peak_mb = threading.Event(), 0.0
        cpu_before, started = children_cpu(), time.monotonic()
        process = subprocess.Popen(
            command,
            cwd=scratch.repo,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

        def watch() -> None:
            nonlocal peak_mb
            while (age := time.monotonic() - started) < limit:
                if ended.wait(min(max(age / 20, 0.002), 0.1)):  # Short runs are sampled faster.
                    return
                peak_mb = max(peak_mb, pss_megabytes() if watch_memory else 0)
            kill_agent()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        status = process.wait()
        wall = time.monotonic() - started
        ended.set()
        watcher.join()
        while agent_processes():  # Reap what is left, so that its CPU time counts.
            kill_agent()
            os.wait()
        stdout.seek(0)
        stderr.seek(0)
        return Run(
            started=started,
            wall=wall,
            cpu=children_cpu() - cpu_before,
            peak_mb=peak_mb,
            status=status if wall < limit else None,
            stdout=stdout.read(),
            stderr=stderr.read(),
            server=server,
        )
