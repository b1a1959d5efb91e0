//! From the words of a refusal to the remedy for it.

use std::num::NonZeroU64;

use regex::Regex;

use super::complaint::{Complaint, Kind};
use super::draft::{Draft, images_of, is_remote, native_of};
use super::remedy::{Remedy, image_fingerprint, native_fingerprint};
use crate::config::Protocol;
use crate::types::message::Message;

/// Fields that a request can do without, and what providers call them.
const OPTIONAL: [(&str, &[&str]); 7] = [
    ("reasoning_effort", &["effort", "support thinking", "support reasoning"]),
    ("output_config", &["effort", "output_config"]),
    ("reasoning", &["effort", "'reasoning'", "support reasoning"]),
    ("think", &["think"]),
    ("stream_options", &["stream_options", "include_usage"]),
    ("include", &["'include'", "\"include\"", "encrypted content is not supported"]),
    ("store", &["'store'", "\"store\"", "parameter: store"]),
];
const OUTPUT_LIMIT: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "output tokens",
];
const UNKNOWN_FIELD: &[&str] = &[
    "unsupported param",
    "unrecognized",
    "unknown",
    "not permitted",
    "extra_forbidden",
    "support param",
];
const NO_IMAGES: &[&str] = &[
    "image input",
    "unknown variant `image",
    "not a multimodal",
    "support image",
    "support vision",
    "support multimodal",
    "images are not supported",
    "image_url is only supported",
];
const SCHEMA: &[&str] =
    &["schema", "function_declarations", "function.parameters", "grammar", "tools.", "tools["];
const THINKING: &[&str] = &["signature", "thinking", "reasoning", "encrypted", "extra_content"];

/// A request as it was sent, and what the provider said to it.
pub struct Refusal<'a> {
    pub said: &'a Complaint,
    pub draft: &'a Draft<'a>,
    /// The names in its body.
    pub fields: &'a [String],
    /// The protocol was our guess, and not the user's word.
    pub is_guessed: bool,
}

