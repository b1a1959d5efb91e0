//! Which agents a message, a stop or a later prompt starts, and which it leaves alone.

use super::{Editor, error, stop_reason};
use crate::delegation::{is_main, task};
use crate::support::*;

fn send(editor: &mut Editor, id: &Value, text: &str) -> Value {
    editor.call("_deputize/send", json!({"agentId": id, "text": text}))
}

#[test]
fn an_agent_that_is_stopped_before_it_reads_a_message_stays_stopped() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::delegate("general-purpose", "BRIEF"),
        (true, _) => Reply::text("fine"),
        (false, _) => Reply::never(),
    });
    let project = Project::new();
    let mut editor = Editor::with_tree(&project, &model);
    let turn = editor.begin("go");
    let id = editor.subagent("general-purpose")["id"].clone();
    model.wait_for(|seen| seen.len() == 2);
    assert_eq!(send(&mut editor, &id, "Write a file")["result"]["delivered"], true);
    editor.call("_deputize/stop", json!({"agentId": id}));
    editor.response(turn);
    assert_eq!(stop_reason(&editor.prompt("hello")), "end_turn");

    // A later process reads the same from the store.
    editor.program.kill();
    project.deputize(&model).args(&["--continue"]).ask("hello again").success();
    assert_eq!(model.asked("BRIEF").len(), 1);
}

#[test]
fn a_broken_agent_file_fails_only_the_message_to_its_agent() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::delegate("scout", "BRIEF"),
        _ => Reply::text("fine"),
    });
    let project = Project::new();
    let file = "---\ndescription: Scouts\n---\nScout.";
    project.agent("scout", file);
    let mut editor = Editor::with_tree(&project, &model);
    editor.prompt("go");
    let id = editor.subagent("scout")["id"].clone();

    project.sh("rm .deputize/agents/scout.md");
    assert_has(error(&send(&mut editor, &id, "more")), "cannot be continued");
    assert_eq!(stop_reason(&editor.prompt("hello")), "end_turn");

    // It may also break while the message waits.
    project.agent("scout", file);
    assert_eq!(send(&mut editor, &id, "more")["result"]["delivered"], false);
    project.sh("rm .deputize/agents/scout.md");
    for prompt in ["second", "third"] {
        assert_eq!(stop_reason(&editor.prompt(prompt)), "end_turn");
    }
    assert_eq!(model.last().all_text().matches("cannot be continued").count(), 1);
    assert_eq!(model.asked("BRIEF").len(), 1);
}

#[test]
fn a_message_reaches_a_finished_grandchild_and_its_answer_comes_up() {
    let model = Server::new(|request| match request.turn {
        0 if is_main(request) => Reply::delegate("general-purpose", "CHILD"),
        0 if request.asks("CHILD") => Reply::delegate("Explore", "BELOW"),
        _ if request.last_user_text.contains("One more thing") => Reply::text("NEWS"),
        _ if request.last_user_text.contains("NEWS") => Reply::text("NEWS, passed on"),
        _ => Reply::text("fine"),
    });
    let project = Project::new();
    let mut editor = Editor::with_tree(&project, &model);
    editor.prompt("go");
    let id = editor.subagent("Explore")["id"].clone();
    let before = model.requests().len();
    send(&mut editor, &id, "One more thing");
    assert_eq!(stop_reason(&editor.prompt("/continue")), "end_turn");
    assert_eq!(model.requests().len(), before + 3);
    assert!(is_main(&model.last()));
    assert_has(&model.last().last_user_text, "NEWS, passed on");
}

#[test]
fn after_a_stop_a_message_takes_up_its_agent_and_continue_the_others() {
    let model = Server::new(|request| match request.turn {
        0 if is_main(request) => {
            Reply::delegate("Explore", "ONE").and_call("Agent", task("Verifier", "TWO"))
        }
        _ if is_main(request) || request.messages.len() > 1 => Reply::text("fine"),
        _ if ["Only you", "Carry on"].iter().any(|it| request.asks(it)) => Reply::text("fine"),
        _ => Reply::never(),
    });
    let project = Project::new();
    let mut editor = Editor::with_tree(&project, &model);
    let turn = editor.begin("go");
    let id = editor.subagent("Explore")["id"].clone();
    model.wait_for(|seen| seen.len() == 3);
    editor.call("_deputize/stop", json!({"agentId": "main"}));
    editor.response(turn);

    send(&mut editor, &id, "Only you");
    editor.prompt("/continue");
    assert_eq!((model.asked("ONE").len(), model.asked("TWO").len()), (2, 1));
    editor.prompt("/continue");
    assert_eq!((model.asked("ONE").len(), model.asked("TWO").len()), (2, 2));
}
