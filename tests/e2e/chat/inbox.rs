//! Approvals, questions, trust and plan mode.

use super::*;

/// The main agent starts `agents`, each of which runs its brief as a command.
fn running_commands(agents: Vec<Value>) -> Server {
    Server::new(move |request| {
        let command = request.first_user_text.lines().find(|line| line.starts_with("touch"));
        priced(match (command, request.turn) {
            (Some(command), 0) => Reply::bash(command),
            (Some(_), _) => Reply::text("Child done"),
            (None, 0) => Reply::calls("Agent", agents.clone()),
            (None, _) => Reply::text("Main done"),
        })
    })
}

#[test]
fn a_grandchild_asks_at_the_top_and_the_answer_unblocks_it() {
    let replies = [
        Reply::call("Agent", task("general-purpose", "Set things up", "CHILD")),
        Reply::call("Agent", task("Bash", "Make the file", "GRANDCHILD")),
        Reply::bash("touch made"),
        Reply::text("Made"),
        Reply::text("Set up"),
        Reply::text("Main done"),
    ];
    let (project, model) = (Project::new(), Server::script(replies.map(priced)));
    let chat = Terminal::chat(&project, &model);
    assert_snapshot!("approval", steady(&chat.enter("go").sees(ASKING).screen()));
    assert!(!project.exists("made"));
    chat.press("y").ends_with("Main done");
    assert!(project.exists("made"));
}

#[test]
fn with_several_requests_open_each_answer_goes_to_its_own() {
    let files = ["one", "two"];
    let model = running_commands(files.map(|it| task("Bash", it, &format!("touch {it}"))).into());
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    let is_one_first =
        chat.enter("go").sees("2 requests").sees(ASKING).screen().contains("$ touch one");
    let [refused, allowed] = if is_one_first { files } else { ["two", "one"] };
    chat.press("n").sees("Why not").enter("use mkdir").sees(&format!("$ touch {allowed}"));
    chat.sees("Child done").sees(ASKING).press("y").ends_with("Main done");
    assert!(project.exists(allowed) && !project.exists(refused));
    assert_has(&model.asked(&format!("touch {refused}"))[1].result().text, "use mkdir");
    assert_has(chat.history(), "refused calls: Bash");
}

#[test]
fn always_saves_a_rule_and_settles_the_requests_that_it_covers() {
    let model = running_commands(vec![task("Bash", "Same", "touch same"); 3]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("3 requests").sees(ASKING).press("a").ends_with("Main done");
    assert_has(project.read(".claude/settings.local.json"), "Bash(touch");
    assert_lacks(chat.history(), "refused");
}

#[test]
fn a_background_write_shows_its_diff_and_does_not_take_keys_from_a_half_written_prompt() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Server::new(move |request| {
        let mut child = task("general-purpose", "Write notes", "BRIEF");
        child["run_in_background"] = json!(true);
        let content: String = (1..=30).map(|number| format!("note {number}\n")).collect();
        match (request.asks("BRIEF"), request.turn) {
            (true, 0) => write("notes.txt", &content).after(&held),
            (true, _) => Reply::text("Written"),
            (false, 0) => Reply::call("Agent", child),
            (false, turn) => Reply::text(format!("Answer {turn}")),
        }
    });
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("Answer 1").press("and sa").sees("› and sa");
    gate.open();
    chat.sees("general-purpose asks to use Write")
        .sees("+ note 1")
        .press("y an")
        .sees("› and say an");
    chat.press("\t").sees(ASKING).press(&PAGE_DOWN.repeat(4)).sees("+ note 30");
    assert!(!project.exists("notes.txt"));
    chat.press("y").sees("Answer 2").sees("› and say an");
    assert_has(project.read("notes.txt"), "note 30");
}

#[test]
fn a_stopped_agent_takes_its_request_with_it() {
    let (project, model) = (Project::new(), running_commands(vec![task("Bash", "It", "touch it")]));
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees(ASKING).press(CTRL_T).press("x").ends_with("Main done");
    assert_lacks(chat.press(ESC).loses("Esc back").screen(), "request");
    assert!(!project.exists("it"));
}

#[test]
fn a_question_takes_a_choice_several_or_a_typed_answer() {
    let options = json!([{"label": "SQLite", "description": "One file"}, {"label": "Postgres"}]);
    let ask = |question, several| json!({"question": question, "options": options, "multiSelect": several});
    let questions = [ask("Which store?", false), ask("Test on?", true), ask("And later?", false)];
    let call = Reply::call("AskUserQuestion", json!({"questions": questions}));
    let (project, model) = (Project::new(), Server::script([priced(call), Reply::text("Noted")]));
    let chat = Terminal::chat(&project, &model);
    assert_snapshot!("question", steady(&chat.enter("go").sees("Enter confirms").screen()));
    chat.enter(DOWN).sees("Space ticks").press(" ").press(DOWN).enter(" ");
    chat.sees("And later?").sees("Enter confirms").enter("DuckDB").ends_with("Noted");
    for answer in ["store?\nAnswer: Postgres", "Answer: SQLite, Postgres", "Answer: DuckDB"] {
        assert_has(&model.last().result().text, answer);
    }
}

#[test]
fn a_folder_s_hooks_wait_for_the_answer_to_the_trust_question() {
    let project = Project::new();
    let hooks =
        json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch ran"}]}]});
    project.write(".claude/settings.json", json!({"hooks": hooks}).to_string());
    let model = Server::new(|_| Reply::text("Main done"));
    for (key, runs) in [("n", false), ("y", true)] {
        let chat = Terminal::start(launch(&project, &model).arg("go"));
        chat.sees("Trust this folder?").sees("y trust it").press(key).ends_with("Main done");
        assert_eq!(project.exists("ran"), runs);
    }
    assert_lacks(Terminal::chat(&project, &model).screen(), "Trust");
}

#[test]
fn in_plan_mode_nothing_is_written_until_the_plan_is_accepted() {
    let model = Server::script([
        Reply::delegate("general-purpose", "BRIEF"),
        write("early.txt", "x"),
        Reply::text("I could not write"),
        Reply::text("## Plan\n1. Write late.txt"),
        write("late.txt", "x"),
        Reply::text("Carried out"),
    ]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.press(SHIFT_TAB).press(SHIFT_TAB).sees("plan mode").enter("go").sees("n keep planning");
    assert_has(model.requests()[0].all_text(), "Plan mode is on");
    assert_eq!(model.requests().len(), 4);
    chat.press("a").ends_with("Carried out").sees("accept edits");
    assert!(project.exists("late.txt") && !project.exists("early.txt"));
}
