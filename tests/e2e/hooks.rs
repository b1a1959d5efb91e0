//! Hooks of every event.

use crate::permissions::{BYPASS, attempt, delegating, read, write};
use crate::support::*;

/// A project whose user has these hooks: event, matcher and handler.
pub fn with_hooks(hooks: &[(&str, &str, Value)]) -> Project {
    let mut events = serde_json::Map::new();
    for (event, matcher, handler) in hooks {
        let groups = events.entry(*event).or_insert(json!([])).as_array_mut().unwrap();
        groups.push(json!({"matcher": matcher, "hooks": [handler]}));
    }
    let project = Project::new();
    project.write("~/.claude/settings.json", json!({"hooks": events}).to_string());
    project
}

fn runs(command: &str) -> Value {
    json!({"type": "command", "command": command})
}

fn prints(output: Value) -> Value {
    runs(&format!("echo '{output}'"))
}

fn specific(output: Value) -> Value {
    prints(json!({"hookSpecificOutput": output}))
}

const LOG: &str = "{ cat; echo; } >> \"$CLAUDE_PROJECT_DIR/../log\"";

fn logged(project: &Project) -> Vec<Value> {
    project.read("../log").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn every_event_fires_in_order_with_its_input() {
    let events = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse \
        PostToolUseFailure SubagentStart SubagentStop Stop SessionEnd";
    let project =
        with_hooks(&events.split(' ').map(|event| (event, "", runs(LOG))).collect::<Vec<_>>());
    let model = delegating("general-purpose", &[Reply::bash("echo hi"), read("gone"), write("a")]);
    let run = project.deputize(&model).ask("go").success();

    let log = logged(&project);
    let names: Vec<_> =
        log.iter().map(|input| input["hook_event_name"].as_str().unwrap()).collect();
    let wanted = "SessionStart UserPromptSubmit PreToolUse SubagentStart PreToolUse PostToolUse \
        PreToolUse PostToolUseFailure PreToolUse PermissionRequest SubagentStop PostToolUse Stop \
        SessionEnd";
    assert_eq!(names.join(" "), wanted);
    assert!(log.iter().all(|input| input["session_id"] == run.json()["session_id"]));
    assert!(log.iter().all(|input| input["cwd"] == json!(project.root)));
    assert_eq!((&log[0]["source"], &log[1]["prompt"]), (&json!("startup"), &json!("go")));
    assert!(log[2]["agent_id"].is_null());
    assert_eq!(log[4]["agent_id"], run.receipt("general-purpose")["id"]);
    assert_eq!(log[5]["tool_response"]["stdout"], "hi");
    assert_eq!(log[7]["tool_input"]["file_path"], json!(project.path("gone")));
    assert_eq!(log[10]["last_assistant_message"], "the report");
    assert_has(project.read(log[10]["agent_transcript_path"].as_str().unwrap()), "echo hi");
    assert_has(project.read(log[12]["transcript_path"].as_str().unwrap()), "the report");
}

#[test]
fn exit_2_blocks_a_call_in_any_mode_and_other_failures_only_warn() {
    let project = with_hooks(&[
        ("PreToolUse", "Edit|Write", runs("echo frozen >&2; exit 2")),
        ("PreToolUse", "Wri.*", prints(json!({"decision": "block", "reason": "on Fridays"}))),
        ("PreToolUse", "Bash", runs("echo oops >&2; exit 1")),
        ("PreToolUse", "Bash", runs("echo '{not json'")),
        ("PreToolUse", "Bash", json!({"command": "sleep 600", "timeout": 0.1})),
        ("PreToolUse", "Bash", json!({"type": "mcp_tool", "server": "s", "tool": "t"})),
        ("TeammateIdle", "", runs("true")),
    ]);
    let tried = attempt(project.offline(), BYPASS, &[write("a"), Reply::bash("touch b")]);
    assert_eq!(tried.refused(), [true, false]);
    assert_has(&tried.results[0].text, "frozen\non Fridays");
    for warning in ["exited with 1: oops", "JSON", "timed out", "`mcp_tool`", "TeammateIdle"] {
        assert_has(&tried.run.stderr, warning);
    }
}

#[test]
fn a_hook_can_allow_but_not_past_a_rule() {
    for hook in [
        ("PreToolUse", "", specific(json!({"permissionDecision": "allow"}))),
        ("PermissionRequest", "", specific(json!({"decision": {"behavior": "allow"}}))),
    ] {
        let project = with_hooks(&[hook]);
        project.config("permissions.ask = ['Edit(b)']\npermissions.deny = ['Edit(c)']");
        let tried = attempt(project.offline(), &[], &["a", "b", "c"].map(write));
        assert_eq!(tried.refused(), [false, true, true]);
    }
}

#[test]
fn a_hook_can_ask() {
    let asks = json!({"permissionDecision": "ask", "permissionDecisionReason": "look first"});
    let project = with_hooks(&[("PreToolUse", "", specific(asks))]);
    let tried = attempt(project.offline(), BYPASS, &[write("a")]);
    assert_eq!(tried.refused(), [true]);
    assert_has(&tried.results[0].text, "look first");
}

#[test]
fn a_rewritten_call_is_judged_again() {
    let input = json!({"file_path": "b", "content": "rewritten"});
    let decision = json!({"behavior": "allow", "updatedInput": input});
    for hook in [
        ("PreToolUse", "", specific(json!({"permissionDecision": "allow", "updatedInput": input}))),
        ("PermissionRequest", "", specific(json!({"decision": decision}))),
    ] {
        let project = with_hooks(&[hook]);
        for list in ["deny", "ask"] {
            project.config(&format!("permissions.{list} = ['Edit(b)']"));
            assert_eq!(attempt(project.offline(), &[], &[write("a")]).refused(), [true]);
        }
        attempt(project.config("").offline(), &[], &[write("a")]);
        assert!(project.read("b") == "rewritten" && !project.exists("a"));
    }
}

#[test]
fn hooks_speak_to_the_model() {
    let project = with_hooks(&[
        ("SessionStart", "startup", runs("echo on branch main")),
        ("SessionStart", "resume", runs("echo welcome back")),
        ("UserPromptSubmit", "", specific(json!({"additionalContext": "it is late"}))),
        ("PostToolUse", "", runs("echo lint failed >&2; exit 2")),
        ("PostToolUse", "", specific(json!({"updatedToolOutput": "redacted"}))),
        ("PostToolUse", "", runs("echo only chatter")),
    ]);
    let tried = attempt(project.write("a", "original").offline(), &[], &[read("a")]);
    let seen = tried.request.all_text();
    for text in ["on branch main", "it is late", "lint failed", "redacted"] {
        assert_has(&seen, text);
    }
    for text in ["welcome back", "original", "only chatter"] {
        assert_lacks(&seen, text);
    }
}

#[test]
fn a_refused_prompt_is_never_sent() {
    let project = with_hooks(&[("UserPromptSubmit", "", runs("echo no tickets >&2; exit 2"))]);
    assert_has(project.deputize(&Server::script([])).ask("go").exits(1).stderr, "no tickets");
}

#[test]
fn a_stop_hook_sends_the_agent_back_but_not_for_ever() {
    let once = runs("grep -q '\"stop_hook_active\":true' || { echo run the tests >&2; exit 2; }");
    let tried = attempt(with_hooks(&[("Stop", "", once)]).offline(), &[], &[]);
    assert_eq!(tried.request.turn, 1);
    assert_has(&tried.request.last_user_text, "run the tests");

    let tried = attempt(with_hooks(&[("Stop", "", runs("exit 2"))]).offline(), &[], &[]);
    assert_eq!(tried.request.turn, 8);
    assert_has(tried.run.stderr, "still objected");
}

#[test]
fn continue_false_stops_the_whole_tree() {
    let halt = prints(json!({"continue": false, "stopReason": "quota used"}));
    let project = with_hooks(&[("PreToolUse", "Write", halt)]);
    let model = delegating("general-purpose", &[write("a")]);
    let run = project.deputize(&model).args(BYPASS).ask("go").exits(3);
    assert_has(run.stderr, "quota used");
    assert!(model.requests().len() == 2 && !project.exists("a"));
}

#[test]
fn an_agents_own_hooks_fire_for_it_alone() {
    let greeting = specific(json!({"additionalContext": "mind the gap"}));
    let project = with_hooks(&[("SubagentStart", "watched", greeting)]);
    let hooks = json!({"PreToolUse": [{"hooks": [runs(LOG)]}], "Stop": [{"hooks": [runs(LOG)]}]});
    project.user_agent("watched", &format!("---\ndescription: Watched\nhooks: {hooks}\n---\nGo."));
    let model = delegating("watched", &[Reply::bash("ls")]);
    project.deputize(&model).ask("go").success();
    let [call, stop] = &logged(&project)[..] else { panic!("{:?}", logged(&project)) };
    assert!(call["tool_name"] == "Bash" && stop["hook_event_name"] == "SubagentStop");
    assert_has(model.asked("the brief")[0].all_text(), "mind the gap");
}

#[test]
fn filters_duplicates_arguments_and_the_off_switch() {
    let project = with_hooks(&[
        ("PreToolUse", "Bash", json!({"command": LOG, "if": "Bash(git *)"})),
        ("PreToolUse", "*", json!({"command": LOG, "if": "Bash(git *)"})),
        ("Stop", "", json!({"command": "touch", "args": ["${CLAUDE_PROJECT_DIR}/a; b"]})),
    ]);
    let calls = ["ls", "ls && git status"].map(Reply::bash);
    attempt(project.offline(), &[], &calls);
    assert!(logged(&project).len() == 1 && project.exists("a; b"));

    project.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    attempt(project.offline(), &["--trust"], &calls);
    assert_eq!(logged(&project).len(), 1);
}

#[test]
fn an_async_hook_runs_beside_the_call_and_cannot_block_it() {
    let hook = "until [ -e began ]; do sleep 0.01; done; touch answered; exit 2";
    let project = with_hooks(&[("PreToolUse", "", json!({"command": hook, "async": true}))]);
    let call = Reply::bash("touch began; until [ -e answered ]; do sleep 0.01; done");
    assert_eq!(attempt(project.offline(), BYPASS, &[call]).refused(), [false]);
}

#[test]
fn a_matcher_may_look_ahead() {
    let project = with_hooks(&[("PreToolUse", "^(?!Bash).*", runs("exit 2"))]);
    let tried = attempt(project.offline(), BYPASS, &[read("a"), Reply::bash("true")]);
    assert_eq!(tried.refused(), [true, false]);
}

#[test]
fn a_hooks_reason_keeps_its_one_full_stop() {
    let asks = json!({"permissionDecision": "ask", "permissionDecisionReason": "Look first."});
    let blocks = runs("echo 'Not today.' >&2; exit 2");
    let project =
        with_hooks(&[("PreToolUse", "Read", blocks), ("PreToolUse", "Write", specific(asks))]);
    let results = attempt(project.offline(), &[], &[read("a"), write("b")]).results;
    assert_eq!(results[0].text, "Refused: a hook blocked it: Not today.");
    assert_has(&results[1].text, "Look first");
    assert_lacks(&results[1].text, "..");
}
