//! The table of attempts.

use crate::types::receipt::{Receipt, Status};

const HEADINGS: [&str; 6] = ["attempt", "model", "result", "files", "cost", "branch"];

/// A row for each attempt, under headings.
pub fn rows(attempts: &[Receipt], winner: Option<&Receipt>) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    for attempt in attempts {
        let mut result = match attempt.status {
            _ if winner.is_some_and(|winner| winner.id == attempt.id) => "winner".to_owned(),
            Status::Completed => "passed".to_owned(),
            status => status.to_string(),
        };
        if super::changed_tests(attempt) {
            result += ", changed tests";
        }
        rows.push([
            attempt.id.clone(),
            attempt.model.clone(),
            result,
            attempt.files_changed.len().to_string(),
            attempt.cost_usd.map_or("unknown".into(), |dollars| format!("${dollars:.4}")),
            attempt.worktree.as_ref().map_or("none".into(), |kept| kept.branch.clone()),
        ]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..HEADINGS.len()).filter_map(width).collect();
    let line = |row: &[String; 6]| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
