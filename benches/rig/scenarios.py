"""What every agent is made to do: one turn, a chain of reads, and a fan-out."""

from __future__ import annotations

import itertools
import json
import re
import statistics

from model_server import Json, Reply, Request

from .agents import Peer
from .running import run
from .scratch import FILES, Scratch

CHILD_CALLS = 3
CHILD_LATENCY = 0.2


def saw_file(request: Request, index: int) -> bool:
    """Whether the last turn's results hold that file's text, so that the read really ran."""
    return any(f"RIG-FILE-{index % FILES}." in result.text for result in request.tool_results)


def child_index(request: Request) -> int | None:
    found = re.search(r"RIG-CHILD-(\d+)", request.first_user_text)
    return int(found[1]) if found else None


def reports(request: Request, outcome: str) -> set[str]:
    return set(re.findall(rf"RIG-{outcome}-(\d+)", request.all_text))


def size_of(request: Request) -> Json:
    """Bytes of the body, and of the instructions in it (all of system role, wherever placed)."""
    later = "".join(message.text for message in request.messages if message.role == "system")
    holders = [request.body, *(i for i in request.body.get("input", ()) if isinstance(i, dict))]
    tools = [tool for holder in holders for tool in holder.get("tools") or ()]
    return {
        "body": request.size,
        "system": len((request.system + later).encode()),
        "tools": len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False).encode()),
        "tool_count": len(request.tools),
    }


def one_turn(peer: Peer, scratch: Scratch, repeats: int, limit: float) -> Json:
    """A prompt answered at once. Medians, after a run that is not counted."""
    end = Reply("RIG-END")
    # Sampling the memory slows a short run down, so times come from other runs.
    watched = [True] * (repeats + 1) + [False] * repeats
    runs = [run(peer, scratch, lambda _: end, limit=limit, watch_memory=it) for it in watched]
    for result in runs:
        if result.status != 0 or "RIG-END" not in result.stdout:
            raise RuntimeError(f"one turn failed, status {result.status}: {result.stderr[-500:]}")
    sampled, runs = runs[1 : repeats + 1], runs[repeats + 1 :]
    return {
        "first_request_ms": 1e3
        * statistics.median(r.requests[0].arrived - r.started for r in runs),
        "wall_ms": 1e3 * statistics.median(r.wall for r in runs),
        "cpu_ms": 1e3 * statistics.median(r.cpu for r in runs),
        "peak_mb": statistics.median(r.peak_mb for r in sampled),
        "request": size_of(runs[0].requests[0]),
    }


def round_trips(peer: Peer, scratch: Scratch, one_turn_cpu_ms: float, limit: float) -> Json:
    """FILES reads, one a turn. A trip runs from our answer to the agent's next request."""

    def policy(request: Request) -> Reply:
        if request.turn >= FILES:
            return Reply("RIG-END")
        return Reply(tool_calls=[peer.read(scratch.file(request.turn))])

    result = run(peer, scratch, policy, limit=limit, watch_memory=False)
    trips = sorted(
        1e3 * (after.arrived - before.answered)
        for before, after in itertools.pairwise(result.requests)
        if before.answered and saw_file(after, before.turn)
    )
    if not trips:
        raise RuntimeError(f"no read worked, status {result.status}: {result.stderr[-500:]}")
    return {
        "reads": len(trips),
        "median_ms": statistics.median(trips),
        "p95_ms": trips[int(0.95 * (len(trips) - 1))],
        "cpu_ms": (1e3 * result.cpu - one_turn_cpu_ms) / len(trips),
    }


def fan_out(peer: Peer, scratch: Scratch, count: int, limit: float) -> Json:
    """`count` subagents from one turn, each making CHILD_CALLS model calls with reads between.

    "finished" counts those that reached their last call with both reads done, and "reported"
    those whose answer the main agent then saw.
    """
    finished: set[int] = set()

    def main_agent(request: Request) -> Reply:
        if request.turn == 0:
            calls = [peer.delegate(i, f"RIG-CHILD-{i}: read two files.") for i in range(count)]
            return Reply(tool_calls=calls)
        refused = any(result.is_error for m in request.messages for result in m.tool_results)
        if refused or len(reports(request, "(?:DONE|FAILED)")) == count:
            return Reply("RIG-END")
        return peer.wait()

    def policy(request: Request) -> Reply:
        index, turn = child_index(request), request.turn
        if index is None:
            return main_agent(request)
        if turn and not saw_file(request, index + turn - 1):
            return Reply(f"RIG-FAILED-{index}")
        if turn == CHILD_CALLS - 1:
            finished.add(index)
            return Reply(f"RIG-DONE-{index}", delay=CHILD_LATENCY)
        return Reply(tool_calls=[peer.read(scratch.file(index + turn))], delay=CHILD_LATENCY)

    result = run(peer, scratch, policy, limit=limit, children=count)
    main_requests: list[Request] = []
    by_child: dict[int, list[Request]] = {}
    for request in result.requests:
        index = child_index(request)
        (main_requests if index is None else by_child.setdefault(index, [])).append(request)
    if not by_child:
        raise RuntimeError(f"no subagent ran, status {result.status}: {result.stderr[-500:]}")
    last_event = result.started + limit if result.status is None else main_requests[-1].arrived
    lives = [(calls[0].arrived, calls[-1].answered or float("inf")) for calls in by_child.values()]
    return {
        "count": count,
        "status": result.status,
        "wall_s": result.wall,
        "fan_out_s": last_event - main_requests[0].arrived,
        "cpu_s": result.cpu,
        "peak_mb": result.peak_mb,
        "peak_children": max(sum(a <= start < b for a, b in lives) for start, _ in lives),
        "peak_requests": result.server.peak_in_flight,
        "finished": len(finished),
        "reported": len(reports(main_requests[-1], "DONE")),
        "main_requests": len(main_requests),
        "child_request": size_of(next(iter(by_child.values()))[0]),
    }
