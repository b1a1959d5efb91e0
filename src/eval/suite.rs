//! The cases of an evaluation, from a file or from what agents say of themselves.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};

use crate::definition::Definition;
use crate::types::error::Error;
use crate::types::options::Options;
use crate::util::text::{one_line, read_file};

/// In `expect_agent`: the main agent works by itself.
pub const NOBODY: &str = "none";
const BASELINE: &str = "default";

/// Cases, and the variants of flags to run them with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// In the order that they were written.
    pub cases: Vec<Case>,
    pub(super) variants: Vec<(String, Options)>,
    /// Where it was read. Only the results of a file are kept.
    pub(super) file: Option<PathBuf>,
}

/// A prompt, and what must come of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Case {
    /// No other case of its suite has it.
    #[serde(default)]
    pub name: String,
    /// What the user asks.
    pub prompt: String,
    /// The commit to start from, if not the working files.
    pub commit: Option<String>,
    /// The command that judges the work. With none, the case stops at the choice of a subagent.
    pub check: Option<String>,
    /// The agent that runs as the main agent.
    pub agent: Option<String>,
    /// One of these must be picked. `none` stands for picking nobody.
    #[serde(default, deserialize_with = "one_or_more")]
    pub expect_agent: Vec<String>,
    /// This agent must not be picked.
    #[serde(skip_deserializing)]
    pub avoid_agent: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    case: Vec<Case>,
    #[serde(default)]
    variant: BTreeMap<String, Variant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Variant {
    #[serde(default)]
    flags: Vec<String>,
}

fn one_or_more<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "give an agent's name, or a list of names")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(from)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}

impl Suite {
    /// Reads a TOML file of `[[case]]` and `[variant.NAME]` tables.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || -> anyhow::Result<Self> {
            // The parser keeps a `\r` in a string of several lines, where it would break a command.
            let text = read_file(path)?.replace("\r\n", "\n");
            let tables: toml::Table = toml::from_str(&text)?;
            if tables.get("case").is_some_and(toml::Value::is_table) {
                anyhow::bail!("start each case with [[case]], in two pairs of brackets");
            }
            if tables.get("variant").is_some_and(toml::Value::is_array) {
                anyhow::bail!("start each variant with [variant.NAME]");
            }
            let File { case: mut cases, variant } = toml::from_str(&text)?;
            anyhow::ensure!(!cases.is_empty(), "it has no [[case]]");
            let mut names = HashSet::new();
            for case in &mut cases {
                if case.name.trim().is_empty() {
                    case.name = one_line(&case.prompt, 200);
                }
                let is_new = names.insert(case.name.clone());
                if let Some(why) = case.fault().or((!is_new).then_some("is there twice")) {
                    anyhow::bail!("the case `{}` {why}", case.name);
                }
            }
            Ok(Self { cases, variants: variants(variant)?, file: Some(path.canonicalize()?) })
        };
        read().map_err(|why| Error::usage(format!("{}: {why:#}", path.display())))
    }

    /// These cases, with no variants.
    pub fn new(cases: Vec<Case>) -> Self {
        Self { cases, variants: vec![(BASELINE.into(), Options::default())], file: None }
    }
}

/// Those that are written, after one with no flags to compare them with.
fn variants(written: BTreeMap<String, Variant>) -> anyhow::Result<Vec<(String, Options)>> {
    let mut all = Vec::new();
    if !written.contains_key(BASELINE) && written.values().all(|it| !it.flags.is_empty()) {
        all.push((BASELINE.to_owned(), Options::default()));
    }
    for (name, Variant { flags }) in written {
        let command = clap::Command::new("flags").no_binary_name(true).disable_help_flag(true);
        let matches = Options::augment_args(command).try_get_matches_from(flags);
        let options = matches.and_then(|it| Options::from_arg_matches(&it)).map_err(|error| {
            let error = error.to_string();
            let why = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            anyhow::anyhow!("the flags of [variant.{name}]: {why}")
        })?;
        all.push((name, options));
    }
    Ok(all)
}

impl Case {
    /// A prompt for which the main agent should pick `agent`.
    pub fn for_agent(agent: &str, prompt: &str) -> Self {
        Self {
            name: format!("{agent}: {}", one_line(prompt, 200)),
            prompt: prompt.to_owned(),
            expect_agent: vec![agent.to_owned()],
            ..Self::default()
        }
    }

    /// The cases in an agent's "When to use" and "When NOT to use" lists, and in the examples of
    /// its description.
    pub fn all_of(agent: &Definition) -> Vec<Self> {
        let wanted =
            agent.when_to_use.iter().map(String::as_str).chain(examples(&agent.description));
        let unwanted = agent.when_not_to_use.iter().map(|prompt| Self {
            expect_agent: Vec::new(),
            avoid_agent: Some(agent.name.clone()),
            ..Self::for_agent(&agent.name, prompt)
        });
        wanted.map(|prompt| Self::for_agent(&agent.name, prompt)).chain(unwanted).collect()
    }

    fn fault(&self) -> Option<&'static str> {
        match &self.check {
            _ if self.prompt.trim().is_empty() => Some("has an empty prompt"),
            Some(check) if check.trim().is_empty() => Some("has an empty check"),
            None if self.expect_agent.is_empty() => Some("needs a `check` or an `expect_agent`"),
            None if self.commit.is_some() => {
                Some("has a `commit`, which is of no use with no `check`")
            }
            _ => None,
        }
    }

    /// Why it is wrong to have started these subagents, if it is.
    pub(super) fn objection_to(&self, picked: &[String]) -> Option<String> {
        let is_picked =
            |name: &String| picked.contains(name) || (name == NOBODY && picked.is_empty());
        let is_right = (self.expect_agent.is_empty() || self.expect_agent.iter().any(is_picked))
            && !self.avoid_agent.iter().any(is_picked);
        let whom = if picked.is_empty() { "no subagent".into() } else { picked.join(", ") };
        (!is_right).then(|| format!("it picked {whom}"))
    }
}

/// What the user says in each `user: "…"` of a description.
fn examples(description: &str) -> Vec<&str> {
    let pattern = r#"(?is)\buser:\s*(.+?)\s*(?:\\n|\n|\bassistant:|</?example>|<commentary>|$)"#;
    let said = Regex::new(pattern).expect("the pattern is valid");
    let found = said.captures_iter(description).filter_map(|it| it.get(1));
    let texts = found.map(|it| it.as_str().trim_matches(['"', '\'', '“', '”', '\\', ' ']));
    texts.filter(|text| !text.is_empty()).collect()
}
