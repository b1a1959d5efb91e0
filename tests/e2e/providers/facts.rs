//! What is known of a model: from the catalogue, from its provider, and from Ollama.

use super::stub::{Stub, chat};
use super::{lab, read_a};
use crate::support::*;

fn saved_facts(project: &Project) -> String {
    let files =
        std::fs::read_dir(project.path("~/.local/share/deputize/catalog")).into_iter().flatten();
    files.flatten().filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect()
}

#[test]
fn facts_are_fetched_behind_a_run_and_serve_the_next() {
    let small =
        json!({"limit": {"context": 90_000, "output": 20_000}, "cost": {"input": 1, "output": 2}});
    let catalog =
        Stub::new(move |_| (200, json!({"lab": {"models": {"small": small}}}).to_string()));
    let saved = Gate::default();
    let gate = saved.clone();
    let model = Server::new(move |request| match request.turn {
        0 => read_a().usage(0, 0),
        _ => Reply::text("done").usage(1_000_000, 0).after(&gate),
    });
    let project = lab(&model, Protocol::Chat, "");
    project.config(&format!(
        "model = 'lab/small'\ncatalog_url = '{}'\n{}",
        catalog.url,
        model.provider("lab", Protocol::Chat)
    ));

    let running = project.offline().spawn(&["-p", "go"]);
    wait_until("the facts are saved", || saved_facts(&project).contains("lab/small"));
    saved.open();
    running.wait().success();
    assert_eq!(model.requests()[0].body["max_tokens"], 8192, "the first request did not wait");

    let run = project.offline().ask("go").success();
    assert_eq!(model.requests()[2].body["max_tokens"], 20_000);
    assert!(run.json()["total_cost_usd"].as_f64().unwrap() >= 1.0);
    assert_eq!(catalog.at("").len(), 1, "once a day is enough");
}

#[test]
fn a_model_that_no_catalogue_has_is_known_from_its_providers_list() {
    let entry = json!({"id": "new", "context_length": 70_000, "top_provider": {"max_completion_tokens": 9000}, "pricing": {"prompt": "0.000002", "completion": "-1"}});
    let project = Project::new();
    let service = Stub::new(move |request| match &*request.path {
        "/models" => (200, json!({"data": [entry]}).to_string()),
        "/chat/completions" => {
            let call = json!({"id": "c", "function": {"name": "Bash", "arguments": "{\"command\": \"sleep 600\"}"}});
            (200, chat(json!({"tool_calls": [call]}), "tool_calls"))
        }
        _ => (500, String::new()),
    });
    project.config(&format!(
        "catalog_url = '{0}/down'\n[providers.lab]\nprotocol = 'chat'\nbase_url = '{0}'",
        service.url
    ));
    let running =
        project.offline().spawn(&["-p", "go", "--model", "lab/new", "--allowedTools", "Bash"]);
    wait_until("the facts are saved", || saved_facts(&project).contains("lab/new"));
    running.interrupt();
    assert_has(
        saved_facts(&project),
        "context_window = 70000, input_usd_per_mtok = 2.0, max_output_tokens = 9000 }",
    );
}

#[test]
fn ollama_is_told_its_context_and_forbidden_to_drop_a_prompt() {
    let ollama = Stub::new(|request| {
        let about = json!({"general.architecture": "qwen3", "qwen3.context_length": 20_000});
        let call = json!({"function": {"name": "Read", "arguments": {"file_path": "a.txt"}}});
        let message = match (&*request.path, request.body["messages"].as_array().map(Vec::len)) {
            ("/api/show", _) => {
                return (200, json!({"model_info": about, "capabilities": ["tools"]}).to_string());
            }
            ("/api/ps", _) => {
                return (
                    200,
                    json!({"models": [{"name": "qwen3:8b", "context_length": 4096}]}).to_string(),
                );
            }
            (_, Some(2)) => json!({"thinking": "hm", "tool_calls": [call]}),
            _ => json!({"content": "done"}),
        };
        let end =
            json!({"done": true, "done_reason": "stop", "prompt_eval_count": 50, "eval_count": 5});
        (200, format!("{}\n{end}\n", json!({"message": message})))
    });
    let project = Project::new();
    let program = project
        .write("a.txt", "alpha")
        .offline()
        .env("OLLAMA_HOST", ollama.url.trim_start_matches("http://"));
    let run = program.args(&["--model", "ollama/qwen3:8b"]).ask("go").success();

    assert_eq!(
        (&run.json()["result"], &run.json()["total_cost_usd"]),
        (&json!("done"), &json!(0.0))
    );
    assert_eq!(run.json()["usage"]["input_tokens"], 100);
    let last = ollama.at("/api/chat").pop().unwrap();
    assert_eq!(last.body["options"], json!({"num_ctx": 20_000, "num_predict": 5000}));
    assert_eq!((&last.body["truncate"], &last.body["shift"]), (&json!(false), &json!(false)));
    assert_eq!(last.body["messages"][2]["thinking"], "hm");
    assert_eq!(last.body["messages"][3]["tool_name"], "Read");
    assert!(!last.headers.contains_key("authorization"));
    assert_eq!(ollama.at("/api/show").len(), 1);
}

#[test]
fn a_context_that_ollama_has_no_memory_for_is_halved() {
    let ollama = Stub::new(|request| match request.body["options"]["num_ctx"].as_u64() {
        Some(..=16_384) => (
            200,
            json!({"message": {"content": "hi"}, "done": true, "done_reason": "stop"}).to_string(),
        ),
        _ => (500, json!({"error": "model requires more system memory"}).to_string()),
    });
    let project = Project::new();
    let program = project.offline().env("OLLAMA_HOST", &ollama.url);
    let run = program.args(&["--model", "ollama/big"]).ask("go").success();
    assert_has(run.receipt("main")["warnings"].to_string(), "only 16384 tokens");
}
