//! The placeholders and commands in a skill's text.

/// A part of a skill's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// Text as it stands.
    Text(String),
    /// A shell command, whose output takes its place.
    Command(String),
}

/// Splits at `` !`command` `` and at code blocks opened by ```` ```! ````.
pub fn pieces(body: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (bang, _) in body.match_indices('!') {
        let before = &body[..bang];
        let after = &body[bang + 1..];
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

/// What the placeholders stand for.
pub struct Values<'a> {
    all: &'a str,
    words: Vec<String>,
    names: &'a [String],
    variables: &'a [(String, String)],
    /// Whether a placeholder has taken an argument.
    pub used: bool,
}

impl<'a> Values<'a> {
    pub fn new(all: &'a str, names: &'a [String], variables: &'a [(String, String)]) -> Self {
        Self { all, words: split_words(all), names, variables, used: false }
    }

    pub fn fill_text(&mut self, template: &str) -> String {
        self.fill(template, |_, value, _| value.to_owned())
    }

    /// Replaces each placeholder with `write(text before it, its value, its value as words)`.
    fn fill(
        &mut self,
        template: &str,
        mut write: impl FnMut(&str, &str, &[String]) -> String,
    ) -> String {
        let mut filled = String::new();
        let mut done = 0;
        for (at, _) in template.match_indices('$') {
            let before = &template[..at];
            let after = &template[at + 1..];
            if before.ends_with('\\') && !before.ends_with(r"\\") {
                // The backslash goes only where it has something to escape.
                if after.starts_with(|c: char| c.is_ascii_digit()) || self.is_name(word_at(after)) {
                    filled += &template[done..at - 1];
                    done = at;
                }
                continue;
            }
            let Some((length, value)) = self.look_up(before, after) else { continue };
            let is_all = &after[..length] == "ARGUMENTS";
            let words = if is_all { &self.words[..] } else { std::slice::from_ref(&value) };
            filled += &template[done..at];
            filled += &write(before, &value, words);
            done = at + 1 + length;
        }
        filled + &template[done..]
    }

    fn is_name(&self, word: &str) -> bool {
        word == "ARGUMENTS" || self.names.iter().any(|name| name == word)
    }

    /// The length and value of the placeholder, if a `$` between these texts starts one.
    fn look_up(&mut self, before: &str, text: &str) -> Option<(usize, String)> {
        if let Some(braced) = text.strip_prefix('{') {
            let is_it =
                |name: &str| braced.strip_prefix(name).is_some_and(|it| it.starts_with('}'));
            let (name, value) = self.variables.iter().find(|(name, _)| is_it(name))?;
            return Some((name.len() + 2, value.clone()));
        }
        let name = word_at(text);
        let word = |index: usize| self.words.get(index).cloned();
        let digits = text.strip_prefix("ARGUMENTS[").and_then(|rest| Some(rest.split_once(']')?.0));
        let found = if let Some((digits, index)) =
            digits.and_then(|digits| Some((digits, digits.parse().ok()?)))
        {
            (name.len() + digits.len() + 2, word(index).unwrap_or_default())
        } else if name == "ARGUMENTS" {
            (name.len(), self.all.to_owned())
        } else if let Some(index) = self.names.iter().position(|known| known == name) {
            (name.len(), word(index).unwrap_or_default())
        } else {
            // With no such argument, `$5` is a price.
            (name.len(), word(position(before, text)?)?)
        };
        self.used = true;
        Some(found)
    }

    pub fn fill_command(&mut self, template: &str) -> String {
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

fn word_at(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The number after a `$`, unless it is a price or a field in an awk program.
fn position(before: &str, text: &str) -> Option<usize> {
    let digits = word_at(text);
    let position: usize = digits.parse().ok()?;
    let is_digit = |c: char| c.is_ascii_digit();
    let more = text[digits.len()..].strip_prefix(['.', ',']);
    let is_price = more.is_some_and(|more| more.starts_with(is_digit))
        || before.ends_with(|c: char| c.is_ascii_uppercase())
        || position.to_string() != digits;
    let line = before.rsplit('\n').next().unwrap_or_default();
    let is_field = line
        .rsplit_once("awk")
        .is_some_and(|(_, it)| it.matches('{').count() > it.matches('}').count());
    (!is_price && !is_field).then_some(position)
}

fn quote(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn open_quote(command: &str) -> Option<char> {
    let mut open = None;
    let mut chars = command.chars();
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
    let mut words = Vec::new();
    let mut rest = arguments;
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
