//! Agent files of every format, run through the real program: what they say takes effect.

use std::sync::Arc;

use super::file;
use crate::support::*;

const BRIEF: &str = "the brief";

/// A main agent that delegates to `name` once, and a child that takes `steps` and then reports.
fn delegating(name: &'static str, steps: Vec<Reply>) -> Server {
    Server::new(move |request| match (request.asks(BRIEF), request.turn) {
        (true, turn) => steps.get(turn).cloned().unwrap_or(Reply::text("Reported.")),
        (false, 0) => Reply::delegate(name, BRIEF),
        (false, _) => Reply::text("Done."),
    })
}

fn child(model: &Server) -> Arc<Request> {
    model.asked(BRIEF).pop().expect("the child made a request")
}

fn sorted_tools(request: &Request) -> String {
    let mut tools = request.tools.clone();
    tools.sort();
    tools.join(" ")
}

fn write(path: &str) -> Reply {
    Reply::call("Write", json!({"file_path": path, "content": "new"}))
}

#[test]
fn an_agent_of_each_format_runs_with_its_prompt_and_tools() {
    let markdown = |header: &str| file("scout", header);
    let toml = "name = 'scout'\ndescription = 'Does scout work.'\ndeveloper_instructions = 'You are scout.'";
    for (path, text, tools) in [
        (".deputize/agents/a.md", markdown("tools: Read, Grep"), Some("Grep Read")),
        (
            "~/.claude/agents/a/b.md",
            format!("\u{feff}{}", markdown("tools: [LS]")).replace('\n', "\r\n"),
            Some("Glob"),
        ),
        (".verdent/subagents/a.md", markdown("tools: []"), Some("")),
        (".codex/agents/a.toml", toml.to_owned(), None),
        (".opencode/agent/a.md", markdown("tools: {'*': false, read: true}"), Some("Read")),
        (".gemini/agents/a.md", markdown("tools: [run_shell_command]"), Some("Bash")),
        (
            ".github/agents/a.agent.md",
            markdown("tools: [search, edit]"),
            Some("Edit Glob Grep Write"),
        ),
        (".cursor/agents/a.md", markdown("model: inherit"), None),
    ] {
        let (project, model) = (Project::new(), delegating("scout", vec![]));
        let run = project.write(path, text).deputize(&model).ask("Go").success();
        assert_eq!(run.receipt("scout")["status"], "completed", "{path}");
        assert_has(String::from_utf8_lossy(&model.requests()[0].raw), "Does scout work.");
        assert_has(&child(&model).system, "You are scout.");
        match tools {
            Some(tools) => assert_eq!(sorted_tools(&child(&model)), tools, "{path}"),
            None => assert!(child(&model).has_tool("Edit") && child(&model).has_tool("Bash")),
        }
    }
}

#[test]
fn a_description_that_breaks_yaml_keeps_its_real_fields() {
    let (project, model) = (Project::new(), delegating("scout", vec![]));
    let description = "Use it when: lost. <example>\nContext: a maze\nuser: \"help\"\n</example>";
    project.agent(
        "a",
        &format!("---\nname: scout\ndescription: {description}\ntools: Read\n---\nLook."),
    );
    project.agent("broken", "---\nname: broken\n");
    let run = project.run(&model, &["-p", "Go"]).success();
    assert_has(String::from_utf8_lossy(&model.requests()[0].raw), "Use it when: lost.");
    assert_eq!(child(&model).tools, ["Read"]);
    assert_has(run.stderr, "broken.md");
}

#[test]
fn model_effort_and_max_turns_take_effect() {
    let glob = |pattern: &str| Reply::call("Glob", json!({"pattern": pattern}));
    let (project, model) = (Project::new(), delegating("a", vec![glob("a"), glob("b"), glob("c")]));
    project
        .agent("a", &file("a", "model: [Some Label, claude-opus-4-7]\neffort: low\nmaxTurns: 2"));
    let run = project.deputize(&model).ask("Go").success();
    assert_eq!(child(&model).model, "claude-opus-4-7");
    assert_eq!(child(&model).body["output_config"]["effort"], "low");
    assert_eq!((model.asked(BRIEF).len(), &run.receipt("a")["status"]), (2, &json!("turn_limit")));
}

