//! Agents that work in a git worktree: what they start with, what they leave, and merging it.

mod best_of;
mod merging;
mod repairing;
mod resuming;
mod saving;
mod testing;
mod visiting;

use std::path::Path;

use crate::support::*;

/// Delegates `script` to an isolated agent, whose branch is named after `task`.
fn fork(task: &str, script: &str) -> Value {
    json!({"description": task, "prompt": format!("RUN {script}"), "isolation": "worktree"})
}

/// What an agent briefed by [`fork`] does: it runs its script, and reports the output.
fn forked(request: &Request) -> Option<Reply> {
    let (_, script) = request.first_user_text.split_once("RUN ")?;
    Some(match request.turn {
        0 => Reply::bash(script),
        _ if request.results.is_empty() => Reply::text("I can do no more."),
        _ => Reply::text(format!("It said: {}", request.result().text)),
    })
}

/// The results since the last turn, as the agent's own report.
fn relay(request: &Request) -> Reply {
    Reply::text(request.results.iter().map(|it| format!("{}\n", it.text)).collect::<String>())
}

/// A main agent that makes these calls in one turn, and repeats their results.
fn delegating(calls: impl IntoIterator<Item = Value>) -> Server {
    let calls = Reply::calls("Agent", calls);
    Server::new(move |request| {
        forked(request).unwrap_or(if request.turn == 0 { calls.clone() } else { relay(request) })
    })
}

