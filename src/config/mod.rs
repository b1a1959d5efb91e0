//! Settings from files and the environment.

mod hooks;
mod mcp;
mod places;

pub use hooks::{Hook, HookEvent, parse_hooks};
pub use mcp::{McpServer, McpTransport};
pub use places::Places;
