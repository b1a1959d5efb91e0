//! Where a plugin or a marketplace comes from, and fetching it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BadFile, catalogue, git};
use crate::util::http::{client_in, root_cause};
use crate::util::secrets::Secrets;

const LONGEST_LIST: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "lowercase")]
pub(super) enum Source {
    /// A folder, or a marketplace's file.
    Directory { path: PathBuf },
    /// A repository, or the folder `path` in it. `revision` is a branch, a tag or a commit.
    Git { url: String, revision: Option<String>, path: Option<String> },
    /// A marketplace's file on a server.
    Url { url: String },
}

/// Why a source gave nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum SourceError {
    #[error(
        "its source is of the kind `{0}`, which deputize cannot fetch. Get its files yourself, and give their folder"
    )]
    Unsupported(String),
    #[error("its source has no `{0}`")]
    Lacks(&'static str),
    #[error("there is no folder {0}")]
    Missing(String),
    #[error("{0} leads out of its marketplace or repository")]
    LeadsOut(String),
    #[error("{0}")]
    Fetch(String),
    #[error(transparent)]
    File(#[from] BadFile),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl SourceError {
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported(_))
    }
}

/// A source's files on the disk.
pub(super) struct Fetched {
    /// The whole repository, which links may lead into.
    pub top: PathBuf,
    pub location: PathBuf,
    pub commit: Option<String>,
}

impl Source {
    /// A folder or file, a git URL with an optional `#ref`, GitHub's `owner/repo`, or the URL of a
    /// `.json` file.
    pub fn typed(text: &str, cwd: &Path) -> Result<Self, SourceError> {
        let text = text.trim();
        let is_bare_repository =
            |path: &Path| path.join("HEAD").is_file() && path.join("objects").is_dir();
        let local = |text: &str| cwd.join(text).canonicalize().ok().filter(|_| !text.is_empty());
        if let Some(path) = local(text).filter(|path| !is_bare_repository(path)) {
            return Ok(Self::Directory { path });
        }
        let (address, revision) = text.split_once('#').map_or((text, None), |(a, r)| (a, Some(r)));
        let git = |url: String, revision: Option<&str>| {
            Ok(Self::Git { url, revision: revision.map(str::to_owned), path: None })
        };
        if let Some(path) = local(address) {
            return git(path.display().to_string(), revision);
        }
        if address.starts_with("http")
            && address.split('?').next().is_some_and(|it| it.ends_with(".json"))
        {
            return Ok(Self::Url { url: address.into() });
        }
        if address.contains(':') {
            return git(address.into(), revision);
        }
        let (repo, revision) =
            address.split_once('@').map_or((address, revision), |(a, r)| (a, Some(r)));
        match repo.split_once('/') {
            Some((owner, name))
                if super::is_name(owner) && super::is_name(name) && !cwd.join(owner).exists() =>
            {
                git(github(repo), revision)
            }
            _ => Err(SourceError::Missing(text.into())),
        }
    }

    /// The `source` of an entry, if that is not a path.
    pub fn of_plugin(written: &Value) -> Result<Self, SourceError> {
        let text = |key: &'static str| {
            written[key].as_str().map(str::to_owned).ok_or(SourceError::Lacks(key))
        };
        let url = match text("source")?.as_str() {
            "github" => github(&text("repo")?),
            "url" | "git" | "git-subdir" => text("url")?,
            other => return Err(SourceError::Unsupported(other.into())),
        };
        let is_short = !url.contains(':') && !url.starts_with(['/', '.']);
        let url = if is_short { github(&url) } else { url };
        Ok(Self::Git { url, revision: text("sha").or(text("ref")).ok(), path: text("path").ok() })
    }

    /// A marketplace's `source` in Claude Code's settings.
    pub fn of_marketplace(written: &Value, root: &Path) -> Result<Self, SourceError> {
        let text = |key: &'static str| written[key].as_str().ok_or(SourceError::Lacks(key));
        match text("source")? {
            "directory" | "file" => Ok(Self::Directory { path: root.join(text("path")?) }),
            "url" => Ok(Self::Url { url: text("url")?.into() }),
            _ => Self::of_plugin(written),
        }
    }

    /// Gets its files into the empty folder `into`, unless they are on the disk already.
    pub async fn fetch(&self, into: &Path, secrets: &Secrets) -> Result<Fetched, SourceError> {
        let whole = |top: &Path| Fetched { top: top.into(), location: top.into(), commit: None };
        match self {
            Self::Directory { path } if path.exists() => Ok(whole(path)),
            Self::Directory { path } => Err(SourceError::Missing(path.display().to_string())),
            Self::Git { url, revision, path } => {
                let commit = git::check_out(url, revision.as_deref(), into, secrets).await;
                let commit = commit
                    .map_err(|why| SourceError::Fetch(format!("cannot fetch {self}: {why}")))?;
                let location = within(into, &into.join(path.as_deref().unwrap_or(".")))?;
                Ok(Fetched { top: into.canonicalize()?, location, commit: Some(commit) })
            }
            Self::Url { url } => {
                let list = download(url, secrets).await;
                let list =
                    list.map_err(|why| SourceError::Fetch(format!("cannot fetch {self}: {why}")))?;
                fs::create_dir(into.join(".claude-plugin"))?;
                fs::write(into.join(catalogue::FILE), list)?;
                Ok(whole(into))
            }
        }
    }
}

fn github(repo: &str) -> String {
    format!("https://github.com/{}.git", repo.trim_end_matches(".git"))
}

/// The real place of `path`, which must be in `top`.
pub(super) fn within(top: &Path, path: &Path) -> Result<PathBuf, SourceError> {
    let shown = || path.strip_prefix(top).unwrap_or(path).display().to_string();
    let real = path.canonicalize().map_err(|_| SourceError::Missing(shown()))?;
    if real.starts_with(top.canonicalize()?) {
        Ok(real)
    } else {
        Err(SourceError::LeadsOut(shown()))
    }
}

async fn download(url: &str, secrets: &Secrets) -> Result<Vec<u8>, String> {
    let failed = |error: reqwest::Error| root_cause(&error.without_url());
    let client = client_in(secrets.environment(), url)
        .timeout(Duration::from_secs(120))
        .build()
        .map_err(failed)?;
    let response = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > LONGEST_LIST {
            return Err("it is over 16 MB".into());
        }
    }
    Ok(body)
}

/// A complaint about a fetched file, which names its source and not the temporary folder `top`.
pub(super) fn in_source(why: &impl ToString, top: &Path, source: &impl ToString) -> String {
    why.to_string().replace(&*top.to_string_lossy(), &source.to_string())
}

/// An address less any token in it.
pub(super) fn shown(address: &str) -> String {
    if address.starts_with("http") {
        crate::util::http::without_secrets(address)
    } else {
        address.into()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory { path } => write!(f, "{}", path.display()),
            Self::Git { url, revision: Some(revision), .. } => {
                write!(f, "{}#{revision}", shown(url))
            }
            Self::Git { url, .. } | Self::Url { url } => write!(f, "{}", shown(url)),
        }
    }
}
