//! Confinement of shell commands by the kernel. `docs/confinement.md` says what each level stops.

mod cache_home;
mod error;
mod home;
mod layer;
#[cfg(target_os = "linux")]
mod linux;
mod mirror;
mod policy;
mod screen;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod usual;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

pub use error::{Error, Unavailable};
pub use layer::{Overlay, hides_lower};
#[cfg(target_os = "linux")]
use linux::Kernel;
#[cfg(target_os = "linux")]
pub use linux::Loopback;
pub use mirror::Mirror;
use policy::Policy;
pub use policy::all_but;
#[cfg(not(target_os = "linux"))]
use seatbelt::Kernel;
#[cfg(not(target_os = "linux"))]
pub use seatbelt::Loopback;
pub use usual::{credential_paths, sign_in_paths, submodule_git_paths};

use crate::config::{Config, Places, private_folder};
use crate::util::path::rebase_text;
use crate::util::secrets::Secrets;

/// The means by which this machine confines a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "each system builds only its own levels")]
pub enum Level {
    /// Linux namespaces, with copy-on-write layers.
    Namespaces,
    /// Landlock and seccomp, where namespaces are forbidden.
    Landlock,
    /// The macOS sandbox.
    Seatbelt,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespaces => {
                "namespaces: a confined command has its own processes, network and \
                 copy-on-write view of the files"
            }
            Self::Landlock => {
                "Landlock and seccomp: a forbidden write fails, and a read-only agent builds in \
                 git-ignored folders"
            }
            Self::Seatbelt => {
                "Seatbelt (not yet tested on macOS): a forbidden write fails, and a read-only \
                 agent builds in git-ignored folders"
            }
        })
    }
}

/// The best level that works here, found by trial on the first call.
pub fn level() -> Result<Level, Unavailable> {
    kernel().map(Kernel::level)
}

fn kernel() -> Result<Kernel, Unavailable> {
    static FOUND: OnceLock<Result<Kernel, Unavailable>> = OnceLock::new();
    let find = || match &*std::env::var_os("DEPUTIZE_SANDBOX").unwrap_or_default().to_string_lossy()
    {
        "" => Kernel::find(true),
        "landlock" => Kernel::find(false),
        "none" => Err(Unavailable::TurnedOff),
        other => Err(Unavailable::UnknownLevel(other.into())),
    };
    FOUND.get_or_init(find).clone()
}

/// What one agent's commands may touch. All else can be read and not written, except
/// for the home, where only toolchains, caches and their settings are to be seen.
///
/// Where `writable` and `protected` nest, the longer path decides; `protected` wins a tie.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// The user's home, for its package caches and credential files.
    pub home: PathBuf,
    /// The user's checkout, for the toolchains and settings that it relies on.
    pub project: PathBuf,
    /// Our own data folder, which is hidden like the home.
    pub data: Option<PathBuf>,
    /// A private folder that lives as long as the agent. Its `tmp` is `TMPDIR`.
    pub scratch: PathBuf,
    /// The scratch folder of another sandbox, whose package caches this one shares.
    pub caches: Option<PathBuf>,
    /// Files and folders that take real writes. They need not exist yet.
    pub writable: Vec<PathBuf>,
    /// Paths that stay read-only although inside a writable one. They need not exist yet.
    pub protected: Vec<PathBuf>,
    /// A checkout in which other writes seem to succeed, but land in a private layer.
    pub throwaway: Option<PathBuf>,
    /// Folders shown copy-on-write. Needs [`Level::Namespaces`].
    pub layers: Vec<Overlay>,
    /// The worktree that stands for the user's checkout.
    pub mirror: Option<Mirror>,
    /// Commands start under the worktree's own path, even where it is shown as the checkout.
    pub keeps_own_path: bool,
    /// Sandboxes that share this can reach each other's servers.
    pub loopback: Arc<Loopback>,
    /// Paths in the home that can be read.
    pub readable: Vec<PathBuf>,
    /// Paths that cannot be read, besides [`credential_paths`].
    pub unreadable: Vec<PathBuf>,
    /// The folders of the confined program itself. Its own sign-in there is not hidden from it.
    pub own_state: Vec<PathBuf>,
    /// Unix sockets that can be reached.
    pub sockets: Vec<PathBuf>,
}

impl Spec {
    /// What the user's settings give to every confined command.
    pub fn new(places: &Places, config: &Config) -> Self {
        Self {
            home: places.home.clone(),
            project: places.root.clone(),
            data: Some(places.data.clone()),
            readable: config.sandbox_readable.clone(),
            writable: config.sandbox_writable.clone(),
            sockets: config.sandbox_sockets.clone(),
            unreadable: crate::store::files_of(&places.data)
                .into_iter()
                .chain(places.credential_files())
                .collect(),
            ..Self::default()
        }
    }
}

/// The confinement of one agent. Its commands share their layers and `TMPDIR`.
pub struct Sandbox {
    kernel: Kernel,
    policy: Arc<Policy>,
    /// Set if a worktree could not be shown in the place of the user's checkout.
    closed: Option<Mirror>,
    has_run: AtomicBool,
}

impl Sandbox {
    /// Lays out the scratch folder. What an earlier sandbox left there is kept.
    pub fn new(spec: Spec) -> Result<Self, Error> {
        Self::on(kernel()?, spec)
    }

