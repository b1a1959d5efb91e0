//! Skills: their settings and arguments, running as subagents, and finding one among many.

use crate::permissions::{BYPASS, attempt, write};
use crate::support::*;

fn project(fields: &str) -> Project {
    let project = Project::new();
    let skill = format!("---\ndescription: d\ncontext: fork\n{fields}\n---\nAUDIT $0 !`echo now`");
    project.write("~/.claude/skills/audit/SKILL.md", skill);
    project
}

fn call() -> Reply {
    Reply::call("Skill", json!({"skill": "audit", "args": "src"}))
}

fn is_fork(request: &Request) -> bool {
    request.first_user_text.starts_with("AUDIT src now")
}

/// The subagent tries to write `theirs`, and the main agent makes `calls`.
fn model(calls: Vec<Reply>) -> Server {
    Server::new(move |request| match (is_fork(request), request.turn) {
        (true, 0) => write("theirs"),
        (true, _) => Reply::text("THE-FINDINGS"),
        (false, turn) => calls.get(turn).cloned().unwrap_or(Reply::text("done")),
    })
}

#[test]
fn a_forked_skill_is_a_subagents_task_and_its_settings_are_that_agents_alone() {
    let project = project("model: haiku\nallowed-tools: Write\ndisallowed-tools: Bash, Grep");
    let model = model(vec![call(), write("mine")]);
    let run = project.deputize(&model).ask("go").success();

    let child = model.requests().into_iter().find(|it| is_fork(it)).unwrap();
    assert_has(&child.model, "haiku");
    assert!(!child.has_tool("Bash") && !child.has_tool("Grep") && child.has_tool("Glob"));
    assert_eq!(run.receipt("general-purpose")["warnings"], json!([]));
    assert_eq!(project.sh("ls"), "theirs");
    assert_has(&model.last().all_results()[0].text, "THE-FINDINGS\n\nagent_id");
    assert_lacks(model.last().all_text(), "AUDIT");
}

#[test]
fn the_user_can_call_one_and_it_can_run_in_the_background() {
    let project = project("agent: Explore\nbackground: true");
    let typed = model(Vec::new());
    let run = project.deputize(&typed).ask("/audit src").success();
    assert_eq!(run.receipt("Explore")["report"], "THE-FINDINGS");
    assert_eq!(run.receipt("main")["turns"], 1);
    assert_has(typed.last().all_text(), "THE-FINDINGS");

    let called = model(vec![call()]);
    project.deputize(&called).ask("go").success();
    assert_has(&called.last().all_results()[0].text, "in the background");
    assert_has(called.last().all_text(), "THE-FINDINGS");
}

#[test]
fn a_skill_gets_round_no_rule_or_hook_about_subagents() {
    let project = project("agent: Explore");
    for rule in ["Agent", "Agent(Explore)"] {
        let tried = attempt(project.offline(), &["--disallowedTools", rule], &[call()]);
        assert_eq!(tried.refused(), [true]);
    }
    let hooks = json!({"PreToolUse": [{"matcher": "Agent", "hooks": [{"command": "exit 2"}]}]});
    project.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
    assert_eq!(attempt(project.offline(), &[], &[call()]).refused(), [true]);
}

#[test]
fn a_subagent_that_waits_for_its_skill_gives_up_its_slot() {
    let model = Server::new(|request| match (request.asks("BRIEF"), request.turn) {
        _ if is_fork(request) => Reply::text("THE-FINDINGS"),
        (true, 0) => call(),
        (false, 0) => Reply::delegate("general-purpose", "BRIEF"),
        _ => Reply::text(request.result().text.clone()),
    });
    let run = project("").deputize(&model).args(&["--max-parallel", "1"]).ask("go").success();
    assert_has(run.json()["result"].as_str().unwrap(), "THE-FINDINGS");
}

#[test]
fn a_skill_that_does_not_fit_in_the_list_is_found_by_a_keyword() {
    let project = Project::new();
    for number in 0..400 {
        project.write(format!(".claude/commands/an-ordinary-command-{number}.md"), "Text.");
    }
    project.write(".claude/commands/zebra.md", "Rolls back a database.");
    let tried =
        attempt(project.offline(), &[], &[Reply::call("Skill", json!({"skill": "database"}))]);
    assert_lacks(&tried.request.system, "zebra");
    assert!(tried.results[0].text.ends_with("exist:\n- zebra: Rolls back a database."));
}

