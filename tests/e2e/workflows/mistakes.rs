//! Bad scripts.

use super::*;

#[test]
fn what_can_be_seen_beforehand_is_an_error_with_its_line_and_no_request() {
    let after_a_call = |line: &str| script("flow", &format!("await agent('first')\n{line}"));
    let cases = [
        (after_a_call("const = 1"), ":3: the syntax is wrong"),
        (after_a_call("if (true) {"), ":3: the syntax is wrong"),
        (after_a_call("import fs from 'fs'"), ":3: a workflow cannot import"),
        (after_a_call("await import('fs')"), ":3: a workflow cannot import"),
        (after_a_call("await agnet('x')"), ":3: a workflow has no `agnet`"),
        (after_a_call("log(process.cwd())"), ":3: a workflow has no `process`"),
        (after_a_call("export default 1"), ":3: a workflow exports `meta` alone"),
        (after_a_call("log(`${Date.now()}`)"), ":3: a workflow has no clock"),
        (after_a_call("agent('x', {agentType: 'Explor'})"), ":3: "),
        (after_a_call(&format!("{}1", "(".repeat(100_000))), ":1: the syntax is wrong"),
        (after_a_call("'\0"), ":3: the syntax is wrong"),
        ("// A note\nlog(1)".into(), ":2: a workflow starts with `export const meta"),
        (String::new(), ":1: a workflow starts with"),
        ("export const meta = {\nname: title()}".into(), ":2: `meta` must be a plain literal"),
        ("export const meta = {description: 'x'}".into(), ":1: `meta` has no `name`"),
        ("export const meta = {name: 'x', phases: 3}".into(), ":1: `meta` is wrong"),
        (after_a_call(&" ".repeat(2 << 20)), ": a script may have 1024 KiB at most"),
    ];
    let (project, model) = (Project::new(), echo());
    for (text, complaint) in cases {
        project.write("flow.js", text);
        let refused = run(&project, &model, &[]).exits(2);
        assert_has(refused.json()["result"].as_str().unwrap(), &format!("flow.js{complaint}"));
        let checked = project.offline().run(&["workflow", "check", "flow.js"]).exits(2);
        assert_has(checked.stderr, complaint);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn what_only_looks_wrong_runs() {
    let text = "\u{feff}#!/usr/bin/env node\r\n/* A licence */\r\nexport const meta = {\r\n  'name': `flow`, // Short\r\n  description: 'a' + 'b',\r\n};\r\n\
        const said = await agent('import x; Date.now(); agentType: \"nobody\"', {retries: 2})\r\n\
        try { await delegate('x', {agentType: 'nobody'}) } catch { return said } // The end";
    let project = Project::new();
    project.write("flow.js", text);
    assert_has(run(&project, &echo(), &[]).success().stdout, "DATE.NOW()");
    let checked = project.offline().run(&["workflow", "check", "flow.js"]).success();
    assert_has(checked.stderr, "flow.js:7: the option `retries` is unknown");
}

#[test]
fn a_script_that_breaks_names_its_line_and_keeps_what_had_finished() {
    let cases = [
        ("null.x", 1, ":3: TypeError"),
        ("await agent(42)", 1, ":3: TypeError: agent() takes a prompt"),
        ("await agent('x', {agentType: 'no' + 'body'})", 1, ":3: "),
        ("await agent('x', {effort: 'most'})", 1, ":3: agent(): unknown variant `most`"),
        ("const deeper = () => deeper() + 1; deeper()", 1, ":3: RangeError"),
        ("const ring = {}; ring.ring = ring; return ring", 1, ": TypeError: circular"),
        ("await new Promise(() => {})", 1, " awaits a promise that never settles"),
        (
            "const all = []; for (;;) all.push(new Uint8Array(1 << 26))",
            3,
            ":3: it needs more than 256 MiB",
        ),
        ("for (;;) try { for (;;); } catch {}", 3, ":3: it ran for 5 seconds without awaiting"),
    ];
    for (line, code, complaint) in cases {
        let (project, model) =
            (with_script(&format!("const first = await agent('a')\n{line}")), echo());
        let stderr = run(&project, &model, &[]).exits(code).stderr;
        assert_has(stderr.lines().find(|it| it.starts_with("error")).unwrap(), complaint);

        project.write("flow.js", script("flow", "return agent('a')"));
        assert_eq!(run(&project, &model, &["--continue"]).success().json()["result"], "A");
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_stage_that_throws_is_reported_once() {
    let run = run(&with_script("return pipeline([1, 2], it => it.x.y)"), &echo(), &[]).success();
    assert_eq!(run.stderr.matches("flow.js:2: a stage of pipeline() threw").count(), 1);
}

#[test]
fn a_refused_command_that_becomes_null_fails_the_run() {
    let body = "return (await pipeline(['a'], it => sh(['touch', it]))).filter(Boolean)";
    assert_has(run(&with_script(body), &echo(), &[]).exits(3).stderr, "flow.js:2: sh() could not");
}
