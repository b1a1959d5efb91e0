//! The one gate that every tool call passes.

mod approval;
pub mod gate;
mod parts;
mod permit;
mod secrets;
