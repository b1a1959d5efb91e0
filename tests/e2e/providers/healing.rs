//! A request that a provider refuses is changed, and the run goes on.

use super::{lab, read_a};
use crate::support::*;

fn warnings(run: &Run) -> String {
    run.receipt("main")["warnings"].to_string()
}

/// A model that reads `file` twice, and refuses with `words` each request that `is_refused`.
fn choosy(
    file: &'static str,
    status: u16,
    words: &'static str,
    is_refused: fn(&Request) -> bool,
) -> Server {
    Server::new(move |request| match request.turn {
        _ if is_refused(request) => Reply::error(status, words),
        0 | 1 => Reply::call("Read", json!({"file_path": file})).thinking("hm", "SIGNED"),
        _ => Reply::text("done"),
    })
}

fn holds(request: &Request, text: &str) -> bool {
    request.body.to_string().contains(text)
}

/// The start of a PNG file.
fn png(width: u32, height: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &width.to_be_bytes()[..], &height.to_be_bytes(), &[8; 9]]
        .concat()
}

#[test]
fn a_refused_parameter_is_left_out_once_and_for_all() {
    type Case = (Protocol, &'static str, fn(&Request) -> bool, &'static str);
    let cases: [Case; 7] = [
        (
            Protocol::Chat,
            "Unrecognized request argument: reasoning_effort",
            |it| holds(it, "reasoning_effort"),
            "`reasoning_effort` is not sent",
        ),
        (
            Protocol::Anthropic,
            "This model does not support the effort parameter",
            |it| holds(it, "output_config"),
            "`output_config` is not sent",
        ),
        (
            Protocol::Responses,
            "Unsupported parameter: 'reasoning.effort'",
            |it| it.body["reasoning"].is_object(),
            "`reasoning` is not sent",
        ),
        (
            Protocol::Chat,
            "stream_options: Extra inputs are not permitted",
            |it| holds(it, "stream_options"),
            "`stream_options`",
        ),
        (
            Protocol::Chat,
            "max_tokens must be at most 4096, got 8192",
            |it| it.body["max_tokens"] != 4096,
            "held to 4096",
        ),
        (
            Protocol::Chat,
            "Unsupported parameter: 'max_tokens'",
            |it| it.body["max_completion_tokens"].is_null(),
            "[]",
        ),
        (
            Protocol::Anthropic,
            "cache_control: Extra inputs are not permitted",
            |it| it.body["cache_control"].is_object(),
            "[]",
        ),
    ];
    for (protocol, words, is_refused, warning) in cases {
        let model = choosy("a.txt", 400, words, is_refused);
        let project = lab(&model, protocol, "");
        project.agent("deep", "---\ndescription: Thinks\neffort: high\n---\nThink.");
        let run = project.offline().args(&["--agent", "deep"]).ask("go").success();
        assert_eq!(model.requests().len(), 4, "{words}");
        assert_has(run.json()["agents"][0]["warnings"].to_string(), warning);
    }
}

#[test]
fn a_refused_image_is_replaced_by_a_note() {
    let has_image = |request: &Request| holds(request, "iVBOR");
    for (protocol, status, words, note) in [
        (Protocol::Chat, 400, "unknown variant `image_url`, expected `text`", "takes none"),
        (Protocol::Chat, 500, "image input is not supported", "takes none"),
        (Protocol::Anthropic, 400, "Could not process image", "refused it"),
        (Protocol::Responses, 400, "Bad request", "refused it"),
    ] {
        let model = choosy("a.png", status, words, has_image);
        let project = lab(&model, protocol, "[models.'lab/small']\nimages = true");
        let run = project.write("a.png", png(9, 9)).offline().ask("go").success();
        assert_eq!(model.requests().len(), 4, "{words}");
        assert_has(model.last().body.to_string(), note);
        assert_has(warnings(&run), words);
    }
}

#[test]
fn images_past_the_known_limits_are_never_sent() {
    let read = |name: String| json!({"file_path": name});
    let names = (0..25).map(|number| format!("{number}.png")).chain(["tall.png".into()]);
    let model = Server::script([Reply::calls("Read", names.map(read)), Reply::text("done")]);
    let project = Project::new();
    for number in 0..25 {
        project.write(format!("{number}.png"), png(2500, number + 1));
    }
    let run = project.write("tall.png", png(900, 8001)).deputize(&model).ask("go").success();
    assert_eq!(model.last().body.to_string().matches("iVBOR").count(), 20);
    assert_has(&model.last().results[0].text, "later images");
    assert_has(&model.last().results[25].text, "over 8000 pixels");
    assert_has(warnings(&run), "over 8000 pixels");
}

#[test]
fn thinking_that_is_no_longer_accepted_does_not_block_a_conversation() {
    for protocol in Protocol::ALL {
        let model = Server::new(|request| match request.turn {
            0 => Reply::text("one").thinking("hm", "STALE"),
            _ if holds(request, "STALE") => Reply::error(400, "Invalid `signature` in block"),
            1 => read_a().thinking("hm", "FRESH"),
            _ => Reply::text("two"),
        });
        let project = lab(&model, protocol, "");
        project.offline().ask("first").success();
        let run = project.offline().args(&["--continue"]).ask("second").success();
        assert_has(warnings(&run), "earlier thinking is not sent");
        assert!(holds(&model.last(), "FRESH"));
    }
}

