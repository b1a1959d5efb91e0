//! Imports go down the list of layers in `docs/architecture.md`, and never up.

use std::path::Path;

/// From the top. A module may use those on later lines, and none on its own.
const LAYERS: &[&str] = &[
    // The program, which the compiler keeps to what the library exports.
    "main cli",
    "chat serve",
    "shared",
    // The library.
    "lib console",
    "map project",
    "runtime",
    "agent",
    "policy",
    "tool",
    "hooks",
    "shell",
    "session tree",
    "model definition journal mcp",
    "worktree",
    "sandbox",
    "store",
    "config",
    "permission baseline",
    "types",
    "util",
];

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|line| line.split(' ').any(|name| name == module));
    found.unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

/// The modules that `text` names as `crate::a` or in `crate::{a, b}`.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').map(str::trim).collect(),
        None => vec![rest],
    });
    let names =
        paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    names.filter(|name| name.starts_with(char::is_lowercase))
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&source).flatten().map(ignore::DirEntry::into_path);
    let mut seen = 0;
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        for used in imports(&std::fs::read_to_string(&file).unwrap()) {
            let goes_down = used == module || layer(used) > layer(module);
            assert!(goes_down, "{} uses {used}", file.display());
            seen += 1;
        }
    }
    assert!(seen > 100);
}
