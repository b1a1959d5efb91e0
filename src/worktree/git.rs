//! Runs `git` so that neither the environment nor anything an agent wrote can steer it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;

use crate::util::process::{self, Ending, Group};
use crate::util::secrets::Secrets;

/// For every call. Off is what runs programs, and what makes an index differ from the files.
const SETTINGS: &[&str] = &[
    "checkout.workers=0",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
    "merge.directoryRenames=false",
    "submodule.recurse=false",
];

/// The inherited `GIT_` variables that say who the user is, and not where the repository is.
const INHERITED: &[&str] = &["GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_EXEC_PATH"];

/// Goes before a filter's command, so that `./clean.sh` is the user's copy and not an agent's.
const IN_PROJECT: &str =
    "cd \"$DEPUTIZE_PROJECT\" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; ";

/// Bounds the processes and pipes of many agents that start together.
static RUNNING: Semaphore = Semaphore::const_new(16);

/// The mode that git gives a submodule.
pub const SUBMODULE: &str = "160000";

/// A way to call git: in which folder, on which repository, with which index.
#[derive(Clone)]
pub struct Git {
    secrets: Secrets,
    folder: PathBuf,
    settings: Vec<String>,
    variables: Vec<(&'static str, OsString)>,
    /// The name on commits: the user's, if git knows it.
    pub name: String,
    /// The address on commits.
    pub email: String,
    /// The names of the user's filters.
    pub filters: BTreeSet<String>,
    /// The user's `core.hooksPath`.
    pub hooks: Option<String>,
    /// The user's `lfs.storage`.
    pub lfs_storage: Option<String>,
}

/// A file in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub mode: String,
    pub id: String,
}

/// A path that differs between two trees.
#[derive(Clone, Debug)]
pub struct Difference {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Git {
    /// Git as it would find its repository from `folder`, which must be the user's.
    pub fn new(folder: &Path, secrets: &Secrets) -> Self {
        Self {
            secrets: secrets.clone(),
            folder: folder.to_owned(),
            settings: SETTINGS.iter().map(ToString::to_string).collect(),
            variables: Vec::new(),
            name: "deputize".into(),
            email: "deputize@localhost".into(),
            filters: BTreeSet::new(),
            hooks: None,
            lfs_storage: None,
        }
    }

    /// Git for another repository of the user's, with none of this one's settings.
    pub fn anew(&self, folder: &Path) -> Self {
        Self::new(folder, &self.secrets)
    }

    /// Git on the files in `folder`, whatever their `.git` says.
    pub fn at(&self, git_dir: &Path, folder: &Path) -> Self {
        let git = Self { folder: folder.to_owned(), ..self.clone() };
        git.with("GIT_DIR", git_dir).with("GIT_WORK_TREE", folder)
    }

