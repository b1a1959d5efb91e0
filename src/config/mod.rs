//! Settings from the user's files, the project's files and the flags, merged into one [`Config`].

mod claude;
mod file;
mod hook_handler;
mod hooks;
mod json;
mod keys;
mod layers;
mod managed;
mod mcp;
mod mcp_policy;
mod places;
mod rules;
mod server_files;
mod settings;
mod sign_in;
mod user;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use claude::{LOCAL_SETTINGS, save_allow_rules, save_plugin_choice, save_rules};
pub use file::{ModelSettings, Protocol, ProviderProtocol, ProviderSettings, Tier};
pub use hook_handler::Handler;
pub use hooks::{Hook, HookError, HookEvent, Rewake, parse_hooks};
pub use json::{json_or_file, parse_json};
pub use managed::Managed;
pub use mcp::{McpServer, McpTransport};
pub use mcp_policy::{McpPolicy, url_matches};
pub use places::Places;
pub use rules::WrittenRule;
pub use server_files::{McpScope, ServerFile};
pub use settings::{CommandSandbox, Preferences, SkillOverride};
pub use sign_in::{SignIn, SignInFile};

use crate::types::error::Error;
use crate::types::mode::Mode;
use crate::types::options::Limits;
use crate::util::environment::Environment;

pub const BYPASS_FORBIDDEN: &str =
    "your settings forbid bypassPermissions (disableBypassPermissionsMode); choose another mode";

/// Whom a conversation works for, which a plan's terms care about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Present,
    /// The user, who is not there to be asked.
    Absent,
    /// Other tools, or a fleet.
    Others,
}

/// Every setting in force. What an untrusted project may not set is already left out.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub trusted: bool,
    pub audience: Audience,
    /// What the project sets that waits for trust.
    pub held_back: Vec<String>,
    pub hooks_held_back: bool,
    pub warnings: Vec<String>,
    /// For each of Claude Code's files, the keys that have no effect here.
    pub unused: Vec<(String, Vec<String>)>,
    pub env: Environment,
    pub preferences: Preferences,

    /// The only models that may be used, if there is such a list.
    pub available_models: Option<Vec<String>>,
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub tiers: BTreeMap<Tier, String>,
    pub providers: BTreeMap<String, ProviderSettings>,
    pub models: BTreeMap<String, ModelSettings>,
    /// Where facts about models come from, if the user says. Empty means nowhere.
    pub catalog_url: Option<String>,
    pub keys: BTreeMap<String, String>,
    /// Those of every sign-in, for masking.
    pub tokens: Vec<String>,
    /// Claude Code's `apiKeyHelper`: a command that prints a key for `anthropic`.
    pub api_key_helper: Option<String>,
    pub searxng_url: Option<String>,
    pub limits: Limits,

    pub mode: Mode,
    pub bypass_forbidden: bool,
    pub auto_forbidden: bool,
    pub skill_commands_disabled: bool,
    pub workflows_disabled: bool,
    pub allow: Vec<WrittenRule>,
    pub ask: Vec<WrittenRule>,
    pub deny: Vec<WrittenRule>,
    pub extra_folders: Vec<PathBuf>,
    pub sandbox_readable: Vec<PathBuf>,
    pub sandbox_writable: Vec<PathBuf>,
    pub sandbox_sockets: Vec<PathBuf>,
    /// Secret variables that confined commands get all the same.
    pub sandbox_env: Vec<String>,
    pub command_sandbox: CommandSandbox,
    pub worktree_setup: Option<String>,

    pub hooks: Vec<Hook>,
    /// No hooks run but the managed ones.
    pub hooks_disabled: bool,
    pub managed_hooks: Vec<Hook>,
    /// The only addresses that hooks may call, and the only variables that they may send.
    pub http_hook_urls: Option<Vec<String>>,
    pub http_hook_variables: Option<Vec<String>>,
    pub mcp_policy: McpPolicy,
    /// The file or flag that each of the servers is from.
    pub mcp_origins: BTreeMap<String, String>,
    pub mcp_servers: BTreeMap<String, McpServer>,
}

/// A settings file's text, or `None` if there is no such file.
fn read_optional(path: &Path) -> Result<Option<String>, Error> {
    let failed = |why: String| Error::usage(format!("cannot read {}: {why}", path.display()));
    match path.metadata().map_err(|error| (error.kind(), error)) {
        Ok(found) if found.is_file() => crate::util::text::read_file(path)
            .map(Some)
            .map_err(|error| failed(format!("{error}. It must be UTF-8 text."))),
        // A cloned repository can link its settings to a device that never ends.
        Ok(_) => Ok(None),
        Err(_) if path.is_symlink() => {
            Err(failed("the link leads nowhere. Fix or remove it.".into()))
        }
        Err((io::ErrorKind::PermissionDenied, error)) => Err(failed(error.to_string())),
        Err(_) => Ok(None),
    }
}

/// Makes a folder, and any above it that are missing, for the user's eyes only.
pub fn private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file in one step with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map_err(io::Error::from)
    };
    write()
        .map(drop)
        .map_err(|error| Error::failed(format!("cannot write {}: {error}", path.display())))
}

/// Replaces a file of the project's in one step, and keeps its mode.
fn write_shared(path: &Path, text: &str) -> Result<(), Error> {
    let mode = path.metadata().map_or(0o644, |found| found.permissions().mode());
    write_private(path, text)?;
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).map_err(Error::failed)
}
