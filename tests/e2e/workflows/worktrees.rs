//! `in`, `sh` and `merge` on worktrees.

use super::*;

/// Each brief is a command, which its agent runs.
fn obedient() -> Server {
    Server::new(|request| match request.turn {
        0 => Reply::bash(brief(request)),
        _ => Reply::text("done"),
    })
}

#[test]
fn others_work_in_a_finished_worktree_and_all_of_it_is_merged() {
    let body = "
        const work = await delegate('echo 1 > a', {isolation: 'worktree', check: 'test -f a'})
        await delegate('cp a b', {in: work})
        const there = await sh('cat b; cp b c', {in: work})
        const here = await sh(['ls', 'a'])
        const idle = await delegate('true', {isolation: 'worktree'})
        return [there.output.trim(), here.exitCode > 0, await merge(work), await merge(idle)]";
    let (project, model) = (with_script(body), obedient());
    let merged = |files: &[&str]| json!({"status": "merged", "files": files});
    let expected = json!(["1", true, merged(&["a", "b", "c"]), merged(&[])]);
    assert_eq!(run(&project, &model, &[]).success().json()["structured_output"], expected);
    assert_eq!(project.read("c"), "1\n");
    assert_eq!(
        run(&project, &model, &["--continue"]).success().json()["structured_output"],
        expected
    );
}

#[test]
fn two_changes_that_fail_together_are_not_both_merged() {
    let body = "
        const check = '! ( test -f a && test -f b )'
        const all = await pipeline(['touch a', 'touch b'], it => delegate(it, {isolation: 'worktree', check}))
        return (await pipeline(all, merge, it => it.status)).sort()";
    let project = with_script(body);
    let result = run(&project, &obedient(), &[]).success().json();
    assert_eq!(result["structured_output"], json!(["conflict", "merged"]));
    assert!(project.exists("a") != project.exists("b"));
}

#[test]
fn a_merge_heeds_the_rules_and_the_mode() {
    let body = "return merge(await delegate('touch a', {isolation: 'worktree'}))";
    let project = with_script(body);
    project.write("~/.claude/settings.json", r#"{"permissions": {"ask": ["Edit(a)"]}}"#);
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("python3 -c 'open(\"a\", \"w\")'"),
        _ => Reply::text("done"),
    });
    assert_has(run(&project, &model, &[]).exits(1).stderr, "ask rule");
    assert!(!project.exists("a"));
}

#[test]
fn a_repair_that_is_killed_goes_on_and_the_script_sees_the_same_receipts() {
    let body = "
        const add = word => delegate(`echo ${word} >> list`, {isolation: 'worktree', check: 'true'})
        const all = await pipeline(['a', 'b', 'c'], add)
        return [all.map(it => it.report), await pipeline(all, merge)]";
    let project = with_script(body);
    project.write("list", "start\n").commit("A list");
    let repairing = |repair: Reply| {
        Server::new(move |request| match request.turn {
            0 => Reply::bash(brief(request)),
            1 => Reply::text("done"),
            2 => repair.clone(),
            _ => Reply::text("repaired"),
        })
    };
    let stuck = repairing(Reply::never());
    let running = project.deputize(&stuck).spawn(&RUN);
    stuck.wait_for(|requests| requests.iter().any(|request| request.turn == 2));
    running.kill();

    let model = repairing(Reply::bash("sed -i -E '/^[<=>]{7}/d' list"));
    let result = run(&project, &model, &["--continue"]).success().json();

    let merged = json!({"status": "merged", "files": ["list"]});
    assert_eq!(result["structured_output"], json!([vec!["done"; 3], vec![merged; 3]]));
    assert_eq!(project.sh("sort list"), "a\nb\nc\nstart");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn work_whose_check_failed_is_not_merged() {
    let body = "return (await merge(await delegate('touch a', {isolation: 'worktree', check: 'false'}))).status";
    let project = with_script(body);
    assert_eq!(run(&project, &obedient(), &[]).success().json()["result"], "conflict");
    assert!(!project.exists("a"));
}
