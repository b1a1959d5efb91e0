//! A folder of working files, the user's or an agent's, and how it is read into a git tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::git::{self, Git, SUBMODULE};
use super::record::{Record, Shelf, Slot};
use super::{apply, files, private};
use crate::secrets::Secrets;

const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];

/// Whether agents must not read the file at this path from the root.
pub type Hidden<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

/// The repository that a checkout belongs to.
#[derive(Clone)]
pub struct Repository {
    /// Git in the user's checkout.
    pub git: Git,
    pub project: PathBuf,
    pub common: PathBuf,
    pub shelf: Shelf,
}

/// A folder of working files.
pub struct Checkout {
    pub repository: Repository,
    pub root: PathBuf,
    pub git: Git,
    git_dir: PathBuf,
    /// Set if it is an agent's worktree.
    pub agent: Option<(Slot, Record)>,
}

/// The files of a checkout at one moment, in an index of our own.
pub struct Snapshot {
    /// Git with that index.
    pub git: Git,
    pub head: String,
    pub tree: String,
    pub submodules: Vec<PathBuf>,
    pub scratch: TempDir,
}

/// Whether `path` is named like a folder of installed packages.
pub fn is_dependency(path: &Path) -> bool {
    DEPENDENCIES.iter().any(|name| path.ends_with(name))
}

impl Repository {
    /// The worktree in `slot`, reached without a look at its `.git`.
    pub fn worktree(&self, slot: &Slot, record: &Record) -> Checkout {
        Checkout {
            repository: self.clone(),
            root: slot.path(),
            git: self.git.at(&record.git_dir, &slot.path()),
            git_dir: record.git_dir.clone(),
            agent: Some((slot.clone(), record.clone())),
        }
    }
}

impl Checkout {
    /// The checkout that holds `folder`. Agents' worktrees are those under `home`.
    pub async fn open(home: &Path, folder: &Path, secrets: &Secrets) -> Result<Self> {
        let folder =
            folder.canonicalize().with_context(|| format!("cannot open {}", folder.display()))?;
        let git = Git::new(&folder, secrets);
        if let Some(slot) = Slot::around(home, &folder) {
            let record = slot.read()?.context("that worktree has been removed")?;
            let common = record.common.clone();
            let project = if record.project.is_dir() { &record.project } else { &common }.clone();
            let git = git.at(&common, &project).configured().await?;
            let repository = Repository { git, project, common, shelf: slot.shelf.clone() };
            return Ok(repository.worktree(&slot, &record));
        }
        let question = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"];
        let output = git.output(&question, b"").await?;
        let answer: Vec<PathBuf> = output.stdout.split(|b| *b == b'\n').map(git::path).collect();
        let (true, [root, git_dir, common, _]) = (output.status.success(), &answer[..]) else {
            bail!(
                "worktrees need a git repository, and git finds none at {} ({}); \
                 run `git init` and make a first commit",
                folder.display(),
                git::line(&output.stderr)
            );
        };
        let common = folder.join(common).canonicalize()?;
        let git = git.at(git_dir, root).configured().await?;
        let shelf = Shelf::of(home, &common);
        let repository = Repository { git: git.clone(), project: root.clone(), common, shelf };
        Ok(Self { repository, root: root.clone(), git, git_dir: git_dir.clone(), agent: None })
    }

    /// The commit that the files are based on.
    async fn head(&self) -> Result<String> {
        let Some((slot, _)) = &self.agent else {
            let head = self.git.resolve("HEAD^{commit}").await?;
            return head.context("worktrees need a commit to start from; make a first commit");
        };
        let branch = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        ensure!(
            branch == Some(slot.reference()),
            "{} is no longer on its branch; run `git switch {}` there",
            self.root.display(),
            slot.branch()
        );
        private::import(&self.repository, slot).await
    }

    /// Reads the files as they are now: tracked, untracked, and the ignored ones in `also`.
    ///
    /// This is `git add --all` in plumbing, since that would run git inside nested repositories.
    pub async fn snapshot(&self, also: &[PathBuf]) -> Result<Snapshot> {
        self.snapshot_without(also, &|_| false).await
    }

