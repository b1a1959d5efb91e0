//! A project to confine agents in, at each level that this machine has and as each kind of user.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use tempfile::TempDir;

use crate::support::*;

const NOBODY: u32 = 65534;
/// Git writes this again, as it was, when the program deletes the branch of an idle agent.
const REWRITTEN: &str = "project/.git/config";

/// Each path's mode, time and content.
pub type Snapshot = BTreeMap<PathBuf, String>;

pub struct World {
    pub project: Project,
    /// The value of `DEPUTIZE_SANDBOX`.
    level: &'static str,
    /// Whom the program runs as, if not as the tests do.
    user: Option<u32>,
    /// Holds programs where that user can reach them.
    pub programs: TempDir,
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.has_layers() { "namespaces" } else { self.level };
        write!(f, "{level}, as {}", if self.user.is_some() { "nobody" } else { "this user" })
    }
}

/// Runs `test` in a new world for each level and, if the tests run as root, each again as nobody.
pub fn in_every_world(test: impl Fn(&World)) {
    let as_root = ordinary_user().map(|_| None);
    in_worlds_of(as_root.into_iter().chain([ordinary_user()]), test);
}

/// The same, but only as an ordinary user, for tests that take long.
pub fn at_every_level(test: impl Fn(&World)) {
    in_worlds_of([ordinary_user()], test);
}

fn ordinary_user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

fn in_worlds_of(users: impl IntoIterator<Item = Option<u32>>, test: impl Fn(&World)) {
    let mut tested = 0;
    for user in users {
        for (level, name) in [("", "namespaces:"), ("landlock", "Landlock and seccomp:")] {
            let world = World::new(level, user);
            if World::new(level, user).program().run(&["doctor"]).stdout.contains(name) {
                println!("=== {world}");
                test(&world);
                tested += 1;
            } else {
                assert!(std::env::var_os("DEPUTIZE_TEST_EVERY_LEVEL").is_none(), "no {world}");
                eprintln!("not tested: {world}");
            }
        }
    }
    assert!(tested > 0, "this machine cannot confine commands");
}

impl World {
    pub fn new(level: &'static str, user: Option<u32>) -> Self {
        let programs = TempDir::with_prefix("deputize-programs-").unwrap();
        fs::set_permissions(programs.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let (built, copy) = (crate::support::program(), programs.path().join("deputize"));
        fs::hard_link(&built, &copy).or_else(|_| fs::copy(built, &copy).map(drop)).unwrap();

        let project = Project::new();
        for (name, fields) in [
            ("reader", "disallowedTools: Edit, Write"),
            ("planner", "permissionMode: plan"),
            ("forked", "isolation: worktree"),
            ("scribe", "writePaths: [docs, NOTES.md]"),
        ] {
            project.user_agent(name, &format!("---\ndescription: d\n{fields}\n---\nWork."));
        }
        Self { project, level, user, programs }
    }

    pub fn has_layers(&self) -> bool {
        self.level.is_empty()
    }

    /// Makes this world's user the owner of all in `folder`.
    pub fn give(&self, folder: &Path) {
        if let Some(user) = self.user {
            let mut chown = Command::new("chown");
            chown.args(["-hR", &format!("{user}:{user}")]).arg(folder);
            assert!(chown.status().unwrap().success());
        }
    }

    /// Any program, run by that user, who is first given the project.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        self.give(&self.project.scratch);
        let mut command = self.project.command(program.as_ref());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script as that user, unconfined, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let run = Deputize::new(self.command("sh")).run(&["-ec", script]).success();
        run.stdout.trim_end().into()
    }

    pub fn program(&self) -> Deputize {
        let command = self.command(self.programs.path().join("deputize"));
        Deputize::new(command).env("DEPUTIZE_SANDBOX", self.level)
    }

    /// The user's files: all in the scratch folder but the program's own data, and what git keeps
    /// of agents' branches.
    pub fn snapshot(&self) -> Snapshot {
        let theirs = [
            "home/.local",
            "tmp",
            "project/.git/objects",
            "project/.git/worktrees",
            "project/.git/refs/heads/agent",
            "project/.git/logs/refs/heads/agent",
        ];
        let scratch = &self.project.scratch;
        let (mut found, mut pending) = (Snapshot::new(), vec![scratch.clone()]);
        while let Some(path) = pending.pop() {
            let name = path.strip_prefix(scratch).unwrap();
            if theirs.iter().any(|it| name == Path::new(it)) {
                continue;
            }
            let about = path.symlink_metadata().unwrap();
            let mut state = format!("{:o}", about.mode());
            if about.is_dir() {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if name != Path::new(REWRITTEN) {
                state += &format!(" {:?} {:?}", about.modified().unwrap(), path.read_link().ok());
            }
            if about.is_file() {
                state += &String::from_utf8_lossy(&fs::read(&path).unwrap());
            }
            found.insert(name.to_owned(), state);
        }
        found
    }

    /// The paths that are not as they were.
    pub fn changes_since(&self, before: &Snapshot) -> Vec<PathBuf> {
        let after = self.snapshot();
        let mut paths: Vec<_> = before.keys().chain(after.keys()).cloned().collect();
        paths.retain(|path| before.get(path) != after.get(path));
        paths.sort();
        paths.dedup();
        paths
    }

    #[track_caller]
    pub fn assert_unchanged(&self, before: &Snapshot) {
        assert_eq!(self.changes_since(before), [] as [PathBuf; 0], "{self}");
    }
}
