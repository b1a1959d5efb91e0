//! `deputize map`: items, the out file, limits, and going on after a stop.

mod again;
mod examples;
mod merging;
mod waiting;

use std::sync::Arc;

use crate::support::*;

const MAP: [&str; 9] =
    ["map", "--agent", "Explore", "--items", "~items", "--out", "~out", "-p", "Look at <{item}>"];

/// A project with these items. They and the out file are kept outside it.
fn project_with(items: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write("~/items", items);
    project
}

/// The command, in which later flags replace the usual ones.
fn map(project: &Project, model: &Server) -> Deputize {
    let in_home = |word: &str| word.replace('~', &format!("{}/", project.home.display()));
    project.deputize(model).args(&MAP.map(in_home).each_ref().map(String::as_str))
}

fn numbers(count: usize) -> String {
    (1..=count).map(|number| format!("{number}\n")).collect()
}

fn item_of(request: &Request) -> &str {
    let (_, rest) = request.first_user_text.split_once("Look at <").unwrap();
    rest.split_once('>').unwrap().0
}

fn echo() -> Server {
    Server::new(|request| Reply::text(format!("saw {}", item_of(request))))
}

fn lines(project: &Project) -> Vec<Value> {
    project.read("~/out").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn line_of(project: &Project, item: &str) -> Value {
    lines(project).into_iter().find(|line| line["item"] == item).unwrap()
}

/// Each line as `item status`, sorted.
fn statuses(project: &Project) -> Vec<String> {
    let text = |line: &Value, key| line[key].as_str().unwrap().to_owned();
    let pair = |line: &Value| format!("{} {}", text(line, "item"), text(line, "status"));
    let mut pairs: Vec<_> = lines(project).iter().map(pair).collect();
    pairs.sort();
    pairs
}

fn asked(model: &Server) -> Vec<String> {
    let first = model.requests().into_iter().filter(|request| request.turn == 0);
    let mut items: Vec<_> = first.map(|request| item_of(&request).to_owned()).collect();
    items.sort();
    items
}

#[test]
fn each_item_gets_one_agent_and_one_line() {
    let (project, model) = (project_with("a\nb\n"), echo());
    let run = map(&project, &model).run(&[]).success();
    assert_has(&run.stdout, "2 of 2 items, 2 completed");
    assert_eq!(model.requests().len(), 2);
    let line = line_of(&project, "b");
    let keys: Vec<_> = line.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["item", "status", "report", "structured_output", "receipt", "job"]);
    assert_eq!((&line["status"], &line["report"]), (&json!("completed"), &json!("saw b")));
    assert_eq!(line["receipt"]["name"], "Explore");
}

#[test]
fn items_are_text_however_the_file_was_saved() {
    let odd = "$(touch pwned); `id` \"q\" {item} @Plan é";
    let project = project_with(format!("\u{feff}a\r\n\r\n  \r\n{odd}\r\nlast "));
    let model = echo();
    map(&project, &model).run(&[]).success();
    assert_eq!(asked(&model), [odd, "a", "last"]);
    assert!(!project.exists("pwned"));

    let piped = map(&project, &model).stdin("last\nnew\n");
    piped.run(&["--items", "-"]).success();
    assert_eq!((model.requests().len(), lines(&project).len()), (4, 4));
}

#[test]
fn the_same_command_runs_only_what_did_not_complete() {
    let project = project_with("a\nb\nb\nc\n");
    let mut seen_b = false;
    let flaky = Server::new(move |request| match item_of(request) {
        "b" if !std::mem::replace(&mut seen_b, true) => Reply::error(400, "no \x1b[2J luck"),
        _ => Reply::text("fine"),
    });
    let run = map(&project, &flaky).run(&[]).exits(3);
    assert_has(&run.stderr, "failed: b: ");
    assert_lacks(&run.stderr, "\x1b");
    assert_eq!(statuses(&project), ["a completed", "b completed", "b failed", "c completed"]);

    let model = echo();
    assert_has(map(&project, &model).run(&[]).success().stdout, "3 from earlier runs");
    map(&project, &model).run(&[]).success();
    assert_eq!(asked(&model), ["b"]);
    assert_eq!(statuses(&project), ["a completed", "b completed", "b completed", "c completed"]);
}

