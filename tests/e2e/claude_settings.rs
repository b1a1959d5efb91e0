//! Claude Code's settings other than rules and hooks, and what an administrator sets.

use crate::permissions::{BYPASS, attempt, delegating, write};
use crate::support::*;

const USER: &str = "~/.claude/settings.json";
const SHARED: &str = ".claude/settings.json";
const MANAGED: &str = "../managed/managed-settings.json";
const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");

fn with(file: &str, settings: Value) -> Project {
    let project = Project::new();
    project.write(file, settings.to_string());
    project
}

/// The program, on a machine whose administrator's folder is beside the project.
fn managed(project: &Project) -> Deputize {
    project.offline().env("DEPUTIZE_MANAGED_SETTINGS", project.path("../managed"))
}

fn answering() -> Server {
    Server::new(|_| Reply::text("done"))
}

#[test]
fn variables_reach_commands_and_providers_and_a_projects_wait_for_trust() {
    let model = Server::new(|request| match request.turn {
        0 => Reply::bash("echo $A $B $C key=$ANTHROPIC_API_KEY; cat ~/.claude/settings.json"),
        _ => Reply::text("done"),
    });
    let env =
        json!({"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY, "A": 1, "B": "user"});
    let project = with(USER, json!({"env": env}));
    project.write(SHARED, json!({"env": {"B": "project", "C": true}}).to_string());
    let run = project.offline().env("A", "shell").args(BYPASS).ask("go").success();
    assert_has(&model.last().result().text, "1 user key=\n");
    assert_lacks(&model.last().result().text, KEY);
    assert_eq!(model.last().header("x-api-key"), Some(KEY));
    assert_has(run.stderr, "held back: environment variables");
    project.offline().args(BYPASS).args(&["--trust"]).ask("go").success();
    assert_has(&model.last().result().text, "1 project true key=\n");
}

#[test]
fn an_empty_variable_cancels_a_key_and_the_helper_then_gives_one() {
    let env = json!({"ANTHROPIC_API_KEY": "", "WHO": "helped"});
    let project = with(USER, json!({"env": env, "apiKeyHelper": "echo key-of-the-$WHO"}));
    let model = answering();
    project.deputize(&model).ask("go").success();
    assert_eq!(model.last().header("x-api-key"), Some("key-of-the-helped"));
}

#[test]
fn the_model_is_taken_where_it_can_be_had_and_gives_way_to_nearer_choices() {
    let project = with(USER, json!({"model": "opus[1m]", "language": "Welsh"}));
    project.write(SHARED, r#"{"model": "haiku"}"#);
    let model = answering();
    let used = |program: Deputize| {
        program.ask("go").success();
        model.last().model.clone()
    };
    assert_has(used(project.deputize(&model)), "claude-opus-");
    assert_has(&model.last().system, "Answer in Welsh.");
    assert_has(used(project.deputize(&model).args(&["--trust"])), "claude-haiku-");
    assert_eq!(used(project.deputize(&model).env("ANTHROPIC_MODEL", "a/b")), "a/b");
    assert_eq!(used(project.deputize(&model).env("ANTHROPIC_DEFAULT_OPUS_MODEL", "big")), "big");
    assert_eq!(used(project.deputize(&model).args(&["--model", "claude-x"])), "claude-x");
    assert_has(used(project.offline().openai(&model)), "gpt-");
    let doctor = project.offline().openai(&model).run(&["doctor"]).success();
    assert_has(doctor.stdout, "model `opus[1m]` has no effect here");
}

#[test]
fn the_main_agent_and_its_effort_can_be_set() {
    let project = with(USER, json!({"agent": "clerk", "effortLevel": "low"}));
    project.user_agent("clerk", "---\ndescription: Files\n---\nYou file things.");
    let model = answering();
    project.deputize(&model).ask("go").success();
    assert_has(&model.last().system, "You file things.");
    assert_has(model.last().body.to_string(), r#""effort":"low""#);
}

#[test]
fn only_available_models_are_used_by_any_agent() {
    let project = with(MANAGED, json!({"availableModels": ["haiku"]}));
    project.write(USER, r#"{"availableModels": ["opus"], "model": "opus"}"#);
    project.user_agent("clerk", "---\ndescription: Files\nmodel: opus\n---\nGo.");
    let model = delegating("clerk", &[]);
    managed(&project).anthropic(&model).ask("go").success();
    assert_eq!(model.requests().len(), 3);
    assert!(model.requests().iter().all(|request| request.model.contains("haiku")));
    let run = managed(&project).anthropic(&model).run(&["-p", "go", "--model", "opus"]);
    assert_has(run.exits(2).stderr, "availableModels: haiku");
}

#[test]
fn doctor_names_each_key_that_has_no_effect() {
    let settings = json!({
        "$schema": "x", "theme": "dark", "model": "sonnet", "allowManagedHooksOnly": true,
        "env": {"A": "1", "CLAUDE_CODE_USE_BEDROCK": "1"},
        "sandbox": {"enabled": false, "network": {"httpProxyPort": 1}},
    });
    let project = with(USER, settings);
    let said = project.deputize(&answering()).run(&["doctor"]).success().stdout;
    let line = said.lines().find_map(|line| line.split_once("no effect here: ")).unwrap().1;
    let mut named: Vec<&str> = line.split(", ").collect();
    named.sort();
    let wanted =
        "allowManagedHooksOnly env.CLAUDE_CODE_USE_BEDROCK sandbox.network.httpProxyPort theme";
    assert_eq!(named.join(" "), wanted);
}

#[test]
fn a_restriction_that_cannot_be_read_stops_the_run_and_a_wish_does_not() {
    for (file, text, said) in [
        (USER, r#"{"deniedMcpServers": ["db"]}"#, "`deniedMcpServers` cannot be read"),
        (USER, r#"{"deniedMcpServer": []}"#, "write `deniedMcpServers`"),
        (USER, r#"{"sandbox": {"enable": true}}"#, "write `sandbox.enabled`"),
        (USER, r#"{"availableModels": [], "availableModels": null}"#, "set twice"),
        (MANAGED, r#"{"permissions": {"deny": ["Bash"]"#, "managed-settings.json"),
        (MANAGED, r#"{"policyHelper": {"path": "/bin/false"}}"#, "gave no managed settings"),
    ] {
        let project = Project::new();
        let run = managed(project.write(file, text)).anthropic(&answering()).run(&["-p", "go"]);
        assert_has(run.exits(2).stderr, said);
    }
    let project = with(USER, json!({"statusLine": 3, "env": {"A": []}}));
    let run = project.deputize(&answering()).ask("go").success();
    assert_has(&run.stderr, "`statusLine` cannot be read");
    assert_has(&run.stderr, "`env.A`");
}

#[test]
fn managed_rules_hold_from_every_part_and_can_be_the_only_ones_that_allow() {
    let project =
        with(MANAGED, json!({"permissions": {"deny": ["Edit(a)"], "allow": ["Edit(c)"]}}));
    let part = "../managed/managed-settings.d/10-more.json";
    project.write(part, r#"{"permissions": {"deny": ["Edit(b)"]}}"#);
    project.write(USER, r#"{"permissions": {"allow": ["Edit"]}}"#);
    let calls = ["a", "b", "c", "d"].map(write);
    assert_eq!(attempt(managed(&project), BYPASS, &calls).refused(), [true, true, false, false]);

    project.write(part, r#"{"allowManagedPermissionRulesOnly": true}"#);
    let tried = attempt(managed(&project), &["--allowedTools", "Edit"], &calls);
    assert_eq!(tried.refused(), [true, true, false, true]);
}

#[test]
fn a_policy_helper_gives_the_managed_settings() {
    let project = Project::new();
    let printed = json!({"managedSettings": {"permissions": {"deny": ["Edit(a)"]}}});
    project.write("helper", format!("#!/bin/sh\necho '{printed}'\n")).sh("chmod +x helper");
    project.write(MANAGED, json!({"policyHelper": {"path": project.path("helper")}}).to_string());
    let tried = attempt(managed(&project), BYPASS, &["a", "b"].map(write));
    assert_eq!(tried.refused(), [true, false]);
}

#[test]
fn modes_and_flags_can_be_taken_away() {
    let settings = json!({
        "permissions": {"disableBypassPermissionsMode": "disable", "disableAutoMode": "disable"},
        "disableSideloadFlags": true,
    });
    let project = with(MANAGED, settings);
    for flags in [BYPASS, &["--agents", "{}"], &["--mcp-config", "{}"]] {
        let run = managed(&project).anthropic(&answering()).args(flags).run(&["-p", "go"]);
        assert_has(run.exits(2).stderr, "forbid");
    }
    let tried = attempt(managed(&project), &["--permission-mode", "auto"], &[write("a")]);
    assert_eq!(tried.refused(), [true]);
}

#[test]
fn managed_hooks_cannot_be_switched_off_and_can_be_the_only_ones() {
    let hooks =
        |name: &str| json!({"SessionStart": [{"hooks": [{"command": format!("touch {name}")}]}]});
    for (administrator, user, ran) in [
        ("theme", "theme", [true, true]),
        ("theme", "disableAllHooks", [true, false]),
        ("allowManagedHooksOnly", "theme", [true, false]),
        ("strictPluginOnlyCustomization", "theme", [true, false]),
        ("disableAllHooks", "theme", [false, false]),
    ] {
        let project = with(MANAGED, json!({"hooks": hooks("theirs"), administrator: true}));
        project.write(USER, json!({"hooks": hooks("mine"), user: true}).to_string());
        attempt(managed(&project), &[], &[]);
        assert_eq!(["theirs", "mine"].map(|it| project.exists(it)), ran, "{administrator} {user}");
    }
}

#[test]
fn a_server_that_a_setting_blocks_is_never_started() {
    let entry = |name: &str| json!({"command": "sh", "args": [SERVER, format!("{name}.log")], "timeout": "9000"});
    let by_command = json!([{"serverCommand": ["sh", SERVER, "b.log"]}, {"serverName": "a"}]);
    let only_b = json!([{"serverName": "b", "why": "reviewed"}]);
    for (file, settings, started) in [
        (MANAGED, json!({}), "abc"),
        (MANAGED, json!({"deniedMcpServers": by_command}), "c"),
        (MANAGED, json!({"allowedMcpServers": by_command}), "b"),
        (MANAGED, json!({"allowedMcpServers": []}), ""),
        (MANAGED, json!({"allowedMcpServers": only_b, "allowManagedMcpServersOnly": true}), "b"),
        (MANAGED, json!({"strictPluginOnlyCustomization": ["mcp"]}), ""),
        ("../managed/managed-mcp.json", json!({"mcpServers": {"b": entry("b")}}), "b"),
        (
            USER,
            json!({"disabledMcpjsonServers": ["a", "b"], "enableAllProjectMcpServers": true}),
            "ac",
        ),
    ] {
        let project = with(file, settings.clone());
        project.write("~/.claude.json", json!({"mcpServers": {"a": entry("a")}}).to_string());
        project.write(".mcp.json", json!({"mcpServers": {"b": entry("b")}}).to_string());
        let own = json!([{"c": entry("c")}, "a", "b"]);
        project
            .user_agent("clerk", &format!("---\ndescription: Files\nmcpServers: {own}\n---\nGo."));
        if settings["allowManagedMcpServersOnly"] == true {
            project.write(USER, r#"{"allowedMcpServers": [{"serverName": "a"}]}"#);
        }
        attempt(managed(&project), &["--trust", "--agent", "clerk"], &[]);
        let ran: String = "abc".chars().filter(|it| project.exists(format!("{it}.log"))).collect();
        assert_eq!(ran, started, "{settings}");
    }
}

#[test]
fn an_untrusted_project_cannot_widen_a_list() {
    let project = with(MANAGED, json!({"allowedMcpServers": []}));
    project.write(SHARED, r#"{"allowedMcpServers": [{"serverName": "a"}]}"#);
    let servers = json!({"mcpServers": {"a": {"command": "sh", "args": [SERVER]}}}).to_string();
    let tried = attempt(managed(&project), &["--mcp-config", &servers], &[]);
    assert_has(tried.run.stderr, "`a` is blocked: allowedMcpServers");
}

#[test]
fn commands_in_skills_can_be_disabled() {
    let project = with(USER, json!({"disableSkillShellExecution": true}));
    project.write("~/.claude/skills/s/SKILL.md", "---\ndescription: S\n---\nNow: !`touch ran`");
    let model = answering();
    project.deputize(&model).ask("/s").success();
    assert_has(model.last().all_text(), "Now: [not run");
    assert!(!project.exists("ran"));
}

#[test]
fn the_sandbox_setting_confines_the_main_agents_commands_in_any_mode() {
    let sandbox = json!({
        "enabled": true, "allowUnsandboxedCommands": false, "excludedCommands": ["mkdir"],
        "filesystem": {"denyRead": ["./*.txt"], "denyWrite": ["./kept"], "allowWrite": ["~/open"]},
        "credentials": {"envVars": [{"name": "PLAIN", "mode": "deny"}]},
        "network": {"deniedDomains": ["example.com"]},
    });
    let project = with(MANAGED, json!({"sandbox": sandbox}));
    project.write("a.txt", "hidden words").write("kept", "old").write("~/open/x", "");
    project.write(USER, r#"{"sandbox": {"enabled": false, "allowUnsandboxedCommands": true}}"#);
    let script = "cat a.txt; echo $PLAIN; echo new > kept; touch made ~/open/made ~/out";
    let calls = [
        Reply::call("Bash", json!({"command": script, "unconfined": true})),
        Reply::call("Bash", json!({"command": "true", "network": true})),
        Reply::bash("mkdir ~/free"),
        Reply::bash("mkdir ~/both; touch ~/out"),
    ];
    let tried = attempt(managed(&project).env("PLAIN", "plain words"), BYPASS, &calls);
    assert_eq!(tried.refused(), [false, true, false, false]);
    assert_lacks(&tried.results[0].text, " words");
    assert_eq!(project.read("kept"), "old");
    let made = ["made", "~/open/made", "~/free", "~/out", "~/both"].map(|it| project.exists(it));
    assert_eq!(made, [true, true, true, false, false]);
}

#[test]
fn the_sandbox_stands_in_for_approval_unless_an_untrusted_project_switched_it_on() {
    for (file, is_refused) in [(USER, false), (SHARED, true)] {
        let project = with(file, json!({"sandbox": {"enabled": true}}));
        let tried = attempt(project.offline(), &[], &[Reply::bash("touch made")]);
        assert_eq!(tried.refused(), [is_refused]);
    }
}

#[test]
fn instruction_files_can_be_left_out_but_not_the_administrators() {
    let project = with(MANAGED, json!({"claudeMd": "From the key"}));
    project.write("../managed/CLAUDE.md", "From the file");
    project.write(USER, r#"{"claudeMdExcludes": ["**/CLAUDE.md"]}"#);
    project.write("CLAUDE.md", "Left out").write("AGENTS.md", "Kept");
    let system = attempt(managed(&project), &[], &[]).request.system.clone();
    ["From the key", "From the file", "Kept"].into_iter().for_each(|it| assert_has(&system, it));
    assert_lacks(system, "Left out");
}

#[test]
fn a_plugin_that_a_command_installed_can_be_barred() {
    for (settings, is_loaded) in [
        (json!({}), true),
        (json!({"disableCommandPluginSources": true}), false),
        (json!({"allowManagedHooksOnly": true}), false),
    ] {
        let project = with(MANAGED, settings);
        let entry = json!({"name": "kit", "source": {"source": "command", "command": "true"}});
        let shop = json!({"name": "shop", "owner": {"name": "o"}, "plugins": [entry]});
        project.write("~/shop/.claude-plugin/marketplace.json", shop.to_string());
        let source = json!({"source": "github", "repo": "o/shop"});
        let known = json!({"shop": {"source": source, "installLocation": project.path("~/shop")}});
        project.write("~/.claude/plugins/known_marketplaces.json", known.to_string());
        let records =
            json!({"kit@shop": [{"scope": "user", "installPath": project.path("~/kit")}]});
        let installed = json!({"version": 2, "plugins": records});
        project.write("~/.claude/plugins/installed_plugins.json", installed.to_string());
        project.write("~/kit/agents/fixer.md", "---\ndescription: Fixes\n---\nFix it.");
        let listed = managed(&project).run(&["agents", "list"]).success().stdout;
        assert_eq!(listed.contains("kit:fixer"), is_loaded);
    }
}

#[test]
fn workflows_can_be_switched_off_for_the_user_and_the_model() {
    let project = crate::workflows::with_script("return await agent('go')");
    project.write(USER, r#"{"disableWorkflows": true}"#);
    let model = answering();
    assert_has(crate::workflows::run(&project, &model, &[]).exits(2).stderr, "disableWorkflows");
    assert!(model.requests().is_empty());
    project.deputize(&model).ask("use a workflow").success();
    assert!(!model.last().has_tool("Workflow"));
}
