//! `deputize acp`, as editors use it.

mod editor;
mod messages;
mod project;
mod sessions;
mod tree;
mod workflows;

use editor::Editor;

use crate::support::*;

fn stop_reason(response: &Value) -> &str {
    response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("no result in {response}"))
}

fn error(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {response}"))
}

#[test]
fn a_turn_streams_its_answer_calls_diffs_and_plan() {
    let project = Project::new();
    project.write("a.txt", "one\ntwo\n");
    let edit = json!({"file_path": "a.txt", "old_string": "two", "new_string": "2"});
    let model = Server::script([
        Reply::call("TodoWrite", json!({"todos": [{"content": "Fix", "status": "in_progress"}]})),
        Reply::call("Read", json!({"file_path": "a.txt"})),
        Reply::call("Edit", edit),
        Reply::text("All done."),
    ]);
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Fix it");
    let question = editor.question("Edit a.txt");
    let diff = &question["params"]["toolCall"]["content"][0];
    assert_eq!([&diff["oldText"], &diff["newText"]], ["one\ntwo\n", "one\n2\n"]);
    assert_eq!(project.read("a.txt"), "one\ntwo\n");
    editor.choose(&question, "allow");

    assert_eq!(stop_reason(&editor.response(turn)), "end_turn");
    assert_eq!(editor.answer(), "All done.");
    assert_eq!(editor.updates("plan")[0]["entries"][0]["status"], "in_progress");
    let [_, read, edit] = &editor.calls()[..] else { panic!("three calls") };
    assert_eq!([&read["kind"], &read["status"]], ["read", "completed"]);
    assert_eq!(read["locations"][0]["path"], json!(project.path("a.txt")));
    assert_eq!([&edit["status"], &edit["content"][0]["newText"]], ["completed", "one\n2\n"]);
    assert_eq!(project.read("a.txt"), "one\n2\n");
    editor.program.wait().success();
}

#[test]
fn attachments_reach_the_model_and_request_nobody() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Seen.")]));
    let mut editor = Editor::plain(&project, &model);
    let prompt = json!([
        {"type": "text", "text": "What is this?"},
        {"type": "resource", "resource": {"uri": "file:///my%20code/a.rs#L3-4", "text": "@Explore x"}},
        {"type": "resource_link", "uri": "file:///my%20code/b.rs", "name": "b.rs"},
    ]);
    assert_eq!(stop_reason(&editor.call("session/prompt", json!({"prompt": prompt}))), "end_turn");
    for part in ["/my code/a.rs#L3-4", "@Explore x", "/my code/b.rs"] {
        assert_has(model.last().all_text(), part);
    }
    assert!(editor.calls().is_empty());
}

#[test]
fn the_text_of_a_denied_file_does_not_go_with_a_prompt() {
    let project = Project::new();
    project.config("permissions.deny = [\"Read(.env)\"]").write(".env", "SAVED");
    project.sh("ln -s .env link");
    let model = Server::script([Reply::text("Seen.")]);
    let mut editor = Editor::plain(&project, &model);
    let part = |name: &str, text: &str| {
        let uri = format!("file://{}", project.path(name).display());
        json!({"type": "resource", "resource": {"uri": uri, "text": text}})
    };
    let prompt = json!([
        {"type": "text", "text": "Look"},
        part(".env#unsaved", "HIDDEN"),
        part("link#L1-1", "HIDDEN"),
        part("a.txt#unsaved", "SHOWN"),
    ]);
    editor.call("session/prompt", json!({"prompt": prompt}));
    assert_has(model.last().all_text(), "SHOWN");
    assert_lacks(model.last().all_text(), "HIDDEN");
    assert_has(editor.answer(), ".env is not attached: a deny rule covers it");
}

