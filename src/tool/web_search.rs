//! The WebSearch tool: a configured SearXNG, or else the provider's own search.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Builtin, Fault, Job, Order, Output};
use crate::model::{Request, Stop};
use crate::permission::Action;
use crate::session::Context;
use crate::types::message::{Message, Usage};
use crate::util::text::one_line;
use crate::util::{http, json};

/// What Anthropic and OpenAI charge for one search, beside its tokens.
const USD_A_SEARCH: f64 = 0.01;
const MOST_PAUSES: usize = 3;

pub struct WebSearch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    query: String,
}

impl WebSearch {
    pub fn is_available(cx: &Context) -> bool {
        cx.services.config.searxng_url.is_some() || cx.model().searches
    }
}

impl Builtin for WebSearch {
    type Input = Input;
    const NAME: &str = "WebSearch";
    const DESCRIPTION: &str = "Search the web.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, _: &Input, _: &Context) -> Result<Action, Fault> {
        Ok(Action::Other)
    }

    async fn run(&self, Input { query }: Input, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let found = match &cx.services.config.searxng_url {
            Some(url) => searxng(url, &query).await.map_err(|error| {
                format!(
                    "SearXNG at {url} failed: {}. Its settings must allow the json format.",
                    http::root_cause(&error)
                )
            })?,
            None => hosted(cx, query).await?,
        };
        Ok(if found.trim().is_empty() { "No results.".to_owned() } else { found }.into())
    }
}

async fn searxng(url: &str, query: &str) -> reqwest::Result<String> {
    let client = http::client_for(url).timeout(Duration::from_secs(30)).build()?;
    let request = client
        .get(format!("{}/search", url.trim_end_matches('/')))
        .query(&[("q", query), ("format", "json")]);
    let page: Value = request.send().await?.error_for_status()?.json().await?;
    let describe = |result: &Value| {
        ["title", "url", "content"].map(|key| one_line(json::string(&result[key]), 400)).join("\n")
    };
    let results: Vec<_> = json::list(&page["results"]).iter().take(10).map(describe).collect();
    Ok(results.join("\n\n"))
}

/// A request of its own, so that the search's bulky results never enter the agent's history.
async fn hosted(cx: &Context, query: String) -> Result<String, Fault> {
    let mut messages = vec![Arc::new(Message::user(query))];
    let mut found = String::new();
    for _ in 0..=MOST_PAUSES {
        let request = Request {
            web_search: true,
            ..Request::new(
                "Search the web for the user's query. Report what you find, each fact with the full URL of its source.",
                &messages,
                cx.model(),
            )
        };
        let reply =
            cx.ask(request, None).await.map_err(|why| format!("The search failed: {why}"))?;
        let parts = reply.answer.native.iter().flat_map(|native| &native.parts);
        let failure = parts.clone().find_map(|part| part["content"]["error_code"].as_str());
        let searches = parts
            .filter(|part| part["type"] == "server_tool_use" || part["type"] == "web_search_call")
            .count();
        cx.spend(Usage::default(), Some(searches as f64 * USD_A_SEARCH));
        found.push_str(&reply.answer.text);
        if let Some(code) = failure
            && found.trim().is_empty()
        {
            return Err(format!("The search failed: {code}").into());
        }
        if reply.stop != Stop::Paused {
            break;
        }
        messages.push(Arc::new(Message::Assistant(reply.answer)));
    }
    Ok(found)
}
