//! A request on its way out, made into what any provider can take.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use imagesize::ImageType;

use crate::config::Protocol;
use crate::model::Request;
use crate::types::message::{Image, Message, Native, ToolSpec};
use crate::util::text::{hash, head};

/// OpenAI's limit for Chat Completions, which others copy.
const MOST_CHAT_TOOLS: usize = 128;
const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;

// Anthropic's limits on images, which are the tightest. Bytes are those of base64.
const LONGEST_SIDE: usize = 8000;
const MANY_IMAGES: usize = 20;
const LONGEST_SIDE_OF_MANY: usize = 2000;
const MOST_IMAGES: usize = 100;
const LARGEST_IMAGE: usize = 5 << 20;
const ALL_IMAGES: usize = 18 << 20;
/// Holds an image's size, even after a photograph's metadata.
const IMAGE_START: usize = 256 << 10;

pub struct Draft<'a> {
    pub protocol: Protocol,
    pub system: &'a str,
    pub messages: Vec<Arc<Message>>,
    pub tools: Cow<'a, [ToolSpec]>,
    pub max_output_tokens: u64,
    /// What was left out, for the receipt.
    pub warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(request: &Request<'a>, protocol: Protocol) -> Self {
        Self {
            protocol,
            system: request.system,
            messages: request.messages.to_vec(),
            tools: request.tools.into(),
            max_output_tokens: request.max_output_tokens,
            warnings: Vec::new(),
        }
    }

    /// Takes out what providers are known to refuse.
    pub fn conform(&mut self) {
        self.limit_tools();
        self.limit_images();
        self.rename_calls(|id| is_plain(id, LONGEST_ID), 32);
        for message in &mut self.messages {
            if matches!(&**message, Message::User(it) if it.text.trim().is_empty() && it.images.is_empty())
            {
                *message = Arc::new(Message::user("(empty)"));
            }
        }
    }

    fn limit_tools(&mut self) {
        let mut dropped = Vec::new();
        while self.protocol == Protocol::Chat
            && self.tools.len() > MOST_CHAT_TOOLS
            && let Some(last) = self.tools.iter().rposition(is_remote)
        {
            dropped.push(self.tools.to_mut().remove(last).name);
        }
        if let Some(first) = dropped.last() {
            self.warnings.push(format!(
                "the provider takes {MOST_CHAT_TOOLS} tools at most, so {} are left out, from \
                 {first} on. Name those that the agent needs in its `tools`",
                dropped.len()
            ));
        }
    }

    /// Keeps the latest images, as far as they are within the limits.
    fn limit_images(&mut self) {
        let mut count = 0;
        let mut bytes = 0;
        let mut longest = 0;
        let mut warnings = Vec::new();
        self.drop_images(|image| {
            let side = measure(image).map_or(0, |(_, side)| side);
            let is_one_more = count == MOST_IMAGES
                || bytes + image.data.len() > ALL_IMAGES
                || (count >= MANY_IMAGES && longest.max(side) > LONGEST_SIDE_OF_MANY);
            let why = if side > LONGEST_SIDE {
                "it is over 8000 pixels a side. Crop it or scale it down"
            } else if image.data.len() > LARGEST_IMAGE {
                "it is over 3.75 MB. Crop it or scale it down"
            } else if is_one_more {
                "later images have taken its room"
            } else {
                count += 1;
                bytes += image.data.len();
                longest = longest.max(side);
                return None;
            };
            warnings.push(format!("an image is not sent: {why}"));
            Some(why)
        });
        warnings.dedup();
        self.warnings.extend(warnings);
        // Providers refuse an image whose bytes are not of its stated type.
        let true_type = |image: &Image| measure(image).map(|(kind, _)| kind);
        let is_wrong = |image: &Image| true_type(image).is_some_and(|it| it != image.media_type);
        for message in &mut self.messages {
            if images_of(message).iter().any(is_wrong)
                && let Some((_, images)) = content_of(Arc::make_mut(message))
            {
                for image in images {
                    image.media_type = true_type(image).unwrap_or(&image.media_type).to_owned();
                }
            }
        }
    }

    /// Puts a note in place of each image that `why` has a reason against, from the latest back.
    /// True if there was one.
    pub fn drop_images(&mut self, mut why: impl FnMut(&Image) -> Option<&'static str>) -> bool {
        let mut is_changed = false;
        for message in self.messages.iter_mut().rev() {
            for at in (0..images_of(message).len()).rev() {
                if let Some(why) = why(&images_of(message)[at])
                    && let Some((text, images)) = content_of(Arc::make_mut(message))
                {
                    images.remove(at);
                    text.push_str(&format!("\n[An image is left out: {why}.]"));
                    is_changed = true;
                }
            }
        }
        is_changed
    }

    /// Gives each call whose id is not `accepted` one of `length` letters and digits, and fixes
    /// the name of a tool that a model made up. True if any changed.
    pub fn rename_calls(&mut self, accepted: impl Fn(&str) -> bool, length: usize) -> bool {
        let new_id = |id: &str| hash(id.as_bytes())[..length].to_owned();
        let mut is_changed = false;
        // A turn that goes back in its provider's own form keeps that provider's ids.
        let mut is_native = false;
        for message in &mut self.messages {
            let is_wrong = match &**message {
                Message::Assistant(answer) => {
                    is_native = answer.native.is_some() && self.protocol != Protocol::Chat;
                    let calls = &answer.calls;
                    calls.iter().any(|it| !accepted(&it.id) || !is_plain(&it.name, LONGEST_NAME))
                }
                Message::Result(result) => !accepted(&result.call_id),
                Message::User(_) => false,
            };
            if !is_wrong || is_native {
                continue;
            }
            is_changed = true;
            match Arc::make_mut(message) {
                Message::Assistant(answer) => {
                    for call in &mut answer.calls {
                        if !accepted(&call.id) {
                            call.id = new_id(&call.id);
                        }
                        if !is_plain(&call.name, LONGEST_NAME) {
                            call.name = "unknown_tool".into();
                        }
                    }
                }
                Message::Result(result) => result.call_id = new_id(&result.call_id),
                Message::User(_) => {}
            }
        }
        is_changed
    }

    /// Forgets the provider's own form of each turn that `is_unwanted`. True if there was one.
    pub fn drop_native(&mut self, is_unwanted: impl Fn(&Native) -> bool) -> bool {
        let mut is_changed = false;
        for message in &mut self.messages {
            if native_of(message).is_some_and(&is_unwanted)
                && let Message::Assistant(answer) = Arc::make_mut(message)
            {
                answer.native = None;
                is_changed = true;
            }
        }
        is_changed
    }
}

