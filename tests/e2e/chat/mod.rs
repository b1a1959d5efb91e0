//! The chat, in a real pseudo-terminal. To accept changed screens, run with `INSTA_UPDATE=always`.

mod changes;
mod commands;
mod controls;
mod habits;
mod inbox;
mod plugins;
mod setup;
mod subagents;
pub mod terminal;
mod waiting;
mod workflows;

use insta::assert_snapshot;
use rustix::process::Signal;

use self::terminal::*;
use crate::support::*;

/// `reply`, with figures that do not depend on the size of the request.
fn priced(reply: Reply) -> Reply {
    reply.usage(2000, 100)
}

fn task(agent: &str, description: &str, brief: &str) -> Value {
    json!({"subagent_type": agent, "description": description, "prompt": brief})
}

fn write(file: &str, content: &str) -> Reply {
    Reply::call("Write", json!({"file_path": file, "content": content}))
}

#[test]
fn without_a_terminal_the_message_points_to_p() {
    assert_has(Project::new().offline().run(&[]).exits(2).stderr, "deputize -p");
}

#[test]
fn a_conversation_shows_calls_diffs_and_markdown() {
    let project = Project::new();
    project.write("greet.py", "def greet():\n    return 'helo'\n");
    let edit = json!({"file_path": "greet.py", "old_string": "helo", "new_string": "hello"});
    let answer = "Fixed **one** typo:\n\n| File | Word |\n|---|---|\n| greet.py | 你好 |\n\n\
        ```python\nassert greet() == 'hello'\n```\n\n- Nothing else changed";
    let replies = [
        Reply::text("I will look.").and_call("Read", json!({"file_path": "greet.py"})),
        Reply::call("Edit", edit).and_call("Bash", json!({"command": "echo oops; false"})),
        Reply::text(answer),
    ];
    let model = Server::script(replies.map(priced));
    let chat = Terminal::chat(&project, &model);
    assert_snapshot!("first_screen", steady(&chat.screen()));
    chat.press(SHIFT_TAB).sees("accept edits").enter("Fix the typo").ends_with("Nothing else");
    assert_snapshot!("conversation", steady(&chat.history()));
}

#[test]
fn folded_output_is_whole_in_the_transcript_which_also_shows_open_calls() {
    let model = Server::script([Reply::bash("seq 101 112"), Reply::bash("touch it")]);
    let project = Project::new();
    let chat = Terminal::start(launch(&project, &model).args(["--allowedTools=Bash(seq *)", "go"]));
    chat.sees(ASKING).sees("8 more lines (Ctrl-O)").press("\x0f");
    chat.sees("    111").sees("○ Bash touch it").sees("1 request waiting");
}

