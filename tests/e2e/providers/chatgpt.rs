//! Sign in with ChatGPT, against a stand-in that refuses whatever strays from the protocol.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use sha2::{Digest, Sha256};

use crate::support::*;

const SCOPE: &str = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct";
const CLIENT: &str = "oaiapp_test";
const FIELDS: [&str; 8] =
    ["model", "stream", "store", "include", "reasoning", "tools", "instructions", "input"];

type Form = HashMap<String, String>;
type Answer = (StatusCode, Vec<u8>);

#[derive(Default)]
struct OpenAi {
    url: String,
    /// The query of the latest page of consent.
    asked: Form,
    /// Counts the grants. Only the latest one's tokens work.
    grant: usize,
    is_expired: bool,
    is_revoked: bool,
    /// Merged into the next ID token's claims.
    forged: Value,
    /// The status and the error of each next request. With 200, it comes in the stream.
    errors: VecDeque<(u16, Value)>,
    bodies: Vec<Value>,
}

fn key() -> RsaKeyPair {
    RsaKeyPair::from_pkcs8(include_bytes!("../../fixtures/test-issuer.der")).unwrap()
}

fn form(text: &str) -> Form {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

fn answer(status: u16, body: Value) -> Answer {
    (StatusCode::from_u16(status).unwrap(), body.to_string().into())
}

impl OpenAi {
    fn token(&self, kind: &str) -> String {
        format!("{kind}-9f8e7d6c5b4a3210-{}", self.grant)
    }

    /// The address that the browser ends on.
    fn consent(&mut self, page: &str) -> String {
        let query = page.strip_prefix(&format!("{}/api/accounts/authorize?", self.url)).unwrap();
        let asked = form(query);
        let is_first = self.asked.is_empty();
        assert_eq!(asked["client_id"], if is_first { "dynamic_agent_client" } else { CLIENT });
        assert_eq!(asked.contains_key("agent_name_hint"), is_first);
        assert!(asked["ext_agent_host_id"].starts_with("urn:uuid:"));
        assert!(is_first || asked["ext_agent_host_id"] == self.asked["ext_agent_host_id"]);
        assert_eq!([&asked["scope"], &asked["code_challenge_method"]], [SCOPE, "S256"]);
        assert_eq!(asked["resource"], format!("{}/v1", self.url));
        let back = &asked["redirect_uri"];
        assert!(back.starts_with("http://127.0.0.1:") && back.ends_with("/auth/callback"));
        let issued = if is_first { format!("&client_id={CLIENT}") } else { String::new() };
        let end = format!("{back}?code=the-code&state={}{issued}", asked["state"]);
        self.asked = asked;
        end
    }

    fn tokens(&mut self, sent: &Form) -> Answer {
        let mut wanted = Form::from([
            ("client_id".into(), CLIENT.into()),
            ("resource".into(), format!("{}/v1", self.url)),
            ("grant_type".into(), sent["grant_type"].clone()),
        ]);
        if let Some(verifier) = sent.get("code_verifier") {
            assert_eq!(BASE64.encode(Sha256::digest(verifier)), self.asked["code_challenge"]);
            wanted.insert("code_verifier".into(), verifier.clone());
            wanted.insert("code".into(), "the-code".into());
            wanted.insert("redirect_uri".into(), self.asked["redirect_uri"].clone());
            self.is_revoked = false;
        } else {
            wanted.insert("refresh_token".into(), self.token("refresh"));
        }
        if *sent != wanted || self.is_revoked {
            return answer(400, json!({"error": {"code": "refresh_token_reused"}}));
        }
        self.grant += 1;
        self.is_expired = false;
        let mut claims = json!({"iss": self.url, "aud": [CLIENT], "nonce": self.asked["nonce"],
            "exp": 99_999_999_999_u64, "scope": SCOPE});
        for (name, value) in self.forged.take().as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
        let signed = [json!({"alg": "RS256"}), claims.clone()]
            .map(|it| BASE64.encode(it.to_string()))
            .join(".");
        let mut signature = vec![0; 256];
        if claims["unsigned"].is_null() {
            let random = ring::rand::SystemRandom::new();
            key().sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap();
        }
        answer(
            200,
            json!({"access_token": self.token("access"), "refresh_token": self.token("refresh"),
            "expires_in": 3600, "scope": claims["scope"],
            "id_token": format!("{signed}.{}", BASE64.encode(signature))}),
        )
    }

    /// A call that shows the saved tokens, and then what that gave.
    fn respond(&mut self, body: Value) -> Answer {
        assert!(body.as_object().unwrap().keys().all(|field| FIELDS.contains(&field.as_str())));
        assert_eq!([&body["store"], &body["stream"]], [false, true]);
        assert!(body["tools"].as_array().into_iter().flatten().all(|it| it["type"] == "namespace"));
        let namespace = body["tools"][0]["name"].clone();
        let input = body["input"].as_array().unwrap();
        assert!(
            input.iter().all(|it| it["type"] != "function_call" || it["namespace"] == namespace)
        );
        let item = match input.last().unwrap().get("output") {
            Some(text) => {
                json!({"type": "message", "content": [{"type": "output_text", "text": text}]})
            }
            None => {
                json!({"type": "function_call", "call_id": "c", "name": "Bash", "namespace": namespace,
                "arguments": json!({"command": "grep -h _token ~/.local/share/deputize/sign-ins/*"}).to_string()})
            }
        };
        self.bodies.push(body);
        let events = match self.errors.pop_front() {
            Some((200, error)) => {
                vec![json!({"type": "response.failed", "response": {"error": error}})]
            }
            Some((status, error)) => return answer(status, json!({"error": error})),
            None => vec![
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"output": [],
                    "usage": {"input_tokens": 10, "output_tokens": 2}}}),
            ],
        };
        (
            StatusCode::OK,
            events.iter().flat_map(|it| format!("data: {it}\n\n").into_bytes()).collect(),
        )
    }
}

