//! The git directory that a confined agent commits to.
//!
//! It borrows the repository's objects and has its own refs, so the agent needs no write access
//! to the real one. Git is never run on it from outside the sandbox: its refs are read as text,
//! and its objects are hashed and checked on their way in.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::checkout::Repository;
use super::files;
use super::git::Git;
use super::record::{Record, Slot};
use crate::disk;

/// The parts that decide which programs git runs.
pub const PROTECTED: [&str; 3] = ["config", "hooks", "commondir"];

const MOST_BRANCHES: usize = 100;
const LONGEST_REF: u64 = 4096;
const LONGEST_REF_LIST: u64 = 64 << 20;

/// The repository's branches and tags, in the form of a `packed-refs` file.
pub async fn refs(git: &Git) -> Result<String> {
    let format = "--format=%(objectname) %(refname)";
    let question = ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"];
    Ok(String::from_utf8_lossy(&git.bytes(&question).await?).into_owned())
}

/// Makes the directory, with the agent's branch at `tip`, and points the worktree at it.
pub fn hand_over(git: &Git, slot: &Slot, record: &Record, tip: &str, refs: &str) -> Result<()> {
    let (private, draft) = (slot.private(), slot.state().join("draft"));
    files::remove(&draft)?;
    for folder in ["objects/info", "refs/heads/agent", "info", "hooks"] {
        fs::create_dir_all(draft.join(folder))?;
    }
    for name in ["shallow", "info/attributes"] {
        if record.common.join(name).exists() {
            fs::copy(record.common.join(name), draft.join(name))?;
        }
    }
    let mut exclude = fs::read(record.common.join("info/exclude")).unwrap_or_default();
    exclude.extend(b"\nnode_modules\n.venv\n");
    fs::write(draft.join("info/exclude"), exclude)?;
    fs::write(draft.join("objects/info/alternates"), line("", &record.common.join("objects")))?;
    // It names itself, so that a protected file holds the place of one that could name another.
    fs::write(draft.join("commondir"), line("", &private))?;
    fs::write(draft.join("config"), config(git, record))?;
    fs::write(draft.join("packed-refs"), refs)?;
    fs::write(draft.join(slot.reference()), format!("{tip}\n"))?;
    fs::write(draft.join("HEAD"), format!("ref: {}\n", slot.reference()))?;
    files::copy_index(&record.git_dir.join("index"), &draft.join("index"))?;
    fs::rename(&draft, &private)?;
    slot.replace(&slot.path().join(".git"), &line("gitdir: ", &private))
}

