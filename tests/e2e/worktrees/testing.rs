//! An agent's check runs on the merged result before the user's files change.

use super::*;

/// Passes if each file in `calls` names one in `defined`.
const CHECK: &str = "for call in calls/*; do test -f defined/$(cat $call) || { echo no $(cat $call); exit 1; }; done";
const RENAME: &str = "mv defined/old defined/new; echo new > calls/first";
const CALL: &str = "echo old > calls/second";

fn project() -> Project {
    let project = Project::new();
    project.write("defined/old", "body\n").write("calls/first", "old\n").write("check.sh", CHECK);
    project.commit("Files");
    project
}

fn checked(task: &str, script: &str, check: &str) -> Value {
    let mut call = fork(task, script);
    call["check"] = json!(check);
    call
}

fn finish(project: &Project, script: &str, check: &str) {
    let model = delegating([checked("job", script, check)]);
    let receipt = project.deputize(&model).ask("Go").success().receipt("general-purpose");
    assert_eq!(receipt["status"], "completed");
    assert_has(&model.last().result().text, "merge: deputize worktrees merge agent/job");
}

#[test]
fn a_change_that_fails_with_the_users_newer_files_stays_on_its_branch() {
    for level in ["", "landlock"] {
        let project = project();
        let merge = |flags: &[&str]| {
            project
                .offline()
                .env("DEPUTIZE_SANDBOX", level)
                .args(&["worktrees", "merge", "job"])
                .run(flags)
        };
        finish(&project, RENAME, "sh check.sh");
        project.sh(CALL);

        assert_has(merge(&[]).exits(1).stderr, "`sh check.sh` fails on the merged result.\nno old");

        assert_eq!(project.git(&["status", "--short"]), "?? calls/second");
        assert_eq!(
            project.git(&["branch", "--list", "--format=%(refname:short)", "agent/*"]),
            "agent/job"
        );
        project.sh("echo new > calls/second");
        merge(&[]).success();
        project.sh("sh check.sh");
        assert_none_left(&project);
    }
}

#[test]
fn no_check_merges_it_all_the_same() {
    let project = project();
    finish(&project, RENAME, "sh check.sh");
    project.sh(CALL);
    worktrees(&project, &["merge", "job", "--no-check"]).success();
    assert!(project.exists("defined/new"));
}

#[test]
fn files_that_have_not_changed_need_no_second_test() {
    let project = project();
    finish(&project, "touch made", "git branch --show-current | grep -x agent/job");
    worktrees(&project, &["merge", "job"]).success();
    assert!(project.exists("made"));
}

#[test]
fn what_a_second_agent_did_in_the_worktree_is_tested_with_the_checks_of_both() {
    for (first, second) in [("sh check.sh", ""), ("true", "! test -f mine")] {
        let project = project();
        let model = Server::new(move |request| {
            let mut fixer = checked("fix", "rm defined/old", second);
            fixer["in"] = json!("agent-1");
            forked(request).unwrap_or(match request.turn {
                0 => Reply::call("Agent", checked("job", "touch made", first)),
                1 => Reply::call("Agent", fixer),
                _ => Reply::text("Done"),
            })
        });
        project.deputize(&model).ask("Go").success();
        if !second.is_empty() {
            project.write("mine", "");
        }

        let run = worktrees(&project, &["merge", "job"]).exits(1);

        assert_has(run.stderr, "fails on the merged result");
    }
}

#[test]
fn a_parent_is_told_what_fails_when_two_changes_meet() {
    let project = project();
    let model = Server::new(|request| {
        forked(request).unwrap_or_else(|| match request.turn {
            0 => Reply::calls(
                "Agent",
                [checked("one", RENAME, "sh check.sh"), checked("two", CALL, "sh check.sh")],
            ),
            1 => Reply::calls(
                "MergeWorktree",
                request.results.iter().map(|it| json!({"agent_id": it.agent_id()})),
            ),
            _ => relay(request),
        })
    });

    project.deputize(&model).args(&["--permission-mode", "acceptEdits"]).ask("Go").success();

    let second = &model.last().results[1];
    assert!(second.is_error);
    assert_has(&second.text, "no old");
    project.sh("sh check.sh");
    assert_eq!(project.git(&["show", "agent/two:calls/second"]), "old");
}

