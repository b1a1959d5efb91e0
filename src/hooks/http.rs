//! Hooks that post their input to a server.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;

use super::Failure;
use crate::config::url_matches;
use crate::session::Services;
use crate::shell::Exit;
use crate::util::http::{client_in, root_cause};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))").expect("the pattern is fixed"));

/// The variables that a hook's headers may hold.
pub struct Variables<'a> {
    pub allowed: &'a [String],
    /// Its plugin's.
    pub own: &'a [(String, String)],
    pub services: &'a Services,
}

impl Variables<'_> {
    fn fill(&self, text: &str) -> String {
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            self.get(name).unwrap_or_default()
        };
        VARIABLE.replace_all(text, value).into_owned()
    }

    fn get(&self, name: &str) -> Option<String> {
        let Services { config, secrets, .. } = self.services;
        let is_key = secrets.variables().iter().any(|secret| secret == name);
        let is_in = |names: &[String]| names.iter().any(|allowed| allowed == name);
        if is_key
            || !is_in(self.allowed)
            || !config.http_hook_variables.as_deref().is_none_or(is_in)
        {
            return None;
        }
        let own = self.own.iter().find(|(own, _)| own == name);
        own.map(|(_, value)| value.clone()).or_else(|| config.env.get(name))
    }
}

pub fn request(
    url: &str,
    headers: &BTreeMap<String, String>,
    variables: &Variables,
) -> Result<RequestBuilder, Failure> {
    let config = &variables.services.config;
    let is_listed = |patterns: &[String]| patterns.iter().any(|pattern| url_matches(pattern, url));
    if !config.http_hook_urls.as_deref().is_none_or(is_listed) {
        return Err(Failure::Forbidden);
    }
    // A redirect would take the headers to a server that the user did not name.
    let client = client_in(&config.env, url).redirect(Policy::none()).build().map_err(failed)?;
    let mut request = client.post(url).header(CONTENT_TYPE, "application/json");
    for (name, value) in headers {
        request = request.header(name, variables.fill(value));
    }
    Ok(request)
}

/// A 2xx answer is read like the output of a command that exited with 0.
pub async fn post(
    request: Result<RequestBuilder, Failure>,
    input: String,
) -> Result<Exit, Failure> {
    let mut response = request?.body(input).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(Failure::NoAnswer(format!("the server said {}", response.status())));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > super::LONGEST_OUTPUT {
            return Err(Failure::NoAnswer("the server's answer is too long".into()));
        }
    }
    Ok(super::printed(String::from_utf8_lossy(&body).into_owned()))
}

fn failed(error: reqwest::Error) -> Failure {
    Failure::NoAnswer(root_cause(&error.without_url()))
}
