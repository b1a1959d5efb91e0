//! The main agent's Workflow tool.

use super::*;

const ALLOWED: [&str; 6] = ["-p", "go", "--allowedTools", "Workflow", "--output-format", "json"];

/// A main agent that makes these calls, one a turn, over subagents that echo.
fn calling(inputs: Vec<Value>) -> Server {
    Server::new(move |request| match inputs.get(request.turn) {
        _ if !request.has_tool("Agent") => Reply::text(brief(request).to_uppercase()),
        Some(input) => Reply::call("Workflow", input.clone()),
        None => Reply::text("over"),
    })
}

#[test]
fn it_needs_approval_and_is_not_offered_where_none_can_be_had() {
    let project = Project::new();
    let model = calling(vec![json!({"script": script("mine", "return agent('a')")})]);
    project.run(&model, &["-p", "use a workflow"]).success();
    assert_has(&model.last().result().text, "--allowedTools 'Workflow'");
    assert_eq!(model.requests().len(), 2);
    project.run(&model, &["-p", "go"]).success();
    assert!(!model.last().has_tool("Workflow"));
}

#[test]
fn the_main_agent_reads_the_guide_runs_a_script_and_the_user_saves_it() {
    let project = Project::new();
    let text = script("mine", "return {said: await agent(args.word)}");
    let calls = vec![
        json!({}),
        json!({"script": "nonsense"}),
        json!({"script": text, "args": {"word": "a"}}),
    ];
    let model = calling(calls);
    project.run(&model, &ALLOWED).success();
    let last = model.last();
    let results = last.all_results();
    assert_has(&results[0].text, "declare function pipeline");
    assert_has(&results[0].text, "- review: ");
    assert_has(&results[1].text, "script:1: a workflow starts with");
    assert!(results[2].text.starts_with(r#"{"said":"A"}"#));

    project.offline().run(&["workflow", "save", "kept"]).success();
    let kept = project.run(&model, &["workflow", "run", "kept", "--args", r#"{"word": "b"}"#]);
    assert_eq!(kept.success().stdout, "{\"said\":\"B\"}\n");
    project.offline().run(&["workflow", "save", "../out"]).exits(2);
}

#[test]
fn a_corrected_script_keeps_the_calls_that_had_finished() {
    let broken = script("mine", "await agent('a'); oops");
    let corrected = script("mine", "return await agent('a') + await agent('b')");
    let calls =
        vec![json!({"script": broken}), json!({"script": corrected, "resumeFromRunId": "agent-1"})];
    let model = calling(calls);
    Project::new().run(&model, &ALLOWED).success();
    assert_has(model.last().all_text(), "mine:2: ReferenceError");
    assert_has(&model.last().last_user_text, "AB");
    assert_eq!(model.requests().iter().filter(|it| brief(it) == "a").count(), 1);
}

#[test]
fn a_models_script_has_no_more_rights_than_the_model() {
    let project = Project::new();
    project.user_agent(
        "deployer",
        "---\nname: deployer\ndescription: Deploys\ninvocation: strict\n---\nDEPLOY",
    );
    let body = "return [await delegate('a', {agentType: 'deployer'}).catch(String), (await delegate('b', {check: 'touch made'})).status]";
    let model = calling(vec![json!({"script": script("mine", body)})]);
    project.run(&model, &ALLOWED).success();
    assert_has(&model.last().result().text, "deployer is strict");
    assert_has(&model.last().result().text, "check_failed");
    assert!(!project.exists("made"));
}

#[test]
fn after_a_kill_the_call_gets_its_result() {
    let (project, gate) = (Project::new(), Gate::default());
    let held = gate.clone();
    let text = script("mine", "return await agent('a') + await agent('b')");
    let model = Server::new(move |request| match (brief(request), request.turn) {
        ("go", 0) => Reply::call("Workflow", json!({"script": text})),
        ("go", _) => Reply::text(&request.result().text),
        ("a", _) => Reply::text("A"),
        _ => Reply::text("B").after(&held),
    });
    let program = project.deputize(&model).spawn(&ALLOWED);
    model.wait_for(|all| all.len() == 3);
    program.kill();
    gate.open();
    assert!(project.run(&model, &["-p", "--continue"]).success().stdout.starts_with("AB\n"));
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn a_skill_that_allows_the_tool_has_it() {
    let project = Project::new();
    project.write("~/.claude/commands/scan.md", "---\nallowed-tools: Workflow\n---\nScan.");
    let model = calling(vec![json!({"script": script("mine", "return agent('found')")})]);
    project.deputize(&model).ask("/scan").success();
    assert_has(&model.last().result().text, "FOUND");
    project.deputize(&model).ask("go").success();
    assert_has(&model.last().result().text, "Refused");
}
