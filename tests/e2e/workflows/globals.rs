//! What a script's globals do.

use super::*;

fn value_of(body: &str, flags: &[&str]) -> Value {
    run(&with_script(body), &echo(), flags).success().json()["structured_output"].take()
}

#[test]
fn the_return_value_is_the_result_and_no_other_model_is_asked() {
    let (project, model) = (with_script("return `${await agent('one')}!`"), echo());
    let result = run(&project, &model, &[]).success().json();
    assert_eq!((&result["result"], &result["structured_output"]), (&json!("ONE!"), &Value::Null));
    assert_eq!(model.requests().len(), 1);
    assert!(model.last().has_tool("Edit"));
    assert!(!model.last().has_tool("Agent") && !model.last().has_tool("Workflow"));
    assert_eq!(project.run(&model, &RUN[..3]).success().stdout, "ONE!\n");
}

#[test]
fn parallel_and_pipeline_treat_nulls_and_throws_as_the_format_says() {
    let body = "
        const seen = []
        const wrong = await parallel([agent('x')]).catch(error => error.name)
        return [
          wrong,
          await parallel([() => agent('a'), () => { throw new Error('no') }, () => {}, () => 0]),
          await pipeline([1, 2, 3, null],
            (previous, item, index) => { if (item === 2) throw 'no'; return item === 3 ? 0 : [previous, item, index] },
            previous => { seen.push(previous); return previous }),
          seen.length,
        ]";
    let expected = json!(["TypeError", ["A", null, null, 0], [[1, 1, 0], null, 0, null], 2]);
    assert_eq!(value_of(body, &[]), expected);
}

#[test]
fn an_item_of_a_pipeline_does_not_wait_for_the_others() {
    let body = "return pipeline(['slow', 'quick'], it => agent(it), it => agent(`then ${it}`))";
    let model = Server::new(|request| match brief(request) {
        "slow" => Reply::text("1").when(|all| all.iter().any(|it| it.asks("then 2"))),
        "quick" => Reply::text("2"),
        other => Reply::text(other),
    });
    let result = run(&with_script(body), &model, &[]).success().json();
    assert_eq!(result["structured_output"], json!(["then 1", "then 2"]));
}

