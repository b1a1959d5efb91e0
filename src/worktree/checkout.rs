//! A folder of working files, the user's or an agent's, and how it is read into a git tree.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::artifacts::{self, is_dependency};
use super::git::{self, Git, SUBMODULE};
use super::record::{Module, Record, Scratch, Shelf, Slot};
use super::{apply, files, import};
use crate::util::disk::blocking;
use crate::util::secrets::Secrets;

/// Ignored files of an agent's that pass these sizes are merged, but stay out of its commits.
const LARGEST_COMMITTED: u64 = 1 << 20;
const MOST_COMMITTED: usize = 1000;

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
    /// The ignored files of an agent's that are its work, and that the tree leaves out.
    pub uncommitted: Vec<PathBuf>,
    pub scratch: Scratch,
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

    /// A submodule of that worktree, reached in the same way.
    pub async fn submodule(
        &self,
        slot: &Slot,
        record: &Record,
        module: &Module,
    ) -> Result<Checkout> {
        let common = module.common.clone();
        let root = slot.path().join(&module.path);
        let users = record.project.join(&module.path);
        let project = if users.is_dir() { users } else { common.clone() };
        let git = self.git.anew(&project).at(&common, &project).configured().await?;
        Ok(Checkout {
            git: git.at(&common, &root),
            repository: Self { git, project, common, shelf: self.shelf.clone() },
            root,
            git_dir: slot.module_state(module),
            agent: None,
        })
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
        Self::of_user(git, &folder, |common| Shelf::of(home, common)).await
    }

    /// The user's repository at `path` in this checkout.
    pub async fn nested(&self, path: &Path) -> Result<Self> {
        let folder = self.root.join(path);
        let shelf = |_: &Path| self.repository.shelf.clone();
        let nested = Self::of_user(self.git.anew(&folder), &folder, shelf).await?;
        ensure!(nested.root == folder, "the submodule {} has a broken `.git`", path.display());
        Ok(nested)
    }

    async fn of_user(git: Git, folder: &Path, shelf: impl Fn(&Path) -> Shelf) -> Result<Self> {
        let question = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"];
        let output = git.output(&question, b"").await?;
        let answer: Vec<PathBuf> = output.stdout.split(|b| *b == b'\n').map(git::path).collect();
        if !output.status.success() {
            bail!(
                "worktrees need a git repository, and git finds none at {} ({}); \
                 run `git init` and make a first commit",
                folder.display(),
                git::line(&output.stderr)
            );
        }
        let [root, git_dir, common, _] = &answer[..] else {
            bail!("worktrees need a path with no line break in it; rename {}", folder.display());
        };
        let common = folder.join(common).canonicalize()?;
        let git = git.at(git_dir, root).configured().await?;
        let shelf = shelf(&common);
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
        import::commits(&self.repository, slot).await
    }

    /// Reads the files as they are now: tracked, untracked, an agent's ignored work, and those in
    /// `also`. A submodule that holds one of the last is read as a plain folder of just those.
    ///
    /// This is `git add --all` in plumbing, since that would run git inside nested repositories.
    pub async fn snapshot(&self, also: &[PathBuf]) -> Result<Snapshot> {
        self.snapshot_without(also, &|_| false).await
    }

    /// The same, less the content of `hidden` files that git does not have already.
    pub async fn snapshot_without(&self, also: &[PathBuf], hidden: Hidden<'_>) -> Result<Snapshot> {
        let head = self.head().await?;
        let scratch = self.repository.shelf.scratch()?;
        let index = scratch.path().join("index");
        files::copy_index(&self.git_dir.join("index"), &index)?;
        let git = self.git.clone().with("GIT_INDEX_FILE", index);
        if self.agent.as_ref().is_some_and(|(slot, _)| slot.private().exists()) {
            git.bytes(&["read-tree", "--reset", &head]).await?;
        }
        let (vendored, submodules) = self.review_index(&git, also).await?;

        let changed = ["diff-files", "-z", "--name-only", "--ignore-submodules=all"];
        let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
        let (changed, mut added) = tokio::try_join!(git.paths(&changed), git.paths(&untracked))?;
        let lent = self.lent();
        let markers = added.iter().filter(|path| path.ends_with("pyvenv.cfg"));
        let environments: HashSet<PathBuf> =
            markers.filter_map(|it| Some(it.parent()?.into())).collect();
        let is_installed = |path: &Path| {
            let is_environment = environments.contains(path) && path != Path::new("");
            is_environment || (is_dependency(path) && !vendored.contains(path))
        };
        added.retain(|path| !path.ancestors().any(|it| is_installed(it) || lent.contains(it)));
        let mut uncommitted = Vec::new();
        if self.agent.is_some() {
            let ignored = self.ignored_sources(&git).await?;
            let are_few = ignored.len() <= MOST_COMMITTED;
            for (path, found) in ignored {
                if are_few && found.len() <= LARGEST_COMMITTED && !artifacts::is_personal(&path) {
                    added.push(path);
                } else {
                    uncommitted.push(path);
                }
            }
        }
        added.retain(|path| !apply::is_temporary(path));
        added.extend_from_slice(also);
        let is_there = |path: &PathBuf| files::is_storable(&self.root, path);
        let (mut present, gone): (Vec<_>, Vec<_>) = changed.into_iter().partition(is_there);
        present.extend(added.into_iter().filter(is_there));
        present.retain(|path| !hidden(path));
        git.for_paths(&["update-index", "--force-remove"], &gone).await?;
        git.for_paths(&["update-index", "--add", "--remove", "--replace"], &present).await?;
        let tree = git.text(&["write-tree"]).await?;
        Ok(Snapshot { git, head, tree, submodules, uncommitted, scratch })
    }

    /// The files that `git` ignores here, and that are neither lent nor installed nor built.
    pub async fn ignored_sources(&self, git: &Git) -> Result<Vec<(PathBuf, Metadata)>> {
        let question =
            ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let mut paths = git.paths(&question).await?;
        let root = self.root.clone();
        let lent = self.lent();
        // Git also lists a folder that merely holds nothing but ignored files, before those.
        paths.reverse();
        paths.dedup_by(|outer, inner| inner.starts_with(outer));
        paths.retain(|path| !path.ancestors().any(|it| lent.contains(it)));
        let sources = move |path: &PathBuf| artifacts::sources(&root, &PathBuf::from_iter(path));
        Ok(blocking(move || paths.iter().flat_map(sources).collect()).await)
    }

    fn lent(&self) -> HashSet<&Path> {
        self.agent.iter().flat_map(|(_, record)| &record.lent).map(PathBuf::as_path).collect()
    }

    /// Drops from the index what would hide a file's real state, or must not be committed.
    /// Returns the dependency folders that the repository tracks, and the submodules.
    async fn review_index(
        &self,
        git: &Git,
        also: &[PathBuf],
    ) -> Result<(HashSet<PathBuf>, Vec<PathBuf>)> {
        let mut vendored = HashSet::new();
        let mut submodules = Vec::new();
        let mut hidden = Vec::new();
        let mut dropped = Vec::new();
        let lent = self.lent();
        let listing = git.bytes(&["ls-files", "-z", "-v", "--stage"]).await?;
        for field in git::fields(&listing) {
            // `TAG MODE ID STAGE`, a tab, and the path.
            let Some(tab) = field.iter().position(|byte| *byte == b'\t') else { continue };
            let tag = field[0];
            let path = git::path(&field[tab + 1..]);
            if path.ancestors().any(|it| lent.contains(it)) {
                dropped.push(path);
            } else if field.get(2..8) == Some(SUBMODULE.as_bytes()) {
                // A repository that an agent made is kept as plain files.
                let is_new = self.agent.as_ref().is_some_and(|it| !it.1.submodules.contains(&path));
                let is_opened = also.iter().any(|it| it.starts_with(&path) && *it != path);
                if is_new || is_opened {
                    dropped.push(path);
                } else {
                    submodules.push(path);
                }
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
