//! The agents that are compiled in.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::definition::{Definition, Source};
use super::reader;
use crate::definition::format::products::Format;
use crate::definition::format::text;

pub static BUILTINS: LazyLock<Vec<Arc<Definition>>> = LazyLock::new(|| {
    let files = [
        include_str!("../../../agents/explore.md"),
        include_str!("../../../agents/plan.md"),
        include_str!("../../../agents/general-purpose.md"),
        include_str!("../../../agents/bash.md"),
        include_str!("../../../agents/verifier.md"),
        include_str!("../../../agents/code-reviewer.md"),
    ];
    let read = |text| {
        let agent = reader::read_text(text, Path::new(""), Format::Deputize, Source::Builtin);
        let mut agent = Definition { path: None, ..agent.ok()?? };
        agent.infer_read_only();
        Some(Arc::new(agent))
    };
    files.into_iter().filter_map(read).collect()
});

/// Another name for a built-in, and its own.
pub const ALIAS: (&str, &str) = ("explorer", "explore");

/// The built-in that answers to `name`.
pub fn builtin(name: &str) -> Option<&'static Definition> {
    let name = text::slug(name);
    let name = if name == ALIAS.0 { ALIAS.1 } else { &name };
    BUILTINS.iter().find(|agent| agent.name.eq_ignore_ascii_case(name)).map(|agent| &**agent)
}
