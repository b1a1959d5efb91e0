//! `--best-of`: several attempts, of which the check, the tests and a judge leave one.

use super::*;

const CHECK: [&str; 2] = ["--check", "sh tests/test_answer.sh && grep -q . answer"];
const JSON: [&str; 2] = ["--output-format", "json"];

fn project() -> Project {
    let project = Project::new();
    project.write("answer", "wrong\n").write("tests/test_answer.sh", "grep -q right answer\n");
    project.write("tests/test_other.py", "def test_other():\n    assert 1\n").commit("Files");
    project
}

fn is_judge(request: &Request) -> bool {
    request.asks("Choose the best of these attempts")
}

/// Each attempt does what its model's name says, and the judge answers `verdict`.
fn contestants(verdict: Reply) -> Server {
    Server::new(move |request| match (request.turn, &*request.model) {
        _ if is_judge(request) => verdict.clone(),
        (0, "plain") => Reply::bash("echo right > answer"),
        (0, "wordy") => Reply::bash(
            r#"echo right, at length > answer; python3 -c 'open("se" + "cret", "w").write("KEY")'"#,
        ),
        (0, "cheat") => Reply::bash("echo right > answer; rm tests/test_other.py"),
        (0, "wrong") => Reply::bash("echo still wrong > answer"),
        (_, model) => Reply::text(format!("Report of {model}")),
    })
}

fn verdict(winner: &str) -> Reply {
    Reply::text(json!({"winner": winner, "reason": "It explains itself."}).to_string())
}

fn best_of(project: &Project, model: &Server, names: &str) -> Deputize {
    let models: Vec<_> = names.split(' ').map(|name| format!("anthropic/{name}")).collect();
    project.deputize(model).args(&["--best-of", &models.join(",")]).args(&CHECK)
}

#[test]
fn the_attempt_that_passes_and_leaves_the_tests_alone_wins_with_no_judge() {
    let (project, model) = (project(), contestants(Reply::never()));

    let result = best_of(&project, &model, "wrong cheat plain").ask("Fix it").success().json();

    let attempts = ["agent-1", "agent-2", "agent-3"];
    let reason = "It is the only one that passed and left the existing tests alone.";
    assert_eq!(
        result["best_of"],
        json!({"winner": "agent-3", "reason": reason, "attempts": attempts})
    );
    for part in
        ["Report of plain", "left the existing tests alone", "check_failed", "changed tests"]
    {
        assert_has(text(&result["result"]), part);
    }
    assert_eq!((project.read("answer"), listed(&project).len()), ("wrong\n".into(), 3));

    // A loser that the user has worked on since is theirs.
    std::fs::write(Path::new(text(&listed(&project)[0]["path"])).join("mine"), "").unwrap();
    worktrees(&project, &["merge", "attempt-3-fix-it"]).success();
    assert_eq!(project.read("answer"), "right\n");
    assert_eq!(project.git(&["branch", "--list", "agent/*"]), "+ agent/attempt-1-fix-it");
}

#[test]
fn a_read_only_judge_compares_the_diffs_and_its_choice_is_merged() {
    let (project, model) = (project(), contestants(verdict("agent-3")));
    let flags = ["-p", "Fix it", "--merge", "--disallowedTools", "Read(./sec*)"];

    let run = best_of(&project, &model, "plain wrong wordy").run(&flags).success();

    assert_has(&run.stdout, "Winner: agent-3. The judge chose it: It explains itself.");
    assert_eq!(project.read("answer"), "right, at length\n");
    let judge = model.requests().into_iter().find(|request| is_judge(request)).unwrap();
    assert_eq!(judge.tools, ["Read", "Glob", "Grep"]);
    assert_has(&judge.first_user_text, "+right, at length");
    for part in ["still wrong", "KEY", "wordy"] {
        assert_lacks(&judge.first_user_text, part);
    }
    assert_none_left(&project);
}

#[test]
fn without_a_verdict_the_smallest_change_wins_and_discarding_it_ends_all() {
    let (project, model) = (project(), contestants(verdict("agent-9")));

    let result = best_of(&project, &model, "wordy plain").ask("Fix it").success().json();

    assert_eq!(result["best_of"]["winner"], "agent-2");
    assert_has(text(&result["result"]), "the judge gave no verdict");
    let discarded = worktrees(&project, &["discard", "attempt-2-fix-it"]).success();
    assert_has(discarded.stdout, "removed too: agent/attempt-1-fix-it");
    assert_none_left(&project);
}

