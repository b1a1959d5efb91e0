//! Merging: the user's files, the project's, the administrator's, then the flags. An untrusted
//! project can only narrow.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::claude::{ServerList, Settings};
use super::file::{ConfigFile, Permissions};
use super::hooks::HookError;
use super::json::{json_or_file, read_json, unreadable};
use super::{Config, Hook, McpServer, Places, WrittenRule, parse_hooks};
use crate::permission::{plain, split_rules};
use crate::types::error::Error;
use crate::types::mode::Mode;
use crate::types::options::Options;

/// One source of settings.
pub(super) struct Layer<'a> {
    pub origin: String,
    pub anchor: &'a Path,
    pub trusted: bool,
    pub is_managed: bool,
}

impl<'a> Layer<'a> {
    fn of(path: &Path, anchor: &'a Path, trusted: bool) -> Self {
        Self { origin: path.display().to_string(), anchor, trusted, is_managed: false }
    }
}

const PROJECT_SERVERS: &str = ".mcp.json";

impl Config {
    pub fn load(places: &Places, options: &Options) -> Result<Self, Error> {
        let trusted = options.trust || places.is_trusted()?;
        let mut merge = Merge {
            config: Self {
                trusted,
                keys: places.saved_keys()?,
                tokens: places.saved_tokens(),
                ..Self::default()
            },
            places,
            project_servers: BTreeMap::new(),
            auto_from: None,
        };
        let claude = places.home.join(".claude");
        let user_servers: ServerList =
            read_json(&places.home.join(".claude.json")).unwrap_or_else(|error| {
                merge.config.warnings.push(format!("no MCP servers are read from {error}"));
                ServerList::default()
            });
        let own_servers: ServerList = read_json(&places.servers_file())?;
        let own_origin = places.servers_file().display().to_string();
        let users_lists = [(&user_servers, "~/.claude.json"), (&own_servers, &*own_origin)];

        merge.settings(&claude.join("settings.json"), &claude, true)?;
        merge.file(&places.config.join("config.toml"), &places.config, true)?;
        for (list, origin) in users_lists {
            merge.servers(&list.mcp_servers, origin);
        }

        let root = &places.root;
        let folders: Vec<&Path> =
            places.cwd.ancestors().take_while(|it| it.starts_with(root)).collect();
        for folder in folders.into_iter().rev() {
            merge.folder(folder, trusted)?;
        }
        merge.managed()?;
        for (list, _) in users_lists {
            let Some(local) = list.projects.get(&*root.to_string_lossy()) else { continue };
            let policy = &mut merge.config.mcp_policy;
            policy.disabled_in_project.extend(local.disabled_mcpjson_servers.clone());
            policy.switched_off.extend(local.disabled_mcp_servers.clone());
        }
        for (name, entry) in std::mem::take(&mut merge.project_servers) {
            if !merge.config.mcp_policy.disabled_in_project.contains(&name)
                && merge.admits(trusted, true, "MCP servers")
            {
                merge.servers(&[(name, entry)].into(), PROJECT_SERVERS);
            }
        }
        for (list, origin) in users_lists {
            if let Some(local) = list.projects.get(&*root.to_string_lossy()) {
                merge.servers(&local.mcp_servers, origin);
            }
        }

        merge.variables();
        merge.flags(options)?;
        merge.checked()
    }
}

pub(super) struct Merge<'a> {
    pub config: Config,
    pub places: &'a Places,
    /// Those of `.mcp.json`, which any file can disable.
    project_servers: BTreeMap<String, Value>,
    /// The source that gave the mode as `auto`.
    auto_from: Option<String>,
}

