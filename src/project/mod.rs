//! What can be done without a conversation: agent files, trust, keys and sign-ins, plugins, MCP
//! servers, workflows, stored runs, and the checks of `deputize doctor`.

mod agents;
mod archive;
mod export;
mod health;
mod idle;
mod mcp;
mod plugin_info;
mod plugins;
mod probe;
mod sign_in;
mod workflows;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use agents::AgentList;
pub use archive::{Archive, StoredRun, TranscriptEntry};
pub use export::ExportFormat;
pub use health::{Finding, Health};
pub use plugin_info::{PluginInfo, PluginOption};
pub use plugins::{Installation, Marketplace, Offer, PluginStore};

pub use crate::config::McpScope;
pub use crate::definition::{Level, Problem};
pub use crate::mcp::{McpLogin, McpServerInfo, McpState};
pub use crate::oauth::chatgpt::ChatGptLogin;
pub use crate::plugin::PluginScope;
pub use crate::store::ConversationInfo;

use crate::config::{Config, Places};
use crate::definition::{Catalog, Skills};
use crate::model::{Models, ProgramInfo, ProviderInfo};
use crate::plugin::Plugins;
use crate::shell::MergeTester;
use crate::types::error::Error;
use crate::types::options::Options;
use crate::util::secrets::{Secrets, logged};
use crate::worktree::Worktrees;

/// A working folder and the settings in force there.
pub struct Project {
    places: Places,
    config: Config,
    models: Models,
    plugins: Plugins,
    options: Options,
}

impl Project {
    /// Reads the settings for the folder that `options` name.
    pub fn open(options: &Options) -> Result<Self, Error> {
        let places = Places::find(options)?;
        let mut config = Config::load(&places, options)?;
        let plugins = Plugins::load(&places, config.trusted);
        plugins.join(&mut config);
        let models = Models::new(&config, &places, BTreeMap::new())?;
        Ok(Self { places, config, models, plugins, options: options.clone() })
    }

    /// The repository's root, or the working folder outside a repository.
    pub fn root(&self) -> &Path {
        &self.places.root
    }

    /// Whether the project's own hooks, servers and settings are in force.
    pub fn is_trusted(&self) -> bool {
        self.config.trusted
    }

    /// What the project sets that waits for trust.
    pub fn held_back(&self) -> Vec<String> {
        let catalog =
            Catalog::load(&self.places, self.config.trusted, &self.plugins, Vec::new(), &[]);
        let skills = Skills::load(&self.places, self.config.trusted, &self.plugins);
        [self.config.held_back.clone(), catalog.held_back(), skills.held_back()].concat()
    }

    /// Trusts the project, or stops trusting it, for conversations opened from now on.
    pub fn set_trusted(&self, trusted: bool) -> Result<(), Error> {
        self.places.set_trusted(trusted)
    }

    /// The built-in and configured providers.
    pub fn providers(&self) -> Vec<ProviderInfo> {
        self.models.providers()
    }

    /// The coding agents that can be the model, installed or not. None is started for this.
    pub fn programs(&self) -> Vec<ProgramInfo> {
        self.models.programs()
    }

    /// Tests a key against its provider and, if it works, saves it. Returns the file.
    pub async fn login(&self, provider: &str, key: &str) -> Result<PathBuf, Error> {
        if key.trim().is_empty() {
            return Err(Error::usage("no key was given"));
        }
        logged::hide_key(key.trim());
        self.models.test_key(provider, key.trim()).await?;
        self.places.save_key(provider, key.trim())?;
        Ok(self.places.keys_file())
    }

    /// The project's file of instructions, and the user's. They need not exist yet.
    pub fn instruction_files(&self) -> [PathBuf; 2] {
        let Places { root, home, config, .. } = &self.places;
        let present = |usual: PathBuf, other: PathBuf| {
            if !usual.exists() && other.exists() { other } else { usual }
        };
        [
            present(root.join("AGENTS.md"), root.join("CLAUDE.md")),
            present(config.join("AGENTS.md"), home.join(".claude/CLAUDE.md")),
        ]
    }

    /// The file that [`login`](Self::login) saves keys in.
    pub fn keys_file(&self) -> PathBuf {
        self.places.keys_file()
    }

    /// The bytes that the embedded model has yet to download. `None` in a build without it.
    pub fn local_model_download(&self) -> Option<u64> {
        self.models.local_download_bytes()
    }

    /// The worktrees that agents have left in this repository.
    pub fn worktrees(&self) -> Worktrees {
        let secrets = self.secrets();
        let tester = MergeTester::new(&self.places, &self.config, &secrets);
        Worktrees::new(&self.places, &secrets).tested_by(tester)
    }

    fn secrets(&self) -> Secrets {
        self.models.secrets(&self.config)
    }
}
