//! Keys that a command of the user's prints, and that expire.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;

use crate::util::environment::Environment;
use crate::util::process::{self, Group};
use crate::util::secrets::Secrets;
use crate::util::text::one_line;

/// A cloud's token lasts an hour, but its tool may hand out one that is nearly spent.
const LIFETIME: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 64 << 10;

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
        let key = tokio::time::timeout(TIMEOUT, self.run()).await.map_err(|_| KeyError::Slow)??;
        *latest = Some((key.clone(), SystemTime::now()));
        Ok(key)
    }

    async fn run(&self) -> Result<String, KeyError> {
        let mut command = process::command(process::shell(), &Secrets::default())?;
        command.args(["-c", &self.script]).current_dir(&self.folder).envs(&self.env.set);
        let mut group = Group::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let child = &mut group.child;
        let (key, errors) = tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
        let status = child.wait().await?;
        if !status.success() {
            return Err(KeyError::Failed(status, one_line(&errors, 400)));
        }
        let key = key.trim();
        if key.is_empty() || key.contains(char::is_control) {
            return Err(KeyError::NoKey);
        }
        Ok(key.to_owned())
    }
}

async fn read(pipe: Option<impl AsyncReadExt + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MOST_BYTES).read_to_end(&mut bytes).await?;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
