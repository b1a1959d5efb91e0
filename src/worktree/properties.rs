//! Seeded random merges, checked against a model of the files that needs no git.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use fastrand::Rng;

use super::record::Stage;
use super::tests::Fixture;
use super::{Ending, Merge, find, merge};

const SEEDS: u64 = 24;
/// `slot` and `slot/inner` cannot both exist, so files and folders take each other's place.
const NAMES: [&str; 9] = [
    "a",
    "-b",
    "dir/c d",
    "dir/deep/é",
    "line\nbreak",
    "\"q\"\\",
    ":(glob)*",
    "slot",
    "slot/inner",
];

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File { bytes: Vec<u8>, executable: bool },
    Link(String),
}

type Tree = BTreeMap<String, Node>;

fn node(rng: &mut Rng) -> Node {
    let word = rng.u64(..).to_string();
    match rng.u8(..4) {
        0 => Node::Link(format!("../{word}")),
        1 => Node::File { bytes: format!("\0{word}").into(), executable: rng.bool() },
        _ => Node::File { bytes: format!("{word}\n").into(), executable: rng.bool() },
    }
}

/// `tree` with some of `names` written, removed, renamed or made executable.
fn edited(rng: &mut Rng, tree: &Tree, names: &[&str]) -> Tree {
    let mut tree = tree.clone();
    for name in names {
        match (rng.u8(..5), tree.remove(*name)) {
            (0, _) => None,
            (1, Some(old)) => tree.insert(format!("{name}.moved"), old),
            (2, Some(Node::File { bytes, executable })) => {
                tree.insert(name.to_string(), Node::File { bytes, executable: !executable })
            }
            _ => tree.insert(name.to_string(), node(rng)),
        };
    }
    if tree.contains_key("slot") {
        tree.retain(|name, _| !name.starts_with("slot/"));
    }
    tree
}

fn read(root: &Path) -> Tree {
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let entries = walk.map(Result::unwrap).filter(|entry| !entry.file_type().unwrap().is_dir());
    let read = |path: &Path| match path.read_link() {
        Ok(target) => Node::Link(target.display().to_string()),
        Err(_) => Node::File {
            bytes: fs::read(path).unwrap(),
            executable: path.metadata().unwrap().permissions().mode() & 0o100 != 0,
        },
    };
    let name = |path: &Path| path.strip_prefix(root).unwrap().display().to_string();
    entries.map(|entry| (name(entry.path()), read(entry.path()))).collect()
}

fn write(root: &Path, tree: &Tree) {
    for path in root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if !path.ends_with(".git") {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        }
    }
    for (name, node) in tree {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match node {
            Node::Link(target) => symlink(target, path).unwrap(),
            Node::File { bytes, executable } => {
                fs::write(&path, bytes).unwrap();
                let mode = if *executable { 0o755 } else { 0o644 };
                fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            }
        }
    }
}

/// A checkout that went from `base` to `ours` while an agent went to `theirs`.
async fn diverged(rng: &mut Rng, base: &Tree, ours: &Tree, theirs: &Tree) -> Fixture {
    let it = Fixture::new("");
    write(&it.root, base);
    it.sh(["true", "git add -A", "git add -A; git commit -q --allow-empty -m base"][rng.usize(..3)]);
    let worktree = it.start().await;
    write(&worktree.path, theirs);
    it.worktrees.finish(&worktree, "work", Ending::default()).await.unwrap().unwrap();
    write(&it.root, ours);
    it
}

/// Does what a merge does until it is killed, at a random step.
async fn interrupt(rng: &mut Rng, it: &Fixture) {
    let target = it.worktrees.open(&it.root).await.unwrap();
    let (slot, record) = find(&target.repository, "agent/fix-it", &[Stage::Ready]).unwrap();
    let change = merge::Change::of(&target.repository, &slot, &record).await.unwrap();
    let plan = merge::plan(&target, &change, &merge::Course::Start).await.unwrap();
    plan.apply(&it.root, rng.usize(..=plan.steps.len()), None).unwrap();
}

/// A long file with the given lines changed.
fn text(changed: &[usize]) -> Node {
    let line = |n| if changed.contains(&n) { format!("changed {n}\n") } else { format!("{n}\n") };
    Node::File { bytes: (0..60).map(line).collect::<String>().into(), executable: false }
}

#[tokio::test]
async fn separate_changes_both_survive_however_often_the_merge_is_killed() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut base = edited(rng, &Tree::new(), &NAMES);
        let mut names = NAMES;
        rng.shuffle(&mut names[..7]);
        let (our_names, their_names) = names.split_at(rng.usize(..=7));
        let mut ours = edited(rng, &base, our_names);
        let mut theirs = edited(rng, &base, their_names);
        let mut both = ours.clone();
        both.retain(|name, _| !base.contains_key(name) || theirs.contains_key(name));
        both.extend(theirs.clone().into_iter().filter(|(name, node)| base.get(name) != Some(node)));

        // Both edit one file, which the agent may also rename.
        let our_line = rng.usize(..25);
        let their_line = rng.usize(35..60);
        let name = if rng.bool() { "shared" } else { "z/shared" };
        base.insert("shared".into(), text(&[]));
        ours.insert("shared".into(), text(&[our_line]));
        theirs.insert(name.into(), text(&[their_line]));
        both.insert(name.into(), text(&[our_line, their_line]));

        let it = diverged(rng, &base, &ours, &theirs).await;
        let index = fs::read(it.root.join(".git/index")).ok();
        for _ in 0..rng.u8(..3) {
            interrupt(rng, &it).await;
        }
        let outcome = it.merge().await;
        assert!(matches!(outcome, Merge::Applied(_)), "seed {seed}: {outcome:?}");
        assert_eq!(read(&it.root), both, "seed {seed}");
        assert_eq!(fs::read(it.root.join(".git/index")).ok(), index, "seed {seed}");
        it.assert_no_trace();
    }
}

#[tokio::test]
async fn a_conflict_changes_nothing_and_the_work_can_be_merged_later() {
    for seed in 0..SEEDS / 2 {
        let rng = &mut Rng::with_seed(seed);
        let mut base = edited(rng, &Tree::new(), &NAMES);
        let mut ours = edited(rng, &base, &NAMES);
        let mut theirs = edited(rng, &base, &NAMES);
        base.insert("shared".into(), text(&[]));
        ours.insert("shared".into(), text(&[1, 2]));
        theirs.insert("shared".into(), text(&[2, 3]));

        let it = diverged(rng, &base, &ours, &theirs).await;
        let Merge::Conflict(names) = it.merge().await else { panic!("seed {seed} merged") };
        assert!(names.contains(&"shared".into()), "seed {seed}: {names:?}");
        assert_eq!(read(&it.root), ours, "seed {seed}");

        write(&it.root, &base);
        assert!(matches!(it.merge().await, Merge::Applied(_)), "seed {seed}");
        assert_eq!(read(&it.root), theirs, "seed {seed}");
    }
}
