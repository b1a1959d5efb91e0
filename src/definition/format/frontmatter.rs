//! Markdown with a YAML header, read key by key where the header is not valid YAML.

use serde_json::{Map, Value};
use serde_saphyr::Error as YamlError;

use super::keys::Key;
use super::products::Format;
use super::tool_names;

const MAX_HEADER_BYTES: usize = 100_000;

/// A file's settings and the text after them.
#[derive(Debug, Default)]
pub struct Document {
    pub fields: Vec<Field>,
    pub body: String,
    pub body_line: usize,
    /// The line and cause of the YAML error that was read past.
    pub recovered: Option<(usize, String)>,
}

#[derive(Debug)]
pub struct Field {
    pub key: String,
    pub value: Value,
    pub line: usize,
}

/// Why a header gave no settings at all.
#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error("its frontmatter is never closed; end it with a `---` line")]
    Unclosed,
    #[error("its frontmatter is over 100 KB; move long text below it")]
    TooLarge,
    #[error("line {line} has no colon after its key; write `{key}: …`")]
    MissingColon { line: usize, key: String },
    #[error("its YAML nests or repeats aliases too much; write plain values")]
    Unbounded,
}

/// Reads `text`, or gives `None` if it has no header. `is_key` tells a setting from a line of a
/// description that only looks like one.
pub fn parse(text: &str, is_key: fn(&str) -> bool) -> Result<Option<Document>, HeaderError> {
    let start = skip_preamble(text);
    let opening_line = 1 + text[..start].matches('\n').count();
    let mut lines = text[start..].split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| is_rule(line)) else { return Ok(None) };
    let indent = indent_of(opening);
    let dedent = |line| -> &str { str::get(line, indent_of(line).min(indent)..).unwrap_or(line) };

    let mut header = String::new();
    let mut end = start + opening.len();
    loop {
        match lines.next().inspect(|line| end += line.len()).map(dedent) {
            Some(line) if is_rule(line) && indent_of(line) < 2 && !in_example(&header, &lines) => {
                break;
            }
            Some(_) if header.len() > MAX_HEADER_BYTES => break,
            Some(line) => header.push_str(line),
            None => return Err(HeaderError::Unclosed),
        }
    }
    if header.len() > MAX_HEADER_BYTES {
        return Err(HeaderError::TooLarge);
    }
    let mut document = Document {
        body: if indent == 0 { text[end..].to_owned() } else { lines.map(dedent).collect() },
        body_line: opening_line + header.lines().count() + 2,
        ..Document::default()
    };
    refuse_bare_guard(&header, opening_line + 1)?;
    match yaml(&header) {
        Ok(map) => document.fields = locate(map, &header, opening_line + 1),
        Err(error) => {
            refuse_unbounded(&error)?;
            let line = error.location().map_or(1, |location| location.line() as usize);
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default().to_owned();
            document.recovered = Some((opening_line + line, cause));
            let header = header.replace('\u{a0}', " ").replace(['\u{200b}', '\u{feff}'], "");
            document.fields = recover(&header, opening_line + 1, is_key)?;
        }
    }
    Ok(Some(document))
}

/// A guard whose colon is missing would vanish into the text above it.
fn refuse_bare_guard(header: &str, first_line: usize) -> Result<(), HeaderError> {
    let mut in_block = false;
    for (line, number) in header.lines().zip(first_line..) {
        let text = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
        let is_indented = indent_of(line) > 0;
        if !is_indented && !text.is_empty() {
            in_block =
                text.split_once(':').is_some_and(|(_, value)| value.trim().starts_with(['|', '>']));
        }
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        let rest = rest.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
        // A line of a description may begin with `tools` or `check` too.
        let is_ordinary_word = !word.chars().skip(1).any(|c| c.is_uppercase() || "-_".contains(c));
        let is_prose =
            || in_block || (is_ordinary_word && (is_indented || is_sentence(word, rest)));
        if !word.starts_with('-')
            && !rest.starts_with([':', '='])
            && !is_prose()
            && Key::names_guard(word)
        {
            return Err(HeaderError::MissingColon { line: number, key: word.to_owned() });
        }
    }
    Ok(())
}

