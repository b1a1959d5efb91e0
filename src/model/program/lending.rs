//! Our tools as a program sees them, and the little of MCP that lending them takes.

use serde_json::{Value, json};

use super::process::unknown_method;
use crate::types::message::{Image, ToolResult, ToolSpec};
use crate::util::json::string;
use crate::util::text::{hash, head};

/// What the program calls the source of the tools.
pub const SERVER: &str = "host";
pub const NOTE: &str = include_str!("../../../agents/prompts/program.md");
/// More than any result of ours, so that no program cuts one or moves it to a file.
pub const LARGEST_RESULT: u64 = 500_000;
/// Models take names of 64 characters, and a program adds a prefix.
const LONGEST_NAME: usize = 52;
const MCP_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Each tool, with the name under which it is lent.
pub struct Lent(Vec<(String, ToolSpec)>);

fn lent_name(name: &str) -> String {
    // Codex keeps this prefix for itself.
    let name = name.strip_prefix("mcp__").map_or(name.to_owned(), |rest| format!("mcp-{rest}"));
    if name.len() <= LONGEST_NAME {
        return name;
    }
    format!("{}_{}", head(&name, LONGEST_NAME - 7), &hash(name.as_bytes())[..6])
}

impl Lent {
    pub fn new(tools: &[ToolSpec]) -> Self {
        Self(tools.iter().map(|tool| (lent_name(&tool.name), tool.clone())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub fn our_name(&self, lent: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == lent).map(|(_, tool)| tool.name.as_str())
    }

    /// The tools as MCP lists them, each with the fields of `more`.
    pub fn listed(&self, more: &Value) -> Vec<Value> {
        let entry = |(name, tool): &(String, ToolSpec)| {
            let mut entry = more.clone();
            entry["name"] = json!(name);
            entry["description"] = json!(tool.description);
            entry["inputSchema"] = tool.schema.clone();
            entry
        };
        self.0.iter().map(entry).collect()
    }

    /// The answer to any MCP request but a call.
    pub fn serve(&self, request: &Value) -> Value {
        let result = match string(&request["method"]) {
            "initialize" => {
                let asked = string(&request["params"]["protocolVersion"]);
                json!({
                    "protocolVersion": if MCP_VERSIONS.contains(&asked) { asked } else { MCP_VERSIONS[0] },
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
                })
            }
            "tools/list" => {
                let more = json!({"_meta": {"anthropic/maxResultSizeChars": LARGEST_RESULT}});
                json!({"tools": self.listed(&more)})
            }
            "ping" => json!({}),
            _ => return unknown_method(&request["id"]),
        };
        json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
    }
}

/// Content as MCP and ACP both write it.
pub fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let image = |it: &Image| json!({"type": "image", "data": it.data, "mimeType": it.media_type});
    [json!({"type": "text", "text": text})].into_iter().chain(images.iter().map(image)).collect()
}

/// The answer to the MCP call `id`.
pub fn answer(id: &Value, result: &ToolResult) -> Value {
    let content = content(&result.text, &result.images);
    json!({"jsonrpc": "2.0", "id": id, "result": {"content": content, "isError": result.is_error}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_apart_and_lead_back_to_ours() {
        let names = ["a", "b"].map(|end| format!("mcp__{}{end}", "x".repeat(58)));
        let lent = Lent::new(&names.clone().map(|name| ToolSpec::new(name, "", json!({}))));
        for (short, ours) in lent.names().zip(&names) {
            assert!(format!("mcp__{SERVER}__{short}").len() <= 64);
            assert_eq!(lent.our_name(short), Some(ours.as_str()));
        }
    }
}
