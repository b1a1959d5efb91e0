//! The small things of a day's work: shell commands, the editor, searching, copying and the bell.

use super::*;

#[test]
fn a_shell_commands_output_is_shown_and_goes_with_the_next_prompt_only() {
    let project = Project::new();
    let model = Server::script([Reply::text("Seen it"), Reply::text("Again")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter(&format!("!echo $((6 * 7)) {KEY}; echo wrong >&2; exit 3"))
        .sees("42 ")
        .sees("exit 3 ·");
    chat.enter("!echo $$ > pid; sleep 1000").sees("Running your command");
    wait_until("it runs", || project.exists("pid"));
    chat.press(ESC).sees("stopped ·");
    assert!(model.requests().is_empty());

    chat.enter("why?").ends_with("Seen it").enter("and?").ends_with("Again");
    let told = model.last().all_text();
    assert_eq!(told.matches("42 [masked key]\nwrong").count(), 1, "{told}");
    assert_has(&told, "The user ran this command, and stopped it:");
}

#[test]
fn the_editor_writes_a_prompt_or_the_instructions_and_ctrl_r_finds_a_prompt() {
    let project = Project::new();
    project.write("~/editor", "echo ' from the editor' >> \"$1\"");
    let model = Server::script([Reply::text("First answer"), Reply::text("Second answer")]);
    let editor = format!("sh {}", project.path("~/editor").display());
    let chat = Terminal::start(launch(&project, &model).env("EDITOR", editor));
    chat.sees(IDLE)
        .press("draft\x07")
        .sees("› draft from the editor")
        .enter("")
        .ends_with("First answer");

    chat.enter("/memory").sees("Whose instructions?").enter("");
    wait_until("the file is written", || project.exists("AGENTS.md"));
    chat.is_back()
        .sees(IDLE)
        .press("\x12")
        .sees("Earlier prompts")
        .enter("draft")
        .loses("Earlier prompts");
    chat.enter("").ends_with("Second answer");
    assert_has(&model.last().last_user_text, "draft from the editor");
}

#[test]
fn the_conversation_is_measured_copied_and_exported() {
    let project = Project::new();
    let model = Server::script([
        priced(Reply::delegate("Explore", "LOOK")),
        Reply::text("Found it").usage(50_000, 100),
        priced(Reply::text("Hello")),
    ]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").ends_with("Hello").enter("/context").sees("Context 2.1k of");
    chat.sees("1 subagent kept 50.1k tokens apart").enter("/copy").sees("clipboard");
    wait_until("the answer is sent", || chat.raw().contains("\x1b]52;c;SGVsbG8=\x07"));

    chat.enter("/export notes.md")
        .sees("is in notes.md")
        .enter("/export notes.md")
        .sees("give /export another name");
    for part in ["## You\n\ngo", "> Found it", "status: completed", "Hello"] {
        assert_has(project.read("notes.md"), part);
    }
}

#[test]
fn a_dropped_picture_is_attached_and_an_approval_rings_the_bell() {
    let project = Project::new();
    project.write("my shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01");
    let model = Server::script([Reply::bash("touch made")]);
    let chat = Terminal::chat(&project, &model);
    chat.press("see").paste(&format!("'{}'", project.path("my shot.png").display())).sees("@\"");
    assert_lacks(chat.raw(), "\x07");
    chat.enter("").sees(ASKING);
    assert_has(chat.raw(), "\x07");
    assert_has(model.last().body.to_string(), "image/png");
}

#[test]
fn a_mistyped_picture_gets_a_warning_and_the_prompt_is_still_sent() {
    let project = Project::new();
    project.write("shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01");
    let model = Server::script([Reply::text("I see one")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("compare @shot.png with @shto.png, not @types/node please")
        .sees("@shto.png is not attached: there is no such file")
        .ends_with("I see one");
    assert_lacks(chat.raw(), "@shot.png is not attached");
    assert_lacks(chat.raw(), "@types/node is not attached");
}

#[test]
fn init_asks_for_instructions_unless_a_skill_has_that_name() {
    let project = Project::new();
    let model = Server::script([Reply::text("Written"), Reply::text("Skilled")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("/init").ends_with("Written");
    assert_has(&model.last().last_user_text, "Write an AGENTS.md");
    project.write(".claude/skills/init/SKILL.md", "---\ndescription: Starts\n---\nMy own start.");
    chat.enter("/init").ends_with("Skilled");
    assert_has(model.last().all_text(), "My own start.");
}

#[test]
#[cfg(target_os = "linux")]
fn pictures_are_pasted_from_the_clipboard_or_dropped_several_at_once() {
    let project = Project::new();
    let path = crate::programs::faults::install(&project, "wl-paste", "cat ~/clipboard");
    project.write("~/clipboard", "text");
    let model = Server::script([Reply::text("I see them")]);
    let chat = Terminal::start(launch(&project, &model).env("PATH", path));
    chat.sees(IDLE).press("compare\x16").sees("holds no picture");
    for file in ["~/clipboard", "a (1).png", "b c.png"] {
        project.write(file, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01");
    }
    let root = project.root.display();
    chat.press("\x16").sees("compare [image 1]");
    chat.paste(&format!(r"{root}/a\ \(1\).png file://{root}/b%20c.png"))
        .enter("")
        .ends_with("I see them");
    assert_eq!(model.last().body.to_string().matches(r#""media_type":"image/png""#).count(), 3);
}
