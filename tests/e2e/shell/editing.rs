//! Editing files that the agent has not seen as they are.

use super::*;

fn edit(old: &str, new: &str) -> Reply {
    Reply::call("Edit", json!({"file_path": "a.py", "old_string": old, "new_string": new}))
}

#[test]
fn an_agent_edits_on_after_a_hook_has_formatted_the_file() {
    let project = Project::new();
    let hook =
        json!([{"matcher": "Edit|Write", "hooks": [{"command": "sed -i 's/ *= */ = /' a.py"}]}]);
    project.write("~/.claude/settings.json", json!({"hooks": {"PostToolUse": hook}}).to_string());
    let calls = [
        Reply::call("Write", json!({"file_path": "a.py", "content": "a=1\n"})),
        edit("a = 1", "a = 1\nb=2"),
        edit("b = 2", "b=3"),
        Reply::bash("echo theirs >> a.py"),
        edit("b = 3", "b=4"),
        edit("b = 3", "b=4"),
    ];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_has(&tried.results[1].text, "-b=2\n+b = 2");
    assert_has(&tried.results[5].text, "has changed since you read it");
    assert_eq!(project.read("a.py"), "a = 1\nb = 3\ntheirs\n");
}

#[test]
fn a_long_line_can_be_read_and_is_not_written_back_cut() {
    let (project, line) = (Project::new(), "x".repeat(5000) + "END");
    project.write("a.py", format!("{line}\nold\n"));
    let cut = format!("{} [line cut]\nnew\n", &line[..2000]);
    let calls = [
        read("a.py"),
        Reply::call("Write", json!({"file_path": "a.py", "content": cut})),
        Reply::call("Read", json!({"file_path": "a.py", "limit": 1})),
        edit("old", "new"),
    ];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_has(&tried.results[1].text, "would lose its end");
    assert_has(&tried.results[2].text, "xEND\n");
    assert_eq!(project.read("a.py"), format!("{line}\nnew\n"));
}
