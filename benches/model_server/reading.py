"""Requests of each protocol, read into one form."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from typing import Any, Literal

from .script import Json, Message, Protocol, Request, ToolCall, ToolResult


def _text_of(content: Any) -> str:
    """The text in a string or a list of content blocks, of any protocol."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(block["text"] for block in content if isinstance(block.get("text"), str))


def _input_of(arguments: str) -> Json | str:
    try:
        value = json.loads(arguments)
    except ValueError:
        return arguments
    return value if isinstance(value, dict) else arguments


def _role_of(name: str) -> Literal["user", "assistant", "system"]:
    if name in ("system", "developer"):
        return "system"
    return "assistant" if name == "assistant" else "user"


def _anthropic_messages(body: Json) -> Iterator[Message]:
    yield Message("system", _text_of(body.get("system")))
    for item in body["messages"]:
        message = Message(_role_of(item["role"]), _text_of(item["content"]))
        for block in item["content"] if isinstance(item["content"], list) else ():
            if block["type"] == "tool_use":
                message.tool_calls.append(ToolCall(block["name"], block["input"], block["id"]))
            elif block["type"] == "tool_result":
                text, is_error = _text_of(block.get("content")), bool(block.get("is_error"))
                message.tool_results.append(ToolResult(block["tool_use_id"], text, is_error))
        yield message


def _chat_messages(body: Json) -> Iterator[Message]:
    for item in body["messages"]:
        text = _text_of(item.get("content"))
        if item["role"] == "tool":
            yield Message("user", tool_results=[ToolResult(item["tool_call_id"], text)])
            continue
        calls = [
            ToolCall(call["function"]["name"], _input_of(call["function"]["arguments"]), call["id"])
            for call in item.get("tool_calls") or ()
        ]
        yield Message(_role_of(item["role"]), text, calls)


def _responses_items(body: Json) -> list[Json]:
    items = body["input"]
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _responses_messages(body: Json) -> Iterator[Message]:
    yield Message("system", body.get("instructions") or "")
    for item in _responses_items(body):
        kind = item.get("type", "message")
        if kind in ("function_call", "custom_tool_call"):
            name = ".".join(filter(None, (item.get("namespace"), item["name"])))
            given = _input_of(item["arguments"]) if kind == "function_call" else item["input"]
            yield Message("assistant", tool_calls=[ToolCall(name, given, item["call_id"])])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            text = _text_of(item["output"])
            if item.get("call_id"):
                yield Message("user", tool_results=[ToolResult(item["call_id"], text)])
            else:
                yield Message("user", text)
        elif kind == "message":
            yield Message(_role_of(item["role"]), _text_of(item["content"]))
        elif kind == "agent_message":  # From one agent to another.
            sealed = [part.get("encrypted_content", "") for part in item["content"]]
            yield Message("user", "\n".join(filter(None, [_text_of(item["content"]), *sealed])))


_READERS = {
    "anthropic": _anthropic_messages,
    "chat": _chat_messages,
    "responses": _responses_messages,
}


def _tool_definitions(protocol: Protocol, body: Json) -> Iterator[tuple[str, Json]]:
    """Each tool's name and definition, with namespaces and Chat's wrapping opened."""
    definitions = list(body.get("tools") or ())
    if protocol == "responses":  # Tools may also be declared in the input.
        definitions += [tool for item in _responses_items(body) for tool in item.get("tools", ())]
    for definition in definitions:
        if definition.get("type") == "namespace":
            for tool in definition["tools"]:
                yield f"{definition['name']}.{tool['name']}", tool
        else:
            tool = definition.get("function", definition)
            yield tool.get("name") or tool["type"], tool


def normalise(protocol: Protocol, raw: bytes, headers: dict[str, str]) -> Request:
    arrived = time.monotonic()
    body = json.loads(raw)
    system: list[str] = []
    messages: list[Message] = []
    for message in _READERS[protocol](body):
        if message.role == "system" and not messages:
            system.append(message.text)
        elif message.role == "assistant" and messages and messages[-1].role == "assistant":
            messages[-1].text = "\n".join(filter(None, (messages[-1].text, message.text)))
            messages[-1].tool_calls += message.tool_calls
        else:
            messages.append(message)
    tools = {
        name: tool.get("input_schema") or tool.get("parameters") or tool
        for name, tool in _tool_definitions(protocol, body)
    }
    return Request(
        protocol=protocol,
        model=body["model"],
        system="\n".join(filter(None, system)),
        tools=tools,
        messages=messages,
        stream=bool(body.get("stream")),
        body=body,
        raw=raw,
        headers=headers,
        arrived=arrived,
    )


def pairing_error(request: Request) -> str | None:
    """What is wrong with the history's tool calls and results, if anything.

    Responses accepts a result anywhere after its call; the others want it straight after.
    """
    waiting: set[str] = set()
    for message in request.messages:
        for result in message.tool_results:
            if result.id not in waiting:
                return f"tool result {result.id} has no tool call waiting for it"
            waiting.remove(result.id)
        moved_on = message.text or message.role == "assistant"
        if waiting and moved_on and request.protocol != "responses":
            break
        waiting.update(call.id for call in message.tool_calls)
    return f"tool calls without a result: {', '.join(sorted(waiting))}" if waiting else None
