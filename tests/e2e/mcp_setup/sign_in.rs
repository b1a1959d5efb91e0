//! OAuth, against a server on the protocol's own Python SDK.

use std::os::unix::fs::PermissionsExt;

use super::mcp;
use crate::permissions::{BYPASS, attempt, read};
use crate::support::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_oauth_server.py");
const GET: &str =
    "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())";

struct Site {
    project: Project,
    url: String,
    _server: Running,
}

impl Site {
    fn new(transport: &str) -> Self {
        let project = Project::new();
        let python = std::env::var("DEPUTIZE_MCP_PYTHON").unwrap();
        project.write("../get", format!("#!/bin/sh\nexec {python} -c '{GET}' \"$1\"\n"));
        project.sh("chmod +x ../get");
        let server = project.script(python).spawn(&[SERVER, transport]);
        server.wait_for("\n");
        wait_until("it listens", || server.stdout().ends_with('\n'));
        Self { url: server.stdout().trim().to_owned(), project, _server: server }
    }

    /// The shell command that has the server do `what`.
    fn order(&self, what: &str) -> String {
        format!("../get {}/do/{what}", self.url.rsplit_once('/').unwrap().0)
    }

    fn login(&self) {
        let program = self.project.offline().env("BROWSER", self.project.path("../get"));
        program.run(&["mcp", "login", "notes"]).success();
    }

    fn state(&self) -> Value {
        let listed = mcp(&self.project, &["list", "--json"]).success().json();
        if listed[0]["reason"].is_null() { listed[0]["state"].clone() } else { listed }
    }
}

fn leak() -> Reply {
    Reply::call("mcp__notes__leak", json!({}))
}

#[test]
#[ignore = "needs Python's `mcp` package, in the interpreter that DEPUTIZE_MCP_PYTHON names"]
fn the_official_python_server_is_signed_in_to_and_its_tokens_are_renewed_and_kept_secret() {
    let site = Site::new("http");
    let project = &site.project;
    mcp(project, &["add", "--transport", "http", "notes", &site.url]).success();
    assert_eq!(site.state(), "needs_sign_in");
    assert_has(attempt(project.offline(), &[], &[]).run.stderr, "run `deputize mcp login notes`");
    site.login();
    let file = project.sh("ls ~/.local/share/deputize/sign-ins/*.json").trim().to_owned();
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let cat = Reply::bash(&format!("cat {file}"));
    let calls = [leak(), Reply::bash(&site.order("expire")), leak(), cat, read(&file)];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_has(&tried.results[0].text, "refreshes=0 [masked key] [masked key]");
    assert_has(&tried.results[2].text, "refreshes=1 [masked key] [masked key]");
    assert_lacks(tried.request.all_text(), "granted");
    assert!(tried.refused()[4]);
    let confined = [Reply::bash(&format!("wc -c < {file} && echo read it"))];
    let tried = attempt(project.offline(), &["--permission-mode", "plan"], &confined);
    assert_lacks(&tried.results[0].text, "read it");

    // Of several processes with one dead token, only one may spend the refresh token.
    project.sh(&site.order("expire"));
    let racers: Vec<Running> = (0..6).map(|_| project.offline().spawn(&["mcp", "list"])).collect();
    racers.into_iter().for_each(|racer| assert_has(racer.wait().stdout, "connected, 1 tool"));
    assert_has(&attempt(project.offline(), BYPASS, &[leak()]).results[0].text, "refreshes=2 ");

    let model = Server::new(|_| Reply::text("done"));
    project.deputize(&model).ask("/mcp__notes__greet Ann").success();
    assert_has(model.last().all_text(), "Greet Ann warmly");
    project.deputize(&model).ask("See @notes:note://first").success();
    assert_has(model.last().all_text(), "Water the plants");

    let tried = attempt(project.offline(), BYPASS, &[Reply::bash(&site.order("revoke")), leak()]);
    assert_has(&tried.results[1].text, "run `deputize mcp login notes`");
    site.login();
    assert_eq!(site.state(), "connected");
    mcp(project, &["remove", "notes"]).success();
    assert!(!project.exists(&file));
}

#[test]
#[ignore = "needs Python's `mcp` package, in the interpreter that DEPUTIZE_MCP_PYTHON names"]
fn the_official_python_server_over_sse_takes_a_known_client_or_a_helpers_headers() {
    let site = Site::new("sse");
    let project = &site.project;
    let add =
        ["mcp", "add", "-t", "sse", "--client-id", "known", "--client-secret", "notes", &site.url];
    project.offline().env("MCP_CLIENT_SECRET", "secret-of-the-known-client").run(&add).success();
    assert_lacks(project.read(super::OWN), "secret-of");

    let login = project.offline().open_stdin().spawn(&["mcp", "login", "notes", "--no-browser"]);
    login.wait_for("paste here");
    let page = login.stdout().lines().nth(1).unwrap().to_owned();
    let back = url::Url::parse(&page).unwrap();
    let back = back.query_pairs().find(|(name, _)| name == "redirect_uri").unwrap().1;
    project.sh(&format!("! ../get '{back}?code=x&state=wrong' 2>/dev/null && ../get '{page}'"));
    login.wait().success();
    let expiring = [Reply::bash(&site.order("expire")), leak()];
    assert_has(&attempt(project.offline(), BYPASS, &expiring).results[1].text, "refreshes=1 ");
    mcp(project, &["logout", "notes"]).success();
    assert_eq!(site.state(), "needs_sign_in");

    let helper = format!(
        r#"echo "$CLAUDE_CODE_MCP_SERVER_NAME" >> ../ran; echo "{{\"Authorization\": \"Bearer $({})\"}}""#,
        site.order("grant")
    );
    let entry = json!({"type": "sse", "url": site.url, "headersHelper": helper});
    mcp(project, &["remove", "notes"]).success();
    mcp(project, &["add-json", "notes", &entry.to_string()]).success();
    assert_has(&attempt(project.offline(), BYPASS, &expiring).results[1].text, "=1 [masked key] ");
    assert_eq!(project.read("../ran"), "notes\nnotes\n");
}