fn is_sentence(first: &str, rest: &str) -> bool {
    let is_value =
        |word: &str| matches!(word, "strict" | "worktree") || tool_names::same_as(word).is_some();
    let next = rest.split([' ', ',', '(']).next().unwrap_or_default().trim_start_matches('[');
    let is_long = rest.split_whitespace().count() > 4 || rest.ends_with(['.', ':']);
    let is_key_itself = Key::find(first, Format::Deputize).is_some();
    !is_value(next) && (is_long || !is_key_itself || first.starts_with(char::is_uppercase))
}

/// Pairs each entry of a parsed map with the line of `text` that starts with its key.
pub fn locate(map: Map<String, Value>, text: &str, first_line: usize) -> Vec<Field> {
    let mut lines = std::collections::HashMap::new();
    for (line, number) in text.lines().zip(first_line..) {
        let key = line.trim_start_matches(['[', '"', '\'']);
        let key = key.split([':', '=', '.', ']', '"', '\'']).next().unwrap_or_default();
        lines.entry(key.trim_end()).or_insert(number);
    }
    let field = |(key, value): (String, Value)| Field {
        line: lines.get(key.as_str()).copied().unwrap_or(first_line),
        key,
        value,
    };
    map.into_iter().map(field).collect()
}

/// The offset of the first line that is neither blank nor in an HTML comment.
fn skip_preamble(text: &str) -> usize {
    let mut rest = text;
    while let Some((_, after)) =
        rest.trim_start().strip_prefix("<!--").and_then(|comment| comment.split_once("-->"))
    {
        rest = after;
    }
    let blank = &rest[..rest.len() - rest.trim_start().len()];
    text.len() - rest.len() + blank.rfind('\n').map_or(0, |end| end + 1)
}

/// Whether an `<example>` that `header` opens is closed in the lines that are `left`.
fn in_example<'a>(header: &str, left: &(impl Iterator<Item = &'a str> + Clone)) -> bool {
    let next_tag = || left.clone().find_map(|line| Some(line.split_once("example>")?.0));
    header.rfind("<example>") > header.rfind("</example>")
        && next_tag().is_some_and(|before| before.ends_with("</"))
}

fn is_rule(line: &str) -> bool {
    let line = line.trim();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn yaml(text: &str) -> Result<Map<String, Value>, Box<YamlError>> {
    plain_pairs(text).map_or_else(|| any_yaml(text), Ok)
}

/// Lines of `key: some words` or `key: "some words"`, and nothing else. Most headers are that,
/// every start reads them all, and the parser takes most of that time.
pub fn plain_pairs(text: &str) -> Option<Map<String, Value>> {
    const NOT_TEXT: [&str; 6] = ["true", "false", "null", "nan", "inf", "infinity"];
    let is_printable = |text: &str| text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let is_text = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && is_printable(text)
            && !text.ends_with([' ', ':'])
            && !text.contains(": ")
            && !text.contains(" #")
            && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(text))
    };
    let mut map = Map::new();
    for line in text.lines() {
        let (key, value) = line.split_once(": ")?;
        let value = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) if is_printable(quoted) && !quoted.contains(['"', '\\']) => quoted,
            _ if is_text(value) => value,
            _ => return None,
        };
        if key.len() >= 100 || !is_text(key) || map.insert(key.to_owned(), value.into()).is_some() {
            return None;
        }
    }
    Some(map)
}

pub fn any_yaml(text: &str) -> Result<Map<String, Value>, Box<YamlError>> {
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: 32, max_nodes: 20_000, max_total_scalar_bytes: 1_000_000 },
        strict_booleans: true,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = 10_000;
    let map: Option<_> = serde_saphyr::from_str_with_options(text, options)?;
    Ok(map.unwrap_or_default())
}

fn refuse_unbounded(error: &YamlError) -> Result<(), HeaderError> {
    let is_unbounded = match error {
        YamlError::AliasError { error, .. } => return refuse_unbounded(error),
        YamlError::Budget { .. }
        | YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::AliasReplayStackDepthExceeded { .. }
        | YamlError::RecursiveReferencesRequireWeakTypes { .. } => true,
        // The scanner's own limit on brackets has no variant.
        other => other.to_string().contains("recursion limit"),
    };
    if is_unbounded {
        return Err(HeaderError::Unbounded);
    }
    Ok(())
}