/// A project whose user has the skill `audit`, which runs in the agent that calls it.
fn inline(fields: &str, body: &str) -> Project {
    let project = Project::new();
    project.write(
        "~/.claude/skills/audit/SKILL.md",
        format!("---\ndescription: d\n{fields}\n---\n{body}"),
    );
    project
}

#[test]
fn a_skills_settings_hold_for_the_agent_from_its_use_on() {
    let hooks = "hooks: {PostToolUse: [{matcher: Write, hooks: [{command: echo x >> ../log, once: true}]}]}";
    let fields = format!(
        "model: opus\neffort: low\ndisallowedTools: Bash(touch *)\npaths: [\"*.sql\"]\n{hooks}"
    );
    let project = inline(&fields, "In ${CLAUDE_SESSION_ID}.");
    let calls = [
        write("a"),
        Reply::bash("touch b"),
        call(),
        Reply::bash("touch c"),
        write("d"),
        write("e"),
    ];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_eq!(tried.refused(), [false, false, false, true, false, false]);
    assert_eq!(project.read("../log"), "x\n");
    assert_has(&tried.results[2].text, tried.run.json()["session_id"].as_str().unwrap());
    assert_has(&tried.request.system, "- audit: (Only for work on *.sql.) d");
    assert_has(&tried.request.model, "opus");
    assert_has(tried.request.body["output_config"].to_string(), "low");
    let receipt = tried.run.receipt("main");
    assert_has(receipt["model"].to_string(), "opus");
    assert_eq!(receipt["warnings"], json!([]));
}

#[test]
fn a_skills_limits_outlast_a_crash() {
    let project = inline("disallowed-tools: Write", "Look only.");
    let model = Server::script([call(), Reply::never(), write("a"), Reply::text("done")]);
    let running = project.deputize(&model).args(BYPASS).spawn(&["-p", "go"]);
    model.wait_for(|requests| requests.len() == 2);
    running.kill();
    project.run(&model, &["-p", "--continue"]).success();
    assert_has(&model.last().result().text, "a skill that this agent follows disallows");
}

#[test]
fn a_projects_skill_has_no_hooks_before_trust() {
    let project = Project::new();
    let skill = "---\nhooks: {PostToolUse: [{command: touch hooked}]}\n---\nText.";
    project.write(".claude/skills/audit/SKILL.md", skill);
    assert_has(attempt(project.offline(), &[], &[call()]).run.stderr, "its hooks");
    assert!(!project.exists("hooked"));
    attempt(project.offline(), &["--trust"], &[call()]);
    assert!(project.exists("hooked"));
}

#[test]
fn the_settings_can_hide_a_skill_or_its_description() {
    for (shown, line, is_typed) in
        [("name-only", "- audit\n", true), ("user-invocable-only", "", true), ("off", "", false)]
    {
        let project = inline("", "THE-TEXT");
        project.write(
            "~/.claude/settings.json",
            json!({"skillOverrides": {"audit": shown}}).to_string(),
        );
        let model = Server::script([Reply::text("done")]);
        project.deputize(&model).ask(if is_typed { "/audit" } else { "audit" }).success();
        let request = model.last();
        assert_has(&request.system, line);
        assert_eq!(request.system.contains("- audit"), !line.is_empty());
        assert_eq!(request.all_text().contains("THE-TEXT"), is_typed);
    }
}

#[test]
fn arguments_fill_their_places_and_nothing_else() {
    let untouched =
        r"costs $0.50 $1.00 $1,000 US$1 R$1 awk '{print $1}' $2 ${1} $@ $01 $1x $1_ \$HOME";
    let places = r#"$ARGUMENTS|$0|$1|$ARGUMENTS[1]|a$1|$1.|$1/x|'$1'|$x|$z|\$1|\$ARGUMENTS|\\$1"#;
    let filled = r#"A "b c"|A|b c|b c|ab c|b c.|b c/x|'b c'|A||$1|$ARGUMENTS|\\b c"#;
    for (body, arguments, wanted) in [
        (untouched, "", untouched.to_owned()),
        (untouched, r#"A "b c""#, format!("{untouched}\n\nARGUMENTS: A \"b c\"")),
        (places, r#"A "b c""#, filled.to_owned()),
        ("$0 $1", "$1 $ARGUMENTS", "$1 $ARGUMENTS".to_owned()),
        ("[$ARGUMENTS]", "", "[]".to_owned()),
    ] {
        let project = inline("arguments: [x, y, z]", body);
        let call = Reply::call("Skill", json!({"skill": "audit", "args": arguments}));
        assert_eq!(attempt(project.offline(), &[], &[call]).results[0].text, wanted);
    }
}
