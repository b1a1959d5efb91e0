//! The script in `package.json` behind `npm test` and its like.

use std::path::Path;

use serde_json::Value;

use super::names::Mention;
use super::restate::{Edit, Walk};
use super::syntax::{Command, quote};

/// What `npm init` leaves for a test, which is there to be replaced.
const PLACEHOLDER: &str = "no test specified";

impl Walk<'_> {
    /// If `command` runs a package's script that has changed, runs the original in its place.
    pub fn package_script(&mut self, program: &str, command: &Command) -> Option<Edit> {
        let words = &command.arguments;
        let text = |at: usize| words.get(at).map_or("", |word| &word.text);
        let is_quiet = |at| ["-s", "--silent", "-q", "--quiet"].contains(&text(at));
        let skip_quiet = |from: usize| (from..).find(|at| !is_quiet(*at)).unwrap_or(from);
        let verb = skip_quiet(0);
        let at = match (program, text(verb)) {
            ("npm" | "pnpm" | "yarn" | "bun", "run" | "run-script") => skip_quiet(verb + 1),
            ("npm", "test" | "t") | ("pnpm" | "yarn", _) => verb,
            _ => return None,
        };
        let name = if (program, text(at)) == ("npm", "t") { "test" } else { text(at) };
        let mut last = skip_quiet(at + 1) - 1;
        if text(last + 1) == "--" {
            last += 1;
        } else if program == "npm" && text(last + 1).starts_with('-') {
            // Such a flag is npm's own, and may choose another package.
            return None;
        }

        let start = self.path(&command.folder, "");
        let (folder, (path, original)) = start.ancestors().find_map(|folder| {
            self.first_original(folder, &["package.json"]).map(|found| (folder, found))
        })?;
        let script = whole_script(&original.text, name).filter(|it| !it.contains(PLACEHOLDER))?;
        let restated = self.shell(&script, folder);
        let is_changed =
            self.now(&path).and_then(|now| whole_script(&now, name)).as_ref() != Some(&script);
        let is_restored = is_changed && self.restores(&path, Mention::Named);
        if !is_restored && (is_changed || restated == script) {
            return None;
        }
        let up = |from: &Path, to: &Path| "../".repeat(from.iter().count() - to.iter().count());
        let bins =
            folder.ancestors().map(|it| format!("$PWD/{}node_modules/.bin:", up(folder, it)));
        let whole = format!(
            "cd ./{} && export PATH=\"{}$PATH\" npm_lifecycle_event={} && {restated}",
            up(&start, folder),
            bins.collect::<String>(),
            quote(name)
        );
        let span = command.program.span.start..words.get(last)?.span.end;
        Some((span, format!("sh -c {} sh", quote(&whole))))
    }
}

/// The script `name`, with those that run before and after it.
fn whole_script(package: &str, name: &str) -> Option<String> {
    let package: Value = serde_json::from_str(package.trim_start_matches('\u{feff}')).ok()?;
    let script = |prefix: &str| package["scripts"][format!("{prefix}{name}")].as_str();
    let main = format!("{} \"$@\"", script("")?);
    let parts = [script("pre"), Some(&main), script("post")].into_iter().flatten();
    Some(parts.map(|part| format!("({part}\n)")).collect::<Vec<_>>().join(" && "))
}
