//! Instruction files.

use super::*;

/// The lines of the text that are not headings.
fn said(instructions: &Instructions) -> Vec<&str> {
    instructions
        .text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("Contents of"))
        .collect()
}

#[test]
fn files_come_from_the_users_down_and_each_once() {
    let mut scratch = Scratch::new();
    scratch.places.cwd = scratch.places.root.join("app");
    scratch.write("~/.claude/CLAUDE.md", "user").write("CLAUDE.md", "@AGENTS.md\n<!-- private -->");
    scratch
        .write("AGENTS.md", "\u{feff}root\r\n## db-expert\r\nleft out")
        .write(".claude/rules/a.md", "rule");
    scratch
        .write("app/AGENTS.md", "## Tests\n## ui-expert\nkept")
        .write("app/CLAUDE.local.md", "local");
    scratch.link("app/CLAUDE.md", "app/AGENTS.md");
    let instructions = Instructions::load(&scratch.places, false);
    assert_eq!(
        said(&instructions),
        ["user", "root", "@AGENTS.md", "rule", "## Tests", "## ui-expert", "kept", "local"]
    );
    assert_eq!(Instructions::load(&Scratch::new().places, false).text, "");
}

#[test]
fn imports_stop_at_code_depth_and_an_untrusted_projects_edge() {
    let scratch = Scratch::new();
    scratch.write(
        "CLAUDE.md",
        "See @docs/1.md. Not `@code.md`, me@code.md or @someone. @~/key\n```\n@code.md\n```",
    );
    scratch.write("code.md", "CODE").write("~/key", "SECRET");
    (1..=5).for_each(|n| {
        _ = scratch.write(&format!("docs/{n}.md"), format!("HOP{n} @{}.md @../CLAUDE.md", n + 1))
    });
    let instructions = Instructions::load(&scratch.places, false);
    let has = ["HOP4", "HOP5", "CODE", "SECRET"].map(|word| instructions.text.contains(word));
    assert_eq!((has, instructions.warnings.len()), ([true, false, false, false], 2));
    assert_has(Instructions::load(&scratch.places, true).text, "SECRET");
}

#[test]
fn nested_files_and_path_rules_wait_for_a_read() {
    let scratch = Scratch::new();
    scratch.write("api/CLAUDE.md", "api").write("api/v1/a.ts", "").write("b.rs", "");
    scratch.write(".claude/rules/ts.md", "---\npaths: \"**/*.{ts,tsx}\"\n---\ntypes");
    scratch.write(".claude/rules/v1.md", "---\npaths:\n  - api/v1\n---\nfrozen");
    let instructions = Instructions::load(&scratch.places, false);
    let for_file = |path| {
        instructions
            .for_file(&scratch.path(path))
            .into_iter()
            .map(|(_, text)| text)
            .collect::<Vec<_>>()
    };
    assert_eq!(instructions.text, "");
    assert_eq!(for_file("api/v1/a.ts"), ["api", "types", "frozen"]);
    assert_eq!(for_file("b.rs"), [""; 0]);
}
