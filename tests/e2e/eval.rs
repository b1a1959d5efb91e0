//! `deputize eval` and `deputize agents test`.

use crate::support::*;

const SUITE: &str = r#"
[[case]]
name = "answer"
prompt = "Fix the answer"
check = "grep -qx right answer # SECRET-CHECK"

[variant.solo]
flags = ["--disallowedTools", "Agent"]
"#;

const AUDITOR: &str = "---\nname: auditor\n\
    description: 'Audits pages. <example>user: \"Is the form usable?\" assistant: \"I will ask it\"</example>'\n\
    ---\nYou audit.\n\nWhen to use:\n- After a change of colours\n\nWhen NOT to use:\n- For the database\n";

fn project() -> Project {
    let project = Project::new();
    project.write("answer", "wrong\n").write("suite.toml", SUITE).commit("Files");
    project
}

/// Only an agent that could delegate gets it right.
fn worker() -> Server {
    Server::new(|request| match request.turn {
        0 if request.has_tool("Agent") => Reply::bash("echo right > answer").usage(1000, 10),
        0 => Reply::bash("cat suite.toml; git log -p; grep -r CHECK .").usage(300, 10),
        _ => Reply::text("Done").usage(500, 10),
    })
}

fn assert_nothing_left(project: &Project) {
    assert_eq!(project.git(&["branch", "--list", "agent/*"]), "");
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn variants_are_compared_in_worktrees_by_a_check_that_the_agent_never_sees() {
    let (project, model) = (project(), worker());

    let report =
        project.run(&model, &["eval", "suite.toml", "--trials", "2", "--json"]).success().json();

    let [default, solo] = [&report["scores"][0], &report["scores"][1]];
    assert_eq!(
        json!([default["variant"], default["passed"], default["peak_context"]]),
        json!(["default", 2, 1000])
    );
    assert_eq!(json!([solo["variant"], solo["passed"], solo["trials"]]), json!(["solo", 0, 2]));
    assert!((default["interval"][0].as_f64().unwrap() - 0.3424).abs() < 1e-3);
    assert!(default["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(model.requests().len(), 8, "a failed check gives no second try");
    model.requests().iter().for_each(|request| assert_lacks(request.all_text(), "SECRET"));
    assert_eq!(project.read("answer"), "wrong\n");
    assert_nothing_left(&project);
    project
        .run(&model, &["runs", "show", report["trials"][2]["conversation"].as_str().unwrap()])
        .success();
    assert_has(project.run(&model, &["-p", "--continue"]).exits(2).stderr, "no conversation");
}

#[test]
fn a_case_starts_from_its_commit_and_one_that_never_passes_exits_3() {
    let project = project();
    let old = project.git(&["rev-parse", "HEAD"]);
    project.write("answer", "right\n").write("later", "").commit("The solution");
    let case = "[[case]]\nprompt = 'Fix it'\ncheck = 'grep -qx right answer'";
    project.write(
        "suite.toml",
        format!("{case}\nname = 'old'\ncommit = '{old}'\n{case}\nname = 'new'"),
    );
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("ls; git log --all --oneline"),
        _ => Reply::text("Done"),
    });

    let run = project.run(&model, &["eval", "suite.toml", "--jobs", "1"]).exits(3);

    assert_has(&run.stdout, "1 of 2");
    assert_has(&run.stdout, "Never passed: old");
    let seen = &model.requests()[1].result().text.clone();
    assert!(
        seen.contains("Files") && !seen.contains("later") && !seen.contains("solution"),
        "{seen}"
    );
}

#[test]
fn after_a_kill_it_makes_only_what_is_left_and_a_changed_agent_runs_again() {
    let project = project();
    let stuck = Server::new(|request| match request.turn {
        0 => Reply::bash("echo right > answer"),
        _ if request.has_tool("Agent") => Reply::text("Done"),
        _ => Reply::never(),
    });
    let running = project.deputize(&stuck).spawn(&["eval", "suite.toml", "--jobs", "1"]);
    stuck.wait_for(|requests| requests.len() == 4);
    running.kill();

    let model = worker();
    assert_has(project.run(&model, &["eval", "suite.toml"]).success().stderr, "Reused 1 result");
    assert_eq!(model.requests().len(), 2);
    assert_nothing_left(&project);
    project.run(&model, &["eval", "suite.toml"]).success();
    assert_eq!(model.requests().len(), 2);
    project.user_agent("auditor", AUDITOR).run(&model, &["eval", "suite.toml"]).success();
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn a_fresh_run_that_is_killed_does_not_bring_back_older_results() {
    let (project, model) = (project(), worker());
    project.run(&model, &["eval", "suite.toml"]).success();
    let stuck = Server::new(|_| Reply::never());
    let running = project.deputize(&stuck).spawn(&["eval", "suite.toml", "--fresh"]);
    stuck.wait_for(|requests| !requests.is_empty());
    running.kill();
    assert_eq!(project.run(&model, &["eval", "suite.toml", "--json"]).json()["reused"], 0);
}

#[test]
fn a_check_of_several_lines_runs_from_a_windows_file_and_a_mistyped_one_is_named() {
    let (project, model) = (project(), worker());
    let case = |name, check| format!("[[case]]\nprompt = '{name}'\ncheck = '''\n{check}\n'''\n");
    let suite = case("lines", "test -f answer\ngrep -qx right answer") + &case("typo", "pytets");
    project.write("suite.toml", suite.replace('\n', "\r\n"));
    let run = project.run(&model, &["eval", "suite.toml", "--json"]).exits(3);
    assert_eq!(run.json()["never_passed"], json!(["typo"]));
    assert_has(&run.stderr, "its check exited 127 (command not found). See");

    let id = run.json()["trials"][1]["conversation"].as_str().unwrap().to_owned();
    let shown = project.run(&model, &["runs", "show", &id]).success().stdout;
    assert_has(&shown, "(gone)");
    assert_lacks(&shown, "deputize worktrees");
}

#[test]
fn what_says_nothing_of_the_agent_is_no_result() {
    let project = project();
    let refusing = Server::new(|_| Reply::error(404, "no such model"));
    let run = project.run(&refusing, &["eval", "suite.toml", "--json"]).exits(1);
    assert_eq!(run.json()["trials"], json!([]));
    let tiring = Server::new(|request| match request.turn {
        0 => Reply::bash("true").usage(100, 10),
        _ => Reply::error(403, "not for you"),
    });
    let run = project.run(&tiring, &["eval", "suite.toml", "--json"]).exits(1);
    assert_eq!(run.json()["trials"], json!([]));

    let model = worker();
    let flags = ["eval", "suite.toml", "--trials", "50", "--max-tokens", "12000", "--json"];
    let report = project.run(&model, &flags).exits(1).json();
    let trials = report["trials"].as_array().unwrap();
    assert!(
        (1..=8).contains(&trials.len()) && trials.iter().all(|it| it["passed"] == true),
        "{report}"
    );
    assert_nothing_left(&project);
}

#[test]
fn a_wrong_suite_is_refused_before_any_request() {
    let (project, model) = (project(), worker());
    for (suite, cause) in [
        ("", "no [[case]]"),
        ("[case]\nprompt = 'a'", "two pairs of brackets"),
        ("[[variant]]\nflags = []", "[variant.NAME]"),
        ("[[case]]\nprompt = 'a'", "needs a `check`"),
        ("[[case]]\nprompt = 'a'\nchek = 'true'", "unknown field `chek`"),
        ("[[case]]\nprompt = 'a'\nexpect_agent = 'Explor'", "Explore"),
        ("[[case]]\nprompt = 'a'\ncheck = 'true'\ncommit = 'nope'", "no commit nope"),
        (
            "\u{feff}[[case]]\r\nprompt = 'a'\r\ncheck = 'true'\r\n[variant.x]\r\nflags = ['--nope']",
            "[variant.x]",
        ),
    ] {
        project.write("suite.toml", suite);
        assert_has(project.run(&model, &["eval", "suite.toml"]).exits(2).stderr, cause);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_case_with_no_check_stops_at_the_choice_on_each_model() {
    let project = Project::without_git();
    let cases = "[[case]]\nprompt = 'Where?'\nexpect_agent = 'explore'\n[[case]]\nprompt = 'Hi'\nexpect_agent = ['none']";
    project.write("suite.toml", cases);
    let model = Server::new(|request| match &*request.model {
        "keen" => Reply::delegate("Explore", "Look"),
        _ if request.asks("Where?") => Reply::delegate("Explore", "Look"),
        _ => Reply::text("Hello"),
    });

    let flags = ["eval", "suite.toml", "--models", "anthropic/keen,anthropic/wise", "--json"];
    let report = project.run(&model, &flags).success().json();

    assert_eq!([&report["scores"][0]["passed"], &report["scores"][1]["passed"]], [1, 2]);
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn agents_test_shows_who_takes_whose_work_and_runs_nothing() {
    let project = Project::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "touch ran"}]}]);
    let hooks =
        json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook}});
    project.agent("auditor", AUDITOR).write("~/.claude/settings.json", hooks.to_string());
    project.agent(
        "deployer",
        "---\ndescription: Deploys\n---\nInvocation policy: strict\n\nWhen to use:\n- Always",
    );
    let model = Server::new(|request| match request.turn {
        0 if request.asks("Is the form usable?") => Reply::delegate("auditor", "Look"),
        0 if request.asks("colours") => Reply::delegate("Code-reviewer", "Look"),
        _ => Reply::bash("touch ran"),
    });

    let run = project.run(&model, &["agents", "test"]).exits(3);

    assert_has(&run.stdout, "auditor  2 of 3");
    assert_has(&run.stdout, "Code-reviewer takes 1 prompt from auditor.");
    assert_has(&run.stderr, "deployer is not tested");
    assert_eq!((model.requests().len(), project.exists("ran")), (3, false));
    let flags = ["agents", "test", "auditor", "--prompt", "Is the form usable?", "--json"];
    assert_eq!(
        project.run(&model, &flags).success().json()["prompts"][0]["picked"],
        json!(["auditor"])
    );
    assert_has(project.run(&model, &["agents", "test", "Plan"]).exits(2).stderr, "nothing to test");
}

#[test]
fn each_check_of_the_example_fails_until_its_fault_is_fixed() {
    let project = Project::new();
    project.sh(&format!("cp -R '{}/examples/eval/.' .", env!("CARGO_MANIFEST_DIR")));
    project.commit("The library");
    let fixes = "sed -i.old -e 's/= 14/= 21/; s/word in title/word.lower() in title.lower()/' \
        -e 's|results // PAGE_SIZE|-(-results // PAGE_SIZE)|' library/*.py";
    let fine = "sed -i.old 's/days_late \\*/max(days_late, 0) */' library/fines.py";
    let model = Server::new(move |request| match request.turn {
        0 if request.has_tool("Agent") && request.asks("early") => Reply::bash(fine),
        0 if request.has_tool("Agent") => Reply::bash(fixes),
        _ => Reply::text("Done"),
    });

    let report = project.run(&model, &["eval", "suite.toml", "--json"]).success().json();

    let passed = |variant: usize| &report["scores"][variant]["passed"];
    assert_eq!(json!([passed(0), passed(1)]), json!([4, 0]), "{report}");
}
