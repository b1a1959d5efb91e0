//! The many ways in which providers end an answer, or word an error.

use super::stub::{Stub, anthropic, chat, sse};
use super::{lab, read_a};
use crate::support::*;

fn ask(protocol: Protocol, replies: impl IntoIterator<Item = Reply>) -> Run {
    lab(&Server::script(replies), protocol, "max_retries = 0\n").offline().ask("go")
}

#[test]
fn an_unknown_ending_fails_with_the_providers_words_and_request_id() {
    let half = || json!({"content": "half"});
    let response =
        |kind: &str, response: Value| sse(&[json!({"type": kind, "response": response})]);
    let native = json!({"delta": half(), "finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"});
    for (protocol, stream, words) in [
        (
            Protocol::Chat,
            chat(half(), "insufficient_system_resource"),
            "insufficient_system_resource",
        ),
        (Protocol::Chat, sse(&[json!({"choices": [native]})]), "MALFORMED_FUNCTION_CALL"),
        (
            Protocol::Chat,
            "event: error\ndata: {\"detail\": \"ran aground\"}\n\n".into(),
            "ran aground",
        ),
        (
            Protocol::Chat,
            sse(&[json!({"choices": [{"delta": half()}]})]) + "data: [DONE]\n\n",
            "ended before",
        ),
        (Protocol::Anthropic, anthropic("half", "novel_reason"), "novel_reason"),
        (
            Protocol::Anthropic,
            sse(&[json!({"type": "shutdown", "why": "moving house"})]),
            "moving house",
        ),
        (
            Protocol::Responses,
            response("response.completed", json!({"status": "cancelled"})),
            "cancelled",
        ),
        (Protocol::Responses, response("response.failed", json!({})), "`failed`"),
        (
            Protocol::Responses,
            response("response.incomplete", json!({"incomplete_details": {"reason": "odd"}})),
            "`odd`",
        ),
    ] {
        let run = ask(protocol, [Reply::sse(stream).header("x-request-id", "req_7")]).exits(1);
        assert_has(&run.stderr, words);
        assert_has(&run.stderr, "request req_7");
    }
    assert_has(
        ask(Protocol::Chat, [Reply::sse(chat(half(), "RECITATION"))]).exits(1).stderr,
        "RECITATION",
    );
    let cut = Reply::sse(chat(half(), "model_length"));
    assert_has(ask(Protocol::Chat, [cut, Reply::text(" more")]).success().stdout, "half more");
}

#[test]
fn vendors_own_shapes_of_an_answer_are_read() {
    let call = json!({"id": "c", "function": {"name": "TodoWrite", "arguments": "null"}});
    let parts = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "whole"}]);
    let cost = json!({"upstream_inference_cost": 0.5});
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "cost": 0.25, "is_byok": true, "cost_details": cost});
    let unended = sse(&[json!({"choices": [{"delta": {"content": parts}}], "usage": usage})]);
    let model = Server::script([
        Reply::sse(chat(json!({"reasoning_content": "", "tool_calls": [call]}), "tool_calls")),
        Reply::sse(unended + "data: [DONE]\n\n"),
    ]);
    let prices = "[models.'lab/small']\ninput_usd_per_mtok = 0\noutput_usd_per_mtok = 0";
    let run = lab(&model, Protocol::Chat, prices).offline().ask("go").success();

    assert_eq!(run.json()["result"], "whole");
    assert_eq!(run.json()["total_cost_usd"], 0.75);
    assert_eq!(run.receipt("main")["usage_estimated"], true, "the first answer had no counts");
    assert_lacks(&model.last().result().text, "not a valid JSON object");
    assert_eq!(model.last().body["messages"][2]["reasoning_content"], "");
}

#[test]
fn a_call_written_as_text_runs_and_thinking_stays_out_of_the_report() {
    for protocol in Protocol::ALL {
        let model = Server::script([
            Reply::text(
                "<think>hm</think>\n<tool_call>{\"name\": \"Read\", \"arguments\": {\"file_pa</tool_call>",
            ),
            Reply::text(
                "<tool_call>\n{\"name\": \"Read\", \"arguments\": {\"file_path\": \"a.txt\"}}\n</tool_call>",
            ),
            Reply::text("<think>it says alpha</think>\n\nalpha"),
        ]);
        let run = lab(&model, protocol, "").offline().run(&["-p", "go"]).success();
        assert_eq!(run.stdout.trim(), "alpha");
        let last = model.last();
        assert_has(&last.all_results()[0].text, "not a valid JSON object");
        assert_has(&last.all_results()[1].text, "1\talpha");
        assert_lacks(last.body.to_string(), "<think>");
    }
}

#[test]
fn a_call_that_the_provider_rejects_is_asked_for_again_and_a_policy_stop_is_not() {
    let error = |code: &str| json!({"error": {"code": code, "type": "invalid_request_error", "message": "Not so"}});
    let rejected = error("tool_use_failed");
    let replies = [
        Reply::error(400, "").body(rejected.to_string()),
        Reply::sse(sse(&[rejected])),
        read_a(),
        Reply::text("hi"),
    ];
    lab(&Server::script(replies), Protocol::Chat, "").offline().ask("go").success();

    let stopped = error("misalignment_policy_violation");
    for reply in [Reply::error(403, "").body(stopped.to_string()), Reply::sse(sse(&[stopped]))] {
        let run =
            lab(&Server::script([reply]), Protocol::Responses, "").offline().ask("go").exits(1);
        assert_has(&run.stderr, "safety checks stopped");
        assert_has(&run.stderr, "Not so");
    }
}

#[test]
fn the_words_of_the_provider_behind_a_gateway_are_shown() {
    let body = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "no such region"}}});
    let reply = Reply::error(400, "").body(body.to_string()).header("request-id", "req_9");
    assert_has(ask(Protocol::Chat, [reply]).exits(1).stderr, "no such region; request req_9");
}

#[test]
fn an_openrouter_keys_own_cap_is_a_limit_and_not_spent_credit() {
    let router = Stub::new(|request| match &*request.path {
        "/key" => {
            (200, json!({"data": {"limit_remaining": 0, "limit_reset": "monthly"}}).to_string())
        }
        _ => (402, json!({"error": {"message": "More credits are needed"}}).to_string()),
    });
    let project = Project::new();
    project.config(&format!("providers.openrouter.base_url = '{}'", router.url));
    let run = project.offline().env("OPENROUTER_API_KEY", KEY).env("CI", "1").ask("go").exits(1);
    assert_has(&run.stderr, "has reached its own limit (402: More credits are needed)");
}

#[test]
fn the_latest_count_holds_and_the_last_event_needs_no_blank_line() {
    let start =
        json!({"content": [{"type": "text", "text": "hi"}], "usage": {"input_tokens": 900}});
    let usage = json!({"input_tokens": 60, "output_tokens": 2});
    let stream = sse(&[
        json!({"type": "message_start", "message": start}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    let run = ask(Protocol::Anthropic, [Reply::sse(stream.trim_end())]).success();
    assert_eq!(run.json()["usage"]["input_tokens"], 60);
}