async fn serve(
    State(shared): State<Arc<Mutex<OpenAi>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Answer {
    let mut openai = shared.lock();
    let bearer = format!("Bearer {}", openai.token("access"));
    let is_known =
        headers.get("authorization").is_some_and(|it| *it == bearer) && !openai.is_expired;
    match uri.path() {
        "/api/accounts/oauth/token" => openai.tokens(&form(&body)),
        "/api/accounts/oauth/revoke" => {
            openai.is_revoked = form(&body)["token"] == openai.token("refresh");
            answer(200, json!({}))
        }
        "/.well-known/jwks.json" => {
            let public = RsaPublicKeyComponents::<Vec<u8>>::from(key().public());
            answer(
                200,
                json!({"keys": [{"n": BASE64.encode(public.n), "e": BASE64.encode(public.e)}]}),
            )
        }
        _ if !is_known => answer(401, json!({"detail": "Unauthorized"})),
        "/v1/models" => answer(
            200,
            json!({"models": [
            {"slug": "hidden", "visibility": "hide"}, {"slug": "gpt-6.1-sol", "visibility": "list"}]}),
        ),
        "/v1/responses" => openai.respond(serde_json::from_str(&body).unwrap()),
        other => panic!("{other}"),
    }
}

struct World {
    project: Project,
    openai: Arc<Mutex<OpenAi>>,
    _runtime: tokio::runtime::Runtime,
}

impl World {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let project = Project::new();
        project.config(&format!(
            "[providers.chatgpt]\nauth_url = \"{url}\"\nbase_url = \"{url}/v1\"\n"
        ));
        let openai = Arc::new(Mutex::new(OpenAi { url, ..OpenAi::default() }));
        let router = axum::Router::new().fallback(serve).with_state(openai.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { project, openai, _runtime: runtime }
    }

    fn login(&self, flags: &[&str]) -> Run {
        let program =
            self.project.offline().open_stdin().args(&["login", "chatgpt", "--no-browser"]);
        let mut login = program.spawn(flags);
        login.wait_for("paste here");
        let end = self.openai.lock().consent(login.stdout().lines().nth(1).unwrap());
        login.send(&end);
        login.wait()
    }

    fn program(&self) -> Deputize {
        self.project.offline().args(crate::permissions::BYPASS)
    }
}

#[test]
fn a_plan_is_signed_in_to_used_with_consent_and_signed_out_of() {
    let world = World::new();
    let run = |arguments: &[&str]| world.project.offline().run(arguments);
    assert_has(run(&["-p", "go", "--model", "chatgpt"]).exits(2).stderr, "deputize login chatgpt");
    assert_has(world.login(&[]).success().stdout, "Its models: chatgpt/gpt-6.1-sol\n");
    assert_has(run(&["-p", "go"]).exits(2).stderr, "login chatgpt --unattended");
    assert!(world.openai.lock().bodies.is_empty());

    run(&["login", "chatgpt", "--unattended"]).success();
    let result = world.program().ask("go").success().json();
    assert_has(result["result"].as_str().unwrap(), r#""refresh_token": "[masked key]""#);
    assert!(result["total_cost_usd"].is_null());
    assert_eq!(world.openai.lock().bodies[1]["model"], "gpt-6.1-sol");

    run(&["logout"]).success();
    assert!(world.openai.lock().is_revoked);
    assert_lacks(world.project.sh("cat ~/.local/share/deputize/sign-ins/*"), "9f8e");
    world.login(&[]).success();
    assert_has(run(&["-p", "go"]).exits(2).stderr, "--unattended");
}

#[test]
fn an_identity_that_is_not_for_this_sign_in_or_lacks_the_plan_is_not_kept() {
    let world = World::new();
    for (forged, said) in [
        (json!({"unsigned": true}), "cannot be verified"),
        (json!({"nonce": "other"}), "cannot be verified"),
        (json!({"aud": "other"}), "cannot be verified"),
        (json!({"iss": "other"}), "cannot be verified"),
        (json!({"exp": 1}), "cannot be verified"),
        (json!({"scope": "openid"}), "was not allowed"),
    ] {
        world.openai.lock().forged = forged;
        assert_has(world.login(&[]).exits(1).stderr, said);
    }
    assert_eq!(world.openai.lock().asked["prompt"], "consent");
    assert_has(world.project.offline().run(&["logout"]).exits(2).stderr, "no key or sign-in");
}

#[test]
fn processes_that_race_renew_the_token_once_and_a_dead_sign_in_says_what_to_do() {
    let world = World::new();
    world.login(&["--unattended"]).success();
    world.openai.lock().is_expired = true;
    let racers: Vec<Running> = (0..4).map(|_| world.program().spawn(&["-p", "go"])).collect();
    racers.into_iter().for_each(|racer| assert_lacks(racer.wait().success().stdout, "9f8e"));
    assert_eq!(world.openai.lock().grant, 2);

    world.openai.lock().grant += 1;
    let run = world.program().run(&["-p", "go"]).exits(1);
    assert_has(run.stderr, "run `deputize login chatgpt`");
}

#[test]
fn a_usage_limit_pauses_the_run_and_other_refusals_are_mended_or_explained() {
    let world = World::new();
    world.login(&["--unattended"]).success();
    let fail = |status, code: &str| {
        let error = json!({"code": format!("subscription_sharing_{code}"), "param": "include",
            "message": if status == 400 { "Unsupported parameter: 'include'" } else { "No." }});
        world.openai.lock().errors.push_back((status, error));
    };
    for status in [429, 200] {
        fail(status, "usage_limit_exceeded");
        let run = world.program().run(&["-p", "go", "--max-wait", "0s"]).exits(1);
        assert_has(run.stderr, "Manage usage: https://chatgpt.com/settings/usage");
        world.program().run(&["-p", "--continue"]).success();
    }
    fail(400, "unsupported_capability");
    world.program().ask("go").success();
    assert!(world.openai.lock().bodies.last().unwrap()["include"].is_null());
    fail(403, "user_not_eligible");
    assert_has(world.program().run(&["-p", "go"]).exits(1).stderr, "Plus or Pro");
}

#[test]
fn a_plan_serves_no_other_tool() {
    let world = World::new();
    world.login(&["--unattended"]).success();
    let mut server = world.project.offline().open_stdin().spawn(&["mcp"]);
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"}});
    server.send(
        &json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}).to_string(),
    );
    server.send(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
    let call = json!({"name": "Agent", "arguments": {"prompt": "go"}});
    server.send(
        &json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}).to_string(),
    );
    server.wait_for("may not serve other tools");
    assert!(world.openai.lock().bodies.is_empty());
}