impl Refusal<'_> {
    /// What may help, the likeliest first.
    pub fn remedies(&self) -> Vec<Remedy> {
        let said = self.said;
        let mut remedies = Vec::new();
        match said.kind() {
            Kind::Refused => {
                remedies.extend(self.for_protocol());
                remedies.extend(self.for_tools());
                remedies.extend(self.for_images());
                remedies.extend(self.for_fields());
                remedies.extend(self.for_output_limit());
                remedies.extend(self.for_history());
                // Whatever the words, these are the parts of a history that we cannot check.
                remedies.extend(self.suspect_images());
                remedies.extend(self.suspect_thinking());
            }
            // Local servers say 500, and OpenRouter 404, to what they cannot read.
            Kind::Passing if said.status == 500 => {
                remedies.extend(self.for_images());
                remedies.extend(self.for_tools());
            }
            Kind::NoSuchModel => {
                remedies.extend(self.for_images());
                remedies.extend(self.for_protocol());
            }
            Kind::Overflow if said.status == 413 => remedies.extend(self.suspect_images()),
            _ => {}
        }
        remedies
    }

    fn sent(&self, field: &str) -> bool {
        self.fields.iter().any(|sent| sent == field)
    }

    fn for_protocol(&self) -> Option<Remedy> {
        let said = self.said;
        match self.draft.protocol {
            Protocol::Chat if said.has(&["v1/responses", "responses api"]) => {
                Some(Remedy::Speak(Protocol::Responses))
            }
            Protocol::Responses if self.is_guessed && matches!(said.status, 404 | 405 | 501) => {
                Some(Remedy::Speak(Protocol::Chat))
            }
            _ => None,
        }
    }

    fn for_tools(&self) -> Vec<Remedy> {
        let tools = &self.draft.tools;
        if !self.said.has(SCHEMA) || !tools.iter().any(is_remote) {
            return Vec::new();
        }
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let words: Vec<&str> = self.said.words().split(|c| !is_in_name(c)).collect();
        let by_name = tools.iter().find(|tool| words.contains(&&*tool.name.to_lowercase()));
        let place = number(self.said, &[r"function_declarations\[(\d+)", r"tools[.\[](\d+)"]);
        let by_place = place.and_then(|place| tools.get(place as usize));
        let named = by_name.into_iter().chain(by_place).find(|tool| is_remote(tool));
        let dropping = named.map(|tool| Remedy::DropTool(tool.name.clone()));
        dropping.into_iter().chain([Remedy::PlainSchemas]).collect()
    }

    fn for_images(&self) -> Option<Remedy> {
        let suspects = self.suspect_images()?;
        if self.said.has(NO_IMAGES) {
            return Some(Remedy::NoImages);
        }
        self.said.has(&["image"]).then_some(suspects)
    }

    /// The images that the provider has not yet answered, or else all.
    fn suspect_images(&self) -> Option<Remedy> {
        let messages = &self.draft.messages;
        let mut turns = messages.rsplit(|message| matches!(**message, Message::Assistant(_)));
        [turns.next()?, &messages[..]].into_iter().find_map(|part| {
            let fingerprints: Vec<u64> =
                part.iter().flat_map(|it| images_of(it)).map(image_fingerprint).collect();
            (!fingerprints.is_empty()).then_some(Remedy::DropImages(fingerprints))
        })
    }

    fn suspect_thinking(&self) -> Option<Remedy> {
        let natives = self.draft.messages.iter().filter_map(|message| native_of(message));
        let fingerprints: Vec<u64> = natives.map(native_fingerprint).collect();
        (!fingerprints.is_empty()).then_some(Remedy::DropThinking(fingerprints))
    }

    fn for_fields(&self) -> Vec<Remedy> {
        let named =
            OPTIONAL.iter().filter(|(field, signs)| self.sent(field) && self.said.has(signs));
        let mut remedies: Vec<Remedy> = named.map(|(field, _)| Remedy::DropField(field)).collect();
        if self.said.has(&["cache_control", "prompt caching"]) {
            if self.draft.protocol == Protocol::Anthropic {
                remedies.push(Remedy::MarkLastBlock);
            }
            remedies.push(Remedy::NoCacheMarks);
        }
        remedies
    }

    fn for_output_limit(&self) -> Option<Remedy> {
        if !self.said.has(OUTPUT_LIMIT) {
            return None;
        }
        if self.said.has(UNKNOWN_FIELD) {
            return match self.draft.protocol {
                Protocol::Chat => Some(Remedy::RenameOutputLimit),
                Protocol::Responses => Some(Remedy::DropField("max_output_tokens")),
                _ => None,
            };
        }
        let asked = self.draft.max_output_tokens;
        let numbers = self.said.message.split(|c: char| !c.is_ascii_digit());
        let below = numbers.filter_map(|it| it.parse::<u64>().ok()).filter(|it| *it < asked);
        let stated = below.max().filter(|most| *most >= 1000)?;
        Some(Remedy::LowerOutputLimit(stated - u64::from(self.said.has(&["(exclusive)"]))))
    }

    fn for_history(&self) -> Vec<Remedy> {
        let said = self.said;
        let mut remedies = Vec::new();
        if self.draft.protocol == Protocol::Chat {
            if said.has(&["reasoning_content"]) && said.has(&["missing", "passed back"]) {
                remedies.push(Remedy::EmptyReasoning);
            }
            if said.has(&["support 'system'", "system role", "developer instruction"]) {
                remedies.push(Remedy::NoSystemRole);
            }
            if said.has(&["tool call id"]) {
                remedies.push(Remedy::ShortIds);
            }
            if said.has(&["after role 'tool'", "roles must alternate"]) {
                remedies.push(Remedy::AnswerResults);
            }
        }
        if said.has(THINKING)
            && let Some(suspects) = self.suspect_thinking()
        {
            // Such a server writes a field that it cannot read, and would refuse it at each turn.
            let is_unknown = said.has(UNKNOWN_FIELD) || said.has(&["unsupported"]);
            remedies.push(if is_unknown { Remedy::NoThinking } else { suspects });
        }
        remedies
    }
}

/// The size of the context, if an overflow's words state it.
pub fn stated_window(said: &Complaint) -> Option<NonZeroU64> {
    let patterns = [
        r#"n_ctx\\?": ?(\d+)"#,
        r"maximum (?:context|prompt) length is (\d+)",
        r"context size \((\d+)",
        r"context length of only (\d+)",
        r"tokens > (\d+) maximum",
        r"token limit: (\d+)",
    ];
    NonZeroU64::new(number(said, &patterns)?).filter(|tokens| tokens.get() >= 256)
}

/// The number in the first of `patterns` that matches.
fn number(said: &Complaint, patterns: &[&str]) -> Option<u64> {
    patterns.iter().find_map(|it| Regex::new(it).ok()?.captures(said.words())?[1].parse().ok())
}
