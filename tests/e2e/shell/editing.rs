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

/// The file and the result after one Edit of a file that holds `before`.
fn edited(before: &str, old: &str, new: &str) -> (String, String) {
    let project = Project::new();
    project.write("a.py", before);
    let tried = attempt(project.offline(), BYPASS, &[read("a.py"), edit(old, new)]);
    (project.read("a.py"), tried.results[1].text.clone())
}

#[test]
fn a_single_near_match_is_edited_in_the_files_own_style() {
    for [before, old, new, after] in [
        // Spaces for tabs, with a level that the old text does not have.
        [
            "if a:\n\tb()\nc()\n",
            "if a:\n    b()\n",
            "if a:\n    if d:\n        b()\n",
            "if a:\n\tif d:\n\t\tb()\nc()\n",
        ],
        ["if a:\n  b()\n", "\tb()", "\tif c:\n\t\tb()", "if a:\n  if c:\n    b()\n"],
        ["x\t1\ny\t2\n", "y 2", "y 3", "x\t1\ny\t3\n"],
        ["one  \ntwo  \nend\n", "one\ntwo\nend", "one\n2\nend", "one  \n2  \nend\n"],
        ["a\nb\n", "a  \nb", "a  \nc", "a\nc\n"],
        ["say “hi” now\n", "say \"hi\" now", "say \"bye\" now", "say “bye” now\n"],
        ["# it’s\nx\n", "# it's\nx", "# it's\ny = 'a'", "# it’s\ny = 'a'\n"],
        ["# the “x”\n", "# the \"x\"", "y = \"x\"", "y = \"x\"\n"],
        ["f(\"a\")\n", "f(“a”)", "f(“a”, “b”)", "f(\"a\", \"b\")\n"],
        ["a\n\tb\nc\n", "2\t\tb\n3\tc", "2\t\tB\nnew\n3\tc", "a\n\tB\nnew\nc\n"],
        ["a\nb\n", "     2→b", "c", "a\nc\n"],
        [
            "\u{feff}\ta \r\n\tb\r\n",
            "    a\n    b",
            "    a\n    c\n    b",
            "\u{feff}\ta \r\n\tc\r\n\tb\r\n",
        ],
        // An exact match wins over near ones.
        ["a\tb\na b\n", "a b", "c", "a\tb\nc\n"],
    ] {
        let (file, result) = edited(before, old, new);
        assert_eq!(file, after, "{old:?}: {result}");
    }
}

#[test]
fn an_edit_that_is_in_doubt_changes_nothing_and_shows_the_nearest_lines() {
    for [before, old, new, said] in [
        ["a\tb\na  b\n", "a b", "c", "more than one place"],
        ["if a:\n    b()\nc()\n", "    b()\n    c()", "x", "2\t    b()\n3\tc()"],
        ["x\ny\nz\ntotal = price * count\n", "total = price * n", "x", "are:\n3\tz\n4\ttotal ="],
        ["3\tfoo\n", "2\tfoo", "2\tbar", "not in the file"],
        ["\ta\n", "    a", "\ta", "already reads"],
    ] {
        let (file, result) = edited(before, old, new);
        assert_eq!(file, before, "{old:?}: {result}");
        assert_has(result, said);
    }
}
