//! Agent files, instruction files and skills: files in, plain values out.

mod agent;

pub(crate) use agent::Memory;
pub use agent::{Definition, Format, Invocation, Source};
