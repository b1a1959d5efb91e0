//! Sign in with ChatGPT, OpenAI's way for an open-source app to use its user's plan.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::{Redirect, ask_for_tokens, client, code_of, now, post_form, take_tokens};
use crate::config::{SignIn, SignInFile, write_private};
use crate::types::error::Error;
use crate::util::disk::blocking;
use crate::util::http::root_cause;
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

/// The client that a first sign-in names. It ends with one of its own.
const UNREGISTERED: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";
/// How far this machine's clock may be ahead, in seconds.
const CLOCK_SLACK: u64 = 300;

/// Where the plan is signed in to and used, and where its tokens are kept.
#[derive(Clone)]
pub struct Service {
    pub issuer: String,
    pub api: String,
    pub file: SignInFile,
}

/// A sign-in with ChatGPT that waits for the user's consent.
pub struct ChatGptLogin {
    service: Service,
    secrets: Secrets,
    sign_in: SignIn,
    redirect: Redirect,
    url: String,
    back: String,
    state: String,
    nonce: String,
    verifier: String,
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot sign in with ChatGPT: {why}"))
}

fn unreachable(error: reqwest::Error) -> Error {
    failed(root_cause(&error))
}

fn random() -> String {
    format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}

/// What OpenAI knows this installation by, for good.
fn host_id(data: &Path) -> Result<String, Error> {
    let file = data.join("host-id");
    let saved = std::fs::read_to_string(&file).unwrap_or_default();
    if saved.starts_with("urn:uuid:") {
        return Ok(saved.trim().to_owned());
    }
    let id = uuid::Uuid::new_v4().urn().to_string();
    write_private(&file, &id).map(|()| id)
}

impl Service {
    /// A client belongs to one account, so `another_account` registers a new one.
    pub async fn begin(
        self,
        data: &Path,
        another_account: bool,
        secrets: Secrets,
    ) -> Result<ChatGptLogin, Error> {
        let saved = if another_account { None } else { self.file.read().ok() }.unwrap_or_default();
        let sign_in = SignIn {
            client_id: saved.client_id,
            token_url: format!("{}/api/accounts/oauth/token", self.issuer),
            resource: self.api.clone(),
            unattended: saved.unattended,
            ..SignIn::default()
        };
        let redirect = Redirect::listen(None).await.map_err(failed)?;
        let back = format!("http://127.0.0.1:{}/auth/callback", redirect.port);
        let [state, nonce, verifier] = [random(), random(), random()];
        let mut url =
            Url::parse(&format!("{}/api/accounts/authorize", self.issuer)).map_err(failed)?;
        let mut query = url.query_pairs_mut();
        match sign_in.client_id.as_str() {
            "" => query
                .append_pair("client_id", UNREGISTERED)
                .append_pair("agent_name_hint", "deputize"),
            id => query.append_pair("client_id", id),
        };
        // An earlier sign-in may have left the plan out, and only this asks again.
        if !sign_in.client_id.is_empty() && saved.access_token.is_none() {
            query.append_pair("prompt", "consent");
        }
        query.extend_pairs([
            ("ext_agent_host_id", &*host_id(data)?),
            ("response_type", "code"),
            ("redirect_uri", &back),
            ("resource", &self.api),
            ("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}")),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier))),
            ("code_challenge_method", "S256"),
        ]);
        drop(query);
        let url = url.into();
        Ok(ChatGptLogin {
            service: self,
            secrets,
            sign_in,
            redirect,
            url,
            back,
            state,
            nonce,
            verifier,
        })
    }

    /// Forgets the tokens, and keeps the client for the next time. False if OpenAI could not be told.
    pub async fn sign_out(&self, secrets: &Secrets) -> Result<bool, Error> {
        let file = self.file.clone();
        let forget = move || {
            let _held = file.lock()?;
            let saved = file.read().unwrap_or_default();
            file.write(&SignIn { client_id: saved.client_id.clone(), ..SignIn::default() })?;
            Ok::<_, Error>(saved)
        };
        let saved = blocking(forget).await?;
        let Some(token) = &saved.refresh_token else { return Ok(true) };
        let form = [
            ("token", &**token),
            ("token_type_hint", "refresh_token"),
            ("client_id", &saved.client_id),
        ];
        let url = format!("{}/api/accounts/oauth/revoke", self.issuer);
        let revoke = async { post_form(client(&url, secrets)?.post(&url), &form).await };
        Ok(revoke.await.is_ok_and(|(status, _)| status.is_success()))
    }
}

