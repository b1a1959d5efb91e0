//! Whom a plugin is on for, and who can overrule whom.

use super::plugin_agents;
use super::store::{plugin, publish, shop};
use crate::permissions::attempt;
use crate::support::*;

fn is_on_elsewhere(project: &Project) -> bool {
    project.write("../other/.git", "");
    let listed = project.offline().cwd("../other").run(&["plugin", "list", "--json"]);
    listed.success().json()[0]["enabled"] == true
}

#[test]
fn what_a_project_asks_for_is_on_only_there_and_while_it_is_trusted() {
    let project = Project::new();
    shop(&project, &[]);
    let markets =
        json!({"shop": {"source": {"source": "git", "url": publish(&project, "shop").0}}});
    let settings = json!({"extraKnownMarketplaces": markets, "enabledPlugins": {"kit@shop": true}});
    project.write(".claude/settings.json", settings.to_string()).commit("Ask for it");
    project.offline().run(&["trust"]).success();
    assert_has(plugin(&project, "install kit@shop").success().stdout, "kit@shop for this project");
    plugin(&project, "update").success();
    assert_eq!(plugin_agents(&project), ["kit:fixer"]);
    assert!(!is_on_elsewhere(&project));
    assert_eq!(project.git(&["status", "--short"]), "");
    let said = plugin(&project, "disable kit").success();
    assert_has(said.stdout, "project/.claude/settings.json switches it on");
    assert_has(said.stderr, "plugins/plugins.json");

    project.offline().run(&["trust", "--revoke"]).success();
    assert_lacks(attempt(project.offline(), &[], &[]).request.all_text(), "KIT-STARTED");
    assert_eq!(plugin(&project, "marketplace list --json").json(), json!([]));
    plugin(&project, "update").success();
}

#[test]
fn a_scope_says_whom_a_plugin_and_those_that_it_needs_are_for() {
    let project = Project::new();
    shop(&project, &[json!({"name": "top", "source": "./top", "dependencies": ["kit"]})]);
    project.write("../shop/top/agents/a.md", "A.").write(".claude/settings.json", "// Ours\n{}");
    plugin(&project, "marketplace add ../shop").success();
    assert_has(plugin(&project, "install top --scope project").success().stderr, "deputize trust");
    for part in ["// Ours", r#""top@shop": true"#, r#""kit@shop": true"#] {
        assert_has(project.read(".claude/settings.json"), part);
    }
    project.offline().run(&["trust"]).success();
    assert_eq!(plugin_agents(&project), ["kit:fixer", "top:a"]);
    assert!(!is_on_elsewhere(&project));
    plugin(&project, "install kit --scope user").success();
    assert!(is_on_elsewhere(&project));

    plugin(&project, "disable top --scope local").success();
    assert_has(plugin(&project, "list").stdout, "settings.local.json switches it off");
    plugin(&project, "enable top -s local").success();
    plugin(&project, "uninstall top").success();
    assert_lacks(project.read(".claude/settings.local.json"), "top");
}

#[test]
fn a_plugin_that_the_administrator_switches_on_cannot_be_replaced_or_removed() {
    let project = Project::new();
    shop(&project, &[]);
    project.write("../kit/agents/other.md", "Other.").write("../early/kit/agents/early.md", "E.");
    plugin(&project, "marketplace add ../shop").success();
    plugin(&project, "install kit@shop ../early/kit").success();
    let markets =
        json!({"mall": {"source": {"source": "directory", "path": project.path("../kit")}}});
    let settings = json!({"enabledPlugins": {"kit@shop": true}, "extraKnownMarketplaces": markets});
    project
        .write("../managed/managed-settings.json", settings.to_string())
        .write("../fake/.claude-plugin/marketplace.json", r#"{"name": "mall", "plugins": []}"#);
    let bound = || project.offline().env("DEPUTIZE_MANAGED_SETTINGS", project.path("../managed"));

    let tried = attempt(bound(), &["--plugin-dir", "../kit"], &[]);
    assert_has(tried.request.all_text(), "KIT-STARTED");
    assert_has(&tried.run.stderr, "kit@inline is not loaded");
    assert_has(&tried.run.stderr, "kit@direct is not loaded");
    let words = |words: &str| bound().args(&["plugin"]).run(&words.split(' ').collect::<Vec<_>>());
    for refused in ["install ../kit", "uninstall kit@shop", "marketplace remove shop"] {
        assert_has(words(refused).exits(2).stderr, "managed-settings.json switches");
    }
    assert_has(words("marketplace add ../fake").exits(1).stderr, "another source");
    assert_has(words("disable kit@shop").success().stdout, "managed-settings.json switches it on");
    words("update kit@shop").success();
    assert_has(attempt(bound(), &[], &[]).request.all_text(), "KIT-STARTED");
}
