//! What every sign-in shares: the browser's way back, and tokens that are kept fresh.
//! `chatgpt` is the sign-in to a plan; that to an MCP server is in `mcp/login.rs`.

pub mod chatgpt;
mod redirect;

use std::time::{Duration, SystemTime};

pub use redirect::Redirect;
use serde_json::Value;

use crate::config::{SignIn, SignInFile};
use crate::types::error::Error;
use crate::util::disk::blocking;
use crate::util::http::{client_in, root_cause};
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

const TIMEOUT: Duration = Duration::from_secs(30);
/// What servers answer when a refresh token will never work again.
const FINAL_REFUSALS: [&str; 8] = [
    "invalid_client",
    "invalid_grant",
    "invalid_refresh_token",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
    "token_expired",
    "unauthorized_client",
];

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Takes the tokens of a token endpoint's answer. False if it has none.
pub fn take_tokens(sign_in: &mut SignIn, answer: &Value) -> bool {
    let text = |key: &str| answer[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    let Some(access_token) = text("access_token") else { return false };
    let lifetime = answer["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
    sign_in.access_token = Some(access_token);
    sign_in.refresh_token = text("refresh_token").or(sign_in.refresh_token.take());
    sign_in.renew_at = lifetime.map(|it| now().saturating_add(it - (it / 10).min(60)));
    true
}

/// The token to send: a new one if the saved one is old, or is the one that was `refused`. `None`
/// if the user must sign in.
pub async fn access_token(
    file: &SignInFile,
    refused: Option<&str>,
    secrets: &Secrets,
) -> Result<Option<String>, Error> {
    let mut sign_in = file.read()?;
    let is_refused = refused.is_some() && refused == sign_in.access_token.as_deref();
    if is_refused || sign_in.renew_at.is_some_and(|time| time <= now()) {
        // By itself, since to drop it halfway would lose the only valid refresh token.
        let renewal = tokio::spawn(renew(file.clone(), sign_in.access_token, secrets.clone()));
        sign_in = renewal.await.map_err(Error::failed)??;
    }
    sign_in.secrets().for_each(|secret| secrets.learn(secret));
    Ok(sign_in.access_token)
}

/// A refresh token often works only once, so one process at a time may use it.
async fn renew(file: SignInFile, old: Option<String>, secrets: Secrets) -> Result<SignIn, Error> {
    let shared = file.clone();
    let _lock = blocking(move || shared.lock()).await?;
    let mut sign_in = file.read()?;
    let Some(refresh_token) = sign_in.refresh_token.clone().filter(|_| sign_in.access_token == old)
    else {
        return Ok(sign_in);
    };
    let grant = [("grant_type", "refresh_token"), ("refresh_token", &refresh_token)];
    let failed = |why: &str| Error::failed(format!("its sign-in could not be renewed: {why}"));
    let answer = ask_for_tokens(&sign_in, &grant, &secrets).await;
    let (status, answer) = answer.map_err(|error| failed(&root_cause(&error)))?;
    if !take_tokens(&mut sign_in, &answer) {
        let code = code_of(&answer);
        if !FINAL_REFUSALS.contains(&code) {
            return Err(failed(&one_line(&format!("HTTP {status} {code}"), 200)));
        }
        sign_in = SignIn { access_token: None, refresh_token: None, renew_at: None, ..sign_in };
    }
    file.write(&sign_in)?;
    Ok(sign_in)
}

async fn ask_for_tokens(
    sign_in: &SignIn,
    grant: &[(&str, &str)],
    secrets: &Secrets,
) -> reqwest::Result<(reqwest::StatusCode, Value)> {
    let SignIn { client_id, token_url, resource, .. } = sign_in;
    let mut request = client(token_url, secrets)?.post(token_url);
    let mut form = [grant, &[("client_id", client_id), ("resource", resource)]].concat();
    match &sign_in.client_secret {
        Some(secret) if sign_in.posts_secret => form.push(("client_secret", secret)),
        Some(secret) => {
            let encoded =
                |it: &str| String::from_iter(url::form_urlencoded::byte_serialize(it.as_bytes()));
            request = request.basic_auth(encoded(client_id), Some(encoded(secret)));
        }
        None => {}
    }
    post_form(request, &form).await
}

/// The error code of a token endpoint's answer. OpenAI puts it one level down.
fn code_of(answer: &Value) -> &str {
    answer["error"].as_str().or(answer["error"]["code"].as_str()).unwrap_or_default()
}

async fn post_form(
    request: reqwest::RequestBuilder,
    form: &[(&str, &str)],
) -> reqwest::Result<(reqwest::StatusCode, Value)> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let response = request.header("accept", "application/json").body(body).send().await?;
    Ok((response.status(), response.json().await.unwrap_or_default()))
}

/// A client for an authorization server. A redirect would take a secret elsewhere.
pub fn client(url: &str, secrets: &Secrets) -> reqwest::Result<reqwest::Client> {
    let builder = client_in(secrets.environment(), url);
    builder.redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()
}
