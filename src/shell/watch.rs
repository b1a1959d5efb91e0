//! Failures that a script's exit code hides: a stage of a pipe, or a test that more commands follow.
//!
//! `pipefail` would change which branches a script takes. So each such part is made to report its
//! exit code on a descriptor of ours, and passes the code on as it is.

use std::fmt;

use tree_sitter::{Node, Parser, Tree};

use super::programs::Program;
use crate::util::text::one_line;

const REPORT: &str = "#ended";
/// Runs a command, and reports its exit code.
const WATCH: &str = "__watch";
const SIGPIPE: i32 = 141;
/// What Python exits with when it cannot flush its output.
const PYTHON_UNFLUSHED: i32 = 120;
const BROKEN_PIPE: [&str; 5] = ["Broken pipe", "broken pipe", "BrokenPipe", "EPIPE", "signal 13"];

/// Who wrote a script.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// `pytest || true` means what it says.
    User,
    /// A failed test counts, however the script goes on.
    Model,
}

/// A script, and the parts of it that are watched.
pub struct Watch<'a> {
    pub script: &'a str,
    author: Author,
    /// A descriptor that the script does not use.
    descriptor: u8,
    parts: Vec<Part<'a>>,
    /// Whether the shell stays until what it started with `&` has ended.
    waits: bool,
    /// Whether the first command that fails ends it, as with `set -e`.
    stops: bool,
}

struct Part<'a> {
    start: usize,
    end: usize,
    program: Program<'a>,
    /// The stage that reads its output, if it is in a pipe.
    reader: Option<Program<'a>>,
}

/// A part that failed.
pub struct Failure {
    pub command: String,
    pub exit_code: i32,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, exit_code } = self;
        write!(f, "Exit code {exit_code} from `{command}`, though the script ended with 0.")
    }
}

impl<'a> Watch<'a> {
    pub fn new(script: &'a str, author: Author) -> Self {
        let is_free = |n: &u8| ["<", ">"].iter().all(|to| !script.contains(&format!("{n}{to}")));
        let descriptor = (3..=9).rev().find(is_free).unwrap_or(9);
        let mut watch =
            Self { script, author, descriptor, parts: Vec::new(), waits: false, stops: false };
        if script.contains(['|', ';', '\n', '(', '`']) {
            watch.find_parts();
        }
        watch
    }

    /// Each line of a check must succeed, unless the check looks at exit codes itself.
    pub fn of_check(script: &'a str) -> Self {
        let stops = script.trim().contains('\n') && !script.contains("$?");
        Self { stops, ..Self::new(script, Author::User) }
    }

    pub fn waiting_for_children(self) -> Self {
        Self { waits: true, ..self }
    }

    /// Whether the script's last command, or a pipe's stage before it, tests or builds.
    pub fn ends_in_judge(&self) -> bool {
        let Some(tree) = self.parse() else { return false };
        let last = last_command(tree.root_node());
        let mut stages = self.parts.iter().filter(|part| part.reader.is_some());
        self.program(last).is_finite_judge() || stages.any(|part| part.program.is_finite_judge())
    }

    /// Arguments for a shell. Both the script's outputs go to stdout, and stderr gets the reports
    /// and the folder that it ended in.
    pub fn arguments(&self) -> [String; 4] {
        let fd = self.descriptor;
        let wait = if self.waits { "wait; " } else { "" };
        let options = if self.stops { "-e " } else { "" };
        let wrapper = format!(
            r#"exec {fd}>&2 2>&1; trap '{wait}pwd -P >&{fd}' EXIT; {WATCH}() {{ {{ local __part=$1; shift; }} 2>/dev/null; "$@" && :; {{ set -- $?; echo "{REPORT} $__part $1" >&{fd}; return $1; }} 2>/dev/null; }}; eval "set {options}--;$1""#
        );
        ["-c".into(), wrapper, "bash".into(), self.reporting_script()]
    }

