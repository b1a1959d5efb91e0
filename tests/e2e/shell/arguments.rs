//! Arguments as models really send them.

use super::*;

#[test]
fn values_sent_as_strings_and_keys_spelt_otherwise_are_understood() {
    let project = Project::new();
    project.write("a.txt", "x1\nX2\nx3 404\n");
    let todos = json!([{"content": "a", "status": "completed"}]).to_string();
    let edit = json!({"path": "a.txt", "old_str": "x", "newString": "y", "replaceAll": "True"});
    let calls = [
        Reply::call("Read", json!({"file_path": "a.txt", "offset": "2", "limit": 1.0})),
        Reply::call("Read", json!({"file_path": "a.txt", "offset": "", "limit": "null"})),
        Reply::call("Grep", json!({"pattern": "x2", "-i": "true", "-A": "1", "output_mode": ""})),
        Reply::call("Grep", json!(json!({"pattern": 404}).to_string())),
        Reply::call("TodoWrite", json!({"todos": todos})),
        Reply::call("Edit", edit),
        Reply::call("Read", json!({"file_path": "a.txt", "offset": "two"})),
    ];
    let results = attempt(project.offline(), BYPASS, &calls).results;
    let said =
        ["2\tX2\n[More", "1\tx1", "a.txt-3-x3", "a.txt:3:", "1 of 1", "Updated", "Wrong arg"];
    for (at, said) in said.into_iter().enumerate() {
        assert_has(&results[at].text, said);
        assert_lacks(&results[at].text, "Not used");
    }
    assert_eq!(project.read("a.txt"), "y1\nX2\ny3 404\n");
}

#[test]
fn an_extra_key_is_named_and_fails_the_call_only_if_it_could_matter() {
    let project = Project::new();
    let calls = [
        Reply::call("Bash", json!({"command": "touch ran", "explanation": "to see", "cwd": ""})),
        Reply::call("Bash", json!({"command": "touch not", "workingDirectory": "sub"})),
        Reply::call("Bash", json!({"command": "touch not", "timeuot": 5})),
        Reply::call("Write", json!({"file_path": "not", "content": "x", "append": true})),
    ];
    let results = attempt(project.offline(), BYPASS, &calls).results;
    assert_has(&results[0].text, "Bash has no such argument: `explanation`, `cwd`");
    for (at, key) in [(1, "workingDirectory"), (2, "timeuot"), (3, "append")] {
        assert_has(&results[at].text, &format!("unknown field `{key}`"));
    }
    assert_eq!(project.sh("ls"), "ran");
}

#[test]
fn rules_and_hooks_see_the_arguments_that_the_tool_gets() {
    let project = Project::new();
    let hook = json!([{"hooks": [{"command": "cat > heard"}]}]);
    project.write("~/.claude/settings.json", json!({"hooks": {"PreToolUse": hook}}).to_string());
    let flags = [BYPASS, &["--disallowedTools", "Bash(run_in_background:true)"]].concat();
    let call = Reply::call("Bash", json!({"command": "true", "runInBackground": "True", "x": 1}));
    assert_eq!(attempt(project.offline(), &flags, &[call]).refused(), [true]);
    let heard: Value = serde_json::from_str(&project.read("heard")).unwrap();
    assert_eq!(heard["tool_input"], json!({"command": "true", "run_in_background": true}));
}
