//! The one gate that every tool call passes.

pub mod gate;
mod parts;
mod permit;