impl Merge<'_> {
    /// Whether a setting that is `present` applies. If it waits for trust, that is noted.
    pub fn admits(&mut self, trusted: bool, present: bool, what: &str) -> bool {
        if present && !trusted && !self.config.held_back.iter().any(|held| held == what) {
            self.config.held_back.push(what.to_owned());
        }
        present && trusted
    }

    /// Where the hooks and relative paths of a source start: the user's start at the project's root.
    fn base<'a>(&'a self, anchor: &'a Path) -> &'a Path {
        let Places { cwd, root, .. } = self.places;
        if anchor.starts_with(root) && cwd.starts_with(anchor) { anchor } else { root }
    }

    /// The files of one folder of the project.
    fn folder(&mut self, folder: &Path, trusted: bool) -> Result<(), Error> {
        if folder != self.places.home {
            self.settings(&folder.join(".claude/settings.json"), folder, trusted)?;
        }
        self.settings(&folder.join(".claude/settings.local.json"), folder, trusted)?;
        self.file(&folder.join(".deputize/config.toml"), folder, trusted)?;
        let list: ServerList = read_json(&folder.join(PROJECT_SERVERS))?;
        self.project_servers.extend(list.mcp_servers);
        Ok(())
    }

    fn paths(&self, written: Vec<String>, anchor: &Path) -> Vec<PathBuf> {
        let absolute = |text: String| match text.strip_prefix("~/") {
            Some(rest) => self.places.home.join(rest),
            None => self.base(anchor).join(text),
        };
        written.into_iter().map(|text| crate::util::path::resolve(&absolute(text))).collect()
    }

    fn settings(&mut self, path: &Path, anchor: &Path, trusted: bool) -> Result<(), Error> {
        self.apply(Settings::read(path)?, &Layer::of(path, anchor, trusted))
    }

    /// The administrator's settings come last of the files, and their hooks stand apart.
    fn managed(&mut self) -> Result<(), Error> {
        let Places { managed, root, .. } = self.places;
        if let Some(servers) = &managed.servers {
            self.config.mcp_servers.clear();
            self.add_servers(servers, "managed-mcp.json");
            self.config.mcp_policy.only = Some(self.config.mcp_servers.clone());
        }
        if managed.settings.is_null() {
            return Ok(());
        }
        let config = &mut self.config;
        let mut others = std::mem::take(&mut config.hooks);
        if managed.keeps_to_plugins("hooks") {
            others.clear();
        }
        if managed.is_on("allowManagedMcpServersOnly") {
            config.mcp_policy.allowed = None;
        }
        let origin = managed.file();
        let settings = Settings::parse(&origin, &managed.settings.to_string())?;
        let disables_hooks = settings.disable_all_hooks;
        self.apply(settings, &Layer { is_managed: true, ..Layer::of(&origin, root, true) })?;
        let config = &mut self.config;
        config.managed_hooks = std::mem::replace(&mut config.hooks, others);
        if disables_hooks {
            config.managed_hooks.clear();
        }
        Ok(())
    }

    fn apply(&mut self, mut settings: Settings, layer: &Layer) -> Result<(), Error> {
        let path = Path::new(&layer.origin);
        let trusted = layer.trusted;
        self.keys(settings.take_other_keys(), layer).map_err(|why| unreadable(path, why))?;
        self.config.bypass_forbidden |= settings.forbids_bypass();
        // Turning hooks off would also turn off the user's own guards.
        self.config.hooks_disabled |=
            self.admits(trusted, settings.disable_all_hooks, "hook settings");
        if self.admits(trusted, settings.api_key_helper.is_some(), "a key command") {
            self.config.api_key_helper = settings.api_key_helper;
        }
        if let Some(hooks) = &settings.hooks {
            self.hooks(hooks, layer).map_err(|why| unreadable(path, why))?;
        }
        self.permissions(settings.permissions.into(), layer)
    }

    fn hooks(&mut self, written: &Value, layer: &Layer) -> Result<(), HookError> {
        let mut warnings = Vec::new();
        let hooks = parse_hooks(written, &mut warnings);
        let named = warnings.iter().map(|text| format!("{}: {text}", layer.origin));
        self.config.warnings.extend(named);
        let has_hooks = !hooks.as_ref().is_ok_and(Vec::is_empty);
        self.config.hooks_held_back |= !layer.trusted && has_hooks;
        if self.admits(layer.trusted, has_hooks, "hooks") {
            let folder =
                self.base(layer.anchor).strip_prefix(&self.places.root).unwrap_or("".as_ref());
            let folder = folder.to_owned();
            let origin = Some(layer.origin.clone());
            let placed = |hook| Hook { folder: folder.clone(), origin: origin.clone(), ..hook };
            self.config.hooks.extend(hooks?.into_iter().map(placed));
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, anchor: &Path, trusted: bool) -> Result<(), Error> {
        let mut file = ConfigFile::read(path)?;
        for ca_file in file.providers.values_mut().filter_map(|it| it.ca_file.as_mut()) {
            *ca_file = match ca_file.strip_prefix("~") {
                Ok(rest) => self.places.home.join(rest),
                Err(_) => anchor.join(&ca_file),
            };
        }
        let has_models = file.model.is_some()
            || file.fallback_model.is_some()
            || !file.tiers.is_empty()
            || !file.models.is_empty();
        let has_addresses = !file.providers.is_empty()
            || file.search.searxng_url.is_some()
            || file.catalog_url.is_some();
        if self.admits(trusted, has_models || has_addresses, "provider and model settings") {
            let config = &mut self.config;
            config.model = file.model.or(config.model.take());
            config.fallback_model = file.fallback_model.or(config.fallback_model.take());
            config.searxng_url = file.search.searxng_url.or(config.searxng_url.take());
            config.catalog_url = file.catalog_url.or(config.catalog_url.take());
            config.tiers.extend(file.tiers);
            config.providers.extend(file.providers);
            config.models.extend(file.models);
        }
        let readable = self.paths(file.sandbox.readable, anchor);
        let writable = self.paths(file.sandbox.writable, anchor);
        let sockets = self.paths(file.sandbox.sockets, anchor);
        let count = readable.len() + writable.len() + sockets.len() + file.sandbox.env.len();
        if self.admits(trusted, count > 0, "sandbox settings") {
            self.config.sandbox_readable.extend(readable);
            self.config.sandbox_writable.extend(writable);
            self.config.sandbox_sockets.extend(sockets);
            self.config.sandbox_env.extend(file.sandbox.env);
        }
        if self.admits(trusted, file.worktree.setup.is_some(), "worktree setup") {
            self.config.worktree_setup = file.worktree.setup;
        }
        let lowered = file.limits.within(self.config.limits);
        let may_raise = self.admits(trusted, lowered != file.limits, "raised limits");
        self.config.limits = if may_raise { file.limits } else { lowered }.or(self.config.limits);
        self.permissions(file.permissions, &Layer::of(path, anchor, trusted))
    }

    fn permissions(&mut self, permissions: Permissions, layer: &Layer) -> Result<(), Error> {
        let written = |rules: Vec<String>| {
            rules.into_iter().map(|text| WrittenRule {
                text,
                origin: layer.origin.clone(),
                anchor: layer.anchor.to_owned(),
            })
        };
        self.config.deny.extend(written(permissions.deny));
        self.config.ask.extend(written(permissions.ask));
        let has_allow = !permissions.allow.is_empty();
        if has_allow && !layer.is_managed && self.places.managed.keeps_allow_rules() {
            self.config.warnings.push(format!(
                "{}: its allow rules are not used (allowManagedPermissionRulesOnly)",
                layer.origin
            ));
        } else if self.admits(layer.trusted, has_allow, "allow rules") {
            self.config.allow.extend(written(permissions.allow));
        }
        let folders = self.paths(permissions.additional_directories, layer.anchor);
        if self.admits(layer.trusted, !folders.is_empty(), "additional directories") {
            self.config.extra_folders.extend(folders);
        }
        let Some(name) = permissions.default_mode else { return Ok(()) };
        let mode: Mode = plain(&name)
            .trim()
            .parse()
            .map_err(|why| Error::usage(format!("{}: {why}", layer.origin)))?;
        if mode.is_within(self.config.mode) || self.admits(layer.trusted, true, "permission mode") {
            self.config.mode = mode;
            self.auto_from = (plain(&name).trim() == "auto").then(|| layer.origin.clone());
        }
        Ok(())
    }

    /// Adds servers of the user's or the project's, unless the administrator allows none.
    fn servers(&mut self, entries: &BTreeMap<String, Value>, origin: &str) {
        let managed = &self.places.managed;
        if managed.servers.is_none() && !managed.keeps_to_plugins("mcp") {
            self.add_servers(entries, origin);
        } else if !entries.is_empty() {
            let warning = format!("{origin}: the managed settings allow none of its MCP servers");
            self.config.warnings.push(warning);
        }
    }

    fn add_servers(&mut self, entries: &BTreeMap<String, Value>, origin: &str) {
        for (name, entry) in entries {
            match McpServer::parse(entry) {
                Ok(server) => {
                    self.config.mcp_servers.insert(name.clone(), server);
                    self.config.mcp_origins.insert(name.clone(), origin.to_owned());
                }
                Err(why) => self
                    .config
                    .warnings
                    .push(format!("{origin}: MCP server `{name}` is not used: {why}")),
            }
        }
    }

    fn flags(&mut self, options: &Options) -> Result<(), Error> {
        let cwd = &self.places.cwd;
        let rules = |lists: &[String]| lists.iter().flat_map(|list| split_rules(list)).collect();
        let permissions = Permissions {
            allow: rules(&options.allowed_tools),
            deny: rules(&options.disallowed_tools),
            default_mode: options.permission_mode.clone(),
            ..Permissions::default()
        };
        let Places { managed, root, .. } = self.places;
        managed.check_sideloading("--agents", options.agents.is_some())?;
        managed.check_sideloading("--mcp-config", !options.mcp_config.is_empty())?;
        self.permissions(permissions, &Layer::of("the command line".as_ref(), root, true))?;
        for folder in &options.add_dir {
            let found = cwd.join(folder).canonicalize().ok().filter(|found| found.is_dir());
            let missing =
                || Error::usage(format!("--add-dir {}: no such folder", folder.display()));
            self.config.extra_folders.push(found.ok_or_else(missing)?);
        }
        for given in &options.mcp_config {
            let list: ServerList =
                serde_json::from_value(json_or_file("--mcp-config", given, cwd)?)
                    .map_err(|error| Error::usage(format!("--mcp-config: {error}")))?;
            if list.mcp_servers.is_empty() {
                self.config.warnings.push("--mcp-config lists no server under `mcpServers`".into());
            }
            self.servers(&list.mcp_servers, "--mcp-config");
        }
        self.config.limits = options.limits.or(self.config.limits);
        Ok(())
    }

    fn checked(self) -> Result<Config, Error> {
        let mut config = self.config;
        if config.hooks_disabled {
            config.preferences.status_line = None;
        }
        config.hooks_disabled |= self.places.managed.is_on("allowManagedHooksOnly");
        if let Some(origin) = self.auto_from {
            if config.auto_forbidden {
                config.mode = Mode::Default;
            }
            config.warnings.push(format!("{origin}: mode `auto` runs as {}", config.mode));
        }
        if config.bypass_forbidden && config.mode == Mode::BypassPermissions {
            return Err(Error::usage(super::BYPASS_FORBIDDEN));
        }
        if config
            .limits
            .max_budget_usd
            .is_some_and(|dollars| !dollars.is_finite() || dollars <= 0.0)
        {
            return Err(Error::usage("--max-budget-usd (limits.max_budget_usd) must be above 0"));
        }
        Ok(config)
    }
}
