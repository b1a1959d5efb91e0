//! `deputize mcp`, driven as a client would.

use crate::permissions::write;
use crate::support::*;

struct Client {
    program: Running,
    last_id: u64,
}

impl Client {
    fn start(project: &Project, model: &Server, flags: &[&str]) -> Self {
        let program = project.deputize(model).open_stdin().args(&["mcp"]).spawn(flags);
        let mut client = Self { program, last_id: 0 };
        let us = json!({"name": "test", "version": "1"});
        let greeting =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us});
        assert_eq!(client.ask("initialize", greeting)["serverInfo"]["name"], "deputize");
        client.notify("notifications/initialized", json!({}));
        client
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.program
            .send(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = json!({"progressToken": self.last_id});
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.program.send(&request.to_string());
        self.last_id
    }

    fn received(&self) -> Vec<Value> {
        let text = self.program.stdout();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| line.parse().expect("only JSON on stdout")).collect()
    }

    fn result(&self, id: u64) -> Value {
        let reply = || self.received().into_iter().find(|message| message["id"] == id);
        wait_until("the server answers", || reply().is_some());
        reply().unwrap()["result"].take()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    fn begin(&mut self, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": "Agent", "arguments": arguments}))
    }

    fn delegate(&mut self, arguments: Value) -> Value {
        let id = self.begin(arguments);
        self.result(id)
    }

    fn progress(&self, id: u64) -> String {
        let own = self.received().into_iter().filter(|it| it["params"]["progressToken"] == id);
        own.map(|it| it["params"]["message"].to_string()).collect()
    }
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[test]
fn calls_run_side_by_side_each_with_its_progress_and_receipt() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 if request.asks("first-job") => write("one").when(|requests| requests.len() >= 2),
        0 => write("two"),
        _ => Reply::text("written"),
    });
    let mut client = Client::start(&project, &model, &["--permission-mode", "acceptEdits"]);
    let ids = ["first-job", "second-job"].map(|job| client.begin(json!({"prompt": job})));
    for (id, own, other) in [(ids[0], "one", "two"), (ids[1], "two", "one")] {
        let result = client.result(id);
        let receipt = &result["structuredContent"];
        assert!(result["isError"] == false && text(&result).starts_with("written\n\nagent_id: "));
        assert_eq!(
            (&receipt["files_changed"], &receipt["trigger"]),
            (&json!([own]), &json!("auto"))
        );
        assert_has(client.progress(id), &format!("general-purpose: Write {own}"));
        assert_lacks(client.progress(id), &format!("Write {other}"));
    }
    client.program.wait().success();
}

#[test]
fn a_strict_agent_is_offered_only_if_the_user_names_it() {
    let project = Project::new();
    project.agent("shy", "---\ndescription: Keeps quiet\ninvocation: strict\n---\nGo.");
    let model = Server::new(|_| Reply::text("here"));
    for (flags, is_offered) in [(&[][..], false), (&["--agent", "shy"], true)] {
        let mut client = Client::start(&project, &model, flags);
        let tools = client.ask("tools/list", json!({}))["tools"].take();
        assert_eq!(tools[0]["inputSchema"]["required"], json!(["prompt"]));
        assert_has(tools.to_string(), "Code-reviewer");
        assert_eq!(tools.to_string().contains("Keeps quiet"), is_offered);
        let result = client.delegate(json!({"prompt": "go", "subagent_type": "shy"}));
        assert_eq!(result["isError"], !is_offered);
    }
}

#[test]
fn agents_that_do_not_fit_the_listing_can_be_searched_for() {
    let (project, model) = (Project::new(), Server::script([]));
    for number in 0..600 {
        let text = format!("---\ndescription: Knows topic{number}x\n---\nGo.");
        project.agent(&format!("specialist-{number}"), &text);
    }
    let mut client = Client::start(&project, &model, &[]);
    assert_eq!(client.ask("tools/list", json!({}))["tools"][1]["name"], "AgentSearch");
    let search = json!({"name": "AgentSearch", "arguments": {"query": "topic599x"}});
    assert_has(text(&client.ask("tools/call", search)), "specialist-599");
}

#[test]
fn a_wrong_call_is_an_error_result_and_the_server_goes_on() {
    let (project, model) = (Project::new(), Server::script([Reply::error(400, "no credit")]));
    let mut client = Client::start(&project, &model, &[]);
    for (arguments, wanted) in [
        (json!({"task": "go"}), "`prompt`"),
        (json!({"prompt": " "}), "empty"),
        (json!({"prompt": "go", "isolation": "box"}), "`worktree`"),
        (json!({"prompt": "go", "subagent_type": "Explor"}), "Explore"),
        (json!({"prompt": "go"}), "no credit"),
    ] {
        let result = client.delegate(arguments);
        assert_eq!(result["isError"], true);
        assert_has(text(&result), wanted);
    }
}

#[test]
fn a_caller_has_no_more_rights_than_the_flags_give() {
    let (project, model) = (Project::new(), Server::script([write("a"), Reply::text("done")]));
    let mut client = Client::start(&project, &model, &[]);
    let result = client.delegate(json!({"prompt": "go", "check": "touch b"}));
    assert_eq!(result["structuredContent"]["status"], "check_failed");
    assert!(!project.exists("a") && !project.exists("b"));
}

