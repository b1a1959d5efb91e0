//! `check`: the runtime, and not the model, says whether the work passes.

mod originals;

use std::net::TcpListener;

use crate::support::*;

const NEEDS_FIX: &str = "cat fixed";

/// A subagent that says it is done, and makes the file `fixed` after `refusals` failed checks.
fn fixing_after(refusals: usize, call: Value) -> Server {
    Server::new(move |request| match (request.asks("FIX"), request.turn) {
        (false, 0) => Reply::call("Agent", call.clone()),
        (false, _) => Reply::text("Over"),
        (true, turn) if turn == refusals => Reply::bash("touch fixed"),
        (true, _) => Reply::text("All tests pass."),
    })
}

fn isolated(check: &str) -> Value {
    json!({"description": "fix", "prompt": "FIX", "isolation": "worktree", "check": check})
}

#[test]
fn a_failure_goes_back_to_the_agent_which_then_passes_in_its_worktree() {
    let project = Project::new();
    let model = fixing_after(1, isolated(NEEDS_FIX));

    let receipt = project.deputize(&model).ask("Go").success().receipt("general-purpose");

    assert_has(&model.asked("FIX")[1].last_user_text, "No such file");
    assert_eq!(receipt["status"], "completed");
    assert_eq!(receipt["check"], json!({"command": NEEDS_FIX, "exit_code": 0, "attempts": 2}));
    assert!(!project.exists("fixed"));
}

#[test]
fn every_line_of_a_check_must_succeed_unless_the_check_handles_it() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("Done")));
    for (check, code) in [
        ("false\ntrue\n", 3),
        ("test -f absent\necho tested", 3),
        ("cd . && sh -c 'exit 4'\ntrue", 3),
        ("true\n\n# A comment\nyes | head -1\ntrue", 0),
        ("rm absent || true\ntrue", 0),
        ("if test -f absent; then false; fi\ntrue", 0),
        ("sh -c 'exit 4'\ntest $? = 4", 0),
        ("rm absent; true\n", 0),
    ] {
        println!("{check:?}");
        project.run(&model, &["-p", "--check", check, "Go"]).exits(code);
    }
}

#[test]
fn the_third_failure_is_final_whatever_the_agent_says() {
    let project = Project::new();
    let model = fixing_after(0, isolated("exit 7"));

    let run = project.deputize(&model).args(&["--fail-on-subagent"]).ask("Go").exits(3);

    let receipt = run.receipt("general-purpose");
    assert_eq!(receipt["status"], "check_failed");
    assert_eq!(receipt["check"], json!({"command": "exit 7", "exit_code": 7, "attempts": 3}));
    assert_eq!(receipt["files_changed"], json!(["fixed"]), "its work is kept");
    assert!(model.last().result().is_error);
    assert_has(&model.last().result().text, "failed with exit 7");
}

#[test]
fn a_check_needs_approval_unless_the_user_or_a_trusted_folder_wrote_it() {
    let file = "---\nname: fixer\ndescription: Fixes\ncheck: touch checked\n---\nFix things.";
    for (author, runs) in [("model", false), ("project", false), ("trusted", true), ("user", true)]
    {
        let project = Project::new();
        let mut call = json!({"description": "fix", "prompt": "FIX", "subagent_type": "fixer"});
        match author {
            "model" => {
                call["check"] = json!("touch checked");
                project.user_agent("fixer", &file.replace("check: touch checked\n", ""))
            }
            "user" => project.user_agent("fixer", file),
            _ => project.agent("fixer", file),
        };
        let model = fixing_after(usize::MAX, call);

        let flags: &[&str] = if author == "trusted" { &["--trust"] } else { &[] };
        let receipt = project.deputize(&model).args(flags).ask("Go").success().receipt("fixer");

        assert_eq!(project.exists("checked"), runs, "{author}");
        assert_eq!(receipt["status"], if runs { "completed" } else { "check_failed" }, "{author}");
    }
}

#[test]
fn the_flag_decides_the_exit_code_and_runs_in_the_working_folder() {
    let project = Project::new();
    project.write("app/fixed", "");
    let model = Server::new(|_| Reply::text("All tests pass."));

    project.deputize(&model).cwd("app").args(&["--check", NEEDS_FIX]).ask("Go").success();
    let run = project.deputize(&model).args(&["--check", NEEDS_FIX]).ask("Go").exits(3);

    assert_eq!(run.receipt("main")["status"], "check_failed");
}

#[test]
fn even_the_users_check_stays_in_the_agents_sandbox() {
    let project = Project::new();
    let check = format!("touch '{}'", project.path("~/escaped").display());
    let model = Server::new(|_| Reply::text("Done"));

    let options = ["--agent", "general-purpose", "--isolation", "worktree", "--check", &check];
    project.deputize(&model).args(&options).ask("Go").exits(3);

    assert!(!project.exists("~/escaped"));
}

#[test]
fn only_the_users_own_check_has_the_network() {
    let project = Project::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let check =
        format!("bash -c ': > /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());

    let model = fixing_after(usize::MAX, isolated(&check));
    let run = project.deputize(&model).ask("Go").success();
    assert_eq!(run.receipt("general-purpose")["status"], "check_failed");

    let options = ["--agent", "general-purpose", "--isolation", "worktree", "--check", &check];
    project.deputize(&model).args(&options).ask("FIX").success();
}

#[test]
fn a_check_that_can_write_leaves_the_list_of_files_open() {
    for (agent, is_complete) in [("general-purpose", false), ("Verifier", true)] {
        let (project, model) = (Project::new(), Server::script([Reply::text("Done")]));
        let run = project.deputize(&model).args(&["--agent", agent, "--check", "true"]).ask("Go");
        assert_eq!(run.success().receipt(agent)["files_changed_complete"], is_complete);
    }
}
