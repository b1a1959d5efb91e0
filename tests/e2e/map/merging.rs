//! `--isolation worktree --check CMD --merge`.

use super::*;

const ISOLATED: [&str; 6] =
    ["--agent", "general-purpose", "--isolation", "worktree", "--check", "! grep -rq BAD *.txt"];

/// An item is `FILE WORD`, and its agent appends the word to the file. None begins before
/// `together` have their worktrees.
fn appender(together: usize) -> Server {
    Server::new(move |request| match (request.turn, item_of(request).split_once(' ').unwrap()) {
        (0, (file, word)) => Reply::bash(&format!("echo {word} >> {file}"))
            .when(move |requests| requests.len() >= together),
        _ => Reply::text("done"),
    })
}

fn isolated(project: &Project, model: &Server) -> Deputize {
    let allowed = ["--allowedTools", "Bash"];
    map(project, model).args(&ISOLATED).args(&allowed)
}

fn branches(project: &Project) -> String {
    project.git(&["branch", "--list", "--format=%(refname:short)", "agent/*"])
}

#[test]
fn only_what_passed_is_merged_and_a_conflict_keeps_its_branch() {
    let project = project_with("a.txt one\nb.txt BAD\nc.txt left\nc.txt right\n");
    project.write("c.txt", "start\n").commit("Add c");
    let run = isolated(&project, &appender(4)).run(&["--merge"]).exits(3);
    assert_eq!(project.read("a.txt"), "one\n");
    assert!(!project.exists("b.txt"));
    assert_eq!(line_of(&project, "a.txt one")["receipt"]["worktree"], Value::Null);
    assert_eq!(line_of(&project, "b.txt BAD")["status"], "check_failed");
    let conflict = lines(&project).into_iter().find(|line| line["status"] == "conflict").unwrap();
    let branch = conflict["receipt"]["worktree"]["branch"].as_str().unwrap();
    assert_has(&run.stdout, &format!("conflicts in c.txt (kept on {branch})"));
    assert_has(&run.stdout, "2 merged");
    assert_has(branches(&project), branch);
    assert_eq!(project.read("c.txt").lines().count(), 2);

    // The loser starts again, from the winner's change.
    isolated(&project, &appender(0)).run(&["--merge"]).exits(3);
    assert_eq!((project.read("c.txt").lines().count(), lines(&project).len()), (3, 4));
}

#[test]
fn one_at_a_time_each_item_starts_from_the_last() {
    let project = project_with("a.txt 1\na.txt 2\na.txt 3\n");
    isolated(&project, &appender(0)).run(&["--merge", "--max-parallel", "1"]).success();
    assert_eq!((project.read("a.txt"), branches(&project)), ("1\n2\n3\n".into(), String::new()));
}

#[test]
fn branches_can_be_reviewed_first_and_merged_by_a_second_run() {
    let (project, model) = (project_with("a.txt one\nb.txt two\n"), appender(0));
    isolated(&project, &model).run(&[]).success();
    assert_eq!(branches(&project), "agent/1-a-txt-one\nagent/2-b-txt-two");
    assert!(!project.exists("a.txt"));
    isolated(&project, &model).run(&["--merge"]).success();
    assert_eq!(project.read("a.txt") + &project.read("b.txt"), "one\ntwo\n");
    assert_eq!((asked(&model).len(), branches(&project)), (2, String::new()));
}

#[test]
fn earlier_work_is_not_merged_under_a_check_that_it_never_met() {
    let (project, model) = (project_with("a.txt one\n"), appender(0));
    isolated(&project, &model).run(&[]).success();
    isolated(&project, &model).run(&["--merge", "--check", "false"]).exits(3);
    assert!(!project.exists("a.txt"));
}

#[test]
fn a_kill_between_a_merge_and_its_line_neither_loses_nor_repeats_the_change() {
    for was_merged in [false, true] {
        let (project, model) = (project_with("a.txt one\n"), appender(0));
        isolated(&project, &model).run(&[]).success();
        // The files as such a kill leaves them.
        let announced = project.read("~/out").replacen("\"completed\"", "\"unmerged\"", 1);
        if was_merged {
            isolated(&project, &model).run(&["--merge"]).success();
        }
        project.write("~/out.merging", announced).write("~/out", "");

        isolated(&project, &model).run(&["--merge"]).success();
        assert_eq!((project.read("a.txt"), asked(&model).len()), ("one\n".into(), 1));
        assert_eq!(statuses(&project), ["a.txt one completed"]);
        assert!(!project.exists("~/out.merging"));
    }
}

