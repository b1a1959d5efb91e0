"""A scripted stand-in for a model API, on 127.0.0.1. Python 3.11, standard library only.

    def policy(request: Request) -> Reply:
        if request.turn == 0:
            return Reply(tool_calls=[ToolCall("Read", {"file_path": "a.txt"})])
        return Reply("done", delay=0.2)

    with ModelServer(policy) as server:
        ...  # point a client at server.url (OpenAI clients: server.url + "/v1")
        print(len(server.requests), server.peak_in_flight)

Routes: POST /v1/messages and /v1/messages/count_tokens (Anthropic), POST /v1/chat/completions
and /v1/responses (OpenAI), each streamed or not as the request asks, and GET /v1/models.

The policy runs on the server's one thread, a call at a time: it may keep state without locks,
and must not block (use Reply.delay). If it raises, the client gets a 400 and the exception is
raised again when the `with` block ends. A history whose tool calls and results do not pair up
is answered 400, as the real APIs do, and never reaches the policy.
"""

from .script import (
    HttpError,
    Json,
    Message,
    Policy,
    Protocol,
    Reply,
    Request,
    StopReason,
    StreamFault,
    ToolCall,
    ToolResult,
    Usage,
)
from .server import ModelServer

__all__ = [
    "HttpError",
    "Json",
    "Message",
    "ModelServer",
    "Policy",
    "Protocol",
    "Reply",
    "Request",
    "StopReason",
    "StreamFault",
    "ToolCall",
    "ToolResult",
    "Usage",
]
