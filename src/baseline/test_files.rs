//! The files that hold tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::names;
use crate::util::text::hash;

/// A larger file is known by its size.
const LARGEST_READ: u64 = 4 << 20;

/// The fingerprint of each file under `root` that has tests, and that git does not ignore.
pub fn under(root: &Path) -> BTreeMap<String, String> {
    let is_skipped = |name: &str| [".git", "node_modules", ".venv", "__pycache__"].contains(&name);
    let walk = ignore::WalkBuilder::new(root)
        .hidden(false)
        .parents(false)
        .require_git(false)
        .filter_entry(move |entry| !is_skipped(names::file_name(entry.path())))
        .build();
    let noted = walk.flatten().filter_map(|entry| {
        let path = entry.path().strip_prefix(root).ok()?;
        Some((path.to_str()?.to_owned(), fingerprint(root, path)?))
    });
    noted.collect()
}

/// Stands for the tests in a file, if it has any. Some files hold other things too.
pub fn fingerprint(root: &Path, path: &Path) -> Option<String> {
    let name = names::file_name(path);
    let part: fn(&str) -> Option<&str> = match name {
        _ if names::is_copy(path) => return None,
        _ if names::is_test(path) => |text| Some(text),
        _ if name.ends_with(".rs") => rust_tests,
        "pyproject.toml" | "setup.cfg" => pytest_settings,
        _ => return None,
    };
    let found = root.join(path).symlink_metadata().ok().filter(|found| found.is_file())?;
    if found.len() > LARGEST_READ {
        return names::is_test(path).then(|| found.len().to_string());
    }
    let bytes = fs::read(root.join(path)).ok()?;
    Some(format!("{:.16}", hash(part(&String::from_utf8_lossy(&bytes))?.as_bytes())))
}

/// From the first test on, since they come last.
fn rust_tests(text: &str) -> Option<&str> {
    let start = ["#[test]", "::test]"].iter().filter_map(|mark| text.find(mark)).min()?;
    Some(&text[start..])
}

fn pytest_settings(text: &str) -> Option<&str> {
    let section = &text[text.find("[tool.pytest").or_else(|| text.find("[tool:pytest"))?..];
    section.split("\n[").next().map(str::trim_end)
}
