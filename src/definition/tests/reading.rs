//! Files as people really write them.

use super::*;

const PATH: &str = ".claude/agents/a.md";

#[test]
fn every_way_of_saving_a_file_gives_the_same_agent() {
    let clean =
        "---\nname: réviseur\ndescription: Vérifie ça\ntools: Read, Grep\n---\nUne.\nDeux.\n";
    let indented: String = clean.lines().map(|line| format!("    {line}\n")).collect();
    for text in [
        clean.to_owned(),
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replacen('\n', "\r\n", 3),
        format!("\n\n{clean}"),
        format!("<!-- one\n---\n-->\n\n<!-- two -->\n{clean}"),
        format!("\n{indented}"),
        clean.replace("---\nU", "----------  \n\nU"),
        clean.replace("Read, Grep", "[Read, \"Grep\"]"),
        clean.replace("Read, Grep", "\n  - Read\n  - Grep"),
        clean.replace("Read, Grep", "Read Grep"),
    ] {
        let agent = read_at(PATH, &text).unwrap();
        let seen = (&*agent.name, &*agent.description, &*tools(&agent), &*agent.prompt);
        assert_eq!(seen, ("réviseur", "Vérifie ça", "Read Grep", "Une.\nDeux."), "{text:?}");
        assert_eq!(agent.warnings, [""; 0], "{text:?}");
    }
}

#[test]
fn a_description_that_breaks_yaml_keeps_the_fields_after_it() {
    let agent = agent(
        "name: a\ndescription: Use it when: always.\\n<example>\nContext: a test\nuser: \"go\"\n\n\
         Tools: many\nnote: still text\n</example>\ntools: Read\nmodel: haiku",
    );
    assert!(agent.description.starts_with("Use it when: always.\n<example>\nContext: a test"));
    assert!(agent.description.ends_with("Tools: many\nnote: still text\n</example>"));
    assert_eq!((&*tools(&agent), &*agent.models[0]), ("Read", "haiku"));
    assert_has(&agent.warnings[0], "not valid YAML");
    assert_eq!(agent.file.problems[0].line, Some(3));
}

#[test]
fn broken_yaml_never_loses_a_tool_list() {
    for header in [
        "description: x\n  tools: Read",
        "description: x\ntools:Read",
        "description: \"x\ntools: Read",
        "description: a: b\ntools:\n\t- Read",
        "description: x\ntools: [Read",
        "description: x\ntools: Read\ntools: Read, Bash",
        "description: x\ntools: '*'\ntools: Read",
        "description: a: b\ntool: Read",
        "description: x\nallowed-tools: Read",
        "description: x\nTools: Read",
        "description: x\ntools = Read",
        "description: x\ntools\u{a0}:\u{a0}Read",
    ] {
        assert_eq!(tools(&agent(header)), "Read", "{header:?}");
    }
    assert_eq!(tools(&agent("description: x\ntools: *")), "all");
}

