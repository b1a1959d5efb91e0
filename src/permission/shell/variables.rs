//! The commands that a script's variables may spell.
//!
//! Order and branches are not followed: a variable may hold any value that it is given anywhere.

use std::collections::{BTreeSet, HashMap};

use super::command::Command;
use super::expansion::{Select, Source};
use super::word::{Expansion, HOLE, HOLES, Word};

/// The most values of one variable, and the most spellings of one command.
const MOST_VALUES: usize = 64;
/// A value that doubles at each assignment must not fill the memory.
const LONGEST_VALUE: usize = 4096;
/// How often values are passed on to a variable that is set earlier in the text.
const MOST_ROUNDS: usize = 8;
const DEEPEST_DEFAULT: usize = 8;
/// Divides the words that one word becomes.
const BREAK: char = '\0';

/// One way in which a variable is set.
pub enum Binding {
    Scalar(Word),
    /// An array, or a function's arguments.
    List(Vec<Word>),
    /// A loop's variable.
    Each(Vec<Word>),
    Append(Box<Binding>),
    Shift(usize),
    Unknown,
}

/// The name under which a function's arguments are kept.
pub fn arguments_of(function: &str) -> String {
    format!("{function}@")
}

/// Each variable's values. The elements of a list have [`BREAK`] between them.
#[derive(Default)]
pub struct Variables(HashMap<String, BTreeSet<String>>);

impl Variables {
    pub fn learn(&mut self, mut bindings: Vec<(String, Binding)>) {
        for (name, _) in &bindings {
            self.0.entry(name.clone()).or_insert_with(|| std::env::var(name).into_iter().collect());
        }
        // A function's body comes before the calls that give it its arguments.
        for _ in 0..MOST_ROUNDS {
            bindings.retain(|(name, binding)| {
                let values = self.bound(name, binding);
                let must_wait = values.is_empty();
                self.add(name, values);
                must_wait
            });
        }
        bindings.iter().for_each(|(name, _)| self.add(name, vec![HOLE.into()]));
    }

    /// Every command that this one may become, with holes for what is not known.
    pub fn spell(&self, command: &Command) -> Vec<Command> {
        let mut spellings = vec![Vec::new()];
        for word in &command.words {
            let mut choices = self.spell_word(word);
            if spellings.len() * choices.len() > MOST_VALUES {
                choices = vec![vec![Word::filled(&HOLE.to_string())]];
            }
            if let [only] = &choices[..] {
                spellings.iter_mut().for_each(|words| words.extend_from_slice(only));
            } else {
                let pairs =
                    spellings.iter().flat_map(|start| choices.iter().map(move |end| (start, end)));
                spellings = pairs.map(|(start, end)| [&start[..], end].concat()).collect();
            }
        }
        let spelled = |words| Command { words, ..Command::default() };
        spellings.into_iter().map(spelled).collect()
    }

    /// Every list of words that this word may become.
    pub fn spell_word(&self, word: &Word) -> Vec<Vec<Word>> {
        if word.expansions.is_empty() {
            return vec![vec![Word { unknown_from: word.text.find(HOLES), ..word.clone() }]];
        }
        let is_quoted = word.source.contains(['"', '\'']);
        let field = |text: &str| Word {
            source: if text.contains(HOLES) { word.source.clone() } else { text.to_owned() },
            // A loop over a glob gives its variable the glob itself.
            is_glob: text.contains(['*', '?']) && !text.contains(' '),
            ..Word::filled(text)
        };
        let fields = |text: &String| {
            text.split(BREAK).filter(|it| is_quoted || !it.is_empty()).map(field).collect()
        };
        self.fill(word, true).iter().map(fields).collect()
    }

    fn add(&mut self, name: &str, values: Vec<String>) {
        let known = self.0.entry(name.to_owned()).or_default();
        for value in values {
            let start = crate::util::text::head(&value, LONGEST_VALUE);
            known.insert(match known.len() {
                MOST_VALUES.. => HOLE.into(),
                _ if start.len() < value.len() => format!("{start}{HOLE}"),
                _ => value,
            });
        }
    }

