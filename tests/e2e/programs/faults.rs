//! Programs that are missing, old, signed out or unruly, played by shell scripts.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Puts a script in the user's `bin`, and gives a `PATH` that has it.
pub fn install(project: &Project, name: &str, script: &str) -> String {
    let file = format!("~/bin/{name}");
    project.write(&file, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.path(file), PermissionsExt::from_mode(0o755)).unwrap();
    format!("{}:/usr/bin:/bin", project.path("~/bin").display())
}

fn prints(message: Value) -> String {
    format!("printf '%s\\n' '{message}'")
}

/// A command with which Claude Code's stand-in ends its turn.
pub fn claude_says(text: &str) -> String {
    let message = json!({"id": text, "content": [{"type": "text", "text": text}]});
    let answer = prints(json!({"type": "assistant", "message": message}));
    format!("{answer}; {}", prints(json!({"type": "result", "is_error": false, "result": text})))
}

/// Commands with which it calls a lent tool, and adds the result to `~/results`.
fn claude_calls(name: &str, input: Value) -> String {
    let params = json!({"name": name, "arguments": input, "_meta": {"claudecode/toolUseId": name}});
    let message = json!({"id": 1, "method": "tools/call", "params": params});
    let request = json!({"subtype": "mcp_message", "message": message});
    let call = prints(json!({"type": "control_request", "request_id": "1", "request": request}));
    format!("{call}; read -r result; echo \"$result\" >> ~/results")
}

fn with_program(project: &Project, name: &str, script: &str) -> Deputize {
    project.offline().env("PATH", install(project, name, script))
}

#[test]
fn a_program_that_cannot_work_is_named_with_the_fix() {
    let project = Project::new();
    let missing = project.offline().env("PATH", ".").run(&["-p", "go", "--model", "codex/big"]);
    assert_has(missing.exits(2).stderr, "codex needs the program `codex`, which was not found");

    let signed_out = json!({"type": "result", "is_error": true, "result": "Not logged in"});
    let with_own_tool = json!({"type": "system", "subtype": "init", "tools": ["Bash"]});
    for (script, expected) in [
        ("echo 'unknown option --tools' >&2".into(), ["unknown option --tools", "claude update"]),
        ("echo Welcome".into(), ["did not answer as expected (Welcome)", "claude update"]),
        (prints(signed_out), ["is not signed in", "claude auth login"]),
        (prints(with_own_tool), ["\"Bash\" stays on", "claude update"]),
    ] {
        let deputize = with_program(&project, "claude", &script);
        let run = deputize.run(&["-p", "go", "--model", "claude-code"]).exits(1);
        expected.iter().for_each(|part| assert_has(&run.stderr, part));
    }
}

/// A script that answers JSON-RPC requests with `results`, in order.
fn answering(results: impl IntoIterator<Item = Value>) -> String {
    let answer = |(result, id): (Value, u32)| {
        let answer = prints(json!({"id": id, "result": result}));
        format!("while read -r line; do case $line in *'\"id\"'*) break; esac; done; {answer}\n")
    };
    results.into_iter().zip(1..).map(answer).collect()
}

#[test]
fn a_program_whose_own_tools_stay_on_gets_no_prompt() {
    let modes = json!({"configOptions": [{"category": "mode", "currentValue": "build"}]});
    let opencode = answering([json!({"protocolVersion": 1}), modes]);
    let codex = answering([json!({}), json!({}), json!({}), json!({"thread": {"id": "1"}})]);
    for (name, script) in [("opencode", opencode), ("codex", codex)] {
        let project = Project::new();
        let deputize =
            with_program(&project, name, &format!("{script}read -r _ && touch ~/prompted"));
        let run = deputize.run(&["-p", "go", "--model", name]).exits(1);
        assert_has(run.stderr, &format!("{name} cannot be used"));
        assert!(!project.exists("~/prompted"));
    }
}

#[test]
fn a_program_gets_our_key_and_its_address_only_if_the_user_says_so() {
    let (project, model) = (Project::new(), Server::script([]));
    let path = install(&project, "claude", &format!("env > ~/seen; {}", claude_says("done")));
    let run =
        || project.deputize(&model).env("PATH", &path).run(&["-p", "go", "--model=claude-code"]);
    run().success();
    assert_lacks(project.read("~/seen"), "ANTHROPIC");
    project.config("providers.claude-code.api_key_env = 'ANTHROPIC_API_KEY'");
    run().success();
    assert_has(project.read("~/seen"), KEY);
    assert_has(project.read("~/seen"), &model.url);
    assert_eq!(project.sh("find ~ -name system.md"), "", "its folder is removed");
}

#[test]
fn even_an_unconfined_agent_keeps_off_its_programs_sign_in() {
    let project = Project::new();
    project.write("~/.claude/.credentials.json", "SIGN-IN");
    let read = claude_calls("Read", json!({"file_path": "~/.claude/.credentials.json"}));
    let cat = claude_calls("Bash", json!({"command": "cat ~/.claude/.credentials.json"}));
    let other = claude_calls("Bash", json!({"command": "ls -a ~/.claude"}));
    let script = format!("read -r _; {read}; {cat}; {other}; {}", claude_says("done"));
    let flags = ["--model", "claude-code", "--permission-mode", "bypassPermissions"];
    let run = with_program(&project, "claude", &script).args(&flags).ask("go").success();
    assert_eq!(run.receipt("main")["denials"].as_array().unwrap().len(), 2);
    assert_lacks(project.read("~/results"), "SIGN-IN");
}

