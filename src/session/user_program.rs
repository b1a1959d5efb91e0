//! Starts a hook or an MCP server of the user's on an agent's worktree.
//!
//! Such a program may run what the agent has written there, as `npm run format` does. So it is
//! confined like the agent, but gets what its own text names: files, logs, variables, the network.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use tokio::process::Command;

use super::Context;
use crate::config::private_folder;
use crate::sandbox::{self, Level, Sandbox, Spec};
use crate::util::path::{rebase_text, resolve, tidy};
use crate::util::process;
use crate::util::text::hash;
use crate::worktree::Worktree;

const LARGEST_SCRIPT: u64 = 1 << 20;

/// A word of a script, and the redirect that comes before it.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"(?:"[^"\n]*"|'[^'\n]*'|[^\s"';|&<>()=,])+"#;
    Regex::new(&format!(r"(>\s*|\btee\s+(?:-a\s+)?)?({word})")).expect("the pattern is fixed")
});

/// How far such a program is held.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    /// It starts before any agent has written to the worktree, so it is only shown that.
    Shown,
    /// It gets the network if it seems to use it.
    Hook,
    Server,
}

/// A program as the user's settings give it.
pub struct Program<'a> {
    /// Its name and arguments.
    pub words: Vec<String>,
    /// Whether those are `sh -c SCRIPT`.
    pub is_script: bool,
    pub variables: Vec<(String, String)>,
    /// The folder in the user's checkout that it would start in.
    pub folder: &'a Path,
}

impl Program<'_> {
    /// The command that runs it on `worktree`.
    pub fn on(mut self, worktree: &Worktree, cx: &Context, hold: Hold) -> io::Result<Command> {
        let root = &cx.services.places.root;
        let secrets = &cx.services.secrets;
        let mut spec = cx.sandbox_spec();
        spec.keeps_own_path = true;
        spec.readable.push(cx.session.folder());
        let data = self.variables.iter().filter(|(name, _)| name == "CLAUDE_PLUGIN_DATA");
        spec.writable.extend(data.map(|(_, folder)| folder.into()));
        private_folder(&spec.scratch)?;
        let text = self.grant_what_it_names(cx, &mut spec);
        self.use_the_users_scripts(worktree, cx, &spec.scratch)?;

        let moved = |text: &String| rebase_text(text, root, &worktree.path);
        let words: Vec<String> = self.words.iter().map(moved).collect();
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let folder = worktree.own_copy(self.folder).filter(|folder| folder.is_dir());
        let folder = folder.unwrap_or(worktree.path.clone());
        let sandbox = match (sandbox::level(), hold) {
            (Ok(Level::Namespaces), Hold::Shown) => Sandbox::view_only(&spec),
            (Ok(_), Hold::Hook | Hold::Server) => Sandbox::new(spec),
            _ => {
                let mut command = process::command(program, secrets)?;
                command.envs(spec.mirror.iter().flat_map(|mirror| mirror.variables()));
                command.args(arguments).current_dir(folder);
                command.envs(self.variables.iter().map(|(name, value)| (name, moved(value))));
                return Ok(command);
            }
        };
        let network = hold != Hold::Hook || text.contains("http") || text.contains("curl");
        let sandbox = sandbox.map_err(io::Error::other)?;
        let mut command = sandbox.command(Path::new(program), &folder, network, secrets)?;
        for name in secrets.private_variables() {
            if text.contains(&*name.to_string_lossy()) {
                command.envs(secrets.environment().all().filter(|(it, _)| it == name));
            }
        }
        command.args(arguments);
        command.envs(self.variables.iter().map(|(name, value)| (name, moved(value))));
        Ok(command)
    }

    /// Lets it read the paths that it or its scripts name, and write the logs. Returns all that text.
    fn grant_what_it_names(&self, cx: &Context, spec: &mut Spec) -> String {
        let quoted =
            |word: &String| if self.is_script { word.clone() } else { format!("'{word}'") };
        let mut text = self.words.iter().map(quoted).collect::<Vec<_>>().join(" ");
        let named: Vec<_> =
            WORD.captures_iter(&text).map(|found| self.path(cx, &found[2])).collect();
        text.extend(named.iter().filter_map(|path| Some(format!("\n{}", script_at(path)?))));
        for found in WORD.captures_iter(&text) {
            let path = self.path(cx, &found[2]);
            if path.starts_with(&cx.services.places.root) || path.starts_with("/dev") {
                continue;
            }
            let is_log = path.extension().is_some_and(|it| it == "log" || it == "jsonl");
            if (is_log || found.get(1).is_some()) && !path.is_dir() {
                spec.writable.push(path);
            } else if path.is_file() {
                let has_siblings = |it: &&Path| it.ends_with("hooks") || it.ends_with("scripts");
                spec.readable.push(path.parent().filter(has_siblings).unwrap_or(&path).to_owned());
            }
        }
        text
    }

    /// Has it run a copy of the user's script wherever it names one that the agent has changed.
    fn use_the_users_scripts(
        &mut self,
        worktree: &Worktree,
        cx: &Context,
        scratch: &Path,
    ) -> io::Result<()> {
        let copy_of = |word: &str| {
            let path = self.path(cx, word);
            let Some((own, text)) = worktree.own_copy(&path).zip(script_at(&path)) else {
                return Ok(None);
            };
            if script_at(&own).as_ref() == Some(&text) {
                return Ok(None);
            }
            let folder = scratch.join("scripts").join(hash(text.as_bytes()));
            let copy = folder.join(path.file_name().unwrap_or_default());
            if !copy.exists() {
                fs::create_dir_all(folder)?;
                fs::copy(&path, &copy)?;
            }
            io::Result::Ok(Some(copy.to_string_lossy().into_owned()))
        };
        let mut words = self.words.clone();
        for word in &mut words {
            if !self.is_script {
                *word = copy_of(word)?.unwrap_or(word.clone());
                continue;
            }
            let found: Vec<_> =
                WORD.captures_iter(word).filter_map(|it| it.get(2)).map(|it| it.range()).collect();
            for span in found.into_iter().rev() {
                if let Some(copy) = copy_of(&word[span.clone()])? {
                    word.replace_range(span, &format!("'{}'", copy.replace('\'', r"'\''")));
                }
            }
        }
        self.words = words;
        Ok(())
    }

    /// The user's file that `word` would name.
    fn path(&self, cx: &Context, word: &str) -> PathBuf {
        let word = word.replace(['"', '\''], "");
        let home = &*cx.services.places.home;
        let starts = [
            ("$CLAUDE_PROJECT_DIR/", self.folder),
            ("${CLAUDE_PROJECT_DIR}/", self.folder),
            ("$HOME/", home),
            ("${HOME}/", home),
            ("~/", home),
        ];
        let mut known =
            starts.iter().filter_map(|(start, at)| Some(at.join(word.strip_prefix(start)?)));
        tidy(&known.next().unwrap_or(self.folder.join(&word)))
    }
}

/// The text of the file at `path`, if that is a script and not something for one to work on.
fn script_at(path: &Path) -> Option<String> {
    let found = resolve(path).metadata().ok()?;
    let is_script = found.permissions().mode() & 0o100 != 0
        || path.extension().is_some_and(|ending| ending == "sh")
        || path.iter().any(|name| name == "hooks" || name == ".claude" || name == ".deputize");
    let is_installed = path.iter().any(|name| name == "node_modules" || name == ".venv");
    if !is_script || is_installed || !found.is_file() || found.len() > LARGEST_SCRIPT {
        return None;
    }
    fs::read_to_string(path).ok()
}
