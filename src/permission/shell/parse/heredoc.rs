//! Here-documents and here-strings.

use tree_sitter::Node;

use super::{Reader, children, is_blank};
use crate::permission::shell::command::Input;
use crate::permission::shell::word::Word;

/// Where bash starts a here-document's body, and where its last line starts and ends.
struct Body {
    start: usize,
    last_line: usize,
    end: usize,
    is_quoted: bool,
}

impl Reader<'_> {
    pub(super) fn herestring(&mut self, node: Node<'_>) -> Input {
        let mut input = Input::Unknown;
        for part in self.spaced(node, false).into_iter().filter(Node::is_named) {
            let word = self.word(part);
            self.script.has_unknown_input |= word.unknown_from.is_some();
            input = Input::Text(word);
        }
        input
    }

    pub(super) fn heredoc(&mut self, node: Node<'_>) {
        let parts = children(node);
        let start = parts.iter().find(|part| part.kind() == "heredoc_start");
        let strips_tabs = parts.iter().any(|part| part.kind() == "<<-");
        let Some(body) = start.and_then(|at| self.body(*at, strips_tabs)) else {
            return self.unknown(node);
        };
        let text = self.slice(body.start, body.last_line);
        let read = if body.is_quoted { text.to_owned() } else { text.replace("\\$", "$") };
        self.feed(node, Input::Text(Word::literal(&read)));
        let mut last_end = node.start_byte();
        for part in parts {
            match part.kind() {
                "heredoc_body" if !body.is_quoted => self.expand(part, &body),
                "heredoc_body" | "heredoc_end" => {}
                kind => {
                    if !is_blank(self.slice(last_end, part.start_byte()), false) {
                        self.give_up_on(node);
                    }
                    last_end = part.end_byte();
                    if !matches!(kind, "file_descriptor" | "<<" | "<<-" | "heredoc_start") {
                        self.statement(part);
                    }
                }
            }
        }
        if node.end_byte() != body.end || !is_blank(self.slice(last_end, body.start), true) {
            self.give_up_on(node);
        }
    }

    fn body(&self, start: Node<'_>, strips_tabs: bool) -> Option<Body> {
        let written = self.source(start);
        let unquote = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
        let quoted = unquote('\'').or_else(|| unquote('"')).or_else(|| written.strip_prefix('\\'));
        let delimiter = quoted.unwrap_or(written);
        if delimiter.is_empty() || !delimiter.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return None;
        }
        let start = start.end_byte() + self.text.get(start.end_byte()..)?.find('\n')? + 1;
        let mut last_line = start;
        for whole in self.text[start..].split('\n') {
            let line = if strips_tabs { whole.trim_start_matches('\t') } else { whole };
            let end = last_line + whole.len();
            if line.starts_with(delimiter) {
                return (line == delimiter).then_some(Body {
                    start,
                    last_line,
                    end,
                    is_quoted: quoted.is_some(),
                });
            }
            last_line = end + 1;
        }
        None
    }

    /// Reads what bash expands in a body whose delimiter has no quotes.
    fn expand(&mut self, node: Node<'_>, body: &Body) {
        let text = self.slice(body.start, body.last_line);
        self.script.has_unknown_input |= text.contains('$');
        if !["`", "\\", "$(", "$[", "${"].iter().any(|start| text.contains(start)) {
            return;
        }
        self.cannot_allow_for(node);
        let mut plain = String::new();
        let mut done = body.start;
        for part in children(node).into_iter().filter(|part| part.kind() != "heredoc_content") {
            plain.push_str(self.slice(done, part.start_byte()));
            done = part.end_byte();
            self.word(part);
        }
        plain.push_str(self.slice(done, body.last_line));
        // The grammar misses some substitutions, and a joined line may be the delimiter.
        let plain = plain.replace("\\\\", "").replace("\\$", "").replace("\\`", "");
        if ["`", "$(", "\\\n"].iter().any(|start| plain.contains(start)) {
            self.give_up_on(node);
        }
    }
}
