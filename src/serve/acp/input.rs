//! What the editor sends, in the library's terms.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource, McpServer};
use deputize::message::Image;
use deputize::{Error, Input};
use serde_json::{Map, Value, json};
use url::Url;

const LARGEST_PROMPT: usize = 10 << 20;

/// Only text blocks are what the user typed, so a mention inside a file orders nobody.
pub fn from_blocks(blocks: Vec<ContentBlock>) -> Result<Input, Error> {
    let unreadable = |what: &str| Error::Usage(format!("{what} cannot go with a prompt"));
    let (mut input, mut typed) = (Input::default(), Vec::new());
    for block in blocks {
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
                    let (source, text) = (place(&file.uri), file.text);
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

/// A `file:` address as the path that tools take, with any `#L1-2` kept.
fn place(uri: &str) -> String {
    let as_path = |url: Url| {
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
        let part = url.fragment().map(|part| format!("#{part}")).unwrap_or_default();
        Some(format!("{}{part}", path.display()))
    };
    Url::parse(uri).ok().and_then(as_path).unwrap_or_else(|| uri.to_owned())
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
