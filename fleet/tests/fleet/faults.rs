//! Workers, maps and pushes that die half way.

use std::time::Duration;

use rustix::process::Signal;

use crate::rig::*;
use crate::support::*;

fn held(gate: &Gate) -> Server {
    let gate = gate.clone();
    Server::new(move |request| write_item(request).after(&gate))
}

#[test]
fn every_item_survives_the_death_of_one_worker_in_three() {
    let items: Vec<String> = (1..=200).map(|number| format!("{number:03}")).collect();
    let (rig, model) = (Rig::new(items.join("\n")), Server::new(write_item));
    // The third worker finishes some items, and is killed with four half done.
    let mut begun = Vec::new();
    let doomed = Server::new(move |request| {
        begun.extend((request.turn == 0).then(|| item_of(request).to_owned()));
        let is_early = begun.iter().take(30).any(|item| item == item_of(request));
        if request.turn == 0 || is_early { write_item(request) } else { Reply::never() }
    });
    let (_others, victim) = ([rig.worker(&model), rig.worker(&model)], rig.worker(&doomed));
    let map = rig.map().time_limit(Duration::from_secs(1500)).spawn(&["--max-parallel", "24"]);
    for count in [20, 40, 68] {
        doomed.wait_for(|requests| requests.len() >= count);
    }
    victim.kill();
    assert_has(map.wait().success().stdout, "200 of 200 items, 200 completed");

    let lines = rig.lines();
    assert_eq!(Vec::from_iter(lines.iter().map(|line| text(&line["item"]))), items);
    rig.assert_branches(200);
    for (line, item) in lines.iter().zip(&items) {
        let range = format!("main..{}", branch(line).unwrap());
        let added = rig.remote(&["log", "--format=", "--name-status", &range]);
        assert_eq!(added, format!("A\t{item}.txt"));
    }
    assert!(!rig.project.exists("~/out.fleet"));

    // Started again, the worker clears the worktrees that it died in.
    let worktrees = || rig.project.sh("find ../worker-3 -name '[0-9][0-9][0-9].txt' | wc -l");
    assert_ne!(worktrees().trim(), "0");
    let _revived = rig.worker_in(3, &model);
    assert_eq!(worktrees().trim(), "0");
}

#[test]
fn a_killed_map_collects_what_was_out_and_pays_for_nothing_twice() {
    let (rig, gate) = (Rig::new("a\nb\nb\nc\n"), Gate::default());
    let model = held(&gate);
    let map = rig.map().spawn(&["--max-parallel", "3"]);
    map.wait_for("no worker is on the task queue");
    let _worker = rig.worker(&model);
    model.wait_for(|requests| requests.len() == 3);
    map.kill();
    gate.open();
    rig.map().run(&[]).success();
    rig.assert_branches(4);
    assert_has(rig.map().run(&[]).success().stdout, "4 from earlier runs");
    assert_eq!(model.requests().len(), 8);

    // Temporal's history has the result, and no key.
    let ticket = branch(&rig.lines()[0]).unwrap().rsplit('/').next().unwrap().to_owned();
    let history =
        rig.temporal(&["workflow", "show", "--detailed", "-w", &format!("deputize-{ticket}")]);
    assert_has(history.as_ref().unwrap(), "wrote a");
    assert_lacks(history.unwrap(), KEY);
}

#[test]
fn ctrl_c_stops_the_agents_and_the_same_command_runs_them_again() {
    let (rig, gate) = (Rig::new("a\nb\n"), Gate::default());
    let model = held(&gate);
    let (_worker, map) = (rig.worker(&model), rig.map().spawn(&[]));
    model.wait_for(|requests| requests.len() == 2);
    map.interrupt().exits(130);
    wait_until("the agents hang up", || model.in_flight() == 0);
    gate.open();
    rig.map().run(&[]).success();
    rig.assert_branches(2);
}

#[test]
fn a_worker_that_is_told_to_stop_hands_its_items_back() {
    let (rig, stuck) = (Rig::new("a\n"), Server::new(|_| Reply::never()));
    let (leaving, map) = (rig.worker(&stuck), rig.map().spawn(&[]));
    stuck.wait_for(|requests| !requests.is_empty());
    leaving.signal(Signal::TERM);
    leaving.wait().success();
    let model = Server::new(write_item);
    let _worker = rig.worker(&model);
    map.wait().success();
    rig.assert_branches(1);
}

