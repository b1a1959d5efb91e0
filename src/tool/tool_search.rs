//! Fetching an MCP tool that was only named, and calling it.
//!
//! The schema comes as a result, and the call goes through `CallTool`. So the tool list never
//! changes, and nothing depends on the provider or has to be restored on resume.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::external::External;
use super::remote::Remote;
use super::{Builtin, Callable, Fault, Job, Order, Output};
use crate::types::message::ToolCall;
use crate::util::text::words;

const USUAL_RESULTS: usize = 5;
const MOST_RESULTS: usize = 25;
/// A search that finds nothing waits until a server is this old, unless it names that server.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct ToolSearch(pub Arc<Remote>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// `select:NAME,NAME`, or keywords; `+word` must be in the name
    query: String,
    /// Default 5
    max_results: Option<usize>,
}

impl Builtin for ToolSearch {
    type Input = Search;
    const NAME: &str = "ToolSearch";
    const DESCRIPTION: &str =
        "Find more tools, and get their schemas. These MCP servers have them:";
    const ORDER: Order = Order::Reads;

    async fn run(&self, input: Search, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let remote = &self.0;
        let query = input.query.trim();
        remote.wait_for(cx, |server| query.contains(&server.prefix())).await;
        let found = match query.strip_prefix("select:") {
            Some(names) => selected(remote, names),
            None => {
                let must_wait = best(remote, query).is_empty();
                for server in remote.servers().filter(|_| must_wait) {
                    let _ =
                        tokio::time::timeout_at(server.began + PATIENCE, server.started()).await;
                }
                remote.catch_up(cx);
                let most = input.max_results.unwrap_or(USUAL_RESULTS).clamp(1, MOST_RESULTS);
                best(remote, query).into_iter().take(most).collect()
            }
        };
        let mut lines = vec![match found.len() {
            0 => "No tool matches. Try other keywords.".to_owned(),
            _ => "Call these through CallTool:".to_owned(),
        }];
        for spec in found.iter().map(|tool| tool.spec()) {
            let whole =
                json!({"name": spec.name, "description": spec.description, "input": spec.schema});
            lines.push(whole.to_string());
        }
        for server in remote.servers() {
            match server.now() {
                None => lines.push(format!(
                    "MCP server `{}` is still starting. A search for `{}` waits for it.",
                    server.name,
                    server.prefix()
                )),
                Some(Err(why)) if found.is_empty() => lines.push(why.to_string()),
                Some(_) => {}
            }
        }
        lines.push(remote.instructions(|tool| found.iter().any(|it| it.name() == tool.name())));
        Ok(lines.join("\n").trim_end().to_owned().into())
    }
}

fn selected<'a>(remote: &'a Remote, names: &str) -> Vec<&'a External> {
    let names: Vec<&str> = names.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    let is_named = |tool: &&External| {
        let is_its =
            |name: &&str| tool.name() == *name || tool.name().ends_with(&format!("__{name}"));
        names.iter().any(is_its)
    };
    remote.tools().filter(is_named).collect()
}

/// The tools that have some word of the query. A rare word counts for more, and so does one that
/// is in the name.
fn best<'a>(remote: &'a Remote, query: &str) -> Vec<&'a External> {
    let required = query.split_whitespace().filter_map(|word| word.strip_prefix('+'));
    let required: Vec<String> = required.map(str::to_lowercase).collect();
    let mut tools = Vec::new();
    for tool in remote.tools() {
        let name = tool.name().to_lowercase();
        if required.iter().all(|word| name.contains(word)) {
            tools.push((0, tool, name, tool.spec().description.to_lowercase()));
        }
    }
    for word in words(query) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&word);
        let has_it = |(_, _, name, about): &&(usize, _, String, String)| {
            name.contains(stem) || about.contains(stem)
        };
        let weight = 1 + (tools.len() / tools.iter().filter(has_it).count().max(1)).max(1).ilog2();
        for (score, _, name, about) in &mut tools {
            let is_whole = words(name).any(|own| own == word);
            let points = 2 * usize::from(is_whole) + 2 * usize::from(name.contains(stem));
            *score += weight as usize * (points + usize::from(about.contains(stem)));
        }
    }
    tools.retain(|(score, ..)| *score > 0);
    tools.sort_by_key(|(score, _, name, _)| (Reverse(*score), name.len()));
    tools.into_iter().map(|(_, tool, ..)| tool).collect()
}

pub struct CallTool;

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "a call that has both is replaced before it is run")]
pub struct Wrapped {
    name: String,
    /// The tool's arguments
    input: Map<String, Value>,
}

impl CallTool {
    /// The call that this one stands for, which is all that hooks, rules and receipts see.
    pub fn unwrap(call: &ToolCall) -> Option<ToolCall> {
        let name = call.input["name"].as_str().filter(|_| call.name == <Self as Builtin>::NAME)?;
        let mut rest = call.input.as_object()?.clone();
        rest.remove("name");
        // Models also write `arguments`, or put the arguments beside the name.
        let input = rest.remove("input").or_else(|| rest.remove("arguments"));
        let input = input.filter(|it| !it.is_null()).unwrap_or(rest.into());
        Some(ToolCall { name: name.to_owned(), input, ..call.clone() })
    }
}

impl Builtin for CallTool {
    type Input = Wrapped;
    const NAME: &str = "CallTool";
    const DESCRIPTION: &str = "Call a tool whose schema ToolSearch has given.";
    const ORDER: Order = Order::Reads;

    async fn run(&self, _: Wrapped, _: Job<'_>) -> Result<Output, Fault> {
        Err("Give `name`, a tool that ToolSearch has found, and `input`, its arguments.".into())
    }
}
