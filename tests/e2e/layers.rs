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
    "eval",
    "map project simulation",
    "runtime",
    "agent",
    "policy",
    "tool",
    "hooks",
    "shell",
    "session tree",
    "workflow",
    "model definition journal mcp",
    "worktree plugin oauth",
    "sandbox",
    "store",
    "config",
    "permission baseline acceptance",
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

/// The files of `src/definition/`, from the top. Each may use only those after it.
const DEFINITION: &str = "
    catalog/mod catalog/check catalog/index catalog/listing catalog/subfolders catalog/discover
    instructions skill/mod skill/file skill/fork skill/template
    agent/resolve agent/builtin agent/reader agent/fields agent/opencode agent/tools
    agent/describe agent/definition agent/memory
    format/agents_md format/guidance format/markdown format/frontmatter format/keys
    format/tool_names format/products format/files format/problem format/text";

#[test]
fn definitions_go_from_formats_to_the_catalogue_with_no_circle() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/definition");
    let order: Vec<&str> = DEFINITION.split_whitespace().collect();
    let place = |name: &str| {
        let found = order.iter().position(|it| *it == name || *it == format!("{name}/mod"));
        found.unwrap_or_else(|| panic!("`{name}` has no place in the order"))
    };
    let path =
        regex::Regex::new(r"(?:super|crate::definition(?:::(\w+))?)::(\w+|\{[^}]*)").unwrap();
    let mut seen = 0;
    for file in ignore::Walk::new(&top).flatten().map(ignore::DirEntry::into_path) {
        let name = file.strip_prefix(&top).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        if name.starts_with("tests/") {
            continue;
        }
        let own_folder = name.split('/').next().unwrap();
        for found in path.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let folder = found.get(1).map_or(own_folder, |folder| folder.as_str());
            for item in found[2].trim_start_matches('{').split(',').map(str::trim) {
                let is_file = item.starts_with(char::is_lowercase);
                let used = if is_file { format!("{folder}/{item}") } else { folder.to_owned() };
                assert!(place(&used) > place(name), "{name} uses {used}");
                seen += 1;
            }
        }
    }
    assert!(seen > 50);
}