    /// The same, less the content of `hidden` files that git does not have already.
    pub async fn snapshot_without(&self, also: &[PathBuf], hidden: Hidden<'_>) -> Result<Snapshot> {
        let head = self.head().await?;
        let scratch = TempDir::with_prefix("deputize-").context("cannot make a scratch folder")?;
        let index = scratch.path().join("index");
        files::copy_index(&self.git_dir.join("index"), &index)?;
        let git = self.git.clone().with("GIT_INDEX_FILE", index);
        if self.agent.as_ref().is_some_and(|(slot, _)| slot.private().exists()) {
            git.bytes(&["read-tree", "--reset", &head]).await?;
        }
        let (vendored, submodules) = self.review_index(&git).await?;

        let changed = ["diff-files", "-z", "--name-only", "--ignore-submodules=all"];
        let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
        let (changed, mut added) = tokio::try_join!(git.paths(&changed), git.paths(&untracked))?;
        let lent = self.lent();
        let is_installed = |path: &Path| is_dependency(path) && !vendored.contains(path);
        added.retain(|path| !path.ancestors().any(|it| is_installed(it) || lent.contains(it)));
        added.retain(|path| !path.ends_with(apply::DRAFT));
        added.extend_from_slice(also);
        let is_there = |path: &PathBuf| files::is_storable(&self.root, path);
        let (mut present, gone): (Vec<_>, Vec<_>) = changed.into_iter().partition(is_there);
        present.extend(added.into_iter().filter(is_there));
        present.retain(|path| !hidden(path));
        git.for_paths(&["update-index", "--force-remove"], &gone).await?;
        git.for_paths(&["update-index", "--add", "--remove", "--replace"], &present).await?;
        let tree = git.text(&["write-tree"]).await?;
        Ok(Snapshot { git, head, tree, submodules, scratch })
    }

    fn lent(&self) -> HashSet<&Path> {
        self.agent.iter().flat_map(|(_, record)| &record.lent).map(PathBuf::as_path).collect()
    }

    /// Drops from the index what would hide a file's real state, or must not be committed.
    /// Returns the dependency folders that the repository tracks, and the submodules.
    async fn review_index(&self, git: &Git) -> Result<(HashSet<PathBuf>, Vec<PathBuf>)> {
        let (mut vendored, mut submodules) = (HashSet::new(), Vec::new());
        let (mut hidden, mut dropped) = (Vec::new(), Vec::new());
        let lent = self.lent();
        let listing = git.bytes(&["ls-files", "-z", "-v", "--stage"]).await?;
        for field in git::fields(&listing) {
            // `TAG MODE ID STAGE`, a tab, and the path.
            let Some(tab) = field.iter().position(|byte| *byte == b'\t') else { continue };
            let (tag, path) = (field[0], git::path(&field[tab + 1..]));
            if path.ancestors().any(|it| lent.contains(it)) {
                dropped.push(path);
            } else if field.get(2..8) == Some(SUBMODULE.as_bytes()) {
                // A repository that an agent made is kept as plain files.
                let is_new = self.agent.as_ref().is_some_and(|it| !it.1.submodules.contains(&path));
                if is_new { &mut dropped } else { &mut submodules }.push(path);
            } else {
                vendored.extend(path.ancestors().filter(|it| is_dependency(it)).map(PathBuf::from));
                if tag == b'h' || (b"Ss".contains(&tag) && files::is_storable(&self.root, &path)) {
                    hidden.push(path);
                }
            }
        }
        git.for_paths(&["update-index", "--force-remove"], &dropped).await?;
        git.for_paths(&["update-index", "--no-assume-unchanged"], &hidden).await?;
        git.for_paths(&["update-index", "--no-skip-worktree"], &hidden).await?;
        Ok((vendored, submodules))
    }
}

impl Snapshot {
    /// A commit with these files: the head if nothing differs from it, else a new one on top.
    pub async fn commit(&self, message: &str) -> Result<String> {
        if self.git.tree_of(&self.head).await? == self.tree {
            return Ok(self.head.clone());
        }
        self.git.commit(&self.tree, &[&self.head], message).await
    }
}