#[test]
fn empty_worktrees_of_a_killed_run_are_cleared() {
    let (project, stuck) = (project_with("a.txt one\n"), Server::new(|_| Reply::never()));
    let running = isolated(&project, &stuck).spawn(&["--merge"]);
    stuck.wait_for(|requests| !requests.is_empty());
    running.kill();
    isolated(&project, &appender(0)).run(&["--merge"]).success();
    assert_eq!((project.read("a.txt"), branches(&project)), ("one\n".into(), String::new()));
}

#[test]
fn items_that_pass_alone_and_fail_together_are_not_both_merged() {
    let check = ["--check", "test $(cat *.txt | grep -c clash) -lt 2"];
    let items = "a.txt clash\nb.txt fine\nc.txt fine\nd.txt clash\ne.txt fine\n";
    for is_reviewed in [false, true] {
        let (project, model) = (project_with(items), appender(5));
        if is_reviewed {
            isolated(&project, &model).args(&check).run(&[]).success();
        }

        let run = isolated(&project, &model).args(&check).run(&["--merge"]).exits(3);

        assert_has(&run.stdout, "4 completed, 1 conflict");
        assert_has(&run.stdout, "fails on the merged result");
        assert_eq!(project.sh("sort *.txt"), "clash\nfine\nfine\nfine");
        assert_eq!(branches(&project).lines().count(), 1);
    }
}

#[test]
fn changes_that_wait_together_are_tested_together() {
    let (project, model) = (project_with("a.txt 1\nb.txt 2\nc.txt 3\nd.txt 4\n"), appender(0));
    let log = project.write("~/log/runs", "").path("~/log");
    project.config(&format!("sandbox.writable = [{log:?}]"));
    let check = ["--check", &format!("echo *.txt >> {}/runs", log.display())];
    isolated(&project, &model).args(&check).run(&[]).success();
    project.write("~/log/runs", "");

    isolated(&project, &model).args(&check).run(&["--merge"]).success();

    assert_eq!(project.read("~/log/runs"), "a.txt b.txt c.txt d.txt\n");
}

#[test]
fn nothing_is_merged_into_another_branch_than_the_map_began_on() {
    let (project, gate) = (project_with("a.txt one\nb.txt two\n"), Gate::default());
    let held = gate.clone();
    let model =
        Server::new(move |request| match (request.turn, item_of(request).split_once(' ')) {
            (0, Some((file, word))) => Reply::bash(&format!("echo {word} > {file}")).after(&held),
            _ => Reply::text("done"),
        });
    let command = || isolated(&project, &model).args(&["--merge", "--max-parallel", "1"]);
    let running = command().spawn(&[]);
    model.wait_for(|requests| !requests.is_empty());
    project.git(&["switch", "--quiet", "--create", "other"]);
    gate.open();

    assert_has(running.wait().exits(3).stdout, "has gone from main to other");
    assert_eq!(statuses(&project), ["a.txt one unmerged", "b.txt two cancelled"]);
    assert_has(command().run(&[]).exits(2).stderr, "began on main");
    assert_eq!(project.git(&["status", "--short"]), "");

    project.git(&["switch", "--quiet", "main"]);
    command().run(&[]).success();
    assert_eq!((project.sh("cat *.txt"), asked(&model).len()), ("one\ntwo".into(), 2));
    assert!(!project.exists("~/out.running"));
}

#[test]
fn a_branch_that_is_gone_counts_as_merged_only_if_it_was() {
    let (project, model) = (project_with("a.txt 1\nb.txt 2\nc.txt 3\n"), appender(0));
    isolated(&project, &model).run(&[]).success();
    project.offline().run(&["worktrees", "merge", "1-a-txt-1"]).success();
    project.offline().run(&["worktrees", "discard", "2-b-txt-2"]).success();
    let line = line_of(&project, "c.txt 3");
    project.git(&["worktree", "remove", line["receipt"]["worktree"]["path"].as_str().unwrap()]);
    project.git(&["branch", "-D", "agent/3-c-txt-3"]);

    assert_has(isolated(&project, &model).run(&["--merge"]).exits(3).stderr, "is gone");

    assert_eq!(statuses(&project), ["a.txt 1 completed", "b.txt 2 failed", "c.txt 3 failed"]);
    isolated(&project, &model).run(&["--merge"]).success();
    assert_eq!(project.sh("cat *.txt"), "1\n2\n3");
}

