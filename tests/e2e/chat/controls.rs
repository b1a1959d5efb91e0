//! Rules, hooks, effort, folders, background commands and plans.

use super::*;

#[test]
fn rules_are_listed_added_and_removed_and_hold_at_once() {
    let project = Project::new();
    project.config("permissions.ask = ['Edit(docs/**)']");
    let model = Server::new(|request| match request.turn % 2 {
        0 => Reply::bash(&format!("touch made{}", request.turn)),
        _ => Reply::text(format!("Answer {}", request.turn)),
    });
    let chat = Terminal::chat(&project, &model);
    chat.enter("/permissions deny Bash(rm").sees("the rule is not added");
    chat.enter("/permissions allow Raed").sees("did you mean Read?");
    assert!(!project.exists(".claude"));
    chat.enter("/permissions")
        .sees("Add a rule")
        .enter("")
        .sees("What does the rule do?")
        .enter("");
    chat.sees("A rule to allow")
        .enter("Bash(touch *)")
        .sees("In force")
        .enter("go")
        .ends_with("Answer 1");
    chat.enter("/permissions deny Bash(touch made2)").enter("go").ends_with("Answer 3");
    assert_eq!(project.sh("ls"), "made0");

    chat.enter("/permissions").sees("3 rules").sees("deny  Bash(touch made2)  .claude/settings.l");
    chat.enter("docs").sees("Change it there").enter("/permissions").sees("3 rules");
    chat.enter("allow")
        .sees("Remove this rule?")
        .press("y")
        .sees("Removed")
        .enter("go")
        .sees(ASKING);
    let saved: Value = project.read(".claude/settings.local.json").parse().unwrap();
    assert_eq!(saved["permissions"], json!({"allow": [], "deny": ["Bash(touch made2)"]}));
}

#[test]
fn hooks_are_listed_with_their_files_and_those_that_wait_are_named() {
    let project =
        crate::hooks::with_hooks(&[("PreToolUse", "Edit|Write", json!({"command": "./guard.sh"}))]);
    project.write(
        ".claude/settings.json",
        json!({"hooks": {"Stop": [{"command": "theirs"}]}}).to_string(),
    );
    let chat = Terminal::start(&mut launch(&project, &Server::script([])));
    chat.sees("y trust it")
        .press("n")
        .loses("y trust it")
        .enter("/hooks")
        .sees("wait for `deputize trust`");
    chat.sees("PreToolUse Edit|Write · ~/.claude/settings.json\n    ./guard.sh");
    assert_lacks(chat.screen(), "theirs");
}

#[test]
fn effort_holds_from_the_next_request_and_in_a_new_conversation() {
    let project = Project::new();
    let model = Server::script(["One", "Two", "Three"].map(Reply::text));
    let effort = || model.last().body["output_config"]["effort"].clone();
    let chat = Terminal::chat(&project, &model);
    chat.enter("/effort hard").sees("takes auto").enter("/effort").sees("in use").enter("low");
    chat.sees("low effort").enter("go").ends_with("One");
    assert_eq!(effort(), "low");
    chat.enter("/clear").sees("A new conversation").enter("go").ends_with("Two");
    assert_eq!(effort(), "low");
    chat.enter("/effort auto").sees("left to the model").enter("go").ends_with("Three");
    assert_eq!(effort(), Value::Null);
}

#[test]
fn an_added_folder_can_be_worked_in_and_the_agent_is_told() {
    let project = Project::new();
    project.write("~/my lib/a", "");
    let file = project.path("~/my lib/made").display().to_string();
    let model = Server::script([write(&file, "x"), Reply::text("Written")]);
    let chat = Terminal::chat(&project, &model);
    chat.press(SHIFT_TAB).enter("/add-dir gone").sees("there is no folder");
    chat.enter("/add-dir ~/my lib")
        .sees("Agents can work in ~/my lib")
        .enter("go")
        .ends_with("Written");
    assert!(project.exists(&file));
    assert_has(model.requests()[0].all_text(), "/my lib too");
}

#[test]
fn a_background_commands_log_is_followed_and_outlasts_its_agent() {
    let project = Project::new();
    let serve = format!(
        "echo started {KEY}; until [ -e go ]; do sleep 0.01; done; echo $((6 * 7)); sleep 1000"
    );
    let gate = Gate::default();
    let model = Server::script([
        Reply::call("Bash", json!({"command": serve, "run_in_background": true})),
        Reply::text("Serving").after(&gate),
        Reply::text("It was stopped"),
    ]);
    let chat = Terminal::start(launch(&project, &model).args(crate::permissions::BYPASS).arg("go"));
    chat.sees("1 background command · /tasks").enter("/tasks").sees("running · main").enter("");
    chat.sees("x stop").sees("\n  started [masked key]");
    project.write("go", "");
    chat.sees("\n  42").press("x").sees("· stopped").press("q");
    gate.open();
    chat.ends_with("It was stopped")
        .enter("/tasks")
        .sees("stopped · main")
        .enter("")
        .sees("\n  42");
}

#[test]
fn only_a_plan_is_offered_and_it_can_be_edited_also_after_a_break() {
    let project = Project::new();
    project.write("~/editor", "echo '2. And test it' >> \"$1\"");
    let model = Server::script(["Which file?", "# Plan\n1. Do it", "Carried out"].map(Reply::text));
    let mut chat = Terminal::chat(&project, &model);
    chat.press(SHIFT_TAB).press(SHIFT_TAB).enter("go").ends_with("Which file?");
    assert_lacks(chat.screen(), "Start on this plan?");
    chat.enter("any").sees("e edit it").press(CTRL_C).press(CTRL_C);
    chat.exits(0);

    let editor = format!("sh {}", project.path("~/editor").display());
    let chat = Terminal::start(launch(&project, &model).env("EDITOR", editor).arg("--continue"));
    chat.sees("e edit it")
        .press("e")
        .sees("And test it")
        .sees("y start")
        .press("y")
        .ends_with("Carried out");
    assert_has(model.last().all_text(), "replaces yours:\n\n# Plan\n1. Do it\n2. And test it");
}

#[test]
fn a_mode_that_is_chosen_after_the_last_prompt_is_kept() {
    let (project, model) = (Project::new(), Server::script([Reply::text("The answer")]));
    let mut chat = Terminal::chat(&project, &model);
    chat.enter("go").ends_with("The answer").press(SHIFT_TAB).sees("accept edits").enter("/exit");
    chat.exits(0);
    let mut chat = Terminal::start(launch(&project, &model).arg("--continue"));
    chat.sees("The answer").sees("accept edits").enter("/exit");
    chat.exits(0);
    Terminal::chat(&project, &model)
        .enter("/resume")
        .sees("type to filter")
        .enter("")
        .sees("accept edits");
}
