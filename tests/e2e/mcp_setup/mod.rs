//! `deputize mcp add` and its relatives, and servers that are large, slow or behind a sign-in.

mod search;
mod sign_in;

use crate::permissions::{BYPASS, attempt};
use crate::support::*;

pub const CATALOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-catalog.sh");
const OWN: &str = "~/.config/deputize/mcp.json";

fn mcp(project: &Project, arguments: &[&str]) -> Run {
    project.offline().args(&["mcp"]).run(arguments)
}

/// A project with the server `shop`, which has this many tools and starts once `gate` exists.
pub fn shop(tools: usize, gate: &str) -> Project {
    let project = Project::new();
    let entry = json!({"command": "sh", "args": [CATALOG, tools.to_string(), gate]});
    project.write("~/.claude.json", json!({"mcpServers": {"shop": entry}}).to_string());
    project
}

#[test]
fn a_server_is_added_for_one_project_tried_used_and_removed() {
    let project = Project::new();
    mcp(&project, &["add", "shop", "-e", "A=1", "B=x=y", "--", "sh", "-e", CATALOG, "2"]).success();
    let saved: Value = serde_json::from_str(&project.read(OWN)).unwrap();
    let entry = &saved["projects"][project.root.to_str().unwrap()]["mcpServers"]["shop"];
    assert_eq!(entry["env"], json!({"A": "1", "B": "x=y"}));
    assert!(!project.exists("~/.claude.json"));
    mcp(
        &project,
        &["add", "-s", "user", "broken", "--", "sh", "-c", "echo no licence >&2; exit 7"],
    )
    .success();

    let listed = mcp(&project, &["list"]).success().stdout;
    for part in [
        "shop: connected, 2 tools",
        "broken: failed: it did not start",
        "(exit code 7)",
        "no licence",
    ] {
        assert_has(&listed, part);
    }
    let elsewhere = project.offline().cwd("..").run(&["mcp", "list", "--json"]).success().json();
    assert_eq!(elsewhere.as_array().unwrap().len(), 1);
    let tried = attempt(project.offline(), BYPASS, &[Reply::call("mcp__shop__refund", json!({}))]);
    assert_eq!(tried.results[0].text, "ran refund");

    assert_has(mcp(&project, &["add", "shop", "sh"]).exits(2).stderr, "remove it first");
    mcp(&project, &["remove", "shop"]).success();
    assert_has(mcp(&project, &["get", "shop"]).exits(2).stderr, "no MCP server `shop`");
}

#[test]
fn a_projects_file_keeps_what_was_written_in_it_and_waits_for_trust() {
    let project = Project::new();
    project.write(".mcp.json", "\u{feff}// Ours\r\n{\"mcpServers\": {},}\r\n");
    let add = ["add", "-s", "project", "web", "http://127.0.0.1/a", "-H", "A: ${B}", "C: d:e"];
    assert_has(mcp(&project, &add).success().stdout, "deputize trust");
    let written = project.read(".mcp.json");
    for part in ["// Ours", r#""type": "http""#, r#""A": "${B}""#, r#""C": "d:e""#] {
        assert_has(&written, part);
    }
    assert_has(mcp(&project, &["list"]).success().stderr, "wait for `deputize trust`");
    mcp(&project, &["add-json", "web", r#"{"command": "true"}"#]).success();
    assert_has(mcp(&project, &["remove", "web"]).exits(2).stderr, "give --scope");
    mcp(&project, &["remove", "web", "--scope", "project"]).success();
    assert_lacks(project.read(".mcp.json"), "web");
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let project = shop(1, "/");
    project.write("~/.claude/settings.json", r#"{"deniedMcpServers": [{"serverName": "bad"}]}"#);
    for (arguments, said) in [
        (&["add", "a b", "sh"][..], "cannot name a server"),
        (&["add", "a"], "give the server's URL"),
        (&["add", "-t", "http", "a", "example.com"], "starts with http"),
        (&["add", "a", "sh", "-e", "X"], "NAME=VALUE"),
        (&["add", "a", "sh", "-H", "A: b"], "need --transport http"),
        (&["add", "a", "http://127.0.0.1/", "--client-secret"], "MCP_CLIENT_SECRET"),
        (&["add", "bad", "sh"], "deniedMcpServers"),
        (&["add-json", "a", "{}"], "give it a `command`"),
        (&["remove", "shop"], "comes from ~/.claude.json"),
        (&["login", "shop"], "is a program"),
    ] {
        assert_has(mcp(&project, arguments).exits(2).stderr, said);
    }
    assert!(!project.exists(OWN));
}

#[test]
fn resources_are_listed_and_read_unless_a_rule_takes_their_server_away() {
    let project = shop(1, "/");
    let calls = [
        Reply::call("ListMcpResourcesTool", json!({})),
        Reply::call("ReadMcpResourceTool", json!({"server": "shop", "uri": "doc://terms"})),
    ];
    let tried = attempt(project.offline(), &[], &calls);
    assert_eq!(tried.results[0].text, "shop: doc://terms (Terms)\nshop: order://{id} (Order)");
    assert_has(&tried.results[1].text, "Pay within a month");
    let tried = attempt(project.offline(), &["--disallowedTools", "mcp__shop"], &calls);
    assert_eq!(tried.refused(), [true, true]);
}

#[test]
fn a_prompt_is_a_command_and_a_resource_can_be_mentioned() {
    let (project, model) = (shop(1, "/"), Server::new(|_| Reply::text("done")));
    project.deputize(&model).ask("/mcp__shop__remind \"Ann Lee\" very kind").success();
    assert_has(model.last().all_text(), "Remind Ann Lee, in a very kind tone");
    project.deputize(&model).ask("@shop:doc://terms, in short?").success();
    assert_has(model.last().all_text(), "[doc://terms]\nPay within a month");
    for (typed, said) in [
        ("/mcp__shop__remind", "give it its `who`"),
        ("/mcp__shop__x", "it has: mcp__shop__remind"),
    ] {
        assert_has(project.run(&model, &["-p", typed]).exits(1).stderr, said);
    }
    assert_eq!(model.requests().len(), 2);
}
