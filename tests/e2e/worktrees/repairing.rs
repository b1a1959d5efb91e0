//! Within a run, a change that does not merge goes back once to its agent, on the newer files.

use super::*;

const ACCEPT_EDITS: [&str; 2] = ["--permission-mode", "acceptEdits"];
const SENT_BACK: &str = "conflicts with newer work";
/// Resolves conflicts by keeping both sides.
const KEEP_BOTH: &str = "sed -i -E '/^(<{7}|={7}|>{7})/d' list";

fn is_sent_back(request: &Request) -> bool {
    request.messages.last().is_some_and(|message| message.text.contains(SENT_BACK))
}

fn repairs(model: &Server) -> Vec<std::sync::Arc<Request>> {
    model.requests().into_iter().filter(|request| is_sent_back(request)).collect()
}

/// A main agent that starts `calls` and merges each. An agent that is sent back answers `repair`.
fn merging(calls: Vec<Value>, repair: Reply) -> Server {
    Server::new(move |request| match (request.asks("RUN"), request.turn) {
        _ if is_sent_back(request) => repair.clone(),
        (true, _) => forked(request).unwrap(),
        (false, 0) => Reply::calls("Agent", calls.clone()),
        (false, 1) => Reply::calls(
            "MergeWorktree",
            request.results.iter().map(|it| json!({"agent_id": it.agent_id()})),
        ),
        _ => relay(request),
    })
}

fn two_appenders() -> (Project, Vec<Value>) {
    let project = Project::new();
    project.write("list", "start\n").write("other", "old\n").commit("Files");
    (project, vec![fork("one", "echo one >> list"), fork("two", "echo two >> list; echo First")])
}

#[test]
fn a_conflict_is_repaired_by_its_agent_which_keeps_its_report() {
    let (project, calls) = two_appenders();
    project.config("worktree.setup = 'touch generated'").write("other", "uncommitted\n");
    let model = merging(calls, Reply::bash(&format!("{KEEP_BOTH}; cat other; ls")));

    let run = project.deputize(&model).args(&ACCEPT_EDITS).ask("Go").success();

    assert_eq!(project.read("list"), "start\ntwo\none\n");
    assert_eq!(project.git(&["status", "--short"]), " M list\n M other");
    assert_has(repairs(&model)[0].all_text(), "Resolve the conflicts in list");
    assert_has(&model.asked("echo two").last().unwrap().result().text, "uncommitted\ngenerated");
    let receipts = run.receipts("general-purpose");
    assert_eq!((receipts.len(), &receipts[1]["status"]), (2, &json!("completed")));
    assert_has(text(&receipts[1]["report"]), "First");
    assert_none_left(&project);
}

#[test]
fn a_repair_that_leaves_markers_is_taken_back() {
    let (project, calls) = two_appenders();
    let model = merging(calls, Reply::bash("echo more >> list"));

    project.deputize(&model).args(&ACCEPT_EDITS).ask("Go").success();

    assert_has(&model.last().results[1].text, "these files conflict: list");
    assert_eq!((project.read("list"), repairs(&model).len()), ("start\none\n".into(), 1));
    assert_eq!(project.git(&["show", "agent/two:list"]), "start\ntwo");
    project.git(&["checkout", "--quiet", "list"]);
    worktrees(&project, &["merge", "two"]).success();
    assert_eq!(project.read("list"), "start\ntwo\n");
}

#[test]
fn changes_that_fail_together_are_repaired_under_the_same_check() {
    let project = Project::new();
    project.write("name", "old\n").write("tests/first", "old\n").commit("Files");
    let mut calls = vec![
        fork("one", "echo new > name; echo new > tests/first"),
        fork("two", "echo old > tests/second"),
    ];
    calls.iter_mut().for_each(|call| call["check"] = json!("! grep -vxf name tests/*"));
    let model = merging(calls, Reply::bash("cp name tests/second"));

    let run = project.deputize(&model).args(&ACCEPT_EDITS).ask("Go").success();

    assert_has(repairs(&model)[0].all_text(), "tests/second:old");
    assert_eq!(project.sh("cat name tests/*"), "new\nnew\nnew");
    let receipt = &run.receipts("general-purpose")[1];
    assert_eq!(receipt["files_changed"], json!(["tests/second"]));
    // The test that the other agent changed is not put down to this one.
    assert_eq!(receipt["check"].get("tests_changed"), None);
}

#[test]
fn a_repair_cannot_bring_a_file_past_the_rules() {
    let (project, calls) = two_appenders();
    let unseen = r#"python3 -c 'open("ot" + "her", "w")'"#;
    let model = merging(calls, Reply::bash(&format!("{KEEP_BOTH}; {unseen}")));

    let denied = ["--disallowedTools", "Edit(./other)"];
    project.deputize(&model).args(&ACCEPT_EDITS).args(&denied).ask("Go").success();

    assert_has(&model.last().results[1].text, "also changed other");
    assert_eq!(project.read("other"), "old\n");
}

#[test]
fn a_repair_that_is_killed_merges_no_markers_and_goes_on() {
    let (project, calls) = two_appenders();
    let stuck = merging(calls, Reply::never());
    let running = project.deputize(&stuck).args(&ACCEPT_EDITS).spawn(&["-p", "Go"]);
    stuck.wait_for(|requests| requests.iter().any(|request| is_sent_back(request)));
    running.kill();

    assert_eq!(project.git(&["show", "agent/two:list"]), "start\ntwo");
    assert_lacks(worktrees(&project, &["diff", "two"]).success().stdout, "<<<<<<<");
    assert_has(worktrees(&project, &["merge", "two"]).exits(1).stderr, "list");
    assert_eq!(project.git(&["show", "agent/two:list"]), "start\ntwo");
    assert_eq!(project.read("list"), "start\none\n");

    let model = Server::new(|request| match (request.asks("RUN"), request.turn) {
        _ if is_sent_back(request) => Reply::bash(KEEP_BOTH),
        (false, 2) => {
            Reply::calls("MergeWorktree", ["agent-1", "agent-2"].map(|id| json!({"agent_id": id})))
        }
        _ => Reply::text("Done"),
    });
    project.run(&model, &["-p", "--continue"]).success();

    let results = model.last().results.clone();
    assert_eq!(
        [&results[0].text, &results[1].text],
        ["Merged agent/one (already merged): list", "Merged agent/two: list"]
    );
    assert_eq!(project.read("list"), "start\ntwo\none\n");
    assert_none_left(&project);
}

#[test]
fn the_first_change_can_be_merged_after_its_repair_is_killed() {
    let (project, calls) = two_appenders();
    let stuck = merging(calls, Reply::never());
    let running = project.deputize(&stuck).args(&ACCEPT_EDITS).spawn(&["-p", "Go"]);
    stuck.wait_for(|requests| requests.iter().any(|request| is_sent_back(request)));
    running.kill();
    project.git(&["checkout", "--quiet", "list"]);

    worktrees(&project, &["merge", "two"]).success();

    assert_eq!(project.read("list"), "start\ntwo\n");
}