#[test]
fn files_that_cannot_load_are_named_and_hide_nothing() {
    let mut bomb = String::from("name: bomb\na0: &a0 [x, x, x, x, x, x, x, x, x]");
    for level in 1..12 {
        let below = vec![format!("*a{}", level - 1); 9].join(", ");
        bomb += &format!("\na{level}: &a{level} [{below}]");
    }
    let stairs: String = (0..100).map(|depth| format!("\n{}a:", " ".repeat(depth))).collect();
    let scratch = Scratch::new();
    let bad: [(&str, Vec<u8>, &str); 9] = [
        ("latin.md", b"---\nname: caf\xe9\n---\n".to_vec(), "not UTF-8"),
        ("wide.md", b"-\0-\0-\0\n\0".to_vec(), "not UTF-8"),
        ("big.md", vec![b'x'; 1_100_000], "over 1 MB"),
        ("bomb.md", file(&bomb).into(), "aliases"),
        ("deep.md", file(&format!("name: d\nx: {}", "[".repeat(50_000))).into(), "nests"),
        ("stairs.md", file(&format!("name: s{stairs}")).into(), "nests"),
        ("open.md", "---\nname: open\n".into(), "never closed"),
        ("bare.md", "name: bare\ndescription: x\n".into(), "no frontmatter"),
        ("bad.toml", "name = \n".into(), "not valid TOML"),
    ];
    for (name, content, _) in &bad {
        scratch.write(&format!(".claude/agents/{name}"), content);
    }
    scratch.write(".claude/agents/z/good.md", file("description: x"));
    scratch.write(".claude/agents/README.md", "# Ours").write(".claude/agents/notes.md", "Notes");
    scratch.link(".claude/agents/z/loop", ".claude/agents");

    let catalog = scratch.load(true);
    assert_eq!(catalog.all().len(), 7);
    assert!(catalog.get("good").is_some());
    assert_has(catalog.find("wide").unwrap_err().to_string(), "wide.md: the file is not UTF-8");
    let problems = catalog.problems();
    let of = |name: &str| problems.iter().find(|problem| problem.path.ends_with(name)).unwrap();
    for (name, _, cause) in bad {
        assert_has(&of(name).message, cause);
        assert_eq!(of(name).level, Level::Error);
    }
    assert_eq!((of("notes.md").level, problems.len()), (Level::Warning, 10));
}

#[test]
fn the_policy_is_read_in_its_many_spellings() {
    for (line, invocation, warns) in [
        ("Invocation policy (strict): On request.", Invocation::Strict, false),
        ("Invocation policy (flexible): Not strict.", Invocation::Flexible, false),
        ("- **Invocation Policy:** STRICT", Invocation::Strict, false),
        ("## Invocation policy\n\nFlexible", Invocation::Flexible, false),
        ("Invocation policy (stritc):", Invocation::Strict, true),
        ("Invocation policy (flexible/strict):", Invocation::Strict, true),
        ("Invocation policy: when asked", Invocation::Strict, true),
        ("Invocation policy: strict\nInvocation policy: flexible", Invocation::Strict, false),
        ("```\nInvocation policy (strict):\n```", Invocation::Flexible, false),
    ] {
        let agent = Definition::new("a", "x", line);
        assert_eq!((agent.invocation, !agent.warnings.is_empty()), (invocation, warns), "{line}");
        assert_eq!(agent.prompt, line);
    }
}

#[test]
fn when_to_use_lists_are_about_the_agent() {
    let agent = Definition::new(
        "i18n-checker",
        "x",
        "When to use the i18n-checker agent:\n- A locale\n  file changed\n2. A release\n\n\
         Other text.\n\n**When NOT to use:** Wording\n\n## When to use mocks\n- Never\n",
    );
    assert_eq!(agent.when_to_use, ["A locale file changed", "A release"]);
    assert_eq!(agent.when_not_to_use, ["Wording"]);
}

#[test]
fn agents_json_is_read_or_explained() {
    let json = r#"{"rev": {"description": "d", "prompt": "p", "tools": ["read", "Deploy"]}}"#;
    let given = parse_agents_json(json).unwrap();
    let catalog = Catalog::load(
        &Scratch::new().places,
        false,
        &Default::default(),
        given,
        &["Deploy".into()],
    );
    assert_eq!(
        serde_json::to_value(catalog.get("REV").unwrap()).unwrap(),
        serde_json::json!({
            "name": "rev", "description": "d", "source": "flag", "path": null, "format": "deputize",
            "tools": ["Read", "Deploy"], "disallowed_tools": [], "model": null,
            "invocation": "flexible", "read_only": false, "warnings": [],
        })
    );
    for (json, cause) in [
        ("[]", "not a JSON object"),
        (r#"{"a": 1}"#, "`a` is not an object"),
        (r#"{"a": {"description": "d"}}"#, "`prompt`"),
        (r#"{"a": {"prompt": "p", "maxTurns": -1}}"#, "whole number"),
    ] {
        assert_has(parse_agents_json(json).unwrap_err().to_string(), cause);
    }
}
