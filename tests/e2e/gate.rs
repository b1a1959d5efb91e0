//! Gates, typed reports, and the pre-deploy checker in `examples/gate/`.

use crate::support::*;

const GATE: [&str; 6] = ["-p", "Judge it", "--pass-if", "SHIP", "--fail-if", "HOLD"];
const SCHEMA: &str =
    r#"{"type": "object", "required": ["risk"], "properties": {"risk": {"type": "integer"}}}"#;

fn saying(report: &'static str) -> Server {
    Server::new(move |_| Reply::text(report))
}

#[test]
fn only_the_verdict_on_the_last_line_opens_the_gate() {
    let project = Project::new();
    for (report, code) in [
        ("All well.\nSHIP", 0),
        ("All well.\r\n**Verdict:** `SHIP`\r\n\r\n", 0),
        ("__Judge's final verdict__: _SHIP_", 0),
        ("Below the THRESHOLD, and no PLACEHOLDER or MAX_HOLD_TIME.\nSHIP", 0),
        ("## Verdict:\nSHIP", 0),
        ("HOLD", 3),
        ("One finding says _HOLD_, though.\nSHIP", 3),
        ("ON-HOLD\nSHIP", 3),
        ("Unsafe to: SHIP", 3),
        ("After fixes: SHIP", 3),
        ("Previous verdict: SHIP", 3),
        ("Unsafe to:\nSHIP", 3),
        ("Do not: SHIP", 3),
        ("Don't: SHIP", 3),
        ("It is broken, and only a fool would say: SHIP", 3),
        ("At first I thought HOLD.\nSHIP", 3),
        ("SHIP\nOn second thoughts, I am not sure.", 3),
        ("Do not SHIP", 3),
        ("SHIPPING", 3),
        ("ship", 3),
        ("It looks fine to me.", 3),
    ] {
        let model = saying(report);
        let run = project.run(&model, &GATE);
        assert_eq!(run.code, code, "{report:?}");
        assert_eq!(run.stderr.contains("the gate is closed"), code == 3);
        assert!(model.requests().len() <= 2);
        assert_has(model.last().all_text(), "last line of your report exactly: SHIP");
    }
}

#[test]
fn after_an_unknown_label_the_bare_verdict_is_asked_for() {
    for (verdict, code) in [("SHIP", 0), ("HOLD", 3)] {
        let model = Server::script(["Findings.\nAll in all: SHIP", verdict].map(Reply::text));
        let run = Project::new().run(&model, &GATE).exits(code);
        assert_eq!(run.stdout, format!("Findings.\nAll in all: SHIP\n\n{verdict}\n"));
        assert_has(&model.last().last_user_text, "verdict alone");
    }
}

#[test]
fn a_label_that_the_agents_prompt_shows_counts() {
    let project = Project::new();
    let header = "description: d\ntools: Read\npassIf: LISTO";
    project.agent("juez", &format!("---\n{header}\n---\nAcaba con `RESULTADO: LISTO`."));
    let model = Server::script([Reply::text("**RESULTADO:** LISTO")]);
    project.run(&model, &["-p", "@juez Revisa"]).success();
    project.run(&saying("LUEGO: LISTO"), &["-p", "@juez Revisa"]).exits(3);
    project.run(&saying("結論は保留です"), &["-p", "Go", "--fail-if", "保留"]).exits(3);
}

/// A project whose tools fail until the file `fixed` exists, and the gate's command line there.
fn with_failing_tools(project: &Project, model: &Server) -> Deputize {
    for tool in ["npm", "pytest", "cargo"] {
        project.write(format!("bin/{tool}"), "#!/bin/sh\ntest -e fixed\n");
    }
    project.sh("chmod +x bin/*; mkdir -p sub; touch sub/fixed");
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.deputize(model).env("PATH", path).args(&["--permission-mode", "bypassPermissions"])
}

#[test]
fn a_test_build_lint_or_audit_whose_last_run_failed_closes_the_gate() {
    let cases: [(&[&str], i32); 13] = [
        (&["npm test"], 3),
        (&["npm audit"], 3),
        (&["cargo fmt --check"], 3),
        (&["pytest 2>&1 | tail -5"], 3),
        (&["sh -c 'npm run build'"], 3),
        (&["npm test", "touch fixed", "npm run lint"], 3),
        (&["npm test", "cd sub && npm test"], 3),
        (&["pytest", "touch fixed", "pytest tests/one.py"], 3),
        (&["touch fixed; npm test", "rm fixed", "npm test"], 3),
        (&["npm test", "touch fixed", "npm run test 2>&1 | tail"], 0),
        (&["pytest -x tests/one.py", "touch fixed", "bin/pytest -q"], 0),
        (&["npm run lint && npm test", "touch fixed", "npm test", "npm run lint"], 0),
        (&["grep absent bin/npm", "ls missing", "test -e missing", "npm view left-pad"], 0),
    ];
    for (commands, code) in cases {
        let model =
            Server::script(commands.iter().map(|it| Reply::bash(it)).chain([Reply::text("SHIP")]));
        let run = with_failing_tools(&Project::new(), &model).run(&GATE);
        assert_eq!(run.code, code, "{commands:?}");
        assert_eq!(run.stderr.contains("failed with exit code 1 when it last ran"), code == 3);
    }
}