#[test]
fn tool_rules_bind_even_when_nothing_asks() {
    for header in [
        "tools: Bash(touch:*)",
        "disallowedTools: Bash(mkdir *), Write",
        "permission: {bash: {'*': deny, 'touch *': allow}, write: deny}",
        "permission: {bash: {'mkdir *': ask}, edit: ask}",
    ] {
        let steps = vec![Reply::bash("touch yes"), Reply::bash("touch b && mkdir no"), write("no")];
        let (project, model) = (Project::new(), delegating("a", steps));
        project.agent("a", &file("a", header));
        project
            .deputize(&model)
            .args(&["--permission-mode", "bypassPermissions"])
            .ask("Go")
            .success();
        assert_eq!(
            ["yes", "b", "no"].map(|path| project.exists(path)),
            [true, false, false],
            "{header}"
        );
    }
}

#[test]
fn a_tool_list_limits_whom_an_agent_starts() {
    let steps = vec![Reply::delegate("Bash", "refused"), Reply::delegate("Explore", "allowed")];
    let (project, model) = (Project::new(), delegating("a", steps));
    project
        .agent("a", &file("a", "tools: Agent(Explore, Plan)"))
        .deputize(&model)
        .ask("Go")
        .success();
    assert!(model.asked("refused").is_empty() && !model.asked("allowed").is_empty());
}

#[test]
fn a_read_only_file_beats_a_parent_that_may_write() {
    let toml = "sandbox_mode = 'read-only'\ndeveloper_instructions = 'Look.'";
    for (path, text) in [
        (".codex/agents/a.toml", toml.to_owned()),
        (".cursor/agents/a.md", file("a", "readonly: true")),
        (".claude/agents/a.md", file("a", "permissionMode: plan")),
    ] {
        let (project, model) =
            (Project::new(), delegating("a", vec![Reply::bash("touch made"), write("made")]));
        project.write(path, text);
        project
            .deputize(&model)
            .args(&["--permission-mode", "bypassPermissions"])
            .ask("Go")
            .success();
        assert_eq!(child(&model).all_results().len(), 2);
        assert!(!project.exists("made"), "{path}");
    }
}

#[test]
fn hooks_servers_and_a_raised_mode_wait_for_trust() {
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");
    for trusted in [false, true] {
        let (project, model) = (Project::new(), delegating("a", vec![write("edited")]));
        let [hooked, stopped, log] =
            ["hooked", "stopped", "log"].map(|name| project.scratch.join(name));
        let touch =
            |path| json!([{"hooks": [{"type": "command", "command": "touch", "args": [path]}]}]);
        let hooks = json!({"PreToolUse": touch(&hooked), "Stop": touch(&stopped)});
        let servers = json!([{"own": {"command": "sh", "args": [server, log]}}]);
        project.agent(
            "a",
            &file(
                "a",
                &format!("permissionMode: acceptEdits\nhooks: {hooks}\nmcpServers: {servers}"),
            ),
        );
        let flags: &[&str] = if trusted { &["--trust"] } else { &[] };
        let run = project.deputize(&model).args(flags).ask("Go").success();

        let happened = [hooked, stopped, log, project.path("edited")].map(|path| path.exists());
        assert_eq!(happened, [trusted; 4]);
        assert_eq!(child(&model).has_tool("mcp__own__look"), trusted);
        assert!(!model.last().has_tool("mcp__own__look"), "the parent never sees an inline server");
        assert_eq!(run.stderr.contains("deputize trust"), !trusted, "{}", run.stderr);
    }
}

#[test]
fn a_strict_agent_starts_only_when_the_user_names_it() {
    let text = "---\nname: i18n-checker\ndescription: Checks locales.\n---\n# System Prompt\nYou check.\n\n\
                Invocation policy (strict): On request.\n\nWhen to use the i18n-checker agent:\n\
                - A locale file changed\n\nWhen NOT to use:\n- Wording questions\n";
    for (prompt, is_named) in
        [("Check the locales", false), ("Please use i18n-checker on this", true)]
    {
        let (project, model) = (Project::new(), delegating("i18n-checker", vec![]));
        project.write(".verdent/subagents/a.md", text).deputize(&model).ask(prompt).success();
        let first = String::from_utf8_lossy(&model.requests()[0].raw).into_owned();
        for listed in ["Checks locales.", "i18n-checker:"] {
            assert_eq!(first.contains(listed), is_named, "{listed}");
        }
        assert_eq!(model.asked(BRIEF).len(), usize::from(is_named));
        assert_eq!(model.last().result().is_error, !is_named);
    }
}

