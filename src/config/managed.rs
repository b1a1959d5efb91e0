//! What an administrator has set for Claude Code on this machine. It binds deputize too.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::claude::{ServerList, Settings};
use super::json::{parse_json, read_json, unreadable};
use crate::types::error::Error;

const FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};
/// Where macOS keeps what a configuration profile delivers.
const PROFILE: &str = "/Library/Managed Preferences/com.anthropic.claudecode.plist";
const HELPER_TIMEOUT_MS: u64 = 10_000;

/// Keys that count only here.
pub(super) const KEYS: [&str; 10] = [
    "allowManagedHooksOnly",
    "allowManagedMcpServersOnly",
    "allowManagedPermissionRulesOnly",
    "allowedMarketplaces",
    "blockedMarketplaces",
    "disableCommandPluginSources",
    "disableSideloadFlags",
    "policyHelper",
    "strictKnownMarketplaces",
    "strictPluginOnlyCustomization",
];

/// The managed settings. One that cannot be read is an error, never an absence.
#[derive(Debug, Default)]
pub struct Managed {
    pub folder: PathBuf,
    /// Every source joined into one object, or null.
    pub settings: Value,
    /// The servers of `managed-mcp.json`, beside which no other may run.
    pub(super) servers: Option<BTreeMap<String, Value>>,
}

impl Managed {
    pub(super) fn load() -> Result<Self, Error> {
        // A user's variable must not replace an administrator's folder.
        let chosen = std::env::var_os("DEPUTIZE_MANAGED_SETTINGS").filter(|it| !it.is_empty());
        let folder = chosen.filter(|_| !Path::new(FOLDER).exists());
        let folder = folder.map_or(FOLDER.into(), PathBuf::from);
        let mut managed = Self { folder, ..Self::default() };
        for file in managed.files()? {
            if let Some(text) = super::read_optional(&file)? {
                managed.add(&file, &text)?;
            }
        }
        if cfg!(target_os = "macos") && Path::new(PROFILE).exists() {
            let mut convert = Command::new("/usr/bin/plutil");
            convert.args(["-convert", "json", "-o", "-", PROFILE]);
            managed.add(PROFILE.as_ref(), &output_of(convert, HELPER_TIMEOUT_MS)?)?;
        }
        managed.ask_helper()?;
        let list = managed.folder.join("managed-mcp.json");
        if super::read_optional(&list)?.is_some() {
            managed.servers = Some(read_json::<ServerList>(&list)?.mcp_servers);
        }
        Ok(managed)
    }

    /// The main file of the settings.
    pub fn file(&self) -> PathBuf {
        self.folder.join("managed-settings.json")
    }

    fn files(&self) -> Result<Vec<PathBuf>, Error> {
        let parts = self.folder.join("managed-settings.d");
        let mut files: Vec<PathBuf> = match parts.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(error) if parts.exists() => return Err(unreadable(&parts, error)),
            Err(_) => Vec::new(),
        };
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".json") && !name.starts_with('.')
        });
        files.sort();
        files.insert(0, self.file());
        Ok(files)
    }

    fn add(&mut self, origin: &Path, text: &str) -> Result<(), Error> {
        Settings::parse(origin, text)?;
        join(&mut self.settings, parse_json(text).map_err(|why| unreadable(origin, why))?);
        Ok(())
    }

    /// What a `policyHelper` prints replaces the files.
    fn ask_helper(&mut self) -> Result<(), Error> {
        let helper = &self.settings["policyHelper"];
        if helper.is_null() {
            return Ok(());
        }
        let path = helper["path"].as_str().map(PathBuf::from).filter(|path| path.is_absolute());
        let path =
            path.ok_or_else(|| unreadable(&self.folder, "`policyHelper.path` must be absolute"))?;
        let limit = helper["timeoutMs"].as_u64().unwrap_or(HELPER_TIMEOUT_MS);
        let printed = output_of(Command::new(&path), limit)?;
        let printed: Value = parse_json(&printed).map_err(|why| unreadable(&path, why))?;
        if let Some(settings) = printed.get("managedSettings") {
            self.settings = Value::Null;
            self.add(&path, &settings.to_string())?;
        }
        Ok(())
    }

    /// Whether a restriction is switched on. Any value but `false` is taken to mean that.
    pub fn is_on(&self, key: &str) -> bool {
        !matches!(self.settings[key], Value::Null | Value::Bool(false))
    }

    /// Whether only the administrator's rules can allow a call.
    pub fn keeps_allow_rules(&self) -> bool {
        self.is_on("allowManagedPermissionRulesOnly")
    }

    /// Whether plugins are barred that a marketplace's command has installed.
    pub fn bars_command_sources(&self) -> bool {
        const KEY: &str = "disableCommandPluginSources";
        self.is_on(if self.settings[KEY].is_null() { "allowManagedHooksOnly" } else { KEY })
    }

    /// Whether `agents`, `skills`, `hooks` or `mcp` may come only from plugins and from here.
    pub fn keeps_to_plugins(&self, kind: &str) -> bool {
        const KEY: &str = "strictPluginOnlyCustomization";
        match &self.settings[KEY] {
            Value::Array(kinds) => kinds.iter().any(|listed| listed == kind),
            _ => self.is_on(KEY),
        }
    }

    /// Refuses a flag that brings agents, plugins or servers past the administrator.
    pub fn check_sideloading(&self, flag: &str, is_given: bool) -> Result<(), Error> {
        if is_given && self.is_on("disableSideloadFlags") {
            return Err(Error::usage(format!(
                "the managed settings forbid {flag} (disableSideloadFlags); leave it out"
            )));
        }
        Ok(())
    }
}

/// Objects merge by key, lists add up, and of other values the later wins.
fn join(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                join(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(earlier), Value::Array(later)) => earlier.extend(later),
        (_, Value::Null) => {}
        (earlier, later) => *earlier = later,
    }
}

fn output_of(mut command: Command, limit_ms: u64) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    let mut run = || {
        let mut file = tempfile::tempfile()?;
        let mut child = command.stdin(Stdio::null()).stdout(file.try_clone()?).spawn()?;
        let began = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if began.elapsed() > Duration::from_millis(limit_ms) {
                child.kill()?;
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        if !status.success() {
            return Err(std::io::Error::other(format!("it failed or took too long ({status})")));
        }
        let mut text = String::new();
        file.rewind()?;
        file.read_to_string(&mut text).map(|_| text)
    };
    run().map_err(|why| {
        Error::usage(format!("{program} gave no managed settings: {why}. Tell your administrator."))
    })
}
