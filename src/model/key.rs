//! Keys that a command of the user's prints, and that expire.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use crate::util::environment::Environment;
use crate::util::process;
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

/// A cloud's token lasts an hour, but its tool may hand out one that is nearly spent.
const LIFETIME: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("could not be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("did not end within a minute")]
    Slow,
    #[error("failed ({0}){said}", said = if .1.is_empty() { String::new() } else { format!(": {}", .1) })]
    Failed(std::process::ExitStatus, String),
    #[error("must print the key alone, on one line")]
    NoKey,
}

pub struct KeyCommand {
    script: String,
    /// The user's home: in a project, the command could load that project's code.
    folder: PathBuf,
    env: Environment,
    lifetime: Duration,
    /// Locked while the command runs, so that many agents run it once.
    latest: Mutex<Option<(String, SystemTime)>>,
}

impl KeyCommand {
    pub fn new(script: String, folder: PathBuf, env: &Environment) -> Self {
        let stated = env.stated("CLAUDE_CODE_API_KEY_HELPER_TTL_MS").and_then(|it| it.parse().ok());
        let lifetime = stated.map_or(LIFETIME, Duration::from_millis);
        Self { script, folder, env: env.clone(), lifetime, latest: Mutex::default() }
    }

    /// The latest key, or a new one if that is old or is the one that was `refused`.
    pub async fn key(&self, refused: Option<&str>) -> Result<String, KeyError> {
        let mut latest = self.latest.lock().await;
        if let Some((key, since)) = &*latest
            && since.elapsed().is_ok_and(|age| age < self.lifetime)
            && refused != Some(key)
        {
            return Ok(key.clone());
        }
        let key = self.run().await?;
        *latest = Some((key.clone(), SystemTime::now()));
        Ok(key)
    }

    async fn run(&self) -> Result<String, KeyError> {
        let mut command = process::command(process::shell(), &Secrets::default())?;
        command.args(["-c", &self.script]).current_dir(&self.folder).envs(&self.env.set);
        let output =
            process::output(command, b"", TIMEOUT).await.map_err(|error| match error.kind() {
                std::io::ErrorKind::TimedOut => KeyError::Slow,
                _ => error.into(),
            })?;
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            return Err(KeyError::Failed(output.status, one_line(&errors, 400)));
        }
        let key = String::from_utf8_lossy(&output.stdout);
        let key = key.trim();
        if key.is_empty() || key.contains(char::is_control) {
            return Err(KeyError::NoKey);
        }
        Ok(key.to_owned())
    }
}