#[test]
fn a_long_answer_reaches_the_scrollback_once_and_whole() {
    let lines: Vec<_> = (1..=120).map(|number| format!("Paragraph {number}.")).collect();
    let (gate, text) = (Gate::default(), lines.join("\n\n"));
    let model = Server::script([Reply::text(text).stall_until(&gate)]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("Paragraph 120.").sees("Esc interrupts");
    gate.open();
    let history = chat.sees(IDLE).history();
    let shown = history.lines().filter_map(|row| row.find("Paragraph").map(|at| &row[at..]));
    assert_eq!(shown.collect::<Vec<_>>(), lines);
    assert_eq!(history.matches("Add subagent").count(), 1);
}

#[test]
fn the_input_takes_several_lines_pastes_and_its_history() {
    let (project, model) =
        (Project::new(), Server::new(|it| Reply::text(format!("ok {}", it.turn))));
    let chat = Terminal::chat(&project, &model);
    chat.press("one\ntwo\\\rthree wrong\x17")
        .paste("四\r五")
        .sees("  五")
        .enter("")
        .ends_with("ok 0");
    assert_has(&model.last().last_user_text, "one\ntwo\nthree 四\n五");

    let log = "@Explore is not an order here\r".repeat(40);
    chat.press("see ").paste(&log).sees("see [paste 1: 40 lines]").enter("").ends_with("ok 1");
    assert_eq!(model.last().last_user_text.matches("not an order").count(), 40);

    chat.press(UP).enter(" again").ends_with("ok 2");
    assert_has(&model.last().last_user_text, "see [paste 1: 40 lines] again");
    assert_eq!(model.requests().len(), 3);

    let later = Terminal::chat(&project, &model);
    wait_until("the stored prompts are read", || later.press(UP).screen().contains("› one"));
}

#[test]
fn typing_during_a_run_steers_it_and_a_mention_waits_for_its_end() {
    let gate = Gate::default();
    let model = Server::script([
        Reply::call("Glob", json!({"pattern": "*"})).after(&gate),
        Reply::text("steered"),
        Reply::delegate("Explore", "BRIEF"),
        Reply::text("explored"),
        Reply::text("merged"),
    ]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("go");
    model.wait_for(|requests| requests.len() == 1);
    chat.sees("running").enter("use tabs").enter("@Explore look").sees("queued: @Explore look");
    gate.open();
    chat.ends_with("merged");
    assert_has(&model.requests()[1].last_user_text, "use tabs");
    assert_lacks(model.requests()[1].all_text(), "@Explore look");
    assert_has(&model.requests()[2].last_user_text, "@Explore look");
}

#[test]
fn esc_interrupts_the_run_and_the_conversation_goes_on() {
    let model = Server::script([Reply::text("Half of an").stall(), Reply::text("Second answer")]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.enter("first").sees("Half of an").press(ESC).ends_with("Interrupted.");
    chat.enter("second").ends_with("Second answer");
}

#[test]
fn escape_sequences_from_models_and_tools_are_shown_as_text() {
    let evil = "\u{1b}]0;title\u{7}\u{1b}[2J";
    let model = Server::new(move |request| match request.turn {
        0 => Reply::bash(r"printf '\033]0;tool\007'"),
        _ => Reply::text(format!("Said {evil} end")),
    });
    let project = Project::new();
    let bypass = ["--permission-mode", "bypassPermissions", "go"];
    let chat = Terminal::start(launch(&project, &model).args(bypass));
    chat.ends_with("Said ␛]0;title␇␛[2J end");
    assert_lacks(chat.raw(), "\u{1b}]");

    let mut print = Terminal::start(launch(&project, &model).arg("-p").args(bypass));
    assert_lacks(print.exits(0).sees("Said ␛]0;title␇").raw(), "\u{1b}]");
}

#[test]
fn no_color_leaves_colours_out_and_no_background_is_ever_set() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("Run `this` now")));
    for (no_color, is_coloured) in [("", true), ("1", false)] {
        let chat = Terminal::start(launch(&project, &model).env("NO_COLOR", no_color).arg("go"));
        let raw = chat.ends_with("Run this now").raw();
        assert_eq!(raw.contains("38;5;"), is_coloured);
        assert_lacks(raw, "48;");
    }
}

#[test]
fn any_size_works_and_a_signal_gives_the_terminal_back() {
    let model = Server::new(|request| match request.asks("BRIEF") {
        true => Reply::bash("touch 文件"),
        false => Reply::text("| 宽 | b |\n|-|-|\n| c | d |")
            .and_call("Agent", task("Bash", "宽", "BRIEF")),
    });
    let project = Project::new();
    let mut chat = Terminal::chat(&project, &model);
    chat.enter("go").sees(ASKING).press("宽字符 @");
    for (columns, rows) in [(30, 8), (4, 3), (2, 2), (200, 50)] {
        let drawn = chat.raw().len();
        chat.resize(columns, rows);
        wait_until("it draws again", || chat.raw().len() > drawn);
    }
    chat.sees(&"─".repeat(200))
        .sees("› 宽字符 @")
        .press(CTRL_T)
        .enter("")
        .sees("Esc back")
        .sees("› BRIEF");
    chat.signal(Signal::TERM);
    chat.exits(130).sees("deputize --resume");
}
