//! The tests, builds, lints and audits in a script, in a form that tells when one is run again.

use std::path::{Path, PathBuf};

use tree_sitter::{Node, Parser};

use super::programs::Program;
use crate::util::path::tidy;

/// Words that make no difference to what is tried.
const INCIDENTAL: &str = "run -- -q -v -vv -s -x --quiet --silent --verbose --color --no-color --tb \
    --reporter --no-fail-fast --nocapture --offline --message-format";

/// One command that tests, builds, lints or audits.
pub struct Trial {
    folder: PathBuf,
    words: Vec<String>,
}

impl Trial {
    /// Those of a script that starts in `folder`.
    pub fn all_in(script: &str, folder: &Path) -> Vec<Self> {
        let mut parser = Parser::new();
        let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let tree = is_ready.then(|| parser.parse(script, None)).flatten();
        let mut pending = Vec::from_iter(tree.as_ref().map(|tree| tree.root_node()));
        let mut trials = Vec::new();
        let mut folder = folder.to_owned();
        while let Some(node) = pending.pop() {
            let children: Vec<Node> = node.children(&mut node.walk()).collect();
            pending.extend(children.into_iter().rev());
            if node.kind() != "command" {
                continue;
            }
            let words = words_of(node, script);
            if let ["cd" | "pushd", to] = words[..] {
                folder = tidy(&folder.join(to));
            }
            let program = Program::new(words);
            if let Some(inner) = program.script().filter(|inner| inner.len() < script.len()) {
                trials.extend(Self::all_in(inner, &folder));
            } else if program.judges() {
                let words = program.words().filter(|word| !is_incidental(word));
                let words = words.map(str::to_owned).collect();
                trials.push(Self { folder: folder.clone(), words });
            }
        }
        trials
    }

    /// Whether this tries all that `other` does: it is the same, or is not narrowed to some files.
    pub fn covers(&self, other: &Self) -> bool {
        let is_path = |word: &String| !word.starts_with('-') && word.contains(['/', '.']);
        let narrowing = other.words.strip_prefix(&self.words[..]);
        self.folder == other.folder && narrowing.is_some_and(|words| words.iter().all(is_path))
    }
}

fn is_incidental(word: &str) -> bool {
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    INCIDENTAL.split(' ').any(|listed| listed == name)
}

fn words_of<'a>(command: Node, script: &'a str) -> Vec<&'a str> {
    let mut cursor = command.walk();
    let arguments = command.children_by_field_name("argument", &mut cursor);
    let words = command.child_by_field_name("name").into_iter().chain(arguments);
    words.map(|word| script[word.byte_range()].trim_matches(['"', '\''])).collect()
}
