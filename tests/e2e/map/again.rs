//! What the next run makes of an earlier one's lines.

use super::*;

const WRITER: [&str; 2] = ["--agent", "general-purpose"];

#[test]
fn a_new_condition_is_applied_to_items_that_changed_nothing() {
    let schema = r#"{"type": "object"}"#;
    for flags in [
        ["--check", "false"],
        ["--pass-if", "SHIP"],
        ["--fail-if", "saw"],
        ["--json-schema", schema],
    ] {
        let (project, model) = (project_with("a\n"), echo());
        map(&project, &model).run(&[]).success();
        map(&project, &model).run(&flags).exits(3);
        assert_eq!(statuses(&project), ["a check_failed"], "{flags:?}");
    }
}

#[test]
fn items_that_met_the_conditions_are_not_run_again() {
    let (project, model) = (project_with("a\n"), Server::new(|_| Reply::text("7")));
    let flags = ["--check", "true", "--pass-if", "7", "--json-schema", r#"{"type": "number"}"#];
    for flags in [&flags[..], &flags[..], &[]] {
        map(&project, &model).run(flags).success();
    }
    assert_eq!(model.requests().len(), 1);
}

fn writing(call: fn(&str) -> Reply) -> Server {
    Server::new(move |request| match request.turn {
        0 => call(item_of(request)),
        _ => Reply::text("done"),
    })
}

fn write(item: &str) -> Reply {
    Reply::call("Write", json!({"file_path": item, "content": "made"}))
}

#[test]
fn a_new_condition_is_refused_once_items_have_changed_files() {
    let (project, model) = (project_with("a\n"), writing(write));
    let command =
        || map(&project, &model).args(&WRITER).args(&["--permission-mode", "acceptEdits"]);
    command().run(&[]).success();
    let before = project.read("~/out");
    assert_has(command().run(&["--check", "false"]).exits(2).stderr, "name another --out");
    assert_eq!(project.read("~/out"), before);
}

#[test]
fn an_item_whose_writes_were_all_refused_runs_again_with_the_permission() {
    let touch: fn(&str) -> Reply = |item| Reply::bash(&format!("touch {item}"));
    for (call, allowed) in [(write as fn(&str) -> Reply, "Write"), (touch, "Bash")] {
        let (project, model) = (project_with("a\n"), writing(call));
        let command = || map(&project, &model).args(&WRITER).args(&["--check", "true"]);

        assert_has(command().run(&[]).exits(3).stderr, "it changed nothing");

        assert_eq!(statuses(&project), ["a failed"]);
        command().run(&["--allowedTools", allowed]).success();
        assert!(project.exists("a"));
    }
}

#[test]
fn a_refusal_does_not_fail_a_reader_or_an_agent_that_found_another_way() {
    let project = project_with("a\n");
    map(&project, &writing(write)).run(&[]).success();

    let project = project_with("a\n");
    let model =
        Server::script([write("a"), Reply::bash("sleep 0.1; touch a"), Reply::text("done")]);
    map(&project, &model).args(&WRITER).run(&["--allowedTools", "Bash"]).success();
}

#[test]
fn a_script_that_one_item_rewrites_is_not_the_next_ones_check() {
    let project = project_with("a\nb\n");
    project.write("check.sh", "false");
    let model = writing(|_| Reply::bash("echo true > check.sh"));
    let flags = ["--check", "sh check.sh", "--max-parallel", "1", "--allowedTools", "Bash"];
    map(&project, &model).args(&WRITER).run(&flags).exits(3);
    assert_eq!(statuses(&project), ["a check_failed", "b check_failed"]);
}
