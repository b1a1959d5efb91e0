//! `review` and `build`.

use super::*;

fn finding(line: u32, title: &str) -> Value {
    json!({
        "file": "sum.sh", "line": line, "severity": "major", "kind": "correctness", "title": title,
        "evidence": "It prints 0", "fix": "Add",
    })
}

fn findings(all: &[Value]) -> Reply {
    Reply::text(json!({"findings": all}).to_string())
}

fn verdict(confirmed: bool, command: &str) -> Reply {
    Reply::text(json!({"confirmed": confirmed, "reason": "Seen", "command": command}).to_string())
}

fn run_builtin(project: &Project, model: &Server, name: &str, args: Value) -> Run {
    project.run(
        model,
        &["workflow", "run", name, "--args", &args.to_string(), "--output-format", "json"],
    )
}

#[test]
fn review_keeps_what_a_second_agent_confirms_with_the_command_that_really_ran() {
    let project = Project::new();
    project.write("old.sh", "").write(".env", "KEY=1").commit("old");
    project.write("~/.claude/settings.json", r#"{"permissions": {"deny": ["Read(.env)"]}}"#);
    let model = Server::new(|request| match request.turn {
        _ if request.asks("one thing, tests") => findings(&[]),
        _ if request.asks("one thing") => {
            findings(&[finding(1, "REAL"), finding(1, "IMAGINED"), finding(3, "BOASTED")])
        }
        0 if request.asks("REAL") => Reply::bash("sh sum.sh; touch litter"),
        _ if request.asks("REAL") => verdict(true, "sh sum.sh; touch litter"),
        _ => verdict(request.asks("BOASTED"), "never run"),
    });
    let clean = run_builtin(&project, &model, "review", json!({})).success();
    assert_has(&clean.stdout, "nothing to review");
    assert!(model.requests().is_empty());

    project.git(&["switch", "-c", "topic"]);
    project.write("sum.sh", "echo 0").commit("new").write("new file é.txt", "");
    let result = &run_builtin(&project, &model, "review", json!("the sums")).success().json()["structured_output"];
    assert_eq!(result["files"], json!(["sum.sh", "new file é.txt"]));
    let kept: Vec<_> = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["line"].clone(), it["proof"]["exit_code"].clone()))
        .collect();
    assert_eq!(kept, [(json!(1), json!(0)), (json!(3), Value::Null)]);
    assert_eq!(result["refuted"], 1);
    assert_eq!((model.asked("the sums").len(), model.asked("IMAGINED").len()), (4, 1));
    assert!(!project.exists("litter"));

    run_builtin(&project, &model, "review", json!({"failOn": "critical"})).success();
    run_builtin(&project, &model, "review", json!({"failOn": "major"})).exits(3);
    run_builtin(&project, &model, "review", json!({"fail_on": "major"})).exits(1);
    assert_has(
        run_builtin(&project, &model, "review", json!({"base": "-x"})).exits(1).stderr,
        "no branch",
    );
}

#[test]
fn a_review_whose_verifier_fails_is_no_success() {
    let project = Project::new();
    project.write("sum.sh", "");
    let model = Server::new(|request| match request.asks("one thing") {
        true => findings(&[finding(1, "REAL")]),
        false => Reply::error(400, "no"),
    });
    let result = run_builtin(&project, &model, "review", json!({})).exits(3).json();
    assert_eq!(result["structured_output"]["unverified"][0]["title"], "REAL");
}

/// Reviewers find a fault for as long as the file that they see has one. `fix` is the fixer's work.
fn builders(fix: &'static str) -> Server {
    Server::new(move |request| match request.turn {
        _ if request.asks("runs this project's tests") => {
            Reply::text(r#"{"command": "test -f sum.sh"}"#)
        }
        0 if request.asks("one thing") => Reply::bash("cat sum.sh"),
        _ if request.asks("one thing") && request.result().text.contains("fault") => {
            findings(&[finding(1, "REAL")])
        }
        _ if request.asks("one thing") => findings(&[]),
        _ if request.asks("claims this fault") => verdict(true, ""),
        0 if request.asks("Finish it") => Reply::bash(fix),
        0 => Reply::bash("echo fault > sum.sh"),
        _ => Reply::text("Written."),
    })
}

#[test]
fn build_has_its_work_reviewed_in_the_worktree_and_fixed() {
    let (project, model) = (Project::new(), builders("echo sound > sum.sh"));
    let args = json!({"task": "Add sums", "check": "test -f sum.sh", "merge": true});
    let result =
        &run_builtin(&project, &model, "build", args).success().json()["structured_output"];
    assert_eq!((&result["rounds"], &result["merged"]), (&json!(2), &json!(true)));
    assert_eq!(project.read("sum.sh"), "sound\n");
    assert_has(&model.asked("Finish it")[0].first_user_text, "REAL");
}

#[test]
fn build_gives_up_after_three_rounds_and_keeps_the_branch() {
    let (project, model) = (Project::new(), builders("echo fault >> sum.sh"));
    let run = run_builtin(&project, &model, "build", json!("Add sums")).exits(3);
    let result = &run.json()["structured_output"];
    assert_eq!(
        (&result["rounds"], &result["check"]["command"]),
        (&json!(3), &json!("test -f sum.sh"))
    );
    assert!(!project.exists("sum.sh"));
    assert_has(project.git(&["branch"]), result["branch"].as_str().unwrap());
}
