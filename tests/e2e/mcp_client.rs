//! Agents that use MCP servers.

use rustix::process::{Pid, test_kill_process};

use crate::permissions::{BYPASS, attempt, delegating};
use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");

/// The entry of a server that logs to `NAME.log`, beside the project.
fn server(name: &str) -> Value {
    json!({"command": "sh", "args": [SCRIPT, format!("../{name}.log")], "env": {"GREETING": name}})
}

fn servers(entry: Value) -> String {
    json!({"mcpServers": {"db": entry}}).to_string()
}

fn call(tool: &str) -> Reply {
    Reply::call(&format!("mcp__db__{tool}"), json!({}))
}

/// The processes that the server of this name has had.
fn processes(project: &Project, name: &str) -> Vec<Pid> {
    let log = std::fs::read_to_string(project.path(format!("../{name}.log"))).unwrap_or_default();
    log.lines().filter_map(|line| Pid::from_raw(line.strip_prefix("pid ")?.parse().ok()?)).collect()
}

/// Whether it has ended, even if nobody has collected it yet.
fn has_ended(id: Pid) -> bool {
    let state = std::fs::read_to_string(format!("/proc/{}/stat", id.as_raw_pid()));
    test_kill_process(id).is_err() || state.is_ok_and(|state| state.contains(") Z "))
}

#[test]
fn a_servers_tools_ask_unless_a_rule_allows_them() {
    let project = Project::new();
    let program = || project.offline().args(&["--mcp-config", &servers(server("db"))]);
    let calls = ["look", "change", "fail"].map(call);
    assert_eq!(attempt(program(), &[], &calls).refused(), [true; 3]);

    let flags = ["--allowedTools", "mcp__db", "--disallowedTools", "mcp__db__change"];
    let tried = attempt(program(), &flags, &calls);
    assert_eq!(tried.refused(), [false, true, false]);
    assert!(tried.results[2].is_error && tried.results[2].text == "no such row");
    wait_until("the servers end", || processes(&project, "db").into_iter().all(has_ended));
}

#[test]
fn the_nearest_entry_of_a_name_wins() {
    let project = Project::new();
    let greeting = || attempt(project.offline().args(BYPASS), &["--trust"], &[call("look")]);
    project.write("~/.claude.json", servers(server("user")));
    assert_has(&greeting().results[0].text, "greeting=user ");
    project.write(".mcp.json", format!("\u{feff}{}\r\n", servers(server("project"))));
    assert_has(&greeting().results[0].text, "greeting=project ");
    let local = json!({project.root.to_str().unwrap(): {"mcpServers": {"db": server("local")}}});
    project.write("~/.claude.json", json!({"projects": local}).to_string());
    assert_has(&greeting().results[0].text, "greeting=local ");
}

#[test]
fn a_server_named_by_an_agent_is_shared_and_one_that_nobody_can_use_is_not_started() {
    let project = Project::new();
    let both = json!({"mcpServers": {"db": server("db"), "idle": server("idle")}});
    project.write("~/.claude.json", both.to_string());
    project.user_agent("lead", "---\ndescription: Leads\ntools: Agent, mcp__db__look\n---\nGo.");
    project.user_agent("clerk", "---\ndescription: Files\ntools: Read\nmcpServers: [db]\n---\nGo.");
    let model = delegating("clerk", &[call("change")]);
    let run = project.deputize(&model).args(BYPASS).args(&["--agent", "lead"]).ask("go").success();
    assert_eq!(model.asked("the brief")[1].result().text, "changed");
    assert_eq!(run.receipt("clerk")["files_changed_complete"], false);
    assert_eq!(["db", "idle"].map(|name| processes(&project, name).len()), [1, 0]);
}

