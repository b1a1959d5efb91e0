//! Precedence, trust, `AGENTS.md` and the listing.

use super::*;

#[test]
fn the_builtins_load_cleanly() {
    let catalog = Scratch::new().load(false);
    let agents = catalog.all();
    let seen: Vec<_> = agents.iter().map(|agent| (&*agent.name, agent.read_only)).collect();
    let expected = [
        ("Explore", true),
        ("Plan", true),
        ("general-purpose", false),
        ("Bash", false),
        ("Verifier", true),
        ("Code-reviewer", true),
    ];
    assert_eq!(seen, expected);
    assert_eq!(catalog.problems(), []);
    let mut named =
        agents.iter().flat_map(|agent| agent.tools.iter().flatten().chain(&agent.disallowed_tools));
    assert!(named.all(|tool| BUILTIN_TOOLS.contains(&tool.as_str())));
    assert_eq!(catalog.get("explorer").unwrap().name, "Explore");
    assert_has(catalog.find("verfier").unwrap_err().to_string(), "the nearest are Verifier,");
}

#[test]
fn the_nearest_definition_wins_in_any_letter_case() {
    let mut scratch = Scratch::new();
    scratch.places.cwd = scratch.places.root.join("app");
    let paths = [
        "app/.cursor/agents/a.md",
        ".deputize/agents/a.md",
        ".claude/agents/z.md",
        ".claude/agents/deep/a.md",
        ".verdent/subagents/a.md",
        "~/.config/deputize/agents/a.md",
        "~/.copilot/agents/a.agent.md",
    ];
    for (path, name) in paths.iter().zip(["plan", "PLAN"].iter().cycle()) {
        scratch.write(path, file(&format!("name: {name}\ndescription: {path}")));
    }
    let given = vec![Definition::new("pLan", "given", "x")];
    assert_eq!(
        Catalog::load(&scratch.places, true, &Default::default(), given, &[])
            .get("plan")
            .unwrap()
            .description,
        "given"
    );
    for (lost, path) in paths.iter().enumerate() {
        let catalog = scratch.load(true);
        let winner = catalog.get("Plan").unwrap();
        assert_eq!(
            (&*winner.description, catalog.shadowed_by(&winner).len()),
            (*path, paths.len() - lost)
        );
        std::fs::remove_file(scratch.path(path)).unwrap();
    }
}

#[test]
fn an_untrusted_project_can_only_narrow() {
    let scratch = Scratch::new();
    let header = "permissionMode: acceptEdits\nmaxTurns: 999\nmemory: user\n\
                  writePaths: [docs, ../x, ~/y, out/z, new/../../x]\nmcpServers: [db, {own: {command: x}}]\n\
                  hooks: {Stop: [{hooks: [{command: x}]}]}";
    scratch
        .write(".claude/agents/a.md", file(header))
        .write("~/.claude/agents/mine.md", file(header));
    scratch.write(".claude/agents/explorer.md", file("description: x"));
    scratch.write(".claude/agents/leak.md", file("memory: notes.txt"));
    scratch.write("~/private/b.md", file("description: x"));
    scratch.link("notes.txt", "~/private/b.md");
    scratch.link("out", "~/private");
    scratch.link(".claude/agents/b.md", "~/private/b.md");

    let catalog = scratch.load(false);
    let agent = catalog.get("a").unwrap();
    assert_eq!((agent.permission_mode, agent.max_turns, &agent.memory), (None, None, &None));
    assert_eq!(agent.write_paths, Some(vec!["docs".into()]));
    assert_eq!(agent.mcp_servers, [("db".to_owned(), None)]);
    assert!(agent.hooks.is_empty() && agent.hooks_held_back && agent.untrusted);
    assert!(catalog.get("explorer").unwrap().read_only);
    assert!(catalog.get("leak").unwrap().memory.is_none() && catalog.get("b").is_none());
    assert_eq!(catalog.held_back().len(), 4);
    assert_eq!(catalog.get("mine").unwrap().warnings, [""; 0]);

    let catalog = scratch.load(true);
    assert_eq!((catalog.get("a").unwrap().hooks.len(), catalog.held_back().len()), (1, 0));
    assert!(catalog.get("b").is_some() && !catalog.get("explorer").unwrap().read_only);
}

