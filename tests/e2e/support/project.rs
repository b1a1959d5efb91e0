//! A git repository, a home and a temporary folder, all of one test's own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Deputize, Run, Server};

/// The program that cargo built, unless `DEPUTIZE_PROGRAM` names another, such as a release build.
pub fn program() -> PathBuf {
    let chosen = std::env::var_os("DEPUTIZE_PROGRAM");
    // The fleet's tests share this module.
    let built = env!(concat!("CARGO_BIN_EXE_", env!("CARGO_PKG_NAME")));
    std::path::absolute(chosen.unwrap_or(built.into())).unwrap()
}

pub struct Project {
    /// Holds the three folders below, and whatever a test wants outside them.
    pub scratch: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    _folder: TempDir,
}

impl Project {
    /// A repository on `main` with one empty commit. Only [`Project::git`] has a git identity.
    pub fn new() -> Self {
        let project = Self::without_git();
        project.git(&["init", "--quiet", "--initial-branch=main"]);
        project.commit("Start");
        project
    }

    pub fn without_git() -> Self {
        let folder = TempDir::with_prefix("deputize-test-").unwrap();
        let scratch = folder.path().canonicalize().unwrap();
        let [root, home, tmp] = ["project", "home", "tmp"].map(|name| scratch.join(name));
        [&root, &home, &tmp].into_iter().try_for_each(fs::create_dir).unwrap();
        Self { scratch, root, home, tmp, _folder: folder }
    }

    /// `path` from the root. `~/` is the scratch home, here and in the methods below.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("~").map_or_else(|_| self.root.join(path), |rest| self.home.join(rest))
    }

    /// Writes a file, with any folders that it needs.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Writes one of the project's agent files.
    pub fn agent(&self, name: &str, text: &str) -> &Self {
        self.write(format!(".deputize/agents/{name}.md"), text)
    }

    /// Writes one of the user's agent files, which need no trust.
    pub fn user_agent(&self, name: &str, text: &str) -> &Self {
        self.write(format!("~/.config/deputize/agents/{name}.md"), text)
    }

    /// Writes the user's config file.
    pub fn config(&self, toml: &str) -> &Self {
        self.write("~/.config/deputize/config.toml", toml)
    }

    /// Runs git in the root, and returns what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.output("git", arguments)
    }

    /// Commits everything.
    #[track_caller]
    pub fn commit(&self, message: &str) -> &Self {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self
    }

    /// Runs a shell script in the root, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.output("sh", &["-ec", script])
    }

    /// The program, with `model` as its Anthropic service.
    pub fn deputize(&self, model: &Server) -> Deputize {
        self.offline().anthropic(model)
    }

    /// The program, with no key and no model.
    pub fn offline(&self) -> Deputize {
        Deputize::new(self.command(program()))
    }

    /// The program with no model, started by a shell that first runs `setup`, such as a `ulimit`.
    pub fn after_shell(&self, setup: &str) -> Deputize {
        let mut shell = self.command("sh");
        shell.args(["-ec", &format!("{setup}; exec \"$0\" \"$@\"")]).arg(program());
        Deputize::new(shell)
    }

    /// Another program, which finds this one on its `PATH`.
    pub fn script(&self, other: impl AsRef<OsStr>) -> Deputize {
        let path =
            format!("{}:{}", program().parent().unwrap().display(), std::env::var("PATH").unwrap());
        Deputize::new(self.command(other)).env("PATH", path)
    }

    /// Short for `deputize(model).run(arguments)`.
    #[track_caller]
    pub fn run(&self, model: &Server, arguments: &[&str]) -> Run {
        self.deputize(model).run(arguments)
    }

    /// Any program, in the root, with nothing of this process's environment but `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear();
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // On a busy machine, a server must still be there for the first request.
        command.env("MCP_CONNECT_TIMEOUT_MS", "60000");
        command.env("HOME", &self.home).env("TMPDIR", &self.tmp).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    #[track_caller]
    fn output(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = self.command(program);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        let output = command.args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} {arguments:?} failed:\n{said}");
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }
}
