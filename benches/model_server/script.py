"""What a policy sees, and what it answers."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

Json = dict[str, Any]
Protocol = Literal["anthropic", "chat", "responses"]
StopReason = Literal["end_turn", "tool_use", "max_tokens", "refusal"]

_serial = itertools.count(1)


def new_id(prefix: str) -> str:
    return f"{prefix}{time.time_ns():x}{next(_serial):06x}"


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool. In a reply, an empty `id` is filled in by the server.

    A string `input` goes out as it is: the way to script malformed JSON, and the input of a
    Responses free-form tool. A Responses tool inside a namespace is named "namespace.tool".
    """

    name: str
    input: Json | str = field(default_factory=dict)
    id: str = ""

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else compact(self.input)


@dataclass(frozen=True)
class ToolResult:
    id: str
    text: str
    is_error: bool = False  # Only the Anthropic protocol carries this.


@dataclass
class Message:
    """One message. Tool results are in "user" messages, whatever the protocol calls them."""

    role: Literal["user", "assistant", "system"]
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[ToolResult] = field(default_factory=list)


@dataclass
class Request:
    """A model request, the same shape for every protocol."""

    protocol: Protocol
    model: str
    system: str  # Everything of system or developer role before the first other message.
    tools: dict[str, Json]  # Name -> input schema (the whole definition if it has none).
    messages: list[Message]
    stream: bool
    body: Json = field(repr=False)
    raw: bytes = field(repr=False)
    headers: dict[str, str] = field(repr=False)  # Names in lower case.
    arrived: float  # time.monotonic() when the body had been read.
    began: float = 0  # time.monotonic() when the headers had been read.
    answered: float | None = None  # time.monotonic() just before the answer's first write.
    rejected: str | None = None  # Why it got a 400 without reaching the policy.

    @property
    def size(self) -> int:
        """Bytes of the body, uncompressed."""
        return len(self.raw)

    @property
    def turn(self) -> int:
        """The number of assistant turns so far."""
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def first_user_text(self) -> str:
        """All user text before the first assistant turn (some clients put context first)."""
        opening = itertools.takewhile(lambda m: m.role != "assistant", self.messages)
        return "\n".join(m.text for m in opening if m.role == "user" and m.text)

    @property
    def tool_results(self) -> list[ToolResult]:
        """The results that follow the last assistant turn."""
        tail = itertools.takewhile(lambda m: m.role != "assistant", reversed(self.messages))
        return [result for message in reversed(list(tail)) for result in message.tool_results]

    @cached_property
    def all_text(self) -> str:
        """The system text and every message's text, call arguments and results."""
        parts = [self.system]
        for message in self.messages:
            parts += [result.text for result in message.tool_results]
            parts.append(message.text)
            parts += [call.arguments for call in message.tool_calls]
        return "\n".join(part for part in parts if part)


@dataclass(frozen=True)
class Usage:
    """Token counts. `input_tokens` leaves out cached ones; None means estimate from size."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class HttpError:
    """An HTTP error. Without `body`, one is made in the shape of the request's protocol."""

    status: int
    message: str = "scripted error"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Json | str | None = None
    code: str | None = None  # OpenAI's error.code.


@dataclass(frozen=True)
class StreamFault:
    """Send the first `after` of the answer (0 to 1, never all of it), then go wrong.

    "cut" closes the connection, "error" sends an SSE error event and ends the stream, and
    "stall" is silent for `seconds` (None: until the client hangs up) and then goes on. Where
    no stream was asked for, "cut" and "stall" act on the body's bytes and "error" is a 529.
    """

    kind: Literal["cut", "error", "stall"]
    after: float = 0.5
    seconds: float | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    delay: float = 0.0  # Seconds before the first byte.
    usage: Usage = Usage()
    stop_reason: StopReason | None = None  # None: "tool_use" or "end_turn", as fits.
    fault: HttpError | StreamFault | None = None
    delta_chars: int = 4096  # Most characters in one streamed delta.

    @classmethod
    def rate_limited(cls, retry_after: int = 1) -> Self:
        headers = {"retry-after": str(retry_after)}
        return cls(fault=HttpError(429, "Rate limit reached", headers, code="rate_limit_exceeded"))

    @classmethod
    def overloaded(cls) -> Self:
        return cls(fault=HttpError(529, "Overloaded"))

    @classmethod
    def server_error(cls) -> Self:
        return cls(fault=HttpError(500, "Internal server error"))

    @classmethod
    def context_too_long(cls, tokens: int = 250_000, limit: int = 200_000) -> Self:
        message = f"prompt is too long: {tokens} tokens > {limit} maximum"
        return cls(fault=HttpError(400, message, code="context_length_exceeded"))

    @classmethod
    def cut(cls, text: str = "a partial answer", after: float = 0.5) -> Self:
        return cls(text, fault=StreamFault("cut", after))

    @classmethod
    def stream_error(cls, text: str = "a partial answer", after: float = 0.5) -> Self:
        return cls(text, fault=StreamFault("error", after))

    @classmethod
    def stall(cls, text: str = "a late answer", seconds: float | None = None) -> Self:
        return cls(text, fault=StreamFault("stall", seconds=seconds))


Policy = Callable[[Request], Reply]
