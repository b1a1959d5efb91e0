//! Settings files as people write them, wherever they lie. No restriction is lost on the way.

use super::*;

const SETTINGS: &str = "~/.claude/settings.json";

fn denying(rule: &str) -> String {
    json!({"permissions": {"deny": [rule]}}).to_string()
}

fn guarding(event: &str, groups: Value) -> String {
    json!({"hooks": {event: groups}}).to_string()
}

#[track_caller]
fn assert_stops_touch(settings: &str) {
    let project = Project::new();
    project.write(SETTINGS, settings);
    let tried = attempt(project.offline(), BYPASS, &[Reply::bash("touch -c a"), write("b")]);
    assert_eq!(tried.refused(), [true, false], "{settings}");
}

#[test]
fn comments_and_trailing_commas_read_like_a_clean_file() {
    assert_stops_touch(
        "// mine\n{\n\u{a0}\"permissions\": { /* rules */\n\"deny\": [\"Bash(touch:*)\",], // no\n},\n}",
    );
    let project = Project::new();
    let servers = "{\"mcpServers\": {\n// broken on purpose\n\"db\": {\"type\": \"sse\",},}}";
    project.write(".mcp.json", servers).write(".claude/settings.json", "// nothing yet\n");
    project.write("more.json", servers.replace("db", "more"));
    let agents = r#"{"a": {"description": "d", "prompt": "p",}, /* more later */}"#;
    let flags = ["--trust", "--mcp-config", "more.json", "--agents", agents];
    let run = attempt(project.offline(), &flags, &[]).run;
    assert_has(&run.stderr, "MCP server `db` is not used");
    assert_has(&run.stderr, "MCP server `more` is not used");
}

#[test]
fn a_rule_that_was_pasted_or_mistyped_holds() {
    for rule in [
        "Bash(touch\u{a0}-c:*)",
        "Bash(touch  -c *)",
        "Bash(touch \u{2013}c:*)",
        "Bash(touch: *)",
        "Bash(touch\u{ff1a}*)",
        "\u{200b}Bash(tou\u{ad}ch:*)\u{200b}",
        "bash(touch:*)",
        "Bsah(touch:*)",
        "Bash(rm:*), Bash(touch:*)",
    ] {
        assert_stops_touch(&denying(rule));
    }
    let project = Project::new();
    project.write(SETTINGS, denying("Edit(my\u{a0}notes/*.md)"));
    let calls = ["my notes/a.md", "my\u{a0}notes/a.md", "notes/a.md"].map(write);
    assert_eq!(attempt(project.offline(), BYPASS, &calls).refused(), [true, true, false]);
}

#[test]
fn a_guard_hook_that_is_written_loosely_holds() {
    let handler = json!({"type": "command", "command": "exit 2"});
    for (event, groups) in [
        (
            "PreToolUse",
            json!([{"matcher": "Bash", "hooks": [{"command": "exit 2", "timeout": "5"}]}]),
        ),
        ("PreToolUse", json!([{"matcher": "Bash", "command": "exit 2"}])),
        ("PreToolUse", json!({"matcher": ["Bash", "Read"], "hooks": handler})),
        ("PreToolUse", json!([{"matcher": "Read\u{a0}| bash", "hooks": [handler]}])),
        ("PreToolUse", json!([{"matcher": "Bash(touch:*)", "hooks": [handler]}])),
        ("preToolUse", json!([{"matcher": "Bash", "hooks": [handler]}])),
    ] {
        assert_stops_touch(&guarding(event, groups));
    }
}

#[test]
fn a_file_whose_restriction_cannot_be_read_is_refused() {
    let guard = |handler: Value| guarding("PreToolUse", json!([{"hooks": [handler]}]));
    for (settings, wanted) in [
        (denying("sudo"), "names no tool"),
        (denying(".env"), "Read(PATH)"),
        (r#"{"Permissions": {"deny": ["Bash"]}}"#.into(), "write `permissions`"),
        (r#"{"permissions": {"denied": ["Bash"]}}"#.into(), "`denied`"),
        (r#"{"deny": ["Bash"]}"#.into(), "inside `permissions`"),
        (r#"{"permissions": {"deny": ["Bash"], "deny": []}}"#.into(), "`deny`"),
        (r#"{"PreToolUse": []}"#.into(), "inside `hooks`"),
        (r#"{"hooks": {"Stop": [{"command": "exit 2"}], "Stop": []}}"#.into(), "twice"),
        (r#"{"hooks": [{"event": "PreToolUse", "command": "exit 2"}]}"#.into(), "must map events"),
        (r#"{"permissions": {"disableBypassPermissionsMode": "Disabled"}}"#.into(), "forbid"),
        (guard(json!({"command": "exit 2", "timeout": "soon"})), "`timeout`"),
        (guard(json!({"cmd": "exit 2"})), "no `command`"),
        (guard(json!({"command": "exit\u{a0}2"})), "no-break"),
        (guarding("PreToolUse", json!([{"matcher": "Bash[", "command": "exit 2"}])), "matcher"),
    ] {
        let project = Project::new();
        project.write(SETTINGS, &settings);
        let run = project.deputize(&Server::script([])).args(BYPASS).ask("go").exits(2);
        assert_has(run.stderr, wanted);
    }
    let project = Project::new();
    project.sh("mkdir ~/.claude; ln -s ../dotfiles/settings.json ~/.claude/settings.json");
    assert_has(project.deputize(&Server::script([])).ask("go").exits(2).stderr, "leads nowhere");
}

#[test]
fn the_settings_of_each_folder_down_to_the_working_one_hold() {
    let project = Project::new();
    project.write(".claude/settings.json", denying("Edit(a)"));
    project.write("packages/.deputize/config.toml", "permissions.deny = ['Edit(./api/b)']");
    project.write("packages/api/.claude/settings.json", denying("Edit(/c)"));
    project.write("packages/web/.claude/settings.json", denying("Edit(d)"));
    let guard = json!([{"matcher": "Bash", "command": "sh $CLAUDE_PROJECT_DIR/guard.sh"}]);
    project.write("packages/api/.claude/settings.local.json", guarding("PreToolUse", guard));
    project.write("packages/api/guard.sh", "echo guarded >&2; exit 2");
    let calls = [write("a"), write("b"), write("c"), write("d"), Reply::bash("ls")];
    let program = || project.offline().cwd("packages/api").args(BYPASS);
    assert_eq!(attempt(program(), &[], &calls).refused(), [true, true, true, false, false]);
    assert_has(&attempt(program(), &["--trust"], &calls).results[4].text, "guarded");
}

#[test]
fn a_call_of_task_is_a_call_of_agent() {
    let call = [Reply::call(
        "Task",
        json!({"description": "d", "prompt": "p", "subagent_type": "@explorer"}),
    )];
    let named = "grep -q '\"tool_name\":\"Agent\".*\"subagent_type\":\"Explore\"' && exit 2";
    for settings in [
        json!({"permissions": {"ask": ["Agent"]}}).to_string(),
        json!({"permissions": {"ask": ["Agent(Explore)"]}}).to_string(),
        denying("Agent(subagent_type:Explore)"),
        guarding("PreToolUse", json!([{"matcher": "Agent", "command": named}])),
        guarding("PreToolUse", json!([{"matcher": "^Task$", "command": named}])),
    ] {
        let project = Project::new();
        project.write(SETTINGS, &settings);
        assert_eq!(attempt(project.offline(), BYPASS, &call).refused(), [true], "{settings}");
    }
}
