"""Measure deputize where size tells: large repositories, long histories, wide fan-outs. Linux only.

    python3 -B benches/scale.py target/release/deputize [--only repository queue]

Needs what peers.py needs, openssl, and ripgrep as `rg` on PATH or in $RG.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import ssl
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from model_server import Reply, Request, ToolCall
from rig.agents import Deputize
from rig.running import Run, isolate, run
from rig.scenarios import fan_out
from rig.scratch import FILES, Scratch, new_scratch
from rig.table import print_table

LIMIT = 300  # Seconds that one run may take.
REPEATS = 9

Rows = Iterator[tuple[str, str]]


class Trusting(Deputize):
    """Trusts the test's certificate, beside the system's usual roots."""

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        roots = {"SSL_CERT_FILE": str(scratch.tmp / "roots.pem")}
        return super().configure(scratch, url, children) | roots


class Queueing(Deputize):
    """Runs `width` subagents at once, however many are asked for."""

    def __init__(self, binary: Path, width: int) -> None:
        super().__init__(binary)
        self.width = width

    def arguments(self, prompt: str) -> list[str]:
        return [*super().arguments(prompt), f"--max-parallel={self.width}"]


def checked(result: Run) -> Run:
    if result.status != 0:
        raise RuntimeError(f"exit status {result.status}: {result.stderr[-500:]}")
    return result


def start(peer: Deputize, scratch: Scratch, tls: ssl.SSLContext | None = None) -> tuple[str, int]:
    """The median time to the first request, after a run that is not counted, and its size."""
    runs = [
        checked(
            run(peer, scratch, lambda _: Reply("end"), limit=LIMIT, tls=tls, watch_memory=False)
        )
        for _ in range(REPEATS + 1)
    ]
    median = statistics.median(r.requests[0].arrived - r.started for r in runs[1:])
    return f"{1e3 * median:.1f} ms", runs[-1].requests[0].size


def trips(result: Run) -> list[float]:
    """Milliseconds from each answer to the headers of the next request, which is encoded by then."""
    pairs = itertools.pairwise(result.requests)
    return [1e3 * (after.began - before.answered) for before, after in pairs if before.answered]


def https(binary: Path, scratch: Scratch) -> Rows:
    key, certificate = scratch.tmp / "key.pem", scratch.tmp / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    files = ["-keyout", str(key), "-out", str(certificate)]
    command = ["openssl", *request.split(), *extensions.split(), *files]
    subprocess.run(command, check=True, capture_output=True)
    usual = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
    (scratch.tmp / "roots.pem").write_text(usual + certificate.read_text())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    yield "Start to first request, HTTP", start(Deputize(binary), scratch)[0]
    yield "Start to first request, HTTPS", start(Trusting(binary), scratch, tls)[0]


def agents(binary: Path, scratch: Scratch) -> Rows:
    _, before = start(Deputize(binary), scratch)
    folder = scratch.repo / ".claude" / "agents"
    folder.mkdir(parents=True)
    for index in range(2000):
        header = f"name: expert-{index}\ndescription: Knows part {index} of the system well.\n"
        body = "You review one part of the system, and report what you find.\n" * 40
        (folder / f"expert-{index}.md").write_text(f"---\n{header}tools: Read, Grep\n---\n{body}")
    took, after = start(Deputize(binary), scratch)
    yield "Start with 2,000 agent files", f"{took}, first request {after - before:+,} bytes"


def repository(binary: Path, scratch: Scratch) -> Rows:
    text = "fn ordinary(argument: u32) -> u32 { argument + 1 }\n" * 40
    for index in range(100_000):
        path = scratch.repo / f"p{index // 2500}" / f"m{index // 50}" / f"f{index}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + ("struct Needle;\n" if index % 5000 == 0 else ""))
    os.sync()
    yield "Start in 100,000 files", start(Deputize(binary), scratch)[0]

    def policy(request: Request) -> Reply:
        if request.turn and request.tool_results[0].text.count("Needle") != 20:
            raise RuntimeError(f"Grep found {request.tool_results[0].text[:200]}")
        # A pattern that changes keeps the run from being stopped as a loop.
        call = ToolCall("Grep", {"pattern": rf"struct\s{{1,{request.turn + 1}}}Needle"})
        return Reply(tool_calls=[call]) if request.turn < REPEATS else Reply("end")

    def ripgrep() -> float:
        command = [os.environ.get("RG") or shutil.which("rg") or "rg", "-n", r"struct\s{1,5}Needle"]
        began = time.monotonic()
        subprocess.run([*command, "."], cwd=scratch.repo, check=True, capture_output=True)
        return 1e3 * (time.monotonic() - began)

    searched = run(Deputize(binary), scratch, policy, limit=LIMIT, watch_memory=False)
    ours = statistics.median(trips(checked(searched)))
    theirs = statistics.median(ripgrep() for _ in range(REPEATS))
    yield "Grep in them", f"{ours:.0f} ms; rg takes {theirs:.0f} ms"


def history(binary: Path, scratch: Scratch) -> Rows:
    peer = Deputize(binary)

    def policy(request: Request) -> Reply:
        read = peer.read(scratch.file(request.turn))
        return Reply(tool_calls=[read]) if request.turn < 510 else Reply("end")

    result = checked(run(peer, scratch, policy, limit=LIMIT, watch_memory=False))
    for turn in (10, 100, 500):
        median = statistics.median(trips(result)[turn - 10 : turn + 10])
        around = result.requests[turn - 9 : turn + 11]
        reading = statistics.median(1e3 * (each.arrived - each.began) for each in around)
        size = result.requests[turn].size / 1e3
        transfer = f"the server reads {size:,.0f} kB in {reading:.1f} ms more"
        yield f"Round trip at turn {turn}", f"{median:.2f} ms; {transfer}"
    yield f"Connections for {len(result.requests)} requests", str(result.server.connections)


def queued(binary: Path, scratch: Scratch, count: int, width: int) -> tuple[str, str]:
    fan = fan_out(Queueing(binary, width), scratch, count, LIMIT)
    if fan["status"] != 0 or fan["reported"] != count:
        raise RuntimeError(f"{count} subagents did not all report: {fan}")
    figures = "{wall_s:.2f} s, {cpu_s:.2f} CPU s, {peak_mb:.0f} MiB".format(**fan)
    return f"{count:,} subagents, {width:,} at a time", figures


def queue(binary: Path, scratch: Scratch) -> Rows:
    for count, width in [(1000, 1000), (1000, 500), (10_000, 500)]:
        yield queued(binary, scratch, count, width)


def finished(binary: Path, scratch: Scratch) -> Rows:
    """Long histories show in the memory only while their agents run."""
    for index in range(FILES):
        lines = f"RIG-FILE-{index}. {'text ' * 20}\n" * 400
        scratch.file(index).write_text(lines)
    read = 2 * scratch.file(0).stat().st_size / 1e3
    for count in (200, 2000):
        measure, figures = queued(binary, scratch, count, 100)
        yield f"{measure}, that read {read:.0f} kB each", figures


SCENARIOS: list[Callable[[Path, Scratch], Rows]] = [
    https,
    agents,
    repository,
    history,
    queue,
    finished,
]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure deputize where size tells.")
    parser.add_argument("binary", type=Path, help="the release binary")
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in SCENARIOS])
    options = parser.parse_args()
    isolate()
    rows = []
    for scenario in SCENARIOS:
        if not options.only or scenario.__name__ in options.only:
            with new_scratch() as scratch:
                rows += ["|".join(row) for row in scenario(options.binary.resolve(), scratch)]
    print_table(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", "measure|result", rows)


if __name__ == "__main__":
    main()
