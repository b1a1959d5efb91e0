//! Brings what an agent committed out of its private git directory.
//!
//! Git is never run on that from outside the sandbox: its refs are read as text, and its objects
//! are hashed and checked on their way in.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

use super::checkout::Repository;
use super::files;
use super::git::Git;
use super::record::{Module, Slot};
use crate::util::disk;
use crate::util::text::hex;

const MOST_BRANCHES: usize = 100;
const MOST_STASHES: usize = 1000;
const LONGEST_REF: u64 = 4096;
const LONGEST_REF_LIST: u64 = 64 << 20;

/// Copies the agent's commits into the repository, and returns one that has them all and the
/// branch's. No ref moves.
pub async fn commits(repository: &Repository, slot: &Slot) -> Result<String> {
    let git = &repository.git;
    let tip = git.resolve(&slot.reference()).await?;
    let tip = tip.with_context(|| format!("the branch {} has been deleted", slot.branch()))?;
    let private = slot.private();
    let names = ["HEAD", &slot.reference(), "refs/stash"];
    let mut heads: Vec<String> = names.iter().filter_map(|name| read_ref(&private, name)).collect();
    heads.extend(stashes(&private));
    heads.dedup();
    // An agent that wrecked its history still has its files committed.
    if heads.iter().all(|head| *head == tip)
        || fetch(git, &private, slot, &heads, &tip).await.is_err()
    {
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

/// The commits of the agent's stash, latest first. Only its log has the earlier ones.
fn stashes(private: &Path) -> Vec<String> {
    let log = files::read_plain(&private.join("logs/refs/stash"), LONGEST_REF_LIST);
    let log = log.unwrap_or_default();
    let commits = log.lines().rev().filter_map(|line| line.split(' ').nth(1));
    commits.filter(|commit| is_id(commit)).take(MOST_STASHES).map(str::to_owned).collect()
}

/// The agent's other branches that [`commits`] leaves out, each with its commit if that could be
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
    let tip = commits(repository, slot).await?;
    let mut left = Vec::new();
    for (name, commit) in unknown(git, new).await?.into_iter().take(MOST_BRANCHES) {
        let copied = fetch(git, &slot.private(), slot, std::slice::from_ref(&commit), &tip).await;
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
async fn fetch(
    git: &Git,
    private: &Path,
    slot: &Slot,
    heads: &[String],
    known: &str,
) -> Result<()> {
    let private = private.to_owned();
    let state = slot.state();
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
            let from = file.path();
            let to = plain.path().join(&name).join(file.file_name());
            let is_object =
                name != "pack" || from.extension().is_some_and(|e| e == "pack" || e == "idx");
            if is_object && file.file_type()?.is_file() {
                fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
            }
        }
    }
    Ok(plain)
}

/// Copies the agent's commits in a submodule to that one's `repository`, since its own commits
/// may name them.
pub async fn submodule(repository: &Repository, slot: &Slot, module: &Module) -> Result<()> {
    let private = slot.module_private(module);
    if let Some(head) = read_ref(&private, "HEAD").filter(|head| *head != module.head) {
        // With its history wrecked, its files are still merged.
        let _ = fetch(&repository.git, &private, slot, &[head], &module.head).await;
    }
    large_files(repository, &private).await
}

/// Copies the Git LFS objects in `private`, which commits only point to.
pub async fn large_files(repository: &Repository, private: &Path) -> Result<()> {
    let storage = repository.git.lfs_storage.as_deref().unwrap_or("lfs");
    let private = private.to_owned();
    let store = repository.common.join(storage).join("objects");
    disk::blocking(move || {
        let objects = files::walk(&private, Path::new("lfs/objects"), |_| true);
        for (path, _) in objects.filter(|(_, found)| found.is_file()) {
            let id = path.file_name().unwrap_or_default().to_string_lossy();
            if id.len() == 64 && is_id(&id) {
                copy_large_file(&private.join(&path), &id, &store.join(&id[..2]).join(&id[2..4]))
                    .with_context(|| format!("cannot copy the LFS object {id}"))?;
            }
        }
        Ok(())
    })
    .await
}

/// Puts `file` in `folder` as `id`, if that is its hash.
fn copy_large_file(file: &Path, id: &str, folder: &Path) -> io::Result<()> {
    if folder.join(id).exists() {
        return Ok(());
    }
    let Some(mut file) = files::open_plain(file) else { return Ok(()) };
    fs::create_dir_all(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    let mut hash = Sha256::new();
    let mut chunk = vec![0; 1 << 16];
    while let length @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..length]);
        draft.write_all(&chunk[..length])?;
    }
    if hex(&hash.finalize()) == id {
        draft.as_file().set_permissions(file.metadata()?.permissions())?;
        draft.persist(folder.join(id))?;
    }
    Ok(())
}
