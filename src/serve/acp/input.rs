//! What the editor sends, in the library's terms.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource, McpServer, Meta};
use deputize::message::Image;
use deputize::{BestOf, Conversation, Error, Input};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::detail;

const LARGEST_PROMPT: usize = 10 << 20;

/// Takes out what comes from files that agents may not read, and names those files.
pub fn withhold(
    mut blocks: Vec<ContentBlock>,
    conversation: &Conversation,
) -> (Vec<ContentBlock>, BTreeSet<PathBuf>) {
    let mut withheld = BTreeSet::new();
    blocks.retain(|block| match source(block).and_then(file_of) {
        Some(path) if conversation.hides(&path) => {
            withheld.insert(path);
            false
        }
        _ => true,
    });
    (blocks, withheld)
}

/// The address that a block's content was read from.
fn source(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Image(image) => image.uri.as_deref(),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => Some(&file.uri),
            EmbeddedResourceResource::BlobResourceContents(blob) => Some(&blob.uri),
            _ => None,
        },
        _ => None,
    }
}

fn file_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// Only text blocks are what the user typed, so a mention inside a file starts no agent.
pub fn from_blocks(blocks: Vec<ContentBlock>) -> Result<Input, Error> {
    let unreadable = |what: &str| Error::Usage(format!("{what} cannot go with a prompt"));
    let mut input = Input::default();
    let mut typed = Vec::new();
    for block in blocks {
        let address = match &block {
            ContentBlock::ResourceLink(link) => Some(&*link.uri),
            block => source(block).filter(|uri| !uri.starts_with("data:")),
        };
        input.sources.extend(address.map(str::to_owned));
        match block {
            ContentBlock::Text(text) => typed.push(text.text),
            ContentBlock::Image(image) => {
                input.images.push(Image::new(image.mime_type, image.data));
            }
            ContentBlock::ResourceLink(link) => {
                input.attachments.push(format!("The user points to {}", place(&link.uri)));
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    let source = place(&file.uri);
                    let text = file.text;
                    input
                        .attachments
                        .push(format!("<context from={source:?}>\n{text}\n</context>"));
                }
                EmbeddedResourceResource::BlobResourceContents(blob) => {
                    let kind = blob.mime_type.filter(|kind| kind.starts_with("image/"));
                    let kind = kind.ok_or_else(|| unreadable("a binary file"))?;
                    input.images.push(Image::new(kind, blob.blob));
                }
                _ => return Err(unreadable("this kind of resource")),
            },
            _ => return Err(unreadable("anything but text, files and pictures")),
        }
    }
    // An editor cuts the text where a file was mentioned. The line must stay one line.
    input.text = typed.join(" ");
    if input.text.len() + input.attachments.iter().map(String::len).sum::<usize>() > LARGEST_PROMPT
    {
        return Err(Error::Usage("the prompt is over 10 MiB; name large files instead".into()));
    }
    Ok(input)
}

/// The attempts that a prompt's `_meta` asks for.
pub fn best_of(meta: Option<&Meta>) -> Result<Option<BestOf>, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wanted {
        attempts: String,
        check: String,
    }
    let Some(wanted) = detail(meta, "bestOf") else { return Ok(None) };
    let refused = |why: String| Error::Usage(format!("best of several: {why}"));
    let wanted = Wanted::deserialize(wanted).map_err(|error| refused(error.to_string()))?;
    if wanted.check.trim().is_empty() {
        return Err(refused("give a check, by which attempts pass or fail".into()));
    }
    let mut best_of: BestOf = wanted.attempts.parse().map_err(refused)?;
    best_of.check = Some(wanted.check);
    Ok(Some(best_of))
}

/// A `file:` address as the path that tools take, with any `#L1-2` kept.
fn place(uri: &str) -> String {
    let Some(path) = file_of(uri) else { return uri.to_owned() };
    let part = uri.find('#').map_or("", |start| &uri[start..]);
    format!("{}{part}", path.display())
}

/// The editor's servers in the form of `--mcp-config`.
pub fn mcp_config(servers: &[McpServer]) -> Result<Option<String>, Error> {
    let entry = |server: &McpServer| match server {
        McpServer::Stdio(server) => {
            let env: Value = server.env.iter().map(|it| (&*it.name, &*it.value)).collect();
            let entry = json!({"command": server.command, "args": server.args, "env": env});
            Ok((server.name.clone(), entry))
        }
        McpServer::Http(server) => {
            let headers: Value = server.headers.iter().map(|it| (&*it.name, &*it.value)).collect();
            Ok((server.name.clone(), json!({"url": server.url, "headers": headers})))
        }
        _ => Err(Error::Usage("an MCP server must use stdio or http".into())),
    };
    let entries: Map<String, Value> = servers.iter().map(entry).collect::<Result<_, _>>()?;
    Ok((!entries.is_empty()).then(|| json!({"mcpServers": entries}).to_string()))
}