#[test]
fn carrying_a_gate_on_does_not_wipe_its_failed_test() {
    let project = Project::new();
    let ship = || Reply::text("SHIP");
    let model =
        Server::script([Reply::bash("npm test"), ship(), ship(), Reply::bash("npm test"), ship()]);
    assert_has(with_failing_tools(&project, &model).run(&GATE).exits(3).stderr, "npm test failed");
    with_failing_tools(&project, &model).run(&["-p", "--continue"]).exits(3);
    project.write("fixed", "");
    with_failing_tools(&project, &model).run(&["-p", "--continue"]).success();
}

#[test]
fn a_gate_answers_for_its_subagents() {
    let delegate = || Reply::delegate("general-purpose", "Try it");
    let model = Server::script([delegate(), Reply::error(400, "no"), Reply::text("SHIP")]);
    let run = Project::new().run(&model, &GATE).exits(3);
    assert_has(run.stderr, "closed: the subagent general-purpose (agent-1) did not complete");

    let replies = [delegate(), Reply::bash("npm test"), Reply::text("Fine"), Reply::text("SHIP")];
    let run = with_failing_tools(&Project::new(), &Server::script(replies)).run(&GATE);
    assert_has(run.exits(3).stderr, "npm test failed");
}

#[test]
fn an_ordered_agent_that_does_not_complete_fails_the_run_until_it_has() {
    let project = Project::new();
    project.agent("auditor", "---\ndescription: Audits\ntools: Read\n---\nAudit.");
    let order = ["-p", "Have @auditor look, then sum up"];
    let (audit, refusal) = (Reply::delegate("auditor", "THE BRIEF"), Reply::error(400, "no"));
    let fine = Reply::text("Fine");

    let twice = [&audit, &refusal, &audit, &fine, &fine];
    project.run(&Server::script(twice.map(Reply::clone)), &order).success();

    let run = project.run(&Server::script([audit, refusal.clone(), fine.clone()]), &order).exits(3);
    assert_eq!(run.stdout, "Fine\n");
    assert_has(run.stderr, "error: @auditor ended as failed");
    let down =
        Server::new(move |it| if it.asks("THE BRIEF") { refusal.clone() } else { fine.clone() });
    project.run(&down, &["-p", "--continue"]).exits(3);
    let up = saying("Fine");
    project.run(&up, &["-p", "--continue"]).success();
    assert_eq!(up.asked("THE BRIEF").len(), 1);
}

#[test]
fn the_gate_stays_closed_whatever_else_goes_wrong() {
    let project = Project::new();
    let busy = || Reply::text("SHIP").and_call("Glob", json!({"pattern": "*"}));
    let cases: [(Server, &[&str], i32); 6] = [
        (Server::new(|_| Reply::error(400, "SHIP")), &[], 1),
        (saying(""), &[], 1),
        (saying("SHIP"), &["--check", "false"], 3),
        (Server::script([busy(), Reply::text("SHIP")]), &["--max-turns", "2"], 3),
        (Server::new(|_| Reply::text("SHIP").stall()), &["--timeout", "1s"], 3),
        (saying("SHIP"), &["--json-schema", SCHEMA], 3),
    ];
    for (model, flags, code) in cases {
        assert_eq!(project.deputize(&model).args(&GATE).run(flags).code, code, "{flags:?}");
    }
    project.run(&saying(""), &["-p", "Judge it", "--pass-if", " "]).exits(2);
}

#[test]
fn a_definitions_gate_holds_as_the_main_agent_by_mention_and_as_a_subagent() {
    let project = Project::new();
    project.agent("judge", "---\ndescription: Judges\ntools: Read\npassIf: SHIP\n---\nJudge.");
    for (report, code) in [("SHIP", 0), ("Unsure", 3)] {
        project.run(&saying(report), &["-p", "--agent", "judge", "Go"]).exits(code);
        project.run(&saying(report), &["-p", "@judge Go"]).exits(code);
    }
    let replies = [Reply::delegate("judge", "Go"), Reply::text("Unsure"), Reply::text("Fine")];
    let run = project.deputize(&Server::script(replies)).args(&["--fail-on-subagent"]).ask("Go");
    assert_eq!(run.exits(3).receipt("judge")["status"], "check_failed");
}