    fn reporting_script(&self) -> String {
        let fd = self.descriptor;
        let mut insertions = Vec::new();
        for (number, part) in self.parts.iter().enumerate() {
            if part.reader.is_none() {
                insertions.push((part.start, format!("{WATCH} {number} ")));
                continue;
            }
            // A stage is a subshell already. The redirects keep this out of `set -x`.
            let report = format!(r#"{{ echo "{REPORT} {number} $?" >&{fd}; }} 2>/dev/null"#);
            insertions.push((part.start, format!("{{ {{ trap '{report}' EXIT; }} 2>/dev/null; ")));
            insertions.push((part.end, "; } ".into()));
        }
        insertions.sort_by_key(|(at, _)| *at);
        let mut script = self.script.to_owned();
        for (at, text) in insertions.iter().rev() {
            script.insert_str(*at, text);
        }
        script
    }

    /// Takes the reports out of `stderr`. Gives the failures, and what else was there.
    pub fn read(&self, stderr: &str, output: &str) -> (Vec<Failure>, String) {
        let mut failed: Vec<(&str, i32)> = Vec::new();
        let mut rest = Vec::new();
        let saw_broken_pipe = BROKEN_PIPE.iter().any(|words| output.contains(words));
        for line in stderr.lines() {
            let Some((part, code)) = self.report(line) else {
                rest.push(line);
                continue;
            };
            let text = self.script[part.start..part.end].trim();
            if code == 0 && !text.contains('$') {
                // The very same command has passed since, as in a loop that retries.
                failed.retain(|(earlier, _)| *earlier != text);
            }
            let is_new = failed.iter().all(|(earlier, _)| *earlier != text);
            if is_new && self.is_failure(part, code, saw_broken_pipe) {
                failed.push((text, code));
            }
        }
        let failure = |(text, exit_code)| Failure { command: one_line(text, 100), exit_code };
        (failed.into_iter().map(failure).collect(), rest.join("\n"))
    }

    fn report(&self, line: &str) -> Option<(&Part<'a>, i32)> {
        let (number, code) = line.strip_prefix(REPORT)?.trim().split_once(' ')?;
        Some((self.parts.get(number.parse::<usize>().ok()?)?, code.parse().ok()?))
    }

    fn is_failure(&self, part: &Part, code: i32, saw_broken_pipe: bool) -> bool {
        let was_cut_off = part.reader.as_ref().is_some_and(|reader| {
            let complained = code == PYTHON_UNFLUSHED || saw_broken_pipe;
            code == SIGPIPE || (complained && reader.may_stop_reading())
        });
        let is_answer = part.program.found_nothing(code)
            || (self.author == Author::Model && part.program.found_difference(code));
        code != 0 && !was_cut_off && !is_answer
    }

    fn parse(&self) -> Option<Tree> {
        let mut parser = Parser::new();
        let is_ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        // The grammar cannot read `<<EOF 2>&1 | tail`. Spaces keep every offset.
        let readable = self.script.replace(" 2>&1", "     ");
        let tree = is_ready.then(|| parser.parse(&readable, None)).flatten();
        // Where the grammar is unsure, an insertion could change what the script does.
        tree.filter(|tree| !tree.root_node().has_error())
    }

    fn find_parts(&mut self) {
        let Some(tree) = self.parse() else { return };
        let root = tree.root_node();
        // These commands' exit codes are seen already.
        let mut seen = vec![last_command(root)];
        let mut pending = vec![root];
        while let Some(node) = pending.pop() {
            let children = children(node);
            if node.kind() == "pipeline" {
                for bar in children.iter().filter(|child| matches!(child.kind(), "|" | "|&")) {
                    let Some(stage) = stage_before(*bar) else { continue };
                    seen.push(last_command(stage));
                    self.parts.extend(self.stage(stage, *bar));
                }
            } else if node.kind() == "command" && !seen.contains(&node) {
                self.parts.extend(self.judge(node));
            }
            if node.kind() != "heredoc_body" {
                pending.extend(children);
            }
        }
    }

    fn stage(&self, stage: Node, bar: Node) -> Option<Part<'a>> {
        let start = self.after_time(stage).unwrap_or(stage.start_byte());
        let end = bar.start_byte();
        let text = self.script.get(start..end)?;
        let last = last_command(stage);
        let program = self.program(last);
        // Setting the trap would change these.
        let reads_status = ["$?", "$_", "PIPESTATUS"].iter().any(|name| text.contains(name));
        // A loop's exit code is whatever its last test gave.
        let is_command = last.kind() == "command";
        let is_silenced = ["2>/dev/null", "2> /dev/null"].iter().any(|to| text.contains(to));
        let expects_errors = is_silenced && self.author == Author::Model && !program.judges();
        if reads_status || !is_command || expects_errors || self.is_handled(stage, &program) {
            return None;
        }
        let readers = std::iter::successors(bar.next_named_sibling(), Node::next_named_sibling);
        let mut readers = readers.map(|reader| self.program(last_command(reader)));
        let reader = readers.find(Program::may_stop_reading).unwrap_or_default();
        Some(Part { start, end, program, reader: Some(reader) })
    }