/// The receipt of one isolated agent, on `agent/job`, that ran `script`.
fn job(project: &Project, folder: impl AsRef<Path>, script: &str) -> Value {
    let model = delegating([fork("job", script)]);
    project.deputize(&model).cwd(folder).ask("Go").success().receipt("general-purpose")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn worktrees(project: &Project, arguments: &[&str]) -> Run {
    project.offline().args(&["worktrees"]).run(arguments)
}

fn listed(project: &Project) -> Vec<Value> {
    worktrees(project, &["list", "--json"]).success().json().as_array().unwrap().clone()
}

#[track_caller]
fn assert_none_left(project: &Project) {
    assert_eq!(project.git(&["for-each-ref", "refs/heads/agent", "refs/deputize"]), "");
    assert_lacks(project.git(&["worktree", "list"]), "deputize/worktrees");
}

#[test]
fn an_agent_commits_on_its_own_branch_with_no_git_identity() {
    let project = Project::new();
    project.git(&["switch", "--quiet", "--create", "feature"]);
    project.write("a.txt", "old\n").commit("On the feature branch");
    let script = "git log --format=%s && echo new > a.txt && git status --short && git diff \
                  && git add a.txt && git commit -m Mine && echo left > b.txt";
    let model = delegating([fork("Fix the bug!", script)]);

    let run = project.deputize(&model).ask("Go").success();

    let receipt = run.receipt("general-purpose");
    assert_has(text(&receipt["report"]), "On the feature branch");
    assert_eq!(receipt["commands"][0]["exit_code"], 0);
    assert_eq!(receipt["files_changed"], json!(["a.txt", "b.txt"]));
    assert_eq!(receipt["worktree"]["branch"], "agent/fix-the-bug");
    assert!(!Path::new(text(&receipt["worktree"]["path"])).starts_with(&project.root));
    assert_eq!(project.git(&["status", "--short"]), "");
    assert_eq!(project.git(&["log", "-1", "--format=%s", "agent/fix-the-bug^"]), "Mine");

    // The commands that the parent is given work as they stand.
    let result = model.last().result().text.clone();
    let command = |label| result.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    assert_has(project.sh(command("review: ")), "+left");
    assert_eq!(command("merge: "), "git merge agent/fix-the-bug");
    project.sh(command("merge: "));
    assert_eq!(project.read("a.txt"), "new\n");
    assert!(listed(&project).is_empty());
    assert_none_left(&project);
}

#[test]
fn an_agent_sees_uncommitted_work_and_vanishes_if_it_changes_nothing() {
    let project = Project::new();
    project.write("staged", "").write("unstaged", "").commit("Files");
    project.sh("echo one > staged; git add staged; echo two > unstaged; echo three > untracked");
    let status = project.git(&["status", "--short"]);

    let receipt = job(&project, ".", "cat staged unstaged untracked");

    assert_has(text(&receipt["report"]), "one\ntwo\nthree");
    assert_eq!((&receipt["worktree"], &receipt["files_changed"]), (&Value::Null, &json!([])));
    assert_eq!(project.git(&["status", "--short"]), status);
    assert_none_left(&project);
}

#[test]
fn it_works_from_a_subfolder_a_detached_head_and_a_linked_worktree() {
    for (setup, folder, made) in [
        ("true", "src", "src/made"),
        ("git switch --quiet --detach", ".", "made"),
        (
            "git worktree add --quiet ../linked; echo linked > ../linked/src/a",
            "../linked/src",
            "../linked/src/made",
        ),
    ] {
        let project = Project::new();
        project.write("a", "root\n").write("src/a", "inner\n").commit("Files").sh(setup);

        job(&project, folder, "cp a made");

        assert!(!project.exists(made));
        project.offline().cwd(folder).run(&["worktrees", "merge", "agent/job"]).success();
        assert_eq!(project.read(made), project.read(format!("{folder}/a")), "{setup}");
        assert_none_left(&project);
    }
}

#[test]
fn without_a_commit_to_start_from_the_agent_does_not_run() {
    for (setup, fix) in [("true", "git init"), ("git init --quiet", "first commit")] {
        let project = Project::without_git();
        project.sh(setup);
        let model = delegating([fork("job", "touch made")]);

        project.deputize(&model).ask("Go").success();

        assert!(model.last().result().is_error);
        assert_has(&model.last().result().text, fix);
        assert!(model.asked("RUN").is_empty());
    }
}

#[test]
fn fifty_agents_start_in_one_turn_and_all_merge() {
    let project = Project::new();
    let model = delegating((0..50).map(|n| fork("job", &format!("echo {n} > file-{n}"))));

    let run = project.deputize(&model).args(&["--max-parallel", "50"]).ask("Go").success();

    let receipts = run.receipts("general-purpose");
    assert_eq!(receipts.iter().filter(|it| it["status"] == "completed").count(), 50);
    let merge = |it: &Value| {
        project.offline().spawn(&["worktrees", "merge", text(&it["worktree"]["branch"])])
    };
    for merging in receipts.iter().map(merge).collect::<Vec<_>>() {
        merging.wait().success();
    }
    (0..50).for_each(|n| assert_eq!(project.read(format!("file-{n}")), format!("{n}\n")));
    assert_none_left(&project);
}

#[test]
fn work_is_kept_when_the_agent_fails() {
    let project = Project::new();
    let model = Server::script([Reply::bash("echo half > half"), Reply::error(400, "no")]);

    let options = ["--agent", "general-purpose", "--isolation", "worktree"];
    let run = project.deputize(&model).args(&options).ask("Go").exits(1);

    let receipt = run.receipt("general-purpose");
    let file = format!("{}:half", text(&receipt["worktree"]["branch"]));
    assert_eq!(project.git(&["show", &file]), "half");
}

#[test]
fn a_child_of_an_isolated_agent_starts_from_its_files_and_merges_into_them() {
    let project = Project::new();
    let model = Server::new(|request| {
        forked(request).unwrap_or_else(|| match (request.asks("LEAD"), request.turn) {
            (false, 0) => Reply::call(
                "Agent",
                json!({"description": "lead", "prompt": "LEAD", "isolation": "worktree"}),
            ),
            (true, 0) => {
                Reply::bash("echo 1 > one && git add one && git commit -m One && echo 2 > two")
            }
            (true, 1) => Reply::call("Agent", fork("child", "cat one two > both")),
            (true, 2) => {
                Reply::call("MergeWorktree", json!({"agent_id": request.result().agent_id()}))
            }
            _ => relay(request),
        })
    });

    project.deputize(&model).ask("Go").success();

    assert!(!project.exists("both"));
    assert_eq!(project.git(&["show", "agent/lead:both"]), "1\n2");
    assert_eq!(listed(&project).len(), 1);
}

#[test]
fn a_worktree_stays_while_a_background_grandchild_works_in_it() {
    let project = Project::new();
    let lead_is_done =
        |seen: &[std::sync::Arc<Request>]| seen.iter().any(|it| it.asks("LEAD") && it.turn == 1);
    let model = Server::new(move |request| {
        match (forked(request), request.asks("LEAD"), request.turn) {
            (Some(reply), ..) => reply.when(lead_is_done),
            (_, false, 0) => Reply::call(
                "Agent",
                json!({"description": "lead", "prompt": "LEAD", "isolation": "worktree"}),
            ),
            (_, true, 0) => Reply::call(
                "Agent",
                json!({"description": "late", "prompt": "RUN sleep 0.2; echo late > late", "run_in_background": true}),
            ),
            _ => Reply::text("I changed nothing."),
        }
    });

    project.deputize(&model).ask("Go").success();

    assert_eq!(project.git(&["show", "agent/lead:late"]), "late");
    assert!(!project.exists("late"));
}

#[test]
fn dependencies_and_included_files_are_there_and_not_at_risk() {
    let project = Project::new();
    project.write(".gitignore", "node_modules\n.env*\n").write("app/package.json", "{}");
    project.write(".worktreeinclude", "\u{feff}# Settings\r\n.env\r\n").commit("Files");
    project.write(".env", "included\n").write(".env.production", "left out\n");
    project.write("app/node_modules/x/version", "1\n");

    let script =
        "echo 2 >> app/node_modules/x/version; cat .env* app/node_modules/x/version > seen";
    let receipt = job(&project, ".", script);

    assert_eq!(receipt["files_changed"], json!(["seen"]));
    assert_eq!(project.git(&["show", "agent/job:seen"]), "included\n1\n2");
    assert_eq!(project.read("app/node_modules/x/version"), "1\n");
}

#[test]
fn the_setup_command_runs_in_the_worktree_before_the_agent() {
    let project = Project::new();
    project.write(".gitignore", "built\n").commit("Files");

    project.config("worktree.setup = 'echo ready > built'");
    assert_has(text(&job(&project, ".", "cat built")["report"]), "ready");
    assert!(!project.exists("built"));

    project.config("worktree.setup = 'echo no compiler; exit 1'");
    let receipt = job(&project, ".", "touch made");
    assert_eq!((&receipt["status"], &receipt["turns"]), (&json!("failed"), &json!(0)));
    assert_has(text(&receipt["error"]), "no compiler");
    assert_none_left(&project);
}

#[test]
fn what_a_worktree_does_not_keep_is_named() {
    let project = Project::new();
    let model = Server::script([
        Reply::bash("git branch same"),
        Reply::calls(
            "Write",
            ["node_modules/a", "a"].map(|name| json!({"file_path": name, "content": "x"})),
        ),
        Reply::text("Done"),
    ]);

    let flags = ["--agent", "general-purpose", "--isolation", "worktree"];
    let run = project.deputize(&model).args(&flags).ask("Go").success();

    let warning = "its worktree does not keep the installed file node_modules/a";
    assert_eq!(run.receipt("general-purpose")["warnings"], json!([warning]));
}

#[test]
fn the_parent_is_told_of_other_branches_and_their_commits_can_be_restored() {
    let project = Project::new();
    project.git(&["branch", "users"]);
    let commit = |switch, file| {
        format!(
            "git switch {switch} && touch {file} && git add . && git commit -m x && git switch -"
        )
    };
    let script = [commit("-c packed", "a"), "git pack-refs --all".into(), commit("users", "b")];
    let model = delegating([fork("job", &script.join(" && "))]);

    let answer = project.deputize(&model).ask("Go").success().receipt("main")["report"].clone();

    let line = r"\nnot_kept: its branch packed \(commit (\w+)\), its branch users \(commit (\w+)\)";
    let found = regex::Regex::new(line).unwrap().captures(text(&answer));
    let found = found.unwrap_or_else(|| panic!("{answer}"));
    let files = [&found[1], &found[2]].map(|it| project.git(&["diff", "--name-only", "users", it]));
    assert_eq!(files, ["a", "b"]);
    assert_none_left(&project);
}

#[test]
fn a_branch_named_agent_is_explained() {
    let project = Project::new();
    project.git(&["branch", "agent"]);
    assert_has(text(&job(&project, ".", "true")["error"]), "rename it with `git branch -m`");
}

#[test]
fn what_the_setup_changed_is_not_the_agents_change() {
    let project = Project::new();
    project.write("lock", "1\n").commit("Files");
    project.config("worktree.setup = 'echo 2 >> lock; touch made'");

    assert_eq!(job(&project, ".", "cat made")["worktree"], Value::Null);
    let receipt = job(&project, ".", "git status --short > mine; git add .; git commit -m Mine");

    assert_eq!(receipt["files_changed"], json!(["mine"]));
    worktrees(&project, &["merge", "job"]).success();
    assert_eq!(project.git(&["status", "--short"]), "?? mine");
    assert_eq!(project.read("mine"), "?? mine\n");
}

#[test]
fn a_parent_is_told_that_an_agent_changed_nothing() {
    let project = Project::new();
    project.user_agent("idler", "---\ndescription: Idles\nisolation: worktree\n---\nIdle.");
    let model = crate::permissions::delegating("idler", &[]);
    project.deputize(&model).ask("go").success();
    assert_has(&model.last().result().text, "worktree: none is left, since it changed nothing");
}
