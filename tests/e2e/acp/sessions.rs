//! Loading conversations, after a clean end or a crash.

use super::*;

#[test]
fn a_loaded_conversation_is_replayed_and_goes_on() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        _ if request.asks("Count files") => Reply::text("Three files."),
        0 => Reply::delegate("Explore", "Count files"),
        _ => Reply::text("There are three."),
    });
    let mut first = Editor::plain(&project, &model);
    first.prompt("How many?");
    let (session, calls) = (first.session.clone(), first.calls());
    let mut second = Editor::connect(&project, &model);
    assert!(second.load(&session)["error"].is_object(), "it has one owner at a time");
    first.program.wait().success();

    assert_eq!(second.load(&session)["result"]["_meta"]["deputize"]["interrupted"], false);
    assert_eq!(second.text_of("user_message_chunk"), "How many?");
    assert_eq!(second.answer(), "There are three.");
    let [call] = &second.calls()[..] else { panic!("one call") };
    ["title", "status", "content"].iter().for_each(|key| assert_eq!(call[key], calls[0][key]));
    assert_eq!(stop_reason(&second.prompt("Sure?")), "end_turn");
    assert_has(model.last().all_text(), "Three files.");
    assert!(second.load(&session)["result"].is_object(), "an open one can be loaded again");
}

#[test]
fn a_run_cut_off_with_the_editor_is_carried_on() {
    for is_killed in [true, false] {
        let project = Project::new();
        let model = Server::new(|request| match (request.asks("Make it"), request.turn) {
            (true, 0) => Reply::bash("touch made"),
            (true, _) => Reply::text("Made."),
            (false, 0) => Reply::delegate("general-purpose", "Make it"),
            (false, _) => Reply::text("Finished."),
        });
        let mut first = Editor::plain(&project, &model);
        first.begin("Go");
        first.question("touch made");
        let id = first.subagent("general-purpose")["id"].as_str().unwrap().to_owned();
        let show = ["runs", "show", first.session.as_str().unwrap(), "--agent", &id];
        wait_until("the call is stored", || project.offline().run(&show).stdout.contains("touch"));
        let session = first.session.clone();
        drop(if is_killed { first.program.kill() } else { first.program.wait().success() });

        let mut second = Editor::connect(&project, &model);
        assert_eq!(second.load(&session)["result"]["_meta"]["deputize"]["interrupted"], true);
        assert_eq!(second.calls()[0]["status"], "failed");
        let turn = second.begin("/continue");
        second.choose(&second.question("touch made"), "allow");
        assert_eq!(stop_reason(&second.response(turn)), "end_turn");
        assert_eq!(second.calls()[0]["status"], "completed");
        assert!(project.exists("made"));
    }
}

#[test]
fn a_stopped_answer_and_what_went_with_its_prompt_are_replayed() {
    let project = Project::new();
    let replies = [Reply::text("Void").cut(), Reply::text("Half").stall(), Reply::text("Whole")];
    let model = Server::script(replies);
    let mut editor = Editor::plain(&project, &model);
    let link = json!({"type": "resource_link", "uri": "file:///a/b.rs", "name": "b.rs"});
    let turn =
        editor.send("session/prompt", json!({"prompt": [{"type": "text", "text": "Go"}, link]}));
    wait_until("a part has come", || editor.answer().contains("Half"));
    editor.cancel();
    editor.response(turn);
    editor.call("session/close", json!({}));

    let mut second = Editor::connect(&project, &model);
    second.load(&editor.session);
    assert_eq!(second.answer(), "Half");
    assert_eq!(second.updates("user_message_chunk")[1]["content"], link);
    second.prompt("/continue");
    assert_lacks(model.last().all_text(), "Half");
    let exported = second.call("_deputize/export", json!({"name": "run.json"}));
    assert_has(exported["result"]["text"].as_str().unwrap(), "That answer broke off.");
}

#[test]
fn a_prompt_that_was_carried_on_is_replayed_once() {
    let (project, model) = (Project::new(), Server::script([Reply::never(), Reply::text("Done.")]));
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Tidy up");
    model.wait_for(|requests| requests.len() == 1);
    editor.cancel();
    editor.response(turn);
    editor.prompt("/continue");
    editor.call("session/close", json!({}));

    let mut second = Editor::connect(&project, &model);
    second.load(&editor.session);
    assert_eq!(second.text_of("user_message_chunk"), "Tidy up");
    assert_eq!(second.answer(), "Done.");
}

#[test]
fn what_a_hook_says_at_the_start_goes_with_the_first_prompt_that_is_sent() {
    let runs = |command| json!({"type": "command", "command": command});
    let project = crate::hooks::with_hooks(&[
        ("SessionStart", "", runs("echo GREETING")),
        ("UserPromptSubmit", "", runs("! grep -q FORBIDDEN || exit 2")),
    ]);
    let model = Server::new(|_| Reply::text("Done"));
    let mut editor = Editor::plain(&project, &model);
    editor.prompt("Something FORBIDDEN");
    editor.prompt("@Explorre this");
    assert!(model.requests().is_empty());

    editor.prompt("One");
    editor.prompt("Two");

    assert_eq!(model.last().all_text().matches("GREETING").count(), 1);
}