/// It is an MCP server's, so an agent can do without it.
pub fn is_remote(tool: &ToolSpec) -> bool {
    tool.name.starts_with("mcp__")
}

fn is_plain(word: &str, longest: usize) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    (1..=longest).contains(&word.len()) && word.bytes().all(is_allowed)
}

pub fn native_of(message: &Message) -> Option<&Native> {
    match message {
        Message::Assistant(answer) => answer.native.as_ref(),
        _ => None,
    }
}

pub fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::User(prompt) => &prompt.images,
        Message::Result(result) => &result.images,
        Message::Assistant(_) => &[],
    }
}

fn content_of(message: &mut Message) -> Option<(&mut String, &mut Vec<Image>)> {
    match message {
        Message::User(prompt) => Some((&mut prompt.text, &mut prompt.images)),
        Message::Result(result) => Some((&mut result.text, &mut result.images)),
        Message::Assistant(_) => None,
    }
}

/// An image's media type and its longer side, if its start tells.
fn measure(image: &Image) -> Option<(&'static str, usize)> {
    let start = base64::prelude::BASE64_STANDARD.decode(head(&image.data, IMAGE_START)).ok()?;
    let kind = match imagesize::image_type(&start).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        #[allow(unreachable_patterns)]
        _ => return None,
    };
    let size = imagesize::blob_size(&start).ok()?;
    Some((kind, size.width.max(size.height)))
}