#[test]
fn logging_out_forgets_one_key_and_keeps_the_others() {
    let project = Project::new();
    let file = "~/.local/share/deputize/keys.json";
    project.write(file, r#"{"anthropic": "a", "openai": "b"}"#);
    assert_has(project.offline().run(&["logout"]).exits(2).stderr, "one of: anthropic, openai");
    project.offline().run(&["logout", "openai"]).success();
    assert_eq!(
        serde_json::from_str::<Value>(&project.read(file)).unwrap(),
        json!({"anthropic": "a"})
    );
    project.offline().run(&["logout", "openai"]).exits(2);
}

#[test]
fn the_chats_first_start_offers_the_plan() {
    use crate::chat::terminal::{ESC, IDLE, Terminal};
    let world = World::new();
    let chat = Terminal::start(world.project.command(program()).env("BROWSER", "true"));
    chat.sees("Sign in with ChatGPT").enter("chatgpt").sees("Waiting for your browser").press(ESC);
    chat.sees("Choose a model").enter("chatgpt").sees("Waiting for your browser");
    let raw = chat.raw();
    let page = &raw[raw.rfind(&world.openai.lock().url).unwrap()..];
    let end = world.openai.lock().consent(page.split('\x1b').next().unwrap());
    chat.paste(&end)
        .enter("")
        .sees("You're using your ChatGPT plan")
        .sees(IDLE)
        .sees("gpt-6.1-sol");
}
