//! What the chat shows of the user's set-up: MCP servers and a status line.

use super::*;

#[test]
fn mcp_shows_a_server_as_it_starts_and_its_prompts_can_be_called() {
    let project = crate::mcp_setup::shop(3, "open");
    let model = Server::script([Reply::text("Reminded")]);
    let chat = Terminal::chat(&project, &model);
    chat.enter("/mcp").sees("    starting");
    project.write("open", "");
    chat.enter("/mcp__shop__remind Ann warm").ends_with("Reminded");
    assert_has(model.last().all_text(), "Remind Ann, in a warm tone");
    chat.enter("/mcp").sees("connected, 3 tools").sees("/mcp__shop__remind Write a reminder");
}

#[test]
fn a_status_line_follows_the_conversation_and_cannot_command_the_terminal() {
    let project = Project::new();
    let command =
        r#"printf '\033[31mmine\033[0m \033]0;title\007'; grep -o '"total_input_tokens":[0-9]*'"#;
    let settings = json!({"statusLine": {"type": "command", "command": command}});
    project.write("~/.claude/settings.json", settings.to_string());
    let model = Server::script([priced(Reply::text("Hello"))]);
    let chat = Terminal::chat(&project, &model);
    chat.sees(r#"mine "total_input_tokens":0"#).enter("hi").sees(r#"mine "total_input_tokens":2"#);
    assert_lacks(chat.raw(), "0;title");
}

#[test]
fn a_reconnect_says_what_came_of_it() {
    let project = Project::new();
    let start = format!("[ -e mended ] || exit 3; exec sh {} 2", crate::mcp_setup::CATALOG);
    project.offline().run(&["mcp", "add", "shop", "--", "sh", "-c", &start]).success();
    let chat = Terminal::chat(&project, &Server::script([]));
    chat.enter("/mcp reconnect").sees("tries again");
    project.write("mended", "");
    chat.enter("/mcp reconnect").sees("connected, 2 tools");
}
