//! One skill: its settings, and its text with arguments filled in.

use std::path::{Path, PathBuf};

use super::frontmatter::{self, Document, flag_of, list_of, text_of};
use super::{markdown, text};
use crate::permission::split_rules;

/// Keys that describe a skill and ask for nothing.
const LABELS: [&str; 6] = ["license", "metadata", "version", "author", "compatibility", "tags"];
const KEYS: [&str; 8] = [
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
    pub(super) is_held_back: bool,
    body: String,
    argument_names: Vec<String>,
    project: PathBuf,
    trusted: bool,
}

/// A part of a skill's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// Text as it stands.
    Text(String),
    /// A shell command, whose output takes its place.
    Command(String),
}

impl Skill {
    pub(super) fn read(
        path: &Path,
        name: &str,
        trusted: bool,
        project: &Path,
    ) -> Result<Self, String> {
        let text = text::read(path).map_err(|why| format!("the file {why}"))?;
        let document = frontmatter::parse(&text, |key| KEYS.contains(&key))?;
        let document = document.unwrap_or(Document { body: text, ..Document::default() });
        let mut skill = Self {
            name: text::one_line(name),
            body: document.body.trim().to_owned(),
            model_invocable: true,
            user_invocable: true,
            path: path.to_owned(),
            project: project.to_owned(),
            trusted,
            ..Self::default()
        };
        let (mut about, mut unused) = (Vec::new(), Vec::new());
        for field in &document.fields {
            let (value, text) = (&field.value, text_of(&field.value));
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
                "allowed-tools" => skill.allowed_tools = words(),
                key if LABELS.contains(&key) => {}
                _ => unused.push(&field.key),
            }
        }
        skill.description = if about.is_empty() {
            markdown::first_paragraph(&skill.body)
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
        let mut values =
            Values { skill: self, all: arguments, words: split_words(arguments), used: false };
        let expand = |piece| match piece {
            Piece::Text(text) => Piece::Text(values.fill(&text, |_, value, _| value.to_owned())),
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

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Splits at `` !`command` `` and at code blocks opened by ```` ```! ````.
fn pieces(body: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (bang, _) in body.match_indices('!') {
        let (before, after) = (&body[..bang], &body[bang + 1..]);
        let (start, opening, closing) = if before.ends_with("```") && after.starts_with('\n') {
            (bang - 3, "```!\n", "\n```")
        } else if after.starts_with('`')
            && !before.ends_with(|c: char| c.is_alphanumeric() || c == '`')
        {
            (bang, "!`", "`")
        } else {
            continue;
        };
        let Some((command, _)) = body[start + opening.len()..].split_once(closing) else {
            continue;
        };
        if start >= done
            && !command.trim().is_empty()
            && (closing != "`" || !command.contains('\n'))
        {
            pieces.extend([
                Piece::Text(body[done..start].to_owned()),
                Piece::Command(command.to_owned()),
            ]);
            done = start + opening.len() + command.len() + closing.len();
        }
    }
    pieces.push(Piece::Text(body[done..].to_owned()));
    pieces.retain(|piece| *piece != Piece::Text(String::new()));
    pieces
}

struct Values<'a> {
    skill: &'a Skill,
    all: &'a str,
    words: Vec<String>,
    used: bool,
}

impl Values<'_> {
    /// Replaces each placeholder with `write(text before it, its value, its value as words)`.
    fn fill(
        &mut self,
        template: &str,
        mut write: impl FnMut(&str, &str, &[String]) -> String,
    ) -> String {
        let (mut filled, mut done) = (String::new(), 0);
        for (at, _) in template.match_indices('$') {
            let Some((length, value)) = self.look_up(&template[at + 1..]) else { continue };
            let is_all = &template[at + 1..][..length] == "ARGUMENTS";
            let words = if is_all { &self.words[..] } else { std::slice::from_ref(&value) };
            filled += &template[done..at];
            filled += &write(&template[..at], &value, words);
            done = at + 1 + length;
        }
        filled + &template[done..]
    }

    /// The length and value of the placeholder that `text`, which followed a `$`, starts with.
    fn look_up(&mut self, text: &str) -> Option<(usize, String)> {
        let folders = [
            ("{CLAUDE_SKILL_DIR}", self.skill.folder()),
            ("{CLAUDE_PROJECT_DIR}", &self.skill.project),
        ];
        if let Some((name, folder)) = folders.iter().find(|(name, _)| text.starts_with(name)) {
            return Some((name.len(), folder.to_string_lossy().into_owned()));
        }
        let name = text.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        let word = |index: usize| self.words.get(index).cloned();
        let digits = text.strip_prefix("ARGUMENTS[").and_then(|rest| Some(rest.split_once(']')?.0));
        let found = if let Some((digits, index)) =
            digits.and_then(|digits| Some((digits, digits.parse().ok()?)))
        {
            (name.len() + digits.len() + 2, word(index).unwrap_or_default())
        } else if name == "ARGUMENTS" {
            (name.len(), self.all.to_owned())
        } else if let Some(index) = self.skill.argument_names.iter().position(|known| known == name)
        {
            (name.len(), word(index).unwrap_or_default())
        } else {
            // With no such argument, `$5` is a price.
            (name.len(), word(name.parse().ok()?)?)
        };
        self.used = true;
        Some(found)
    }

    fn fill_command(&mut self, template: &str) -> String {
        let mut variables = Vec::new();
        let command = self.fill(template, |before, value, words| {
            if !before.contains(['\'', '"', '\\', '`', '#', '<']) {
                return words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
            }
            if !value.is_empty() && quote(value) == value {
                return value.to_owned();
            }
            // No quoting is right in every context, but a shell never runs a variable's value.
            let name = format!("skill_argument_{}", variables.len());
            variables.push(format!("{name}={}; ", quote(value)));
            match open_quote(before) {
                Some('"') => format!("${{{name}}}"),
                Some(_) => format!("'\"${{{name}}}\"'"),
                None => format!("\"${{{name}}}\""),
            }
        });
        variables.concat() + &command
    }
}

fn quote(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn open_quote(command: &str) -> Option<char> {
    let (mut open, mut chars) = (None, command.chars());
    while let Some(c) = chars.next() {
        match (open, c) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => open = Some(c),
            (Some(quote), _) if quote == c => open = None,
            _ => {}
        }
    }
    open
}

/// Splits at white space. Quotes around a whole word group it; an apostrophe in one is a letter.
fn split_words(arguments: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), arguments);
    while !rest.is_empty() {
        let quoted =
            ['"', '\''].iter().find_map(|&quote| rest.strip_prefix(quote)?.split_once(quote));
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}