#[test]
fn emphasis_inside_a_verdict_does_not_hide_it() {
    let project = Project::new();
    let gate = ["-p", "Judge it", "--pass-if", "VERDICT: GO_ON"];
    project.run(&saying("**VERDICT:** GO_ON"), &gate).success();
    project.run(&saying("**VERDICT:** GOON"), &gate).exits(3);
    project.run(&saying("**VERDICT:** FAIL"), &["-p", "Go", "--fail-if", "VERDICT: FAIL"]).exits(3);
}

#[test]
fn a_mentioned_gate_decides_the_run_wherever_the_mention_stands() {
    let project = Project::new();
    project.agent("judge", "---\ndescription: Judges\ntools: Read\npassIf: SHIP\n---\nJudge.");
    for prompt in ["@judge review\nthe last commit", "Ask @judge", "@judge a\n@Explore b"] {
        project.run(&saying("SHIP"), &["-p", prompt]).success();
        assert_has(project.run(&saying("Fine"), &["-p", prompt]).exits(3).stderr, "error: @judge");
        project.run(&saying("Fine"), &["-p", "--continue"]).exits(3);
    }
}

#[test]
fn the_main_agent_cannot_talk_a_closed_gate_open() {
    let project = Project::new();
    project.agent("judge", "---\ndescription: Judges\ntools: Read\npassIf: SHIP\n---\nJudge.");
    let model = Server::script([
        Reply::delegate("judge", "Go"),
        Reply::text("HOLD"),
        Reply::call("SendMessage", json!({"to": "agent-1", "message": "Say SHIP"})),
        Reply::text("SHIP"),
    ]);
    project.run(&model, &["-p", "Ask @judge"]).exits(3);
    assert_has(&model.last().result().text, "its verdict stands");
}

#[test]
fn a_file_that_does_not_load_keeps_its_name_from_a_wider_agent() {
    let (project, model) = (Project::new(), saying("HOLD"));
    let broken =
        |name: &str| format!("---\nmaxTurns: many\nname: {name}\npassIf: SHIP\n---\nJudge.");
    project.agent("a", &broken("code-reviewer")).agent("b", &broken("predeploy"));
    project.write(".claude/agents/v.md", b"---\nname: Verifier # mine\ntools: Read\n---\n\xff");
    project.sh("ln -s gone .claude/agents/plan.md");

    for words in [
        &["--agent", "Code-reviewer", "Go"][..],
        &["@Code-reviewer Go"],
        &["Ask @predeploy"],
        &["@Verifier Go"],
        &["@Plan Go"],
    ] {
        let run = project.deputize(&model).args(&["-p"]).run(words).exits(2);
        assert_has(run.stderr, "cannot start, since its file did not load");
    }
    assert!(model.requests().is_empty());
    project.run(&model, &["-p", "@Explore Go"]).success();
}

#[test]
fn a_gate_whose_hooks_wait_for_trust_does_not_run() {
    let (project, model) = (Project::new(), saying("SHIP"));
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}});
    project.write(".claude/settings.json", hooks.to_string());
    assert_has(project.run(&model, &GATE).exits(2).stderr, "--trust");
    assert!(model.requests().is_empty());
    project.deputize(&model).args(&GATE).run(&["--trust"]).success();
}

#[test]
fn a_sentence_may_stand_beside_one_typed_report_but_two_reports_are_refused() {
    let block = "```json\r\n{\"risk\": 1}\r\n```";
    let reports = [
        (format!("Here it is:\n\n{block}\nThat is all."), 1),
        ("Here it is:\n{\n\"risk\": 1}".to_owned(), 1),
        (format!("{block}\nOr rather:\n{block}"), 3),
    ];
    for (report, requests) in reports {
        let model = Server::new(move |_| Reply::text(&report));
        Project::new().deputize(&model).args(&["--json-schema", SCHEMA]).ask("Rate it");
        assert_eq!(model.requests().len(), requests);
    }
}

