//! Subagents in editors: as tool calls, and as a tree to act on.

use super::*;

#[test]
fn a_plain_editor_sees_a_subagent_as_a_call_with_live_progress() {
    let (project, gate) = (Project::new(), Gate::default());
    let held = gate.clone();
    let model = Server::new(move |request| match request.turn {
        0 => Reply::call("Glob", json!({"pattern": "*.md"})),
        _ => Reply::text("No pages.").after(&held),
    });
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("@Explore find the pages");
    editor.program.wait_for("Glob *.md");
    assert_eq!(editor.calls()[0]["status"], "in_progress");
    gate.open();
    editor.response(turn);

    let [call] = &editor.calls()[..] else { panic!("one call") };
    assert_eq!([&call["title"], &call["status"]], ["Explore: find the pages", "completed"]);
    for part in ["manual", "No pages.", "1 tool call"] {
        assert_has(call["content"].to_string(), part);
    }
    assert_eq!(editor.answer(), "No pages.");
    let cost = editor.updates("usage_update").pop().unwrap()["cost"]["amount"].as_f64();
    assert!(cost > Some(0.0), "a subagent's cost counts, though the main model was not asked");
}

#[test]
fn two_approvals_are_open_at_once_and_each_answer_finds_its_agent() {
    let project = Project::new();
    let model = Server::new(|request| {
        match (["left", "right"].into_iter().find(|side| request.asks(side)), request.turn) {
            (Some(side), 0) => Reply::bash(&format!("touch {side}")),
            (None, 0) => Reply::calls(
                "Agent",
                ["left", "right"].map(|side| json!({"description": "Make", "prompt": side})),
            ),
            _ => Reply::text("Done."),
        }
    });
    let mut editor = Editor::plain(&project, &model);
    let turn = editor.begin("Go");
    let (left, right) = (editor.question("touch left"), editor.question("touch right"));
    assert_eq!(left["params"]["toolCall"]["title"], "general-purpose: Bash touch left");
    editor.choose(&right, "allow");
    wait_until("the second command runs", || project.exists("right"));
    editor.choose(&left, "refuse");
    assert_eq!(stop_reason(&editor.response(turn)), "end_turn");
    assert!(!project.exists("left"));
}

#[test]
fn a_subagent_is_stopped_and_then_continued_with_a_message() {
    let project = Project::new();
    let model = Server::new(|request| match request.has_tool("Agent") {
        true => Reply::text("Passed on."),
        false if request.all_text().contains("Only the docs") => Reply::text("Docs read."),
        false => Reply::never(),
    });
    let mut editor = Editor::with_tree(&project, &model);
    let turn = editor.begin("@Explore read everything");
    let id = editor.subagent("Explore")["id"].clone();
    model.wait_for(|requests| requests.len() == 1);
    assert_eq!(editor.call("_deputize/stop", json!({"agentId": id}))["result"]["stopped"], true);
    let receipts = &editor.response(turn)["result"]["_meta"]["deputize"]["receipts"];
    assert_eq!(receipts[1]["status"], "cancelled");

    let sent = editor.call("_deputize/send", json!({"agentId": id, "text": "Only the docs"}));
    assert_eq!(sent["result"]["delivered"], false);
    editor.prompt("/continue");
    let statuses: Vec<_> = editor.calls().iter().map(|call| call["status"].clone()).collect();
    assert_eq!(statuses, ["failed", "completed"]);
    editor.wait_for("its own text is streamed under its id", |it| {
        it["params"]["_meta"]["deputize"]["agentId"] == id
            && it["params"]["update"]["sessionUpdate"] == "agent_message_chunk"
    });
}

#[test]
fn a_worktree_is_reviewed_and_merged_unless_it_conflicts() {
    let project = Project::new();
    project.agent(
        "writer",
        "---\nname: writer\ndescription: Writes\nisolation: worktree\n---\nWrite.",
    );
    let write = Reply::call("Write", json!({"file_path": "new.txt", "content": "hi\n"}));
    let model = Server::script([write, Reply::text("Written.")]);
    let mut editor = Editor::with_tree(&project, &model);
    editor.prompt("@writer add a file");
    let listed = editor.call("_deputize/worktrees", json!({}));
    let branch = json!({"branch": listed["result"]["worktrees"][0]["branch"]});
    assert_eq!(
        editor.call("_deputize/changes", branch.clone())["result"]["files"],
        json!([{"path": "new.txt", "before": null, "after": "hi\n"}])
    );

    project.write("new.txt", "mine\n");
    assert_has(error(&editor.call("_deputize/merge", branch.clone())), "new.txt");
    assert_eq!(project.read("new.txt"), "mine\n");
    project.sh("rm new.txt");
    editor.prompt(&format!("/merge {}", branch["branch"].as_str().unwrap()));
    assert_eq!(project.read("new.txt"), "hi\n");
}

#[test]
fn a_review_shows_every_kind_of_change_and_a_worktree_can_be_discarded() {
    let project = Project::new();
    project.write("image", b"\0a").write("latin", b"caf\xe9").write("script", "true").commit("Add");
    project
        .agent("writer", "---\nname: writer\ndescription: Writes\nisolation: worktree\n---\nGo.");
    let change = r"printf '\0b' >image; printf 'caf\350' >latin; chmod +x script";
    let model = Server::script([Reply::bash(change), Reply::text("Changed.")]);
    let mut editor = Editor::with_tree(&project, &model);
    editor.call("session/set_mode", json!({"modeId": "bypassPermissions"}));
    editor.prompt("@writer change them");
    let listed = editor.call("_deputize/worktrees", json!({}));
    let branch = json!({"branch": listed["result"]["worktrees"][0]["branch"]});

    let files = editor.call("_deputize/changes", branch.clone())["result"]["files"].clone();
    assert_ne!(files[0]["before"], files[0]["after"]);
    assert_eq!([&files[1]["before"], &files[1]["after"]], [r"caf\xE9", r"caf\xE8"]);
    assert_eq!(files[2]["modes"], json!({"before": "100644", "after": "100755"}));

    editor.call("_deputize/discard", branch);
    assert_eq!(editor.call("_deputize/worktrees", json!({}))["result"]["worktrees"], json!([]));
}

#[test]
fn a_wait_and_a_pause_are_told_and_continue_goes_on() {
    let project = Project::new();
    let model = Server::script([
        Reply::rate_limited(3600),
        Reply::delegate("Explore", "LOOK"),
        Reply::error(400, "Your credit balance is too low to access the Anthropic API."),
        Reply::text("Seen."),
        Reply::text("All done."),
    ]);
    let mut editor = Editor::with_tree(&project, &model);
    let turn = editor.begin("Go");
    let waits = |it: &Value| it["params"]["_meta"]["deputize"]["standing"]["waits"].clone();
    let told = editor.wait_for("the wait is told", |it| waits(it)[0]["provider"] == "anthropic");
    assert!(waits(&told)[0]["until"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_has(editor.answer(), "waiting for anthropic until");
    editor.cancel();
    editor.response(turn);

    let paused = editor.prompt("/continue");
    ["credit balance", "To resume: /continue"].iter().for_each(|it| assert_has(error(&paused), it));
    assert_eq!(stop_reason(&editor.prompt("/continue")), "end_turn");
    let [call] = &editor.calls()[..] else { panic!("one call") };
    assert_eq!(call["status"], "completed");
}
