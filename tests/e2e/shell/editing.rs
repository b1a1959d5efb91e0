//! Editing files that hooks change.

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
