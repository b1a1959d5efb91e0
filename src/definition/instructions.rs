//! Instruction files: `AGENTS.md`, `CLAUDE.md`, their imports, and rules folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::config::Places;
use crate::definition::format::files::{Lister, expand_home, is_within, link_out};
use crate::definition::format::markdown::{self, Part};
use crate::definition::format::{agents_md, frontmatter, text};

const NAMES: [&str; 5] =
    ["AGENTS.md", ".claude/AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_HOPS: usize = 4;
const MAX_TOTAL_BYTES: usize = 400_000;

/// What the user and the project tell every agent.
#[derive(Clone, Debug)]
pub struct Instructions {
    /// Every file from the user's down to the working folder's, each headed by its path.
    pub text: String,
    /// Files that were left out, and why.
    pub warnings: Vec<String>,
    places: Places,
    trusted: bool,
    seen: HashSet<PathBuf>,
    waiting: Vec<PathRule>,
    excluded: Vec<GlobMatcher>,
}

/// A rules file that applies once a file that it names is read.
#[derive(Clone, Debug)]
struct PathRule {
    file: PathBuf,
    text: String,
    base: PathBuf,
    globs: Vec<GlobMatcher>,
    fence: Option<PathBuf>,
}

impl Instructions {
    /// Reads the files. An untrusted project's cannot import or link to anything outside it.
    pub fn load(places: &Places, trusted: bool) -> Self {
        Self::load_without(places, trusted, &[])
    }

    /// The same, less the files that match one of the `excluded` globs. The administrator's stay.
    pub fn load_without(places: &Places, trusted: bool, excluded: &[String]) -> Self {
        let mut reader = Reader::new(places, trusted, HashSet::new());
        let managed = &places.managed;
        reader.file(&managed.folder.join("CLAUDE.md"), None, 0);
        if let Some(text) = managed.settings["claudeMd"].as_str() {
            reader.add(&managed.folder.join("managed-settings.json"), text, None, 0);
        }
        for glob in excluded {
            match GlobBuilder::new(glob).literal_separator(true).build() {
                Ok(glob) => reader.excluded.push(glob.compile_matcher()),
                Err(why) => reader.warnings.push(format!("claudeMdExcludes: {why}")),
            }
        }
        reader.file(&places.config.join("AGENTS.md"), None, 0);
        reader.file(&places.home.join(".claude/CLAUDE.md"), None, 0);
        reader.rules(&places.home.join(".claude/rules"), &places.root, None);
        let folders: Vec<_> = places.cwd.ancestors().collect();
        folders.into_iter().rev().for_each(|folder| reader.folder(folder));
        let Reader { files, warnings, seen, waiting, excluded, .. } = reader;
        let headed =
            files.iter().map(|(path, text)| format!("Contents of {}:\n\n{text}", path.display()));
        let text = headed.collect::<Vec<_>>().join("\n\n");
        Self { text, warnings, places: places.clone(), trusted, seen, waiting, excluded }
    }

    /// The further instructions that apply once `path` is read: those of the folders between the
    /// project's root and it, and rules whose `paths` match it.
    pub fn for_file(&self, path: &Path) -> Vec<(PathBuf, String)> {
        let Places { cwd, root, .. } = &self.places;
        let Ok(path) = cwd.join(path).canonicalize() else { return Vec::new() };
        let mut reader = Reader::new(&self.places, self.trusted, self.seen.clone());
        reader.excluded.clone_from(&self.excluded);
        let is_new = |folder: &&Path| folder.starts_with(root) && !cwd.starts_with(folder);
        let folders: Vec<_> = path.ancestors().skip(1).take_while(is_new).collect();
        folders.into_iter().rev().for_each(|folder| reader.folder(folder));
        let nested = std::mem::take(&mut reader.waiting);
        for rule in self.waiting.iter().chain(&nested) {
            let relative = path.strip_prefix(&rule.base);
            if relative.is_ok_and(|relative| rule.globs.iter().any(|glob| glob.is_match(relative)))
            {
                reader.add(&rule.file, &rule.text, rule.fence.as_deref(), 0);
            }
        }
        reader.files
    }
}

struct Reader<'a> {
    places: &'a Places,
    trusted: bool,
    seen: HashSet<PathBuf>,
    files: Vec<(PathBuf, String)>,
    waiting: Vec<PathRule>,
    excluded: Vec<GlobMatcher>,
    warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    fn new(places: &'a Places, trusted: bool, seen: HashSet<PathBuf>) -> Self {
        Self {
            places,
            trusted,
            seen,
            files: Vec::new(),
            waiting: Vec::new(),
            excluded: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn folder(&mut self, folder: &Path) {
        let root = self.places.root.as_path();
        let fence = (!self.trusted).then(|| if folder.starts_with(root) { root } else { folder });
        NAMES.iter().for_each(|name| self.file(&folder.join(name), fence, 0));
        self.rules(&folder.join(".claude/rules"), folder, fence);
    }

    fn file(&mut self, path: &Path, fence: Option<&Path>, hops: usize) {
        let Some((real, text)) = self.read(path, fence) else { return };
        let defines_agents = [path, &real].iter().any(|path| path.ends_with(agents_md::FILE_NAME))
            && path.starts_with(&self.places.root);
        self.add(
            path,
            &if defines_agents { agents_md::instructions(&text) } else { text },
            fence,
            hops,
        );
    }

    /// The real path and text of a file that exists, may be read and has not been yet.
    fn read(&mut self, path: &Path, fence: Option<&Path>) -> Option<(PathBuf, String)> {
        if !path.is_file() {
            return None;
        }
        let real = path.canonicalize().ok()?;
        let is_excluded = |glob: &GlobMatcher| glob.is_match(path) || glob.is_match(&real);
        if self.seen.contains(&real) || self.excluded.iter().any(is_excluded) {
            return None;
        }
        if fence.is_some_and(|root| !is_within(&real, root)) {
            self.warnings.push(link_out(path).to_string());
            return None;
        }
        self.seen.insert(real.clone());
        let text = text::read(path).map_err(|why| self.warn(path, &why.to_string()));
        Some((real, text.ok()?))
    }

    fn add(&mut self, path: &Path, text: &str, fence: Option<&Path>, hops: usize) {
        let lines: Vec<_> =
            markdown::lines(text).filter(|(part, _)| *part != Part::Comment).collect();
        let text =
            lines.iter().map(|(_, line)| *line).collect::<Vec<_>>().join("\n").trim().to_owned();
        if self.files.iter().map(|(_, text)| text.len()).sum::<usize>() + text.len()
            > MAX_TOTAL_BYTES
        {
            return self.warn(
                path,
                "left out: with it the instruction files are over 400 KB; shorten them",
            );
        }
        // Many projects keep CLAUDE.md as a copy of AGENTS.md.
        let is_copy =
            |(other, same): &(PathBuf, String)| *same == text && other.parent() == path.parent();
        if !text.is_empty() && !self.files.iter().any(is_copy) {
            self.files.push((path.to_owned(), text));
        }
        let prose = lines.iter().filter(|(part, _)| *part == Part::Prose);
        for written in prose.flat_map(|(_, line)| imports(line)) {
            let import = path.with_file_name("").join(expand_home(Path::new(written), self.places));
            if hops < MAX_HOPS {
                self.file(&import, fence, hops + 1);
            } else if import.is_file()
                && import.canonicalize().is_ok_and(|real| !self.seen.contains(&real))
            {
                self.warn(
                    path,
                    &format!("`@{written}` is left out: imports go {MAX_HOPS} deep at most"),
                );
            }
        }
    }

    fn rules(&mut self, folder: &Path, base: &Path, fence: Option<&Path>) {
        if folder.canonicalize().map_or(true, |real| !self.seen.insert(real)) {
            return;
        }
        let mut files = Lister::default();
        for file in files.under(folder, &["md"], fence) {
            let Some((_, text)) = self.read(&file, fence) else { continue };
            let Ok(Some(document)) = frontmatter::parse(&text, |key| key == "paths") else {
                self.add(&file, &text, fence, 0);
                continue;
            };
            let paths = document.fields.iter().filter(|field| field.key == "paths");
            let patterns: Vec<_> =
                paths.flat_map(|field| frontmatter::list_of(&field.value)).collect();
            match patterns.iter().map(|pattern| glob(pattern)).collect::<Result<Vec<_>, _>>() {
                Ok(globs) if !globs.is_empty() => {
                    let base = base.to_owned();
                    let fence = fence.map(Path::to_owned);
                    self.waiting.push(PathRule { file, text: document.body, base, globs, fence });
                    continue;
                }
                Ok(_) => {}
                Err(error) => {
                    self.warn(&file, &format!("it applies to every file, because of {error}"))
                }
            }
            self.add(&file, &document.body, fence, 0);
        }
        let links = files.links_out.iter().map(|link| link_out(link));
        self.warnings.extend(links.chain(files.problems).map(|problem| problem.to_string()));
    }

    fn warn(&mut self, path: &Path, message: &str) {
        self.warnings.push(text::one_line(&format!("{}: {message}", path.display())));
    }
}

/// As in `.gitignore`, a pattern with no slash matches at any depth, and a folder covers its files.
fn glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let pattern = pattern.trim_end_matches('/');
    let depth = if pattern.contains('/') { "" } else { "**/" };
    let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
    let below = if pattern.ends_with("**") { "" } else { "{,/**}" };
    let glob = GlobBuilder::new(&format!("{depth}{pattern}{below}"))
        .literal_separator(true)
        .empty_alternates(true)
        .build()?;
    Ok(glob.compile_matcher())
}

/// The `@path` words of a line, outside code spans.
fn imports(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
    paths
        .map(|path| path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']))
        .filter(|path| !path.is_empty())
}