#[test]
fn arguments_arrive_as_they_were_given() {
    let project = with_script("return [typeof args, args ?? null]");
    project.write("args.json", "\u{feff}[1]\r\n");
    let given =
        |flags: &[&str]| run(&project, &echo(), flags).success().json()["structured_output"].take();
    assert_eq!(given(&[]), json!(["undefined", null]));
    assert_eq!(given(&["--args", r#""12""#]), json!(["string", "12"]));
    assert_eq!(given(&["--args", r#""{\"a\":1}""#]), json!(["object", {"a": 1}]));
    assert_eq!(given(&["--args", "some words"]), json!(["string", "some words"]));
    assert_eq!(given(&["--args", "@args.json"]), json!(["object", [1]]));
    assert_has(run(&project, &echo(), &["--args", "{a:1}"]).exits(2).stderr, "not valid JSON");
}

#[test]
fn a_script_has_no_clock_no_chance_and_no_way_to_run_text() {
    let body = "
        const log = 'its own names may hide ours'
        const tries = [
          () => new Date(), () => Date(), () => Date['now'](), () => new (new Date(0).constructor)(),
          () => Math.random(), () => eval('1'), () => new Function('1'), () => (async () => {}).constructor('1'),
        ]
        const works = tries.filter(attempt => { try { attempt(); return true } catch { return false } })
        clearTimeout(setTimeout(() => works.push('cleared'), 0))
        await new Promise(resolve => setTimeout(resolve, 5))
        setTimeout(() => {}, 1e9)
        const absent = [typeof meta, typeof process, typeof require, typeof fetch, typeof performance]
        return [works.map(String), new Date(0).toISOString(), [...new Set(absent)], '😀'.slice(0, 1) + '\\\\ud83d']";
    let expected = json!([[], "1970-01-01T00:00:00.000Z", ["undefined"], "\u{fffd}\\ud83d"]);
    assert_eq!(value_of(body, &[]), expected);
}

#[test]
fn a_schema_gives_an_object_or_an_error() {
    let body = "
        const schema = {type: 'object', required: ['n']}
        const errors = [agent('prose', {schema}), agent('list', {schema: {type: 'array'}})]
        return [await agent('{\"n\": 1}', {schema}), ...await Promise.all(errors.map(it => it.catch(e => e.message)))]";
    let model = Server::new(|request| Reply::text(brief(request)));
    let result = run(&with_script(body), &model, &[]).exits(3).json();
    let value = &result["structured_output"];
    assert_eq!(value[0], json!({"n": 1}));
    assert_has(value[1].to_string(), "it is not JSON");
    assert_has(value[2].to_string(), "must describe an object");
}

#[test]
fn a_dropped_null_fails_the_run_unless_the_script_has_judged_the_receipt() {
    let dropped =
        "return (await parallel(['a', 'fail b'].map(it => () => agent(it)))).filter(Boolean)";
    let failed = run(&with_script(dropped), &echo(), &[]).exits(3);
    assert_eq!(failed.json()["structured_output"], json!(["A"]));
    assert_has(&failed.stderr, "1 of its agent() calls did not complete: fail b");

    let judged =
        with_script("const {status, error} = await delegate('fail'); return [status, error]");
    let value = &run(&judged, &echo(), &[]).success().json()["structured_output"];
    assert_eq!(value[0], "failed");
    assert_has(value[1].to_string(), "no such thing");
    run(&judged, &echo(), &["--fail-on-subagent"]).exits(3);

    let objects = run(&with_script("fail('too few'); return 1"), &echo(), &[]).exits(3);
    assert_has(&objects.stderr, "error: too few");
    assert_eq!(objects.json()["structured_output"], 1);
}

#[test]
fn agents_that_were_not_awaited_are_seen_to_their_end() {
    let run =
        run(&with_script("agent('a').then(it => agent(`fail ${it}`)); return 1"), &echo(), &[]);
    assert_has(run.exits(3).stderr, "fail A");
}

#[test]
fn options_choose_the_agent_its_model_and_its_tools() {
    let body = "
        await agent('one', {agentType: 'auditor', model: 'anthropic/claude-haiku-4-5', colour: 'red'})
        return (await delegate('two', {disallowedTools: ['Edit', 'Write']})).commands";
    let project = with_script(body);
    project.user_agent(
        "auditor",
        "---\nname: auditor\ndescription: Audits\ninvocation: strict\n---\nAUDIT",
    );
    let model = Server::new(|request| match request.turn {
        0 if request.asks("two") => Reply::bash("touch made"),
        _ => Reply::text("ok"),
    });
    let run = run(&project, &model, &["--permission-mode", "bypassPermissions"]).success();
    let first = &model.asked("one")[0];
    assert!(first.system.starts_with("AUDIT") && first.model == "claude-haiku-4-5");
    assert!(!model.last().has_tool("Edit") && !project.exists("made"));
    assert_has(&run.stderr, "flow.js:3: the option `colour` is unknown");
}

#[test]
fn limits_hold_and_end_the_run_with_3() {
    let endless = with_script("for (let n = 0; ; n++) await agent(`call ${n}`)");
    for (flag, most, calls) in [("--max-agents", "3", 3), ("--max-tokens", "30", 2)] {
        let model = echo();
        assert_has(run(&endless, &model, &[flag, most]).exits(3).stderr, flag);
        assert_eq!(model.requests().len(), calls);
    }
    let waits = Server::new(|_| Reply::never());
    assert_has(run(&endless, &waits, &["--timeout", "200ms"]).exits(3).stderr, "--timeout");

    let body =
        "await agent('a'); return [budget.total, budget.spent(), String(budget.remaining())]";
    assert_eq!(value_of(body, &[]), json!([null, 5, "Infinity"]));
    assert_eq!(value_of(body, &["--max-tokens", "100"]), json!([100, 5, "85"]));
}

#[test]
fn it_may_start_more_agents_than_a_main_agent_and_they_queue() {
    let project =
        with_script("return (await pipeline([...Array(210).keys()], n => agent(`n${n}`))).length");
    let model = echo();
    let result = run(&project, &model, &["--max-parallel", "4"]).success().json();
    assert_eq!((&result["structured_output"], model.requests().len()), (&json!(210), 210));
    assert!(model.peak_in_flight() <= 4);
}

#[test]
fn rules_and_hooks_see_its_agents_and_commands() {
    let body = "
        const why = promise => promise.catch(error => error.message)
        return [await why(delegate('a', {agentType: 'Plan'})), await why(delegate('b', {agentType: 'Explore'})), await why(sh('touch made'))]";
    let project = with_script(body);
    let hook = json!({"matcher": "Agent", "hooks": [{"type": "command", "command": "echo not now >&2; exit 2"}]});
    project.write("~/.claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    let model = echo();
    let result = run(&project, &model, &[]).success().json();
    assert_has(result["structured_output"][1].to_string(), "not now");
    assert_has(result["structured_output"][2].to_string(), "needs approval");

    project.write("~/.claude/settings.json", r#"{"permissions": {"ask": ["Agent(Explore)"]}}"#);
    let result = run(&project, &model, &["--disallowedTools", "Agent(Plan)"]).success().json();
    assert_has(result["structured_output"][0].to_string(), "deny rule");
    assert_has(result["structured_output"][1].to_string(), "ask rule");
    assert!(model.requests().is_empty() && !project.exists("made"));
}

#[test]
fn an_agents_text_stays_one_word_of_a_command() {
    let body = "return [await sh(['printf', '%s', await agent('name')]), await sh('echo oops >&2; exit 4'), (await sh('seq 100000')).output.split('\\n').length]";
    let text = "a'; touch made; $(touch made) `touch made` \"b";
    let (project, model) = (with_script(body), Server::new(move |_| Reply::text(text)));
    let result =
        run(&project, &model, &["--permission-mode", "bypassPermissions"]).success().json();
    assert_eq!(result["structured_output"][0], json!({"exitCode": 0, "output": text}));
    assert_eq!(result["structured_output"][1], json!({"exitCode": 4, "output": "oops\n"}));
    assert_eq!(result["structured_output"][2], 100_001, "a script gets all of a long output");
    assert!(!project.exists("made"));
}

#[test]
fn only_a_check_that_the_user_wrote_runs_unasked() {
    let body = "
        const checks = ['touch literal', args.check, `touch ${await agent('told')}`]
        return pipeline(checks, check => delegate('work', {check}), receipt => receipt.status)";
    let project = with_script(body);
    let result =
        run(&project, &echo(), &["--args", r#"{"check": "touch given"}"#]).success().json();
    assert_eq!(result["structured_output"], json!(["completed", "completed", "check_failed"]));
    assert!(project.exists("literal") && project.exists("given") && !project.exists("TOLD"));
}

#[test]
fn the_flags_judge_the_result() {
    let project = with_script("return {verdict: await agent('bad')}");
    let code = |flags: &[&str]| run(&project, &echo(), flags).code;
    assert_eq!(code(&["--fail-if", "BAD"]), 3);
    assert_eq!(code(&["--json-schema", r#"{"required": ["other"]}"#]), 3);
    assert_eq!(code(&["--check", "false"]), 3);
    assert_eq!(code(&["--check", "true", "--json-schema", r#"{"required": ["verdict"]}"#]), 0);
}

#[test]
fn phases_counts_and_log_lines_are_shown() {
    let body = "phase('Find'); log('two to go', {n: 2}); await agent('a'); await delegate('fail', {phase: 'Fix'})";
    let project = with_script(body);
    let run =
        project.run(&echo(), &["workflow", "run", "flow.js", "--output-format", "stream-json"]);
    let run = run.success();
    for line in [
        "phase: Find",
        r#"two to go {"n":2}"#,
        "Find: 1 of 1 completed, 15 tokens",
        "Fix: 0 of 1 completed, 1 incomplete",
    ] {
        assert_has(&run.stderr, line);
    }
    let events = run.events();
    let of = |kind: &str| events.iter().find(|it| it["subtype"] == kind).unwrap();
    assert_eq!(of("workflow_phase")["title"], "Find");
    assert_eq!(of("workflow_log")["text"], r#"two to go {"n":2}"#);
    assert_eq!(of("agent_finished")["phase"]["completed"], 1);
}

#[test]
fn numbers_names_and_lists_are_worded_in_english() {
    let body = "
        const {NumberFormat} = Intl
        return [
          (-1234567.5).toLocaleString(), (0.256).toLocaleString('en-US', {style: 'percent'}),
          new NumberFormat('en', {style: 'currency', currency: 'USD'}).format(1000),
          ['b', 'a10', 'A2', 'é', 'f', 'a2'].sort((a, b) => a.localeCompare(b, undefined, {numeric: true})).join(),
          new Intl.ListFormat('en').format(['a', 'b', 'c']),
          await (async () => (1).toLocaleString('de'))().catch(error => error.name),
        ]";
    let expected =
        json!(["-1,234,567.5", "26%", "$1,000.00", "a2,A2,a10,b,é,f", "a, b, and c", "RangeError"]);
    assert_eq!(value_of(body, &[]), expected);
}
