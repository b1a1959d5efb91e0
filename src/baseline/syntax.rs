//! The simple commands of a shell script, with the place of each word.

use std::ops::Range;
use std::path::{Path, PathBuf};

use tree_sitter::{Node, Parser};

/// Programs, and their verbs, that only run the command after them.
const WRAPPERS: [&str; 8] =
    ["env", "time", "timeout", "nice", "exec", "command", "npx", "xvfb-run"];
const RUNNERS: [&str; 7] = ["uv", "poetry", "pipenv", "pdm", "hatch", "bundle", "pnpm"];
const DEEPEST: usize = 100;

pub struct Word {
    /// Without its quotes. Empty unless it is known before the script runs.
    pub text: String,
    pub span: Range<usize>,
}

pub struct Command {
    pub program: Word,
    pub arguments: Vec<Word>,
    /// The folder that it runs in.
    pub folder: PathBuf,
    /// Its output goes to another command, which has the last word.
    pub is_examined: bool,
}

/// The commands of `script`, which starts in `folder`, as far as their folder is known.
pub fn commands(script: &str, folder: &Path) -> Vec<Command> {
    let mut parser = Parser::new();
    let mut found = Vec::new();
    if parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok()
        && let Some(tree) = parser.parse(script, None)
    {
        visit(tree.root_node(), script, &mut Some(folder.to_owned()), 0, &mut found);
    }
    found
}

fn visit(
    node: Node,
    script: &str,
    at: &mut Option<PathBuf>,
    depth: usize,
    found: &mut Vec<Command>,
) {
    if depth > DEEPEST {
        return;
    }
    let mut own = at.clone();
    let at = if matches!(node.kind(), "subshell" | "command_substitution") { &mut own } else { at };
    for child in node.named_children(&mut node.walk()) {
        visit(child, script, at, depth + 1, found);
    }
    if node.kind() != "command" {
        return;
    }
    let Some(folder) = at.clone() else { return };
    let mut cursor = node.walk();
    let arguments = node.children_by_field_name("argument", &mut cursor);
    let nodes = node.child_by_field_name("name").into_iter().chain(arguments);
    let word =
        |node| Word { text: literal(node, script).unwrap_or_default(), span: node.byte_range() };
    let words: Vec<Word> = nodes.map(word).collect();
    let skipped = wrappers(&words);
    let mut words = words.into_iter().skip(skipped);
    let Some(program) = words.next() else { return };
    let arguments: Vec<Word> = words.collect();
    if program.text == "cd" {
        *at = arguments.first().filter(|to| !to.text.is_empty()).map(|to| folder.join(&to.text));
    } else {
        let is_examined = node.parent().is_some_and(|parent| {
            parent.kind() == "command_substitution"
                || (parent.kind() == "pipeline" && node.next_sibling().is_some())
        });
        found.push(Command { program, arguments, folder, is_examined });
    }
}

/// How many words come before the program that does the work.
fn wrappers(words: &[Word]) -> usize {
    let text = |at: usize| words.get(at).map_or("", |word| &word.text);
    let is_setting = |text: &str| {
        text.contains('=') || text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut at = 0;
    loop {
        let verbs: &[&str] = if text(at) == "pnpm" { &["exec"] } else { &["run", "exec"] };
        if RUNNERS.contains(&text(at)) && verbs.contains(&text(at + 1)) {
            at += 2;
        } else if WRAPPERS.contains(&text(at)) || (at > 0 && is_setting(text(at))) {
            at += 1;
        } else {
            return at;
        }
    }
}

fn literal(node: Node, script: &str) -> Option<String> {
    let text = script.get(node.byte_range())?;
    match node.kind() {
        "word" | "number" | "string_content" if !text.contains('\\') => Some(text.into()),
        "raw_string" => text.get(1..text.len().checked_sub(1)?).map(Into::into),
        "command_name" | "concatenation" | "string" => {
            node.named_children(&mut node.walk()).map(|part| literal(part, script)).collect()
        }
        _ => None,
    }
}

/// `text` as one word of a command.
pub fn quote(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
