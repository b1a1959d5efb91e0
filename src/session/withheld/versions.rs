//! Every version of the denied files: as they are now, staged, stashed and committed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::lines::Lines;
use crate::permission::{Rules, Scope};
use crate::session::Services;
use crate::util::disk::blocking;
use crate::util::secrets::Secrets;
use crate::worktree::Git;

/// A denied folder with more files is one of packages or data. Only what git has of it is read.
const MOST_FILES: usize = 50;
const LARGEST_FILE: u64 = 4 << 20;
/// Bounds what is in memory at once.
const BLOBS_AT_ONCE: usize = 32;
/// The most texts that are looked for in the other files. The rest stay withheld.
const MOST_LOOKED_UP: usize = 500;

#[rustfmt::skip]
const LOG: &[&str] = &[
    "log", "--all", "--reflog", "--full-history", "--root", "-m", "--raw", "-z", "--no-abbrev",
    "--no-renames", "--no-color", "--no-show-signature", "--no-follow", "--format=", "--stdin",
    "--ignore-missing",
];
#[rustfmt::skip]
const GREP: &[&str] = &[
    "grep", "-F", "-I", "-h", "-o", "--no-color", "--no-line-number", "--no-column", "-f", "-",
    "HEAD",
];

pub struct Versions {
    pub lines: Lines,
    rules: Rules,
    scope: Scope,
    secrets: Secrets,
    /// The denied files, and when each was last changed as it was read.
    files: HashMap<PathBuf, Option<SystemTime>>,
    /// The project's repository and those inside it that hold denied files. Empty until first read.
    repositories: Vec<Repository>,
    blobs: HashSet<String>,
}

struct Repository {
    root: PathBuf,
    git: Git,
    globs: Vec<String>,
    /// The commits whose history has been read.
    tips: Option<String>,
}

impl Versions {
    pub fn new(rules: Rules, services: &Services) -> Self {
        let home = services.places.home.clone();
        let root = services.places.root.clone();
        Self {
            lines: Lines::default(),
            rules,
            scope: Scope { home, folders: vec![root.clone()], cwd: root, ..Scope::default() },
            secrets: services.secrets.clone(),
            files: HashMap::new(),
            repositories: Vec::new(),
            blobs: HashSet::new(),
        }
    }

    /// Reads the versions that are new since the last call.
    pub async fn catch_up(&mut self) {
        if self.repositories.is_empty() {
            self.find_files().await;
        }
        for at in 0..self.repositories.len() {
            // Where git fails for us, as outside a repository, it has nothing for a command either.
            let _ = self.read_repository(at).await;
        }
        for (path, seen) in &mut self.files {
            let Ok(file) = path.metadata() else { continue };
            if file.is_file() && file.len() <= LARGEST_FILE && *seen != file.modified().ok() {
                let content = tokio::fs::read(path).await.unwrap_or_default();
                self.lines.learn(&content, &self.secrets);
                *seen = file.modified().ok();
            }
        }
    }

    /// Those of `texts` that a committed file which is not denied has too. They give nothing away.
    pub async fn public_among(&self, texts: BTreeSet<&str>) -> HashSet<String> {
        let Some(project) = self.repositories.first() else { return HashSet::new() };
        if texts.is_empty() {
            return HashSet::new();
        }
        let mut texts = Vec::from_iter(texts);
        texts.sort_by_key(|text| text.len());
        texts.truncate(MOST_LOOKED_UP);
        let arguments = project.with_paths(GREP, "glob,exclude");
        let found = project.git.pipe(&arguments, texts.join("\n").as_bytes()).await;
        let found: HashSet<_> = String::from_utf8_lossy(&found.unwrap_or_default())
            .lines()
            .map(str::to_owned)
            .collect();
        // Of two that overlap, git reports only the longer.
        let is_public = |text: &&str| found.iter().any(|other| other.contains(text));
        texts.into_iter().filter(is_public).map(str::to_owned).collect()
    }

    async fn find_files(&mut self) {
        let rules = self.rules.clone();
        let scope = self.scope.clone();
        let files = blocking(move || {
            rules.hidden_paths(&scope).iter().flat_map(|path| files_in(path)).collect::<Vec<_>>()
        })
        .await;
        let project = &self.scope.cwd;
        let inside = files
            .iter()
            .flat_map(|file| file.ancestors())
            .filter(|folder| folder.starts_with(project));
        let mut roots: BTreeSet<&Path> =
            inside.filter(|folder| folder.join(".git").exists()).collect();
        roots.insert(project);
        for root in roots {
            let git = Git::new(root, &self.secrets);
            let globs = self.rules.hidden_globs(root);
            self.repositories.push(Repository { root: root.to_owned(), git, globs, tips: None });
        }
        self.files = files.into_iter().map(|file| (file, None)).collect();
    }

    async fn read_repository(&mut self, at: usize) -> anyhow::Result<()> {
        let repository = &self.repositories[at];
        let Repository { root, git, globs, .. } = repository;
        if globs.is_empty() {
            return Ok(());
        }
        let index =
            git.pipe(&repository.with_paths(&["ls-files", "--stage", "-z"], "glob"), b"").await?;
        let tips = git.text(&["rev-list", "--no-walk", "--all", "--reflog"]).await?;
        let mut history = Vec::new();
        if repository.tips.as_ref() != Some(&tips) {
            let read = repository.tips.iter().flat_map(|tips| tips.lines());
            let read: String = read.map(|tip| format!("^{tip}\n")).collect();
            let log = repository.with_paths(LOG, "glob");
            history = git.pipe(&log, read.as_bytes()).await?;
        }

        let index = String::from_utf8_lossy(&index);
        let history = String::from_utf8_lossy(&history);
        let staged: Vec<_> = index.split('\0').filter_map(|entry| entry.split_once('\t')).collect();
        let fields: Vec<&str> =
            history.split('\0').filter(|field| !field.trim().is_empty()).collect();
        let committed = fields.chunks_exact(2).map(|pair| (pair[0], pair[1]));
        let mut new = BTreeSet::new();
        for (facts, path) in staged.iter().copied().chain(committed) {
            let is_new = |id: &&str| {
                id.len() >= 40 && id.contains(|c| c != '0') && !self.blobs.contains(*id)
            };
            let mut ids = facts.split(' ').filter(is_new).peekable();
            if ids.peek().is_some() && self.rules.hides(&root.join(path), &self.scope) {
                new.extend(ids);
                self.files.entry(root.join(path)).or_default();
            }
        }
        for ids in Vec::from_iter(new).chunks(BLOBS_AT_ONCE) {
            // With no header, each blob comes between empty lines.
            let content = git.pipe(&["cat-file", "--batch="], ids.join("\n").as_bytes()).await?;
            self.lines.learn(&content, &self.secrets);
            self.blobs.extend(ids.iter().map(|id| (*id).to_owned()));
        }
        self.repositories[at].tips = Some(tips);
        Ok(())
    }
}

impl Repository {
    /// `command`, and the denied files as pathspecs with this magic.
    fn with_paths(&self, command: &[&str], magic: &str) -> Vec<String> {
        let paths = self.globs.iter().map(|glob| format!(":({magic}){glob}"));
        command.iter().chain(&["--"]).map(|word| (*word).to_owned()).chain(paths).collect()
    }
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let files: Vec<_> = files.take(MOST_FILES + 1).map(ignore::DirEntry::into_path).collect();
    if files.len() > MOST_FILES { Vec::new() } else { files }
}
