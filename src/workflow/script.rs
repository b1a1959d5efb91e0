//! One script, read and found sound.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::engine::{self, Crash};
use super::lint::{self, Outline, Remark};
use crate::definition::{Catalog, Source};
use crate::types::error::Error;
use crate::util::text::read_file;

const LARGEST_SCRIPT: usize = 1 << 20;

/// A workflow's script.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Script {
    /// Its `meta.name`, after the name of its plugin if it has one.
    pub name: String,
    /// What it does.
    pub description: String,
    /// When it is of use, and with which arguments.
    pub when_to_use: Option<String>,
    /// The titles of its phases.
    pub phases: Vec<String>,
    /// Where it came from.
    pub source: Source,
    /// Its file.
    pub path: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) text: String,
    #[serde(skip)]
    outline: Outline,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    name: String,
    #[serde(default)]
    description: String,
    when_to_use: Option<String>,
    #[serde(default)]
    phases: Vec<Phase>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a phase is written as {title: '…'}")]
enum Phase {
    Title(String),
    Described { title: String },
}

impl Script {
    pub(crate) fn read(path: &Path, source: Source) -> Result<Self, Error> {
        let failed = |why: String| Error::usage(format!("{}: {why}", shown(path)));
        let size = path.metadata().map_err(|error| failed(error.to_string()))?.len();
        if size > LARGEST_SCRIPT as u64 {
            return Err(failed(too_long()));
        }
        let text = read_file(path).map_err(|error| failed(error.to_string()))?;
        Self::parse(text, Some(path.to_owned()), source)
    }

    pub(crate) fn parse(
        text: String,
        path: Option<PathBuf>,
        source: Source,
    ) -> Result<Self, Error> {
        let file = path.as_ref().map_or("script".into(), |path| shown(path));
        let failed = |(line, why): Remark| Error::usage(format!("{file}:{line}: {why}"));
        if text.len() > LARGEST_SCRIPT {
            return Err(Error::usage(format!("{file}: {}", too_long())));
        }
        let outline = lint::outline(&text).map_err(failed)?;
        let meta = meta(&text, &outline).map_err(failed)?;
        let title = |(Phase::Title(title) | Phase::Described { title })| title;
        let script = Self {
            name: meta.name,
            description: meta.description,
            when_to_use: meta.when_to_use,
            phases: meta.phases.into_iter().map(title).collect(),
            source,
            path,
            text,
            outline,
        };
        match engine::evaluate(script.code()) {
            Ok(_) => Ok(script),
            Err(Crash { cause, stack }) => {
                let line = engine::place_in(&stack).map_or(1, |(_, line)| line);
                let line = line.min(script.text.lines().count());
                Err(failed((line, format!("the syntax is wrong: {cause}"))))
            }
        }
    }

    pub(super) fn of_plugin(self, plugin: &str) -> Self {
        Self { name: format!("{plugin}:{}", self.name), ..self }
    }

    /// What the engine runs.
    pub(crate) fn code(&self) -> String {
        let export = &self.outline.export;
        let lines = self.text[..export.end].matches('\n').count();
        engine::wrap(&format!("{}{}", "\n".repeat(lines), &self.text[export.end..]))
    }

    /// Its text, with another name in `meta`.
    pub(crate) fn renamed(&self, name: &str) -> String {
        let mut text = self.text.clone();
        text.replace_range(self.outline.name.clone(), &serde_json::json!(name).to_string());
        text
    }

    /// A line of it, as errors name one.
    pub(crate) fn place(&self, line: usize) -> String {
        match &self.path {
            Some(path) => format!("{}:{line}", shown(path)),
            None => format!("{}:{line}", self.name),
        }
    }

    /// QuickJS knows only the line of the last call, which may lie before a loop that makes none.
    pub(crate) fn loop_from(&self, line: usize) -> usize {
        let next = self.outline.loops.iter().find(|lines| *lines.end() >= line);
        next.map_or(line, |lines| line.max(*lines.start()))
    }

    /// Fails if it names an agent that is not there.
    pub(crate) fn check_agents(&self, catalog: &Catalog) -> Result<(), Error> {
        for (line, name) in self.outline.agents.iter().filter(|(_, name)| name != "clone") {
            catalog
                .find(name)
                .map_err(|why| Error::usage(format!("{}: {why}", self.place(*line))))?;
        }
        Ok(())
    }

    /// What is likely a mistake in it, each with its line.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |(line, text): &Remark| format!("{}: {text}", self.place(*line));
        self.outline.warnings.iter().map(warning).collect()
    }
}

/// A path as the user would type it.
fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

fn too_long() -> String {
    format!("a script may have {} KiB at most; pass its data in `args`", LARGEST_SCRIPT >> 10)
}

fn meta(text: &str, outline: &Outline) -> Result<Meta, Remark> {
    let line = 1 + text[..outline.meta.start].matches('\n').count();
    let wrong = |why: String| (line, format!("`meta` is wrong: {why}"));
    let json = engine::evaluate(format!("({})", &text[outline.meta.clone()]));
    let json = json.map_err(|crash| wrong(crash.cause.to_string()))?.unwrap_or_default();
    let value: serde_json::Value =
        serde_json::from_str(&json).map_err(|it| wrong(it.to_string()))?;
    let meta = Meta::deserialize(value).map_err(|error| wrong(error.to_string()))?;
    if meta.name.trim().is_empty() {
        return Err(wrong("its `name` is empty".into()));
    }
    Ok(meta)
}
