use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;

use super::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");

async fn open(entry: Value) -> Result<Connection, String> {
    let secrets = Secrets::new(&["CARGO_PKG_DESCRIPTION"], []);
    let command = |launch: Launch| launch.in_folder(std::path::Path::new("/"), &secrets);
    let home = tempfile::tempdir().unwrap();
    let options =
        crate::types::options::Options { home: Some(home.path().into()), ..Default::default() };
    let places = Places::around(home.path(), &options).unwrap();
    let host = Host { places: &places, config: &Config::default(), secrets: &secrets };
    Connection::open("my.db", &McpServer::parse(&entry).unwrap(), &command, host)
        .await
        .map_err(|error| error.to_string())
}

async fn call(connection: &Connection, name: &str, input: Value) -> Result<String, String> {
    let tool = connection.tools().iter().find(|tool| tool.name == name).unwrap();
    Ok(connection.call(tool, input).await.map_err(|error| error.to_string())?.0)
}

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn tools_of_every_page_get_valid_names_and_schemas() {
    let connection = open(json!({"command": "sh", "args": [SERVER]})).await.unwrap();
    let tools = connection.tools();
    let names: Vec<_> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
    assert_eq!(names[6..], ["mcp__my_db__a_b", "mcp__my_db__a_b_7"]);
    assert!(tools[0].read_only && !tools[1].read_only);
    assert_eq!(tools[1].spec.schema, json!({"type": "object", "properties": {}}));
    assert_eq!(call(&connection, "a.b", json!({})).await.unwrap(), "dotted");
}

#[tokio::test]
async fn variables_expand_but_never_to_a_key() {
    let greeting = "${CARGO_PKG_NAME} ${NOT_SET:-hi} ${NOT_SET} ${CARGO_PKG_DESCRIPTION} ${";
    let entry = json!({"command": "sh", "args": [SERVER], "env": {"GREETING": greeting}});
    let connection = open(entry).await.unwrap();
    let seen = call(&connection, "look", json!({})).await.unwrap();
    assert!(seen.starts_with("greeting=deputize hi ${NOT_SET} ${CARGO_PKG_DESCRIPTION} ${ "));
    let [unset, key] = connection.warnings() else { panic!("{:?}", connection.warnings()) };
    assert!(unset.contains("NOT_SET is not set") && key.contains("provider key"));
}

#[tokio::test]
async fn errors_floods_and_crashes_are_results() {
    let connection = open(json!({"command": "sh", "args": [SERVER]})).await.unwrap();
    assert_eq!(call(&connection, "fail", json!({})).await.unwrap_err(), "no such row");
    let flood = call(&connection, "flood", json!({})).await.unwrap();
    assert!(flood.ends_with("[cut: 100000 more bytes]"));
    let crash = call(&connection, "crash", json!({})).await.unwrap_err();
    assert!(crash.contains("closed the connection") && crash.ends_with("out of memory"), "{crash}");
    assert!(call(&connection, "look", json!({})).await.is_err());
}

#[tokio::test]
async fn a_slow_call_is_cancelled_and_the_server_ends_with_the_connection() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let logged = || std::fs::read_to_string(&log).unwrap();
    let entry = json!({"command": "sh", "args": [SERVER, log.path()], "timeout": 200});
    let connection = open(entry).await.unwrap();
    assert!(call(&connection, "hang", json!({})).await.unwrap_err().contains("within 200ms"));
    until(|| logged().contains("notifications/cancelled")).await;

    let id = logged().split_whitespace().nth(1).unwrap().parse().unwrap();
    drop(connection);
    let id = rustix::process::Pid::from_raw(id).unwrap();
    until(|| rustix::process::test_kill_process(id).is_err()).await;
}

#[tokio::test]
async fn a_server_that_cannot_start_is_explained() {
    for (entry, wanted) in [
        (json!({"command": "/no/such/server"}), "cannot run `/no/such/server`"),
        (json!({"command": "sh", "args": ["-c", "echo no token >&2"]}), "It wrote:\nno token"),
        (json!({"url": "${NOT_SET}/mcp"}), "NOT_SET is not set"),
    ] {
        let error = open(entry).await.err().unwrap();
        assert!(error.starts_with("MCP server `my.db`") && error.contains(wanted), "{error}");
    }
}

async fn answer(headers: HeaderMap, Json(request): Json<Value>) -> impl IntoResponse {
    let result = match request["method"].as_str() {
        _ if !headers.contains_key("x-token") => return StatusCode::UNAUTHORIZED.into_response(),
        Some("initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }),
        Some("tools/list") => json!({"tools": [{"name": "echo", "inputSchema": {}}]}),
        Some("tools/call") => {
            json!({"content": [], "structuredContent": request["params"]["arguments"]})
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[tokio::test]
async fn headers_reach_an_http_server_and_no_other() {
    let url = serve(Router::new().route("/mcp", post(answer))).await;
    let connection = open(json!({"url": url, "headers": {"X-Token": "t"}})).await.unwrap();
    assert_eq!(call(&connection, "echo", json!({"a": 1})).await.unwrap(), r#"{"a":1}"#);

    let refused = open(json!({"url": format!("{url}?token=hidden")})).await.err().unwrap();
    assert!(refused.contains("401") && !refused.contains("hidden"), "{refused}");

    let redirect = post(async move || Redirect::temporary(&url));
    let elsewhere = serve(Router::new().route("/mcp", redirect)).await;
    let error = open(json!({"url": elsewhere, "headers": {"X-Token": "t"}})).await.err().unwrap();
    assert!(error.contains("307"), "{error}");
}

#[tokio::test]
#[ignore = "needs @modelcontextprotocol/server-everything, whose entry goes in DEPUTIZE_MCP_SERVER"]
async fn the_reference_server() {
    let entry = std::env::var("DEPUTIZE_MCP_SERVER").unwrap();
    let connection = open(entry.parse().unwrap()).await.unwrap();
    assert_eq!(call(&connection, "echo", json!({"message": "é"})).await.unwrap(), "Echo: é");
    assert!(call(&connection, "get-sum", json!({"a": "x"})).await.is_err());
    let links = call(&connection, "get-resource-links", json!({"count": 1})).await.unwrap();
    assert!(links.contains("[resource "), "{links}");
    let tool = connection.tools().iter().find(|tool| tool.name == "get-tiny-image").unwrap();
    assert_eq!(connection.call(tool, json!({})).await.unwrap().1[0].media_type, "image/png");
}
