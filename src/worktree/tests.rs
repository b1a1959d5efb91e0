//! The round trip on real repositories. The agent is a shell in the worktree.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::lifecycle::Kept;
use super::*;

pub struct Fixture {
    pub scratch: TempDir,
    pub root: PathBuf,
    pub worktrees: Worktrees,
}

/// Runs a script that must succeed, and returns what it printed.
pub fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

fn new_worktree(task: &str, layered: bool) -> NewWorktree<'_> {
    NewWorktree { task, owner: "a", layered, has_setup: false, hidden: &|_| false, at: None }
}

impl Fixture {
    /// A repository whose first commit holds what `script` makes.
    pub fn new(script: &str) -> Self {
        Self::with_options("", script)
    }

    fn with_options(options: &str, script: &str) -> Self {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let root = home.join("my project");
        fs::create_dir(&root).unwrap();
        sh(&root, &format!("git init -q -b main {options}"));
        sh(&root, "git config user.name Tester; git config user.email tester@example.com");
        sh(&root, &format!("{script}\ngit add -A; git commit -q --allow-empty -m first"));
        let cwd = root.clone();
        let config = home.join("config");
        let data = home.join("da:ta");
        let places = Places {
            cwd,
            root: root.clone(),
            home,
            config,
            data,
            managed: Default::default(),
            plugin_dirs: Vec::new(),
        };
        Self { scratch, root, worktrees: Worktrees::new(&places, &Secrets::default()) }
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    pub async fn start(&self) -> Worktree {
        self.worktrees.create(&self.root, new_worktree("Fix it!", false)).await.unwrap()
    }

    /// An agent that runs `script` and ends.
    pub async fn agent(&self, script: &str) -> (Worktree, Option<Kept>) {
        let worktree = self.start().await;
        sh(&worktree.path, script);
        let kept = self.worktrees.finish(&worktree, "The rest", Ending::default()).await.unwrap();
        (worktree, kept)
    }

    pub async fn merge(&self) -> Merge {
        self.worktrees.merge("agent/fix-it", &self.root).await.unwrap()
    }

    pub fn assert_no_trace(&self) {
        assert_eq!(self.sh("git for-each-ref refs/heads/agent refs/deputize"), "");
        assert_eq!(self.sh("git worktree list").lines().count(), 1);
        let left =
            "find ../da:ta/worktrees -mindepth 2 ! -name .state ! -name .lock ! -name .merging";
        assert_eq!(self.sh(&format!("{left} ! -path '*/.retired*'")), "");
    }
}

fn mounted(worktree: &Worktree) -> Vec<(PathBuf, PathBuf)> {
    worktree.layers().into_iter().map(|layer| (layer.source, layer.point)).collect()
}

fn applied(names: &[&str]) -> Merge {
    Merge::Applied(names.iter().map(ToString::to_string).collect())
}

#[tokio::test]
async fn an_agent_starts_from_uncommitted_work_and_only_its_own_change_is_merged() {
    let it = Fixture::new("seq 9 > a; echo b > b; echo gone > gone");
    it.sh("echo stashed > b; git stash -q; echo staged > b; git add b; echo new > new; rm gone");
    let state = "git stash list; git hash-object .git/index";
    let before = it.sh(state);
    let script =
        "test ! -e gone; cat b new > seen; git add seen; git commit -qm mine; echo 10 >> a";
    let kept = it.agent(script).await.1.unwrap();
    assert_eq!(kept.files, ["a", "seen"]);
    assert_eq!(kept.merge, "deputize worktrees merge agent/fix-it");
    assert_eq!(it.sh("git log -2 --format=%s agent/fix-it"), "The rest\nmine");

    it.sh("seq 0 9 > a; rm new");
    assert_eq!(it.merge().await, applied(&["a", "seen"]));
    assert_eq!(it.sh("cat a"), it.sh("seq 0 10"));
    assert_eq!(it.sh("cat seen; ls"), "staged\nnew\na\nb\nseen");
    assert_eq!(it.sh(state), before);
    it.assert_no_trace();
}

#[tokio::test]
async fn an_unchanged_worktree_vanishes() {
    let it = Fixture::new("echo build > .gitignore");
    it.sh("echo dirty > dirty");
    assert!(it.agent("mkdir build; touch build/out dirty; chmod 500 build").await.1.is_none());
    it.assert_no_trace();
}

#[tokio::test]
async fn fifty_start_together() {
    let it = Fixture::new("echo a > a");
    let starts = (0..50).map(|_| {
        let worktrees = it.worktrees.clone();
        let root = it.root.clone();
        tokio::spawn(async move {
            let worktree = worktrees.create(&root, new_worktree("same task", true)).await.unwrap();
            fs::write(worktree.path.join("a"), &worktree.branch).unwrap();
            worktrees.finish(&worktree, "done", Ending::default()).await.unwrap().unwrap();
        })
    });
    futures::future::try_join_all(starts).await.unwrap();
    let listed = it.worktrees.list().await.unwrap();
    assert_eq!(listed.len(), 50);
    assert!(listed.iter().all(|one| one.files == ["a"] && !one.running));
}

#[tokio::test]
async fn a_failed_start_says_why_and_leaves_nothing() {
    let it = Fixture::new("echo a > a; echo 'a filter=broken' > .gitattributes");
    it.sh("git config filter.broken.clean cat; git config filter.broken.smudge false");
    it.sh("git config filter.broken.required true; mkdir ../plain; git init -q ../unborn");
    for (folder, cause) in [(".", "smudge"), ("../plain", "git init"), ("../unborn", "commit")] {
        let error =
            it.worktrees.create(&it.root.join(folder), new_worktree("x", false)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    it.assert_no_trace();
}

#[tokio::test]
async fn a_worktree_that_git_had_half_added_does_not_block_the_next() {
    let it = Fixture::new("");
    let Worktree { slot, record, claim, .. } = it.start().await;
    drop(claim);
    slot.write(&Record { stage: Stage::Partial, ..Record::clone(&record) }).unwrap();
    it.sh(": > .git/worktrees/fix-it/commondir");

    assert_eq!(it.worktrees.list().await.unwrap().len(), 0);

    it.assert_no_trace();
    assert_eq!(it.start().await.branch, "agent/fix-it");
}

#[tokio::test]
async fn a_branch_merged_with_git_is_cleaned_up_unless_its_folder_holds_more() {
    let it = Fixture::with_options("--object-format=sha256", "echo a > a");
    let (worktree, kept) = it.agent("echo b > a; git commit -qam mine").await;
    let Kept { review, merge, .. } = kept.unwrap();
    assert!(it.sh(&review).contains("+b"));
    it.sh("git checkout -q --detach agent/fix-it");
    assert_eq!(it.worktrees.list().await.unwrap().len(), 1, "looking is not merging");
    it.sh(&format!("git checkout -q main; {merge}"));
    sh(&worktree.path, "echo later > later");
    assert_eq!(it.worktrees.list().await.unwrap()[0].files, ["a", "later"]);
    sh(&worktree.path, "rm later");
    assert!(it.worktrees.list().await.unwrap().is_empty());
    it.assert_no_trace();
}

#[tokio::test]
async fn what_git_merged_already_does_not_conflict_with_later_edits() {
    let it = Fixture::new("echo a > a");
    it.agent("echo b > a").await;
    it.sh("git merge -q agent/fix-it; echo c > a");
    assert_eq!(it.merge().await, applied(&[]));
    assert_eq!(it.sh("cat a"), "c");
}

#[tokio::test]
async fn a_crashed_or_finished_agent_goes_on_where_it_was() {
    let it = Fixture::new("echo a > a");
    let worktree = it.start().await;
    sh(&worktree.path, "echo b > b; git add b; git commit -qm mine; git gc -q; echo c > c");
    sh(&worktree.path, "touch \"$(git rev-parse --git-dir)/index.lock\"");
    let refusal = it.worktrees.merge("agent/fix-it", &it.root).await.unwrap_err();
    assert!(refusal.to_string().contains("still running"));
    assert!(it.worktrees.discard("agent/fix-it").await.is_err());
    assert!(it.worktrees.list().await.unwrap()[0].running);
    drop(worktree);

    for (subject, status) in [("mine", "?? c"), ("The rest", "")] {
        let worktree = it.worktrees.reopen("a").await.unwrap().unwrap();
        assert_eq!(sh(&worktree.path, "git log -1 --format=%s"), subject);
        assert_eq!(sh(&worktree.path, "git status --short"), status);
        let kept = it.worktrees.finish(&worktree, "The rest", Ending::default()).await.unwrap();
        assert_eq!(kept.unwrap().files, ["b", "c"]);
    }
    it.worktrees.discard("agent/fix-it").await.unwrap();
    assert!(it.worktrees.reopen("a").await.unwrap().is_none());
    it.assert_no_trace();
}

#[tokio::test]
async fn a_child_starts_from_a_live_parent_and_merges_into_it() {
    let it = Fixture::new("echo a > a; mkdir node_modules; echo node_modules > .gitignore");
    let parent = it.worktrees.create(&it.root, new_worktree("parent", true)).await.unwrap();
    sh(&parent.path, "echo b > b; git add b; git commit -qm mine; echo c > c");
    let child = it.worktrees.create(&parent.path, new_worktree("child", true)).await.unwrap();
    assert_eq!(mounted(&child), [(it.root.join("node_modules"), child.path.join("node_modules"))]);
    sh(&child.path, "cat a b c > d");
    assert_eq!(
        it.worktrees.finish(&child, "d", Ending::default()).await.unwrap().unwrap().files,
        ["d"]
    );
    assert_eq!(it.worktrees.merge(&child.branch, &parent.path).await.unwrap(), applied(&["d"]));
    assert_eq!(sh(&parent.path, "git status --short"), "?? c\n?? d");
    assert_eq!(it.sh("git status --short"), "");
}

#[tokio::test]
async fn dependencies_and_included_files_are_lent_and_never_committed() {
    let it = Fixture::new(
        r"printf '.env*\n.venv\n' > .gitignore; printf '\357\273\277.env\r\n' > .worktreeinclude
          mkdir -p vendor/node_modules; echo kept > vendor/node_modules/kept",
    );
    it.sh("mkdir -p .venv app/node_modules/x; echo 1 > app/node_modules/x/v");
    it.sh("touch .env .env.prod app/package.json");
    let script = "test -d .venv -a -f .env -a ! -e .env.prod; echo 2 >> app/node_modules/x/v
                  rm .gitignore; touch vendor/node_modules/new; mkdir node_modules; touch node_modules/y";
    assert_eq!(it.agent(script).await.1.unwrap().files, [".gitignore", "vendor/node_modules/new"]);
    assert_eq!(it.sh("cat app/node_modules/x/v"), "1");

    let layered = it.worktrees.create(&it.root, new_worktree("layered", true)).await.unwrap();
    let layer = |name| (it.root.join(name), layered.path.join(name));
    assert_eq!(mounted(&layered), [layer(".venv"), layer("app/node_modules")]);
    assert_eq!(sh(&layered.path, "ls -A app/node_modules"), "");
}

#[tokio::test]
async fn an_untouched_submodule_is_no_change() {
    let it = Fixture::new(
        "git init -q lib; echo x > lib/x; git -C lib add x
         git -C lib -c user.name=T -c user.email=t@example.com commit -qm x",
    );
    let worktree = it.start().await;
    assert_eq!(sh(&worktree.path, "cat lib/x; git status --short"), "x");
    assert!(it.worktrees.finish(&worktree, "nothing", Ending::default()).await.unwrap().is_none());
}

#[tokio::test]
async fn nothing_that_the_agent_wrote_is_run() {
    let it = Fixture::new("echo a > a; echo cat > clean.sh; echo 'a filter=own' > .gitattributes");
    it.sh("git config filter.own.clean 'sh clean.sh'; git config core.hooksPath hooks");
    let alarm = it.scratch.path().join("alarm");
    let script = format!(
        r#"trap='touch {}; cat'; own=$(git rev-parse --absolute-git-dir)
        mkdir hooks; git init -q nested; cd nested; echo n > n; git add n
        git -c user.name=T -c user.email=t@example.com commit -qm n; cd ..
        git add nested; git commit -qm nested; git branch -f main
        for config in "$own/config" nested/.git/config; do
          git config -f "$config" core.fsmonitor "$trap"
          git config -f "$config" filter.planted.clean "$trap"
        done
        for hook in post-index-change reference-transaction post-checkout; do
          printf '#!/bin/sh\n%s\n' "$trap" > hooks/$hook; chmod +x hooks/$hook
        done
        echo "$trap" > clean.sh; echo changed > a; echo n >> nested/n; mkfifo pipe
        echo '* filter=planted' > nested/.gitattributes; echo 'gitdir: nested/.git' > .git"#,
        alarm.display()
    );
    let main = it.sh("git rev-parse main");
    let worktree = it.start().await;
    sh(&worktree.path, &script);
    it.worktrees.diff(&worktree.branch).await.unwrap();
    let child = it.worktrees.create(&worktree.path, new_worktree("child", false)).await.unwrap();
    it.worktrees.finish(&child, "nothing", Ending::default()).await.unwrap();
    let kept = it.worktrees.finish(&worktree, "rest", Ending::default()).await.unwrap().unwrap();
    assert!(kept.files.contains(&"nested/n".to_owned()), "{kept:?}");
    assert_eq!(sh(&worktree.path, "git -C nested branch --show-current"), "agent/fix-it");
    assert_eq!(it.sh("git rev-parse main"), main);
    // Once it is merged, the filter's script is the user's own.
    sh(&worktree.path, "echo cat > clean.sh");
    assert!(matches!(it.merge().await, Merge::Applied(_)));
    assert!(!alarm.exists());
}

#[tokio::test]
async fn files_survive_whatever_the_agent_does_to_its_history() {
    for script in [
        "git commit -q --amend -m rewritten",
        "git checkout -qb other; git commit -q --allow-empty -m other",
        "git checkout -q --orphan lone; git commit -qm lone",
        "echo nonsense > \"$(git rev-parse --git-dir)/HEAD\"",
        "git commit -q --allow-empty -m lost; rm -r \"$(git rev-parse --git-dir)/objects\"",
        "rm .git; mkdir .git",
    ] {
        let it = Fixture::new("echo a > a");
        let kept = it.agent(&format!("{script}; echo b > b")).await.1;
        assert_eq!(kept.unwrap().files, ["b"], "{script}");
        it.sh("git fsck --strict; git merge -q --ff-only agent/fix-it; test -f a -a -f b");
    }
}

#[tokio::test]
async fn work_that_the_agent_stashed_stays_in_its_history() {
    let it = Fixture::new("echo a > a");
    assert!(it.agent("echo stashed > a; git stash -q").await.1.unwrap().files.is_empty());
    assert_eq!(it.sh("git show agent/fix-it^:a; git stash list"), "stashed");
}

#[tokio::test]
async fn earlier_stashes_stay_too() {
    let it = Fixture::new("echo a > a");
    it.agent("for n in 1 2 3; do echo stash$n > a; git stash -q; done").await;
    let added = "git log -p -m agent/fix-it | grep '^+stash' | sort -u | xargs";
    assert_eq!(it.sh(added), "+stash1 +stash2 +stash3");
}

#[tokio::test]
async fn a_merge_spares_what_git_does_not_show() {
    for (users, agents, conflict) in [
        ("echo mine > out", "echo theirs > out; git add -f out; git commit -qm out", "out"),
        ("git update-index --assume-unchanged a; echo mine > a", "echo theirs > a", "a"),
        ("git update-index --skip-worktree a; echo mine > a", "echo theirs > a", "a"),
        ("echo mine > dir/out", "rm -r dir; echo theirs > dir", "dir"),
        ("ln -s .. out", "rm .gitignore; mkdir out; echo theirs > out/x", "out/x"),
        ("ln -s .. link", "mkdir link; echo theirs > link/x", "link"),
    ] {
        let it = Fixture::new("echo out > .gitignore; echo a > a; mkdir dir; echo b > dir/b");
        it.agent(agents).await;
        it.sh(users);
        let state = "ls ..; find . -name .git -prune -o -type f -exec cksum {} +";
        let before = it.sh(state);
        assert_eq!(it.merge().await, Merge::Conflict(vec![conflict.into()]), "{users}");
        assert_eq!(it.sh(state), before);
    }
}

#[tokio::test]
async fn a_merge_keeps_line_ends_and_private_permissions() {
    let it = Fixture::new(r"echo '*.bat eol=crlf' > .gitattributes; printf 'a\r\n' > x.bat");
    it.agent(r"printf 'b\r\n' >> x.bat; chmod +x x.bat").await;
    let change = &it.worktrees.changes("agent/fix-it").await.unwrap()[0];
    assert_eq!(
        (change.before.as_deref(), change.after.as_deref()),
        (Some(&b"a\n"[..]), Some(&b"a\nb\n"[..]))
    );
    it.sh("chmod 600 x.bat");
    assert_eq!(it.merge().await, applied(&["x.bat"]));
    assert_eq!(fs::read(it.root.join("x.bat")).unwrap(), b"a\r\nb\r\n");
    assert!(it.sh("ls -l x.bat").starts_with("-rwx------"));
}