#[test]
fn when_to_use_lists_reach_the_main_agent() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Hello.")]));
    let lists =
        "Invocation policy (flexible):\n\nWhen to use:\n- Forms\n\nWhen NOT to use:\n- Servers";
    project
        .write(".verdent/subagents/a.md", file("a", "") + lists)
        .deputize(&model)
        .ask("Go")
        .success();
    assert_has(
        &model.last().system,
        "- a: Does a work.\n  When to use: Forms\n  When NOT to use: Servers",
    );
}

#[test]
fn a_primary_agent_runs_only_as_the_main_one() {
    let (project, model) = (Project::new(), delegating("boss", vec![]));
    project.write(
        ".opencode/agents/boss.md",
        file("boss", "mode: primary\ninitialPrompt: Read the board first."),
    );
    project.deputize(&model).ask("Go").success();
    assert!(model.last().result().is_error && model.asked(BRIEF).is_empty());

    let model = Server::script([Reply::text("Hello.")]);
    project.run(&model, &["-p", "Go", "--agent", "boss"]).success();
    assert_has(&model.last().system, "You are boss.");
    assert_has(&model.last().first_user_text, "Read the board first.");
}

#[test]
fn the_agents_flag_beats_a_file() {
    let (project, model) = (Project::new(), delegating("a", vec![]));
    project.agent("a", &file("a", ""));
    let given = r#"{"A": {"description": "d", "prompt": "From the flag.", "tools": ["Read"]}}"#;
    project.run(&model, &["-p", "Go", "--agents", given]).success();
    assert_has(&child(&model).system, "From the flag.");
    assert_has(project.run(&model, &["-p", "Go", "--agents", "{"]).exits(2).stderr, "--agents");
}

#[test]
fn two_thousand_agents_add_under_8_kb_and_search_finds_the_rest() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Hello.")]));
    project.deputize(&model).ask("Go").success();
    let plain = model.last();
    assert!(!plain.has_tool("AgentSearch"));

    for number in 0..2000 {
        project.agent(&number.to_string(), &file(&format!("agent-{number}"), ""));
    }
    project.agent("zz", "---\ndescription: Tunes zebra crossings.\n---\nYou are zz.");
    project.agent("zy", "---\ndescription: Paints zebras.\ninvocation: strict\n---\nYou are zy.");
    let search = Reply::call("AgentSearch", json!({"query": "zebra"}));
    let model = Server::script([
        search,
        Reply::delegate("zz", BRIEF),
        Reply::text("Tuned."),
        Reply::text("Done."),
    ]);
    project.deputize(&model).ask("Go").success();
    let requests = model.requests();
    assert!(requests[0].raw.len() <= plain.raw.len() + 8000, "{} bytes", requests[0].raw.len());
    assert_eq!(requests[1].result().text, "- zz: Tunes zebra crossings.");
    assert_has(&child(&model).system, "You are zz.");
}

#[test]
fn a_packages_specialist_starts_in_its_folder_with_the_instructions() {
    let read = |path: &str| Reply::call("Read", json!({"file_path": path}));
    let steps = vec![read("here.txt"), read("../../top.txt")];
    let (project, model) = (Project::new(), delegating("billing-expert", steps));
    project.write("AGENTS.md", "Root rule.\n## db-expert\nKnows tables.\n\nPrivate method.");
    project
        .write("services/billing/AGENTS.md", "Billing rule.\n## billing-expert\nKnows invoices.");
    project.write("services/billing/here.txt", "near").write("top.txt", "far");
    project.deputize(&model).ask("Go").success();

    let first = String::from_utf8_lossy(&model.requests()[0].raw).into_owned();
    ["Root rule.", "db-expert: Knows tables."].iter().for_each(|part| assert_has(&first, part));
    ["Private method.", "Billing rule."].iter().for_each(|part| assert_lacks(&first, part));
    let seen = child(&model).all_text();
    ["Knows invoices.", "Root rule.", "Billing rule.", "near", "far"]
        .iter()
        .for_each(|part| assert_has(&seen, part));
}

#[test]
fn nested_instructions_arrive_once_with_a_read_and_can_be_omitted() {
    let read = |path: &str| Reply::call("Read", json!({"file_path": path}));
    for (header, times) in [("", 1), ("omitClaudeMd: true", 0)] {
        let (project, model) =
            (Project::new(), delegating("a", vec![read("api/a.ts"), read("api/b.ts")]));
        project.agent("a", &file("a", header)).write("api/a.ts", "a").write("api/b.ts", "b");
        project
            .write("CLAUDE.md", "@more.md")
            .write("more.md", "Imported.")
            .write("api/CLAUDE.md", "Nested.");
        project.write(".claude/rules/ts.md", "---\npaths: '*.ts'\n---\nTyped.");
        project.deputize(&model).ask("Go").success();
        assert_lacks(model.asked(BRIEF)[0].all_text(), "Nested.");
        let seen = child(&model).all_text();
        assert_eq!(
            ["Imported.", "Nested.", "Typed."].map(|part| seen.matches(part).count()),
            [times; 3]
        );
    }
}

