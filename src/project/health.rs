//! What is set up on this machine, and what to do about what is not.

use std::path::Path;

use super::Project;
use crate::config::Places;
use crate::definition::{Definition, Instructions, Level, Skills};
use crate::model::ProgramInfo;
use crate::types::error::Error;
use crate::types::options::Options;
use crate::util::http::without_secrets;
use crate::{sandbox, store};

const OLDEST_GIT: [u32; 2] = [2, 38];
const LARGE_STORE: u64 = 1_000_000_000;

/// The state of one thing that runs depend on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The thing, such as `git` or `confinement`.
    pub topic: &'static str,
    /// How well it is.
    pub health: Health,
    /// What was found and, unless all is well, what to do.
    pub text: String,
}

/// How well one thing is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// Nothing to do.
    Good,
    /// Runs work, with something missing.
    Limited,
    /// Some runs fail.
    Broken,
}

pub(super) fn finding(topic: &'static str, health: Health, text: impl ToString) -> Finding {
    Finding { topic, health, text: text.to_string() }
}

impl Project {
    /// Looks at the settings, providers, confinement, git, trust, agents and store. It sends no
    /// request, and settings that cannot be read are a finding, not an error.
    pub fn diagnose(options: &Options) -> Result<Vec<Finding>, Error> {
        let places = Places::find(options)?;
        let mut findings = match Self::open(options) {
            Ok(project) => [
                project.providers_found(),
                project.files_found()?,
                project.idle_found()?,
                project.mcp_servers_found(),
            ]
            .concat(),
            Err(why) => vec![finding("settings", Health::Broken, why)],
        };
        findings.extend([confinement(), git(&places.root), store(&places.data)]);
        Ok(findings)
    }

    fn providers_found(&self) -> Vec<Finding> {
        let main =
            self.model_chooser().and_then(|chooser| chooser.for_root(&Definition::default()));
        let mut findings = vec![match main {
            Ok(chosen) => finding("model", Health::Good, &chosen.model.name),
            Err(why) => finding("model", Health::Broken, why),
        }];
        for provider in self.providers() {
            let name = &provider.name;
            let address = without_secrets(&provider.base_url);
            let is_configured = self.config.providers.contains_key(name);
            findings.push(match &provider.key_variable {
                None if name == "chatgpt"
                    && crate::model::plan::service(&self.config, &self.places).is_some() =>
                {
                    match provider.has_key {
                        true => finding("provider", Health::Good, "chatgpt: you are signed in"),
                        false => finding(
                            "provider",
                            Health::Limited,
                            "chatgpt: run `deputize login chatgpt`",
                        ),
                    }
                }
                _ if provider.has_key => finding(
                    "provider",
                    Health::Good,
                    format!("{name}: has a key, which `deputize doctor --model` tests; {address}"),
                ),
                Some(variable) if is_configured => {
                    let text = format!(
                        "{name}: has no key; set {variable}, or run `deputize login {name}`"
                    );
                    finding("provider", Health::Limited, text)
                }
                None if is_configured => {
                    finding("provider", Health::Good, format!("{name}: needs no key, {address}"))
                }
                _ => continue,
            });
        }
        for ProgramInfo { name, path, .. } in self.programs() {
            let is_wanted = path.is_some() || self.config.providers.contains_key(&name);
            findings.push(match (self.models.resolve(&name, None), path) {
                (Ok(_), Some(path)) => {
                    let text = format!("{name}: `--model {name}` runs {}, which `deputize doctor --model {name}` tests", path.display());
                    finding("program", Health::Good, text)
                }
                (Err(why), _) if is_wanted => finding("program", Health::Limited, why),
                _ => continue,
            });
        }
        findings.extend(self.local_model_download().map(|bytes| {
            let state = match bytes {
                0 => "is downloaded".to_owned(),
                _ => format!("downloads {} on first use", size(bytes)),
            };
            finding("provider", Health::Good, format!("local: {state}"))
        }));
        findings
    }

