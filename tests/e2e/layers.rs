//! Imports go down the list of layers in `docs/architecture.md`, and never up.

use std::path::Path;

/// From the top. A module may use those on later lines, and none on its own.
const LAYERS: [&str; 12] = [
    "runtime",
    "agent",
    "tool",
    "model definition journal mcp",
    "sandbox worktree store",
    "config",
    "permission",
    "receipt event",
    "process options",
    "message",
    "disk error http mode path secrets",
    "text",
];

/// In the program, so the compiler already keeps them to what the library exports.
const FRONT_ENDS: [&str; 6] = ["main", "cli", "chat", "serve", "view", "lib"];

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|line| line.split(' ').any(|name| name == module));
    found.unwrap_or_else(|| panic!("`{module}` is in no layer"))
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = 0;
    for file in ignore::Walk::new(&source)
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|it| it == "rs"))
    {
        let top = file.path().strip_prefix(&source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if FRONT_ENDS.contains(&module) {
            continue;
        }
        let text = std::fs::read_to_string(file.path()).unwrap();
        for rest in
            text.split("crate::").skip(1).filter(|rest| rest.starts_with(char::is_lowercase))
        {
            let used = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            // An event holds a receipt, and a receipt is folded from events.
            let is_pair = [module, used].map(layer) == [layer("event"); 2];
            assert!(
                used == module || is_pair || layer(used) > layer(module),
                "{} uses {used}",
                file.path().display()
            );
            imports += 1;
        }
    }
    assert!(imports > 100);
}
