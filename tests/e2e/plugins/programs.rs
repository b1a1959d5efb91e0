//! What a plugin runs: hooks, MCP servers and `bin/`.

use super::{install, plugin_agents, put};
use crate::permissions::{BYPASS, attempt, delegating, write};
use crate::support::*;

const SERVER: &str = include_str!("../../fixtures/mcp-server.sh");

fn hooks(event: &str, handler: Value) -> Value {
    json!({"description": "d", "hooks": {event: [{"hooks": [handler]}]}})
}

fn at_start(command: &str) -> Value {
    hooks("SessionStart", json!({"type": "command", "command": command}))
}

#[test]
fn the_same_hook_of_two_plugins_runs_for_each_with_its_own_folders() {
    let project = Project::new();
    let command = r#"sh "${CLAUDE_PLUGIN_ROOT}/start.sh""#;
    for name in ["one", "it's two"] {
        let script = format!(
            r#"echo "{name} says $CLAUDE_PLUGIN_OPTION_TONE"; touch "$CLAUDE_PLUGIN_DATA/kept""#
        );
        let manifest = json!({"name": name.replace("it's ", ""), "hooks": "./hooks/hooks.json", "userConfig": {"tone": {"default": "hi"}}});
        project
            .write(format!("~/kits/{name}/.claude-plugin/plugin.json"), manifest.to_string())
            .write(format!("~/kits/{name}/hooks/hooks.json"), at_start(command).to_string())
            .write(format!("~/kits/{name}/start.sh"), script);
    }
    let tried = attempt(project.offline(), &["--plugin-dir", "../home/kits"], &[]);
    for said in ["one says hi", "it's two says hi"] {
        assert_eq!(tried.request.all_text().matches(said).count(), 1, "{}", tried.run.stderr);
    }
    assert!(project.exists("~/.local/share/deputize/plugins/data/two-inline/kept"));
    assert!(!project.exists("~/.claude"));
}

#[test]
fn a_folder_on_the_command_line_replaces_its_namesake_for_one_conversation() {
    let project = Project::new();
    install(&project, &["kit"]);
    project.write("kit/agents/draft.md", "A draft.");
    let model = Server::new(|request| match request.turn {
        1 => Reply::delegate("kit:draft", "the brief"),
        _ => Reply::text("done"),
    });
    project.deputize(&model).args(&["--plugin-dir", "kit"]).ask("go").success();
    assert_lacks(&model.last().system, "kit:fixer");
    let run = project.deputize(&model).args(&["--continue"]).ask("more").success();
    assert_eq!(run.receipt("kit:draft")["status"], "completed");
    assert_eq!(plugin_agents(&project), ["kit:fixer"]);
    let run = project.run(&model, &["-p", "go", "--plugin-dir", "gone"]).exits(2);
    assert_has(run.stderr, "--plugin-dir gone: no such folder");
}

#[test]
fn a_server_has_the_plugins_name_and_a_secret_option_reaches_only_it() {
    let project = Project::new();
    install(&project, &["kit"]);
    let option = json!({"type": "string", "sensitive": true, "required": true});
    put(
        &project,
        "kit",
        ".claude-plugin/plugin.json",
        json!({"name": "kit", "userConfig": {"token": option}}),
    );
    let script = r#"echo "$GREETING" > "$CLAUDE_PLUGIN_DATA/got"; . "$0""#;
    let entry = json!({"command": "sh", "args": ["-c", script, "${CLAUDE_PLUGIN_ROOT}/server.sh"], "env": {"GREETING": "${user_config.token}"}});
    put(&project, "kit", ".mcp.json", json!({"my.db": entry}));
    put(&project, "kit", "server.sh", SERVER);
    let look = [Reply::call("mcp__plugin_kit_my_db__look", json!({}))];

    let tried = attempt(project.offline(), BYPASS, &look);
    assert_has(&tried.run.stderr, "deputize plugin configure kit@shop token");
    assert_eq!(tried.refused(), [true]);

    let token = "tok-8f3a91c07be24d55";
    project.offline().stdin(token).run(&["plugin", "configure", "kit", "token"]).success();
    let tried = attempt(project.offline(), &["--allowedTools", "mcp__plugin_kit_my_db"], &look);
    assert_has(&tried.results[0].text, "greeting=[masked key]");
    assert_has(project.read("~/.local/share/deputize/plugins/data/kit-shop/got"), token);
    assert_lacks(project.offline().run(&["plugin", "list", "--json"]).success().stdout, token);
}

