//! Workflows in an editor.

use super::editor::Editor;
use crate::support::*;
use crate::workflows::{echo, script};

#[test]
fn a_workflow_is_a_command_with_a_card_and_its_commands_ask() {
    let body = "phase('Look'); await sh('touch made'); return {summary: await agent(args)}";
    let (project, model) = (Project::new(), echo());
    project.write(".claude/workflows/a.js", script("survey", body));
    let mut editor = Editor::plain(&project, &model);
    let offer = editor.wait_for("commands come", |it| it.to_string().contains("availableCommands"));
    ["survey", "review", "build"].iter().for_each(|name| assert_has(offer.to_string(), name));

    let prompt = editor.begin("/survey the shop");
    let question = editor.question("touch made");
    editor.choose(&question, "allow");
    editor.response(prompt);
    assert!(project.exists("made"));
    assert_eq!(editor.answer(), "THE SHOP");
    assert!(editor.calls().iter().all(|call| call["status"] == "completed"));
    assert_has(json!(editor.calls()).to_string(), "Look: 1 of 1 completed");
}
