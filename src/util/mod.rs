//! Plumbing that knows nothing of agents.

pub mod disk;
pub mod environment;
pub mod http;
pub mod json;
pub mod parallel;
pub mod path;
pub mod process;
pub mod secrets;
pub mod text;
