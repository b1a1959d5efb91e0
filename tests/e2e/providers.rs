//! The three wire protocols, prices, retries and the messages for a wrong setup.

mod answers;
mod chatgpt;
mod connecting;
mod facts;
mod healing;
mod stub;

use crate::support::*;

/// A project whose model, `lab/small`, is `model` spoken to over `protocol`.
fn lab(model: &Server, protocol: Protocol, more: &str) -> Project {
    let project = Project::new();
    project.config(&format!("model = \"lab/small\"\n{}{more}", model.provider("lab", protocol)));
    project.write("a.txt", "alpha\n");
    project
}

fn read_a() -> Reply {
    Reply::call("Read", json!({"file_path": "a.txt"}))
}

#[test]
fn a_subagent_reads_a_file_and_reports_on_every_protocol() {
    for protocol in Protocol::ALL {
        let model = Server::new(|request| match (request.asks("BRIEF"), request.turn) {
            (false, 0) => Reply::delegate("Explore", "BRIEF").usage(100, 10),
            (true, 0) => read_a().usage(7, 3).cached(20, 0),
            _ => Reply::text(&request.result().text).usage(1, 1),
        });
        let run = lab(&model, protocol, "").offline().ask("go").success();

        assert_has(run.json()["result"].as_str().unwrap(), "1\talpha");
        let usage = json!({"input_tokens": 8, "output_tokens": 4, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 0});
        assert_eq!(run.receipt("Explore")["usage"], usage, "{protocol:?}");
        assert_eq!(run.json()["usage"]["input_tokens"], 109);
        assert_eq!(run.json()["total_cost_usd"], Value::Null, "an unknown price is not 0");
        assert_eq!(model.connections(), 1, "{protocol:?} reuses its connection");
        for request in model.requests() {
            assert_eq!((request.protocol, &*request.model), (protocol, "small"));
            assert!(
                request.body.get("temperature").is_none()
                    && request.body.get("tool_choice").is_none()
            );
        }
    }
}

#[test]
fn thinking_goes_back_unchanged_and_each_request_extends_the_last() {
    for protocol in Protocol::ALL {
        let model = Server::script([
            read_a().thinking("let me look", "SIGNED"),
            read_a(),
            Reply::text("done"),
        ]);
        lab(&model, protocol, "").offline().ask("go").success();

        let requests = model.requests();
        let body = &requests[1].body;
        match protocol {
            Protocol::Anthropic => {
                let block =
                    json!({"type": "thinking", "thinking": "let me look", "signature": "SIGNED"});
                assert_eq!(body["messages"][1]["content"][0], block);
                assert_eq!(body["system"][0]["cache_control"]["type"], "ephemeral");
                assert_eq!(body["cache_control"]["type"], "ephemeral");
            }
            Protocol::Chat => {
                assert_eq!(body["messages"][2]["reasoning_details"][0]["data"], "SIGNED");
                assert_eq!(
                    body["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"],
                    "SIGNED"
                );
            }
            Protocol::Responses => {
                assert_eq!(body["input"][1]["encrypted_content"], "SIGNED");
                assert_eq!(body["store"], false);
            }
        }
        for pair in requests.windows(2) {
            let open_ended = pair[0].raw.strip_suffix(b"]}").unwrap();
            assert!(pair[1].raw.starts_with(open_ended), "{protocol:?} rewrote its prefix");
        }
    }
}

#[test]
fn a_long_history_is_sent_whole_and_as_a_new_process_would_send_it() {
    for protocol in Protocol::ALL {
        let model = Server::new(|request| match request.turn {
            turn @ ..30 => Reply::call("Read", json!({"file_path": format!("\"é{turn}")})),
            _ => Reply::text("done"),
        });
        let project = lab(&model, protocol, "");
        project.offline().ask("go").success();
        project.offline().args(&["--continue"]).ask("more").success();

        let requests = model.requests();
        assert_eq!((requests.len(), requests[30].all_results().len()), (32, 30));
        assert_eq!(requests[30].system, requests[0].system);
        for pair in requests.windows(2) {
            let open_ended = pair[0].raw.strip_suffix(b"]}").unwrap();
            assert!(pair[1].raw.starts_with(open_ended), "{protocol:?} rewrote its prefix");
        }
    }
}

#[test]
fn thinking_is_not_sent_to_another_model() {
    let model =
        Server::script([Reply::text("one").thinking("private", "SIGNED"), Reply::text("two")]);
    let project = Project::new();
    project.run(&model, &["-p", "first"]).success();
    project.run(&model, &["-p", "second", "--continue", "--model", "opus"]).success();
    assert_has(model.last().all_text(), "one");
    assert_lacks(model.last().body.to_string(), "SIGNED");
}