    fn files_found(&self) -> Result<Vec<Finding>, Error> {
        let places = &self.places;
        let trusted = self.config.trusted;
        let waiting = self.held_back();
        let mut findings = vec![match (trusted, waiting.is_empty()) {
            (true, _) => finding("trust", Health::Good, "this project is trusted"),
            (false, true) => {
                finding("trust", Health::Good, "this project is not trusted, and needs no trust")
            }
            (false, false) => finding(
                "trust",
                Health::Limited,
                format!("held back: {}. Read them, then run `deputize trust`", waiting.join("; ")),
            ),
        }];
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.check_agents(&[])?.into_iter().partition(|problem| problem.level == Level::Error);
        let loaded = format!("{} loaded", self.agents()?.agents.len());
        findings.push(match warnings.len() {
            0 => finding("agents", Health::Good, loaded),
            count => finding(
                "agents",
                Health::Limited,
                format!("{loaded}; `deputize agents check` explains the warnings ({count})"),
            ),
        });
        findings.extend(errors.iter().map(|error| finding("agents", Health::Broken, error)));
        for (topic, warnings) in [
            ("settings", &self.config.warnings),
            ("plugins", &self.plugins.warnings),
            ("skills", &Skills::load(places, trusted, &self.plugins).warnings),
            ("instructions", &Instructions::load(places, trusted).warnings),
        ] {
            findings
                .extend(warnings.iter().map(|warning| finding(topic, Health::Limited, warning)));
        }
        if !places.managed.settings.is_null() {
            let text = format!("those in {} are in force", places.managed.folder.display());
            findings.push(finding("settings", Health::Good, text));
        }
        for (file, keys) in &self.config.unused {
            let text = format!("{file}: these have no effect here: {}", keys.join(", "));
            findings.push(finding("settings", Health::Limited, text));
        }
        let wishes = &self.config.preferences;
        for name in wishes.model.iter().chain(&wishes.fallback_models) {
            if let Err(why) = self.models.as_in_claude_code(name) {
                let text = format!("Claude Code's model `{name}` has no effect here: {why}");
                findings.push(finding("settings", Health::Limited, text));
            }
        }
        Ok(findings)
    }
}

fn confinement() -> Finding {
    match sandbox::level() {
        Ok(level) => finding("confinement", Health::Good, level),
        Err(why) => finding(
            "confinement",
            Health::Limited,
            format!(
                "none: {why}. Commands that should be confined ask first, and with -p are refused. \
                 Confinement needs macOS, or Linux with user namespaces (5.12) or Landlock (6.2)"
            ),
        ),
    }
}

fn git(root: &Path) -> Finding {
    let ask = |arguments: &[&str]| {
        let output =
            std::process::Command::new("git").args(arguments).current_dir(root).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let [major, minor] = OLDEST_GIT;
    let install = format!("install git {major}.{minor} or later");
    let limited = |state: &str, fix: &str| {
        finding("git", Health::Limited, format!("{state}; for worktree agents, {fix}"))
    };
    let Some(version) = ask(&["--version"]) else { return limited("not found", &install) };
    let numbers: Vec<u32> =
        version.split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    if numbers.as_slice() < OLDEST_GIT.as_slice() {
        limited(&version, &install)
    } else if !root.join(".git").exists() {
        limited("this folder is in no repository", "run `git init` and commit")
    } else if ask(&["rev-parse", "--verify", "HEAD"]).is_none() {
        limited("git finds no commit here", "make one, or see what `git log` says")
    } else {
        finding("git", Health::Good, version)
    }
}

fn store(data: &Path) -> Finding {
    let bytes: u64 =
        store::files_of(data).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    let found = format!("{} in {}", size(bytes), data.display());
    let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(data);
    if !nearest.is_dir() || rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_err() {
        let text =
            format!("cannot write in {}; set DEPUTIZE_HOME to another folder", data.display());
        finding("store", Health::Broken, text)
    } else if bytes > LARGE_STORE {
        finding(
            "store",
            Health::Limited,
            format!("{found}; `deputize runs delete --older-than 30d` makes room"),
        )
    } else {
        finding("store", Health::Good, found)
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
