//! Which programs there are, where they are installed, and how one is started.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use std::{env, io};

use tokio::process::Command;
use tokio::sync::Semaphore;

use super::fault::Fault;
use super::lending::{self, Lent};
use super::process::{Folder, Process};
use crate::config::{Config, Places, ProviderProtocol, ProviderSettings, private_folder};
use crate::model::Request;
use crate::model::registry::KEY_VARIABLES;
use crate::sandbox::{self, Sandbox, Spec};
use crate::types::error::Error;
use crate::util::process::{Ending, command_with};
use crate::util::secrets::Secrets;

pub const CLAUDE_CODE: &str = "claude-code";

/// Each process takes some hundreds of megabytes.
const MAX_PARALLEL: usize = 4;
/// A program may think for minutes and print nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(600);
/// It has tried again by itself before it tells us of a fault.
const MAX_RETRIES: usize = 2;

/// A key of ours, and the address that was set to go with it.
const ADDRESSES: [(&str, &str); 3] = [
    ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Claude,
    Codex,
    OpenCode,
    Acp,
}

/// Each one's name as a provider, and its command.
const BUILT_IN: [(&str, Kind, &str); 3] = [
    (CLAUDE_CODE, Kind::Claude, "claude"),
    ("codex", Kind::Codex, "codex"),
    ("opencode", Kind::OpenCode, "opencode"),
];

/// A coding agent that can be the model.
pub struct Program {
    pub name: String,
    pub(super) kind: Kind,
    /// The program, and its first arguments.
    pub(super) command: Vec<String>,
    pub(super) stall_timeout: Duration,
    /// A key of ours that it may have.
    key_variable: Option<String>,
    /// For one that is confined: what it sees, with its own files as `own_state`.
    spec: Option<Spec>,
    places: Places,
    pub max_retries: usize,
    /// Its `max_parallel`.
    pub processes: Arc<Semaphore>,
    pub successes: Arc<AtomicU64>,
}

/// What a user may know of a coding agent that can be the model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProgramInfo {
    /// What `--model` takes.
    pub name: String,
    /// Its program, if that is installed.
    pub path: Option<PathBuf>,
}

/// Whether `[providers.NAME]` is about a program, and not an address.
pub fn is_program(name: &str, settings: &ProviderSettings) -> bool {
    match settings.protocol {
        Some(protocol) => protocol == ProviderProtocol::Acp,
        None => BUILT_IN.iter().any(|(built_in, ..)| *built_in == name),
    }
}

impl Program {
    pub fn all(config: &Config, places: &Places) -> Result<Vec<Self>, Error> {
        let unset = ProviderSettings::default();
        let mut programs = Vec::new();
        for (name, kind, command) in BUILT_IN {
            let settings = config.providers.get(name).unwrap_or(&unset);
            if settings.protocol.is_none() {
                let command = settings.command.clone().unwrap_or(vec![command.to_owned()]);
                programs.push(Self::new(name, kind, command, settings, places)?);
            }
        }
        for (name, settings) in &config.providers {
            if settings.protocol == Some(ProviderProtocol::Acp) {
                let command = settings.command.clone().unwrap_or_default();
                let mut program = Self::new(name, Kind::Acp, command, settings, places)?;
                let own_state = program.state_paths(&settings.state);
                program.spec = Some(Spec { own_state, ..Spec::new(places, config) });
                programs.push(program);
            }
        }
        Ok(programs)
    }

    fn new(
        name: &str,
        kind: Kind,
        command: Vec<String>,
        settings: &ProviderSettings,
        places: &Places,
    ) -> Result<Self, Error> {
        let wrong = |what: &str| Error::usage(format!("[providers.{name}] in config.toml {what}"));
        if command.is_empty() {
            return Err(wrong("needs a `command`, such as [\"gemini\", \"--acp\"]"));
        }
        let unused = [
            ("base_url", settings.base_url.is_some()),
            ("api_key_command", settings.api_key_command.is_some()),
            ("headers", !settings.headers.is_empty()),
            ("ca_file", settings.ca_file.is_some()),
            ("proxy", settings.proxy.is_some()),
            ("state", !settings.state.is_empty() && kind != Kind::Acp),
        ];
        if let Some((key, _)) = unused.iter().find(|(_, is_set)| *is_set) {
            return Err(wrong(&format!("is a program, which has no use for `{key}`; remove it")));
        }
        let most = settings.max_parallel.map_or(MAX_PARALLEL, NonZeroUsize::get);
        Ok(Self {
            name: name.to_owned(),
            kind,
            command,
            stall_timeout: settings.stall_timeout.unwrap_or(STALL_TIMEOUT),
            key_variable: settings.api_key_env.clone(),
            spec: None,
            places: places.clone(),
            max_retries: settings.max_retries.unwrap_or(MAX_RETRIES),
            processes: Arc::new(Semaphore::new(most.min(Semaphore::MAX_PERMITS))),
            successes: Arc::default(),
        })
    }

