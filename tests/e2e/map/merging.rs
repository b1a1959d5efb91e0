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