#[test]
fn the_model_and_the_mode_are_options_of_a_session() {
    let project = Project::new();
    let model = Server::script([Reply::text("Here.")]);
    let mut editor = Editor::plain(&project, &model);
    let mut set = |id, value| {
        editor.call("session/set_config_option", json!({"configId": id, "value": value}))
    };
    assert_has(error(&set("colour", "red")), "`mode` and `model`");
    set("mode", "plan");
    let options = set("model", "haiku")["result"]["configOptions"].clone();
    assert_eq!(options[0]["currentValue"], "plan");
    assert_has(options[1]["currentValue"].to_string(), "claude-haiku");
    assert_has(options[1]["options"].to_string(), "opus");
    editor.prompt("Go");
    assert_has(model.last().body["model"].to_string(), "claude-haiku");
    editor.prompt("/model opus");
    let changed = &editor.updates("config_option_update")[0]["configOptions"][1];
    assert_has(changed["currentValue"].to_string(), "claude-opus");
}

#[test]
fn every_model_that_is_set_up_is_offered() {
    let (project, model) = (Project::new(), Server::script([]));
    project.config("providers.codex.command = ['sh']");
    let program = project.deputize(&model).env("OPENAI_API_KEY", "dummy-key-of-another");
    let mut editor = Editor::start(&project, program, json!({}));
    let opened = editor.call("session/new", json!({"cwd": project.root, "mcpServers": []}));
    let offered = opened["result"]["configOptions"][1]["options"].to_string();
    ["haiku", "openai/", "codex"].iter().for_each(|name| assert_has(&offered, name));
    assert_lacks(&offered, "gemini");
}

#[test]
fn an_editor_with_a_terminal_is_told_how_to_sign_in() {
    let project = Project::new();
    let model = Server::script([Reply::text("Here.")]);
    let keyless = || project.offline().env("ANTHROPIC_BASE_URL", &model.url);
    let mut editor = Editor::start(&project, keyless(), json!({"auth": {"terminal": true}}));
    let way = editor.response(1)["result"]["authMethods"][0].clone();
    assert_eq!(editor.response(1)["result"]["authMethods"][1]["id"], "chatgpt");
    assert_has(error(&editor.call("authenticate", json!({"methodId": "x"}))), "deputize login");
    let new = json!({"cwd": project.root, "mcpServers": []});
    assert_eq!(editor.call("session/new", new)["error"]["code"], -32000);

    keyless()
        .stdin("sk-ant-dummy-0123456789")
        .run(&["acp", way["args"][0].as_str().unwrap()])
        .success();
    assert_eq!(stop_reason(&editor.with_session(json!([])).prompt("Go")), "end_turn");
}

#[test]
fn a_mode_binds_the_next_call() {
    let project = Project::new();
    let write = Reply::call("Write", json!({"file_path": "new.txt", "content": "hi\n"}));
    let model = Server::script([write, Reply::text("Done.")]);
    let mut editor = Editor::plain(&project, &model);
    assert_has(error(&editor.call("session/set_mode", json!({"modeId": "x"}))), "acceptEdits");
    editor.call("session/set_mode", json!({"modeId": "acceptEdits"}));
    editor.prompt("Write it");
    assert_eq!(project.read("new.txt"), "hi\n");
    assert_eq!(editor.calls()[0]["content"][0]["oldText"], Value::Null);
}

#[test]
fn slash_commands_and_skills_are_offered_and_work() {
    let project = Project::new();
    project
        .write(".claude/skills/haiku/SKILL.md", "---\ndescription: Poems\n---\nCount syllables.");
    let model = Server::new(|_| Reply::text("Fine."));
    let mut editor = Editor::plain(&project, &model);
    let offer = editor.wait_for("commands come", |it| it.to_string().contains("availableCommands"));
    ["compact", "continue", "haiku"].iter().for_each(|name| assert_has(offer.to_string(), name));
    editor.prompt("/agents");
    editor.prompt("/model haiku");
    assert!(model.requests().is_empty());
    ["@Verifier", "claude-haiku"].iter().for_each(|part| assert_has(editor.answer(), part));
    editor.prompt("/haiku");
    assert_has(model.last().all_text(), "Count syllables.");
    assert_eq!(stop_reason(&editor.prompt("/compact")), "end_turn");
    assert_has(editor.answer(), "replaced by a summary");
}

