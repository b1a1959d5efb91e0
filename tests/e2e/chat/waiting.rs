//! Waiting, pausing, interrupting, stopping, and going on after each.

use super::*;

#[test]
fn a_wait_shows_its_reason_and_end_and_can_be_interrupted() {
    let project = Project::new();
    let model = Server::script([Reply::rate_limited(3700), Reply::text("After the limit")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("1 agent waiting for anthropic until").sees(", in 1h0");
    chat.sees("Rate limit reached").press(ESC).ends_with("Interrupted.").loses("1 agent waiting");
    chat.enter("/continue").ends_with("After the limit");
}

#[test]
fn a_paused_run_goes_on_with_its_subagent() {
    let project = Project::new();
    let model = Server::script([
        Reply::delegate("Explore", "LOOK"),
        Reply::rate_limited(3600),
        Reply::text("Seen"),
        Reply::text("All done"),
    ]);
    let chat = Terminal::start(launch(&project, &model).args(["--max-wait", "1m", "go"]));
    chat.sees("the run is paused").sees("To resume from ").enter("/continue").ends_with("All done");
    assert_has(&model.last().result().text, "Seen");
}

/// The main agent starts a background subagent, which reports once `report` opens, and stalls.
fn with_background_work(report: &Gate) -> Server {
    let report = report.clone();
    Server::new(move |request| match request.turn {
        _ if request.first_user_text.contains("STUDY") => Reply::text("Studied").after(&report),
        _ if request.all_text().contains("Studied") => Reply::text("All is in"),
        0 => Reply::call(
            "Agent",
            json!({"description": "study", "prompt": "STUDY", "run_in_background": true}),
        ),
        _ if request.last_user_text.contains("use tabs") => Reply::text("Tabs it is"),
        1 if !request.all_text().contains("cut off") => Reply::text("Half of an").stall(),
        _ => Reply::text("Waiting"),
    })
}

#[test]
fn esc_interrupts_only_the_main_agent() {
    let project = Project::new();
    let report = Gate::default();
    let model = with_background_work(&report);
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("Half of an").press(ESC).sees("Background subagents keep running");
    chat.enter("use tabs").sees("Tabs it is").sees("1 running");
    report.open();
    chat.ends_with("All is in");
    assert_eq!(model.asked("STUDY").len(), 1);
}

#[test]
fn stop_ends_all_and_continue_takes_the_subagents_up() {
    let project = Project::new();
    let report = Gate::default();
    let model = with_background_work(&report);
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("Half of an").enter("/stop").ends_with("Interrupted.").sees("cancelled");
    report.open();
    chat.enter("/continue").ends_with("All is in");
}

#[test]
fn a_finished_grandchild_can_be_sent_a_message() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 if request.first_user_text.contains("LEAF") => Reply::text("First look"),
        _ if request.first_user_text.contains("LEAF") => Reply::text("Second look"),
        0 if request.first_user_text.contains("MIDDLE") => Reply::delegate("Explore", "LEAF"),
        0 => Reply::delegate("general-purpose", "MIDDLE"),
        _ if request.all_text().contains("Second look") => Reply::text("Second look passed on"),
        _ => Reply::text("Passed on"),
    });
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").ends_with("Passed on").press(CTRL_T).press(DOWN).sees("2/2");
    chat.press("m").sees("Message to Explore").enter("again").press("q");
    chat.ends_with("Second look passed on");
}

#[test]
fn continue_keeps_the_mode_unless_it_was_a_bypass() {
    for (mode, kept) in [("plan", "plan mode"), ("bypassPermissions", "default mode")] {
        let project = Project::new();
        let model = Server::script([Reply::text("The answer")]);
        project.run(&model, &["-p", "go", "--permission-mode", mode]).success();
        Terminal::start(launch(&project, &model).arg("--continue")).sees("The answer").sees(kept);
    }
}

#[test]
fn an_answer_that_was_interrupted_is_shown_again_after_a_break() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Half of it").stall()]));
    let mut chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("● Half").press(ESC).ends_with("Interrupted.").enter("/exit");
    chat.exits(0);
    let chat = Terminal::start(launch(&project, &model).arg("--continue"));
    assert_eq!(chat.sees("Interrupted.").history().matches("● Half").count(), 1);
}
