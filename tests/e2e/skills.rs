//! Skills that run as subagents, and finding one among many.

use crate::permissions::{attempt, write};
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
