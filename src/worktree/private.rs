//! The git directory that a confined agent commits to.
//!
//! It borrows the repository's objects and has its own refs, so the agent needs no write access
//! to the real one.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checkout::Repository;
use super::git::Git;
use super::record::{Record, Slot};
use super::{files, import, submodules};
use crate::util::disk;
use crate::util::path::{rebase, rebase_in, resolve};

/// The parts that decide which programs git runs.
pub const PROTECTED: [&str; 3] = ["config", "hooks", "commondir"];

/// The repository's branches and tags, in the form of a `packed-refs` file.
pub async fn refs(git: &Git) -> Result<String> {
    let format = "--format=%(objectname) %(refname)";
    let question = ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"];
    Ok(String::from_utf8_lossy(&git.bytes(&question).await?).into_owned())
}

/// Makes the directory, with the agent's branch at `tip`, and points the worktree at it. Each
/// submodule gets one of its own inside.
pub async fn hand_over(
    repository: &Repository,
    slot: &Slot,
    record: &Record,
    tip: &str,
    refs: &str,
) -> Result<()> {
    let private = slot.private();
    let draft = slot.state().join("draft");
    files::remove(&draft)?;
    let outer = GitDir { repository, slot, record, place: Path::new(""), folder: &draft };
    outer.make(tip, refs, &record.git_dir)?;
    // It names itself, so that a protected file holds the place of one that could name another.
    fs::write(draft.join("commondir"), line("", &private))?;
    fs::create_dir_all(draft.join("refs/heads/agent"))?;
    fs::write(draft.join(slot.reference()), format!("{tip}\n"))?;
    fs::write(draft.join("HEAD"), format!("ref: {}\n", slot.reference()))?;
    let modules = submodules::present(slot, record);
    for module in &modules {
        let repository = &repository.submodule(slot, record, module).await?.repository;
        let folder = &draft.join(slot.module_private(module).strip_prefix(&private)?);
        let inner = GitDir { repository, place: &module.path, folder, ..outer };
        inner.make(
            &module.head,
            &self::refs(&repository.git).await?,
            &slot.module_state(module),
        )?;
    }
    fs::rename(&draft, &private)?;
    for module in modules {
        let pointer = slot.path().join(&module.path).join(".git");
        slot.replace(&pointer, &line("gitdir: ", &slot.module_private(module)))?;
    }
    slot.replace(&slot.path().join(".git"), &line("gitdir: ", &private))
}

/// A private git directory in the making, for the repository at `place` in the worktree.
#[derive(Clone, Copy)]
struct GitDir<'a> {
    repository: &'a Repository,
    slot: &'a Slot,
    record: &'a Record,
    place: &'a Path,
    folder: &'a Path,
}

