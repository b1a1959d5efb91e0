//! Keeps the start of a long history as JSON, so that a turn encodes only what is new in it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use crate::types::message::Message;
use crate::util::json::list;

/// A shorter history is encoded as fast as it is looked up.
const LEAST_MESSAGES: usize = 24;
/// Each is a second copy of a history, so a wide run keeps only the latest.
const MOST_KEPT: usize = 8;

/// A history's first messages, and their items in the body, each followed by a comma.
#[derive(Default)]
struct Prefix {
    messages: Vec<Weak<Message>>,
    json: String,
}

#[derive(Default)]
pub struct Prefixes(Mutex<VecDeque<Prefix>>);

/// How many of `messages` are encoded the same whatever follows: those before the last answer.
pub fn settled(messages: &[Arc<Message>]) -> usize {
    let is_answer = |message: &Message| matches!(message, Message::Assistant(_));
    let last = messages.windows(2).rposition(|pair| !is_answer(&pair[0]) && is_answer(&pair[1]));
    last.map(|at| at + 1).filter(|&count| count >= LEAST_MESSAGES).unwrap_or(0)
}

impl Prefixes {
    /// The text of `body`, with the `settled` messages put before those in its list `key`.
    /// `body_of` writes a body with other messages.
    pub fn splice(
        &self,
        mut body: Value,
        key: &str,
        settled: &[Arc<Message>],
        body_of: impl Fn(&[Arc<Message>]) -> Value,
    ) -> String {
        // Some protocols begin the list with the system prompt.
        let leading = list(&body_of(&[])[key]).len();
        let mut prefix = self.take(settled);
        let new = &settled[prefix.messages.len()..];
        prefix.json.push_str(&each_with_comma(&list(&body_of(new)[key])[leading..]));
        prefix.messages.extend(new.iter().map(Arc::downgrade));

        let items = body.as_object_mut().and_then(|body| body.shift_remove(key));
        let items = items.unwrap_or_default();
        let (first, last) = list(&items).split_at(leading);
        let mut fields = body.to_string();
        fields.pop();
        let first = format!(",\"{key}\":[{}", each_with_comma(first));
        let mut last = each_with_comma(last);
        last.pop();
        let parts = [&*fields, &first, &prefix.json, &last, "]}"];
        // Malloc reuses a large block only for one of the same size, and fresh pages are slow.
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let mut text = String::with_capacity(length.next_power_of_two());
        text.extend(parts);

        let mut kept = self.0.lock();
        kept.push_front(prefix);
        kept.truncate(MOST_KEPT);
        text
    }

    /// What is kept of the start of `messages`. A message that was changed is another allocation.
    fn take(&self, messages: &[Arc<Message>]) -> Prefix {
        let is_start = |prefix: &Prefix| {
            let mut pairs = prefix.messages.iter().zip(messages);
            prefix.messages.len() <= messages.len()
                && pairs.all(|(kept, message)| kept.as_ptr() == Arc::as_ptr(message))
        };
        let mut kept = self.0.lock();
        kept.retain(|prefix| prefix.messages.iter().all(|message| message.strong_count() > 0));
        let place = kept.iter().position(is_start);
        place.and_then(|place| kept.remove(place)).unwrap_or_default()
    }
}

fn each_with_comma(items: &[Value]) -> String {
    items.iter().map(|item| item.to_string() + ",").collect()
}
