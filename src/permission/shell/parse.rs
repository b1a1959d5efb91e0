//! Reads a script into the commands and redirects that it holds.
//!
//! The grammar was made for editors, and is more lenient than bash. So only known kinds of node
//! are accepted, and the text in and between them is checked against how bash splits words.

mod constructs;
mod heredoc;

use tree_sitter::{Node, Parser};

use super::command::{Command, Input};
use super::variables::Binding;
use super::word::Word;
use crate::permission::rule::Access;

/// Linux takes no longer argument.
const LONGEST_SCRIPT: usize = 128 * 1024;
const DEEPEST_NESTING: usize = 150;

#[derive(Default)]
pub struct Script {
    /// Every simple command, those in substitutions too.
    pub commands: Vec<Command>,
    pub redirects: Vec<(Access, Word)>,
    pub bindings: Vec<(String, Binding)>,
    /// Why the script may do more than run those commands, so that no rule for them allows it.
    pub unreadable: Option<String>,
    /// Bash may read it otherwise, and find commands that are not in the list.
    pub is_misread: bool,
    /// It starts with `cd … &&`, so all else runs after that and in the same shell.
    pub first_leads: bool,
    pub has_loop: bool,
    /// Some command's input holds a variable.
    pub has_unknown_input: bool,
}

pub fn parse(text: &str) -> Script {
    let mut reader = Reader { text, ..Reader::default() };
    let mut parser = Parser::new();
    let is_ready = text.len() <= LONGEST_SCRIPT
        && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    // The grammar loses the dash in `python3 - <<EOF`. Only positions are taken from its tree.
    let Some(tree) = is_ready.then(|| parser.parse(text.replace(" - <<", " x <<"), None)).flatten()
    else {
        reader.give_up("its length");
        return reader.script;
    };
    let root = tree.root_node();
    if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        reader.give_up("a control character");
    }
    let margins = [reader.slice(0, root.start_byte()), reader.slice(root.end_byte(), text.len())];
    if root.has_error() || !margins.into_iter().all(|margin| is_blank(margin, true)) {
        reader.give_up("its syntax");
    }
    // Arithmetic runs what is in a subscript, even from a variable, and so does a prompt.
    reader.script.is_misread |= ["[$(", "[`", "@P}"].iter().any(|mark| text.contains(mark));
    reader.statement(root);
    reader.script.first_leads &= !reader.has_background;
    reader.script
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    script: Script,
    depth: usize,
    has_background: bool,
    /// Where the last command that was read ends.
    command_end: usize,
    /// The functions that are defined so far, and the one whose body is being read.
    functions: Vec<&'a str>,
    function: &'a str,
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// Whether `gap` only separates words or, with `newlines`, commands.
fn is_blank(gap: &str, newlines: bool) -> bool {
    gap.replace(" \\\n", " ").chars().all(|c| c == ' ' || c == '\t' || (newlines && c == '\n'))
}

/// Whether `$…` only gives a variable's value. Other forms can assign, or evaluate it as code.
fn is_plain_variable(source: &str) -> bool {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let Some(inner) = source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
        let name = source.strip_prefix('$').unwrap_or_default();
        return (name.len() == 1 && "@*#?$!-".contains(name))
            || (!name.is_empty() && name.chars().all(is_name));
    };
    let rest = inner.trim_start_matches(is_name);
    let operand = [":-", ":+", "##", "%%", "#", "%"].iter().find_map(|op| rest.strip_prefix(op));
    let is_plain = |operand: &str| operand.chars().all(|c| is_name(c) || "./*-".contains(c));
    rest.len() < inner.len() && (rest.is_empty() || operand.is_some_and(is_plain))
}

