//! Functions, `case`, arithmetic and arrays: the commands in them, and the variables that they set.
//!
//! They can change what a command's name means, so no rule for the commands in them allows them.

use tree_sitter::Node;

use super::{Reader, children};
use crate::permission::shell::command::Command;
use crate::permission::shell::expansion::is_name;
use crate::permission::shell::variables::{Binding, arguments_of};
use crate::permission::shell::word::Word;

#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "command", "declaration_command", "unset_command", "test_command", "negated_command", "list",
    "pipeline", "subshell", "do_group", "variable_assignment", "variable_assignments",
    "function_definition", "file_redirect", "herestring_redirect",
];

impl<'a> Reader<'a> {
    /// Finds the commands anywhere in `node`.
    pub(super) fn construct(&mut self, node: Node<'_>) {
        self.cannot_allow_for(node);
        self.script.has_loop |= node.kind() == "c_style_for_statement";
        let source = self.source(node);
        let is_text = node.is_named() && node.child_count() == 0 && node.kind() != "comment";
        if is_text && (source.contains("$(") || source.contains('`')) {
            self.give_up_on(node);
        }
        for part in children(node) {
            match part.kind() {
                kind if STATEMENTS.contains(&kind) || kind.ends_with("_statement") => {
                    self.statement(part)
                }
                "command_substitution" | "process_substitution" => _ = self.word(part),
                _ => self.nested(|this| this.construct(part)),
            }
        }
    }

    pub(super) fn function(&mut self, node: Node<'_>) {
        let name = node.child_by_field_name("name").map_or("", |name| self.source(name));
        self.functions.push(name);
        let outer = std::mem::replace(&mut self.function, name);
        self.construct(node);
        self.function = outer;
    }

    pub(super) fn array(&mut self, node: Node<'_>) -> Binding {
        self.cannot_allow_for(node);
        let elements =
            children(node).into_iter().filter(|part| part.is_named() && part.kind() != "comment");
        Binding::List(elements.map(|element| self.word(element)).collect())
    }

    /// Reads a `${…}` that does more than give a value. `${name:=value}` sets it too.
    pub(super) fn expansion(&mut self, node: Node<'_>, source: &str) {
        self.construct(node);
        let name = source
            .trim_start_matches("${")
            .split_once('=')
            .map(|(name, _)| name.trim_end_matches(':'));
        if let Some(name) = name.filter(|name| is_name(name)) {
            self.bind(name, Binding::Scalar(Word::unknown(source)));
        }
    }

    pub(super) fn bind(&mut self, name: &str, binding: Binding) {
        self.script.bindings.push((name.to_owned(), binding));
    }

    /// With no list, a loop goes over the arguments.
    pub(super) fn bind_loop(&mut self, name: &str, mut values: Vec<Word>) {
        if values.is_empty() {
            let mut arguments = Word::unknown("$@");
            arguments.expansions[0].function = self.function.to_owned();
            values.push(arguments);
        }
        self.bind(name, Binding::Each(values));
    }

    /// Notes the variables that a command sets.
    pub(super) fn bind_by(&mut self, command: &Command) {
        let Some((program, arguments)) = command.words.split_first() else { return };
        let own = arguments_of(self.function);
        let has_option = |letters: &[char]| {
            arguments.iter().any(|it| it.text.starts_with('-') && it.text.contains(letters))
        };
        let set: Vec<&Word> = match program.text.as_str() {
            name if self.functions.contains(&name) => {
                return self.bind(&arguments_of(name), Binding::List(arguments.to_vec()));
            }
            "shift" => {
                let count = arguments.first().map_or(Ok(1), |count| count.text.parse());
                return self.bind(&own, count.map_or(Binding::Unknown, Binding::Shift));
            }
            "set" => {
                let values = arguments.iter().skip_while(|word| word.text.starts_with(['-', '+']));
                return self.bind(&own, Binding::List(values.cloned().collect()));
            }
            "read" | "mapfile" | "readarray" | "getopts" => arguments.iter().collect(),
            "printf" if has_option(&['v']) => arguments.iter().take(2).collect(),
            "declare" | "typeset" | "local" if has_option(&['n', 'l', 'u']) => {
                arguments.iter().collect()
            }
            "declare" | "typeset" | "local" | "export" | "readonly" | "env" => {
                // The grammar has already given those that are plainly assignments.
                let is_unread =
                    |word: &&Word| word.text.contains('=') && word.unknown_from != Some(0);
                arguments.iter().filter(is_unread).collect()
            }
            _ => return,
        };
        for word in set {
            let name = word.text.split('=').next().unwrap_or_default();
            if is_name(name) {
                self.bind(name, Binding::Unknown);
            }
        }
    }
}
