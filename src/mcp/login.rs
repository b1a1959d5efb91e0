//! Signing in to a server: discovery, registration, and the user's consent in a browser.

use std::error::Error as _;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use serde_json::json;
use url::Url;

use super::Host;
use super::transport::StartError;
use crate::config::{McpServer, McpTransport, SignIn, SignInFile};
use crate::oauth::{self, Redirect};
use crate::types::error::Error;
use crate::util::disk::blocking;
use crate::util::http::{is_loopback, root_cause};
use crate::util::text::one_line;

/// A sign-in to an MCP server that waits for the user's consent.
pub struct McpLogin {
    url: String,
    state: String,
    redirect: Redirect,
    manager: AuthorizationManager,
    sign_in: SignIn,
    file: SignInFile,
}

fn failed(error: AuthError) -> Error {
    let cause = error.source().map(|cause| format!(": {}", root_cause(cause)));
    let why = one_line(&format!("{error}{}", cause.unwrap_or_default()), 600);
    Error::failed(format!("cannot sign in: {why}"))
}

impl McpLogin {
    pub(crate) async fn begin(
        name: &str,
        server: &McpServer,
        host: Host<'_>,
    ) -> Result<Self, Error> {
        let McpTransport::Http { url: address, headers } = host.filled_in(server) else {
            return Err(Error::usage(format!("`{name}` is a program; only a URL has a sign-in")));
        };
        if super::http::has_authorization(&headers) {
            return Err(Error::usage(format!(
                "`{name}` has an Authorization header in its settings; remove that to sign in"
            )));
        }
        let settings = &server.oauth;
        let file = host.places.sign_in(&address);
        let saved = file.read().unwrap_or_default();
        // Asked as a stranger, the server says where its metadata is.
        let stranger = super::http::Authorized::new(&address, None, None, host.secrets);
        let stranger = stranger.map_err(Error::usage)?;
        let challenge =
            match super::http::connect(stranger, &address, &headers, server.is_sse).await {
                Err(StartError::Login(challenge)) => Some(challenge).filter(|it| !it.is_empty()),
                _ => None,
            };
        // Its authorization server may be on https where it is not.
        let http = oauth::client(
            if is_loopback(&address) { "https://localhost" } else { "https://" },
            host.secrets,
        );
        let http = http.map_err(|error| failed(error.into()))?;
        let mut manager = AuthorizationManager::new(&address).await.map_err(failed)?;
        manager.with_client(http.clone()).map_err(failed)?;
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
        let metadata: AuthorizationMetadata = match &settings.auth_server_metadata_url {
            None => found.map_err(failed)?.metadata,
            Some(url) => {
                let fetch = async { http.get(url).send().await?.error_for_status()?.json().await };
                fetch.await.map_err(|error: reqwest::Error| failed(error.into()))?
            }
        };
        for endpoint in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
            if !is_fit_for_secrets(endpoint, &address) {
                let endpoint = one_line(endpoint, 200);
                return Err(Error::failed(format!("cannot sign in: {endpoint} is not on https")));
            }
        }
        let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
        let takes = |method: &str| methods.is_some_and(|it| it.to_string().contains(method));
        let posts_secret = takes("client_secret_post") && !takes("client_secret_basic");
        let token_url = metadata.token_endpoint.clone();
        manager.set_metadata(metadata);

        let scopes = match &settings.scopes {
            Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
            None => manager.select_initial_scopes(&[]).await,
        };
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let redirect = Redirect::listen(settings.callback_port).await;
        let redirect = redirect
            .map_err(|error| Error::failed(format!("cannot listen for the browser: {error}")))?;
        let back = format!("http://localhost:{}/callback", redirect.port);
        let client = match &settings.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, back);
                client.client_secret = saved.client_secret.filter(|_| saved.client_id == *id);
                manager.configure_client(client.clone()).map_err(failed)?;
                client
            }
            None => manager.register_client("deputize", &back, &scopes).await.map_err(|error| {
                let fix = "If it takes only clients that it knows, add it with --client-id";
                Error::failed(format!("{}. {fix}", failed(error)))
            })?,
        };
        let url = manager.get_authorization_url(&scopes).await.map_err(failed)?;
        let parsed = Url::parse(&url).map_err(|error| failed(error.into()))?;
        let parameter = |wanted: &str| {
            let found = parsed.query_pairs().filter(|(name, _)| name == wanted).last();
            found.unwrap_or_default().1.into_owned()
        };
        let sign_in = SignIn {
            client_id: client.client_id,
            client_secret: client.client_secret,
            posts_secret,
            token_url,
            resource: parameter("resource"),
            ..SignIn::default()
        };
        Ok(Self { state: parameter("state"), url, redirect, manager, sign_in, file })
    }

    /// The page on which the user consents.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits for the browser to come back, and saves the tokens. For a browser on another machine,
    /// `pasted` gives the address that it ended on.
    pub async fn finish(mut self, pasted: impl Future<Output = String>) -> Result<(), Error> {
        let (code, parameters) = self.redirect.code(&self.state, pasted).await?;
        let issuer = parameters.get("iss").map(String::as_str);
        let answer = self.manager.exchange_code_for_token_with_issuer(&code, &self.state, issuer);
        if !oauth::take_tokens(&mut self.sign_in, &json!(answer.await.map_err(failed)?)) {
            return Err(Error::failed("cannot sign in: the server gave an empty token"));
        }
        let Self { file, sign_in, .. } = self;
        blocking(move || file.lock().and_then(|_held| file.write(&sign_in))).await
    }
}

/// A server on plain HTTP may name itself or, from this machine, another here.
fn is_fit_for_secrets(endpoint: &str, server: &str) -> bool {
    let (Ok(url), Ok(own)) = (Url::parse(endpoint), Url::parse(server)) else { return false };
    url.scheme() == "https"
        || url.origin() == own.origin()
        || (url.scheme() == "http" && is_loopback(endpoint) && is_loopback(server))
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_go_over_plain_http_only_to_the_server_itself_or_within_this_machine() {
        for (endpoint, server, wanted) in [
            ("https://id.test/token", "https://mcp.test/", true),
            ("http://mcp.test/token", "http://mcp.test/mcp", true),
            ("http://localhost:1/token", "http://127.0.0.1:2/", true),
            ("http://id.test/token", "https://mcp.test/", false),
            ("http://localhost/token", "https://mcp.test/", false),
            ("file:///etc/passwd", "https://mcp.test/", false),
        ] {
            assert_eq!(super::is_fit_for_secrets(endpoint, server), wanted, "{endpoint}");
        }
    }
}
