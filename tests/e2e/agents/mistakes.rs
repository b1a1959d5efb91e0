//! A restriction in an agent file holds however it is mistyped, or the file does not load.

use super::*;
use crate::permissions::{BYPASS, attempt};

#[test]
fn a_restriction_that_cannot_be_read_stops_the_agent() {
    for (header, wanted) in [
        ("disallowedTools Edit, Write", "line 4 has no colon"),
        ("disallowedTools Bash(git push:*)", "no colon"),
        ("disallowedTools\u{ff1a}Edit", "no colon"),
        ("  disallowedTools Edit", "no colon"),
        ("disallowedTools\n  - Edit", "no colon"),
        ("invocation strict", "no colon"),
        ("tools Read, Grep, Glob, WebFetch, WebSearch", "no colon"),
        ("maxTurns 3", "no colon"),
        ("check make test", "no colon"),
        ("check: make lint\ncheck: make test", "set twice"),
        ("failIf: [HOLD, STOP]", "one word"),
        ("hooks: {PreToolUse: [{hooks: [{command: x, timeout: soon}]}]}", "`timeout`"),
        ("hooks:\n  PreToolUse:\n    - hooks: [{command: x", "hooks"),
    ] {
        let project = Project::new();
        project.user_agent("scout", &file("scout", header));
        let run = project.run(&Server::script([]), &["-p", "go", "--agent", "scout"]).exits(2);
        assert_has(run.stderr, wanted);
    }
}

#[test]
fn a_restriction_that_can_be_made_out_holds() {
    for header in [
        "disallowedTools: Bash(touch\u{a0}a:*)",
        "disallowedTools: [\u{201c}Bash(touch:*)\u{201d}]",
        "disallowedTools: touch",
        "deniedTools: Bash",
        "permissionMode: dontAsk\npermissionMode: acceptEdits",
        "hook: {PreToolUse: [{hooks: [{command: exit 2, timeout: '5'}]}]}",
    ] {
        let project = Project::new();
        project.user_agent("scout", &file("scout", header));
        let tried = attempt(
            project.offline().args(BYPASS),
            &["--agent", "scout"],
            &[Reply::bash("touch a")],
        );
        assert_eq!(tried.refused(), [true], "{header}");
    }
}

#[test]
fn a_description_may_run_on_with_a_word_that_is_also_a_key() {
    let project = Project::new();
    project.user_agent(
        "a",
        &file("a", "  tools and such\nCheck this first\ncheck the logs when a build fails."),
    );
    assert_has(listed(&project)[0]["description"].as_str().unwrap(), "check the logs");
}