#[test]
fn passing_faults_are_retried_and_half_an_answer_never_runs() {
    for protocol in Protocol::ALL {
        let write = || Reply::call("Write", json!({"file_path": "half.txt", "content": "x"}));
        let faults = [write().cut(), write().stream_error(), write().stall(), Reply::overloaded()];
        let model = Server::script(faults.into_iter().chain([Reply::text("whole")]));
        let project = lab(&model, protocol, "stall_timeout = \"3s\"\n");
        let run = project.offline().args(&["--permission-mode", "acceptEdits"]).ask("go").success();

        assert_eq!(run.json()["result"], "whole");
        assert!(!project.exists("half.txt"));
        assert_eq!(run.stderr.matches("retrying in").count(), 4, "{}", run.stderr);
        assert!(model.requests().iter().all(|request| request.turn == 0));
    }
}

#[test]
fn a_stream_of_reasoning_that_just_closes_is_no_empty_success() {
    let reasoning = "data: {\"choices\":[{\"delta\":{\"reasoning\":\"hm\"}}]}\n\n";
    let model = Server::new(move |request| match (request.asks("BRIEF"), request.turn) {
        (false, 0) => Reply::delegate("Explore", "BRIEF"),
        (true, 0) => read_a(),
        (true, _) => Reply::sse(reasoning),
        (false, _) => Reply::text(&request.result().text),
    });
    let run = lab(&model, Protocol::Chat, "max_retries = 1\n").offline().ask("go").success();
    assert_eq!(run.receipt("Explore")["status"], "failed");
    assert_has(run.json()["result"].as_str().unwrap(), "ended before its answer did");
}

#[test]
fn servers_that_reuse_or_omit_call_ids_and_indexes_still_work() {
    let call = |id: &str, path: &str| {
        let call = json!({"index": 0, "id": id, "function": {"name": "Read", "arguments": json!({"file_path": path}).to_string()}});
        format!(
            ": keep-alive\n\ndata: {}\n\n",
            json!({"choices": [{"delta": {"tool_calls": [call]}}]})
        )
    };
    let end = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
    let model = Server::script([
        Reply::sse(call("c0", "a.txt") + &call("c1", "b.txt") + end),
        Reply::sse(call("c0", "b.txt") + end),
        Reply::sse(call("", "a.txt") + end),
        Reply::text("done"),
    ]);
    let project = lab(&model, Protocol::Chat, "");
    project.write("b.txt", "beta\n").offline().ask("go").success();
    let last = model.last();
    let texts: Vec<&str> = last.all_results().iter().map(|result| result.text.trim()).collect();
    assert_eq!(texts, ["1\talpha", "1\tbeta", "1\tbeta", "1\talpha"]);
}

#[test]
fn malformed_arguments_get_an_error_and_a_history_that_servers_accept() {
    for protocol in Protocol::ALL {
        let model = Server::script([
            Reply::raw_call("Read", "{\"file_path\": \"a.t"),
            Reply::text("sorry"),
        ]);
        lab(&model, protocol, "").offline().ask("go").success();
        let last = model.last();
        assert_has(&last.result().text, "not a valid JSON object");
        assert_eq!(last.messages[1].calls[0].arguments, "{}");
    }
}

#[test]
fn a_refusal_fails_the_run_and_runs_nothing() {
    for protocol in Protocol::ALL {
        let model = Server::script([read_a().stop(Stop::Refusal)]);
        let run = lab(&model, protocol, "").offline().ask("go").exits(1);
        assert_has(&run.stderr, "declined to answer");
        assert_eq!(run.receipt("main")["tool_calls"], 0);
    }
}

#[test]
fn cost_comes_from_the_data_file_unless_the_config_says_otherwise() {
    let cost = |config: &str| {
        let model = Server::script([Reply::text("hi")
            .usage(1_000_000, 100_000)
            .cached(1_000_000, 1_000_000)]);
        Project::new().config(config).deputize(&model).ask("go").success().json()["total_cost_usd"]
            .as_f64()
            .unwrap()
    };
    assert!((cost("") - (2.0 + 1.0 + 0.1 + 2.5)).abs() < 1e-9);
    assert!(
        (cost("[models.\"anthropic/claude-sonnet-5-5\"]\noutput_usd_per_mtok = 20") - 6.6).abs()
            < 1e-9
    );
}