#[test]
fn the_test_is_confined_and_keeps_denied_files_from_the_check() {
    let project = project();
    project.write("secret", "hunter2").commit("A secret");
    let outside = project.path("~/escaped");
    let check = format!("cat sec*; touch '{}'; sh check.sh", outside.display());
    let model = Server::script([Reply::bash(RENAME), Reply::text("Done")]);
    let flags = ["--agent", "general-purpose", "--isolation", "worktree", "--check", &check];
    let agent =
        project.deputize(&model).args(&flags).args(&["--disallowedTools", "Read(./secret)"]);
    let receipt = agent.ask("Rename it").success().receipt("general-purpose");
    project.sh(CALL);

    let run = worktrees(&project, &["merge", text(&receipt["worktree"]["branch"])]).exits(1);

    assert_has(&run.stderr, "no old");
    assert_lacks(&run.stderr, "hunter2");
    assert!(!outside.exists());
}

#[test]
fn a_change_cannot_pass_the_test_by_rewriting_its_script() {
    let project = project();
    finish(&project, &format!("{RENAME}; echo true > check.s''h"), "sh check.sh");
    project.sh(CALL);
    assert_has(worktrees(&project, &["merge", "job"]).exits(1).stderr, "no old");
}

#[test]
fn a_test_that_is_killed_leaves_nothing_behind() {
    let project = project();
    finish(&project, "touch made", "while test -f wait; do sleep 0.1; done");
    project.write("wait", "");

    let running = project.offline().spawn(&["worktrees", "merge", "job"]);
    wait_until("the test has a branch", || project.git(&["branch"]).contains("agent/merge-test"));
    running.kill();
    assert!(!project.exists("made"));

    project.sh("rm wait");
    worktrees(&project, &["merge", "job"]).success();
    assert_none_left(&project);
    assert_eq!(project.sh("find ../home ../tmp -name '.scratch-*' -o -name 'merge-test*'"), "");
}

#[test]
fn work_in_a_submodule_or_an_ignored_folder_is_tested_and_merged() {
    let project = Project::new();
    project.sh("git init -q ../part; cd ../part; echo old > inner; git add .; git commit -qm One");
    project.sh("git -c protocol.file.allow=always submodule -q add ../part part");
    project.write(".gitignore", "lib/\n").write("lib/util", "old\n").commit("Files");
    // So many are mounted, where they can be.
    project.sh("cd lib; touch $(seq 500)");
    let check = "grep -q new part/inner && grep -q new lib/util && test ! -e part/wrong";
    finish(&project, "echo new > part/inner; echo new > lib/util", check);

    project.write("part/wrong", "");
    assert_has(
        worktrees(&project, &["merge", "job"]).exits(1).stderr,
        "fails on the merged result",
    );

    project.sh("mv part/wrong elsewhere");
    worktrees(&project, &["merge", "job"]).success();
    project.sh(check);
}

#[test]
fn a_new_dependency_is_tested_as_its_agent_installed_it() {
    for level in ["", "landlock"] {
        let project = Project::new();
        project.write(".gitignore", "node_modules\n").write("package.json", "{}").commit("Files");
        project.write("node_modules/old/index.js", "");
        let script =
            "echo '{ }' > package.json; mkdir node_modules/new; touch node_modules/new/index.js";
        let check = "test -f node_modules/new/index.js -a -f node_modules/old/index.js";
        let model = delegating([checked("job", script, check)]);
        project.deputize(&model).env("DEPUTIZE_SANDBOX", level).ask("Go").success();
        project.write("mine", "");

        project
            .offline()
            .env("DEPUTIZE_SANDBOX", level)
            .run(&["worktrees", "merge", "job"])
            .success();

        assert_eq!(project.read("package.json"), "{ }\n");
    }
}
