//! Markdown as rows.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::{BLUE, CYAN, Row, rule, table, wrap};

fn parse(text: &str) -> Parser<'_> {
    let extras = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(text, extras)
}

/// How many bytes of a text that is still growing hold blocks that can no longer change.
pub fn finished_part(text: &str) -> usize {
    let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |end| end + 1);
    let mut depth = 0;
    let mut last_block = 0;
    for (event, range) in parse(&text[..line_start(text.len())]).into_offset_iter() {
        if depth == 0 {
            last_block = range.start;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    line_start(last_block)
}

pub fn render(text: &str, width: usize) -> Vec<Row> {
    let mut page = Page { width, ..Page::default() };
    parse(text).for_each(|event| page.take(event));
    page.end_line();
    page.rows
}

#[derive(Default)]
struct Page {
    width: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    /// For each open quote or list item: what stands before its next row, and before later ones.
    margins: Vec<(Span<'static>, Span<'static>)>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Row>>,
    wants_gap: bool,
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&text, Style::new())
            }
            Event::Code(code) => self.write(&code, Style::new().fg(CYAN)),
            // Models break lines where they mean it.
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(done) => {
                self.write(if done { "[x] " } else { "[ ] " }, Style::new())
            }
            Event::Rule => {
                self.end_line();
                self.add(vec![rule(&Row::default(), self.room())]);
                self.wants_gap = true;
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let is_inline = matches!(
            tag,
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough | Tag::Link { .. } | Tag::Image { .. }
        );
        if !is_inline {
            self.end_line();
        }
        let style = self.styles.last().copied().unwrap_or_default();
        self.styles.push(match &tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.bold(),
            Tag::Emphasis => style.italic(),
            Tag::Strikethrough => style.crossed_out(),
            Tag::CodeBlock(_) => style.fg(CYAN),
            Tag::Link { .. } => style.fg(BLUE),
            _ => style,
        });
        match tag {
            Tag::BlockQuote(_) => self.margins.push(("│ ".dim(), "│ ".dim())),
            Tag::CodeBlock(_) => self.margins.push(("  ".into(), "  ".into())),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "- ".to_owned(),
                };
                let under = " ".repeat(mark.len());
                self.margins.push((mark.into(), under.into()));
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string())
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::TableHead | TagEnd::TableRow => {}
            TagEnd::Link | TagEnd::Image => {
                let address = self.links.pop().unwrap_or_default();
                if self.line.spans.last().is_none_or(|text| text.content != address) {
                    self.write(&format!(" ({address})"), Style::new().dim());
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                if let Some(cells) = self.table.last_mut() {
                    cells.push(cell);
                }
            }
            TagEnd::Table => {
                let rows = table::grid(&std::mem::take(&mut self.table), self.room());
                self.add(rows);
                self.wants_gap = true;
            }
            TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            _ => {
                self.end_line();
                self.margins.pop_if(|_| matches!(tag, TagEnd::BlockQuote(_) | TagEnd::CodeBlock));
                self.wants_gap = true;
            }
        }
    }

    fn write(&mut self, text: &str, extra: Style) {
        let style = self.styles.last().copied().unwrap_or_default().patch(extra);
        self.line.push_span(Span::styled(text.to_owned(), style));
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().map(|(margin, _)| margin.width()).sum())
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.spans.is_empty() {
            let mut rows = wrap(&line, self.room().max(8));
            rows.pop_if(|last| last.spans.is_empty());
            self.add(rows);
        }
    }

    fn add(&mut self, rows: Vec<Row>) {
        if std::mem::take(&mut self.wants_gap) {
            self.rows.push(Row::default());
        }
        for row in rows {
            let margins = self.margins.iter_mut();
            let margins = margins.map(|(next, later)| std::mem::replace(next, later.clone()));
            self.rows.push(margins.chain(row.spans).collect());
        }
    }
}
