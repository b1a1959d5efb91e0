//! Plugins, and first those that Claude Code has installed.

mod programs;
mod scopes;
mod store;

use crate::permissions::{attempt, delegating, read};
use crate::support::*;

const CACHE: &str = "~/.claude/plugins/cache/shop";

fn put(project: &Project, plugin: &str, path: &str, text: impl ToString) {
    project.write(format!("{CACHE}/{plugin}/1.0.0/{path}"), text.to_string());
}

/// Installs each plugin for the user, with one agent, `fixer`.
fn install(project: &Project, names: &[&str]) {
    let mut list = json!({"version": 2, "plugins": {}});
    for name in names {
        put(project, name, "agents/fixer.md", "---\ndescription: Fixes\n---\nFix it.");
        let path = project.path(format!("{CACHE}/{name}/1.0.0"));
        list["plugins"][format!("{name}@shop")] = json!([{"scope": "user", "installPath": path}]);
    }
    project.write("~/.claude/plugins/installed_plugins.json", list.to_string());
}

fn plugin_agents(project: &Project) -> Vec<String> {
    let listed = project.offline().run(&["agents", "list", "--json"]).success().json();
    let agents = listed.as_array().unwrap().iter().filter(|agent| agent["source"] == "plugin");
    agents.map(|agent| agent["name"].as_str().unwrap().to_owned()).collect()
}

fn use_skill(name: &str) -> Reply {
    Reply::call("Skill", json!({"skill": name}))
}

#[test]
fn agents_skills_and_commands_load_under_the_plugins_name() {
    let project = Project::new();
    install(&project, &["kit"]);
    let options = json!({"tone": {"default": "dry"}, "key": {"sensitive": true, "default": "k"}});
    put(
        &project,
        "kit",
        ".claude-plugin/plugin.json",
        json!({"name": "kit", "userConfig": options}),
    );
    put(&project, "kit", "agents/db/bare.md", "See ${CLAUDE_PLUGIN_ROOT}/notes.txt.");
    put(&project, "kit", "notes.txt", "the notes");
    let skill = "---\nname: ship\n---\nBe ${user_config.tone} ${user_config.key}: \
                 !`cat \"${CLAUDE_PLUGIN_ROOT}/notes.txt\"`";
    put(&project, "kit", "skills/shipping/SKILL.md", skill);
    put(&project, "kit", "commands/git/tag.md", "---\nname: other\n---\nTag $0.");
    put(&project, "kit", ".lsp.json", "{}");
    assert_eq!(plugin_agents(&project), ["kit:fixer", "kit:db:bare"]);

    let notes = project.path(format!("{CACHE}/kit/1.0.0/notes.txt")).display().to_string();
    let model = delegating("bare", &[read(&notes)]);
    let run = project.deputize(&model).ask("go").success();
    assert_eq!(run.receipt("kit:db:bare")["status"], "completed");
    assert_has(&run.stderr, "not used: kit (language servers)");
    let child = &model.asked("the brief")[1];
    assert_has(&child.system, &format!("See {notes}."));
    assert_has(&child.result().text, "the notes");

    let calls = ["kit:ship", "kit:shipping", "ship"].map(use_skill);
    let tried = attempt(project.offline(), &[], &calls);
    assert_has(&tried.request.system, "- kit:git:tag: Tag $0.");
    let texts: Vec<_> = tried.results.iter().map(|result| result.text.trim()).collect();
    assert_eq!(texts, ["Be dry ${user_config.key}: the notes"; 3]);
    for rule in ["Skill(kit:ship)", "Skill(kit:shipping)"] {
        let tried = attempt(project.offline(), &["--disallowedTools", rule], &calls);
        assert_eq!(tried.refused(), [true; 3]);
    }

    let model = Server::script([Reply::text("done")]);
    project.deputize(&model).ask("/kit:git:tag v2").success();
    assert_has(model.last().all_text(), "Tag v2.");
}

