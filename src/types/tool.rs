//! The [`Tool`] trait, for a tool of your own.

use serde_json::Value;

use super::message::ToolSpec;

/// A tool that your program gives to agents. Its calls pass the same gate as any other.
#[async_trait::async_trait]
pub trait Tool: Send + Sync {
    /// Its name, description and argument schema.
    fn spec(&self) -> ToolSpec;

    /// Whether it changes nothing. If so it needs no approval, runs beside other reads, and is
    /// given to read-only agents. Otherwise it asks, unless an allow rule names it.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs a call. The model reads the text of either outcome.
    async fn call(&self, input: Value) -> Result<String, String>;
}