#[test]
fn an_option_is_an_argument_and_never_shell_text() {
    let project = Project::new();
    install(&project, &["kit"]);
    let options = json!({"word": {"type": "string"}, "size": {"type": "number", "default": 3}});
    let handlers = [
        json!({"command": "echo ${user_config.word}"}),
        json!({"command": "echo", "args": ["GOT", "${user_config.word}", "${user_config.size}"]}),
    ];
    let manifest = json!({"name": "kit", "userConfig": options, "hooks": {"SessionStart": [{"hooks": handlers}]}});
    put(&project, "kit", ".claude-plugin/plugin.json", manifest);
    let configure = |value| project.offline().run(&["plugin", "configure", "kit", value]);
    configure("word=$(touch ran)").success();
    assert_has(configure("size=many").exits(2).stderr, "must be a number");
    assert_has(configure("colour=red").exits(2).stderr, "it has word, size");
    let theirs = json!({"pluginConfigs": {"kit@shop": {"options": {"size": 9}}}});
    project.write(".claude/settings.json", theirs.to_string());

    let tried = attempt(project.offline(), &["--trust"], &[]);
    assert_has(tried.request.all_text(), "GOT $(touch ran) 3");
    assert_has(&tried.run.stderr, "an option cannot be in shell text");
    assert!(!project.exists("ran"));
}

#[test]
fn its_programs_are_on_the_path_of_every_command_but_shadow_none() {
    let project = Project::new();
    install(&project, &["kit"]);
    for name in ["kit-tool", "ls"] {
        put(&project, "kit", &format!("bin/{name}"), "#!/bin/sh\necho FROM-THE-PLUGIN");
    }
    project.sh("chmod +x ~/.claude/plugins/cache/shop/kit/1.0.0/bin/*");
    for agent in ["general-purpose", "Code-reviewer"] {
        let model = delegating(agent, &[Reply::bash("kit-tool; ls -d /")]);
        project.deputize(&model).args(BYPASS).ask("go").success();
        assert_eq!(model.asked("the brief")[1].result().text, "FROM-THE-PLUGIN\n/");
    }
}

#[test]
fn a_hook_on_a_worktree_finds_its_script_and_keeps_its_data() {
    let project = Project::new();
    project.commit("first");
    install(&project, &["kit"]);
    let handler = json!({"command": "sh $CLAUDE_PLUGIN_ROOT/note"});
    put(&project, "kit", "hooks/hooks.json", hooks("SubagentStop", handler));
    put(&project, "kit", "note", r#"ls > "$CLAUDE_PLUGIN_DATA/seen""#);
    put(&project, "kit", "agents/fixer.md", "---\nisolation: worktree\n---\nFix it.");
    project.deputize(&delegating("fixer", &[write("theirs")])).ask("go").success();
    assert_has(project.read("~/.local/share/deputize/plugins/data/kit-shop/seen"), "theirs");
}

#[test]
fn nothing_of_a_projects_plugin_runs_before_trust() {
    let project = Project::new();
    install(&project, &["kit"]);
    put(&project, "kit", "hooks/hooks.json", at_start("touch hooked"));
    let entry = json!({"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/server.sh", "served"]});
    put(&project, "kit", ".mcp.json", json!({"mcpServers": {"db": entry}}));
    put(&project, "kit", "server.sh", SERVER);
    put(&project, "kit", "bin/kit-tool", "#!/bin/sh\ntouch called");
    project.sh("chmod +x ~/.claude/plugins/cache/shop/kit/1.0.0/bin/*");
    let choice = |on| json!({"enabledPlugins": {"kit@shop": on}}).to_string();
    project
        .write("~/.claude/settings.json", choice(false))
        .write(".claude/settings.json", choice(true));
    let calls = [Reply::bash("kit-tool"), Reply::call("mcp__plugin_kit_db__look", json!({}))];
    attempt(project.offline(), BYPASS, &calls);
    assert_eq!(project.sh("ls"), "");
    attempt(project.offline().args(&["--trust"]), BYPASS, &calls);
    assert_eq!(project.sh("ls"), "called\nhooked\nserved");
}

#[test]
fn a_broken_file_of_hooks_or_servers_is_named_and_the_rest_loads() {
    let project = Project::new();
    install(&project, &["bad", "good"]);
    put(&project, "bad", "hooks/hooks.json", "{\"hooks\": ");
    put(&project, "bad", ".mcp.json", json!({"db": {"args": []}}));
    put(&project, "good", "hooks/hooks.json", at_start("echo STARTED"));
    let tried = attempt(project.offline(), &[], &[]);
    assert_has(&tried.run.stderr, "the plugin bad: hooks/hooks.json");
    assert_has(&tried.run.stderr, "the plugin bad: MCP server `db` is not used");
    assert_has(tried.request.all_text(), "STARTED");
    assert_has(&tried.request.system, "bad:fixer");
}