    /// The same, with one more environment variable.
    pub fn with(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    /// Takes on the user's identity, and ties their filters to the present folder.
    pub async fn configured(mut self) -> Result<Self> {
        let listing = self.text(&["config", "--list", "-z"]).await?;
        let mut hooks = Vec::new();
        for (key, value) in listing.split('\0').filter_map(|item| item.split_once('\n')) {
            let is_filter = key.starts_with("filter.") && !key.ends_with(".required");
            let filter = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.'));
            self.filters.extend(filter.map(|(name, _)| name.to_owned()));
            match key {
                _ if value.is_empty() && is_filter => self.settings.push(format!("{key}=")),
                _ if value.is_empty() => {}
                _ if is_filter => self.settings.push(format!("{key}={IN_PROJECT}{value}")),
                "user.name" => self.name = value.into(),
                "user.email" => self.email = value.into(),
                "core.hookspath" => hooks.push(value),
                "lfs.storage" => self.lfs_storage = Some(value.into()),
                _ => {}
            }
        }
        // The last is our own.
        self.hooks = hooks.iter().nth_back(1).map(ToString::to_string);
        self.settings.push(format!("user.name={}", self.name));
        self.settings.push(format!("user.email={}", self.email));
        let project = self.folder.clone();
        Ok(self.with("DEPUTIZE_PROJECT", project))
    }

    /// Runs git to its end, whatever its exit code.
    pub async fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Output> {
        let _turn = RUNNING.acquire().await?;
        let mut command = process::command_with(Ending::Terminate, "git", &self.secrets)?;
        for (name, _) in self.secrets.environment().all() {
            let text = name.to_string_lossy();
            if text.starts_with("GIT_") && !INHERITED.iter().any(|kept| text.starts_with(kept)) {
                command.env_remove(&name);
            }
        }
        // With `-C`, a relative folder in PATH cannot find an agent's own `git`.
        command.current_dir("/").arg("-C").arg(&self.folder);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        command.envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group::spawn_with(Ending::Terminate, &mut command)
            .context("cannot run git; is it installed?")?;
        let child = &mut group.child;
        let stdin = child.stdin.take();
        // If git stops reading, its exit code tells why.
        let feed = async move { stdin?.write_all(input).await.ok() };
        let (_, stdout, stderr) =
            tokio::join!(feed, drain(child.stdout.take()), drain(child.stderr.take()));
        let output = Output { status: child.wait().await?, stdout: stdout?, stderr: stderr? };
        tracing::debug!(
            folder = %self.folder.display(),
            arguments = ?arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            exit_code = output.status.code(),
            stderr = line(&output.stderr),
            "git ran"
        );
        Ok(output)
    }

    /// What git prints when given `input`. A failure is an error in git's words.
    pub async fn pipe(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(arguments, input).await?;
        if !output.status.success() {
            let name = arguments.first().map(|name| name.as_ref().display().to_string());
            let said = String::from_utf8_lossy(&output.stderr);
            bail!("git {} failed: {}", name.unwrap_or_default(), said.trim());
        }
        Ok(output.stdout)
    }

    /// What git prints.
    pub async fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.pipe(arguments, b"").await
    }

    /// What git prints, less the last line break.
    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(line(&self.bytes(arguments).await?))
    }

    /// The answer of a command that exits 1 when there is none.
    pub async fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.output(arguments, b"").await?;
        match output.status.code() {
            Some(0) => Ok(Some(line(&output.stdout))),
            Some(1) => Ok(None),
            _ => bail!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
        }
    }

    /// The object that `name` stands for, if any.
    pub async fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.ask(&["rev-parse", "--quiet", "--verify", name]).await
    }

    /// The tree of `commit`.
    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    }

    /// Makes a commit that no branch has yet.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        let message = format!("{}\n", message.replace('\0', "").trim());
        Ok(line(&self.pipe(&arguments, message.as_bytes()).await?))
    }

    /// Gives `paths`, if there are any, to a command that takes `-z --stdin`.
    pub async fn for_paths(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<()> {
        if !paths.is_empty() {
            let input = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
            let input = input.collect::<Vec<_>>().concat();
            self.pipe(&[arguments, &["-z", "--stdin"]].concat(), &input).await?;
        }
        Ok(())
    }

    /// The paths that a command with `-z` lists.
    pub async fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes(arguments).await?).map(path).collect())
    }

    /// Every path that differs between two trees. A rename is a removal and an addition.
    pub async fn differences(&self, before: &str, after: &str) -> Result<Vec<Difference>> {
        let arguments = ["diff-tree", "-r", "-z", "--ignore-submodules=none", before, after];
        let listing = self.bytes(&arguments).await?;
        let entry = |mode: &str, id: &str| {
            (mode != "000000").then(|| Entry { mode: mode.into(), id: id.into() })
        };
        let mut fields = fields(&listing);
        let mut differences = Vec::new();
        while let (Some(facts), Some(name)) = (fields.next(), fields.next()) {
            let facts = line(facts);
            let facts: Vec<&str> = facts.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old, new, _] = facts[..] else {
                bail!("cannot read what git diff-tree printed");
            };
            let before = entry(old_mode, old);
            let after = entry(new_mode, new);
            differences.push(Difference { path: path(name), before, after });
        }
        Ok(differences)
    }
}

impl Difference {
    /// The path as text.
    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// Git's output as text, less the last line break.
pub fn line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
}

/// The parts of what git prints with `-z`.
pub fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// A path that git printed, which need not be UTF-8.
pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
