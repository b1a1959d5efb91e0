//! Worktree agents that go on, after a crash or after they had finished.

use std::time::Duration;

use super::*;

#[test]
fn after_a_kill_the_agent_goes_on_in_the_same_worktree() {
    let project = Project::new();
    let first = "echo 1 > one && git add one && git commit -m One && echo 2 > two";
    let call = Reply::call("Agent", fork("job", first));
    let model = Server::script([call, Reply::bash(first), Reply::never()]);
    let running = project.deputize(&model).spawn(&["-p", "Go"]);
    model.wait_for(|seen| seen.len() == 3);
    assert_eq!(listed(&project)[0]["running"], true);
    assert_has(worktrees(&project, &["merge", "job"]).exits(1).stderr, "still running");
    assert_has(worktrees(&project, &["discard", "job"]).exits(1).stderr, "still running");
    running.kill();
    let left = listed(&project).remove(0);
    assert_eq!((&left["running"], &left["files"]), (&json!(false), &json!(["one", "two"])));

    let rest = Reply::bash("cat one two > both && git add . && git commit -m Both");
    let model = Server::script([rest, Reply::text("Done"), Reply::text("All done")]);
    project.run(&model, &["-p", "--continue"]).success();

    assert_eq!(project.git(&["log", "--format=%s", "main..agent/job"]), "Both\nOne");
    assert_eq!(project.git(&["show", "agent/job:both"]), "1\n2");
    assert_eq!(listed(&project).len(), 1);
}

#[test]
fn a_finished_agent_is_continued_on_its_branch() {
    let project = Project::new();
    let model = Server::new(|request| match (request.asks("RUN"), request.turn) {
        (false, 0) => Reply::call("Agent", fork("job", "")),
        (false, 1) => Reply::call(
            "SendMessage",
            json!({"to": request.result().agent_id(), "message": "More"}),
        ),
        (true, 0 | 2) => Reply::bash("echo line >> log"),
        _ => Reply::text("Done"),
    });

    project.deputize(&model).ask("Go").success();

    assert_eq!(project.git(&["show", "agent/job:log"]), "line\nline");
}

#[test]
fn an_agent_whose_work_is_merged_gets_none_of_a_later_one_with_the_same_task() {
    let project = Project::new();
    let merge = || Reply::call("MergeWorktree", json!({"agent_id": "agent-1"}));
    let model = Server::new(move |request| match (request.asks("RUN"), request.turn) {
        (true, 2) => Reply::bash("touch later"),
        (true, _) => forked(request).unwrap(),
        (false, 0) => Reply::call("Agent", fork("job", "touch first")),
        (false, 1 | 3) => merge(),
        (false, 2) => Reply::call("Agent", fork("job", "touch second")),
        (false, 4) => Reply::call("SendMessage", json!({"to": "agent-1", "message": "More"})),
        _ => Reply::text("Done"),
    });

    project.deputize(&model).args(&["--permission-mode", "acceptEdits"]).ask("Go").success();

    assert_has(&model.last().all_results()[3].text, "already merged");
    assert_eq!(project.sh("ls"), "first");
    let files: Vec<_> = listed(&project).iter().map(|it| it["files"].clone()).collect();
    assert_eq!(files, [json!(["second"]), json!(["later"])]);
}

#[test]
fn kills_at_random_moments_leave_each_agent_one_worktree_with_its_work_alone() {
    let script = |n| format!("echo > done-{n}; git add --all; git commit -m Mine; echo > left-{n}");
    let (mut random, mut kills) = (fastrand::Rng::with_seed(4), 0);
    while kills < 40 {
        let project = Project::new();
        let start = Reply::calls("Agent", (0..3).map(|n| fork(&format!("job-{n}"), &script(n))));
        let model = Server::new(move |request| match request.first_user_text.split_once("RUN ") {
            None if request.turn == 0 => start.clone(),
            None => Reply::text("Over"),
            Some((_, script)) => match request.results.first() {
                Some(result) if !result.text.contains("interrupted") => Reply::text("Done"),
                _ => Reply::bash(script),
            },
        });
        let mut running = project.deputize(&model).spawn(&["-p", "Go"]);
        model.wait_for(|seen| !seen.is_empty());
        for _ in 0..5 {
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
            kills += usize::from(running.kill().code == 137);
            running = project.deputize(&model).spawn(&["-p", "--continue", "--fail-on-subagent"]);
        }
        running.wait().success();

        let left: Vec<_> = listed(&project).iter().map(|it| it["files"].clone()).collect();
        let work = |n| json!([format!("done-{n}"), format!("left-{n}")]);
        assert_eq!(left, [0, 1, 2].map(work));
    }
}

#[test]
fn the_runtimes_git_is_given_the_chance_to_remove_its_locks() {
    let project = Project::new();
    let filter = "exec 2>/dev/null; trap 'touch ../tidied; exit' TERM; touch ../began; while :; do sleep 0.1; done";
    project.git(&["config", "filter.slow.clean", filter]);
    project.write(".gitattributes", "file filter=slow").write("file", "new");
    let model = delegating([fork("job", "true")]);

    let running = project.deputize(&model).spawn(&["-p", "Go"]);
    wait_until("git runs the filter", || project.exists("../began"));
    running.kill();

    wait_until("the filter is asked to end", || project.exists("../tidied"));
}

#[test]
fn the_setup_runs_once_in_each_worktree_and_undoes_no_edit() {
    let project = Project::new();
    project.config("worktree.setup = 'echo fresh > made'");
    let more = || Reply::call("SendMessage", json!({"to": "agent-1", "message": "More"}));
    let mut left = 2;
    let model = Server::new(move |request| match (request.asks("RUN"), request.turn) {
        // Its first worktree goes, since it changes nothing.
        (true, 1) => Reply::bash("echo edited >> made; touch mine"),
        (true, _) => Reply::text("Done"),
        (false, 0) => Reply::call("Agent", fork("job", "")),
        (false, _)
            if left > 0 && request.all_text().matches("status: completed").count() == 3 - left =>
        {
            left -= 1;
            more()
        }
        _ => Reply::text("Over"),
    });

    project.deputize(&model).ask("Go").success();

    assert_eq!(model.asked("RUN").len(), 4);
    assert_eq!(project.git(&["show", "agent/job:made"]), "fresh\nedited");
    assert_lacks(worktrees(&project, &["diff", "job"]).success().stdout, "+fresh");
}

#[test]
fn a_worktree_with_a_record_of_the_first_format_is_listed_and_merged() {
    const KEYS: &str = "version stage task owner created base clean awaits_setup project common \
                        git_dir layers lent submodules";
    let project = Project::new();
    let receipt = job(&project, ".", "echo work > made");
    let state = Path::new(text(&receipt["worktree"]["path"])).with_file_name(".state/job");
    let file = state.join("record.json");
    let mut record: Value = serde_json::from_str(&project.read(&file)).unwrap();
    record.as_object_mut().unwrap().retain(|key, _| KEYS.split(' ').any(|known| known == key));
    std::fs::remove_dir_all(&state).unwrap();
    project.write(&file, record.to_string());

    assert_eq!(listed(&project)[0]["files"], json!(["made"]));
    worktrees(&project, &["merge", "job"]).success();
    assert_eq!(project.read("made"), "work\n");
}
