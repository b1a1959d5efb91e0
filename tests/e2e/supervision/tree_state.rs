//! What a tree remembers, and passes on, from one turn or run to the next.

use crate::delegation::{is_main, task};
use crate::support::*;

#[test]
fn after_a_spent_budget_continue_takes_up_the_subagents_with_the_runs_flags() {
    let model = Server::new(|request| {
        let reply = match (is_main(request), request.turn) {
            (true, 0) => {
                Reply::calls("Agent", [task("general-purpose", "ONE"), task("Explore", "TWO")])
            }
            (true, _) => Reply::text("merged"),
            (false, 0) => Reply::call("Glob", json!({"pattern": "*"})),
            (false, _) if request.asks("TWO") => Reply::error(400, "no"),
            (false, 1) => Reply::call("Write", json!({"file_path": "made", "content": "x"})),
            (false, _) => Reply::text("REPORT"),
        };
        reply.usage(1000, 0)
    });
    let project = Project::new();
    let flags = ["--max-tokens", "2000", "--permission-mode", "acceptEdits", "--fail-on-subagent"];
    let first = project.deputize(&model).args(&flags).ask("go").exits(3);
    assert_eq!(first.receipt("general-purpose")["status"], "budget");

    let again = ["-p", "--continue", "--max-tokens", "99000", "--output-format", "json"];
    let second = project.run(&model, &again).exits(3);
    assert_eq!(second.receipt("main")["status"], "completed");
    assert_eq!(second.receipt("general-purpose")["id"], first.receipt("general-purpose")["id"]);
    assert_eq!(second.receipt("Explore")["status"], "failed");
    assert_eq!(project.read("made"), "x");
    assert_eq!(model.last().all_text().matches("REPORT").count(), 1);
}

#[test]
fn a_mentioned_agent_gets_the_users_words_and_attachments_whatever_its_brief() {
    let model = Server::new(|request| match is_main(request) {
        true if request.last_user_text.contains("@Verifier") => {
            Reply::delegate("Verifier", "BRIEF")
        }
        _ => Reply::text("fine"),
    });
    let project = Project::new();
    project.deputize(&model).ask("hello").success();
    let selection = project.deputize(&model).stdin("fn selected() {}").args(&["--continue"]);
    selection.ask("@Verifier check this for overflow").success();
    let [request] = &model.asked("BRIEF")[..] else { panic!("it ran once") };
    assert_has(&request.first_user_text, "check this for overflow");
    assert_has(&request.first_user_text, "fn selected() {}");
}

#[test]
fn an_agent_that_alternates_between_two_calls_ends_as_looping() {
    let model = Server::new(|request| {
        Reply::call("Glob", json!({"pattern": if request.turn % 2 == 0 { "a" } else { "b" }}))
    });
    let run = Project::new().deputize(&model).ask("go").exits(3);
    let receipt = run.receipt("main");
    assert_eq!((&receipt["status"], &receipt["turns"]), (&json!("looping"), &json!(12)));
}

#[test]
fn a_subagents_hook_finds_both_transcripts_current_and_only_appended_to() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::delegate("Explore", "BRIEF"),
        (false, turn @ ..3) => Reply::call("Glob", json!({"pattern": format!("TURN-{turn}")})),
        _ => Reply::text("done"),
    });
    // The mark stays only if the file is not written anew.
    let script = r#"input=$(cat)
        path() { echo "$input" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
        own=$(path agent_transcript_path)
        echo $(grep -c BRIEF "$(path transcript_path)") $(grep -c '"assistant".*TURN-' "$own") $(grep -c MARK "$own") >> log
        echo MARK >> "$own""#;
    let hook = json!([{"matcher": "Glob", "hooks": [{"type": "command", "command": script}]}]);
    let project = Project::new();
    project.write("~/.claude/settings.json", json!({"hooks": {"PostToolUse": hook}}).to_string());
    project.deputize(&model).ask("go").success();
    assert_eq!(project.read("log"), "1 1 0\n1 2 1\n1 3 2\n");
}

#[test]
fn a_subagent_that_failed_before_continue_still_fails_the_run_if_the_flag_says_so() {
    let refused = || Reply::error(400, "no");
    let model = Server::script([
        Reply::delegate("Explore", "BRIEF"),
        refused(),
        refused(),
        Reply::text("ok"),
    ]);
    let project = Project::new();
    project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").exits(1);
    let again = project.run(&model, &["-p", "--continue"]).exits(3);
    assert_has(again.stderr, "the subagent Explore (agent-1) did not complete");
}
