//! Writes a reply in each protocol.

use serde_json::{Value, json};

use super::{Protocol, Reply, Request, Stop};

const BYTES_PER_TOKEN: usize = 4;

/// An answer's events: those with its content, and those that end it.
pub fn stream(request: &Request, reply: &Reply) -> (String, String) {
    let written = reply.text.len() + reply.calls.iter().map(|it| it.arguments.len()).sum::<usize>();
    let estimate = |bytes: usize| (bytes / BYTES_PER_TOKEN).max(1) as u64;
    let usage = reply.usage.unwrap_or((estimate(request.raw.len()), estimate(written)));
    match request.protocol {
        Protocol::Anthropic => anthropic(request, reply, usage),
        Protocol::Chat => chat(request, reply, usage),
        Protocol::Responses => responses(request, reply, usage),
    }
}

/// The body of an HTTP error.
pub fn error(protocol: Protocol, status: u16, message: &str, code: Option<&str>) -> Value {
    let is_anthropic = protocol == Protocol::Anthropic;
    let kind = match status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        529 if is_anthropic => "overloaded_error",
        500.. if is_anthropic => "api_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    if is_anthropic {
        json!({"type": "error", "error": {"type": kind, "message": message}})
    } else {
        json!({"error": {"type": kind, "message": message, "param": null, "code": code}})
    }
}

/// An error in the middle of a stream.
pub fn error_event(protocol: Protocol) -> String {
    let body = error(protocol, 529, "Overloaded", Some("server_error"));
    if protocol == Protocol::Chat { data(&body) } else { event("error", body) }
}

fn data(value: &Value) -> String {
    format!("data: {value}\n\n")
}

fn event(kind: &str, fields: Value) -> String {
    format!("event: {kind}\n{}", data(&with(&json!({"type": kind}), fields)))
}

/// `base` with `fields` added or replaced.
fn with(base: &Value, fields: Value) -> Value {
    let mut both = base.clone();
    both.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    both
}

/// `text` in two pieces, so that a client has to join them.
fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|piece| !piece.is_empty())
}

fn anthropic(request: &Request, reply: &Reply, (input, output): (u64, u64)) -> (String, String) {
    let deltas = |kind: &str, key: &str, text| -> Vec<Value> {
        halves(text).map(|piece| json!({"type": kind, key: piece})).collect()
    };
    let mut blocks = Vec::new();
    if let Some((text, signature)) = &reply.thinking {
        let mut deltas = deltas("thinking_delta", "thinking", text);
        deltas.push(json!({"type": "signature_delta", "signature": signature}));
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
    }
    if !reply.text.is_empty() {
        blocks
            .push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", &reply.text)));
    }
    for call in &reply.calls {
        let block = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
        blocks.push((block, deltas("input_json_delta", "partial_json", &call.arguments)));
    }

    let usage = json!({
        "input_tokens": input, "output_tokens": 1,
        "cache_read_input_tokens": reply.cached.0, "cache_creation_input_tokens": reply.cached.1,
    });
    let message = json!({
        "id": format!("msg_{}", uuid::Uuid::new_v4().simple()),
        "type": "message", "role": "assistant", "model": request.model,
        "content": [], "stop_reason": null, "usage": usage,
    });
    let mut content =
        event("message_start", json!({"message": message})) + &event("ping", json!({}));
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        content += &event("content_block_start", json!({"index": index, "content_block": block}));
        for delta in deltas {
            content += &event("content_block_delta", json!({"index": index, "delta": delta}));
        }
        content += &event("content_block_stop", json!({"index": index}));
    }
    let stop = match reply.stop {
        Stop::Done if reply.calls.is_empty() => "end_turn",
        Stop::Done => "tool_use",
        Stop::MaxTokens => "max_tokens",
        Stop::Refusal => "refusal",
    };
    let usage = with(&usage, json!({"output_tokens": output}));
    let end = event("message_delta", json!({"delta": {"stop_reason": stop}, "usage": usage}));
    (content, end + &event("message_stop", json!({})))
}

