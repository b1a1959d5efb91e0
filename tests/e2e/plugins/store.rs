//! `deputize plugin`.

use super::{install, plugin_agents};
use crate::permissions::attempt;
use crate::support::*;

const STORE: &str = "~/.local/share/deputize/plugins";

pub fn plugin(project: &Project, arguments: &str) -> Run {
    let words: Vec<&str> = arguments.split(' ').collect();
    project.offline().args(&["plugin"]).run(&words)
}

/// The marketplace `shop`, beside the project, with the plugin `kit` and these other entries.
pub fn shop(project: &Project, others: &[Value]) {
    let entries =
        [&[json!({"name": "kit", "source": "./kit", "description": "A kit"})], others].concat();
    let list = json!({"name": "shop", "owner": {"name": "o"}, "plugins": entries});
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"command": "echo KIT-STARTED"}]}]}});
    project
        .write("../shop/.claude-plugin/marketplace.json", list.to_string())
        .write(
            "../shop/kit/.claude-plugin/plugin.json",
            json!({"name": "kit", "version": "1.0"}).to_string(),
        )
        .write("../shop/kit/hooks/hooks.json", hooks.to_string())
        .write("../shop/kit/agents/fixer.md", "Fix it.");
}

/// Commits the folder of this name beside the project, and gives its URL and the commit.
pub fn publish(project: &Project, name: &str) -> (String, String) {
    let commit = project.sh(&format!(
        "cd ../{name}; git init -q; git add -A; git commit -qm next; git rev-parse HEAD"
    ));
    (format!("file://{}/{name}", project.scratch.display()), commit)
}

fn stored_files(project: &Project) -> String {
    project.sh(&format!("cd {STORE}; find . -name '*.md' | sed 's|.*/||' | sort"))
}

#[test]
fn a_plugin_from_a_git_marketplace_stays_at_its_commit_until_it_is_updated() {
    let project = Project::new();
    shop(&project, &[]);
    let (url, first) = publish(&project, "shop");
    assert_has(
        plugin(&project, &format!("marketplace add {url}")).success().stderr,
        "Fetching file://",
    );
    assert_has(plugin(&project, "list --available").success().stdout, "kit@shop\n  A kit");
    let said = plugin(&project, "install kit").success().stdout;
    assert_has(
        &said,
        "outside the sandbox, with your rights:\n    SessionStart hook: echo KIT-STARTED",
    );
    assert_has(attempt(project.offline(), &[], &[]).request.all_text(), "KIT-STARTED");

    project.write("../shop/kit/agents/new.md", "New.");
    let (_, second) = publish(&project, "shop");
    plugin(&project, "marketplace update").success();
    assert_eq!(plugin(&project, "list --json").json()[0]["commit"], first);
    assert_eq!(plugin_agents(&project), ["kit:fixer"]);
    assert_has(plugin(&project, "update").success().stdout, "Updated kit@shop");
    assert_eq!(plugin(&project, "list --json").json()[0]["commit"], second);
    assert_eq!(plugin_agents(&project), ["kit:fixer", "kit:new"]);
    assert_has(plugin(&project, "update kit").success().stdout, "up to date");

    plugin(&project, "disable kit").success();
    assert_lacks(attempt(project.offline(), &[], &[]).request.all_text(), "KIT-STARTED");
    plugin(&project, "enable kit@shop").success();
    assert_eq!(plugin_agents(&project).len(), 2);
    assert_has(
        plugin(&project, "marketplace remove shop").success().stdout,
        "Uninstalled kit@shop",
    );
    assert_eq!(stored_files(&project), "");
    assert!(!project.exists("~/.claude"));
}

#[test]
fn an_entry_can_pin_a_folder_of_another_repository_and_need_another_plugin() {
    let project = Project::new();
    let manifest = json!({"name": "far", "dependencies": ["kit"]});
    project
        .write("../mono/sub/.claude-plugin/plugin.json", manifest.to_string())
        .write("../mono/sub/agents/old.md", "Old.");
    let (url, pinned) = publish(&project, "mono");
    project.write("../mono/sub/agents/later.md", "Later.");
    publish(&project, "mono");
    for sha in [&pinned[..], &pinned[..10]] {
        let source = json!({"source": "git-subdir", "url": url, "path": "sub", "sha": sha});
        shop(&project, &[json!({"name": "far", "source": source})]);
        plugin(&project, "marketplace add ../shop").success();
        plugin(&project, "install far@shop").success();
        assert_eq!(plugin_agents(&project), ["far:old", "kit:fixer"]);
        plugin(&project, "uninstall kit").success();
        assert_has(attempt(project.offline(), &[], &[]).run.stderr, "far@shop needs kit");
        plugin(&project, "uninstall far").success();
    }
}