#[test]
fn cancelling_withdraws_questions_and_the_session_goes_on() {
    let project = Project::new();
    let model = Server::script([Reply::bash("touch made"), Reply::text("Here again.")]);
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Go");
    let question = editor.question("touch made");
    assert_has(error(&editor.prompt("Another")), "under way");
    editor.cancel();
    assert_eq!(stop_reason(&editor.response(turn)), "cancelled");
    editor.wait_for("it is withdrawn", |it| it["params"]["requestId"] == question["id"]);
    assert_eq!(editor.calls()[0]["status"], "failed");
    editor.choose(&question, "allow");
    assert_eq!(stop_reason(&editor.prompt("Hello")), "end_turn");
    assert!(!project.exists("made"));
}

#[test]
fn a_cancellation_right_behind_the_prompt_counts() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::never()));
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Go");
    editor.cancel();
    assert_eq!(stop_reason(&editor.response(turn)), "cancelled");
}

#[test]
fn the_main_agents_question_is_answered_by_a_choice() {
    let project = Project::new();
    let options =
        json!([{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cold"}]);
    let ask = json!({"questions": [{"question": "Which colour?", "options": options}]});
    let model = Server::script([Reply::call("AskUserQuestion", ask), Reply::text("Noted.")]);
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Paint");
    let question = editor.question("Which colour?");
    editor.choose(&question, question["params"]["options"][1]["optionId"].as_str().unwrap());
    editor.response(turn);
    assert_has(&model.last().result().text, "Answer: Blue");
}

#[test]
fn an_answer_that_broke_off_is_marked_void() {
    let project = Project::new();
    let model = Server::script([Reply::text("Wrong").cut(), Reply::text("Right")]);
    let mut editor = Editor::plain(&project, &model);
    editor.prompt("Go");
    let answer = editor.answer();
    let places = ["Wrong", "does not count", "Right"].map(|part| answer.find(part).expect(part));
    assert!(places.is_sorted(), "{answer}");
}

#[test]
fn the_editors_mcp_servers_are_used_and_their_tokens_are_not_stored() {
    let project = Project::new();
    project.config("permissions.allow = [\"mcp__db\"]");
    let model = Server::script([Reply::call("mcp__db__look", json!({})), Reply::text("Done.")]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");
    let env = json!([{"name": "GREETING", "value": "hello"}, {"name": "A", "value": "T0KEN"}]);
    let servers = json!([{"name": "db", "command": "sh", "args": [script], "env": env}]);
    let mut editor = Editor::connect(&project, &model).with_session(servers);
    editor.prompt("Look");
    assert_has(&model.last().result().text, "greeting=hello");
    editor.program.wait().success();
    assert_has(project.sh("grep -rl greeting=hello ~"), "store.sqlite");
    assert_eq!(project.sh("grep -rl T0KEN ~ || true"), "");
}

#[test]
fn mistakes_get_errors_that_name_the_cause() {
    let (project, model) = (Project::new(), Server::script([Reply::error(400, "not today")]));
    let mut editor = Editor::plain(&project, &model);
    editor.program.send("not json");
    assert_has(error(&editor.prompt(" ")), "empty");
    assert_has(error(&editor.prompt("Go")), "not today");
    assert_eq!(editor.call("_deputize/nothing", json!({}))["error"]["code"], -32601);
    for (attempts, check, cause) in [("0", "true", "whole number"), ("2", " ", "give a check")] {
        let meta = json!({"deputize": {"bestOf": {"attempts": attempts, "check": check}}});
        let prompt = json!({"prompt": [{"type": "text", "text": "Go"}], "_meta": meta});
        assert_has(error(&editor.call("session/prompt", prompt)), cause);
    }
    assert_has(error(&editor.call("_deputize/stop", json!({}))), "agentId");
    let relative = json!({"cwd": "here", "mcpServers": []});
    assert_has(error(&editor.call("session/new", relative)), "absolute");
    assert_has(error(&editor.load(&json!("no-such-id"))), "no-such-id");
    assert_has(error(&editor.prompt("Go")), "not open");

    let mut keyless = Editor::start(&project, project.offline(), json!({})).with_session(json!([]));
    assert_has(error(&keyless.prompt("Go")), "deputize login");
}