    fn judge(&self, command: Node) -> Option<Part<'a>> {
        let program = self.program(command);
        let is_examined = self.author == Author::User && self.script.contains("$?");
        if !program.judges() || is_examined || self.is_handled(command, &program) {
            return None;
        }
        let name = command.child_by_field_name("name")?;
        let start = self.after_time(command).unwrap_or(name.start_byte());
        // After `time`, a setting is no longer the shell's to make.
        let is_setting = self.script[start..].split(' ').next()?.contains('=');
        (!is_setting).then(|| Part { start, end: command.end_byte(), program, reader: None })
    }

    /// Whether the script itself deals with a failure of `node`, or does not wait for it.
    fn is_handled(&self, node: Node, program: &Program) -> bool {
        let mut above = std::iter::successors(Some(node), Node::parent);
        above.any(|node| {
            let mut later = std::iter::successors(node.next_sibling(), Node::next_sibling);
            let is_negated = |node: Node| node.kind() == "negated_command";
            match node.next_sibling().map(|next| next.kind()) {
                Some("&") => true,
                Some("||") => later.last().is_some_and(|other| self.makes_good(program, other)),
                _ if node.kind() == "pipeline" && node.child(0).is_some_and(is_negated) => true,
                _ if node.parent().is_some_and(|parent| parent.kind() == "while_statement") => {
                    node.kind() != "do_group"
                }
                _ => is_negated(node) || later.any(|next| next.kind() == "then"),
            }
        })
    }

    /// Whether `program || other` is a success when `other` is.
    fn makes_good(&self, program: &Program, other: Node) -> bool {
        let last = last_command(other);
        if ["exit", "false", "return"].contains(self.words(last).first().unwrap_or(&"")) {
            return false;
        }
        self.author == Author::User || !program.judges() || self.program(last).judges()
    }

    /// Where a statement that starts with the keyword `time` goes on.
    fn after_time(&self, statement: Node) -> Option<usize> {
        let rest = self.script[statement.start_byte()..].strip_prefix("time ")?.trim_start();
        Some(self.script.len() - rest.strip_prefix("-p ").unwrap_or(rest).trim_start().len())
    }

    fn program(&self, command: Node) -> Program<'a> {
        Program::new(self.words(command))
    }

    fn words(&self, command: Node) -> Vec<&'a str> {
        let mut cursor = command.walk();
        let arguments = command.children_by_field_name("argument", &mut cursor);
        let words = command.child_by_field_name("name").into_iter().chain(arguments);
        words.map(|word| self.script[word.byte_range()].trim_matches(['"', '\''])).collect()
    }
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn last_statement(node: Node<'_>) -> Option<Node<'_>> {
    children(node).into_iter().rfind(|child| child.is_named() && child.kind() != "comment")
}

/// The stage that writes into the pipe `bar`.
fn stage_before(bar: Node<'_>) -> Option<Node<'_>> {
    // A pipe after a here-document's marker hangs inside that redirect.
    let mut stage = bar.prev_named_sibling().or_else(|| bar.parent()?.parent()?.parent())?;
    // The grammar reads `a && b <f | c` as if the redirect and the pipe were those of `a && b`.
    loop {
        stage = match stage.kind() {
            "list" | "pipeline" => last_statement(stage)?,
            "redirected_statement" => stage.child_by_field_name("body")?,
            _ => return Some(stage),
        };
    }
}

/// The command that gives `node` its exit code, if all runs.
fn last_command(mut node: Node<'_>) -> Node<'_> {
    loop {
        let inner = match node.kind() {
            "program" | "list" | "pipeline" | "subshell" | "compound_statement" => {
                last_statement(node)
            }
            "redirected_statement" => node.child_by_field_name("body"),
            _ => None,
        };
        let Some(inner) = inner else { return node };
        node = inner;
    }
}
