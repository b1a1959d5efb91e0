//! Workflows in the chat.

use super::terminal::*;
use crate::support::*;
use crate::workflows::{brief, script};

const SURVEY: &str = "
    phase('Look')
    log(`asked: ${args}`)
    const parts = await pipeline(['stuck', 'steered', 'quick'], it => delegate(it))
    return {summary: parts.map(it => it.report || it.status).join(', '), parts}";

#[test]
fn the_panel_shows_phases_and_one_agent_is_stopped_and_one_steered() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Server::new(move |request| match brief(request) {
        _ if request.last_user_text.contains("turn left") => Reply::text("Turned"),
        _ if request.last_user_text.contains("and then?") => Reply::text("Nothing more"),
        "stuck" => Reply::never(),
        "steered" => Reply::text("Straight on").after(&held),
        _ => Reply::text("Quick"),
    });
    let project = Project::new();
    project.write(".claude/workflows/a.js", script("survey", SURVEY));
    let chat = Terminal::chat(&project, &model);
    chat.enter("/survey the shop").sees("asked: the shop").sees("Look: 1 of 3 completed");
    chat.press(CTRL_T).press(DOWN).press("x").sees("1 incomplete");
    chat.press(DOWN).press("m").sees("Message to").enter("turn left").sees("To general-purpose");
    gate.open();
    chat.sees("cancelled, Turned, Quick").sees("Look: 2 of 3 completed, 1 incomplete");
    assert_eq!(model.requests().len(), 4);

    chat.press("m").sees("Message to").enter("and then?").sees("Nothing more");
    assert_eq!(model.asked("stuck").iter().filter(|it| brief(it) == "stuck").count(), 1);
}

#[test]
fn a_script_that_the_main_agent_wrote_is_shown_first_and_can_be_saved() {
    let text = script("mine", "return agent('THE WORK')");
    let model = Server::new(move |request| match request.turn {
        _ if request.asks("THE WORK") => Reply::text("Worked"),
        0 => Reply::call("Workflow", json!({"script": text})),
        _ if request.all_text().contains("Worked") => Reply::text("All done"),
        _ => Reply::text("It runs"),
    });
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("return agent('THE WORK')").sees(ASKING);
    assert_eq!(model.requests().len(), 1);
    chat.press("y").ends_with("All done");
    chat.enter("/workflows save kept").sees("Saved as");
    assert_has(project.read(".deputize/workflows/kept.js"), "name: \"kept\"");
}