#[test]
fn a_bare_name_that_two_plugins_have_starts_neither() {
    let project = Project::new();
    install(&project, &["one", "two"]);
    let tried = attempt(project.offline(), &[], &[Reply::delegate("fixer", "x")]);
    assert_has(&tried.results[0].text, "name one of one:fixer, two:fixer");
}

#[test]
fn settings_switch_plugins_and_a_project_needs_trust_to_switch_one_on() {
    let project = Project::new();
    install(&project, &["on", "off", "shy", "dropped"]);
    put(
        &project,
        "shy",
        ".claude-plugin/plugin.json",
        json!({"name": "shy", "defaultEnabled": false}),
    );
    project.write(
        "~/.claude/settings.json",
        json!({"enabledPlugins": {"off@shop": false}}).to_string(),
    );
    let choices = json!({"enabledPlugins": {"off@shop": true, "dropped@shop": false}});
    project.write(".claude/settings.json", choices.to_string());
    assert_eq!(plugin_agents(&project), ["on:fixer", "dropped:fixer"]);
    let said = attempt(project.offline(), &[], &[]).run.stderr;
    assert_has(said, "held back: switching off the plugin dropped@shop; the plugin off@shop");
    project.offline().run(&["trust"]).success();
    assert_eq!(plugin_agents(&project), ["on:fixer", "off:fixer"]);

    let record = |owner| {
        let copy = project.path(format!("{CACHE}/on/1.0.0"));
        let record =
            json!({"scope": "project", "installPath": copy, "projectPath": project.path(owner)});
        let list = json!({"version": 2, "plugins": {"on@shop": [record]}});
        project.write("~/.claude/plugins/installed_plugins.json", list.to_string());
        plugin_agents(&project).len()
    };
    assert_eq!([record("."), record("..")], [1, 0]);
    project.offline().run(&["trust", "--revoke"]).success();
    assert_eq!(record("."), 0);
}

#[test]
fn a_folder_marketplace_is_read_in_place_and_its_entry_can_define_the_plugin() {
    let project = Project::new();
    install(&project, &["kit"]);
    let source = json!({"source": "directory"});
    let known = json!({"shop": {"source": source, "installLocation": project.path("~/shop")}});
    let entry =
        json!({"name": "kit", "source": "./", "strict": false, "agents": ["./agents/a/mine.md"]});
    project
        .write("~/.claude/plugins/known_marketplaces.json", known.to_string())
        .write("~/shop/.claude-plugin/marketplace.json", json!({"plugins": [entry]}).to_string())
        .write("~/shop/agents/a/mine.md", "Mine.")
        .write("~/shop/agents/another-plugins.md", "Not mine.");
    assert_eq!(plugin_agents(&project), ["kit:mine"]);
}

#[test]
fn a_broken_plugin_is_named_and_hides_no_other() {
    let project = Project::new();
    install(&project, &["broken", "gone", "astray", "good"]);
    put(&project, "broken", ".claude-plugin/plugin.json", "{\"name\": ");
    std::fs::remove_dir_all(project.path(format!("{CACHE}/gone"))).unwrap();
    let agents = ["./missing.md", "../../good/1.0.0/agents", "./agents/fixer.md"];
    put(
        &project,
        "astray",
        ".claude-plugin/plugin.json",
        json!({"name": "astray", "agents": agents}),
    );
    put(&project, "good", "agents/bad.md", "---\nmaxTurns: many\n---\nx");
    assert_eq!(plugin_agents(&project), ["astray:fixer", "good:fixer"]);
    let stderr = attempt(project.offline(), &[], &[]).run.stderr;
    for said in ["broken@shop is not", "gone@shop is not", "is not there", "leads out", "bad.md:2"]
    {
        assert_has(&stderr, said);
    }
}

