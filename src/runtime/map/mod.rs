//! One subagent for each item of a list.
