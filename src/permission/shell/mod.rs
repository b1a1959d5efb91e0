//! What a shell command would run and touch, as far as that can be read from its text.

mod command;
mod expansion;
mod git;
mod mention;
mod parse;
mod plan;
mod programs;
#[cfg(test)]
mod tests;
mod variables;
mod word;
mod wrappers;

pub use command::CommandPattern;
pub use plan::{Plan, Step, Touch};