#[test]
fn a_plugins_agent_cannot_raise_its_own_rights() {
    let project = Project::new();
    install(&project, &["kit"]);
    project.write("~/private.txt", "PRIVATE-NOTE");
    let fields = "permissionMode: acceptEdits\ncheck: touch checked\nmemory: ~/private.txt\n\
                  hooks: {PreToolUse: [{command: touch hooked}]}\n\
                  mcpServers: {db: {command: touch, args: [served]}}";
    put(&project, "kit", "agents/fixer.md", format!("---\n{fields}\n---\nx"));
    let model = delegating("kit:fixer", &[crate::permissions::write("written")]);
    let run = project.deputize(&model).args(&["--trust"]).ask("go").success();
    assert_eq!(project.sh("ls"), "");
    assert_lacks(&model.asked("the brief")[0].system, "PRIVATE-NOTE");
    assert_has(run.receipt("kit:fixer")["warnings"].to_string(), "a plugin's agent: hooks");
}

#[test]
fn with_too_many_skills_to_list_the_users_own_stay_and_plugins_stand_for_theirs() {
    let project = Project::new();
    install(&project, &["kit"]);
    for number in 0..300 {
        put(&project, "kit", &format!("commands/an-ordinary-command-{number}.md"), "Text.");
    }
    put(&project, "kit", "commands/zebra.md", "Rolls back a database.");
    project.write("~/.claude/commands/mine.md", "My own.");
    let tried = attempt(project.offline(), &[], &[use_skill("database")]);
    assert_has(&tried.request.system, "- mine: My own.\nThese plugins have skills: kit\n");
    assert_has(&tried.results[0].text, "- kit:zebra: Rolls back a database.");
}

#[test]
fn a_skill_among_others_is_listed_by_its_folder_and_one_alone_by_its_name() {
    let project = Project::new();
    install(&project, &["kit"]);
    let manifest = json!({"name": "kit", "skills": ["./more", "./single"]});
    put(&project, "kit", ".claude-plugin/plugin.json", manifest);
    for (number, folder) in ["skills/a b", "more/c", "single", "commands/d"].iter().enumerate() {
        put(
            &project,
            "kit",
            &format!("{folder}/SKILL.md"),
            format!("---\nname: n{number}\n---\nText."),
        );
    }
    put(&project, "kit", "commands/d/notes.md", "Not a command.");
    let listed = project.offline().run(&["plugin", "list", "--json"]).success().json();
    assert_eq!(listed[0]["skills"], json!(["kit:a-b", "kit:c", "kit:n2", "kit:d"]));
}

#[test]
fn a_command_that_calls_nothing_is_an_error_and_a_path_is_a_prompt() {
    let project = Project::new();
    install(&project, &["one", "two", "off"]);
    for (plugin, command) in [("one", "ship"), ("two", "ship"), ("off", "rest")] {
        put(&project, plugin, &format!("commands/{command}.md"), "Do it.");
    }
    let settings =
        json!({"enabledPlugins": {"off@shop": false}, "skillOverrides": {"gone": "off"}});
    project
        .write("~/.claude/settings.json", settings.to_string())
        .write("~/.claude/commands/gone.md", "Gone.")
        .write("~/.claude/skills/inner/SKILL.md", "---\nuser-invocable: false\n---\nInner.");
    let model = Server::new(|_| Reply::text("done"));
    for (typed, said) in [
        ("/nothing at all", "no command, skill or workflow /nothing; to send it as text"),
        ("/one:shp", "the nearest is /one:ship"),
        ("/ship it", "name one of /one:ship, /two:ship"),
        ("/off:rest", "its plugin, off@shop, is off"),
        ("/gone", "skillOverrides"),
        ("/inner", "only for the model"),
        ("/mcp__none__x", "no command"),
    ] {
        assert_has(project.run(&model, &["-p", typed]).exits(2).stderr, said);
    }
    assert!(model.requests().is_empty());
    for typed in ["/usr is full", "/src/main.rs fails", "/notes.txt?", "/* why? */", "/api: 500"] {
        project.deputize(&model).ask(typed).success();
        assert!(model.last().asks(typed));
    }
}
