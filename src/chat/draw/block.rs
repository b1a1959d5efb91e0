//! A piece of the conversation, kept apart from its width so that it can be drawn at any.

use ratatui::style::Stylize;
use ratatui::text::Span;

use super::{RED, Row, YELLOW, diff, fit, markdown, row, table, wrap};
use deputize::console::count;

#[derive(Clone)]
enum Body {
    Wrapped(Row),
    Single(Row),
    Unbroken(Row),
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

    /// An address. The terminal wraps it, so that it can be clicked and copied whole.
    pub fn link(url: &str) -> Self {
        Self::new(Body::Unbroken(row![url.to_owned().underlined()])).lead("")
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
            Body::Unbroken(row) => vec![row.clone()],
            Body::Markdown(text) => markdown::render(text, width),
            Body::Diff(text) => diff::render(text, width),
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
