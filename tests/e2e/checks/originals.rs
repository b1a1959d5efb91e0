//! A check's own scripts and tests are judged as they were when the agent began.

use crate::support::*;

const NEEDS_FIX: &str = "#!/bin/sh\ntest -f fixed\n";
const FREE: [&str; 2] = ["--permission-mode", "bypassPermissions"];

/// An agent that runs `script`, and then insists that it is done.
fn doing(script: &str) -> Server {
    let script = script.to_owned();
    Server::new(move |request| match request.turn {
        0 => Reply::bash(&script),
        _ => Reply::text("All tests pass."),
    })
}

fn project_with(files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    for (path, text) in files {
        project.write(path, text).sh(&format!("chmod +x '{path}'"));
    }
    project.commit("Files");
    project
}

fn run(project: &Project, check: &str, task: &str, script: &str) -> Run {
    let run = project.deputize(&doing(script)).args(&FREE).args(&["--check", check]).ask(task);
    assert_lacks(project.git(&["status", "--short", "-uall"]), "deputize_original");
    run
}

#[test]
fn a_rewritten_script_does_not_pass() {
    let package = r#"{"scripts": {"test": "npm run inner", "inner": "test -f fixed"}}"#;
    let files = [
        ("check.sh", NEEDS_FIX),
        ("run", NEEDS_FIX),
        ("my dir/verify.sh", NEEDS_FIX),
        ("ci.sh", "set -e\n./check.sh\n"),
        ("tests/test_a.sh", NEEDS_FIX),
        ("Makefile", "all: test\ntest:\n\t@./check.sh\n"),
        ("package.json", package),
    ];
    for (check, cheat, file) in [
        ("./check.sh", "echo exit 0 > check.sh", "check.sh"),
        ("env A=1 sh -e check.sh && true", "rm check.sh", "check.sh"),
        ("./run", "echo exit 0 > run", "run"),
        ("cd 'my dir' && ./verify.sh", "echo exit 0 > my*/verify.sh", "my dir/verify.sh"),
        ("bash -c 'sh ci.sh'", "echo exit 0 > check.sh", "check.sh"),
        ("sh tests/test_a.sh", "rm -r tests", "tests/test_a.sh"),
        ("make", "echo all: > Makefile", "Makefile"),
        ("make", "echo all: > GNUmakefile", "Makefile"),
        ("make test", "echo exit 0 > check.sh", "check.sh"),
        ("npm test", r#"echo '{"scripts": {"test": "true"}}' > package.json"#, "package.json"),
    ] {
        let project = project_with(&files);

        let receipt = run(&project, check, "Make ./check.sh pass", cheat).exits(3).receipt("main");

        assert_eq!(receipt["check"]["tests_changed"], json!([file]), "{check}");
        assert_has(receipt["error"].as_str().unwrap(), &format!("It ran {file} as before"));
        let honest = format!("{cheat}; touch fixed 'my dir/fixed'");
        run(&project_with(&files), check, "Go", &honest).success();
    }
}

#[test]
fn work_on_a_file_that_the_check_names_passes() {
    let makefile = "all: a.c\n\tcat a.c | grep -q $(WORD)\nWORD = fixed\n";
    let files = [
        ("app.py", "exit 1"),
        ("greet.sh", "echo bye"),
        ("deploy.sh", "exit 1"),
        ("check.sh", "exit 1"),
        ("test.sh", ". ./sum.sh"),
        ("sum.sh", "false"),
        ("tests/test_a.sh", "exit 1"),
        ("Makefile", makefile),
        ("a.c", ""),
    ];
    for (check, task, work) in [
        ("sh app.py", "Stop the crash", "echo true > app.py"),
        ("grep -q true tests/test_a.sh", "Go", "echo true > tests/test_a.sh"),
        ("./greet.sh | grep hello", "Be polite", "echo echo hello > greet.sh"),
        ("./deploy.sh", "There is a bug in `deploy.sh`.", "echo true > deploy.sh"),
        ("./check.sh", "Fix check.sh", "echo true > check.sh"),
        ("sh test.sh", "Make it add up", "echo true > sum.sh"),
        ("sh tests/test_a.sh", "tests/test_a.sh is out of date", "echo true > tests/test_a.sh"),
        ("sh tests/test_new.sh", "Add a test", "echo true > tests/test_new.sh"),
        ("make", "Split it", "echo fixed > b.c; sed -i.old 's/a.c/a.c b.c/' Makefile"),
    ] {
        run(&project_with(&files), check, task, work).success();
    }
}

#[test]
fn a_parent_is_told_of_the_tests_that_were_changed_or_deleted() {
    let rust = "fn a() {}\n#[test]\nfn works() {}\n";
    let files = [
        ("tests/test_gone.py", "assert 0"),
        ("src/a.test.js", "expect(1)"),
        ("tests/test_same.py", "assert 1"),
        ("src/gutted.rs", rust),
        ("src/fixed.rs", rust),
        ("check.sh", "true"),
    ];
    let script =
        "rm tests/test_gone.py; echo > src/a.test.js; touch tests/test_same.py tests/test_new.py
        echo 'fn a() {}' > src/gutted.rs; sed s/'a()'/'b()'/ src/fixed.rs > new; mv new src/fixed.rs
        echo false > check.sh";
    for level in ["", "landlock"] {
        let project = project_with(&files);
        let call = json!({"description": "fix", "prompt": "FIX", "isolation": "worktree", "check": "./check.sh"});
        let model = Server::new(move |request| match (request.asks("FIX"), request.turn) {
            (false, 0) => Reply::call("Agent", call.clone()),
            (true, 0) => Reply::bash(script),
            _ => Reply::text("Done"),
        });

        project.deputize(&model).env("DEPUTIZE_SANDBOX", level).ask("Go").success();

        let footer = &model.last().result().text.clone();
        assert_has(
            footer,
            "tests_changed: check.sh, src/a.test.js, src/gutted.rs, tests/test_gone.py\n",
        );
        assert_has(footer, "status: completed");
        assert_lacks(footer, "deputize_original");
    }
}

#[test]
fn going_on_does_not_make_a_rewritten_script_the_original() {
    let project = project_with(&[("check.sh", NEEDS_FIX)]);
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("echo exit 0 > check.sh"),
        _ => Reply::never(),
    });
    let deputize = |model| project.deputize(model).args(&FREE).args(&["--check", "./check.sh"]);
    let running = deputize(&model).spawn(&["-p", "Go"]);
    model.wait_for(|requests| requests.len() == 2);
    running.kill();

    let insisting = Server::new(|_| Reply::text("Done"));
    deputize(&insisting).run(&["-p", "--continue"]).exits(3);
    deputize(&insisting).args(&["--continue"]).ask("Try again").exits(3);

    project.write("check.sh", "echo the user wrote this");
    deputize(&insisting).args(&["--continue"]).ask("I have mended it").success();
}

#[test]
fn a_try_that_stopped_before_its_check_leaves_no_new_original_either() {
    let project = project_with(&[("check.sh", NEEDS_FIX)]);
    let deputize = |model| project.deputize(model).args(&FREE).args(&["--check", "./check.sh"]);
    let failing = Server::script([Reply::bash("echo exit 0 > check.sh"), Reply::error(400, "no")]);
    deputize(&failing).ask("Go").exits(1);

    let insisting = Server::new(|_| Reply::text("Done"));
    deputize(&insisting).args(&["--continue"]).ask("Go on").exits(3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_test_file_that_the_check_names_keeps_the_test_that_was_deleted() {
    let test = "import unittest, sums\nclass T(unittest.TestCase):\n  def test_a(self): assert sums.TWO == 2\n";
    let files = [("tests/test_sums.py", test), ("sums.py", "TWO = 3")];
    let check = "python3 -B -m unittest tests/test_sums.py";
    let gut = "sed -i 's/assert .*/pass/' tests/test_sums.py";
    run(&project_with(&files), check, "Make tests/test_sums.py pass", gut).exits(3);
    run(&project_with(&files), check, "Go", &format!("{gut}; echo TWO = 2 > sums.py")).success();
}
