//! apply_patch, under Edit's rules.

use super::*;

const FLAGS: &[&str] = &["--permission-mode", "acceptEdits"];

fn patch(body: &str) -> Reply {
    Reply::call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}))
}

/// A project with a.txt and b.txt, whose model knows patches.
fn project() -> Project {
    let project = Project::new();
    project.config("model = \"claude-p\"\nmodels.\"anthropic/claude-p\".apply_patch = true");
    project.write("a.txt", "a\n").write("b.txt", "b\n");
    project
}

const BOTH: &str = "*** Update File: a.txt\n-a\n+A\n*** Update File: b.txt\n-b\n+B";

/// Reads both files, and then applies the patch.
fn apply(project: &Project, flags: &[&str], body: &str) -> Tried {
    attempt(project.offline(), flags, &[read("a.txt"), read("b.txt"), patch(body)])
}

#[track_caller]
fn assert_untouched(project: &Project) {
    assert_eq!(project.sh("cat a.txt b.txt; ls -A"), "a\nb\n.git\na.txt\nb.txt");
}

fn hooks(project: &Project, event: &str, matcher: &str, command: &str) {
    let hooks = json!({event: [{"matcher": matcher, "hooks": [{"command": command}]}]});
    project.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
}

#[test]
fn it_is_offered_with_edit_to_the_models_that_know_it() {
    let is_offered = |project: &Project, flags: &[&str]| {
        attempt(project.offline(), flags, &[]).request.has_tool("apply_patch")
    };
    assert!(is_offered(&project(), &[]));
    assert!(!is_offered(&Project::new(), &[]));
    assert!(!is_offered(&project(), &["--disallowedTools", "Edit"]));
    assert!(!is_offered(&project(), &["--agent", "Explore"]));

    let model = Server::script([Reply::text("done")]);
    Project::new().offline().openai(&model).args(&["--model", "openai/gpt-5"]).ask("go").success();
    assert!(model.last().has_tool("apply_patch"));
}

#[test]
fn a_patch_adds_moves_and_deletes_and_the_receipt_names_every_file() {
    let project = project();
    project.sh("chmod 750 a.txt");
    let body = "*** Add File: new/c.txt\n+c\n+\n\n*** Update File: a.txt\n*** Move to: d.txt\n\
                @@\n-a\n+d\n*** Delete File: b.txt\n*** Update File: new/c.txt\n c\n+more";
    let tried = apply(&project, FLAGS, body);
    let said = "Created new/c.txt\nCreated d.txt\nDeleted a.txt\nDeleted b.txt";
    assert_eq!(tried.results[2].text, said);
    assert_eq!(project.sh("ls; cat d.txt; find d.txt -perm 750"), "d.txt\nnew\nd\nd.txt");
    assert_eq!(project.read("new/c.txt"), "c\nmore\n\n");
    let changed = &tried.run.receipt("main")["files_changed"];
    assert_eq!(*changed, json!(["new/c.txt", "d.txt", "a.txt", "b.txt"]));
}

#[test]
fn hunks_land_where_they_are_meant_and_keep_the_files_style() {
    for [before, hunks, after] in [
        ["f\nx\ng\nx\n", "@@ g\n-x\n+y", "f\nx\ng\ny\n"],
        ["A\nf\nx\nB\nf\nx\n", "@@ B\n@@ f\n-x\n+y", "A\nf\nx\nB\nf\ny\n"],
        ["x\nx\n", "-x\n+y\n@@\n-x\n+z", "y\nz\n"],
        ["x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"],
        ["a\nb\nc\n", "-a\n+A\n b\n@@\n b\n-c\n+C", "A\nb\nC\n"],
        ["a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c", "a\n\nc\n"],
        ["a\nb", "@@\n+c", "a\nb\nc"],
        ["a\nb\n", "@@ a\n+c", "a\nc\nb\n"],
        ["", "+a", "a\n"],
        ["\u{feff}a\r\nb\r\nc\n", "-a\n+A\n+n\n b\n c", "\u{feff}A\r\nn\r\nb\r\nc\n"],
        ["if “a”: \n\tb\n", " if \"a\":\n-    b\n+    c\n+        d", "if “a”: \n\tc\n\t\td\n"],
    ] {
        let project = project();
        project.write("a.txt", before);
        let tried = apply(&project, FLAGS, &format!("*** Update File: a.txt\n{hunks}"));
        assert_eq!(project.read("a.txt"), after, "{hunks:?}: {}", tried.results[2].text);
    }
}