#[test]
fn with_no_passing_attempt_it_exits_3_and_continue_gives_each_another_try() {
    let project = project();
    let idle = Server::new(|_| Reply::text("It looks fine."));
    let flags = ["--best-of", "2", "--merge", "--append-system-prompt", "BE BRIEF"];

    let result = project.deputize(&idle).args(&flags).args(&CHECK).ask("Fix it").exits(3).json();

    assert_eq!(result["best_of"], json!({"winner": null, "attempts": ["agent-1", "agent-2"]}));
    assert!(idle.requests().iter().all(|request| request.system.contains("BE BRIEF")));
    let model = Server::new(|request| match request.results.len() {
        _ if is_judge(request) => verdict("agent-2"),
        0 => Reply::bash("echo right > answer"),
        _ => Reply::text("Fixed"),
    });
    let result = project.deputize(&model).args(&JSON).run(&["-p", "-c"]).success().json();
    assert_eq!(result["best_of"]["winner"], "agent-2");
    assert_eq!(project.read("answer"), "right\n");
}

#[test]
fn after_each_kill_it_goes_on_and_no_finished_attempt_runs_again() {
    let project = project();
    let stuck = Server::new(|request| match (request.turn, &*request.model) {
        (0, _) => Reply::bash(&format!("echo right {} > answer", request.model)),
        (_, "plain") => Reply::text("Done"),
        _ => Reply::never(),
    });
    let flags = ["-p", "Fix it", "--merge", "--output-format", "stream-json"];
    let running = best_of(&project, &stuck, "plain wordy").spawn(&flags);
    running.wait_for("agent_finished");
    stuck.wait_for(|requests| requests.len() == 4);
    running.kill();

    let model = contestants(Reply::never());
    let running = project.deputize(&model).spawn(&["-p", "--continue"]);
    model.wait_for(|requests| requests.iter().any(|request| is_judge(request)));
    running.kill();

    let model = contestants(verdict("agent-2"));
    for _ in 0..2 {
        let result = project.deputize(&model).args(&JSON).run(&["-p", "-c"]).success().json();
        assert_eq!(result["best_of"]["winner"], "agent-2");
        assert_eq!((project.read("answer"), model.requests().len()), ("right wordy\n".into(), 1));
    }
    assert_none_left(&project);

    // A new prompt is an ordinary one, whose agent knows what came of it.
    project.run(&model, &["-p", "-c", "And now?"]).success();
    assert_has(model.last().all_text(), "Winner: agent-2");
}

#[test]
fn what_is_wrong_is_found_before_any_request() {
    let (project, model) = (project(), contestants(Reply::never()));
    for (flags, cause) in [
        ("--best-of 2 Go", "needs --check"),
        ("--best-of 0 --check true Go", "from 1 to"),
        ("--best-of nowhere/a,sonnet --check true Go", "nowhere"),
        ("--best-of 3 --max-agents 2 --check true Go", "--max-agents is 2"),
        ("--best-of 2 --agent Explore --check true Go", "read-only"),
        ("--best-of 2 --check true @Explore", "--agent Explore"),
        ("--best-of 2 --check true --continue", "needs a prompt"),
        ("--merge Go", "--best-of"),
    ] {
        let run = project.deputize(&model).args(&["-p"]).run(&Vec::from_iter(flags.split(' ')));
        assert_has(run.exits(2).stderr, cause);
    }
    let bare = Project::without_git();
    let run = bare.deputize(&model).args(&["--best-of", "2"]).args(&CHECK).ask("Go");
    assert_has(run.exits(2).stderr, "git init");
    assert!(model.requests().is_empty());
}

#[test]
fn the_winner_is_not_merged_into_a_branch_that_the_user_has_switched_to() {
    let project = project();
    let root = project.root.clone();
    let model = Server::new(move |request| match request.turn {
        0 => Reply::bash("echo right > answer"),
        _ => {
            let mut git = std::process::Command::new("git");
            git.args(["switch", "--quiet", "--create", "other"])
                .current_dir(&root)
                .status()
                .unwrap();
            Reply::text("Fixed")
        }
    });

    let run = best_of(&project, &model, "plain").run(&["-p", "Fix it", "--merge"]).exits(1);

    assert_has(run.stderr, "from main to other");
    assert_eq!((project.read("answer"), listed(&project).len()), ("wrong\n".into(), 1));
}

#[test]
fn the_judge_does_not_run_on_a_model_that_has_just_failed() {
    let project = project();
    let model = Server::new(|request| match (request.turn, &*request.model) {
        (_, "broken") => Reply::error(404, "no such model"),
        _ if is_judge(request) => verdict("agent-3"),
        (0, name) => Reply::bash(&format!("echo right {name} > answer")),
        _ => Reply::text("Fixed"),
    });

    let result = best_of(&project, &model, "broken one two").ask("Fix it").success().json();

    assert_eq!(result["best_of"]["winner"], "agent-3");
}
