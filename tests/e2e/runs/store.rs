//! The store as a promise: old ones open, and no fault destroys what is in one.

use std::fs;

use rusqlite::Connection;

use super::*;

/// Every way to use the store fails with `cause`, and leaves the file as it was.
#[track_caller]
fn assert_refused(project: &Project, cause: &str) {
    let (model, before) = (echo(), fs::read(project.path(STORE)).unwrap());
    for arguments in [
        &["-p", "Go"][..],
        &["-p", "--continue", "Go"],
        &["runs", "list"],
        &["runs", "delete", "--older-than", "0s"],
    ] {
        let said = project.run(&model, arguments).exits(1).stderr;
        assert_has(&said, cause);
        assert_has(&said, "store.sqlite");
    }
    assert!(model.requests().is_empty());
    assert!(fs::read(project.path(STORE)).unwrap() == before, "the file has changed");
}

#[test]
fn a_store_from_a_newer_version_is_left_alone() {
    let project = Project::new();
    project.run(&echo(), &["-p", "Go"]).success();
    Connection::open(project.path(STORE))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    assert_refused(&project, "newer deputize");
}

#[test]
fn a_damaged_store_is_left_alone() {
    const PAGE: usize = 4096;
    let damages: [fn(&mut Vec<u8>); 3] = [
        |file| file[..100].fill(b'x'),
        |file| file[PAGE..].fill(b'x'),
        |file| file.truncate(PAGE + 99),
    ];
    for damage in damages {
        let project = Project::new();
        project.run(&echo(), &["-p", "Go"]).success();
        let mut file = fs::read(project.path(STORE)).unwrap();
        damage(&mut file);
        project.write(STORE, file);
        assert_refused(&project, "damaged");
    }
}

#[test]
fn one_unreadable_conversation_hides_no_other_and_can_be_deleted() {
    let project = Project::new();
    let broken = id_of(&project.deputize(&echo()).ask("Broken").success());
    let garble = "UPDATE events SET json = substr(json, 1, 20)";
    Connection::open(project.path(STORE)).unwrap().execute(garble, []).unwrap();
    project.run(&echo(), &["-p", "Whole"]).success();

    assert_eq!(listed(&project).len(), 2);
    assert_eq!(runs(&project, &["stats", "--json"]).success().json()[0]["runs"], 1);
    assert_has(runs(&project, &["show", &broken]).exits(1).stderr, "runs delete");
    runs(&project, &["delete", &broken]).success();
}

#[test]
fn a_full_disk_stops_the_run_before_its_next_side_effect_and_it_can_go_on() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("echo first >> log"),
        1 => Reply::text("long ".repeat(60_000))
            .and_call("Bash", json!({"command": "echo second >> log"})),
        _ => Reply::text("Done"),
    });

    // No file may pass 500 blocks, which is enough for the first step only.
    let cramped = project.after_shell("trap '' XFSZ; ulimit -f 500").anthropic(&model);
    let run = cramped.run(&["-p", "Go", "--permission-mode", "bypassPermissions"]).exits(1);

    assert_has(&run.stderr, "disk may be full");
    assert_eq!(project.read("log"), "first\n");
    assert_has(project.run(&model, &["-p", "--continue"]).success().stdout, "Done");
    assert_eq!(project.read("log"), "first\nsecond\n");
}

#[test]
fn only_its_owner_can_read_it_whatever_the_umask() {
    let project = Project::new();
    let model = Server::script([Reply::text("long ".repeat(20_000)), Reply::never()]);
    let program = || project.after_shell("umask 0").anthropic(&model);
    program().run(&["worktrees", "list"]).success();
    program().run(&["-p", "Go"]).success();
    let _running = program().spawn(&["-p", "Go"]);
    model.wait_for(|seen| seen.len() == 2);

    assert!(project.exists(format!("{STORE}-wal")));
    let open_to_others = "\\( -perm -040 -o -perm -004 \\)";
    assert_eq!(project.sh(&format!("find {DATA} -maxdepth 1 {open_to_others}")), "");
}

#[test]
fn many_processes_create_and_share_one_store() {
    const PROCESSES: usize = 12;
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 => Reply::call("Glob", json!({"pattern": "*"})).when(|seen| seen.len() >= PROCESSES),
        turn @ 1..5 => Reply::call("Glob", json!({"pattern": turn.to_string()})),
        _ => Reply::text("Done"),
    });

    let start = |n| project.deputize(&model).spawn(&["-p", &format!("Task {n}")]);
    for running in (0..PROCESSES).map(start).collect::<Vec<_>>() {
        running.wait().success();
    }

    let all = listed(&project);
    assert_eq!(all.iter().filter(|it| it["status"] == "completed").count(), PROCESSES);
    for it in all {
        let show = ["show", it["id"].as_str().unwrap(), "--agent", "main"];
        let transcript = runs(&project, &show).success().stdout;
        assert_has(&transcript, it["title"].as_str().unwrap());
        assert_eq!(transcript.matches("--- assistant").count(), 6);
    }
}