#[test]
fn a_name_or_id_that_a_model_made_up_goes_back_in_a_form_that_is_accepted() {
    let odd = Reply::call("functions.Read<|channel|>", json!({})).call_id(&"x:".repeat(40));
    let model = Server::script([odd, Reply::text("done")]);
    lab(&model, Protocol::Chat, "").offline().ask("go").success();
    let call = &model.last().messages[1].calls[0];
    assert_eq!((&*call.name, call.id.len()), ("unknown_tool", 32));

    let is_long = |it: &Request| it.all_results().iter().any(|result| result.id.len() != 9);
    let model = choosy("a.txt", 400, "Tool call id was x but must have a length of 9", is_long);
    lab(&model, Protocol::Chat, "").offline().ask("go").success();
}

/// `--mcp-config` for a server with these tools.
fn server_with(project: &Project, tools: impl IntoIterator<Item = (String, Value)>) -> String {
    let tools: Vec<Value> = tools
        .into_iter()
        .map(|(name, schema)| json!({"name": name, "inputSchema": schema}))
        .collect();
    project.write("tools.json", json!({"tools": tools}).to_string());
    let script = r#"while read -r line; do
        id=${line#*\"id\":}; id=${id%%[,\}]*}
        case $line in
          *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
          *'"tools/list"'*) result=$(cat tools.json) ;;
          *) continue ;;
        esac
        printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
      done"#;
    json!({"mcpServers": {"db": {"command": "sh", "args": ["-c", script]}}}).to_string()
}

#[test]
fn one_tools_schema_does_not_end_a_run() {
    let odd = json!({"properties": {"x": {"type": "string", "oddKeyword": 1}}});
    let either = json!({"anyOf": [{"properties": {"ids": {"type": "array"}}}]});
    for (words, is_kept) in [
        ("Invalid schema for function 'mcp__db__odd'", false),
        ("tools.PLACE.custom.input_schema: is invalid", false),
        ("JSON schema conversion failed", true),
    ] {
        let model = Server::new(move |request| {
            let place = request.tools.iter().position(|name| name == "mcp__db__odd");
            match place {
                Some(place) if holds(request, "oddKeyword") => {
                    Reply::error(400, &words.replace("PLACE", &place.to_string()))
                }
                _ => Reply::text("done"),
            }
        });
        let project = lab(&model, Protocol::Anthropic, "");
        let config =
            server_with(&project, [("odd".into(), odd.clone()), ("odd2".into(), either.clone())]);
        let run = project.offline().args(&["--mcp-config", &config]).ask("go").success();
        assert_eq!(model.last().has_tool("mcp__db__odd"), is_kept, "{words}");
        assert!(model.last().has_tool("mcp__db__odd2") && model.last().has_tool("Read"));
        assert!(!holds(&model.requests()[0], "anyOf"));
        assert_has(warnings(&run), if is_kept { "simplified" } else { "mcp__db__odd is left out" });
    }
}

#[test]
fn chat_gets_128_tools_with_the_built_in_ones_among_them() {
    let model = Server::script([Reply::text("done")]);
    let project = lab(&model, Protocol::Chat, "");
    let config = server_with(&project, (0..130).map(|number| (format!("t{number}"), json!({}))));
    let run = project
        .offline()
        .env("ENABLE_TOOL_SEARCH", "false")
        .args(&["--mcp-config", &config])
        .ask("go")
        .success();
    assert_eq!(model.last().tools.len(), 128);
    assert!(model.last().has_tool("Agent"));
    assert_has(warnings(&run), "128 tools at most");
}

#[test]
fn a_gateway_is_spoken_to_in_the_protocol_that_it_has() {
    let model = choosy("a.txt", 404, "Not found", |it| it.protocol == Protocol::Responses);
    Project::new().offline().openai(&model).ask("go").success();
    assert_eq!((model.requests().len(), model.last().protocol), (4, Protocol::Chat));

    let words = "Function tools are not supported here. Please use /v1/responses instead.";
    let model = choosy("a.txt", 400, words, |it| it.protocol == Protocol::Chat);
    lab(&model, Protocol::Chat, "").offline().ask("go").success();
    assert_eq!((model.requests().len(), model.last().protocol), (4, Protocol::Responses));
}

#[test]
fn a_context_that_a_server_states_is_kept_to() {
    let words = "This model's maximum context length is 16000 tokens.";
    let model = choosy("a.txt", 400, words, |it| it.body["max_tokens"] != 4000);
    lab(&model, Protocol::Chat, "").offline().ask("go").success();
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_history_is_reshaped_as_a_chat_server_demands() {
    type Demand = (&'static str, fn(&Value) -> bool);
    let demands: [Demand; 3] = [
        ("Missing `reasoning_content` field", |sent| sent[2]["reasoning_content"] == ""),
        ("'messages[0].role' does not support 'system'", |sent| sent[0]["role"] == "user"),
        ("Unexpected role 'user' after role 'tool'", |sent| sent[4]["role"] == "assistant"),
    ];
    for (words, is_met) in demands {
        let model = Server::new(move |request| match request.turn {
            0 => read_a(),
            _ if is_met(&request.body["messages"]) => Reply::text("done"),
            _ => Reply::error(400, words),
        });
        // The note of the last turn is a user's message that follows a result.
        lab(&model, Protocol::Chat, "").offline().args(&["--max-turns", "2"]).ask("go");
        assert_eq!(model.requests().len(), 3, "{words}");
        assert!(is_met(&model.last().body["messages"]), "{words}");
    }
}
