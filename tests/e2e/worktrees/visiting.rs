//! What a parent can do with a finished worktree, and finding one after the project has moved.

use super::*;

fn act(action: &str) -> Reply {
    Reply::call("Worktree", json!({"agent_id": "agent-1", "action": action}))
}

fn send(agent: &str, script: &str) -> Value {
    json!({"description": "visit", "prompt": format!("RUN {script}"), "subagent_type": agent, "in": "agent-1"})
}

/// The results of a parent's `steps`, which follow its first child's work. Each is given that
/// child's folder.
fn after_job(project: &Project, flags: &[&str], steps: Vec<fn(&str) -> Reply>) -> Vec<ToolResult> {
    let model = Server::new(move |request| {
        if let Some(reply) = forked(request) {
            return reply;
        }
        let Some(step) = request.turn.checked_sub(1) else {
            return Reply::call("Agent", fork("job", "echo new > a; touch key"));
        };
        let first = request.all_results()[0].text.clone();
        let folder = first.lines().find_map(|line| line.strip_prefix("worktree: ")).unwrap();
        steps.get(step).map_or(Reply::text("Done"), |step| step(folder))
    });
    project.deputize(&model).args(flags).ask("Go").success();
    model.last().all_results().into_iter().skip(1).cloned().collect()
}

const ACCEPT_EDITS: [&str; 2] = ["--permission-mode", "acceptEdits"];

#[test]
fn a_parent_reads_tests_and_discards_a_finished_worktree() {
    let project = Project::new();
    project.write(".gitignore", "node_modules\n").write("a", "old\n");
    project.write("node_modules/x", "installed\n");
    let flags = [&ACCEPT_EDITS[..], &["--disallowedTools", "Read(./hidden)"]].concat();
    project
        .write("hidden", "HIDDEN")
        .write("test.sh", "cat a node_modules/x; ! cat hidden")
        .commit("Files");

    let results = after_job(
        &project,
        &flags,
        vec![
            |_| act("diff"),
            |folder| Reply::call("Read", json!({"file_path": format!("{folder}/a")})),
            |folder| Reply::bash(&format!("cd {folder} && sh test.sh")),
            |folder| Reply::call("Read", json!({"file_path": format!("{folder}/hidden")})),
            |_| act("discard"),
            |_| Reply::call("Agent", send("general-purpose", "true")),
        ],
    );

    assert_has(&results[0].text, "-old\n+new");
    assert_has(&results[1].text, "new");
    assert_has(&results[2].text, "new\ninstalled");
    assert_has(&results[3].text, "deny rule");
    assert_has(&results[4].text, "Discarded agent/job");
    assert_has(&results[5].text, "merged or discarded");
    assert!(results.iter().all(|result| !result.text.contains("HIDDEN")));
    assert_eq!(project.read("a"), "old\n");
    assert_none_left(&project);
}

#[test]
fn reviewers_and_a_fixer_are_sent_into_a_finished_worktree() {
    let project = Project::new();
    project.write("a", "old\n").commit("Files");

    let results = after_job(
        &project,
        &ACCEPT_EDITS,
        vec![
            |_| {
                Reply::calls(
                    "Agent",
                    [send("Verifier", "cat a"), send("Verifier", "git diff main")],
                )
            },
            |_| Reply::call("Agent", send("general-purpose", "echo fixed >> a; touch b")),
            |_| Reply::call("MergeWorktree", json!({"agent_id": "agent-1"})),
        ],
    );

    assert_has(&results[0].text, "It said: new");
    assert_has(&results[1].text, "-old\n+new");
    assert_has(&results[2].text, "branch: agent/job");
    assert_has(&results[3].text, "a, b, key");
    assert_eq!(project.read("a"), "new\nfixed\n");
    assert_none_left(&project);
}

#[test]
fn fixers_take_turns_in_a_worktree_and_either_id_merges_the_whole() {
    let project = Project::new();
    project.write("a", "old\n").commit("Files");
    fn fixer(name: &str) -> Value {
        send("general-purpose", &format!("mkdir busy && echo {name} >> a && rmdir busy"))
    }

    // With one slot, whoever waits for the worktree must leave it to the one who is in there.
    for slots in ["1", "8"] {
        project.sh("git checkout -q . && git clean -qf");
        let results = after_job(
            &project,
            &[&ACCEPT_EDITS[..], &["--max-parallel", slots]].concat(),
            vec![
                |_| Reply::calls("Agent", [fixer("one"), send("Verifier", "ls"), fixer("two")]),
                |_| Reply::call("MergeWorktree", json!({"agent_id": "agent-4"})),
                |_| Reply::call("MergeWorktree", json!({"agent_id": "agent-1"})),
            ],
        );

        results[..3].iter().for_each(|result| assert_has(&result.text, "status: completed"));
        assert_lacks(&results[1].text, "busy");
        assert_has(&results[3].text, "Merged agent/job");
        assert_has(&results[4].text, "(already merged): a, key");
        assert_eq!(project.sh("sort a"), "new\none\ntwo");
        assert_none_left(&project);
    }
}

#[test]
fn worktrees_follow_a_project_that_is_renamed_and_not_one_that_is_copied() {
    let project = Project::new();
    project.write(".gitignore", ".env\n").commit("Files").write(".env", "A=1\n");
    job(&project, ".", "touch made; echo B=1 >> .env");
    let list_in = |folder: &str| {
        let program = project.offline().cwd(project.scratch.join(folder));
        program.run(&["worktrees", "list", "--json"]).success().json()
    };

    project.sh("cp -a . ../copy");
    assert_eq!(list_in("copy"), json!([]));
    std::fs::rename(&project.root, project.scratch.join("renamed")).unwrap();
    assert_eq!(list_in("renamed")[0]["files"], json!([".env", "made"]));
    std::fs::rename(project.scratch.join("renamed"), &project.root).unwrap();

    worktrees(&project, &["merge", "job"]).success();
    assert_eq!(project.sh("ls; cat .env"), "made\nA=1\nB=1");
    assert_none_left(&project);
}
