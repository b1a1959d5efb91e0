//! One agent's definition, and how it is made from a file.

pub mod builtin;
pub mod definition;
mod describe;
mod fields;
pub mod memory;
mod opencode;
pub mod reader;
pub mod resolve;
mod tools;