#[test]
fn a_cancelled_call_stops_and_a_client_that_leaves_loses_no_work() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 if request.asks("isolated-job") => write("kept"),
        _ => Reply::never(),
    });
    let mut client = Client::start(&project, &model, &[]);
    let id = client.begin(json!({"prompt": "endless-job"}));
    model.wait_for(|requests| requests.len() == 1);
    client.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until("the request is dropped", || model.in_flight() == 0);

    client.begin(json!({"prompt": "isolated-job", "description": "job", "isolation": "worktree"}));
    model.wait_for(|requests| requests.len() == 3);
    client.program.wait().success();
    assert_eq!(project.git(&["show", "agent/job:kept"]), "new");
}

#[test]
#[ignore = "needs Python's `mcp` package, in the interpreter that DEPUTIZE_MCP_PYTHON names"]
fn the_official_python_client() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("echo hello"),
        _ => Reply::text(&request.result().text),
    });
    let mut python = project.command(std::env::var("DEPUTIZE_MCP_PYTHON").unwrap());
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_client.py"));
    python.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", KEY);
    assert!(python.arg(crate::support::program()).status().unwrap().success());
}

fn hooks(event: &str, matcher: &str, handler: Value) -> String {
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [handler]}]}}).to_string()
}

#[test]
fn ask_rules_and_hooks_bind_a_caller() {
    let guard = |command: &str| {
        hooks("PreToolUse", "Task", json!({"command": command, "if": "Agent(deployer)"}))
    };
    for (settings, wanted) in [
        (json!({"permissions": {"ask": ["Agent(deployer)"]}}).to_string(), "the ask rule"),
        (
            guard("grep -q '\"subagent_type\":\"deployer\"' && echo not today >&2; exit 2"),
            "not today",
        ),
        (guard(r#"echo '{"hookSpecificOutput": {"permissionDecision": "ask"}}'"#), "a hook asks"),
        (guard(r#"echo '{"continue": false, "stopReason": "frozen"}'"#), "frozen"),
    ] {
        let (project, model) = (Project::new(), Server::script([Reply::text("looked")]));
        project.agent("deployer", "---\ndescription: Deploys\n---\nGo.");
        project.write("~/.claude/settings.json", settings);
        let mut client =
            Client::start(&project, &model, &["--permission-mode", "bypassPermissions"]);
        let result = client.delegate(json!({"prompt": "go", "subagent_type": "Deployer"}));
        assert_eq!(result["isError"], true);
        assert_has(text(&result), wanted);
        assert_eq!(client.delegate(json!({"prompt": "go"}))["isError"], false);
    }
}

#[test]
fn hooks_can_rewrite_a_callers_task_and_its_result() {
    let says = |output: Value| json!([{"hooks": [{"command": format!("echo '{}'", json!({"hookSpecificOutput": output}))}]}]);
    let before = says(json!({"updatedInput": {"prompt": "the other job"}}));
    let after = says(json!({"updatedToolOutput": "redacted"}));
    let (project, model) = (Project::new(), Server::script([Reply::text("private")]));
    let settings = json!({"hooks": {"PreToolUse": before, "PostToolUse": after}});
    project.write("~/.claude/settings.json", settings.to_string());
    let result = Client::start(&project, &model, &[]).delegate(json!({"prompt": "go"}));
    assert!(model.last().asks("the other job") && text(&result).starts_with("redacted"));
}

#[test]
fn a_hook_that_stops_one_call_leaves_the_others_running() {
    let project = Project::new();
    let halt = json!({"command": r#"echo '{"continue": false, "stopReason": "no writing"}'"#});
    project.write("~/.claude/settings.json", hooks("PreToolUse", "Write", halt));
    let gate = Gate::default();
    let held = gate.clone();
    let model = Server::new(move |request| match request.turn {
        0 if request.asks("writing-job") => write("a"),
        0 if request.asks("slow-job") => Reply::bash("ls").after(&held),
        _ => Reply::text("done"),
    });
    let mut client = Client::start(&project, &model, &[]);
    let slow = client.begin(json!({"prompt": "slow-job"}));
    assert_has(text(&client.delegate(json!({"prompt": "writing-job"}))), "no writing");
    gate.open();
    assert_eq!(client.result(slow)["isError"], false);
    assert_eq!(client.delegate(json!({"prompt": "later-job"}))["isError"], false);
}

#[test]
fn a_wait_is_progress_and_a_pause_says_when_to_call_again() {
    let project = Project::new();
    let model = Server::new(|_| Reply::rate_limited(3600));
    let mut client = Client::start(&project, &model, &[]);
    let id = client.begin(json!({"prompt": "go"}));
    wait_until("the wait is told", || client.progress(id).contains("waiting for anthropic until"));

    let mut client = Client::start(&project, &model, &["--max-wait", "1m"]);
    let result = client.delegate(json!({"prompt": "go"}));
    assert_eq!(result["isError"], true);
    assert_has(text(&result), "Rate limit reached");
    assert_has(text(&result), result["structuredContent"]["resume_at"].as_str().unwrap());
}