fn chat(request: &Request, reply: &Reply, (input, output): (u64, u64)) -> (String, String) {
    let base =
        json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": request.model});
    let chunk = |delta: Value, finish: Option<&str>| {
        data(&with(
            &base,
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}),
        ))
    };
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    if let Some((text, signature)) = &reply.thinking {
        deltas.extend(halves(text).map(|piece| json!({"reasoning_content": piece})));
        // OpenRouter's form.
        let detail = json!({"type": "reasoning.encrypted", "data": signature, "index": 0});
        deltas.push(json!({"reasoning_details": [detail]}));
    }
    deltas.extend(halves(&reply.text).map(|piece| json!({"content": piece})));
    for (index, call) in reply.calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": ""});
        let mut start =
            json!({"index": index, "id": call.id, "type": "function", "function": function});
        if let (0, Some((_, signature))) = (index, &reply.thinking) {
            // Gemini's form.
            start["extra_content"] = json!({"google": {"thought_signature": signature}});
        }
        let more = |piece| json!({"index": index, "function": {"arguments": piece}});
        let parts = [start].into_iter().chain(halves(&call.arguments).map(more));
        deltas.extend(parts.map(|part| json!({"tool_calls": [part]})));
    }
    let finish = match reply.stop {
        Stop::Done if reply.calls.is_empty() => "stop",
        Stop::Done => "tool_calls",
        Stop::MaxTokens => "length",
        Stop::Refusal => "content_filter",
    };
    let mut end = chunk(json!({}), Some(finish));
    if request.body["stream_options"]["include_usage"] == true {
        let input = input + reply.cached.0 + reply.cached.1;
        let usage = json!({
            "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
            "prompt_tokens_details": cache_details(reply),
        });
        end += &data(&with(&base, json!({"choices": [], "usage": usage})));
    }
    (deltas.into_iter().map(|delta| chunk(delta, None)).collect(), end + "data: [DONE]\n\n")
}

fn cache_details(reply: &Reply) -> Value {
    json!({"cached_tokens": reply.cached.0, "cache_write_tokens": reply.cached.1})
}

fn responses(request: &Request, reply: &Reply, (input, output): (u64, u64)) -> (String, String) {
    // Each whole item, what it lacks at its start, and the kind and text of its deltas.
    let mut items = Vec::new();
    if let Some((text, signature)) = &reply.thinking {
        let summary = json!([{"type": "summary_text", "text": text}]);
        let item = json!({"type": "reasoning", "summary": summary, "encrypted_content": signature});
        let unwritten = json!({"summary": [], "encrypted_content": null});
        items.push((item, unwritten, "reasoning_summary_text", text));
    }
    if !reply.text.is_empty() {
        let content = json!([{"type": "output_text", "text": reply.text, "annotations": []}]);
        let item = json!({"type": "message", "role": "assistant", "content": content});
        items.push((item, json!({"content": []}), "output_text", &reply.text));
    }
    for call in &reply.calls {
        let mut item = json!({
            "type": "function_call", "call_id": call.id, "name": call.name,
            "arguments": call.arguments,
        });
        if let Some((namespace, name)) = call.name.split_once('.') {
            item = with(&item, json!({"namespace": namespace, "name": name}));
        }
        items.push((item, json!({"arguments": ""}), "function_call_arguments", &call.arguments));
    }

    let response = json!({
        "id": "resp_1", "object": "response", "model": request.model, "status": "in_progress",
        "output": [],
    });
    let (mut content, mut done) =
        (event("response.created", json!({"response": response})), vec![]);
    for (index, (item, unwritten, kind, text)) in items.into_iter().enumerate() {
        let id = format!("item_{}_{index}", request.turn);
        let item = with(&item, json!({"id": id, "status": "completed"}));
        let start = with(&with(&item, unwritten), json!({"status": "in_progress"}));
        content +=
            &event("response.output_item.added", json!({"output_index": index, "item": start}));
        for piece in halves(text) {
            let delta = json!({"item_id": id, "output_index": index, "delta": piece});
            content += &event(&format!("response.{kind}.delta"), delta);
        }
        content +=
            &event("response.output_item.done", json!({"output_index": index, "item": item}));
        done.push(item);
    }
    let (status, details) = match reply.stop {
        Stop::Done => ("completed", Value::Null),
        Stop::MaxTokens => ("incomplete", json!({"reason": "max_output_tokens"})),
        Stop::Refusal => ("incomplete", json!({"reason": "content_filter"})),
    };
    let input = input + reply.cached.0 + reply.cached.1;
    let usage = json!({
        "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
        "input_tokens_details": cache_details(reply),
    });
    let end =
        json!({"status": status, "incomplete_details": details, "output": done, "usage": usage});
    (content, event(&format!("response.{status}"), json!({"response": with(&response, end)})))
}
