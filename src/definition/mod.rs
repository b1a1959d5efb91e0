//! Agent files, instruction files and skills: files in, plain values out.
//!
//! Imports go one way: `catalog` uses `agent`, which uses `format`.

mod agent;
mod catalog;
mod format;
mod instructions;
mod skill;
#[cfg(test)]
mod tests;

pub use agent::definition::{Definition, Invocation, Source};
pub(crate) use agent::memory::Memory;
pub use agent::reader::parse_agents_json;
pub use agent::resolve::DEFAULT_MAX_TURNS;
pub use catalog::{Available, Catalog, Listing};
pub use format::problem::{Level, Problem};
pub use format::products::Format;
pub use format::tool_names::BUILTIN_TOOLS;
pub use instructions::Instructions;
pub use skill::{Piece, Skill, Skills};