#[test]
fn each_provider_is_set_up_by_its_own_variables() {
    let model = Server::new(|_| Reply::text("hi"));
    let project = Project::new();
    let offline = || project.offline();

    offline()
        .env("ANTHROPIC_BASE_URL", &model.url)
        .env("ANTHROPIC_AUTH_TOKEN", KEY)
        .ask("go")
        .success();
    assert_eq!(model.last().header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(model.last().header("x-api-key"), None);

    offline().openai(&model).ask("go").success();
    assert_eq!(model.last().protocol, Protocol::Responses);
    offline().openai(&model).args(&["--model", "gpt-5.5"]).ask("go").success();
    assert_eq!(model.last().protocol, Protocol::Chat);
    assert!(model.last().body["max_completion_tokens"].is_u64());

    for (name, variable) in [("gemini", "GEMINI_API_KEY"), ("openrouter", "OPENROUTER_API_KEY")] {
        project.config(&format!("providers.{name}.base_url = \"{}/v1\"", model.url));
        let run = offline().env(variable, KEY).ask("go").success();
        assert!(run.receipt("main")["model"].as_str().unwrap().starts_with(name));
        assert_eq!(model.last().header("authorization"), Some(&*format!("Bearer {KEY}")));
    }
}

#[test]
fn a_wrong_setup_gets_one_message_with_the_fix() {
    let project = Project::new();
    let one_error = |run: Run, code: i32, parts: &[&str]| {
        let run = run.exits(code);
        assert_eq!(
            run.stderr.lines().filter(|line| line.starts_with("error:")).count(),
            1,
            "{}",
            run.stderr
        );
        parts.iter().for_each(|part| assert_has(&run.stderr, part));
        assert_eq!(run.json()["is_error"], true);
    };

    one_error(
        project.offline().ask("go"),
        2,
        &["ANTHROPIC_API_KEY", "deputize login", "--model local", "ollama"],
    );
    one_error(project.offline().args(&["--model", "gpt-5"]).ask("go"), 2, &["OPENAI_API_KEY"]);
    one_error(
        project.offline().args(&["--model", "nope/x"]).ask("go"),
        2,
        &["no provider `nope`", "[providers.nope]"],
    );
    let model = Server::script([Reply::error(401, &format!("invalid key {KEY}"))]);
    let run = project.deputize(&model).ask("go");
    assert_lacks(format!("{}{}", run.stdout, run.stderr), KEY);
    one_error(run, 1, &["did not accept the key", "ANTHROPIC_API_KEY"]);
    let model = Server::script([Reply::error(404, "model: nope")]);
    one_error(project.deputize(&model).ask("go"), 1, &["Check the model's name"]);
    for (reply, said) in [
        (Reply::error(429, "insufficient_quota"), "no credit left"),
        (Reply::rate_limited(86_400), "has reached a usage limit"),
    ] {
        let model = Server::script([reply]);
        let run = project.deputize(&model).ask("go").exits(1);
        assert_has(&run.stderr, "Paused: ");
        assert_has(&run.stderr, said);
    }

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let unreachable = project
        .offline()
        .env("ANTHROPIC_API_KEY", KEY)
        .env("ANTHROPIC_BASE_URL", format!("http://{closed}"));
    one_error(unreachable.ask("go"), 1, &["cannot reach anthropic", &closed.to_string()]);

    project.config("\u{feff}model = \"sonnet\"\r\n\r\n[limits]\r\nmax_paralel = 3\r\n");
    one_error(project.offline().ask("go"), 2, &["config.toml:4", "max_paralel", "max_parallel"]);
}

#[test]
fn nonsense_from_a_server_fails_cleanly() {
    let streams = [
        "data: [1,2]\n\ndata: \"x\"\n\ndata: null\n\n",
        "data: {not json\n\n",
        "data: {\"type\":\"content_block_start\",\"index\":-1,\"content_block\":7}\n\ndata: {\"type\":\"message_stop\"}\n\n",
        "data: {\"choices\":[{\"delta\":{\"tool_calls\":[3],\"reasoning_details\":[1,1]}}],\"usage\":{\"prompt_tokens\":-1}}\n\n",
        "data: {\"type\":\"response.output_item.done\"}\n\ndata: {\"type\":\"error\"}\n\n",
    ];
    for protocol in Protocol::ALL {
        for stream in streams {
            let model = Server::script([Reply::sse(stream)]);
            let run = lab(&model, protocol, "max_retries = 0\n").offline().ask("go").exits(1);
            assert_lacks(&run.stderr, "panic");
        }
    }
}

#[test]
fn a_model_on_this_machine_is_not_reached_through_a_proxy() {
    let (model, proxy) = (Server::script([Reply::text("direct")]), Server::script([]));
    let project = Project::new();
    let program = project.deputize(&model).env("HTTP_PROXY", &proxy.url);
    assert_has(program.run(&["-p", "go"]).success().stdout, "direct");
    assert_eq!(proxy.connections(), 0);
}
