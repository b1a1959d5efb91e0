//! Choosing, watching, steering and stopping subagents.

use super::*;

const STRICT: &str =
    "---\nname: i18n-checker\ndescription: Finds missing keys\ninvocation: strict\n---\nCheck.";

#[test]
fn the_picker_finds_an_agent_and_a_file_and_the_chat_says_who_took_the_task() {
    let project = Project::new();
    project.agent("i18n-checker", STRICT).write("locales/de.json", "GERMAN");
    let model = Server::new(|request| match request.system.contains("Check.") {
        true => priced(Reply::text("Two keys are missing.")),
        false if request.turn == 0 => priced(Reply::delegate("i18n-checker", "Check it")),
        false => priced(Reply::text("The checker found two.")),
    });
    let chat = Terminal::chat(&project, &model);
    chat.press(CTRL_S).sees("Finds missing keys").sees("locales/de.json");
    assert_snapshot!("picker", steady(&chat.screen()));
    chat.press("i18ch").loses("Explore").enter("").sees("› @i18n-checker");
    chat.press("@dejs").sees("❯ locales/de.json").press("\t").enter("please");
    assert_snapshot!("mention", steady(&chat.ends_with("The checker found two.").history()));
    assert_has(model.requests()[0].all_text(), "GERMAN");
}

#[test]
fn the_panel_shows_the_tree_and_the_run_ends_with_who_did_what() {
    let (first, rest) = (Gate::default(), Gate::default());
    let gates = (first.clone(), rest.clone());
    let model = Server::new(move |request| {
        let mut lead = task("general-purpose", "Fix the parser", "LEAD");
        lead["reason"] = json!("It has to edit files");
        let long: Vec<_> = (1..=20).map(|number| format!("- finding {number}")).collect();
        priced(match request.turn {
            _ if request.asks("MAP") => Reply::text(long.join("\n")).after(&gates.0),
            _ if request.asks("DEEP") => Reply::text("It is called twice.").after(&gates.1),
            0 if request.asks("LEAD") => Reply::call("Agent", task("Plan", "Find callers", "DEEP"))
                .when(|requests| requests.iter().any(|it| it.asks("MAP"))),
            _ if request.asks("LEAD") => Reply::text("Fixed."),
            0 => Reply::calls("Agent", [task("Explore", "Map the code", "MAP"), lead]),
            _ => Reply::text("All done."),
        })
    });
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    let panel = || {
        let screen = steady(&chat.screen());
        screen[screen.find("── Subagents ·").unwrap()..].to_owned()
    };
    chat.enter("go").sees("3 running");
    model.wait_for(|requests| requests.len() == 4);
    chat.loses("queued");
    assert_snapshot!("panel", panel());
    chat.resize(160, 30).sees(&"─".repeat(160));
    assert_snapshot!("wide_panel", panel());
    chat.resize(80, 28).loses(&"─".repeat(81)).press(CTRL_T).press(DOWN).press(DOWN).sees("3/3");
    first.open();
    chat.sees("1 completed");
    rest.open();
    let history = steady(&chat.ends_with("All done.").press(ESC).loses("Esc back").history());
    assert_snapshot!("reports", history[history.find("◆ Explore").unwrap()..]);

    chat.press(CTRL_T).enter("").sees("finding 20").sees("› MAP");
    assert_snapshot!("transcript", chat.screen());
}

#[test]
fn two_hundred_agents_leave_room_for_the_input_and_the_one_that_asks_is_in_view() {
    let model = Server::new(|request| match request.first_user_text.contains("PART") {
        true if request.asks("PART 150.") => Reply::bash("touch made"),
        true => Reply::never(),
        false => {
            let part = |at| task("Bash", &format!("Part {at}"), &format!("PART {at}."));
            Reply::calls("Agent", (0..200).map(part))
        }
    });
    let project = Project::new();
    let chat = Terminal::start(launch(&project, &model).args(["--max-parallel=200", "go"]));
    let screen = chat.sees("1 asking · 199 running").sees(ASKING).screen();
    let asking = screen.lines().find(|row| row.contains("needs approval")).unwrap();
    assert_has(asking, "Part 150");
    assert_has(&screen, "Add subagent");
    chat.press(CTRL_T).press("\x1b[F").sees("200/200");
}

