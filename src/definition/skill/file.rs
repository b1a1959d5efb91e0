//! One skill: its settings, and its text with arguments filled in.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::fork::Fork;
use super::template::{Piece, Values, pieces};
use crate::config::{Hook, HookError, parse_hooks};
use crate::definition::agent::definition::Definition;
use crate::definition::format::frontmatter::{
    self, Document, HeaderError, flag_of, list_of, text_of,
};
use crate::definition::format::guidance;
use crate::definition::format::text::{self, ReadError};
use crate::permission::split_rules;
use crate::plugin::{self, Plugin};
use crate::types::message::Effort;

/// Keys that describe a skill and ask for nothing.
const LABELS: [&str; 7] =
    ["license", "metadata", "version", "author", "compatibility", "tags", "keywords"];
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
    "hooks",
    "paths",
    "shell",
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
    // These hold for the agent that follows it.
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<Effort>,
    pub(crate) disallowed_tools: Vec<String>,
    pub(crate) hooks: Vec<Hook>,
    pub(super) is_held_back: bool,
    pub(super) is_from_plugin: bool,
    /// The other name of a plugin's skill, if its `name` is not its folder's.
    pub(crate) alias: Option<String>,
    body: String,
    argument_names: Vec<String>,
    /// What each `${NAME}` stands for.
    variables: Vec<(String, String)>,
    /// Why its commands are not run, if they are not.
    no_commands: Option<&'static str>,
}

