//! Allow, ask or deny: rules in Claude Code's syntax, and what they say of a call.

mod call;
mod error;
mod judge;
mod paths;
mod pattern;
mod rule;
mod shell;
mod spelling;
mod suggest;
#[cfg(test)]
mod tests;

pub use call::{Action, Call, Scope, Verdict};
pub use error::RuleError;
pub use judge::{Rules, catches, may_read_unnamed, permits, writes_repository};
pub use paths::{guarded_paths, is_protected};
pub use rule::{Anchors, Rule, valid_tool_name};
pub use spelling::{is_slip_of, plain, tool_meant};
pub use suggest::suggest_rules;

/// Splits a list such as `Read, Bash(git diff:*) Grep` at commas and spaces outside parentheses.
pub fn split_rules(list: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    list.split(is_separator).filter(|rule| !rule.is_empty()).map(str::to_owned).collect()
}