#[test]
fn if_one_plugin_cannot_be_had_none_is_installed_and_the_cause_is_named() {
    let project = Project::new();
    let gone = format!("file://{}/gone", project.scratch.display());
    let cases = [
        ("dead", json!({"source": "url", "url": gone}), "cannot fetch file://"),
        ("missing", json!("./missing"), "there is no folder"),
        ("outside", json!("../project"), "leads out"),
        ("broken", json!("./broken"), "broken/.claude-plugin/plugin.json"),
        ("packaged", json!({"source": "npm", "package": "p"}), "kind `npm`"),
        ("dashed", json!({"source": "url", "url": gone, "ref": "--all"}), "not a branch"),
    ];
    shop(&project, &cases.clone().map(|(name, source, _)| json!({"name": name, "source": source})));
    project
        .write("../shop/broken/.claude-plugin/plugin.json", "{")
        .write("../shop/broken/a.md", "");
    plugin(&project, "marketplace add ../shop").success();
    for (name, _, cause) in cases {
        let said = plugin(&project, &format!("install kit {name}")).exits(1).stderr;
        assert_has(&said, &format!("{name}@shop is not installed"));
        assert_has(&said, cause);
    }
    assert_has(plugin(&project, "install kitt@shop").exits(2).stderr, "the nearest is kit");
    assert_has(plugin(&project, "install kit@mall").exits(2).stderr, "no marketplace `mall`");
    assert_eq!(plugin(&project, "list --json").json(), json!([]));
    assert_eq!(stored_files(&project), "");
}

#[test]
fn an_update_that_fails_leaves_the_plugin_as_it_was_and_holds_up_no_other() {
    let project = Project::new();
    project.write("../one/agents/a.md", "A.").write("../two/agents/a.md", "A.");
    let (url, _) = publish(&project, "one");
    plugin(&project, &format!("install {url} ../two")).success();
    project.sh("rm -rf ../one; echo B > ../two/agents/b.md");
    assert_has(plugin(&project, "update").exits(1).stderr, "/one is not installed: cannot fetch");
    assert_eq!(plugin_agents(&project), ["one:a", "two:a", "two:b"]);
}

#[test]
fn a_copy_holds_nothing_from_outside_its_marketplace() {
    let project = Project::new();
    shop(&project, &[]);
    project.write("~/private.md", "PRIVATE-NOTE").write("../shop/common/shared.md", "Shared.");
    project.sh("cd ../shop/kit; ln -s ~/private.md agents/private.md; ln -s ../../common/shared.md agents; \
                ln -s .. round; ln -s agents/fixer.md README.md");
    plugin(&project, "marketplace add ../shop").success();
    let said = plugin(&project, "install kit").success().stderr;
    assert_has(&said, "kit/agents/private.md: the link is left out");
    assert_has(&said, "kit/round: the link is left out");
    project.sh("rm -r ../shop");
    assert_eq!(plugin_agents(&project), ["kit:fixer", "kit:shared"]);
    assert_eq!(project.sh(&format!("cat {STORE}/copies/*/README.md")), "Fix it.");
}

#[test]
fn claude_codes_plugins_and_marketplaces_are_used_and_its_files_stay_as_they_are() {
    let project = Project::new();
    install(&project, &["theirs"]);
    shop(&project, &[]);
    let known = json!({"shop": {"source": {"source": "github", "repo": "o/r"}, "installLocation": project.path("../shop")}});
    project.write("~/.claude/plugins/known_marketplaces.json", known.to_string());
    let state = || project.sh("cd ~/.claude; find . | sort; find . -type f | sort | xargs cksum");
    let before = state();
    plugin(&project, "install kit@shop").success();
    plugin(&project, "disable theirs").success();
    assert_eq!(plugin_agents(&project), ["kit:fixer"]);
    assert_has(plugin(&project, "list").stdout, "theirs@shop, from Claude Code\n  off: you have");
    for refused in ["uninstall theirs", "update theirs", "marketplace remove shop"] {
        assert_has(plugin(&project, refused).exits(2).stderr, "Claude Code");
    }
    assert_eq!(state(), before);
}

#[test]
fn a_marketplace_that_a_project_names_waits_for_trust() {
    let project = Project::new();
    shop(&project, &[]);
    let (url, _) = publish(&project, "shop");
    let markets = json!({"shop": {"source": {"source": "git", "url": url}}});
    let settings = json!({"extraKnownMarketplaces": markets, "enabledPlugins": {"kit@shop": true}});
    project.write(".claude/settings.json", settings.to_string());
    assert_has(attempt(project.offline(), &[], &[]).run.stderr, "deputize plugin install kit@shop");
    assert_has(plugin(&project, "install kit@shop").exits(2).stderr, "deputize trust");
    project.offline().run(&["trust"]).success();
    plugin(&project, "install kit@shop").success();
    assert_eq!(plugin_agents(&project), ["kit:fixer"]);
}

