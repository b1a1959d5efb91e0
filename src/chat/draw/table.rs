//! Cells in columns.

use ratatui::style::Stylize;
use ratatui::text::Span;

use super::{Row, pad, wrap};

/// Each column's width. The widest give way until all fit, with `gap` between them.
fn widths(table: &[Vec<Row>], gap: usize, width: usize) -> Vec<usize> {
    let count = table.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |at: usize| table.iter().filter_map(|cells| cells.get(at)).map(Row::width).max();
    let mut widths: Vec<_> = (0..count).map(|at| widest(at).unwrap_or(0).min(width)).collect();
    let room = width.saturating_sub(gap * count.saturating_sub(1));
    for _ in room..widths.iter().sum() {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
    }
    widths
}

fn line<'a>(cells: impl Iterator<Item = &'a Row>, widths: &[usize], gap: &Span<'static>) -> Row {
    let cells = cells.zip(widths).map(|(cell, width)| pad(cell, *width).spans);
    cells.collect::<Vec<_>>().join(gap).into()
}

/// One row for each entry, with cells that are too wide cut.
pub fn columns(table: &[Vec<Row>], width: usize) -> Vec<Row> {
    let widths = widths(table, 2, width);
    table.iter().map(|cells| line(cells.iter(), &widths, &"  ".into())).collect()
}

/// A table under its heading, with cells that are too wide wrapped.
pub fn grid(table: &[Vec<Row>], width: usize) -> Vec<Row> {
    let widths = widths(table, 3, width);
    let empty = Row::default();
    let mut rows = Vec::new();
    for (index, cells) in table.iter().enumerate() {
        let cells: Vec<_> = cells.iter().zip(&widths).map(|(it, width)| wrap(it, *width)).collect();
        for at in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let parts = cells.iter().map(|cell| cell.get(at).unwrap_or(&empty));
            rows.push(line(parts, &widths, &" │ ".dim()));
        }
        if index == 0 {
            let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            rows.push(dashes.join("─┼─").dim().into());
        }
    }
    rows
}
