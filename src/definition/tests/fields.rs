//! What the keys of each format come to.

use std::time::Duration;

use super::*;
use crate::types::message::Effort;

fn opencode(header: &str) -> Arc<Definition> {
    read_at(".opencode/agent/a.md", &file(header)).unwrap()
}

#[test]
fn our_own_fields_are_read() {
    let agent = agent(
        "model: [haiku, lab/small]\nmaxTurns: 5\nmaxTokens: 9000.0\nmaxCostUsd: $0.5\ntimeout: 90s\n\
         effort: high\nskills: a, b\nbackground: yes\nisolation: worktree\ncolor: '#c0392b'\n\
         check: make test\nwritePaths: [docs/**, a.txt]\noutputSchema: {type: object}\n\
         passIf: OK\nfailIf: BAD\ninvocation: strict\nmcpServers: [db, {pw: {command: x}}]",
    );
    assert_eq!(agent.warnings, [""; 0]);
    assert_eq!(agent.models, ["haiku", "lab/small"]);
    assert_eq!(
        (agent.max_turns, agent.max_tokens, agent.max_cost_usd),
        (Some(5), Some(9000), Some(0.5))
    );
    assert_eq!((agent.timeout, agent.effort), (Some(Duration::from_secs(90)), Some(Effort::High)));
    assert!(agent.background && agent.worktree && agent.output_schema.is_some());
    assert_eq!(agent.skills, ["a", "b"]);
    assert_eq!(agent.write_paths, Some(vec!["docs".into(), "a.txt".into()]));
    let texts = [&agent.color, &agent.check, &agent.pass_if, &agent.fail_if];
    assert_eq!(texts.map(|text| text.as_deref().unwrap()), ["red", "make test", "OK", "BAD"]);
    assert_eq!(agent.invocation, Invocation::Strict);
    let servers: Vec<_> =
        agent.mcp_servers.iter().map(|(name, own)| (&**name, own.is_some())).collect();
    assert_eq!(servers, [("db", false), ("pw", true)]);
}

#[test]
fn allow_lists_map_to_our_names_and_never_widen() {
    for (written, ours) in [
        ("[]", ""),
        ("read_file, run_shell_command, Task", "Read Bash Agent"),
        ("[read, search, edit, github/*, s/t]", "Read Glob Grep Edit Write mcp__github mcp__s__t"),
        ("Agent(a, b), Bash(git diff:*, ls *)", "Agent(a) Agent(b) Bash(git diff:*) Bash(ls *)"),
        ("mcp__s__*, mcp_s_t", "mcp__s mcp__s__t"),
        ("[execute/runTests, read/problems, NotebookEdit]", ""),
        ("Read, no Bash", "Read"),
        ("Read, Bash (git only)", "Read"),
        ("Read, Bash(git diff", "Read"),
        ("Bash(), WebFetch(example.com)", ""),
        ("7", ""),
    ] {
        let agent = agent(&format!("tools: {written}"));
        assert_eq!(tools(&agent), ours, "{written}");
    }
    assert_has(&agent("tools: Raed, Grep").warnings[0], "did you mean `Read`?");
}

#[test]
fn deny_lists_remove_what_they_name_or_could_mean() {
    for (written, ours, read_only) in [
        ("Edit", "Edit", false),
        ("Write, NotebookEdit, MultiEdit", "Write", false),
        ("[Edit, Write]", "Edit Write", true),
        ("Edit, Wirte", "Edit Write", true),
        ("Bash(git push *)", "Bash(git push *)", false),
        ("Bash(rm *, WebFetch", "Bash WebFetch", false),
        ("WebFetch(example.com)", "WebFetch", false),
        ("mcp__*", "mcp__*", false),
    ] {
        let agent = agent(&format!("disallowedTools: {written}"));
        assert_eq!(
            (&*agent.disallowed_tools.join(" "), agent.read_only),
            (ours, read_only),
            "{written}"
        );
    }
}

#[test]
fn read_only_is_asked_for_and_never_inferred() {
    assert!(!agent("tools: Read, Bash").read_only);
    for header in [
        "permissionMode: plan",
        "permissionMode: readonly",
        "readonly: true",
        "readonly: mostly",
        "sandbox_mode: read-only",
        "sandbox_mode: readonly",
        "permission: {edit: deny}",
        "tools: {edit: false}",
        "disalowedTools: Edit, Write",
    ] {
        assert!(agent(header).read_only, "{header}");
    }
}

#[test]
fn a_limit_that_cannot_be_read_stops_the_file() {
    for line in [
        "maxTurns: lots",
        "maxTurns: 0",
        "timeout: soon",
        "maxCostUsd: -1",
        "isolation: container",
        "writePaths: src/*.rs",
        "outputSchema: strict",
        "disallowedTools: {Edit: true}",
        "permission: {bash: never}",
        "kind: remote",
    ] {
        let problem =
            read_at(".claude/agents/a.md", &file(&format!("name: a\n{line}"))).unwrap_err();
        assert_eq!((problem.level, problem.line), (Level::Error, Some(3)), "{line}");
    }
}

