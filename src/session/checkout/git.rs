//! Asking git about the user's checkout, with nothing run that its settings name.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::util::secrets::Secrets;
use crate::worktree::Git;

pub struct InertGit {
    git: Git,
    root: PathBuf,
    flags: Vec<String>,
}

impl InertGit {
    /// `None` outside a repository.
    pub async fn at(root: &Path, secrets: &Secrets) -> Option<Self> {
        if !root.join(".git").exists() {
            return None;
        }
        let git = Git::new(root, secrets).with("GIT_NO_LAZY_FETCH", "1");
        let filters = git.clone().configured().await.ok()?.filters;
        let mut flags =
            vec!["--no-optional-locks".into(), "-c".into(), "protocol.allow=never".into()];
        for name in filters {
            // `-c` could not switch such a filter off.
            if name.contains('=') {
                return None;
            }
            for setting in ["clean=", "process=", "required=false"] {
                flags.extend(["-c".into(), format!("filter.{name}.{setting}")]);
            }
        }
        Some(Self { git, root: root.to_owned(), flags })
    }

    async fn run(&self, words: &str, input: &str) -> Option<Vec<u8>> {
        let all: Vec<&str> =
            self.flags.iter().map(String::as_str).chain(words.split(' ')).collect();
        self.git.pipe(&all, input.as_bytes()).await.ok()
    }

    /// The files and folders with uncommitted changes, from the root.
    pub async fn uncommitted(&self) -> Option<Vec<String>> {
        let words = "status --porcelain -z --no-renames --ignore-submodules=all -unormal";
        let status = self.run(words, "").await?;
        let path = |entry: &[u8]| Some(String::from_utf8_lossy(entry.get(3..)?).into_owned());
        Some(status.split(|byte| *byte == 0).filter_map(path).collect())
    }

    /// Each tracked file and, if that is as the index has it, its object's id and size.
    pub async fn tracked(&self) -> Option<HashMap<PathBuf, Option<(String, u64)>>> {
        let (listed, changed) = tokio::join!(
            self.run("ls-files --stage -v -z", ""),
            self.run("diff-files --name-only -z --ignore-submodules=all", "")
        );
        let path = |bytes: &[u8]| self.root.join(OsStr::from_bytes(bytes));
        let mut files = HashMap::new();
        let mut same = Vec::new();
        for entry in listed?.split(|byte| *byte == 0) {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let file = path(&entry[tab + 1..]);
            // With any other tag, git does not look at the file.
            if let ["H", "100644" | "100755", id, "0"] =
                str::from_utf8(&entry[..tab]).ok()?.split(' ').collect::<Vec<_>>()[..]
            {
                same.push((file.clone(), id.to_owned()));
            }
            files.insert(file, None);
        }
        let ids: String = same.iter().map(|(_, id)| format!("{id}\n")).collect();
        let sizes = self.run("cat-file --buffer --batch-check=%(objectsize)", &ids).await?;
        for ((file, id), size) in same.into_iter().zip(String::from_utf8_lossy(&sizes).lines()) {
            files.insert(file, size.parse().ok().map(|size| (id, size)));
        }
        for file in changed?.split(|byte| *byte == 0).filter(|file| !file.is_empty()) {
            files.insert(path(file), None);
        }
        Some(files)
    }

    /// The content of each of these objects that git still has.
    pub async fn blobs(&self, ids: &[&str]) -> HashMap<String, Vec<u8>> {
        let mut blobs = HashMap::new();
        if ids.is_empty() {
            return blobs;
        }
        let printed = self.run("cat-file --buffer --batch", &(ids.join("\n") + "\n")).await;
        let mut rest = printed.as_deref().unwrap_or_default();
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            if let [id, "blob", size] = header.split(' ').collect::<Vec<_>>()[..]
                && let Some((content, after)) =
                    size.parse().ok().and_then(|it| rest.split_at_checked(it))
            {
                blobs.insert(id.to_owned(), content.to_vec());
                rest = after.get(1..).unwrap_or_default();
            }
        }
        blobs
    }
}
