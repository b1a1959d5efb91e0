//! The settings of a skill that runs as a subagent.

use crate::definition::format::frontmatter::{Field, flag_of, text_of};

#[derive(Clone, Debug, Default)]
pub struct Fork {
    pub agent: Option<String>,
    pub background: Option<bool>,
}

impl Fork {
    /// Takes its settings out of `fields`, if they have `context: fork`. One that cannot be read
    /// stays, to be reported.
    pub(super) fn take_from(fields: &mut Vec<Field>) -> Option<Self> {
        let asks = |field: &Field| {
            field.key.eq_ignore_ascii_case("context")
                && text_of(&field.value).eq_ignore_ascii_case("fork")
        };
        fields.remove(fields.iter().position(asks)?);
        let mut fork = Self::default();
        fields.retain(|field| !fork.take(field));
        Some(fork)
    }

    fn take(&mut self, Field { key, value, .. }: &Field) -> bool {
        let text = text_of(value);
        match key.to_lowercase().as_str() {
            _ if text.is_empty() => false,
            "agent" => {
                self.agent = Some(text);
                true
            }
            "background" => {
                self.background = flag_of(value);
                self.background.is_some()
            }
            _ => false,
        }
    }
}