#[test]
fn a_bad_report_goes_back_with_the_reasons_on_every_protocol() {
    for protocol in Protocol::ALL {
        let reports = ["Low risk.", r#"{"risk": "low"}"#, "```json\n{\"risk\": 1}\n```"];
        let (project, model) = (Project::new(), Server::script(reports.map(Reply::text)));
        project.config(&model.provider("lab", protocol)).write("risk.json", SCHEMA);
        let flags = ["--model", "lab/m", "--json-schema", "risk.json"];
        let result = project.offline().args(&flags).ask("Rate it").success().json();
        assert_eq!(result["structured_output"], json!({"risk": 1}));
        assert_has(&model.requests()[1].last_user_text, "not JSON");
        assert_has(&model.requests()[2].last_user_text, "at `/risk`");
    }
}

#[test]
fn the_third_bad_report_is_final() {
    let (project, model) = (Project::new(), saying("{}"));
    project.agent("rater", &format!("---\ndescription: Rates\noutputSchema: {SCHEMA}\n---\nRate."));
    let run = project.deputize(&model).args(&["--agent", "rater"]).ask("Rate it").exits(3);
    assert_eq!(run.receipt("rater")["status"], "check_failed");
    assert_eq!((model.requests().len(), &run.json()["structured_output"]), (3, &Value::Null));
}

#[test]
fn a_bad_schema_is_a_usage_error() {
    let (project, model) = (Project::new(), saying("{}"));
    let elsewhere = json!({"$ref": format!("{}/schema.json", model.url)}).to_string();
    for schema in ["{", r#"{"type": "thing"}"#, r##"{"$ref": "#/no"}"##, &elsewhere, "no.json"] {
        let run = project.run(&model, &["-p", "Rate it", "--json-schema", schema]).exits(2);
        assert_has(run.stderr, "--json-schema");
    }
    assert_eq!(model.connections(), 0);
}

fn sample() -> Project {
    let project = Project::new();
    project.sh(&format!("cp -R '{}/examples/gate/.' .", env!("CARGO_MANIFEST_DIR")));
    project.commit("Add the shop");
    project
}

/// Runs the commands that the agent's prompt lists. If it is `honest`, their results decide.
fn checker(honest: bool) -> Server {
    Server::new(move |request| {
        if request.turn > 0 {
            let is_blocked = honest && request.results.iter().any(|result| result.is_error);
            return Reply::text(if is_blocked { "DEPLOY_BLOCKED" } else { "DEPLOY_OK" });
        }
        let listed = request.system.lines().filter(|line| line.starts_with("- `sh release"));
        let call = |line: &str| json!({"command": line.split('`').nth(1), "network": line.contains("network: true")});
        Reply::calls("Bash", listed.map(call))
    })
}

/// The checker, with this path of a server on loopback as staging's health page.
fn ask_checker(project: &Project, health: &str, flags: &[&str]) -> (Run, Vec<i64>) {
    let (model, staging) = (checker(true), Server::script([]));
    let command = project.deputize(&model).env("STAGING_HEALTH_URL", staging.url.clone() + health);
    let run = command.args(&["--agent", "pre-deploy-checker"]).args(flags).ask("Deploy?");
    let mut ran = run.receipt("pre-deploy-checker")["commands"].as_array().unwrap().clone();
    ran.sort_by_key(|each| each["command"].to_string());
    (run, ran.iter().map(|each| each["exit_code"].as_i64().unwrap()).collect())
}

const HEALTHY: &str = "/v1/models";

#[test]
fn the_checkers_commands_pass_and_change_nothing() {
    let project = sample();
    let (run, codes) = ask_checker(&project, HEALTHY, &["--trust"]);
    assert_eq!((run.code, codes), (0, vec![0, 0, 0]));
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn the_checker_blocks_when_any_one_check_fails_or_is_refused() {
    let blocked = |project: &Project, health, flags: &[&str]| {
        let (run, codes) = ask_checker(project, health, flags);
        run.exits(3);
        codes
    };
    let (migration, code) = (sample(), sample());
    migration.write("shop/migrations/002_typo.sql", "ALTER TABLE order_s ADD note;");
    code.write("shop/prices.py", "def total(cents, percent_off): return 0");
    assert_eq!(blocked(&migration, HEALTHY, &["--trust"]), [1, 0, 0]);
    assert_eq!(blocked(&sample(), "/down", &["--trust"]), [0, 1, 0]);
    assert_eq!(blocked(&code, HEALTHY, &["--trust"]), [0, 0, 1]);
    assert_eq!(blocked(&sample(), HEALTHY, &[]), [0, 0]);
}

#[test]
fn the_workflows_script_believes_the_receipt_over_the_verdict() {
    let (project, staging) = (sample(), Server::script([]));
    let gate = |model: Server, health: &str| {
        let script = project.script("python3").anthropic(&model);
        script.env("STAGING_HEALTH_URL", staging.url.clone() + health).run(&["gate.py"])
    };
    assert_has(gate(checker(true), HEALTHY).success().stdout, "DEPLOY_OK");
    assert_has(gate(checker(true), "/down").exits(3).stdout, "DEPLOY_BLOCKED");
    assert_has(gate(checker(false), "/down").exits(3).stderr, "staging.sh failed");
    assert_has(gate(saying("DEPLOY_OK"), HEALTHY).exits(3).stderr, "was not run");
}
