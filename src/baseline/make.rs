//! The Makefile behind `make`. It says both how to build and how to judge, so the original is used
//! only if one of its rules has changed by more than a list of sources.

use std::collections::BTreeMap;
use std::path::Path;

use super::Script;
use super::names::Mention;
use super::restate::{Edit, Walk};
use super::syntax::{Command, Word, quote};

/// In the order in which make looks for them.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const SOURCES: [&str; 8] = ["c", "cc", "cpp", "cxx", "h", "hpp", "o", "a"];

impl Walk<'_> {
    pub fn make(&mut self, command: &Command) -> Option<Edit> {
        let value_of = |flag: &str| -> Option<&Word> {
            command.arguments.iter().skip_while(|word| word.text != flag).nth(1)
        };
        let folder = command.folder.join(value_of("-C").map_or("", |word| &word.text));
        let named = value_of("-f");
        let files = named.map_or(MAKEFILES.to_vec(), |word| vec![&word.text]);
        let (path, original) = self.first_original(&folder, &files)?;
        let now = files.iter().find_map(|name| self.now(&self.path(&folder, name)));

        // The scripts that the original's recipes name must be noted in any case.
        let restated = self.recipes(&original.text, &folder);
        let text = match now {
            Some(now)
                if keeps_rules(&original.text, &now) || !self.restores(&path, Mention::Named) =>
            {
                Some(self.recipes(&now, &folder)).filter(|restated| *restated != now)?
            }
            Some(_) => restated,
            None => self.restores(&path, Mention::Named).then_some(restated)?,
        };
        let name = self.copy(&path, Script { text, ..original });
        let end = command.program.span.end;
        Some(match named {
            Some(word) => (
                word.span.clone(),
                quote(&Path::new(&word.text).with_file_name(name).to_string_lossy()),
            ),
            None => (end..end, format!(" -f {}", quote(&name))),
        })
    }

    fn recipes(&mut self, makefile: &str, folder: &Path) -> String {
        let restate = |line: &str| {
            if !line.starts_with('\t') {
                return line.to_owned();
            }
            let recipe = line.trim_start_matches(['\t', ' ', '@', '-', '+']);
            format!("{}{}", &line[..line.len() - recipe.len()], self.shell(recipe, folder))
        };
        makefile.split_inclusive('\n').map(restate).collect()
    }
}

fn keeps_rules(original: &str, now: &str) -> bool {
    let original = rules(original);
    let now = rules(now);
    original.iter().all(|(target, rule)| now.get(target) == Some(rule))
}

/// The words of each target's prerequisites and recipe, less the names of sources. The first
/// target, which a bare `make` builds, is under the empty name.
fn rules(makefile: &str) -> BTreeMap<&str, Vec<&str>> {
    let is_source =
        |word: &str| word.rsplit_once('.').is_some_and(|(_, end)| SOURCES.contains(&end));
    let mut rules: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut target = None;
    let mut is_continued = false;
    for line in makefile.lines() {
        let mut rest = line;
        let is_new = !is_continued && !line.starts_with('\t');
        is_continued = line.ends_with('\\');
        if is_new {
            let line = line.split('#').next().unwrap_or_default().trim();
            if line.is_empty() {
                continue;
            }
            target = None;
            if let Some((name, after)) = line.split_once(':')
                && !(name.starts_with('.') || name.contains('=') || after.starts_with('='))
                && !is_source(name.trim())
            {
                target = Some(name.trim());
                rest = after;
                rules.entry("").or_insert_with(|| vec![name.trim()]);
            }
        }
        if let Some(target) = target {
            let words = rest.split_whitespace().filter(|word| *word != "\\" && !is_source(word));
            rules.entry(target).or_default().extend(words);
        }
    }
    rules
}
