//! Agent files, instruction files and skills: files in, plain values out.

mod agent;
mod agents_md;
mod builtin;
mod catalog;
mod check;
mod describe;
mod discover;
mod fields;
mod files;
mod frontmatter;
mod instructions;
mod keys;
mod listing;
mod markdown;
mod memory;
mod opencode;
mod policy;
mod problem;
mod reader;
mod settle;
mod skill;
mod skills;
#[cfg(test)]
mod tests;
mod text;
mod tools;
mod walk;

pub use agent::{Definition, Format, Invocation, Source};
pub use catalog::Catalog;
pub use check::Available;
pub use instructions::Instructions;
pub use listing::Listing;
pub(crate) use memory::Memory;
pub use problem::{Level, Problem};
pub use reader::parse_agents_json;
pub use settle::DEFAULT_MAX_TURNS;
pub use skill::{Piece, Skill};
pub use skills::Skills;
pub use tools::BUILTIN_TOOLS;