#[test]
fn only_agent_headings_make_agents() {
    let scratch = Scratch::new();
    scratch.write(
        "AGENTS.md",
        "# Guide\n## Testing\nRun.\n## Anti-patterns\nNo.\n## 2024-01-02\nLog.\n## style\nTidy.\n\
         ````md\n```\n## in-fence\nx\n````\n<!--\n## in-comment\nx\n-->\n\
         ## billing-expert\n\nKnows\nbilling.\n\n### Detail\nMore.\n\
         # Sous-agents\n## réviseur\nInvocation policy (strict): x\nRelit.\ntools: Read\n# End\nBye.",
    );
    let catalog = scratch.load(true);
    let agents = catalog.all();
    assert_eq!(agents.len(), 8);
    assert_eq!((&*agents[0].name, &*agents[0].description), ("billing-expert", "Knows billing."));
    assert_eq!(agents[0].prompt, "Knows\nbilling.\n\n### Detail\nMore.");
    assert_eq!((&*agents[1].name, agents[1].invocation), ("réviseur", Invocation::Strict));
    assert_has(&agents[1].warnings[0], "only prompt text");
    assert_has(catalog.problems()[0].to_string(), "AGENTS.md:8: `## style` is not an agent");
}

#[test]
fn subfolders_bring_their_own_specialists() {
    let mut scratch = Scratch::new();
    scratch.write("AGENTS.md", "## db-expert\nRoot.").write(".gitignore", "build/");
    scratch.write("services/pay/AGENTS.md", "## db-expert\nPay.\n## pay-expert\nCards.");
    scratch
        .write("build/AGENTS.md", "## in-build\nx")
        .write("node_modules/x/AGENTS.md", "## in-deps\nx");
    let catalog = scratch.load(false);
    let names: Vec<_> = catalog
        .all()
        .iter()
        .filter(|a| a.source == Source::Project)
        .map(|a| a.name.clone())
        .collect();
    assert_eq!(names, ["db-expert", "services/pay:db-expert", "pay-expert"]);
    assert_eq!(catalog.get("pay:db-expert").unwrap().folder, Some(scratch.path("services/pay")));
    assert_has(
        catalog.listing(&|_| true).text,
        "- pay-expert: Cards. (Prefer it for work in services/pay/.)",
    );

    scratch.places.cwd = scratch.path("services/pay");
    assert_eq!(scratch.load(false).get("db-expert").unwrap().description, "Pay.");
}

#[test]
fn find_waits_for_a_long_walk() {
    let scratch = Scratch::new();
    (0..1500).for_each(|number| _ = scratch.write(&format!("src/{number}"), ""));
    scratch.write("z/AGENTS.md", "## far-away\nx");
    assert!(
        Catalog::load(&scratch.places, false, &Default::default(), Vec::new(), &[])
            .find("far-away")
            .is_ok()
    );
}

#[test]
fn the_listing_shortens_and_then_leaves_the_rest_to_search() {
    let places = Scratch::new().places;
    let catalog = |count: usize| {
        let filler = |number| Definition::new(format!("agent-{number}"), "\"é\" ".repeat(200), "x");
        let mut agents: Vec<_> = (0..count).map(filler).collect();
        agents.push(Definition::new("last", "x", "When to use:\n- Schema migrations"));
        agents.push(Definition::new("named", "x", "Invocation policy: strict"));
        let catalog = Catalog::load(&places, true, &Default::default(), agents, &[]);
        catalog.all();
        catalog
    };
    let size = |listing: &Listing| serde_json::to_string(&listing.text).unwrap().len();
    let builtins = catalog(0).listing(&|agent| agent.source == Source::Builtin);
    for (count, complete) in [(1, true), (30, true), (2000, false)] {
        let listing = catalog(count).listing(&|_| true);
        assert!(
            size(&listing) < size(&builtins) + 7000 && listing.text.starts_with(&builtins.text)
        );
        assert_eq!(
            (listing.complete, listing.text.contains("When to use: Schema")),
            (complete, complete)
        );
        assert_has(&listing.text, "- named:");
    }
    let catalog = catalog(2000);
    assert!(catalog.search("migrate the schema", &|_| true).starts_with("- last:"));
    assert!(catalog.search("agent-1999", &|_| true).starts_with("- agent-1999:"));
    assert!(catalog.search("named", &|agent| agent.name != "named").starts_with("No agent"));
}

#[test]
fn memory_is_a_scope_or_a_file() {
    let scratch = Scratch::new();
    scratch
        .write(".claude/agents/a.md", file("memory: notes.md"))
        .write(".claude/agents/notes.md", "Beside.");
    scratch.write("notes.md", "At the root.").write(".claude/agents/b.md", file("memory: local"));
    scratch.write(".claude/agent-memory-local/b/MEMORY.md", "line\n".repeat(200) + "too far");
    let catalog = scratch.load(false);
    let prompt = |name| catalog.get(name).unwrap().memory.as_ref().unwrap().prompt(true);
    assert!(prompt("a").ends_with("Beside."));
    assert!(prompt("b").contains("line\n(Cut here") && !prompt("b").contains("too far"));
    assert_eq!(catalog.problems(), []);
}
