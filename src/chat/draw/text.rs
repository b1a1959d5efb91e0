//! Fitting styled text to a width. All that passes through here comes out harmless.

use std::ops::Range;

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use deputize::console::harmless;

pub type Row = Line<'static>;

/// `text` with nothing in it that moves a cursor, line breaks aside.
pub fn clean(text: &str) -> String {
    harmless(text).replace('\t', "    ")
}

/// One character as the reader sees it.
struct Cell<'a> {
    symbol: &'a str,
    style: Style,
    width: usize,
}

/// The spans of each line of `row`, made harmless.
fn lines_of(row: &Row) -> Vec<Vec<Span<'static>>> {
    let mut lines = Vec::new();
    let mut line = Vec::new();
    for span in &row.spans {
        for (index, part) in clean(&span.content).split('\n').enumerate() {
            if index > 0 {
                lines.push(std::mem::take(&mut line));
            }
            line.push(Span::styled(part.to_owned(), row.style.patch(span.style)));
        }
    }
    lines.push(line);
    lines
}

fn cells<'a>(spans: &'a [Span<'static>]) -> impl Iterator<Item = Cell<'a>> {
    let graphemes = spans.iter().flat_map(|span| span.styled_graphemes(Style::new()));
    graphemes.map(|it| Cell { symbol: it.symbol, style: it.style, width: it.symbol.width() })
}

fn join(cells: &[Cell<'_>]) -> Row {
    let runs = cells.chunk_by(|left, right| left.style == right.style);
    runs.map(|run| Span::styled(run.iter().map(|it| it.symbol).collect::<String>(), run[0].style))
        .collect()
}

/// Breaks `row` after spaces, or inside a word that is too long. No character is lost.
pub fn wrap(row: &Row, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for line in lines_of(row) {
        let mut open = Vec::<Cell>::new();
        let mut used = 0;
        for cell in cells(&line) {
            while used + cell.width > width && !open.is_empty() {
                let indent = open.iter().take_while(|cell| cell.symbol == " ").count();
                let space = open.iter().rposition(|cell| cell.symbol == " " || cell.width > 1);
                let end = space.filter(|at| *at >= indent).map_or(open.len(), |at| at + 1);
                rows.push(join(&open[..end]));
                used -= open.drain(..end).map(|cell| cell.width).sum::<usize>();
            }
            used += cell.width;
            open.push(cell);
        }
        rows.push(join(&open));
    }
    rows
}

/// `row` on one line, cut with an ellipsis if it is wider than `width`.
pub fn fit(row: &Row, width: usize) -> Row {
    let spans = lines_of(row).join(&Span::raw(" "));
    let mut kept = Vec::<Cell>::new();
    let mut used = 0;
    for cell in cells(&spans) {
        if used + cell.width > width {
            while let Some(last) = kept.pop_if(|_| used >= width) {
                used -= last.width;
            }
            kept.extend((width > 0).then_some(Cell { symbol: "…", width: 1, ..cell }));
            break;
        }
        used += cell.width;
        kept.push(cell);
    }
    join(&kept)
}

/// `row`, cut or filled to exactly `width`.
pub fn pad(row: &Row, width: usize) -> Row {
    let mut row = fit(row, width);
    row.push_span(" ".repeat(width.saturating_sub(row.width())));
    row
}

/// A horizontal line with a label near its start.
pub fn rule(label: &Row, width: usize) -> Row {
    let mut row = Row::default();
    if label.width() > 0 {
        row.push_span("── ".dim());
        row.extend(fit(label, width.saturating_sub(4)));
        row.push_span(" ");
    }
    row.push_span("─".repeat(width.saturating_sub(row.width())).dim());
    row
}

/// The `room` items of a list of `length` to show, so that `selected` is among them.
pub fn window(selected: usize, length: usize, room: usize) -> Range<usize> {
    let start = selected.saturating_sub(room / 2).min(length.saturating_sub(room));
    start..length.min(start + room)
}