#[test]
fn a_worker_that_dies_after_its_push_leaves_one_branch_with_the_last_try() {
    let (rig, first) = (Rig::new("a\n"), Server::new(write_item));
    // The branch is there, and the push does not return.
    let hook = "#!/bin/sh\ntouch pushed\nwhile [ -e hooks/post-receive ]; do sleep 0.1; done\n";
    rig.project.write("../remote.git/hooks/post-receive", hook);
    rig.project.sh("chmod +x ../remote.git/hooks/post-receive");
    let (victim, map) = (rig.worker(&first), rig.map().spawn(&[]));
    wait_until("the branch is pushed", || rig.project.exists("../remote.git/pushed"));
    victim.kill();
    rig.project.sh("rm ../remote.git/hooks/post-receive");

    let write = Reply::call("Write", json!({"file_path": "a.txt", "content": "second"}));
    let second = Server::script([write, Reply::text("done")]);
    let _worker = rig.worker(&second);
    map.wait().success();
    rig.assert_branches(1);
    assert_eq!(rig.remote(&["show", &(branch(&rig.lines()[0]).unwrap() + ":a.txt")]), "second");
}

#[test]
fn a_worker_that_comes_back_late_does_not_move_the_branch() {
    let (rig, gate) = (Rig::new("a\n"), Gate::default());
    let slow = held(&gate);
    let (frozen, map) = (rig.worker(&slow), rig.map().spawn(&[]));
    slow.wait_for(|requests| !requests.is_empty());
    frozen.signal(Signal::STOP);
    let write = Reply::call("Write", json!({"file_path": "a.txt", "content": "second"}));
    let second = Server::script([write, Reply::text("done")]);
    let _worker = rig.worker(&second);
    map.wait().success();

    gate.open();
    frozen.signal(Signal::CONT);
    frozen.wait_for("-1-a: ");
    rig.assert_branches(1);
    assert_eq!(rig.remote(&["show", &(branch(&rig.lines()[0]).unwrap() + ":a.txt")]), "second");
}

#[test]
fn work_that_cannot_be_pushed_is_not_completed() {
    let (rig, model) = (Rig::new("a\n"), Server::new(write_item));
    rig.project.write("../remote.git/hooks/pre-receive", "#!/bin/sh\necho frozen; exit 1\n");
    rig.project.sh("chmod +x ../remote.git/hooks/pre-receive");
    let _worker = rig.worker(&model);
    assert_has(rig.map().run(&[]).exits(3).stderr, "frozen");
    assert_eq!(rig.statuses(), ["failed"]);
    rig.assert_branches(0);
}

#[test]
fn an_outage_is_waited_out_in_one_try_and_the_map_says_so() {
    let rig = Rig::new("a\n");
    let reset = Gate::default();
    let is_reset = reset.clone();
    let mut has_answered = false;
    let model = Server::new(move |request| {
        // An outage also fails the small request that tells it from one agent's trouble.
        if std::mem::replace(&mut has_answered, true) && !is_reset.is_open() {
            return Reply::overloaded();
        }
        if request.asks("Do <") { write_item(request) } else { Reply::text("Up") }
    });
    let worker = rig.worker(&model);
    let map = rig.map().spawn(&[]);
    map.wait_for("waiting for anthropic");
    worker.wait_for("waiting for anthropic");
    reset.open();
    map.wait().success();
    assert_eq!(
        model.requests().iter().filter(|request| request.asks("Do <") && request.turn == 0).count(),
        1
    );
    rig.assert_branches(1);
}

#[test]
fn a_pause_sends_no_more_items_out_and_uses_no_further_try() {
    let rig = Rig::new("a\nb\nc\nd\n");
    let reset = Gate::default();
    let is_reset = reset.clone();
    let model = Server::new(move |request| match request.turn {
        1 if !is_reset.is_open() => Reply::rate_limited(3600),
        _ => write_item(request),
    });
    let _worker = rig.worker(&model);
    let flags = ["--max-wait", "1m", "--max-parallel", "2", "--output-format", "json"];
    let paused = rig.map().run(&flags).exits(3);
    assert!(paused.json()["resume_at"].is_string());
    assert_has(paused.stderr, "run the same command again");
    assert_eq!(model.requests().len(), 4);
    assert!(rig.lines().is_empty());
    rig.assert_branches(0);

    reset.open();
    rig.map().run(&flags).success();
    rig.assert_branches(4);
}