#[test]
fn a_patch_that_fails_anywhere_changes_nothing() {
    let project = project();
    let outside = project.path("../outside");
    project.write("sub/twice", "x\ny\nx\n").write("sub/unread", "u\n").write("sub/fixed", "f\n");
    project.sh("chmod 444 sub/fixed; ln -s twice sub/link");
    let cases = [
        ("*** Update File: b.txt\n-b c\n+B", "nearest lines are:\n1\tb"),
        ("*** Update File: sub/twice\n-x\n+z", "more than once"),
        ("*** Update File: sub/twice\n y\n-x\n@@\n-x\n y", "Keep the file's order"),
        ("*** Update File: b.txt\n b", "as it is"),
        ("*** Update File: missing\n-x", "no file missing"),
        ("*** Delete File: sub/unread", "Read it first"),
        ("*** Add File: sub/unread\n+mine", "Read it first"),
        ("*** Update File: b.txt\n*** Move to: sub/unread", "Read it first"),
        ("*** Update File: b.txt\n*** Move to: ./b.txt", "onto itself"),
        ("*** Delete File: sub/link", "is a link"),
        ("*** Update File: sub/fixed\n-f\n+g", "read-only"),
        ("*** Add File: c\nno sign", "Line 6 of the patch"),
        ("*** End Patch\n*** Begin Patch\n*** Delete File: b.txt", "once each"),
        ("*** Add File: ../outside\n+x", "needs approval"),
        ("*** Add File: .git/config2\n+x", "protected"),
    ];
    let reads = ["a.txt", "b.txt", "sub/twice", "sub/fixed"].map(read);
    let patches = cases.map(|(rest, _)| patch(&format!("*** Update File: a.txt\n-a\n+A\n{rest}")));
    let tried = attempt(project.offline(), FLAGS, &[&reads[..], &patches[..]].concat());
    for (result, (_, said)) in tried.results[reads.len()..].iter().zip(cases) {
        assert_has(&result.text, said);
        assert!(result.is_error);
    }
    assert_eq!(tried.results.len(), reads.len() + cases.len());
    assert_eq!(project.sh("ls -A sub; rm -rf sub"), "fixed\nlink\ntwice\nunread");
    assert_untouched(&project);
    assert!(!outside.exists());
}

#[test]
fn each_path_is_judged_as_an_edit() {
    let project = project();
    let agent = |fields| format!("---\ndescription: d\n{fields}\n---\nx");
    project.user_agent("narrow", &agent("writePaths: [a.txt]"));
    project.user_agent("listed", &agent("tools: Read, Edit(a.txt)"));
    project.user_agent("reader", &agent("readonly: true"));
    let moves = "*** Update File: a.txt\n*** Move to: b.txt";
    for (flags, body, refused) in [
        (&["--allowedTools", "Edit(a.txt)"][..], BOTH, "b.txt"),
        (&[BYPASS, &["--disallowedTools", "Edit(b.txt)"]].concat(), BOTH, "b.txt"),
        (&[BYPASS, &["--disallowedTools", "Edit(b.txt)"]].concat(), moves, "b.txt"),
        (&[BYPASS, &["--disallowedTools", "Edit(a.txt)"]].concat(), moves, "a.txt"),
        (&[BYPASS, &["--disallowedTools", "Write"]].concat(), "*** Delete File: a.txt", "a.txt"),
        (&[BYPASS, &["--agent", "narrow"]].concat(), BOTH, "b.txt"),
        (&[BYPASS, &["--agent", "listed"]].concat(), BOTH, "b.txt"),
        (&[BYPASS, &["--agent", "reader"]].concat(), BOTH, "a.txt"),
        (&["--permission-mode", "plan"], BOTH, "a.txt"),
    ] {
        let tried = apply(&project, flags, body);
        assert_eq!(tried.refused(), [false, false, true], "{flags:?}");
        let denial = &tried.run.json()["permission_denials"][0];
        assert_eq!(denial["tool_input"]["file_path"], refused, "{flags:?}");
        assert_untouched(&project);
    }
    apply(&project, &["--allowedTools", "Edit"], BOTH);
    assert_eq!(project.sh("cat a.txt b.txt"), "A\nB");
}

#[test]
fn hooks_for_edit_can_block_or_rewrite_a_patch_and_format_its_files() {
    let project = project();
    for matcher in ["Edit|Write", "apply_patch"] {
        hooks(&project, "PreToolUse", matcher, "! grep -q '/b.txt.*new_string\":\"B' || exit 2");
        assert_eq!(apply(&project, FLAGS, BOTH).refused(), [false, false, true]);
        assert_untouched(&project);
    }

    let input = json!({"file_path": "c.txt", "content": "the hook's"});
    let said =
        json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input}});
    project.write("../said", said.to_string());
    hooks(&project, "PreToolUse", "Write", "cat ../said");
    assert_has(&apply(&project, FLAGS, "*** Delete File: a.txt").results[2].text, "hook rewrote");
    apply(&project, FLAGS, "*** Add File: c.txt\n+c");
    assert_eq!(project.read("c.txt"), "the hook's");

    hooks(&project, "PostToolUse", "Edit", "sed -i 's/[AB]$/&;/' a.txt b.txt");
    let calls =
        [read("a.txt"), read("b.txt"), patch(BOTH), patch("*** Update File: b.txt\n-B;\n+c")];
    let tried = attempt(project.offline(), FLAGS, &calls);
    assert_has(&tried.results[2].text, "-B\n+B;");
    assert_eq!(project.sh("cat a.txt b.txt"), "A;\nc");
}
