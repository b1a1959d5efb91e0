//! Tools that are fetched when they are needed.

use super::shop;
use crate::permissions::{BYPASS, attempt};
use crate::support::*;

fn search(query: &str) -> Reply {
    Reply::call("ToolSearch", json!({"query": query}))
}

fn through(tool: &str, input: Value) -> Reply {
    Reply::call("CallTool", json!({"name": format!("mcp__shop__{tool}"), "input": input}))
}

#[test]
fn hundreds_of_tools_cost_little_and_one_is_found_and_called_on_any_protocol_and_after_a_break() {
    for protocol in Protocol::ALL {
        let project = shop(450, "/");
        let model = Server::script([
            search("give the customer's money back"),
            Reply::text("found"),
            through("refund", json!({"invoice": "7"})),
            Reply::call("mcp__shop__report_449", json!({})),
            Reply::text("done"),
        ]);
        project.config(&model.provider("lab", protocol));
        let program = || project.offline().args(BYPASS).args(&["--model", "lab/m"]);
        program().ask("go").success();
        program().args(&["--continue"]).ask("go on").success();

        let requests = model.requests();
        let first = String::from_utf8_lossy(&requests[0].raw);
        assert!(first.len() < 20_000 && first.contains("mcp__shop__refund"), "{}", first.len());
        assert_lacks(&first, "invoice");
        assert_has(requests[1].result().text.lines().nth(1).unwrap(), r#""invoice""#);
        assert_eq!(requests[3].result().text, "refunded 7");
        assert_eq!(requests[4].result().text, "ran report_449");
        assert_eq!(requests[4].body["tools"], requests[0].body["tools"]);
    }
}

#[test]
fn rules_and_hooks_see_the_tool_behind_a_call_and_a_search_hides_what_is_denied() {
    let project = shop(450, "/");
    let hook = json!({"matcher": "mcp__shop__report_2", "hooks": [{"command": "exit 2"}]});
    project.write("~/.claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    let flags = [
        "--allowedTools",
        "CallTool,mcp__shop__report_1,mcp__shop__report_2",
        "--disallowedTools",
        "mcp__shop__refund",
    ];
    let mut calls =
        ["report_1", "report_2", "report_3", "refund"].map(|it| through(it, json!({}))).to_vec();
    calls.extend(["select:mcp__shop__refund,mcp__shop__report_5", "+refund gives"].map(search));
    let tried = attempt(project.offline(), &flags, &calls);
    assert_eq!(tried.refused(), [false, true, true, true, false, false]);
    assert_eq!(tried.run.json()["permission_denials"][1]["tool_name"], "mcp__shop__report_3");
    assert_eq!(tried.results[4].text.lines().count(), 2);
    assert_has(&tried.results[5].text, "No tool matches");
    assert_lacks(tried.request.body["tools"].to_string(), "refund");
}

#[test]
fn an_agents_list_bounds_what_it_can_fetch() {
    let project = shop(450, "/");
    project.user_agent("clerk", "---\ndescription: Files\ntools: mcp__shop__report_*\n---\nGo.");
    let calls = [through("report_1", json!({})), through("refund", json!({}))];
    let tried = attempt(project.offline().args(BYPASS), &["--agent", "clerk"], &calls);
    assert_eq!(tried.request.tools, ["ToolSearch", "CallTool"]);
    assert_eq!(tried.refused(), [false, true]);
}

#[test]
fn a_few_tools_are_given_whole_and_the_user_can_choose_either_way() {
    for (tools, setting, denied, is_whole) in [
        (3, "", "Edit", true),
        (3, "true", "Edit", false),
        (60, "", "Edit", false),
        (60, "false", "Edit", true),
        (60, "auto", "Edit", true),
        (60, "", "ToolSearch", true),
    ] {
        let project = shop(tools, "/");
        let program = project.offline().env("ENABLE_TOOL_SEARCH", setting);
        let request = attempt(program, &["--disallowedTools", denied], &[]).request;
        assert_eq!(request.has_tool("mcp__shop__refund"), is_whole, "{tools} {setting}");
        assert_eq!(request.has_tool("ToolSearch"), !is_whole, "{tools} {setting}");
    }
}

#[test]
fn a_server_that_has_not_answered_holds_up_no_request_and_its_tools_come_later() {
    let project = shop(2, "open");
    let gate = project.path("open");
    let model = Server::new(move |request| match request.turn {
        0 => {
            std::fs::write(&gate, "").unwrap();
            Reply::call("mcp__shop__report_1", json!({}))
        }
        1 => search("money"),
        _ => Reply::text("done"),
    });
    let program = || project.deputize(&model).env("MCP_CONNECT_TIMEOUT_MS", "").args(BYPASS);
    program().ask("go").success();
    let requests = model.requests();
    assert_has(requests[0].body["tools"].to_string(), "shop: (starting)");
    assert_eq!(requests[1].result().text, "ran report_1");
    assert_has(&requests[2].result().text, "mcp__shop__refund");
    assert_has(&requests[2].result().text, "Refund in cents.");

    // It is known to be slow now, so no time is spent on it, and its tools are known by name.
    project.sh("rm open");
    program().env("MCP_CONNECT_TIMEOUT_MS", "4000000").ask("go").success();
    assert_has(model.requests()[3].body["tools"].to_string(), "shop: mcp__shop__refund");
}

#[test]
fn a_call_to_a_server_that_never_starts_says_so() {
    let project = shop(2, "never");
    let program = project.offline().env("MCP_CONNECT_TIMEOUT_MS", "0").env("MCP_TIMEOUT", "200");
    let tried = attempt(program, BYPASS, &[Reply::call("mcp__shop__refund", json!({}))]);
    assert_has(&tried.results[0].text, "`shop` did not start: it did not answer");
    assert_has(tried.run.stderr, "`shop` did not start");
}

#[test]
fn a_servers_instructions_reach_once_an_agent_that_has_its_tools() {
    let project = shop(450, "/");
    let tried = attempt(project.offline(), &[], &[search("money")]);
    assert_has(&tried.request.system, "# From the MCP server shop\nRefund in cents.");
    assert_lacks(&tried.results[0].text, "cents");
    let tried = attempt(project.offline(), &["--disallowedTools", "mcp__shop__re*"], &[]);
    assert_lacks(&tried.request.system, "cents");
}

#[test]
fn a_search_goes_on_without_a_hung_server_and_says_how_to_wait_for_it() {
    let project = shop(450, "/");
    project.offline().run(&["mcp", "add", "hung", "--", "sleep", "600"]).success();
    let program = project.offline().env("MCP_CONNECT_TIMEOUT_MS", "0").env("MCP_TIMEOUT", "600000");
    let tried = attempt(program, &[], &[search("select:mcp__shop__refund"), search("money")]);
    assert_has(&tried.results[1].text, "mcp__shop__refund");
    assert_has(&tried.results[1].text, "A search for `mcp__hung__` waits for it.");
}