impl<'a> Reader<'a> {
    fn slice(&self, start: usize, end: usize) -> &'a str {
        // Where the range makes no sense, text that no check accepts.
        self.text.get(start..end).unwrap_or("`")
    }

    fn source(&self, node: Node<'_>) -> &'a str {
        self.slice(node.start_byte(), node.end_byte())
    }

    fn give_up(&mut self, cause: &str) {
        self.script.is_misread = true;
        self.cannot_allow(cause);
    }

    fn give_up_on(&mut self, node: Node<'_>) {
        self.script.is_misread = true;
        self.cannot_allow_for(node);
    }

    fn cannot_allow(&mut self, cause: &str) {
        let why = || format!("the command cannot be checked because of {cause}");
        self.script.unreadable.get_or_insert_with(why);
    }

    fn cannot_allow_for(&mut self, node: Node<'_>) {
        let start: String = self.source(node).trim().chars().take(40).collect();
        self.cannot_allow(&format!("`{start}`"));
    }

    /// A node's children, having checked that nothing but blanks was skipped between them.
    fn spaced<'t>(&mut self, node: Node<'t>, newlines: bool) -> Vec<Node<'t>> {
        let parts = children(node);
        let ends = [node.start_byte()].into_iter().chain(parts.iter().map(Node::end_byte));
        let starts = parts.iter().map(Node::start_byte).chain([node.end_byte()]);
        if !ends.zip(starts).all(|(end, start)| is_blank(self.slice(end, start), newlines)) {
            self.give_up_on(node);
        }
        parts
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == DEEPEST_NESTING {
            return self.give_up("how deeply it nests");
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    fn statement(&mut self, node: Node<'_>) {
        self.nested(|this| match node.kind() {
            "command" | "declaration_command" | "unset_command" | "test_command" => {
                this.command(node);
            }
            "variable_assignment" => {
                let assignments = vec![this.assignment(node)];
                this.script.commands.push(Command { assignments, ..Command::default() });
            }
            "file_redirect" => this.redirect(node),
            "heredoc_redirect" => this.heredoc(node),
            "herestring_redirect" => _ = this.herestring(node),
            "for_statement" => this.for_loop(node),
            "function_definition" => this.function(node),
            "case_statement" | "c_style_for_statement" => this.construct(node),
            "compound_statement" if this.source(node).starts_with("((") => this.construct(node),
            "redirected_statement" | "negated_command" | "variable_assignments" => {
                this.spaced(node, false).into_iter().for_each(|part| this.statement(part));
            }
            "program" | "list" | "pipeline" | "subshell" | "compound_statement" | "do_group"
            | "if_statement" | "elif_clause" | "else_clause" | "while_statement" => {
                this.script.has_loop |= node.kind() == "do_group";
                this.spaced(node, true).into_iter().for_each(|part| this.statement(part));
            }
            "comment" => {
                let before = this.slice(0, node.start_byte());
                if !before.is_empty() && !before.ends_with([' ', '\t', '\n']) {
                    this.give_up_on(node);
                }
            }
            "&" => this.has_background = true,
            "&&" | "||" | "|" | "|&" | ";" | "(" | ")" | "$(" | "<(" | ">(" | "`" => {}
            "!" | "{" | "}" | "if" | "then" | "elif" | "else" | "fi" | "while" | "until"
            | "for" | "in" | "do" | "done" => {
                // A keyword that touches other text is part of a word.
                let after = this.slice(node.end_byte(), this.text.len());
                if !after.is_empty() && !after.starts_with(|c| " \t\n;&|)<>".contains(c)) {
                    this.give_up_on(node);
                }
            }
            _ => this.unknown(node),
        });
    }

    /// Gives up, but still looks inside: a deny rule may match what is there.
    fn unknown(&mut self, node: Node<'_>) {
        self.give_up_on(node);
        children(node).into_iter().for_each(|part| self.statement(part));
    }

    fn for_loop(&mut self, node: Node<'_>) {
        let mut name = "";
        let mut values = Vec::new();
        for part in self.spaced(node, true) {
            match part.kind() {
                "variable_name" => {
                    name = self.source(part);
                    let assignments = vec![format!("{}=", self.source(part))];
                    self.script.commands.push(Command { assignments, ..Command::default() });
                }
                "do_group" => {
                    self.bind_loop(name, std::mem::take(&mut values));
                    self.statement(part);
                }
                _ if part.is_named() => values.push(self.word(part)),
                _ => self.statement(part),
            }
        }
    }

    fn command(&mut self, node: Node<'_>) {
        let mut command = Command::default();
        let mut parts = self.spaced(node, false);
        parts.reverse();
        let mut last_end = None;
        while let Some(part) = parts.pop() {
            match part.kind() {
                "command_name" | "unary_expression" | "binary_expression" => {
                    parts.extend(self.spaced(part, false).into_iter().rev());
                    continue;
                }
                "file_redirect" => self.statement(part),
                "herestring_redirect" => command.input = self.herestring(part),
                "&&" | "||" | "<" | ">" | "regex" | "parenthesized_expression"
                    if self.source(node).starts_with("[[") =>
                {
                    self.construct(part);
                }
                // The grammar takes whatever follows these for their operand.
                "==" | "=~" if node.kind() != "test_command" => self.give_up_on(part),
                // What the grammar takes for two words is one to bash.
                _ if last_end == Some(part.start_byte()) => self.unknown(part),
                "variable_assignment" if command.words.is_empty() => {
                    command.assignments.push(self.assignment(part));
                }
                "variable_assignment" => command.words.push(Word::unknown(&self.assignment(part))),
                "[" | "]" | "[[" | "]]" => command.words.push(Word::literal(part.kind())),
                _ => command.words.push(self.word(part)),
            }
            last_end = Some(part.end_byte());
        }
        if self.slice(0, node.start_byte()).trim().is_empty() {
            let rest = self.slice(node.end_byte(), self.text.len());
            self.script.first_leads =
                self.source(node).starts_with("cd ") && rest.trim_start().starts_with("&&");
        }
        self.bind_by(&command);
        self.command_end = node.end_byte();
        self.script.commands.push(command);
    }

    /// Gives the last command its input, if `redirect` is that command's own.
    fn feed(&mut self, redirect: Node<'_>, input: Input) {
        let body = redirect.parent().and_then(|parent| parent.child_by_field_name("body"));
        if let Some(command) = self.script.commands.last_mut()
            && body.is_some_and(|body| body.end_byte() == self.command_end)
        {
            command.input = input;
        }
    }

    fn assignment(&mut self, node: Node<'_>) -> String {
        // To bash, `2=x` is a program's name.
        if !self.source(node).starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            self.give_up_on(node);
        }
        let mut name = "";
        let mut appends = false;
        let mut binding = Binding::Scalar(Word::default());
        let mut is_element = false;
        for part in self.spaced(node, false) {
            match part.kind() {
                "variable_name" if name.is_empty() => name = self.source(part),
                "subscript" => {
                    name = self.source(part).split('[').next().unwrap_or_default();
                    is_element = true;
                    self.construct(part);
                }
                "=" => {}
                "+=" => appends = true,
                "array" => binding = self.array(part),
                _ => binding = Binding::Scalar(self.word(part)),
            }
        }
        let binding = match binding {
            _ if is_element => Binding::Unknown,
            more if appends => Binding::Append(more.into()),
            binding => binding,
        };
        self.bind(name, binding);
        self.source(node).to_owned()
    }

    fn redirect(&mut self, node: Node<'_>) {
        let mut parts = self.spaced(node, false);
        parts.retain(|part| part.kind() != "file_descriptor");
        let (operator, target) = match parts[..] {
            [operator] if matches!(operator.kind(), ">&-" | "<&-") => return,
            [operator, target] => (operator.kind(), self.word(target)),
            _ => return self.unknown(node),
        };
        let is_descriptor = target.text.parse::<u8>().is_ok() && !target.text.starts_with('+');
        match operator {
            ">&" | "<&" if is_descriptor => {}
            "<" => {
                if !target.source.starts_with("<(") && !target.text.starts_with("/dev/") {
                    self.feed(node, Input::File);
                }
                self.script.redirects.push((Access::Read, target));
            }
            ">" | ">>" | ">|" | "&>" | "&>>" => self.script.redirects.push((Access::Edit, target)),
            // Bash expands the target of `>&` twice.
            _ => self.give_up_on(node),
        }
    }

    fn word(&mut self, node: Node<'_>) -> Word {
        let mut word = Word { source: self.source(node).to_owned(), ..Word::default() };
        self.nested(|this| this.extend(&mut word, node));
        word.expansions.iter_mut().for_each(|part| part.function = self.function.to_owned());
        word
    }

    fn extend(&mut self, word: &mut Word, node: Node<'_>) {
        let source = match node.kind() {
            "simple_expansion" | "expansion" | "command_substitution" | "arithmetic_expansion" => {
                self.source(node).trim_start_matches(' ')
            }
            _ => self.source(node),
        };
        let is_read = match node.kind() {
            "concatenation" => {
                let parts = children(node);
                parts.iter().for_each(|part| self.nested(|this| this.extend(word, *part)));
                parts.windows(2).all(|pair| pair[0].end_byte() == pair[1].start_byte())
            }
            "raw_string" => {
                word.text.push_str(source.trim_matches('\''));
                true
            }
            "string" => self.string(word, node),
            "simple_expansion" if source == "$?" => word.push_quoted("0"),
            "simple_expansion" | "expansion" => {
                word.push_unknown(source);
                if !is_plain_variable(source) {
                    self.expansion(node, source);
                }
                true
            }
            "arithmetic_expansion" | "binary_expression" | "unary_expression" => {
                word.push_unknown(source);
                return self.construct(node);
            }
            "brace_expression" | "ansi_c_string" => {
                word.push_unknown(source);
                !source.contains("\\'")
            }
            "command_substitution" | "process_substitution" => {
                word.push_unknown(source);
                self.spaced(node, true).into_iter().for_each(|part| self.statement(part));
                // Between backticks, bash reads quotes and escapes by other rules.
                let inner = source.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
                return match inner {
                    Some(inner) if !inner.contains(['`', '\\', '\'', '"', '#']) => {}
                    None if source.ends_with(')') && !source.contains("$((") => {}
                    None if source.ends_with(')') && !source.starts_with("$((") => {
                        self.cannot_allow_for(node)
                    }
                    _ => self.give_up_on(node),
                };
            }
            "word" | "number" | "variable_name" | "test_operator" | "extglob_pattern" => {
                node.child_count() == 0 && word.push_bare(source)
            }
            _ => !node.is_named() && word.push_bare(source),
        };
        if is_read {
            return;
        }
        if matches!(node.kind(), "string" | "concatenation") {
            // Their parts have been looked at, and twice at each level would take for ever.
            self.give_up_on(node);
        } else {
            self.unknown(node);
        }
    }

    fn string(&mut self, word: &mut Word, node: Node<'_>) -> bool {
        let mut is_read = true;
        let mut at = node.start_byte() + 1;
        let earlier = word.expansions.len();
        for part in children(node) {
            if part.is_named() && part.kind() != "string_content" {
                // The grammar counts blanks before an expansion as part of it.
                let start = part.end_byte() - self.source(part).trim_start_matches(' ').len();
                is_read &= word.push_quoted(self.slice(at, start));
                self.nested(|this| this.extend(word, part));
                at = part.end_byte();
            }
        }
        word.expansions[earlier..].iter_mut().for_each(|part| part.is_quoted = true);
        is_read && word.push_quoted(self.slice(at, node.end_byte().saturating_sub(1)))
    }
}