impl ChatGptLogin {
    /// The page on which the user consents.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits for the browser to come back, saves the tokens, and gives the ids of the plan's models.
    /// For a browser on another machine, `pasted` gives the address that it ended on.
    pub async fn finish(
        mut self,
        pasted: impl Future<Output = String>,
    ) -> Result<Vec<String>, Error> {
        let (code, parameters) = self.redirect.code(&self.state, pasted).await?;
        let issued = parameters.get("client_id").filter(|id| !id.is_empty() && *id != UNREGISTERED);
        match (issued, self.sign_in.client_id.as_str()) {
            (None, "") => return Err(failed("OpenAI issued no client")),
            (Some(id), "") => self.sign_in.client_id.clone_from(id),
            (Some(id), own) if id != own => return Err(failed("the answer is for another client")),
            _ => {}
        }
        // Each registration shows in the user's account, so a failure below must not cause another.
        self.save(false).await?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.back),
        ];
        let answered = ask_for_tokens(&self.sign_in, &grant, &self.secrets).await;
        let (status, answer) = answered.map_err(unreachable)?;
        if !take_tokens(&mut self.sign_in, &answer) {
            let code = one_line(code_of(&answer), 100);
            return Err(failed(format!("HTTP {status} {code}. It needs a Plus or Pro plan")));
        }
        self.sign_in.secrets().for_each(|secret| self.secrets.learn(secret));
        let keys = self.get(format!("{}/.well-known/jwks.json", self.service.issuer), None).await?;
        let claims = verified_claims(answer["id_token"].as_str().unwrap_or_default(), &keys);
        if !claims.is_some_and(|claims| self.is_meant(&claims)) {
            return Err(failed("the identity in OpenAI's answer cannot be verified"));
        }
        if !answer["scope"].as_str().unwrap_or_default().split(' ').any(|it| it == PLAN_SCOPE) {
            return Err(failed(
                "the use of your plan was not allowed. Sign in again, and allow it",
            ));
        }
        let token = self.sign_in.access_token.as_deref();
        let listed =
            self.get(format!("{}/models", self.service.api), token).await.unwrap_or_default();
        let shown = listed["models"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["visibility"] == "list");
        let models: Vec<String> =
            shown.filter_map(|it| Some(it["slug"].as_str()?.to_owned())).collect();
        self.sign_in.default_model = models.first().cloned();
        self.save(true).await.map(|()| models)
    }

    /// Only a sign-in that `is_whole` replaces one that works.
    async fn save(&self, is_whole: bool) -> Result<(), Error> {
        let (file, sign_in) = (self.service.file.clone(), self.sign_in.clone());
        blocking(move || {
            let _held = file.lock()?;
            let works = file.read().is_ok_and(|saved| saved.access_token.is_some());
            if is_whole || !works { file.write(&sign_in) } else { Ok(()) }
        })
        .await
    }

    async fn get(&self, url: String, token: Option<&str>) -> Result<Value, Error> {
        let get = async {
            let request = client(&url, &self.secrets)?.get(&url);
            let request = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth);
            request.send().await?.error_for_status()?.json().await
        };
        get.await.map_err(unreachable)
    }

    /// Whether an ID token is from the issuer, for this very sign-in.
    fn is_meant(&self, claims: &Value) -> bool {
        let audience =
            claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        claims["iss"] == self.service.issuer
            && claims["nonce"] == self.nonce
            && audience.iter().any(|it| *it == self.sign_in.client_id)
            && claims["exp"].as_u64().is_some_and(|end| end.saturating_add(CLOCK_SLACK) > now())
    }
}

/// The claims of a JWT that one of `keys` has signed with RS256.
fn verified_claims(token: &str, keys: &Value) -> Option<Value> {
    let decode = |text: &str| URL_SAFE_NO_PAD.decode(text).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    let signature = decode(signature)?;
    let has_signed = |key: &Value| {
        let key = RsaPublicKeyComponents {
            n: decode(key["n"].as_str()?)?,
            e: decode(key["e"].as_str()?)?,
        };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).ok()
    };
    keys["keys"].as_array()?.iter().find_map(has_signed)?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}