#[test]
fn it_goes_on_after_a_kill_or_ctrl_c_and_shares_its_file_with_nobody() {
    for (stop, code) in [(Running::kill as fn(Running) -> Run, 137), (Running::interrupt, 130)] {
        let project = project_with("a\nslow\nb\n");
        let stuck = Server::new(|request| match item_of(request) {
            "slow" => Reply::never(),
            _ => Reply::text("fine"),
        });
        let running = map(&project, &stuck).spawn(&[]);
        let has_two =
            || project.exists("~/out") && project.read("~/out").matches('\n').count() == 2;
        wait_until("two lines are written", has_two);
        let model = echo();
        assert_has(map(&project, &model).run(&[]).exits(2).stderr, "another map is writing");
        stop(running).exits(code);

        project.write("~/out", project.read("~/out") + r#"{"item":"slow","status":"comp"#);
        map(&project, &model).run(&[]).success();
        assert_eq!(asked(&model), ["slow"]);
        assert_eq!(statuses(&project), ["a completed", "b completed", "slow completed"]);
    }
}

#[test]
fn another_jobs_file_is_refused_and_left_alone() {
    let (project, model) = (project_with("a\n"), echo());
    map(&project, &model).run(&[]).success();
    let before = project.read("~/out");
    for flags in [["-p", "Look at <{item}> again"], ["--agent", "Plan"]] {
        assert_has(map(&project, &model).run(&flags).exits(2).stderr, "another prompt or agent");
        assert_eq!(project.read("~/out"), before);
    }
    for precious in ["my notes", "{\"name\":", "{\"item\":1}"] {
        project.write("~/out", precious);
        assert_has(map(&project, &model).run(&[]).exits(2).stderr, "line 1 of");
        assert_eq!(project.read("~/out"), precious);
    }
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn wrong_usage_is_found_before_any_request() {
    let (project, model) = (project_with("a\n"), echo());
    project.write("utf16", b"\xff\xfea\0").write("nul", "a\0b\0").write("long", "x".repeat(70_000));
    for (flags, cause) in [
        (&["-p", "no placeholder"][..], "no {item}"),
        (&["--agent", "Exploer"], "Explore"),
        (&["--merge"], "--isolation worktree"),
        (&["--check", "test -f {item}"], "never put in a shell"),
        (&["--json-schema", "{\"type\": 7}"], "--json-schema"),
        (&["--items", "missing"], "missing"),
        (&["--items", "utf16"], "UTF-8"),
        (&["--items", "nul"], "NUL"),
        (&["--items", "long"], "64 KiB"),
        (&["--out", "."], "must be a file"),
        (&["--out", "no/folder"], "no/folder"),
    ] {
        assert_has(map(&project, &model).run(flags).exits(2).stderr, cause);
    }
    assert!(model.requests().is_empty() && !project.exists("~/out"));
}

#[test]
fn one_budget_covers_the_batch_and_every_item_gets_a_line() {
    let project = project_with(numbers(20));
    let model = Server::new(|_| Reply::text("fine").usage(90, 10));
    let flags = ["--max-tokens", "300", "--max-parallel", "1", "--output-format", "json"];
    let summary = map(&project, &model).run(&flags).exits(3).json();
    assert_eq!(summary["statuses"], json!({"budget": 17, "completed": 3}));
    assert_has(summary["stopped"].as_str().unwrap(), "--max-tokens");
    assert_eq!((model.requests().len(), lines(&project).len()), (3, 20));

    let streamed = map(&project, &model).run(&["--output-format", "stream-json"]).success();
    assert_eq!((model.requests().len(), streamed.events().len()), (20, 18));
    assert_eq!(streamed.json()["usage"]["output_tokens"], 170);
}

#[test]
fn one_time_limit_covers_the_batch() {
    let (project, model) = (project_with("a\nb\n"), Server::new(|_| Reply::never()));
    map(&project, &model).run(&["--timeout", "1s", "--max-parallel", "1"]).exits(3);
    assert_eq!(statuses(&project), ["a timeout", "b timeout"]);
}

#[test]
fn max_parallel_bounds_the_items_and_max_agents_does_not() {
    let project = project_with(numbers(30));
    let is_full = |requests: &[Arc<Request>]| requests.len() >= 5;
    let model = Server::new(move |_| Reply::text("fine").when(is_full));
    map(&project, &model).run(&["--max-parallel", "5", "--max-agents", "1"]).success();
    assert_eq!((model.peak_in_flight(), lines(&project).len()), (5, 30));
}

#[test]
fn a_failed_subagent_is_named_and_can_fail_its_item() {
    let model = Server::new(|request| match (request.asks("the child"), request.turn) {
        (true, _) => Reply::error(400, "no"),
        (false, 0) => Reply::delegate("Explore", "the child"),
        _ => Reply::text("fine"),
    });
    for (flags, code) in [(&[][..], 0), (&["--fail-on-subagent"], 3)] {
        let project = project_with("a\n");
        let command = map(&project, &model).args(&["--agent", "general-purpose"]);
        let run = command.args(&["--max-parallel", "1"]).run(flags).exits(code);
        assert_has(&run.stderr, "did not complete");
        assert_has(line_of(&project, "a")["receipt"]["warnings"].to_string(), "did not complete");
    }
}

#[test]
fn typed_reports_are_in_the_lines() {
    let project = project_with("good\nbad\n");
    let model = Server::new(|request| match item_of(request) {
        "good" => Reply::text(r#"{"risk": 2}"#),
        _ => Reply::text("no JSON"),
    });
    let schema = r#"{"type": "object", "required": ["risk"]}"#;
    map(&project, &model).run(&["--json-schema", schema]).exits(3);
    assert_eq!(line_of(&project, "good")["structured_output"], json!({"risk": 2}));
    assert_eq!(statuses(&project), ["bad check_failed", "good completed"]);
}