/// One key with the lines that belong to it.
struct Entry<'a> {
    key: &'a str,
    inline: &'a str,
    more: Vec<&'a str>,
    line: usize,
}

fn recover(
    header: &str,
    first_line: usize,
    is_key: fn(&str) -> bool,
) -> Result<Vec<Field>, HeaderError> {
    let mut entries: Vec<Entry> = Vec::new();
    for (text, line) in header.lines().zip(first_line..) {
        let assignment = text.split_once('=').filter(|(key, _)| is_key(key.trim()));
        let pair =
            assignment.or(text.split_once(':')).map(|(key, inline)| (key.trim(), inline.trim()));
        let pair = pair.map(|(key, inline)| (key.trim_matches(['"', '\'']), inline));
        match pair.filter(|(key, _)| starts_entry(key, text, entries.last(), is_key)) {
            Some((key, inline)) => entries.push(Entry { key, inline, more: Vec::new(), line }),
            None => {
                if let Some(entry) = entries.last_mut() {
                    entry.more.push(text);
                }
            }
        }
    }
    let field = |entry: Entry| {
        Ok(Field { key: entry.key.to_owned(), value: entry.value()?, line: entry.line })
    };
    entries.into_iter().map(field).collect()
}

fn starts_entry(key: &str, line: &str, open: Option<&Entry>, is_key: fn(&str) -> bool) -> bool {
    let is_word = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if !is_word {
        return false;
    }
    let Some(open) = open else { return true };
    let is_lower = key.starts_with(char::is_lowercase);
    if indent_of(line) > 0 {
        // A setting indented by mistake must not vanish into the text above it.
        return is_lower && is_key(key) && !open.inline.is_empty() && !open.is_structured();
    }
    if open.key != "description" {
        return true;
    }
    let runs_on = open.more.iter().any(|line| !line.is_empty() && indent_of(line) == 0);
    if is_key(key) {
        is_lower || !runs_on
    } else {
        is_lower && !runs_on && !matches!(key, "user" | "assistant")
    }
}

impl Entry<'_> {
    fn is_structured(&self) -> bool {
        self.inline.starts_with(['|', '>', '{', '[', '#', '&'])
    }

    fn value(&self) -> Result<Value, HeaderError> {
        let more = self.more.join("\n");
        match yaml(&format!("value: {}\n{}\n", self.inline, more.replace('\t', "  "))) {
            Ok(mut map) if map.len() == 1 => return Ok(map.remove("value").unwrap_or_default()),
            Ok(_) => {}
            Err(error) => refuse_unbounded(&error)?,
        }
        let is_block_mark = matches!(self.inline, "|" | "|-" | "|+" | ">" | ">-" | ">+");
        let inline = if is_block_mark { "" } else { self.inline };
        let more = self.more.iter().filter(|line| !line.starts_with('#')).map(|line| line.trim());
        let text = [inline].into_iter().chain(more).collect::<Vec<_>>().join("\n");
        let text = text.trim();
        let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        Ok(unquoted('"').or_else(|| unquoted('\'')).unwrap_or(text).into())
    }
}

/// A value as text: YAML makes numbers and lists of some things that were meant as words.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A list, whether written as one or as text with commas outside brackets.
pub fn list_of(value: &Value) -> Vec<String> {
    if let Value::Array(items) = value {
        return items.iter().flat_map(list_of).collect();
    }
    let text = text_of(value);
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == '\n' || (c == ',' && depth == 0)
    };
    // What is left of a list that was not valid YAML still has its marks.
    let inner = text.strip_prefix('[').map_or(&*text, |rest| rest.trim_end_matches(']'));
    let items = inner.split(is_separator).map(|item| item.trim().trim_start_matches("- "));
    let items =
        items.map(|item| item.trim_matches(['"', '\'', '`', ' ', '“', '”', '‘', '’', '\u{200b}']));
    items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

pub fn flag_of(value: &Value) -> Option<bool> {
    match text_of(value).to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