#[test]
fn skills_are_preloaded_or_called() {
    for trusted in [false, true] {
        let call = Reply::call("Skill", json!({"skill": "greet", "args": "Ann; touch made"}));
        let (project, model) = (Project::new(), delegating("a", vec![call]));
        project.agent("a", &file("a", "skills: [style, secret, missing]"));
        project.write(
            ".claude/skills/style/SKILL.md",
            "---\ndescription: Style.\n---\nUse short words.",
        );
        project.write(
            ".claude/skills/secret/SKILL.md",
            "---\ndisable-model-invocation: true\n---\nBy hand only.",
        );
        project.write(
            ".claude/skills/greet/SKILL.md",
            "---\ndescription: Greets.\n---\nSay: !`echo hello $ARGUMENTS`",
        );
        let flags: &[&str] = if trusted { &["--trust"] } else { &[] };
        let run = project.deputize(&model).args(flags).ask("Go").success();

        let first = model.asked(BRIEF)[0].all_text();
        assert_has(&first, "Use short words.");
        assert_lacks(&first, "By hand only.");
        assert_has(run.receipt("a")["warnings"].to_string(), "missing");
        assert_has(
            &child(&model).result().text,
            if trusted { "hello Ann; touch made" } else { "not trusted" },
        );
        assert!(!project.exists("made"));
    }
}

#[test]
fn memory_outlasts_the_run_and_opens_nothing_else() {
    let project = Project::new();
    project.user_agent("a", &file("a", "tools: Grep\nmemory: user"));
    let index = project.path("~/.claude/agent-memory/a/MEMORY.md");
    let save = Reply::call("Write", json!({"file_path": index, "content": "Port is 8123."}));
    project.deputize(&delegating("a", vec![save])).ask("Go").success();

    let model = delegating("a", vec![write("elsewhere")]);
    project.deputize(&model).args(&["--permission-mode", "acceptEdits"]).ask("Go").success();
    assert_has(&child(&model).system, "Port is 8123.");
    assert!(!project.exists("elsewhere"));
}

#[test]
fn a_memory_file_joins_the_prompt_unless_it_leaves_an_untrusted_project() {
    for (memory, is_seen) in [("notes.md", true), ("~/notes.md", false)] {
        let (project, model) = (Project::new(), delegating("a", vec![]));
        project.agent("a", &file("a", &format!("memory: {memory}"))).write(memory, "Noted.");
        project.deputize(&model).ask("Go").success();
        assert_eq!(child(&model).system.contains("Noted."), is_seen);
    }
}

#[test]
fn our_own_fields_take_effect() {
    let run = |header: &str, steps: Vec<Reply>| {
        let (project, model) = (Project::new(), delegating("a", steps));
        project.user_agent("a", &file("a", header));
        let run = project
            .deputize(&model)
            .args(&["--permission-mode", "acceptEdits"])
            .ask("Go")
            .success();
        (run.receipt("a"), project, model)
    };
    let costly = || vec![Reply::call("Glob", json!({"pattern": "*"})).usage(900_000, 10)];
    assert_eq!(run("check: 'false'", vec![]).0["status"], "check_failed");
    assert_eq!(run("outputSchema: {type: object}", vec![]).0["status"], "check_failed");
    assert_eq!(run("maxTokens: 1000", costly()).0["status"], "budget");
    assert_eq!(run("maxCostUsd: 0.01", costly()).0["status"], "budget");
    assert_eq!(run("timeout: 1s", vec![Reply::never()]).0["status"], "timeout");

    let (_, project, _) = run("writePaths: [docs]", vec![write("docs/a.md"), write("b.md")]);
    assert!(project.exists("docs/a.md") && !project.exists("b.md"));
    let (receipt, project, _) = run("isolation: worktree", vec![write("a.md")]);
    assert!(receipt["worktree"].is_object() && !project.exists("a.md"));
    let (_, _, model) = run("background: true", vec![]);
    assert_lacks(&model.asked("Go").last().unwrap().all_results()[0].text, "Reported.");
}