    /// No confinement, but the view of `spec`'s worktree. Needs [`Level::Namespaces`].
    pub fn view_only(spec: &Spec) -> Result<Self, Error> {
        let policy =
            Policy::of_view(spec).map_err(|error| Error::in_scratch(&spec.scratch, error))?;
        Ok(Self {
            kernel: kernel()?,
            policy: Arc::new(policy),
            closed: None,
            has_run: false.into(),
        })
    }

    fn on(kernel: Kernel, spec: Spec) -> Result<Self, Error> {
        let made = private_folder(&spec.scratch).and_then(|()| Policy::new(&spec, kernel.level()));
        let policy = made.map_err(|error| Error::in_scratch(&spec.scratch, error))?;
        let closed = if policy.mirror.is_some() { None } else { spec.mirror };
        Ok(Self { kernel, policy: Arc::new(policy), closed, has_run: false.into() })
    }

    /// True the first time that it is asked.
    pub fn is_new(&self) -> bool {
        !self.has_run.swap(true, Ordering::Relaxed)
    }

    /// `script` with the one name for a worktree's files that works here. That is the checkout's
    /// where they are shown there, since to git a file under the other is outside the repository.
    pub fn script(&self, script: &str) -> String {
        match (&self.policy.mirror, &self.closed) {
            (Some(mirror), _) if !self.policy.keeps_own_path => {
                rebase_text(script, &mirror.worktree, &mirror.checkout)
            }
            // The text of a here-document may become a file, which outlasts the worktree.
            (_, Some(mirror)) if !script.contains("<<") => {
                rebase_text(script, &mirror.checkout, &mirror.worktree)
            }
            _ => script.to_owned(),
        }
    }

    /// A confined command, to be started once with [`crate::util::process::Group::spawn`].
    pub fn command(
        &self,
        program: &Path,
        cwd: &Path,
        network: bool,
        secrets: &Secrets,
    ) -> io::Result<tokio::process::Command> {
        self.policy.redact(secrets)?;
        let mut command = self.kernel.command(&self.policy, program, cwd, network, secrets)?;
        command.current_dir(cwd).envs(self.policy.variables.iter().cloned());
        if self.policy.restricted {
            for name in secrets.private_variables() {
                command.env_remove(name);
            }
            command.envs(secrets.stand_ins(network));
            self.adapt_tools(&mut command, network);
        }
        Ok(command)
    }

    fn adapt_tools(&self, command: &mut tokio::process::Command, network: bool) {
        if !self.policy.takes_writes(Path::new("/tmp")) {
            variables::move_java_temporary_files(command, &self.policy.scratch.join("tmp"));
        }
        if !network {
            variables::keep_uv_offline(command);
            if let Some(mirror) = &self.closed {
                variables::keep_uv_from_syncing(command, &mirror.worktree);
            }
        }
    }

    /// Where the file is that the agent's shell sees at `path`.
    pub fn view(&self, path: &Path) -> PathBuf {
        layer::view(&self.policy, path).unwrap_or_else(|| path.to_owned())
    }

    /// The folders on the disk that add to what the shell sees in the real folder `root`, each
    /// with the path at which it is seen. [`view`](Self::view) says which of their files count.
    pub fn layers_under(&self, root: &Path) -> Vec<(PathBuf, PathBuf)> {
        let around = self.policy.layer_of(root).map(|layer| (layer, root));
        let below = self.policy.layers.iter().map(|layer| (layer, &*layer.point));
        let below = below.filter(|(_, point)| point.starts_with(root) && *point != root);
        let mut folders = Vec::new();
        for (layer, shown) in around.into_iter().chain(below) {
            folders
                .extend(layer.folders_behind(shown).into_iter().map(|it| (it, shown.to_owned())));
        }
        folders
    }

    /// Whether a write to `path` lands in a private layer.
    pub fn is_layered(&self, path: &Path) -> bool {
        self.policy.layer_of(path).is_some()
    }

    /// The paths that cannot be read.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.policy.unreadable
    }

    /// Some of the project paths whose writes are being thrown away.
    pub fn discarded(&self) -> Vec<PathBuf> {
        let mut layers = self.policy.layers.iter();
        let project = layers.find(|layer| Some(&layer.point) == self.policy.throwaway.as_ref());
        project.map(layer::Layer::changes).unwrap_or_default()
    }

    /// What to tell the model about a command that failed.
    pub fn advice(&self, network: bool) -> String {
        const SHOWN: usize = 4;
        let mut places = vec!["$TMPDIR".to_owned()];
        let granted = &self.policy.granted;
        places.extend(
            granted.iter().take(SHOWN).map(|path| self.policy.inside(path).display().to_string()),
        );
        if granted.len() > SHOWN {
            places.push(format!("{} more paths", granted.len() - SHOWN));
        }
        let project = match (&self.policy.throwaway, self.kernel.level()) {
            (None, _) => "",
            (Some(_), Level::Namespaces) => " (writes to the project are discarded)",
            (Some(_), _) => " and git-ignored build folders",
        };
        let offline = " The network was off; if it is needed, call Bash with `network: true`.";
        let mut advice = format!(
            "This command was confined: it could write only to {}{project}, and could not reach \
             protected paths, secrets, your home (except toolchains; the user's `sandbox.readable` \
             adds more), local sockets or other processes.",
            places.join(", "),
        );
        if let Some(Mirror { checkout, .. }) = &self.closed {
            advice += &format!(
                " Nor could it read the user's checkout, {}: a tool that remembers that path, such \
                 as an editable install from outside the project, would not run this worktree's \
                 code. `worktree.setup` can install it again.",
                checkout.display()
            );
        }
        if !network {
            advice += offline;
        }
        advice
    }
}