fn line(label: &str, path: &Path) -> Vec<u8> {
    [label.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat()
}

/// The repository's settings, less those that cannot work in the sandbox.
fn config(git: &Git, record: &Record) -> String {
    let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let shared = quoted(&record.common.join("config").to_string_lossy());
    let (name, email) = (quoted(&git.name), quoted(&git.email));
    let format = if record.base.len() == 64 { "sha256" } else { "sha1" };
    format!(
        "[include]\npath = \"{shared}\"\n\
         [core]\nrepositoryFormatVersion = 1\nbare = false\nfsmonitor = false\n\
         sparseCheckout = false\nsplitIndex = false\n\
         [extensions]\nobjectFormat = {format}\n\
         [user]\nname = \"{name}\"\nemail = \"{email}\"\n\
         [commit]\ngpgSign = false\n[tag]\ngpgSign = false\n\
         [diff]\nignoreSubmodules = dirty\n\
         [gc]\nauto = 0\n[maintenance]\nauto = false\n"
    )
}

/// Copies the agent's commits into the repository, and returns one that has them all and the
/// branch's. No ref moves.
pub async fn import(repository: &Repository, slot: &Slot) -> Result<String> {
    let git = &repository.git;
    let tip = git.resolve(&slot.reference()).await?;
    let tip = tip.with_context(|| format!("the branch {} has been deleted", slot.branch()))?;
    let private = slot.private();
    let names = ["HEAD", &slot.reference(), "refs/stash"];
    let mut heads: Vec<String> = names.iter().filter_map(|name| read_ref(&private, name)).collect();
    heads.dedup();
    // An agent that wrecked its history still has its files committed.
    if heads.iter().all(|head| *head == tip) || fetch(git, slot, &heads, &tip).await.is_err() {
        return Ok(tip);
    }
    let mut question = vec!["merge-base", "--independent", &tip];
    question.extend(heads.iter().map(String::as_str));
    let answer = git.text(&question).await?;
    match answer.lines().collect::<Vec<_>>()[..] {
        [only] if only == tip || only == heads[0] => Ok(only.into()),
        ref parents => {
            let message = "Keep what the agent stashed or left behind";
            git.commit(&git.tree_of(&heads[0]).await?, parents, message).await
        }
    }
}

/// The agent's other branches that [`import`] leaves out, each with its commit if that could be
/// copied into the repository. No ref points there, so git will prune it in time.
pub async fn side_branches(
    repository: &Repository,
    slot: &Slot,
) -> Result<Vec<(String, Option<String>)>> {
    let git = &repository.git;
    let mut branches = branches(&slot.private());
    branches.remove(&slot.branch());
    let new = unknown(git, branches).await?;
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let tip = import(repository, slot).await?;
    let mut left = Vec::new();
    for (name, commit) in unknown(git, new).await?.into_iter().take(MOST_BRANCHES) {
        let copied = fetch(git, slot, std::slice::from_ref(&commit), &tip).await;
        left.push((name, copied.is_ok().then_some(commit)));
    }
    Ok(left)
}

/// Branches' commits, by name.
type Branches = BTreeMap<String, String>;

fn branches(private: &Path) -> Branches {
    let packed = files::read_plain(&private.join("packed-refs"), LONGEST_REF_LIST);
    let packed = packed.iter().flat_map(|text| text.lines()).filter_map(|line| {
        let (commit, name) = line.split_once(" refs/heads/")?;
        is_id(commit).then(|| (name.to_owned(), commit.to_owned()))
    });
    let heads = private.join("refs/heads");
    let loose = ignore::WalkBuilder::new(&heads).standard_filters(false).build().flatten();
    let loose = loose.take(MOST_BRANCHES).filter_map(|entry| {
        let name = entry.path().strip_prefix(&heads).ok()?.to_str()?;
        Some((name.to_owned(), read_ref(private, &format!("refs/heads/{name}"))?))
    });
    // A loose ref is newer than its packed namesake, and comes later so as to replace it.
    packed.chain(loose).collect()
}

/// Those of `branches` whose commit the repository does not have.
async fn unknown(git: &Git, mut branches: Branches) -> Result<Branches> {
    let commits: String = branches.values().map(|commit| format!("{commit}\n")).collect();
    let answer = git.pipe(&["cat-file", "--batch-check"], commits.as_bytes()).await?;
    let answer = String::from_utf8_lossy(&answer);
    let missing: HashSet<_> = answer.lines().filter_map(|it| it.strip_suffix(" missing")).collect();
    branches.retain(|_, commit| missing.contains(commit.as_str()));
    Ok(branches)
}

/// The commit that a ref in `private` names.
fn read_ref(private: &Path, name: &str) -> Option<String> {
    let read = |name: &str| {
        let loose = files::read_plain(&private.join(name), LONGEST_REF);
        loose.map(|text| text.trim().to_owned()).or_else(|| {
            let packed = files::read_plain(&private.join("packed-refs"), LONGEST_REF_LIST)?;
            packed.lines().find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.into()))
        })
    };
    let mut value = read(name)?;
    if let Some(target) = value.strip_prefix("ref: ") {
        value = (target.starts_with("refs/") && !target.contains("..")).then(|| read(target))??;
    }
    is_id(&value).then_some(value)
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Brings in what `heads` need beyond `known`.
async fn fetch(git: &Git, slot: &Slot, heads: &[String], known: &str) -> Result<()> {
    let (private, state) = (slot.private(), slot.state());
    let objects = disk::blocking(move || plain_objects(&private, &state)).await?;
    let wanted: String = heads.iter().map(|head| format!("{head}^{{commit}}\n")).collect();
    let wanted = format!("{wanted}^{known}\n");
    // Quoted, since a colon would divide the path.
    let quoted = objects.path().to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
    let lender = git.clone().with("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{quoted}\""));
    let pack =
        lender.pipe(&["pack-objects", "--revs", "--stdout", "-q"], wanted.as_bytes()).await?;
    git.pipe(&["unpack-objects", "--strict", "-q"], &pack).await?;
    // An object filed under a false name has arrived under its true one, and is missed here.
    git.pipe(&["rev-list", "--objects", "--quiet", "--stdin"], wanted.as_bytes()).await?;
    Ok(())
}

/// The agent's object files alone, without links, pipes or pointers to other repositories.
fn plain_objects(private: &Path, state: &Path) -> Result<TempDir> {
    let plain = TempDir::new_in(state)?;
    for folder in private.join("objects").read_dir()? {
        let name = folder?.file_name();
        let folder = Path::new("objects").join(&name);
        if (name.len() != 2 && name != "pack") || !files::is_folder(private, &folder) {
            continue;
        }
        fs::create_dir(plain.path().join(&name))?;
        for file in private.join(folder).read_dir()? {
            let file = file?;
            let (from, to) = (file.path(), plain.path().join(&name).join(file.file_name()));
            let is_object =
                name != "pack" || from.extension().is_some_and(|e| e == "pack" || e == "idx");
            if is_object && file.file_type()?.is_file() {
                fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
            }
        }
    }
    Ok(plain)
}

/// Takes a worktree back from an agent that has ended: its commits go on the real branch, and
/// the folder becomes an ordinary linked worktree. The caller holds the claim.
pub async fn take_back(repository: &Repository, slot: &Slot, record: &Record) -> Result<()> {
    if !slot.private().exists() {
        return Ok(());
    }
    // Left by a git that was killed with its owner.
    let locks = [record.git_dir.join("index"), record.common.join(slot.reference())];
    for lock in locks {
        let _ = fs::remove_file(lock.with_extension("lock"));
    }
    let tip = import(repository, slot).await?;
    repository.git.bytes(&["update-ref", &slot.reference(), &tip]).await?;
    let path = slot.path();
    if path.exists() {
        let git = repository.worktree(slot, record).git;
        let (walked, state) = (path.clone(), slot.state());
        disk::blocking(move || set_aside(&files::open_up(&walked)?, &state)).await?;
        slot.replace(&path.join(".git"), &line("gitdir: ", &record.git_dir))?;
        git.bytes(&["read-tree", "--reset", &tip]).await?;
    }
    set_aside(&[slot.private()], &slot.state())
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