/// Why a skill did not load.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error(transparent)]
    Hooks(#[from] HookError),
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
            no_commands: (!trusted).then_some("this folder is not trusted"),
            ..Self::default()
        };
        let mut about = Vec::new();
        let mut unused = Vec::new();
        let mut paths = Vec::new();
        let mut fields = document.fields;
        skill.fork = Fork::take_from(&mut fields);
        for field in &fields {
            let value = &field.value;
            let text = text_of(value);
            let words = || list_of(value).iter().flat_map(|entry| split_rules(entry)).collect();
            // People write `allowed-tools`, `allowed_tools` and `allowedTools`.
            match field.key.replace(['_', '-', ' '], "").to_lowercase().as_str() {
                "hooks" if !value.is_null() => skill.read_hooks(value)?,
                _ if text.is_empty() => {}
                "name" => skill.name = text::shorten(&text, 256).replace(' ', "-"),
                "description" => about.insert(0, text),
                "whentouse" => about.push(text),
                "argumenthint" => skill.argument_hint = Some(text::one_line(&text)),
                "arguments" => skill.argument_names = words(),
                "disablemodelinvocation" => skill.model_invocable = flag_of(value) == Some(false),
                "userinvocable" => skill.user_invocable = flag_of(value) != Some(false),
                "allowedtools" => skill.approve(words()),
                "disallowedtools" => skill.disallowed_tools = words(),
                "model" => skill.model = Some(text),
                "effort" => {
                    skill.effort = Effort::deserialize(Value::from(text.to_lowercase())).ok();
                    unused.extend(skill.effort.is_none().then_some(&field.key));
                }
                "paths" => paths = list_of(value),
                "shell" if text.eq_ignore_ascii_case("bash") => {}
                "shell" => skill.no_commands = Some("it is not written for Bash"),
                "context" if text == "inline" => {}
                key if LABELS.contains(&key) => {}
                _ => unused.push(&field.key),
            }
        }
        skill.description = if about.is_empty() {
            guidance::first_paragraph(&skill.body)
        } else {
            text::one_line(&about.join(" "))
        };
        if !paths.is_empty() {
            let limit = format!("(Only for work on {}.) ", text::one_line(&paths.join(", ")));
            skill.description.insert_str(0, &limit);
        }
        if !unused.is_empty() {
            skill.warn(&format!("deputize does not act on {}", text::quoted(&unused)));
        }
        if !trusted && !std::mem::take(&mut skill.allowed_tools).is_empty() {
            skill.hold_back("`allowed-tools`");
        }
        if !trusted && !std::mem::take(&mut skill.hooks).is_empty() {
            skill.hold_back("its hooks");
        }
        if !trusted && !skill.commands().is_empty() {
            skill.hold_back("its commands");
        }
        Ok(skill)
    }

    fn read_hooks(&mut self, written: &Value) -> Result<(), HookError> {
        let mut warnings = Vec::new();
        self.hooks = parse_hooks(written, &mut warnings)?;
        warnings.iter().for_each(|warning| self.warn(warning));
        self.hooks.iter_mut().for_each(|hook| hook.variables.clone_from(&self.variables));
        Ok(())
    }

    fn commands(&self) -> Vec<String> {
        let command = |piece| match piece {
            Piece::Command(command) => Some(command),
            Piece::Text(_) => None,
        };
        pieces(&self.body).into_iter().filter_map(command).collect()
    }

    /// Each thing that its use runs, or lets run, without asking, in a line.
    pub(crate) fn programs(&self) -> Vec<String> {
        let hooks =
            self.hooks.iter().map(|hook| format!("{:?} hook: {}", hook.event, hook.handler));
        let commands = self.commands().into_iter().map(|command| format!("runs {command}"));
        let mut rules = self.allowed_tools.clone();
        rules.retain(|rule| rule.starts_with("Bash"));
        let approvals = (!rules.is_empty()).then(|| format!("approves {}", rules.join(", ")));
        hooks
            .chain(commands)
            .chain(approvals)
            .map(|line| format!("/{}: {line}", self.name))
            .collect()
    }

    /// Among others, a plugin's skill is listed by its folder, and alone by its `name`. It answers
    /// to both.
    pub(super) fn named_in(mut self, plugin: &Plugin, by_folder: String, is_alone: bool) -> Self {
        let bare = self.name.trim_start_matches(&format!("{}:", plugin.name));
        let by_name = format!("{}:{bare}", plugin.name);
        let (name, alias) = if is_alone { (by_name, by_folder) } else { (by_folder, by_name) };
        self.alias = (alias != name).then_some(alias);
        self.name = name;
        self
    }

    pub(super) fn in_plugin(mut self, plugin: &Plugin) -> Self {
        self.is_from_plugin = true;
        self.variables.extend_from_slice(&plugin.variables);
        for hook in &mut self.hooks {
            plugin.adopt_from_skill(hook);
        }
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
        agent.effort = self.effort.or(agent.effort);
        agent.disallowed_tools.extend_from_slice(&self.disallowed_tools);
        agent.infer_read_only();
        agent
    }

    fn approve(&mut self, rules: Vec<String>) {
        self.allowed_tools = rules.iter().map(|rule| plugin::fill(rule, &self.variables)).collect();
    }

    pub(super) fn also_answers_to(&self, name: &str) -> bool {
        let is_it = |own: &String| {
            let bare = own.rsplit(':').next().unwrap_or_default();
            own.eq_ignore_ascii_case(name) || bare.eq_ignore_ascii_case(name)
        };
        self.is_from_plugin && self.alias.iter().chain([&self.name]).any(is_it)
    }

    fn hold_back(&mut self, what: &str) {
        self.is_held_back = true;
        self.warn(&format!("held back until you run `deputize trust`: {what}"));
    }

    fn warn(&mut self, message: &str) {
        self.warnings.push(text::one_line(&format!("skill `{}`: {message}", self.name)));
    }

    /// Its text for these arguments. They are data: none can add a command or end a quotation.
    /// `more` are the variables that only a conversation knows.
    pub fn expand(&self, arguments: &str, more: &[(String, String)]) -> Vec<Piece> {
        let arguments = arguments.trim();
        let variables = [&self.variables, more].concat();
        let mut values = Values::new(arguments, &self.argument_names, &variables);
        let expand = |piece| match (piece, self.no_commands) {
            (Piece::Text(text), _) => Piece::Text(values.fill_text(&text)),
            (Piece::Command(command), None) => Piece::Command(values.fill_command(&command)),
            (Piece::Command(command), Some(why)) => {
                Piece::Text(format!("(`{command}` was not run: {why}.)"))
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
