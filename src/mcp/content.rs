//! A tool's result as text and pictures that any model can take.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::McpError;
use crate::types::message::Image;
use crate::util::secrets::Secrets;

/// About 25,000 tokens.
const LONGEST_RESULT: usize = 100_000;
const MOST_IMAGES: usize = 8;
/// In base64. Providers refuse the whole request over a larger picture, or one of another type.
const LARGEST_IMAGE: usize = 5 * 1024 * 1024;
const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];

/// `Err` holds the text of a result that the server marks as an error.
pub fn read(result: &CallToolResult, secrets: &Secrets) -> Result<(String, Vec<Image>), McpError> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in &result.content {
        match block {
            ContentBlock::Image(image)
                if IMAGE_TYPES.contains(&image.mime_type.as_str())
                    && (1..=LARGEST_IMAGE).contains(&image.data.len())
                    && images.len() < MOST_IMAGES =>
            {
                images.push(Image::new(&image.mime_type, &image.data));
            }
            other => texts.push(text_of(other)),
        }
    }
    // A server should repeat structured content as text, but need not.
    if !result.content.iter().any(|block| matches!(block, ContentBlock::Text(_))) {
        texts.extend(result.structured_content.as_ref().map(ToString::to_string));
    }
    let mut text = cut(&secrets.mask(&texts.join("\n")), LONGEST_RESULT);
    if text.trim().is_empty() && images.is_empty() {
        text = "[the tool returned nothing]".into();
    }
    if result.is_error == Some(true) { Err(McpError::Tool(text)) } else { Ok((text, images)) }
}

/// A resource's text and pictures.
pub fn of_resource(
    contents: Vec<ResourceContents>,
    secrets: &Secrets,
) -> Result<(String, Vec<Image>), McpError> {
    let block = |content| match content {
        ResourceContents::BlobResourceContents { blob, mime_type: Some(kind), .. }
            if kind.starts_with("image/") =>
        {
            ContentBlock::image(blob, kind)
        }
        other => ContentBlock::resource(other),
    };
    read(&CallToolResult::success(contents.into_iter().map(block).collect()), secrets)
}

/// The messages of a prompt, as one text.
pub fn of_prompt<'a>(blocks: impl Iterator<Item = &'a ContentBlock>, secrets: &Secrets) -> String {
    cut(&secrets.mask(&blocks.map(text_of).collect::<Vec<_>>().join("\n\n")), LONGEST_RESULT)
}

fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::Image(image) => format!("[a picture ({}) is left out]", image.mime_type),
        ContentBlock::ResourceLink(link) => format!("[resource {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            _ => "[a binary resource is left out]".into(),
        },
        _ => "[content that is neither text nor a picture is left out]".into(),
    }
}

/// The first `limit` bytes of `text`, and a note if there was more.
pub fn cut(text: &str, limit: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    match rest.len() {
        0 => kept.to_owned(),
        more => format!("{kept}\n[cut: {more} more bytes]"),
    }
}