    /// The values that a binding gives. None, while it depends on a variable that has none yet.
    fn bound(&self, name: &str, binding: &Binding) -> Vec<String> {
        let earlier = || self.0[name].iter().cloned().collect::<Vec<_>>();
        match binding {
            Binding::Unknown => vec![HOLE.into()],
            Binding::Scalar(word) => {
                self.fill(word, false).iter().map(|it| it.replace(BREAK, " ")).collect()
            }
            Binding::List(words) => {
                let lists = words.iter().map(|word| self.fill(word, true));
                lists.reduce(|start, end| joined(&start, "\0", &end)).unwrap_or(vec![String::new()])
            }
            Binding::Each(words) => {
                let lists: Vec<_> = words.iter().map(|word| self.fill(word, true)).collect();
                if lists.iter().any(Vec::is_empty) {
                    return Vec::new();
                }
                lists
                    .iter()
                    .flatten()
                    .flat_map(|list| list.split(BREAK))
                    .map(str::to_owned)
                    .collect()
            }
            Binding::Append(more) => {
                let between = if matches!(**more, Binding::List(_)) { "\0" } else { "" };
                joined(&earlier(), between, &self.bound(name, more))
            }
            Binding::Shift(count) => {
                let rest =
                    |list: &String| list.split(BREAK).skip(*count).collect::<Vec<_>>().join("\0");
                earlier().iter().map(rest).collect()
            }
        }
    }

    /// The texts that a word may become. With `splits`, blanks in unquoted values divide it.
    fn fill(&self, word: &Word, splits: bool) -> Vec<String> {
        let mut texts = vec![String::new()];
        let mut done = 0;
        for Expansion { range, is_quoted, function } in &word.expansions {
            let mut values = self.values(&word.text[range.clone()], function, 0);
            if splits && !is_quoted {
                values = values.iter().map(|value| self.split(value)).collect();
            }
            texts = joined(&texts, &word.text[done..range.start], &values);
            done = range.end;
        }
        joined(&texts, &word.text[done..], &[String::new()])
    }

    fn split(&self, value: &str) -> String {
        let mut separators = self.0.get("IFS").into_iter().flatten().flat_map(|it| it.chars());
        if separators.any(|c| !c.is_whitespace() && value.contains(c)) {
            return HOLE.into();
        }
        value.replace([' ', '\t', '\n'], "\0")
    }

    fn values(&self, expansion: &str, function: &str, depth: usize) -> Vec<String> {
        let operand = |written: &str| match written.trim_matches(['"', '\'']) {
            text if !text.contains(['$', '`', '\\', '"', '\'']) => vec![text.to_owned()],
            _ if depth == DEEPEST_DEFAULT => vec![HOLE.into()],
            text => match text.rsplit_once('/') {
                Some((_, name)) if !name.contains(['$', '`', ')', '}']) => {
                    vec![format!("{HOLE}/{name}")]
                }
                _ => self.values(text, function, depth + 1),
            },
        };
        let (name, select, default) = match Source::of(expansion) {
            Source::Text(text) => return vec![text],
            Source::Programs(names) => return names.into_iter().flat_map(operand).collect(),
            Source::Variable { name: "@", select, default } => {
                (arguments_of(function), select, default)
            }
            Source::Variable { name, select, default } => (name.to_owned(), select, default),
        };
        let lists: Vec<String> = match (self.0.get(&name), std::env::var(&name)) {
            (Some(values), _) => values.iter().cloned().collect(),
            // The shell sets these anew.
            (None, Ok(value)) if !matches!(&*name, "_" | "PWD" | "OLDPWD") => vec![value],
            (None, _) if default.is_some() && !name.ends_with('@') => Vec::new(),
            (None, _) => vec![HOLE.into()],
        };
        let mut values = Vec::new();
        for list in lists {
            match select {
                Select::All => values.push(list),
                Select::Any => values.extend(list.split(BREAK).map(str::to_owned)),
                // A hole may be any number of elements.
                Select::Nth(at) => values.push(match list.split(BREAK).nth(at) {
                    None if list.contains(HOLE) => HOLE.into(),
                    element => element.unwrap_or_default().to_owned(),
                }),
            }
        }
        if let Some(default) = default {
            values.retain(|value| !value.is_empty());
            values.extend(operand(default));
        }
        values
    }
}

/// Each of `starts` before each of `ends`. Where that would be too many, the end is a hole.
fn joined(starts: &[String], between: &str, ends: &[String]) -> Vec<String> {
    let hole = [HOLE.to_string()];
    let is_too_many = ends.len() > 1 && starts.len() > 1 && starts.len() * ends.len() > MOST_VALUES;
    let ends = if is_too_many { &hole } else { ends };
    let mut texts = Vec::new();
    for start in starts {
        if start.len() > LONGEST_VALUE && start.ends_with(HOLE) {
            texts.push(start.clone());
        } else if start.len() > LONGEST_VALUE && ends.iter().any(|end| !end.is_empty()) {
            texts.push(format!("{start}{HOLE}"));
        } else {
            texts.extend(ends.iter().map(|end| format!("{start}{between}{end}")));
        }
    }
    texts
}
