//! Reaching a server at a URL, with credentials that are renewed when it refuses them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, StreamableHttpClient, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use rmcp::transport::{StreamableHttpClientTransport, Transport};

use super::helper::Helper;
use super::transport::{Client, StartError, handshake, transport_cause};
use crate::config::SignInFile;
use crate::oauth;
use crate::util::http::{client_in, root_cause};
use crate::util::secrets::Secrets;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

fn said(text: impl ToString) -> HttpError {
    HttpError::UnexpectedServerResponse(text.to_string().into())
}

fn parse(headers: &BTreeMap<String, String>) -> Result<Headers, StartError> {
    let header = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        header.ok_or_else(|| StartError::Header(name.clone()))
    };
    headers.iter().map(header).collect()
}

/// Has the values masked of the headers whose names say that they are secret.
pub fn learn_tokens(headers: &BTreeMap<String, String>, secrets: &Secrets) {
    for (name, value) in headers {
        let name = name.to_lowercase();
        if ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word)) {
            secrets.learn(value.split_whitespace().last().unwrap_or_default());
        }
    }
}

#[derive(Clone)]
pub struct Authorized {
    http: reqwest::Client,
    helper: Option<Arc<Helper>>,
    sign_in: Option<SignInFile>,
    secrets: Secrets,
}

/// What one request carries beside the headers of the settings.
#[derive(Default, PartialEq)]
struct Credentials {
    printed: BTreeMap<String, String>,
    token: Option<String>,
}

impl Authorized {
    pub fn new(
        url: &str,
        helper: Option<Box<Helper>>,
        sign_in: Option<SignInFile>,
        secrets: &Secrets,
    ) -> Result<Self, StartError> {
        let parsed = url::Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let origin = parsed.ok_or(StartError::Url)?.origin();
        // The headers hold tokens, which must not follow a redirect to another site.
        let redirects = reqwest::redirect::Policy::custom(move |attempt| {
            let stays = attempt.url().origin() == origin && attempt.previous().len() < 5;
            if stays { attempt.follow() } else { attempt.stop() }
        });
        let http = client_in(secrets.environment(), url).redirect(redirects).build();
        let http = http.map_err(|error| StartError::Exchange(root_cause(&error)))?;
        Ok(Self { http, helper: helper.map(Arc::from), sign_in, secrets: secrets.clone() })
    }

    async fn credentials(&self, refused: Option<&Credentials>) -> Result<Credentials, HttpError> {
        let mut fresh = Credentials::default();
        if let Some(helper) = &self.helper {
            let printed = helper.headers(refused.map(|it| &it.printed), &self.secrets);
            fresh.printed = printed.await.map_err(said)?;
        }
        if let Some(file) = self.sign_in.as_ref().filter(|_| !has_authorization(&fresh.printed)) {
            let refused = refused.and_then(|it| it.token.as_deref());
            fresh.token = oauth::access_token(file, refused, &self.secrets).await.map_err(said)?;
        }
        Ok(fresh)
    }

    /// Makes a request, and once more if its credentials are refused and there are newer ones.
    async fn ask<T, F: Future<Output = Result<T, HttpError>>>(
        &self,
        headers: Headers,
        request: impl Fn(Option<String>, Headers) -> F,
    ) -> Result<T, HttpError> {
        let mut credentials = self.credentials(None).await?;
        let mut is_renewed = false;
        loop {
            let mut all = headers.clone();
            all.extend(parse(&credentials.printed).map_err(said)?);
            let has_own = all.contains_key(&reqwest::header::AUTHORIZATION);
            let challenge = match request(credentials.token.clone(), all).await {
                Ok(answer) => return Ok(answer),
                Err(error) => challenge_of(&error).ok_or(error)?,
            };
            if !std::mem::replace(&mut is_renewed, true) {
                let renewed = self.credentials(Some(&credentials)).await?;
                if renewed != credentials {
                    credentials = renewed;
                    continue;
                }
            }
            return Err(match has_own {
                true => said("it refuses the Authorization header of its settings (HTTP 401)"),
                false => HttpError::AuthRequired(AuthRequiredError::new(challenge)),
            });
        }
    }
}

/// Whether these headers leave no room for a sign-in.
pub fn has_authorization(headers: &BTreeMap<String, String>) -> bool {
    headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
}

/// The `WWW-Authenticate` of a 401, which some servers leave out.
fn challenge_of(error: &HttpError) -> Option<String> {
    match error {
        HttpError::AuthRequired(error) => Some(error.www_authenticate_header.clone()),
        HttpError::Client(error) if error.status() == Some(StatusCode::UNAUTHORIZED) => {
            Some(String::new())
        }
        HttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => {
            Some(String::new())
        }
        _ => None,
    }
}

impl StreamableHttpClient for Authorized {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let post = |token, headers| {
            self.http.post_message(uri.clone(), message.clone(), session.clone(), token, headers)
        };
        self.ask(headers, post).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        // The process is about to end, and a refresh that it cut off would lose the sign-in.
        let token = self.sign_in.as_ref().and_then(|file| file.read().ok()?.access_token);
        let mut headers = headers;
        if let Some(helper) = &self.helper {
            let printed = helper.latest.lock().await.clone().unwrap_or_default();
            headers.extend(parse(&printed).map_err(said)?);
        }
        self.http.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let get = |token, headers| {
            self.http.get_stream(uri.clone(), session.clone(), last_event.clone(), token, headers)
        };
        self.ask(headers, get).await
    }
}

pub async fn connect(
    client: Authorized,
    url: &str,
    headers: &BTreeMap<String, String>,
    is_sse: bool,
) -> Result<Client, StartError> {
    let headers = parse(headers)?;
    if is_sse {
        return handshake(EventStream::open(client, url, headers).await?).await;
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    handshake(StreamableHttpClientTransport::with_client(client, config)).await
}

/// The older transport: every answer comes in one stream, whose first event says where to post.
struct EventStream {
    client: Authorized,
    headers: Headers,
    endpoint: Arc<str>,
    events: BoxedSseResponse,
}

impl EventStream {
    async fn open(client: Authorized, url: &str, headers: Headers) -> Result<Self, StartError> {
        let opened = client.get_stream(url.into(), None, None, None, headers.clone()).await;
        let mut events = opened.map_err(|error| match error.auth_challenge() {
            Some(challenge) => StartError::Login(challenge.to_owned()),
            None => StartError::Exchange(transport_cause(&error)),
        })?;
        let base = url::Url::parse(url).map_err(|_| StartError::Url)?;
        while let Some(Ok(event)) = events.next().await {
            if event.event.as_deref() == Some("endpoint") {
                let endpoint = base.join(event.data.unwrap_or_default().trim()).ok();
                let endpoint = endpoint.filter(|it| it.origin() == base.origin());
                let elsewhere =
                    || StartError::Exchange("it wants messages sent to another site".into());
                let endpoint = endpoint.ok_or_else(elsewhere)?.as_str().into();
                return Ok(Self { client, headers, endpoint, events });
            }
        }
        Err(StartError::Closed)
    }
}

impl Transport<RoleClient> for EventStream {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, endpoint, headers) =
            (self.client.clone(), self.endpoint.clone(), self.headers.clone());
        async move { client.post_message(endpoint, message, None, None, headers).await.map(drop) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let data = self.events.next().await?.ok()?.data.unwrap_or_default();
            if let Ok(message) = serde_json::from_str(&data) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
