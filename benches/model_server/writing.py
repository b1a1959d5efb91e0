"""Replies, written as each protocol has them."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .script import HttpError, Json, Protocol, Reply, Request, ToolCall, compact, new_id

BYTES_PER_TOKEN = 4  # For usage figures that the policy leaves out.


class Answer:
    """A reply with its ids, stop reason and usage settled."""

    def __init__(self, request: Request, reply: Reply) -> None:
        prefix = "toolu_" if request.protocol == "anthropic" else "call_"
        self.request = request
        self.text = reply.text
        self.calls = [ToolCall(c.name, c.input, c.id or new_id(prefix)) for c in reply.tool_calls]
        self.stop = reply.stop_reason or ("tool_use" if self.calls else "end_turn")
        self.delta_chars = reply.delta_chars
        written = len(self.text) + sum(len(call.arguments) for call in self.calls)
        usage = reply.usage
        self.fresh = or_estimate(usage.input_tokens, request.size)
        self.output = or_estimate(usage.output_tokens, written)
        self.cache_read, self.cache_write = usage.cache_read_tokens, usage.cache_write_tokens
        self.input = self.fresh + self.cache_read + self.cache_write

    def deltas(self, text: str) -> list[str]:
        """`text` in pieces: two at least, so that every client has to join them."""
        step = max(1, min(self.delta_chars, (len(text) + 1) // 2))
        return [text[start : start + step] for start in range(0, len(text), step)]


def or_estimate(tokens: int | None, size: int) -> int:
    return max(1, size // BYTES_PER_TOKEN) if tokens is None else tokens


def _event(kind: str, /, **fields: Any) -> str:
    return f"event: {kind}\ndata: {compact({'type': kind, **fields})}\n\n"


def _anthropic_whole(answer: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}
        for call in answer.calls
    ]
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": answer.request.model,
        "content": content,
        "stop_reason": answer.stop,
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.fresh,
            "output_tokens": answer.output,
            "cache_read_input_tokens": answer.cache_read,
            "cache_creation_input_tokens": answer.cache_write,
        },
    }


def _anthropic_stream(answer: Answer) -> Iterator[str]:
    whole = _anthropic_whole(answer)
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield _event("message_start", message=whole | opening)
    yield _event("ping")
    calls = iter(answer.calls)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, kind, key, text = block | {"text": ""}, "text_delta", "text", answer.text
        else:
            empty, kind, key = block | {"input": {}}, "input_json_delta", "partial_json"
            text = next(calls).arguments
        yield _event("content_block_start", index=index, content_block=empty)
        for piece in answer.deltas(text):
            yield _event("content_block_delta", index=index, delta={"type": kind, key: piece})
        yield _event("content_block_stop", index=index)
    ending = {"stop_reason": answer.stop, "stop_sequence": None}
    yield _event("message_delta", delta=ending, usage=whole["usage"])
    yield _event("message_stop")


def _anthropic_error(error: HttpError) -> Json:
    kinds = {
        400: "invalid_request_error",
        401: "authentication_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        529: "overloaded_error",
    }
    kind = kinds.get(error.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": error.message}}


def _chat_whole(answer: Answer) -> Json:
    finish = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in answer.calls
        ]
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": answer.request.model,
        "choices": [
            {"index": 0, "message": message, "finish_reason": finish.get(answer.stop, "stop")}
        ],
        "usage": {
            "prompt_tokens": answer.input,
            "completion_tokens": answer.output,
            "total_tokens": answer.input + answer.output,
            "prompt_tokens_details": {"cached_tokens": answer.cache_read},
        },
    }


def _chat_stream(answer: Answer) -> Iterator[str]:
    whole = _chat_whole(answer)
    base: Json = whole | {"object": "chat.completion.chunk", "choices": [], "usage": None}

    def chunk(delta: Json, finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return f"data: {compact(base | {'choices': [choice]})}\n\n"

    yield chunk({"role": "assistant", "content": ""})
    for piece in answer.deltas(answer.text):
        yield chunk({"content": piece})
    for index, call in enumerate(answer.calls):
        opening = {"index": index, "id": call.id, "type": "function"}
        yield chunk({"tool_calls": [opening | {"function": {"name": call.name, "arguments": ""}}]})
        for piece in answer.deltas(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    ending = chunk({}, whole["choices"][0]["finish_reason"])
    if (answer.request.body.get("stream_options") or {}).get("include_usage"):
        ending += f"data: {compact(base | {'usage': whole['usage']})}\n\n"
    yield ending + "data: [DONE]\n\n"


def _responses_whole(answer: Answer) -> Json:
    output: list[Json] = []
    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        output.append(
            {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]}
        )
    for call in answer.calls:
        namespace, _, name = call.name.rpartition(".")
        if answer.request.tools.get(call.name, {}).get("type") == "custom":
            item = {"type": "custom_tool_call", "id": new_id("ctc_"), "input": call.arguments}
        else:
            item = {"type": "function_call", "id": new_id("fc_"), "arguments": call.arguments}
        item |= {"call_id": call.id, "name": name}
        output.append(item | {"namespace": namespace} if namespace else item)
    cut_short = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(answer.stop)
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.request.model,
        "status": "incomplete" if cut_short else "completed",
        "incomplete_details": {"reason": cut_short} if cut_short else None,
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input,
            "input_tokens_details": {
                "cached_tokens": answer.cache_read,
                "cache_write_tokens": answer.cache_write,
            },
            "output_tokens": answer.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.input + answer.output,
        },
    }


def _responses_stream(answer: Answer) -> Iterator[str]:
    whole = _responses_whole(answer)
    sequence = itertools.count()

    def event(kind: str, /, **fields: Any) -> str:
        return _event(f"response.{kind}", sequence_number=next(sequence), **fields)

    opening: Json = whole | {"status": "in_progress", "output": [], "usage": None}
    yield event("created", response=opening)
    yield event("in_progress", response=opening)
    for index, item in enumerate(whole["output"]):
        at = {"item_id": item["id"], "output_index": index}
        begun = item | {"status": "in_progress"}
        if item["type"] == "message":
            part = item["content"][0]
            at["content_index"] = 0
            yield event("output_item.added", output_index=index, item=begun | {"content": []})
            yield event("content_part.added", **at, part=part | {"text": ""})
            for piece in answer.deltas(answer.text):
                yield event("output_text.delta", **at, delta=piece, logprobs=[])
            yield event("output_text.done", **at, text=answer.text, logprobs=[])
            yield event("content_part.done", **at, part=part)
        else:
            key = "arguments" if item["type"] == "function_call" else "input"
            yield event("output_item.added", output_index=index, item=begun | {key: ""})
            for piece in answer.deltas(item[key]):
                yield event(f"{item['type']}_{key}.delta", **at, delta=piece)
            yield event(f"{item['type']}_{key}.done", **at, name=item["name"], **{key: item[key]})
        yield event("output_item.done", output_index=index, item=item)
    yield event(whole["status"], response=whole)


def _openai_error(error: HttpError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = "rate_limit_error" if error.status == 429 else kind
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


@dataclass(frozen=True)
class _Wire:
    """How one protocol is written."""

    whole: Callable[[Answer], Json]
    stream: Callable[[Answer], Iterator[str]]
    error: Callable[[HttpError], Json]
    error_event: str


OVERLOADED = HttpError(529, "Overloaded", code="server_error")
WIRES: dict[Protocol, _Wire] = {
    "anthropic": _Wire(
        _anthropic_whole,
        _anthropic_stream,
        _anthropic_error,
        _event("error", error=_anthropic_error(OVERLOADED)["error"]),
    ),
    "chat": _Wire(
        _chat_whole,
        _chat_stream,
        _openai_error,
        f"data: {compact(_openai_error(OVERLOADED))}\n\n",
    ),
    "responses": _Wire(
        _responses_whole,
        _responses_stream,
        _openai_error,
        _event("error", sequence_number=10**6, error=_openai_error(OVERLOADED)["error"]),
    ),
}
ROUTES: dict[str, Protocol] = {
    "/v1/messages": "anthropic",
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
}
