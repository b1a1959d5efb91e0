//! The flags of `deputize map`, on the fleet.

use crate::rig::*;
use crate::support::*;

#[test]
fn only_what_passed_is_merged_and_a_conflict_keeps_its_branch() {
    let rig = Rig::new("a.txt one\nb.txt BAD\nshared.txt left\nshared.txt right\n");
    let model = Server::new(|request| match (request.turn, item_of(request).split_once(' ')) {
        (0, Some((file, word))) => Reply::bash(&format!("echo {word}$TEMPORAL_ADDRESS >> {file}")),
        _ => Reply::text("done"),
    });
    let _worker = rig.worker(&model);
    rig.project.write("mine.txt", "uncommitted");
    let flags = ["--merge", "--check", "! grep -q BAD *.txt", "--allowedTools", "Bash"];
    let run = rig.map().args(&flags).run(&["--max-parallel", "1"]).exits(3);
    assert_eq!(rig.statuses(), ["completed", "check_failed", "completed", "conflict"]);
    assert_has(run.stdout, "conflicts in shared.txt (kept on fleet/");
    assert_eq!(rig.project.sh("cat *.txt"), "one\nuncommittedstart\nleft");
    assert_eq!(rig.project.git(&["for-each-ref", "refs/deputize"]), "");
    rig.assert_branches(2);
}

#[test]
fn items_that_pass_alone_and_fail_together_are_not_both_merged() {
    let (rig, model) = (Rig::new("a\nb\nc\n"), Server::new(write_item));
    let _worker = rig.worker(&model);
    let check = "! test -f a.txt -a -f b.txt";
    let run = rig.map().run(&["--merge", "--check", check]).exits(3);
    assert_has(&run.stdout, "fails on the merged result");
    assert_has(&run.stdout, "2 completed, 1 conflict");
    rig.project.sh(&format!("test -f c.txt; {check}"));
    rig.assert_branches(1);
}

#[test]
fn branches_can_be_reviewed_first_and_merged_by_a_second_run() {
    let (rig, model) = (Rig::new("a\nb\n"), Server::new(write_item));
    rig.project.write("part/keep", "").commit("Add a part").git(&["push", "-q", "origin", "main"]);
    let _worker = rig.worker(&model);
    rig.map().cwd("part").run(&[]).success();
    rig.assert_branches(2);
    assert_has(rig.map().cwd("part").run(&["--merge"]).success().stdout, "2 merged");
    assert_eq!((rig.project.sh("cat part/*.txt"), model.requests().len()), ("ab".into(), 4));
    rig.assert_branches(0);
}

#[test]
fn a_merge_from_the_wrong_remote_waits_for_the_right_one() {
    let (rig, model) = (Rig::new("a\n"), Server::new(write_item));
    let _worker = rig.worker(&model);
    for _ in 0..2 {
        assert_has(rig.map().run(&["--merge", "--remote", "."]).exits(3).stdout, "has no branch");
        assert_eq!(rig.statuses(), ["unmerged"]);
    }
    rig.map().run(&["--merge"]).success();
    assert_eq!((rig.project.read("a.txt"), model.requests().len()), ("a".into(), 2));
}

#[test]
fn one_budget_and_one_time_limit_cover_all_items() {
    let rig = Rig::new("a\nb\nc\nd\ne\nf\ng\nh\n");
    let greedy = Server::new(|request| match item_of(request) {
        "slow" => Reply::never(),
        _ => Reply::call("Glob", json!({"pattern": request.turn.to_string()})).usage(90, 10),
    });
    let _worker = rig.worker(&greedy);
    let flags = ["--max-tokens", "1200", "--max-parallel", "4", "--output-format", "json"];
    let summary = rig.map().run(&flags).exits(3).json();
    assert_eq!((&summary["statuses"], greedy.requests().len()), (&json!({"budget": 8}), 12));
    assert_has(text(&summary["stopped"]), "--max-tokens is 1200");

    let summary = rig.map().args(&flags[2..]).run(&["--max-budget-usd", "0.01"]).exits(3).json();
    assert_eq!(summary["statuses"], json!({"budget": 8}));
    assert!((0.0099..0.02).contains(&summary["total_cost_usd"].as_f64().unwrap()), "{summary}");

    rig.project.write("~/items", "slow\nslow\n");
    let flags = ["--timeout", "2s", "--max-parallel", "1", "--output-format", "json"];
    assert_eq!(rig.map().run(&flags).exits(3).json()["statuses"], json!({"timeout": 2}));
}

#[test]
fn typed_reports_come_back_and_one_too_large_for_temporal_fails_alone() {
    let rig = Rig::new("huge\nsmall\n");
    let model = Server::new(|request| match item_of(request) {
        "huge" => Reply::text(json!({"note": "é".repeat(1_500_000)}).to_string()),
        _ => Reply::text(r#"{"note": "fine"}"#),
    });
    let _worker = rig.worker(&model);
    rig.project.write("only-here.json", r#"{"required": ["note"]}"#);
    let run = rig.map().run(&["--json-schema", "only-here.json"]).exits(3);
    assert_has(run.stderr, "its report is over 1 MiB");
    assert_eq!(rig.statuses(), ["failed", "completed"]);
    assert_eq!(rig.lines()[1]["structured_output"], json!({"note": "fine"}));
    rig.assert_branches(0);
}

#[test]
fn what_would_fail_every_item_stops_the_map() {
    let (rig, model) = (Rig::new("a\nb\n"), Server::new(write_item));
    let _worker = rig.worker(&model);
    rig.project.commit("Not pushed");
    for (flags, cause) in [
        (&[][..], "has it been pushed?"),
        (&["--commit", "HEAD^", "--agent", "Exploer"], "Explore"),
        (&["--commit", "nothing"], "names no commit"),
        (&["--mcp-config", "{}"], "Temporal's history"),
        (&["--merge", "--remote", "nowhere"], "--remote"),
        (&["--max-budget-usd", "0"], "above 0"),
        (&["-p", "no placeholder"], "no {item}"),
    ] {
        assert_has(rig.map().run(flags).exits(2).stderr, cause);
    }
    assert!(model.requests().is_empty() && rig.lines().is_empty());
    rig.project.git(&["push", "-q", "origin", "main"]);
    rig.map().run(&[]).success();

    for (flags, cause) in [
        (["--remote", "../remote.git", "--dir", "."], "holds other files"),
        (["--remote", "../remote.git", "--dir", "../worker-1/work"], "another worker"),
        (["--remote", "../missing.git", "--dir", "../new"], "cannot read --remote"),
    ] {
        assert_has(rig.fleet().args(&["worker"]).run(&flags).exits(2).stderr, cause);
    }
}