#[test]
fn an_inline_server_is_private_and_ends_with_its_agent() {
    let (project, gate) = (Project::new(), Gate::default());
    let list = json!([{"db": server("db")}]);
    project.user_agent("clerk", &format!("---\ndescription: Files\nmcpServers: {list}\n---\nGo."));
    let held = gate.clone();
    let model = Server::new(move |request| match (request.asks("the brief"), request.turn) {
        (true, 0) => call("look"),
        (true, _) => Reply::text(&request.result().text),
        (false, 0) => Reply::delegate("clerk", "the brief"),
        _ => Reply::text("done").after(&held),
    });
    let running = project.deputize(&model).args(BYPASS).spawn(&["-p", "go"]);
    model.wait_for(|requests| requests.len() == 4);
    assert_has(&model.last().result().text, "greeting=db ");
    assert!(!model.last().has_tool("mcp__db__look"));
    wait_until("the server ends", || has_ended(processes(&project, "db")[0]));
    gate.open();
    running.wait().success();
}

#[test]
fn a_read_only_agent_gets_only_tools_that_are_marked_so_or_that_it_names() {
    for (tools, changes) in [("", false), ("tools: mcp__*", false), ("tools: mcp__db", true)] {
        let project = Project::new();
        project.write("~/.claude.json", servers(server("db")));
        let fields = format!("description: Audits\ndisallowedTools: Edit, Write\n{tools}");
        project.user_agent("auditor", &format!("---\n{fields}\n---\nGo."));
        let program = project.offline().args(BYPASS);
        let tried = attempt(program, &["--agent", "auditor"], &["look", "change"].map(call));
        assert_eq!(tried.refused(), [false, !changes], "{tools}");
    }
}

#[test]
fn a_key_never_reaches_a_server() {
    let (project, mut entry) = (Project::new(), server("db"));
    entry["env"]["GREETING"] = json!("${ANTHROPIC_API_KEY} ${A_COPY} ${PLAIN}");
    project.write("~/.claude.json", servers(entry));
    let program = project.offline().env("A_COPY", KEY).env("PLAIN", "kept");
    let tried = attempt(program, BYPASS, &[call("look")]);
    assert_has(&tried.results[0].text, "greeting=${ANTHROPIC_API_KEY} ${A_COPY} kept key= ");
    assert_has(tried.run.stderr, "ANTHROPIC_API_KEY holds a provider key");
}

#[test]
fn a_broken_server_is_named_and_the_others_work() {
    let broken = json!({"command": "sh", "args": ["-c", "echo no licence >&2"]});
    let old = json!({"type": "ws", "url": "ws://127.0.0.1/"});
    let all = json!({"mcpServers": {"db": server("db"), "broken": broken, "old": old}});
    let project = Project::new();
    let tried = attempt(
        project.write("~/.claude.json", all.to_string()).offline(),
        BYPASS,
        &[call("change")],
    );
    assert_eq!(tried.results[0].text, "changed");
    for warning in ["warning: MCP server `broken` did not start", "no licence", "`ws` is not"] {
        assert_has(&tried.run.stderr, warning);
    }
}

#[test]
fn a_server_does_not_outlive_a_kill() {
    let (project, model) = (Project::new(), Server::script([call("hang")]));
    project.write("~/.claude.json", servers(server("db")));
    let running = project.deputize(&model).args(BYPASS).spawn(&["-p", "go"]);
    running.wait_for("mcp__db__hang");
    running.kill();
    wait_until("the server ends", || has_ended(processes(&project, "db")[0]));
}

#[test]
#[ignore = "needs Python's `mcp-server-time` package, in the interpreter that DEPUTIZE_MCP_PYTHON names"]
fn the_official_python_time_server() {
    let python = std::env::var("DEPUTIZE_MCP_PYTHON").unwrap();
    let entry =
        json!({"command": python, "args": ["-m", "mcp_server_time", "--local-timezone=UTC"]});
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    let flags = ["--mcp-config", &servers(entry), "--allowedTools", "mcp__db"];
    let tried =
        attempt(Project::new().offline(), &flags, &[Reply::call("mcp__db__convert_time", noon)]);
    assert_has(&tried.results[0].text, "T21:00:00+09:00");
}

#[test]
fn a_server_gets_arguments_of_the_types_in_its_schema_and_every_key() {
    let project = Project::new();
    let program = project.offline().args(&["--mcp-config", &servers(server("db"))]);
    attempt(program, BYPASS, &[Reply::call("mcp__db__look", json!({"rows": "5", "other": "6"}))]);
    assert_has(project.read("../db.log"), r#"{"rows":5,"other":"6"}"#);
}
