//! Paths as the user types and reads them.

use std::path::{Path, PathBuf};

/// A path, from `~` if it is in the home folder.
pub fn short_path(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".into(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}

/// The opposite of [`short_path`].
pub fn full_path(typed: &str) -> PathBuf {
    match (typed.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => typed.into(),
    }
}

/// What was typed, without the quotes or backslashes that a shell would need around one word.
pub fn unquoted(typed: &str) -> String {
    let words = shell_words::split(typed).ok().filter(|words| words.len() == 1);
    words.map_or(typed.to_owned(), |words| words.concat())
}