#[test]
fn keys_without_effect_are_named() {
    let text = file(
        "name: a\nmodle: haiku\ntemperature: 1\nmax_tokens: 4096\npermissionMode: bypassPermissions",
    );
    let agent = read_at(".claude/agents/a.md", &text).unwrap();
    assert_has(&agent.warnings[0], "did you mean `model`?");
    assert_has(&agent.warnings[1], "`temperature`, `max_tokens`");
    assert_has(&agent.warnings[2], "bypassPermissions");
    assert_eq!((agent.max_tokens, agent.permission_mode), (None, None));
}

#[test]
fn opencode_permissions_keep_the_last_match() {
    let agent = opencode(
        "tools: {write: false, db_*: false}\npermission:\n  webfetch: ask\n  bash: {'*': allow, 'rm *': deny, 'curl *': ask}",
    );
    assert_eq!(tools(&agent), "all");
    assert_eq!(agent.disallowed_tools, ["Write", "Bash(rm *)", "mcp__db"]);
    assert_eq!(agent.ask_tools, ["Bash(curl *)", "WebFetch"]);

    let agent = opencode("permission: {bash: {'*': deny, 'git *': allow}}");
    assert_has(tools(&agent), "Grep Bash(git *) WebFetch");
    assert_has(tools(&agent), "mcp__*");
    assert_eq!(opencode("permission: {task: {a: allow, '*': deny}}").disallowed_tools, ["Agent"]);
    assert_eq!(tools(&opencode("tools: {'*': false, read: true}")), "Read");
    assert_eq!(
        tools(&opencode("tools: [read, bash]\npermission: {bash: {'*': deny, ls: allow}}")),
        "Read Bash(ls)"
    );

    let agent = opencode(
        "permissions:\n- {action: '*', resource: '*', effect: deny}\n- {action: shell, resource: 'ls *', effect: allow}",
    );
    assert_eq!((&*tools(&agent), agent.read_only), ("Bash(ls *)", true));
    assert!(!opencode("mode: primary").is_delegable());
}

#[test]
fn codex_gemini_copilot_and_cursor_fields_are_read() {
    let toml = "model_reasoning_effort = 'minimal'\nsandbox_mode = 'read-only'\n\
                developer_instructions = 'Look.'\n[mcp_servers.docs]\nurl = 'http://127.0.0.1/'";
    let codex = read_at(".codex/agents/scout.toml", toml).unwrap();
    assert_eq!((&*codex.name, &*codex.prompt, codex.effort), ("scout", "Look.", Some(Effort::Low)));
    assert!(codex.read_only && codex.mcp_servers[0].1.is_some());

    let gemini = read_at(".gemini/agents/a.md", &file("max_turns: 3\ntimeout_mins: 2")).unwrap();
    assert_eq!((gemini.max_turns, gemini.timeout), (Some(3), Some(Duration::from_secs(120))));

    let header = "tools: [edit, agent, 's/*']\nagents: [helper]\ndisable-model-invocation: true\n\
                  mcp-servers: {s: {type: local, command: x, tools: [one]}}";
    let copilot = read_at(".github/agents/fix.agent.md", &file(header)).unwrap();
    assert_eq!((&*copilot.name, copilot.invocation), ("fix", Invocation::Strict));
    assert_eq!(tools(&copilot), "Edit Write Agent(helper) mcp__s__one");

    let cursor =
        read_at(".cursor/agents/a.md", &file("model: big[effort=high]\nis_background: true"))
            .unwrap();
    assert_eq!(
        (&*cursor.models[0], cursor.effort, cursor.background),
        ("big", Some(Effort::High), true)
    );
}

#[test]
fn a_handle_can_be_typed_and_a_name_is_never_a_path() {
    let agent = agent("name: ../C# / .NET Janitor\nmemory: project");
    assert_eq!(agent.handle(), "c-net-janitor");
    assert!(
        agent.memory.as_ref().unwrap().file().ends_with("agent-memory/c-net-janitor/MEMORY.md")
    );
}

#[test]
fn a_provider_may_have_a_key_of_its_own() {
    assert_eq!(agent("model_provider: lab\nmodel: qwen/coder").models, ["lab/qwen/coder"]);
    assert_eq!(agent("model: lab/small\nprovider: lab").models, ["lab/small"]);
    assert_has(&agent("model: haiku\nprovider: lab").warnings[0], "no effect");
}

#[test]
fn a_rule_inside_an_example_does_not_end_the_settings() {
    let header =
        "description: Use it when: x.\n<example>\nuser: hi\n---\nassistant: ok\n</example>";
    assert_eq!(agent(&format!("{header}\ntools: Read")).tools, Some(vec!["Read".into()]));
    let text =
        "---\ndescription: Writes <example> tags\n---\nAs in <example>x</example>.\n---\nEnd.";
    assert!(read_at(".claude/agents/a.md", text).unwrap().prompt.starts_with("As in"));
}