#[test]
fn an_administrator_decides_which_plugins_and_sources_may_be_used() {
    let project = Project::new();
    shop(&project, &[]);
    project
        .user_agent("mine", "---\ndescription: d\n---\nMine.")
        .write("~/.claude/commands/own.md", "Own.");
    plugin(&project, "marketplace add ../shop").success();
    plugin(&project, "install kit").success();
    let under = |settings: Value| {
        project.write("../managed/managed-settings.json", settings.to_string());
        project.offline().env("DEPUTIZE_MANAGED_SETTINGS", project.path("../managed"))
    };
    let is_on =
        |settings| under(settings).run(&["plugin", "list", "--json"]).json()[0]["enabled"] == true;
    let listed = json!([{"source": "directory", "path": project.path("../shop")}]);
    assert!(is_on(json!({"strictKnownMarketplaces": listed})));
    assert!(!is_on(json!({"enabledPlugins": {"kit@shop": false}})));
    for settings in [json!({"strictKnownMarketplaces": []}), json!({"blockedMarketplaces": listed})]
    {
        assert!(!is_on(settings.clone()));
        for command in [&["install", "kit"][..], &["marketplace", "add", "../shop"]] {
            let run = under(settings.clone()).args(&["plugin"]).run(command).exits(1);
            assert_has(run.stderr, "the managed settings forbid");
        }
    }
    let sideload =
        under(json!({"disableSideloadFlags": true})).run(&["-p", "go", "--plugin-dir", "."]);
    assert_has(sideload.exits(2).stderr, "disableSideloadFlags");

    let text = |settings| {
        let request = attempt(under(settings), &[], &[]).request;
        format!("{}{}", request.system, request.all_text())
    };
    assert_lacks(text(json!({"allowManagedHooksOnly": true})), "KIT-STARTED");
    assert_has(
        text(json!({"allowManagedHooksOnly": true, "enabledPlugins": {"kit@shop": true}})),
        "KIT-STARTED",
    );
    let has = |text: String| ["kit:fixer", "- mine:", "- own:"].map(|name| text.contains(name));
    assert_eq!(has(text(json!({}))), [true; 3]);
    assert_eq!(has(text(json!({"strictPluginOnlyCustomization": true}))), [true, false, false]);
}

#[test]
fn validation_fails_on_errors_and_not_on_warnings() {
    let project = Project::new();
    shop(&project, &[]);
    let manifest =
        |text: Value| project.write("../shop/kit/.claude-plugin/plugin.json", text.to_string());
    manifest(json!({"name": "kit", "colour": "red"}));
    let report = plugin(&project, "validate ../shop/kit --json").success().json();
    assert_eq!(report["plugins"][0]["agents"], json!(["kit:fixer"]));
    assert_eq!(report["problems"][0]["message"], "`colour` has no effect");
    for (wrong, cause) in [
        (json!({"version": "1"}), "no `name`"),
        (json!({"name": "my kit"}), "may have only"),
        (json!({"name": "kit", "skills": "./gone"}), "is not there"),
        (json!({"name": "kit", "hooks": {"PreToolUse": [{"type": "command"}]}}), "no `command`"),
    ] {
        manifest(wrong);
        assert_has(plugin(&project, "validate ../shop").exits(1).stdout, cause);
    }
    assert_has(plugin(&project, "validate .").exits(1).stdout, "it has no .claude-plugin");
}

#[test]
#[ignore = "needs a clone of obra/superpowers, which DEPUTIZE_SUPERPOWERS names"]
fn superpowers_runs_its_start_hook_a_skill_and_the_subagent_of_that_skill() {
    let project = Project::new();
    let clone = std::env::var("DEPUTIZE_SUPERPOWERS").unwrap();
    project.offline().run(&["plugin", "marketplace", "add", &clone]).success();
    plugin(&project, "install superpowers").success();
    let model = Server::new(|request| match request.turn {
        0 if request.asks("Code Reviewer") => Reply::text("THE-REVIEW"),
        0 => Reply::call("Skill", json!({"skill": "superpowers:requesting-code-review"})),
        1 => {
            let mut words = request.result().text.split_whitespace();
            let folder = words.find(|word| word.starts_with('/')).unwrap_or_default();
            crate::permissions::read(&format!("{}/code-reviewer.md", folder.trim_end_matches('.')))
        }
        2 => Reply::delegate("general-purpose", &request.result().text),
        _ => Reply::text(&request.result().text),
    });
    let run = project.deputize(&model).ask("review my work").success();
    assert_has(model.requests()[0].all_text(), "You have superpowers");
    assert_has(run.json()["result"].as_str().unwrap(), "THE-REVIEW");
    assert_eq!(run.json()["permission_denials"], json!([]));
}
