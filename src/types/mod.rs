//! The words that every layer shares. They have no effects.

pub mod best_of;
pub mod error;
pub mod event;
mod fold;
pub mod message;
pub mod mode;
pub mod options;
pub mod receipt;
pub mod tool;
pub mod workflow;
