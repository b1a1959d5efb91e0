//! The settings of a skill that runs as a subagent.

use serde::Deserialize;

use crate::definition::format::frontmatter::{Field, flag_of, list_of, text_of};
use crate::permission::split_rules;
use crate::types::message::Effort;

#[derive(Clone, Debug, Default)]
pub struct Fork {
    pub agent: Option<String>,
    pub background: Option<bool>,
    pub model: Option<String>,
    pub(super) effort: Option<Effort>,
    pub(super) disallowed_tools: Vec<String>,
}

impl Fork {
    /// Takes its settings out of `fields`, if they have `context: fork`. One that cannot be read
    /// stays, to be reported.
    pub(super) fn take_from(fields: &mut Vec<Field>) -> Option<Self> {
        let asks = |field: &Field| field.key == "context" && text_of(&field.value) == "fork";
        fields.remove(fields.iter().position(asks)?);
        let mut fork = Self::default();
        fields.retain(|field| !fork.take(field));
        Some(fork)
    }

    fn take(&mut self, Field { key, value, .. }: &Field) -> bool {
        let text = text_of(value);
        match key.as_str() {
            _ if text.is_empty() => return false,
            "agent" => self.agent = Some(text),
            "model" => self.model = Some(text),
            "background" => {
                self.background = flag_of(value);
                return self.background.is_some();
            }
            "effort" => {
                self.effort = Effort::deserialize(value).ok();
                return self.effort.is_some();
            }
            "disallowed-tools" | "disallowed_tools" | "disallowedTools" => {
                self.disallowed_tools.extend(list_of(value).iter().flat_map(|it| split_rules(it)));
            }
            _ => return false,
        }
        true
    }
}
