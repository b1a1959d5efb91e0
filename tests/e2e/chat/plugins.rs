//! `/plugin`, and the hooks that only a chat sets off.

use super::*;

#[test]
fn a_plugin_is_found_installed_used_and_switched_off_in_one_conversation() {
    let project = Project::new();
    let entry = json!({"name": "kit", "source": "./kit", "description": "A kit of tools"});
    let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "echo HOOKED"}]}]}});
    project
        .write(
            "../shop/.claude-plugin/marketplace.json",
            json!({"name": "shop", "plugins": [entry]}).to_string(),
        )
        .write("../shop/kit/hooks/hooks.json", hooks.to_string())
        .write("../shop/kit/commands/greet.md", "Greet $0 warmly.");
    let model = Server::new(|request| Reply::text(format!("Answer {}", request.turn)));
    let chat = Terminal::chat(&project, &model);
    chat.enter("hello").ends_with("Answer 0");
    chat.enter("/plugin marketplace add ../shop").sees("Added the marketplace shop");
    chat.enter("/plugin").sees("A kit of tools").press("\x1b[B").press("\r");
    chat.sees("UserPromptSubmit hook: echo HOOKED").sees("Install it?").press("y");
    chat.sees("Installed kit@shop").enter("/greet Ada").ends_with("Answer 1");
    assert_has(model.last().all_text(), "Greet Ada warmly.");
    assert_has(model.last().all_text(), "HOOKED");

    chat.enter("/plugin").sees("Add a marketplace").press("\r").sees("switch off").press("s");
    chat.sees("kit@shop is off").enter("again").ends_with("Answer 2");
    assert_eq!(model.last().all_text().matches("HOOKED").count(), 1);
    assert_eq!(chat.history().matches("Answer 0").count(), 1);
}

#[test]
fn hooks_show_their_status_and_hear_of_a_question_and_of_a_compaction() {
    let waits = json!({"command": "until [ -e seen ]; do sleep 0.01; done", "statusMessage": "Looking it over"});
    let project = crate::hooks::with_hooks(&[
        ("Notification", "permission_prompt", json!({"command": "cat > asking; mv asking asked"})),
        ("Stop", "", waits),
        ("PostCompact", "manual", json!({"command": "cat > summing; mv summing compacted"})),
    ]);
    let model =
        Server::script([write("a", "text"), Reply::text("Done"), Reply::text("THE-SUMMARY")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("go");
    wait_until("the hook hears of the question", || project.exists("asked"));
    assert_has(project.read("asked"), "permission to use Write");
    chat.sees(ASKING).press("y").sees("ooking it over");
    project.write("seen", "");
    chat.loses("ooking it over").enter("/compact");
    wait_until("the hook hears of the compaction", || project.exists("compacted"));
    assert_has(project.read("compacted"), "THE-SUMMARY");
}

#[test]
fn plugin_takes_the_words_of_the_command_line() {
    let project = Project::new();
    let options = json!({"token": {"sensitive": true, "required": true, "description": "Yours"}});
    let entry = json!({"name": "kit", "source": "./kit", "userConfig": options});
    let list = json!({"name": "shop", "plugins": [entry]});
    project
        .write("../my shop/.claude-plugin/marketplace.json", list.to_string())
        .write("../my shop/kit/commands/greet.md", "Greet.");
    let chat = Terminal::chat(&project, &Server::script([]));
    chat.enter("/plugin marketplace add '../my shop'").sees("`/plugin list --available`");
    chat.enter("/plugin install kit --yes").sees("/plugin configure kit@shop token");
    chat.enter("/plugin configure kit token").sees("Yours").enter("SECRET-VALUE").sees("Set token");
    chat.enter("/plugin list").sees("    on\n");
    chat.enter("/plugin marketplace remove shop").sees("Removed the marketplace shop");
    chat.enter("/greet").sees("no command, skill or workflow /greet");
    chat.enter("/plugin lst").sees("unrecognized subcommand 'lst'");
    assert_lacks(chat.raw(), "SECRET-VALUE");
}
