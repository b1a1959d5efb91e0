//! Gateways and clouds: headers, keys that expire, proxies and private certificates.

use super::stub::{Stub, anthropic};
use super::{lab, read_a};
use crate::support::*;

#[test]
fn extra_headers_go_to_their_provider_and_nowhere_else() {
    let secret = "gw-5f1c9a77e2b04d83a6c1";
    let model = Server::script([Reply::bash("env; cat note"), Reply::text("done")]);
    let project = Project::new();
    project.config(
        "[providers.anthropic]\nheaders = { X-Gateway-Auth = 'Bearer ${PASS}', X-Team = 'red' }",
    );
    project.write("note", secret);
    let lines = "anthropic-workspace-id: wrk_1\r\n\nX-Team: blue";
    let program =
        project.deputize(&model).env("ANTHROPIC_CUSTOM_HEADERS", lines).env("PASS", secret);
    program.args(&["--allowedTools", "Bash"]).ask("go").success();

    let last = model.last();
    assert_eq!(last.header("anthropic-workspace-id"), Some("wrk_1"));
    assert_eq!(last.header("x-team"), Some("red"));
    assert_eq!(last.header("x-gateway-auth"), Some(&*format!("Bearer {secret}")));
    assert_has(&last.result().text, "[masked key]");
    assert_lacks(&last.result().text, secret);
    assert_lacks(&last.result().text, "wrk_1");

    assert_has(project.deputize(&model).ask("go").exits(2).stderr, "needs the variable PASS");
    let other = Server::script([Reply::text("done")]);
    lab(&other, Protocol::Anthropic, "")
        .offline()
        .env("ANTHROPIC_CUSTOM_HEADERS", lines)
        .ask("go")
        .success();
    assert_eq!(other.last().header("x-team"), None);
}

#[test]
fn a_key_command_runs_once_and_again_when_its_key_has_expired() {
    let command = "api_key_command = 'echo >> runs; echo token-$(grep -c ^ runs)-f00d'\n";
    let model = Server::new(|request| match (request.turn, request.header("authorization")) {
        (0 | 1, Some("Bearer token-1-f00d")) => read_a(),
        (2, Some("Bearer token-2-f00d")) => Reply::text("done"),
        (_, key) => Reply::error(401, &format!("expired: {key:?}")),
    });
    let project = lab(&model, Protocol::Chat, command);
    project.offline().ask("go").success();
    assert_eq!(project.read("~/runs").len(), 2);

    let run = project.offline().ask("go").exits(1);
    assert_has(&run.stderr, "its key command");
    assert_lacks(run.stdout + &run.stderr, "f00d");

    let failing =
        lab(&model, Protocol::Chat, "api_key_command = 'echo please sign in >&2; exit 1'");
    assert_has(failing.offline().ask("go").exits(1).stderr, "please sign in");
}

#[test]
fn claude_codes_key_helper_is_used_but_a_projects_waits_for_trust() {
    let model = Server::script([Reply::text("done")]);
    let project = Project::new();
    let helper = json!({"apiKeyHelper": "echo sk-ant-helped"}).to_string();
    let run = || project.offline().env("ANTHROPIC_BASE_URL", &model.url).ask("go");
    project.write(".claude/settings.json", &helper);
    run().exits(2);
    project.write("~/.claude/settings.json", &helper);
    run().success();
    assert_eq!(model.last().header("x-api-key"), Some("sk-ant-helped"));
}

#[test]
fn claude_on_vertex_has_the_model_in_the_address() {
    let vertex = Stub::new(|_| (200, anthropic("hi", "end_turn")));
    let base = "/v1/projects/p/locations/global/publishers/anthropic";
    let project = Project::new();
    project.config(&format!(
        "model = 'vertex/claude-haiku-4-5@20251001'\n[providers.vertex]\nprotocol = 'anthropic'\n\
         base_url = '{}{base}'\napi_key_command = 'echo token'",
        vertex.url
    ));
    assert_eq!(project.offline().ask("go").success().json()["result"], "hi");
    let request = &vertex.at("")[0];
    assert_eq!(request.path, format!("{base}/models/claude-haiku-4-5@20251001:streamRawPredict"));
    assert_eq!(request.headers["authorization"], "Bearer token");
    assert_eq!(request.body["anthropic_version"], "vertex-2023-10-16");
    assert_eq!(request.body.get("model"), None);
    assert_eq!(request.body["max_tokens"], 32_000);
}

#[test]
fn a_providers_proxy_carries_its_requests() {
    let proxy = Stub::new(|_| (200, anthropic("by proxy", "end_turn")));
    let model = Server::script([]);
    let project = lab(&model, Protocol::Anthropic, &format!("proxy = '{}'", proxy.url));
    assert_eq!(project.offline().ask("go").success().json()["result"], "by proxy");
    assert_eq!(proxy.at("")[0].path, format!("{}/v1/messages", model.url));
}

#[test]
fn a_private_certificate_is_trusted_only_when_it_is_named() {
    const SERVER: &str = "
import http.server, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.send_response(200)
        self.send_header('content-length', str(len(sys.argv[1])))
        self.end_headers()
        self.wfile.write(sys.argv[1].encode())
server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('own.pem', 'own.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, 'ready', flush=True)
server.serve_forever()";
    let project = Project::new();
    project.sh("new='openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
        $new -subj /CN=company -keyout ca.key -out ca.pem &&
        $new -subj /CN=gateway -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let server = project.script("python3").spawn(&["-c", SERVER, &anthropic("hi", "end_turn")]);
    server.wait_for("ready");
    let port = server.stdout().split(' ').next().unwrap().to_owned();
    let config = format!(
        "model = 'lab/m'\n[providers.lab]\nprotocol = 'anthropic'\nbase_url = 'https://127.0.0.1:{port}'\n"
    );

    assert_has(project.config(&config).offline().ask("go").exits(1).stderr, "`ca_file`");
    project.offline().env("NODE_EXTRA_CA_CERTS", "ca.pem").ask("go").success();
    let named = format!("{config}ca_file = '{}'", project.path("ca.pem").display());
    project.config(&named).offline().ask("go").success();
    server.kill();
}

#[test]
fn login_knows_a_new_gemini_key() {
    let (project, model) = (Project::new(), Server::script([]));
    project.config(&format!("providers.gemini.base_url = '{}/v1'", model.url));
    assert_has(
        project.offline().stdin("AQ.Ab8key\n").run(&["login"]).success().stdout,
        "works for gemini",
    );
}
