//! What a shell command would run and touch, as far as that can be read from its text.

mod command;
mod git;
mod parse;
mod plan;
mod programs;
#[cfg(test)]
mod tests;
mod word;
mod wrappers;

pub use command::CommandPattern;
pub use plan::{Plan, Step, Touch};
