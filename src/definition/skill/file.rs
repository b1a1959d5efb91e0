//! One skill: its settings, and its text with arguments filled in.

use std::path::{Path, PathBuf};

use super::fork::Fork;
use super::template::{Piece, Values, pieces};
use crate::definition::agent::definition::Definition;
use crate::definition::format::frontmatter::{
    self, Document, HeaderError, flag_of, list_of, text_of,
};
use crate::definition::format::guidance;
use crate::definition::format::text::{self, ReadError};
use crate::permission::split_rules;
use crate::plugin::{self, Plugin};

/// Keys that describe a skill and ask for nothing.
const LABELS: [&str; 6] = ["license", "metadata", "version", "author", "compatibility", "tags"];
const KEYS: &[&str] = &[
    "context",
    "agent",
    "background",
    "model",
    "effort",
    "disallowed-tools",
    "name",
    "description",
    "when_to_use",
    "argument-hint",
    "arguments",
    "disable-model-invocation",
    "user-invocable",
    "allowed-tools",
];

/// Instructions that a model or the user can call up by name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Skill {
    /// What follows `/` to call it.
    pub name: String,
    /// What it is for, and when to use it.
    pub description: String,
    /// What its arguments are, for a completion menu.
    pub argument_hint: Option<String>,
    /// A model may call it, and an agent may preload it.
    pub model_invocable: bool,
    /// The user may call it.
    pub user_invocable: bool,
    /// Rules for calls that need no approval once it is called. Empty until its folder is trusted.
    pub allowed_tools: Vec<String>,
    /// Its file.
    pub path: PathBuf,
    /// What was dropped or held back while reading it.
    pub warnings: Vec<String>,
    /// Set if it runs as a subagent.
    pub(crate) fork: Option<Fork>,
    pub(super) is_held_back: bool,
    pub(super) is_from_plugin: bool,
    pub(super) alias: Option<String>,
    body: String,
    argument_names: Vec<String>,
    /// What each `${NAME}` stands for.
    variables: Vec<(String, String)>,
    trusted: bool,
}

/// Why a skill did not load.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Header(#[from] HeaderError),
}

impl Skill {
    pub(super) fn read(
        path: &Path,
        name: &str,
        trusted: bool,
        project: &Path,
    ) -> Result<Self, LoadError> {
        let text = text::read(path)?;
        let document = frontmatter::parse(&text, |key| KEYS.contains(&key))?;
        let document = document.unwrap_or(Document { body: text, ..Document::default() });
        let mut skill = Self {
            name: text::one_line(name),
            body: document.body.trim().to_owned(),
            model_invocable: true,
            user_invocable: true,
            path: path.to_owned(),
            variables: vec![
                ("CLAUDE_SKILL_DIR".into(), path.parent().unwrap_or(path).display().to_string()),
                ("CLAUDE_PROJECT_DIR".into(), project.display().to_string()),
            ],
            trusted,
            ..Self::default()
        };
        let mut about = Vec::new();
        let mut unused = Vec::new();
        let mut fields = document.fields;
        skill.fork = Fork::take_from(&mut fields);
        for field in &fields {
            let value = &field.value;
            let text = text_of(value);
            let words = || list_of(value).iter().flat_map(|entry| split_rules(entry)).collect();
            match field.key.replace('_', "-").as_str() {
                _ if text.is_empty() => {}
                "name" => skill.name = text::shorten(&text, 256).replace(' ', "-"),
                "description" => about.insert(0, text),
                "when-to-use" => about.push(text),
                "argument-hint" => skill.argument_hint = Some(text::one_line(&text)),
                "arguments" => skill.argument_names = words(),
                "disable-model-invocation" => skill.model_invocable = flag_of(value) == Some(false),
                "user-invocable" => skill.user_invocable = flag_of(value) != Some(false),
                "allowed-tools" => skill.approve(words()),
                key if LABELS.contains(&key) => {}
                _ => unused.push(&field.key),
            }
        }
        skill.description = if about.is_empty() {
            guidance::first_paragraph(&skill.body)
        } else {
            text::one_line(&about.join(" "))
        };
        if !unused.is_empty() {
            skill.warn(&format!("deputize does not act on {}", text::quoted(&unused)));
        }
        if !trusted && !std::mem::take(&mut skill.allowed_tools).is_empty() {
            skill.hold_back("`allowed-tools`");
        }
        if !trusted && pieces(&skill.body).iter().any(|piece| matches!(piece, Piece::Command(_))) {
            skill.hold_back("its commands");
        }
        Ok(skill)
    }

    pub(super) fn in_plugin(mut self, plugin: &Plugin) -> Self {
        self.is_from_plugin = true;
        self.variables.extend_from_slice(&plugin.variables);
        let rules = std::mem::take(&mut self.allowed_tools);
        self.approve(rules);
        if let Some(agent) = self.fork.as_mut().and_then(|fork| fork.agent.as_mut())
            && plugin.root.join(format!("agents/{agent}.md")).is_file()
        {
            *agent = format!("{}:{agent}", plugin.name);
        }
        self
    }

    /// `agent`, as it is when it runs this skill.
    pub(crate) fn narrow(&self, agent: &Definition) -> Definition {
        let mut agent = agent.clone();
        if let Some(fork) = &self.fork {
            agent.effort = fork.effort.or(agent.effort);
            agent.disallowed_tools.extend_from_slice(&fork.disallowed_tools);
            agent.infer_read_only();
        }
        agent
    }

    fn approve(&mut self, rules: Vec<String>) {
        self.allowed_tools = rules.iter().map(|rule| plugin::fill(rule, &self.variables)).collect();
    }

    pub(super) fn also_answers_to(&self, name: &str) -> bool {
        let bare = self.name.rsplit(':').next().unwrap_or_default();
        self.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(name))
            || (self.is_from_plugin && bare.eq_ignore_ascii_case(name))
    }

    fn hold_back(&mut self, what: &str) {
        self.is_held_back = true;
        self.warn(&format!("held back until you run `deputize trust`: {what}"));
    }

    fn warn(&mut self, message: &str) {
        self.warnings.push(text::one_line(&format!("skill `{}`: {message}", self.name)));
    }

    /// Its text for these arguments. They are data: none can add a command or end a quotation.
    pub fn expand(&self, arguments: &str) -> Vec<Piece> {
        let arguments = arguments.trim();
        let mut values = Values::new(arguments, &self.argument_names, &self.variables);
        let expand = |piece| match piece {
            Piece::Text(text) => Piece::Text(values.fill_text(&text)),
            Piece::Command(command) if self.trusted => {
                Piece::Command(values.fill_command(&command))
            }
            Piece::Command(command) => {
                Piece::Text(format!("(`{command}` was not run: this folder is not trusted.)"))
            }
        };
        let mut pieces: Vec<_> = pieces(&self.body).into_iter().map(expand).collect();
        if !values.used && !arguments.is_empty() {
            pieces.push(Piece::Text(format!("\n\nARGUMENTS: {arguments}")));
        }
        let has_files =
            || self.folder().read_dir().is_ok_and(|entries| entries.take(2).count() > 1);
        if self.path.ends_with("SKILL.md") && has_files() {
            pieces.push(Piece::Text(format!(
                "\n\nThis skill's files are in {}.",
                self.folder().display()
            )));
        }
        pieces
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}
