//! A unified diff, with line numbers in place of its hunk headers.

use ratatui::style::{Style, Stylize};
use ratatui::text::Span;

use super::{GREEN, RED, Row, row, wrap};

pub fn render(unified: &str, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut lines = unified.lines().peekable();
    // The next line's number on each side, and how many the hunk has left there.
    let [mut old, mut new] = [(0_usize, 0_usize); 2];
    let mut is_first_hunk = true;
    while let Some(line) = lines.next() {
        let sign = line.chars().next().filter(|sign| "+- ".contains(*sign));
        if let Some(sign) = sign
            && old.1 + new.1 > 0
        {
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
