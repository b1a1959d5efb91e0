//! A piece of the conversation, kept apart from its width so that it can be drawn at any.

use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::{GREEN, RED, Row, YELLOW, fit, markdown, row, table, wrap};
use crate::view::count;

#[derive(Clone)]
enum Body {
    Wrapped(Row),
    Single(Row),
    Markdown(String),
    Diff(String),
    Columns(Vec<Vec<Row>>),
}

#[derive(Clone)]
pub struct Block {
    body: Body,
    /// Stands before the first row. Later rows are indented as far.
    lead: Span<'static>,
    /// The most rows to show, and where the rest can be read.
    fold: Option<(usize, &'static str)>,
    spaced: bool,
}

impl Block {
    fn new(body: Body) -> Self {
        Self { body, lead: "  ".into(), fold: None, spaced: false }
    }

    pub fn text(text: impl Into<Span<'static>>) -> Self {
        Self::wrapped(row![text.into()])
    }

    pub fn wrapped(row: Row) -> Self {
        Self::new(Body::Wrapped(row))
    }

    /// One row, cut to fit.
    pub fn single(row: Row) -> Self {
        Self::new(Body::Single(row))
    }

    pub fn markdown(text: &str) -> Self {
        Self::new(Body::Markdown(text.to_owned()))
    }

    pub fn diff(unified: &str) -> Self {
        Self::new(Body::Diff(unified.to_owned()))
    }

    pub fn columns(table: Vec<Vec<Row>>) -> Self {
        Self::new(Body::Columns(table))
    }

    /// What the user said.
    pub fn prompt(text: &str) -> Self {
        Self::text(text.trim_end().to_owned().bold()).lead("› ".bold()).spaced()
    }

    /// What the chat itself has to say.
    pub fn note(text: impl Into<String>) -> Self {
        Self::text(text.into()).lead("· ").spaced()
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Self::text(text.into().fg(YELLOW)).lead("! ".fg(YELLOW)).spaced()
    }

    pub fn error(text: impl ToString) -> Self {
        Self::text(text.to_string().fg(RED)).lead("✗ ".fg(RED)).spaced()
    }

    pub fn lead(self, lead: impl Into<Span<'static>>) -> Self {
        Self { lead: lead.into(), ..self }
    }

    pub fn folded(self, most: usize, rest: &'static str) -> Self {
        Self { fold: Some((most, rest)), ..self }
    }

    pub fn unfolded(self) -> Self {
        Self { fold: None, ..self }
    }

    /// With an empty row above it.
    pub fn spaced(self) -> Self {
        Self { spaced: true, ..self }
    }

    pub fn rows(&self, width: usize) -> Vec<Row> {
        let indent = Span::raw(" ".repeat(self.lead.width()));
        let width = width.saturating_sub(indent.width()).max(2);
        let mut rows = match &self.body {
            Body::Wrapped(row) => wrap(row, width),
            Body::Single(row) => vec![fit(row, width)],
            Body::Markdown(text) => markdown::render(text, width),
            Body::Diff(text) => diff(text, width),
            Body::Columns(cells) => table::columns(cells, width),
        };
        if let Some((most, rest)) = self.fold.filter(|(most, _)| rows.len() > most + 1) {
            let more = count(rows.split_off(most).len(), "more line");
            rows.push(fit(&row![format!("… {more}{rest}").dim()], width));
        }
        let leads = std::iter::once(self.lead.clone()).chain(std::iter::repeat(indent));
        let rows = leads.zip(rows).map(|(lead, row)| [lead].into_iter().chain(row).collect());
        self.spaced.then(Row::default).into_iter().chain(rows).collect()
    }
}

/// A unified diff, with line numbers in place of its hunk headers.
fn diff(unified: &str, width: usize) -> Vec<Row> {
    let (mut rows, mut lines) = (Vec::new(), unified.lines().peekable());
    // The next line's number on each side, and how many the hunk has left there.
    let [mut old, mut new] = [(0_usize, 0_usize); 2];
    let mut is_first_hunk = true;
    while let Some(line) = lines.next() {
        let sign = line.chars().next().filter(|sign| "+- ".contains(*sign));
        if let Some(sign) = sign.filter(|_| old.1 + new.1 > 0) {
            let (number, style) = match sign {
                '+' => (new.0, Style::new().fg(GREEN)),
                '-' => (old.0, Style::new().fg(RED)),
                _ => (new.0, Style::new()),
            };
            for (side, absent) in [(&mut old, '+'), (&mut new, '-')] {
                if sign != absent {
                    *side = (side.0.saturating_add(1), side.1.saturating_sub(1));
                }
            }
            let mut number = format!("{number:>4} ");
            let room = width.saturating_sub(number.len() + 2).max(2);
            for part in wrap(&row![Span::styled(line[1..].to_owned(), style)], room) {
                let blank = " ".repeat(number.len());
                let number = std::mem::replace(&mut number, blank).dim();
                let margin = [number, Span::styled(format!("{sign} "), style)];
                rows.push(margin.into_iter().chain(part).collect());
            }
        } else if let Some(ranges) = hunk(line) {
            [old, new] = ranges;
            if !std::mem::take(&mut is_first_hunk) {
                rows.push(row!["   ⋮".dim()]);
            }
        } else if let Some(before) = line.strip_prefix("--- ")
            && let Some(after) = lines.next_if(|next| next.starts_with("+++ "))
        {
            let (name, change) = match (before, &after[4..]) {
                ("/dev/null", name) => (name, " (new)"),
                (name, "/dev/null") => (name, " (deleted)"),
                (_, name) => (name, ""),
            };
            let name = name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(name);
            rows.extend((!rows.is_empty()).then(Row::default));
            rows.extend(wrap(&row![name.trim_end().to_owned().bold(), change.dim()], width));
            is_first_hunk = true;
        } else {
            // Git's header says something only where no pair of file names follows it.
            let mut ahead = lines.clone().skip_while(|next| is_git_detail(next));
            let is_header = line.starts_with("diff --git") || is_git_detail(line);
            let is_named_later = is_header && ahead.next().is_some_and(|it| it.starts_with("--- "));
            if !is_named_later {
                rows.extend(wrap(&row![line.to_owned().dim()], width));
            }
        }
    }
    rows
}

fn is_git_detail(line: &str) -> bool {
    ["index ", "new file mode 100644", "deleted file mode"].iter().any(|it| line.starts_with(it))
}

/// The start and length of each side of `@@ -1,3 +1,4 @@`.
fn hunk(line: &str) -> Option<[(usize, usize); 2]> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let side = |range: &str| {
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse().ok()?, length.parse::<u32>().ok()? as usize))
    };
    Some([side(old)?, side(rest.split(' ').next()?)?])
}