    fn absolute(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(rest) => self.places.home.join(rest),
            None => self.places.root.join(path),
        }
    }

    /// The paths that the user names, or else the usual ones for a program of its name.
    fn state_paths(&self, named: &[String]) -> Vec<PathBuf> {
        if !named.is_empty() {
            return named.iter().map(|path| self.absolute(path)).collect();
        }
        let name = Path::new(&self.command[0]).file_name().unwrap_or_default().to_string_lossy();
        let home = &self.places.home;
        let folders = [
            ("XDG_CONFIG_HOME", ".config"),
            ("XDG_DATA_HOME", ".local/share"),
            ("XDG_STATE_HOME", ".local/state"),
            ("XDG_CACHE_HOME", ".cache"),
        ];
        let shared = folders.map(|(variable, usual)| {
            home.join(env::var_os(variable).filter(|it| !it.is_empty()).unwrap_or(usual.into()))
        });
        let shared = shared.iter().map(|folder| folder.join(&*name));
        shared.chain([home.join(format!(".{name}"))]).filter(|path| path.is_dir()).collect()
    }

    /// A relative folder on `PATH` is passed over, since a project could put a program there.
    fn find(&self) -> Option<PathBuf> {
        let name = &self.command[0];
        let is_runnable = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        if name.contains('/') {
            return Some(self.absolute(name)).filter(is_runnable);
        }
        let path = env::var_os("PATH")?;
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(is_runnable)
    }

    pub fn info(&self) -> ProgramInfo {
        ProgramInfo { name: self.name.clone(), path: self.find() }
    }

    /// Whether it can be used, as far as that shows without starting it.
    pub fn check(&self) -> Result<(), String> {
        let checked = self.find().ok_or(Fault::Missing).and_then(|_| match self.spec {
            Some(_) => sandbox::level().map_err(|why| Fault::Unconfined(why.to_string())).map(drop),
            None => Ok(()),
        });
        checked.map_err(|fault| fault.explain(self).to_string())
    }

    /// A window that every model of its has, and that it does not summarise by itself.
    pub fn context_window(&self) -> Option<u64> {
        matches!(self.kind, Kind::Claude | Kind::Codex).then_some(200_000)
    }

    pub(super) fn launch<'a>(
        &'a self,
        model: Option<&'a str>,
        request: &'a Request<'a>,
    ) -> Result<Launch<'a>, Fault> {
        let (secrets, temporary) = match request.host {
            Some(host) => (host.secrets().clone(), host.temporary_folder()),
            None => (Secrets::new(&KEY_VARIABLES, []), self.places.data.join("tmp")),
        };
        Ok(Launch {
            program: self,
            path: self.find().ok_or(Fault::Missing)?,
            model,
            request,
            lent: Arc::new(Lent::new(request.tools)),
            folder: Folder::within(&temporary)?,
            secrets,
        })
    }
}

/// One start of a program.
pub struct Launch<'a> {
    program: &'a Program,
    path: PathBuf,
    pub model: Option<&'a str>,
    pub request: &'a Request<'a>,
    pub lent: Arc<Lent>,
    pub folder: Folder,
    secrets: Secrets,
}

impl Launch<'_> {
    pub fn system(&self) -> String {
        if self.request.tools.is_empty() {
            return self.request.system.to_owned();
        }
        format!("{}\n\n{}", self.request.system, lending::NOTE.trim_end())
    }

    /// Writes a file that lasts as long as the process.
    pub fn write(&self, name: &str, content: &str) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).map(|()| path)
    }

    /// Where it runs: with no project in sight, it loads none of a project's hooks or settings.
    /// Programs tell their model this path, so one that never changes keeps the prompt cached.
    pub fn empty_folder(&self) -> PathBuf {
        self.program.places.data.join("empty")
    }

    /// It is asked to end, not killed, since it may be saving a renewed sign-in.
    pub fn command(&self) -> io::Result<Command> {
        private_folder(&self.empty_folder())?;
        let mut command = command_with(Ending::Terminate, &self.path, &self.secrets)?;
        command.current_dir(self.empty_folder()).env("PWD", self.empty_folder());
        Ok(self.complete(command))
    }

    /// The one folder, apart from its own state, that a confined program can write.
    pub fn open_folder(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    /// A command that sees no project, and writes only the program's own state.
    pub fn confined_command(&self) -> Result<(Command, Sandbox), Fault> {
        let mut spec = self.program.spec.clone().unwrap_or_default();
        spec.scratch = self.folder.path().to_owned();
        spec.writable.clone_from(&spec.own_state);
        spec.sockets.clear();
        spec.readable.push(self.path.clone());
        let mut hidden = self.request.host.map(|host| host.hidden_paths()).unwrap_or_default();
        hidden.push(spec.project.clone());
        // The home is hidden already, but for the toolchains that it needs.
        spec.unreadable.extend(hidden.into_iter().filter(|path| !spec.home.starts_with(path)));
        let sandbox = Sandbox::new(spec).map_err(|why| Fault::Unconfined(why.to_string()))?;
        let mut command = sandbox.command(&self.path, &self.open_folder(), true, &self.secrets)?;
        command.env("PWD", self.open_folder());
        Ok((self.complete(command), sandbox))
    }

    fn complete(&self, mut command: Command) -> Command {
        command.args(&self.program.command[1..]);
        let key = self.program.key_variable.as_deref();
        let passed: BTreeMap<&str, OsString> =
            key.into_iter().filter_map(|name| Some((name, env::var_os(name)?))).collect();
        // Without the key that goes with it, the program would send its own sign-in there.
        for (key, address) in ADDRESSES {
            let has_key = ADDRESSES.iter().any(|it| it.1 == address && passed.contains_key(it.0));
            if env::var_os(key).is_some() && !has_key {
                command.env_remove(address);
            }
        }
        command.envs(passed);
        command
    }

    pub fn spawn(self, mut command: Command) -> io::Result<Process> {
        let ending = if self.program.spec.is_some() { Ending::Kill } else { Ending::Terminate };
        Process::start(&mut command, ending, self.folder, self.program.stall_timeout)
    }
}
