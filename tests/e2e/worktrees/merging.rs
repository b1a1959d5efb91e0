//! `deputize worktrees` and the MergeWorktree tool.

use super::*;

/// A main agent that has `script` run in a worktree, and then merges it.
fn merging(script: &str) -> Server {
    let call = Reply::call("Agent", fork("job", script));
    Server::new(move |request| {
        forked(request).unwrap_or_else(|| match request.turn {
            0 => call.clone(),
            1 => Reply::call("MergeWorktree", json!({"agent_id": request.result().agent_id()})),
            _ => relay(request),
        })
    })
}

#[test]
fn only_the_agents_own_change_is_shown_and_merged() {
    let project = Project::new();
    project
        .sh("seq 9 > numbers; git add .; git commit -qm Files; echo draft > draft; git add draft");
    let model = delegating([fork("job", "echo 10 >> numbers")]);
    project.deputize(&model).ask("Go").success();
    assert_has(&model.last().result().text, "merge: deputize worktrees merge agent/job");
    project.sh("seq 0 9 > numbers; echo rewritten > draft");

    assert_has(worktrees(&project, &["list"]).success().stdout, "agent/job  ended       1 file");
    let patch = worktrees(&project, &["diff", "agent/job"]).success().stdout;
    assert!(patch.ends_with("+10\n") && !patch.contains("draft"), "{patch}");
    assert_has(worktrees(&project, &["merge", "agent/job"]).success().stdout, "numbers");

    assert_eq!(project.sh("cat numbers"), project.sh("seq 0 10"));
    assert_eq!(project.git(&["status", "--short"]), "AM draft\n M numbers");
    assert_none_left(&project);
}

#[test]
fn odd_files_survive_the_merge() {
    let project = Project::new();
    project.sh("seq 50 > old; touch gone tool; mkdir folder; touch folder/inner");
    project.commit("Files");
    let script = r#"mv old 'new name'; rm -r gone folder; echo file > folder; chmod +x tool
        printf '\000\377' > binary; ln -s 'new name' link; touch -- -rf '$(touch x)' 'é"\' "$(printf 'a\nb')""#;
    job(&project, ".", script);

    let tree = project.git(&["rev-parse", "agent/job^{tree}"]);
    worktrees(&project, &["merge", "job"]).success();

    assert_eq!(project.sh("git add --all; git write-tree"), tree);
    assert_eq!(std::fs::read(project.path("binary")).unwrap(), [0, 255]);
    project.sh(r"test -x tool -a -L link -a -f folder -a -f ./-rf -a ! -e gone -a ! -e x");
}

#[test]
fn a_conflict_changes_nothing_and_keeps_the_branch_until_it_is_discarded() {
    let project = Project::new();
    project.write("both", "old\n").commit("Files");
    job(&project, ".", "echo theirs > both; touch harmless");
    project.write("both", "mine\n");

    assert_has(worktrees(&project, &["merge", "job"]).exits(1).stderr, "\n  both\n");

    assert_eq!(project.git(&["status", "--short"]), " M both");
    assert_eq!(project.read("both"), "mine\n");
    assert_eq!(project.git(&["show", "agent/job:both"]), "theirs");
    worktrees(&project, &["discard", "job"]).success();
    assert_none_left(&project);
}

#[test]
fn a_merge_that_is_killed_loses_nothing_and_is_completed_by_the_next() {
    let project = Project::new();
    project.sh("for n in $(seq 1000 1400); do seq 9 > $n; done");
    project.commit("Files");
    job(&project, ".", "for file in 1*; do echo 10 >> $file; done");
    project.sh("for file in 1*; do seq 0 9 > $file; done");
    let (mine, both) = (project.sh("seq 0 9") + "\n", project.sh("seq 0 10") + "\n");
    let files = || (1000..=1400).map(|name| project.read(name.to_string()));

    let running = project.offline().spawn(&["worktrees", "merge", "job"]);
    wait_until("the first file is merged", || project.read("1000") == both);
    running.kill();

    assert!(files().all(|file| file == mine || file == both));
    // On a busy machine the kill can come too late.
    if !project.git(&["branch", "--list", "agent/job"]).is_empty() {
        worktrees(&project, &["merge", "job"]).success();
    }
    assert!(files().all(|file| file == both));
    assert_lacks(project.git(&["status", "--short"]), "??");
    assert_none_left(&project);
}

#[test]
fn a_branch_that_no_agent_made_is_left_alone() {
    let project = Project::new();
    project.git(&["branch", "agent/job"]);
    for verb in ["diff", "merge", "discard"] {
        for branch in ["main", "agent/job", "../..", ""] {
            assert_has(worktrees(&project, &[verb, branch]).exits(2).stderr, "worktrees list");
        }
    }
    assert_eq!(job(&project, ".", "touch made")["worktree"]["branch"], "agent/job-2");
    assert_eq!(project.git(&["rev-parse", "agent/job"]), project.git(&["rev-parse", "main"]));
}

#[test]
fn the_name_of_work_that_is_gone_never_leads_to_other_work() {
    for ending in ["merge", "discard", "git"] {
        let project = Project::new();
        job(&project, ".", "touch first");
        match ending {
            "git" => drop(project.git(&["merge", "agent/job"])),
            verb => drop(worktrees(&project, &[verb, "job"]).success()),
        }

        assert_eq!(job(&project, ".", "touch second")["worktree"]["branch"], "agent/job-2");

        for verb in ["diff", "merge", "discard"] {
            assert_has(worktrees(&project, &[verb, "job"]).exits(2).stderr, "already merged");
        }
        assert!(!project.exists("second"));
        assert_eq!(listed(&project)[0]["files"], json!(["second"]));
    }
}

#[test]
fn a_parent_merges_only_where_it_may_edit() {
    for (mode, script, merged) in [
        ("default", "touch made", false),
        ("plan", "touch made", false),
        ("acceptEdits", "touch made", true),
        ("acceptEdits", "mkdir .deputize; touch made .deputize/config.toml", false),
        ("bypassPermissions", "touch made secret", false),
    ] {
        let project = Project::new();
        project.config("permissions.deny = ['Edit(./secret)']");
        let model = merging(script);

        let run = project.deputize(&model).args(&["--permission-mode", mode]).ask("Go").success();

        assert_eq!(project.exists("made"), merged, "{mode}: {script}");
        assert_eq!(model.last().result().is_error, !merged, "{mode}: {script}");
        if merged {
            assert_eq!(run.receipt("main")["files_changed"], json!(["made"]));
            assert_none_left(&project);
        }
    }
}

#[test]
fn a_parent_is_told_which_files_conflict() {
    let project = Project::new();
    let model = Server::new(|request| {
        forked(request).unwrap_or_else(|| match request.turn {
            0 => {
                Reply::calls("Agent", [fork("one", "echo 1 > both"), fork("two", "echo 2 > both")])
            }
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
    assert_has(&second.text, "both");
    assert_eq!(project.read("both"), "1\n");
    assert_eq!(project.git(&["show", "agent/two:both"]), "2");
}

#[test]
fn a_rule_that_allows_every_edit_allows_a_merge() {
    let (project, model) = (Project::new(), merging("touch made"));
    project.deputize(&model).args(&["--allowedTools", "Edit"]).ask("Go").success();
    assert!(project.exists("made"));
}