impl GitDir<'_> {
    /// `state` is the folder whose index it starts with.
    fn make(&self, head: &str, refs: &str, state: &Path) -> Result<()> {
        let folder = self.folder;
        let Repository { git, common, .. } = self.repository;
        let shared = self.slot.link(&self.place.join(".git"), common)?;
        for inner in ["objects/info", "refs/heads", "info", "hooks"] {
            fs::create_dir_all(folder.join(inner))?;
        }
        for name in ["shallow", "info/attributes"] {
            if common.join(name).exists() {
                fs::copy(common.join(name), folder.join(name))?;
            }
        }
        // A filter such as git-crypt keeps its keys under its own name. Git LFS must write there.
        for name in git.filters.iter().filter(|name| *name != "lfs" && !name.contains(['/', '.'])) {
            if common.join(name).is_dir() && !folder.join(name).exists() {
                symlink(shared.join(name), folder.join(name))?;
            }
        }
        fs::write(folder.join("info/exclude"), self.exclude())?;
        fs::write(folder.join("objects/info/alternates"), line("", &shared.join("objects")))?;
        fs::write(folder.join("config"), self.config(&shared, head, self.hooks()?))?;
        fs::write(folder.join("packed-refs"), refs)?;
        fs::write(folder.join("HEAD"), format!("{head}\n"))?;
        files::copy_index(&state.join("index"), &folder.join("index"))
    }

    /// The user's own patterns, and what is lent, which is never to be committed.
    fn exclude(&self) -> Vec<u8> {
        let mut exclude = fs::read(self.repository.common.join("info/exclude")).unwrap_or_default();
        exclude.extend(b"\nnode_modules\n.venv\n");
        // What is watched is ignored already, or an empty folder that the agent may fill.
        let unwatched = self.record.lent.iter().filter(|path| !self.record.watched.contains(path));
        for path in unwatched.filter_map(|path| path.strip_prefix(self.place).ok()) {
            exclude.push(b'/');
            for byte in path.as_os_str().as_bytes() {
                exclude.extend(br"\*?[ ".contains(byte).then_some(b'\\'));
                exclude.push(*byte);
            }
            exclude.push(b'\n');
        }
        exclude
    }

    /// Gives the agent the user's hooks, and returns the `core.hooksPath` that finds them.
    fn hooks(&self) -> Result<Option<PathBuf>> {
        let Repository { git, common, .. } = self.repository;
        let project = &self.record.project;
        let root = self.slot.path();
        let users = match git.hooks.as_deref() {
            None => common.join("hooks"),
            Some(path) if path.starts_with('~') => PathBuf::from(path),
            Some(path) => resolve(&self.repository.project.join(path)),
        };
        if !users.starts_with(common) {
            return Ok(rebase(&users, project, &root));
        }
        for hook in disk::children(&users).filter(|hook| hook.is_file()) {
            let copy = self.folder.join("hooks").join(hook.file_name().unwrap_or_default());
            let real = resolve(&hook);
            match rebase(&real, project, &root) {
                _ if hook.extension().is_some_and(|ending| ending == "sample") => {}
                Some(own) if !real.starts_with(common) => symlink(own, copy)?,
                _ => {
                    fs::copy(&real, &copy)?;
                    let text = fs::read(&real)?;
                    let moved = rebase_in(&text, project, &root);
                    if moved != text && !text.contains(&0) {
                        fs::write(&copy, moved)?;
                    }
                }
            }
        }
        let inner = self.folder.strip_prefix(self.slot.state().join("draft"))?;
        Ok(git.hooks.as_ref().map(|_| self.slot.private().join(inner).join("hooks")))
    }

    /// The repository's settings, less those that cannot work in the sandbox.
    fn config(&self, shared: &Path, head: &str, hooks: Option<PathBuf>) -> String {
        let quoted =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let shared = quoted(&shared.join("config").to_string_lossy());
        let name = quoted(&self.repository.git.name);
        let email = quoted(&self.repository.git.email);
        let format = if head.len() == 64 { "sha256" } else { "sha1" };
        let hooks =
            hooks.map(|path| format!("hooksPath = \"{}\"\n", quoted(&path.to_string_lossy())));
        let hooks = hooks.unwrap_or_default();
        format!(
            "[include]\npath = \"{shared}\"\n\
             [core]\nrepositoryFormatVersion = 1\nbare = false\nfsmonitor = false\n\
             sparseCheckout = false\nsplitIndex = false\n{hooks}\
             [extensions]\nobjectFormat = {format}\n\
             [user]\nname = \"{name}\"\nemail = \"{email}\"\n\
             [commit]\ngpgSign = false\n[tag]\ngpgSign = false\n\
             [lfs]\nstorage = lfs\n\
             [gc]\nauto = 0\n[maintenance]\nauto = false\n"
        )
    }
}

pub fn line(label: &str, path: &Path) -> Vec<u8> {
    [label.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
}

/// Takes a worktree back from an agent that has ended: its commits go on the real branch, and
/// the folder becomes an ordinary linked worktree. The caller holds the claim.
pub async fn take_back(repository: &Repository, slot: &Slot, record: &Record) -> Result<()> {
    super::rebase::complete(repository, slot, record).await?;
    if !slot.private().exists() {
        return Ok(());
    }
    remove_locks(slot, record);
    import::large_files(repository, &slot.private()).await?;
    for module in &record.modules {
        let inner = repository.submodule(slot, record, module).await?.repository;
        import::submodule(&inner, slot, module).await?;
    }
    let tip = import::commits(repository, slot).await?;
    super::rebase::advance(&repository.git, slot, record, &tip).await?;
    let path = slot.path();
    if path.exists() {
        let git = repository.worktree(slot, record).git;
        let walked = path.clone();
        let state = slot.state();
        disk::blocking(move || set_aside(&files::open_up(&walked)?, &state)).await?;
        slot.replace(&path.join(".git"), &line("gitdir: ", &record.git_dir))?;
        git.bytes(&["read-tree", "--reset", &tip]).await?;
    }
    set_aside(&[slot.private()], &slot.state())
}

/// Removes those that a git left which was killed with its owner.
pub fn remove_locks(slot: &Slot, record: &Record) {
    for lock in [record.git_dir.join("index"), record.common.join(slot.reference())] {
        let _ = fs::remove_file(lock.with_extension("lock"));
    }
}

/// Moves `paths` to where no git finds them. They are deleted with the worktree.
fn set_aside(paths: &[PathBuf], state: &Path) -> Result<()> {
    let aside = state.join("aside");
    fs::create_dir_all(&aside)?;
    paths.iter().try_for_each(|path| {
        fs::rename(path, aside.join(uuid::Uuid::new_v4().to_string()))
            .with_context(|| format!("cannot move {}", path.display()))
    })
}