#[test]
fn a_message_reaches_a_running_child_whose_report_still_reaches_its_parent() {
    let gate = Gate::default();
    let model = Server::script([
        Reply::delegate("Explore", "BRIEF"),
        Reply::text("First thoughts").after(&gate),
        Reply::text("With tests too"),
        Reply::text("The parent went on"),
    ]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go");
    model.wait_for(|requests| requests.len() == 2);
    chat.sees("1 running").press(CTRL_T).press("m").sees("Message to Explore");
    chat.enter("look at tests").sees("To Explore: look at tests").press(ESC).loses("Esc back");
    gate.open();
    chat.ends_with("The parent went on");
    assert_has(&model.requests()[2].last_user_text, "look at tests");
    assert_has(&model.last().result().text, "With tests too");
}

#[test]
fn stopping_one_agent_leaves_its_sibling_and_a_message_continues_it() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Server::new(move |request| match request.turn {
        _ if request.asks("STUCK") && request.all_text().contains("try again") => {
            Reply::text("Unstuck")
        }
        _ if request.asks("STUCK") => Reply::never(),
        _ if request.asks("FINE") => Reply::text("Fine").after(&held),
        0 => {
            Reply::calls("Agent", [task("Explore", "Stuck", "STUCK"), task("Plan", "Fine", "FINE")])
        }
        turn => Reply::text(format!("Answer {turn}")),
    });
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("2 running").press(CTRL_T).press("x").sees("Explore cancelled: Stuck");
    gate.open();
    chat.ends_with("Answer 1");
    let results = &model.last().results;
    assert_has(&results[0].text, "status: cancelled");
    assert_has(&results[1].text, "status: completed");

    chat.press("m").sees("Message to Explore").enter("try again").ends_with("Answer 2");
    assert_has(model.last().all_text(), "Unstuck");
}

#[test]
fn ctrl_c_twice_leaves_and_resuming_carries_the_tree_on() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Server::new(move |request| match request.turn {
        _ if request.asks("QUICK") => Reply::text("Quick report"),
        _ if request.asks("SLOW") => Reply::text("Slow report").after(&held),
        0 => {
            Reply::calls("Agent", [task("Explore", "Quick", "QUICK"), task("Plan", "Slow", "SLOW")])
        }
        _ => Reply::text("Both are in"),
    });
    let project = Project::new();
    let mut chat = Terminal::chat(&project, &model);
    chat.enter("Do both").sees("Quick report").press(CTRL_C).sees("Ctrl-C again").press(CTRL_C);
    let screen = chat.exits(130).screen();
    let id = screen.split_once("deputize --resume ").unwrap().1.lines().next().unwrap();

    gate.open();
    let mut chat = Terminal::start(launch(&project, &model).args(["--resume", id]));
    let history = chat.ends_with("Both are in").history();
    for earlier in ["› Do both", "Quick report", "Plan goes on: Slow", "Slow report"] {
        assert_eq!(history.matches(earlier).count(), 1, "{earlier}");
    }
    assert_eq!(model.asked("QUICK").len(), 1);
    chat.press("\x04");
    chat.exits(0);
}

#[test]
fn a_worktree_is_reviewed_and_merged_from_the_panel_and_rewinding_takes_it_back() {
    let mut isolated = task("general-purpose", "Add notes", "BRIEF");
    isolated["isolation"] = json!("worktree");
    let model = Server::script([
        Reply::call("Agent", isolated),
        write("notes.txt", "a note\n"),
        Reply::text("Added"),
        Reply::text("It is on a branch"),
    ]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").ends_with("It is on a branch");
    chat.enter("/worktrees").sees("❯ agent/add-notes").enter("").sees("m merge");
    assert_snapshot!("worktree", chat.screen());
    chat.press("q").sees(IDLE).press(CTRL_T).press("d").sees("+ a note");
    assert!(!project.exists("notes.txt"));
    chat.press("m").sees("Merged agent/add-notes: notes.txt");
    assert_eq!(project.read("notes.txt"), "a note\n");
    chat.enter("/rewind").sees("Go back to before").enter("").sees("Restored notes.txt");
    assert!(!project.exists("notes.txt"));
}