#[test]
fn a_try_that_a_kill_cut_off_is_removed_once_its_item_is_completed() {
    let project = project_with("a.txt one\n");
    let stuck = Server::new(|request| match request.turn {
        0 => Reply::bash("echo half > a.txt"),
        _ => Reply::never(),
    });
    let running = isolated(&project, &stuck).spawn(&["--merge"]);
    stuck.wait_for(|requests| requests.len() == 2);
    running.kill();

    let refusing = Server::new(|_| Reply::error(400, "no"));
    isolated(&project, &refusing).run(&["--merge"]).exits(3);
    assert_eq!(branches(&project), "agent/1-a-txt-one");

    isolated(&project, &appender(0)).run(&["--merge"]).success();
    assert_eq!((project.read("a.txt"), branches(&project)), ("one\n".into(), String::new()));
    assert_eq!(
        project.sh("find ../tmp ../home/.local/share/deputize/tmp/* ../home/out* -mindepth 1"),
        ""
    );
    assert!(!project.exists("~/out.running"));
}

#[test]
fn a_killed_map_finds_its_branches_after_the_project_is_renamed() {
    let project = project_with("a.txt one\n");
    isolated(&project, &appender(0)).run(&[]).success();
    project.write("~/items", "a.txt one\nb.txt two\n");
    let stuck = Server::new(|_| Reply::never());
    let running = isolated(&project, &stuck).spawn(&[]);
    stuck.wait_for(|requests| requests.len() == 1);
    running.kill();
    let renamed = project.scratch.join("renamed");
    std::fs::rename(&project.root, &renamed).unwrap();
    let model = appender(0);

    isolated(&project, &model).cwd(&renamed).run(&["--merge"]).success();

    std::fs::rename(&renamed, &project.root).unwrap();
    assert_eq!(project.sh("cat a.txt b.txt"), "one\ntwo");
    assert_eq!(asked(&model), ["b.txt two"]);
    assert_eq!(branches(&project), "");
    assert_eq!(project.sh("git worktree list | wc -l; ls ../tmp"), "1");
}

#[test]
fn items_that_conflict_or_fail_together_are_each_repaired_once_and_all_end_merged() {
    let items = "list 1\nlist 2\nlist 3\na.txt clash\nb.txt clash\nc.txt 6\nd.txt 7\ne.txt 8\n";
    let project = project_with(items);
    project.write("list", "start\n").commit("Add the list");
    let log = project.write("~/log/runs", "").path("~/log");
    project.config(&format!("sandbox.writable = [{log:?}]"));
    let check = format!(
        "git branch --show-current >> {}/runs; test $(grep -rl clash . | grep -c txt) -lt 2",
        log.display()
    );
    let model = Server::new(|request| {
        let (file, word) = item_of(request).split_once(' ').unwrap();
        match request.turn {
            0 => Reply::bash(&format!("echo {word} >> {file}")).when(|seen| seen.len() >= 8),
            1 => Reply::text("done").usage(100, 0).when(|seen| seen.len() >= 16),
            2 => Reply::bash(&format!("sed -i -E '/^[<=>]{{7}}/d; s/clash/calm/' {file}")),
            _ => Reply::text("repaired").usage(1_000_000, 0),
        }
    });

    let flags = ["--merge", "--check", &check, "--output-format", "json"];
    let tally = isolated(&project, &model).run(&flags).success().json();

    assert_eq!(project.sh("sort list a.txt b.txt"), "1\n2\n3\ncalm\nclash\nstart");
    assert_eq!((&tally["merged"], branches(&project)), (&json!(8), String::new()));
    assert_eq!(model.requests().iter().filter(|request| request.turn == 2).count(), 3);
    assert_eq!(tally["usage"]["input_tokens"].as_u64().unwrap() / 1_000_000, 3);
    assert!(lines(&project).iter().all(|line| line["report"] == "done"));
    let runs = project.read("~/log/runs");
    assert_eq!(runs.lines().filter(|branch| !branch.contains("merge-test")).count(), 8 + 3);
}
