//! A server's `headersHelper`: a command that prints headers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::util::process;
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Helper {
    pub script: String,
    pub folder: PathBuf,
    pub server_name: String,
    pub url: String,
    /// Locked while it runs, so that many calls run it once.
    pub latest: Mutex<Option<BTreeMap<String, String>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("its headersHelper could not be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("its headersHelper failed: {0}")]
    Failed(String),
    #[error("its headersHelper must print a JSON object of texts")]
    Shape,
}

impl Helper {
    /// What it printed last, unless that is what was `refused`.
    pub async fn headers(
        &self,
        refused: Option<&BTreeMap<String, String>>,
        secrets: &Secrets,
    ) -> Result<BTreeMap<String, String>, HelperError> {
        let mut latest = self.latest.lock().await;
        if let Some(headers) = latest.as_ref().filter(|headers| Some(*headers) != refused) {
            return Ok(headers.clone());
        }
        let mut command = process::command(process::shell(), secrets)?;
        command.args(["-c", &self.script]).current_dir(&self.folder);
        command.env("CLAUDE_CODE_MCP_SERVER_NAME", &self.server_name);
        command.env("CLAUDE_CODE_MCP_SERVER_URL", &self.url);
        let output = process::output(command, b"", TIMEOUT).await?;
        if !output.status.success() {
            let said = format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr));
            return Err(HelperError::Failed(one_line(&secrets.mask(&said), 400)));
        }
        let headers = serde_json::from_slice(&output.stdout).map_err(|_| HelperError::Shape)?;
        super::http::learn_tokens(&headers, secrets);
        Ok(latest.insert(headers).clone())
    }
}
