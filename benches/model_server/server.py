"""The HTTP server."""

from __future__ import annotations

import asyncio
import gzip
import socket
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Self

from .reading import normalise, pairing_error
from .script import HttpError, Json, Policy, Protocol, Reply, Request, StreamFault, compact, new_id
from .writing import OVERLOADED, ROUTES, WIRES, Answer, or_estimate

BACKLOG = 4096  # The kernel caps this at net.core.somaxconn.


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    lines = [f"HTTP/1.1 {status} {phrase}", f"request-id: {new_id('req_')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1")


def _json_response(
    status: int, body: Json | str, headers: Mapping[str, str] | None = None
) -> tuple[bytes, bytes]:
    data = (body if isinstance(body, str) else compact(body)).encode()
    fixed = {"content-type": "application/json", "content-length": str(len(data))}
    return _head(status, fixed | {k.lower(): v for k, v in (headers or {}).items()}), data


def _error_response(protocol: Protocol, error: HttpError) -> bytes:
    body = WIRES[protocol].error(error) if error.body is None else error.body
    return b"".join(_json_response(error.status, body, error.headers))


def _chunks(events: Sequence[str]) -> bytes:
    return b"".join(b"%x\r\n%s\r\n" % (len(data), data) for data in map(str.encode, events))


def _render(request: Request, reply: Reply) -> tuple[bytes, bytes]:
    """The bytes to send, in two parts: before a cut or stall, and after it."""
    wire, fault = WIRES[request.protocol], reply.fault
    if isinstance(fault, HttpError):
        return _error_response(request.protocol, fault), b""
    answer = Answer(request, reply)

    def split_at(length: int) -> int:
        return min(int(length * fault.after), length - 1) if fault else length

    if not request.stream:
        if fault and fault.kind == "error":
            return _error_response(request.protocol, OVERLOADED), b""
        head, data = _json_response(200, wire.whole(answer))
        at = split_at(len(data))
        return head + data[:at], data[at:]
    head = _head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
    events, end = list(wire.stream(answer)), b"0\r\n\r\n"
    at = split_at(len(events))
    if fault is None:
        return head + _chunks(events) + end, b""
    if fault.kind == "error":
        return head + _chunks([*events[:at], wire.error_event]) + end, b""
    return head + _chunks(events[:at]), _chunks(events[at:]) + end


async def _read_http(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[str, str, dict[str, str], bytes, float]:
    """One HTTP request's method, path, headers and decoded body, and when its headers came."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    began = time.monotonic()
    method, target, _ = first.split(" ")
    pairs = (line.partition(":") for line in lines)
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    if headers.get("expect", "").lower() == "100-continue":
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("transfer-encoding", "").lower() == "chunked":
        parts = []
        while size := int((await reader.readline()).split(b";")[0], 16):
            parts.append((await reader.readexactly(size + 2))[:-2])
        while (await reader.readline()).strip():  # Trailers.
            pass
        body = b"".join(parts)
    else:
        body = await reader.readexactly(int(headers.get("content-length", "0")))
    if headers.get("content-encoding") == "gzip":
        body = gzip.decompress(body)
    return method, target.partition("?")[0], headers, body, began


async def _pause(seconds: float | None, reader: asyncio.StreamReader) -> None:
    """Wait that long (None: for ever), or raise ConnectionError if the client hangs up first."""
    try:
        async with asyncio.timeout(seconds):
            await reader.read(1)  # No model client pipelines, so only a hang-up ends this.
    except TimeoutError:
        return
    raise ConnectionResetError


class ModelServer:
    """Serves `policy` from a background thread for the length of a `with` block."""

    def __init__(
        self,
        policy: Policy,
        *,
        models: Sequence[str] = ("scripted",),
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.tls = tls
        self.policy = policy
        self.models = models
        self.url = ""  # "http://127.0.0.1:PORT", without "/v1".
        self.requests: list[Request] = []  # Model requests, in order of arrival.
        self.other_requests: list[str] = []  # "METHOD /path" of all the rest.
        self.connections = 0  # Accepted so far.
        self.in_flight = 0
        self.peak_in_flight = 0
        self._failure: Exception | None = None
        self._stop = asyncio.Event()

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))  # Leaving the runner cancels open connections.

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(
            self._connection, sock=listener, backlog=BACKLOG, limit=1 << 20, ssl=self.tls
        )
        await self._stop.wait()
        server.close()

    async def _connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        try:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                method, path, headers, raw, began = await _read_http(reader, writer)
                if method == "POST" and path in ROUTES:
                    await self._model_call(ROUTES[path], raw, headers, began, reader, writer)
                else:
                    writer.write(self._other_call(method, path, headers, raw))
                await writer.drain()
                if headers.get("connection", "").lower() == "close":
                    break
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError):
            pass  # A hang-up, a scripted cut, something that is not HTTP, or shutdown.
        finally:
            writer.close()

    def _other_call(self, method: str, path: str, headers: dict[str, str], raw: bytes) -> bytes:
        self.other_requests.append(f"{method} {path}")
        if (method, path) == ("POST", "/v1/messages/count_tokens"):
            return b"".join(_json_response(200, {"input_tokens": or_estimate(None, len(raw))}))
        if (method, path) == ("GET", "/v1/models"):  # One shape that both vendors' clients read.
            fixed = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
            more = {"object": "model", "created": 0, "owned_by": "rig"}
            data = [{"id": name, "display_name": name, **fixed, **more} for name in self.models]
            listing = {"object": "list", "data": data, "has_more": False}
            return b"".join(_json_response(200, listing))
        wire = WIRES["anthropic" if "anthropic-version" in headers else "chat"]
        head, body = _json_response(404, wire.error(HttpError(404, f"no route {path}")))
        return head if method == "HEAD" else head + body

    async def _model_call(
        self,
        protocol: Protocol,
        raw: bytes,
        headers: dict[str, str],
        began: float,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        try:
            request = normalise(protocol, raw, headers)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            self.other_requests.append(f"POST malformed {protocol} request: {error!r}")
            writer.write(_error_response(protocol, HttpError(400, f"malformed: {error!r}")))
            return
        request.began = began
        self.requests.append(request)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            reply = self._decide(request)
            first, rest = _render(request, reply)
            if reply.delay:
                await _pause(request.arrived + reply.delay - time.monotonic(), reader)
            request.answered = time.monotonic()
            writer.write(first)
            if rest and isinstance(reply.fault, StreamFault):
                if reply.fault.kind == "cut":
                    raise ConnectionAbortedError
                await _pause(reply.fault.seconds, reader)
                writer.write(rest)
        finally:
            self.in_flight -= 1

    def _decide(self, request: Request) -> Reply:
        request.rejected = pairing_error(request)
        if request.rejected:
            return Reply(fault=HttpError(400, request.rejected))
        try:
            return self.policy(request)
        except Exception as error:  # noqa: BLE001 (raised again when the server stops)
            self._failure = self._failure or error
            return Reply(fault=HttpError(400, f"the policy raised {error!r}"))