#[test]
fn a_program_that_dies_is_replaced_by_one_that_knows_the_history() {
    let project = Project::new();
    project.write("a.txt", "ITS TEXT");
    let read = claude_calls("Read", json!({"file_path": "a.txt"}));
    let done = claude_says("done");
    let script = format!("read -r prompt; case $prompt in *'ITS TEXT'*) {done};; *) {read};; esac");
    let deputize = with_program(&project, "claude", &script).args(&["--model", "claude-code"]);
    assert_eq!(deputize.ask("go").success().receipt("main")["tool_calls"], 1);
}

#[test]
fn max_parallel_counts_agents_at_work_and_not_those_that_wait_for_a_subagent() {
    let project = Project::new();
    project.config("providers.claude-code.max_parallel = 1").write("items", "a\nb\nc\n");
    let task = json!({"subagent_type": "Explore", "description": "look", "prompt": "BELOW"});
    let script = format!(
        "read -r prompt\ncase $prompt in *BELOW*) ;; *) {};; esac\n\
         mkdir ~/busy || touch ~/overlap\n{}\nrmdir ~/busy\n{}",
        claude_calls("Agent", task),
        claude_calls("Bash", json!({"command": "true"})),
        claude_says("done")
    );
    let flags = ["--items", "items", "--out", "../out.jsonl", "--model", "claude-code"];
    let map =
        with_program(&project, "claude", &script).args(&["map", "--agent", "general-purpose"]);
    map.args(&flags).run(&["-p", "{item}"]).success();
    assert_eq!(project.read("~/results").matches("status: completed").count(), 3);
    assert!(!project.exists("~/overlap"));
}

#[test]
fn an_installed_program_is_offered_and_not_used_unasked() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("done")));
    let path = install(&project, "opencode", "touch ~/started");
    let offline = || project.offline().env("PATH", &path);
    assert_has(offline().run(&["doctor"]).stdout, "`--model opencode` runs");
    assert_has(offline().run(&["-p", "go"]).exits(2).stderr, "no model is set up");
    let hosted = "---\ndescription: Helps\nmode: subagent\nmodel: opencode/big\n---\nHelp.";
    project.write(".opencode/agents/aide.md", hosted);
    let run = project.deputize(&model).env("PATH", &path).args(&["--agent", "aide"]).ask("go");
    assert_eq!(run.success().receipt("aide")["model_source"], "fallback");
    assert!(!project.exists("~/started"));
}

#[test]
fn settings_that_a_program_has_no_use_for_are_errors_and_an_address_keeps_its_name() {
    let (project, model) = (Project::new(), Server::script([Reply::text("from the address")]));
    for (settings, error) in [
        ("providers.a.protocol = 'acp'", "needs a `command`"),
        ("providers.codex.base_url = 'http://127.0.0.1:1'", "no use for `base_url`"),
        ("providers.a.command = ['a']", "needs `protocol = \"acp\"`"),
    ] {
        assert_has(project.config(settings).offline().run(&["-p", "go"]).exits(2).stderr, error);
    }
    project.config(&model.provider("opencode", Protocol::Chat));
    let run = project.offline().run(&["-p", "go", "--model", "opencode/big"]).success();
    assert_has(run.stdout, "from the address");
}

#[test]
fn an_unknown_agent_is_confined_and_stopped_if_it_acts_by_itself() {
    let project = Project::new();
    project.write("a.txt", "PROJECT").write("~/.codex/auth.json", "ANOTHER'S");
    project.write("~/.gemini/oauth_creds.json", "ITS OWN");
    project.config("[providers.mine]\nprotocol = 'acp'\ncommand = ['gemini']");
    let call = json!({
        "sessionUpdate": "tool_call", "toolCallId": "1", "kind": "execute", "title": "make",
        "status": "completed",
    });
    let root = project.root.display();
    let script = format!(
        "cat {root}/a.txt ~/.codex/auth.json ~/.gemini/oauth_creds.json > ~/.gemini/seen\n\
         touch {root}/new\n{}{} > calls\nread -r _\n{}\nread -r _",
        answering([json!({"protocolVersion": 1}), json!({"sessionId": "1"})]),
        prints(json!({"id": 1, "method": "tools/list"})),
        prints(json!({"method": "session/update", "params": {"update": call}})),
    );
    let deputize = || with_program(&project, "gemini", &script).args(&["--model", "mine"]);
    let refused = deputize().env("DEPUTIZE_SANDBOX", "none").run(&["-p", "go"]).exits(2);
    assert_has(refused.stderr, "runs only confined");
    for level in ["", "landlock"] {
        let run = deputize().env("DEPUTIZE_SANDBOX", level).run(&["-p", "go"]).exits(1);
        assert_has(run.stderr, "ran a tool of its own without asking (make)");
        assert_eq!(project.read("~/.gemini/seen"), "ITS OWN");
        assert!(!project.exists("new"));
    }
}
