//! Walking the files under a path as the agent's shell sees them, for Glob and Grep.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::Fault;
use crate::sandbox::Sandbox;
use crate::session::Context;
use crate::util::path::resolve;

/// A walk stops once it has found this much; nobody reads so far.
const MOST_LINES: usize = 20_000;
/// How many files a sample of the ignored ones takes in, and how large each may be.
const SAMPLED_FILES: usize = 5000;
const LARGEST_SAMPLED: u64 = 1 << 20;
/// How many paths a note names.
const MOST_NAMES: usize = 5;

/// What to look for.
pub trait Query: Sync {
    /// Whether it looks at a file's content, or only at its name.
    const READS: bool;
    /// Whether the file at this path is worth a look.
    fn wants(&self, path: &Path) -> bool;
    /// Gives what follows a file's name on each of its lines of output. Each thread makes its own.
    fn examiner(&self) -> impl FnMut(&Path) -> io::Result<Vec<String>> + Send;
}

/// The place to search, which the model named `asked`.
pub struct Walk<'a> {
    cx: &'a Context,
    asked: PathBuf,
    pub root: PathBuf,
    /// The folders on the disk that make it up, each with the path at which it is seen.
    sources: Vec<(PathBuf, PathBuf)>,
    /// Set if some of those are layers.
    sandbox: Option<Arc<Sandbox>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ignored {
    Skip,
    Include,
    /// Include them, but give up early.
    Sample,
}

#[derive(Default)]
struct Tally {
    files: Vec<(PathBuf, Vec<String>)>,
    lines: usize,
    unreadable: Vec<(PathBuf, String)>,
    /// Links that lead out of the root, which no rule has judged.
    links: Vec<PathBuf>,
    sampled: usize,
    denied: usize,
    is_partial: bool,
}

/// What a search found.
pub struct Found {
    lines: Vec<String>,
    is_partial: bool,
    /// What was left out.
    notes: Vec<String>,
}

impl<'a> Walk<'a> {
    pub fn new(cx: &'a Context, asked: &str) -> Result<Self, Fault> {
        let on_disk = resolve(&cx.locate(asked));
        let asked = cx.absolute(asked);
        if !on_disk.exists() {
            return Err(format!("There is no file or folder {}.", asked.display()).into());
        }
        let root = resolve(&asked);
        let sandbox = cx.layered_sandbox();
        let mut sources: Vec<_> = sandbox.iter().flat_map(|it| it.layers_under(&root)).collect();
        if sources.is_empty() || !on_disk.is_dir() {
            let sources = vec![(on_disk.clone(), on_disk.clone())];
            return Ok(Self { cx, asked, root: on_disk, sources, sandbox: None });
        }
        if root.is_dir() {
            sources.push((root.clone(), root.clone()));
        }
        Ok(Self { cx, asked, root, sources, sandbox })
    }

    pub fn search(&self, query: &impl Query, with_ignored: bool) -> Found {
        let tally = self.tally(query, if with_ignored { Ignored::Include } else { Ignored::Skip });
        let mut notes = Vec::new();
        let unreadable = tally.unreadable.iter();
        let unreadable = unreadable.map(|(path, why)| format!("{} ({why})", self.name(path)));
        notes.extend(listed("Not searched", unreadable.collect()));
        if tally.files.is_empty() {
            let links = tally.links.iter().map(|path| self.name(path)).collect();
            notes.extend(listed("Links not followed; give one as `path`", links));
            if !with_ignored {
                notes.extend(self.notes_on_skipped(query));
            }
        }
        let lines = tally.files.iter().flat_map(|(path, lines)| {
            let name = self.name(path);
            lines.iter().map(move |line| format!("{name}{line}"))
        });
        Found { lines: lines.collect(), is_partial: tally.is_partial, notes }
    }

    /// Notes on what ignore files and deny rules kept from a search that found nothing.
    fn notes_on_skipped(&self, query: &impl Query) -> Vec<String> {
        let tally = self.tally(query, Ignored::Sample);
        let names = tally.files.iter().map(|(path, _)| self.name(path)).collect();
        let mut notes = Vec::new();
        notes.extend(listed("Git-ignored files match, which `ignored: true` includes", names));
        if notes.is_empty() && tally.is_partial {
            notes.push("[Git-ignored files were skipped; `ignored: true` includes them.]".into());
        }
        if tally.denied > 0 {
            notes.push("[Files that you may not read were skipped.]".into());
        }
        notes
    }

    fn tally<Q: Query>(&self, query: &Q, ignored: Ignored) -> Tally {
        let scope = self.cx.scope();
        let rules = self.cx.hiding_rules();
        let secrets = self.cx.real_secret_paths();
        let is_denied = |path: &Path| {
            rules.hides(path, &scope) || secrets.iter().any(|secret| path.starts_with(secret))
        };
        let tally = Mutex::new(Tally::default());
        let visitor = Visitor { walk: self, query, ignored, is_denied: &is_denied, tally: &tally };
        for (source, shown) in &self.sources {
            let Some(walker) = self.walker(source, shown, ignored) else { continue };
            walker.build_parallel().run(|| {
                let mut examine = query.examiner();
                let visitor = &visitor;
                Box::new(move |entry| {
                    match entry {
                        Ok(entry) => {
                            let path = seen_at(entry.path(), source, shown);
                            visitor.visit(&entry, path, &mut examine);
                        }
                        Err(error) => visitor.miss(&error, source, shown),
                    }
                    if visitor.is_done() { WalkState::Quit } else { WalkState::Continue }
                })
            });
        }
        let mut tally = tally.into_inner();
        tally.files.sort();
        tally.files.dedup();
        tally
    }

    /// A walker of `source` that enters hidden folders other than `.git`, unless all is ignored.
    fn walker(&self, source: &Path, shown: &Path, ignored: Ignored) -> Option<WalkBuilder> {
        let is_gits = |entry: &DirEntry| entry.file_name() == ".git";
        let mut walker = WalkBuilder::new(source);
        walker.standard_filters(false).filter_entry(move |entry| !is_gits(entry));
        if ignored != Ignored::Skip || !self.root.is_dir() {
            return Some(walker);
        }
        let mut of_root = WalkBuilder::new(&self.root);
        // In a repository, an ignore file above it, as in a home kept in git, has no say.
        let in_repository = self.root.ancestors().any(|folder| folder.join(".git").exists());
        of_root.hidden(false).require_git(in_repository).filter_entry(move |entry| !is_gits(entry));
        if source == self.root {
            return Some(of_root);
        }
        let rules = Mutex::new(of_root.build_matchers().pop()?);
        let inside = shown.strip_prefix(&self.root).ok()?.to_owned();
        if rules.lock().matched(&inside, true).is_ignore() {
            return None;
        }
        let source = source.to_owned();
        walker.filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let path = seen_at(entry.path(), &source, &inside);
            !is_gits(entry) && !rules.lock().matched(path, is_folder).is_ignore()
        });
        Some(walker)
    }

    /// A path under the root, as the model would write it.
    fn name(&self, path: &Path) -> String {
        let path = seen_at(path, &self.root, &self.asked);
        path.strip_prefix(self.cx.cwd()).unwrap_or(&path).display().to_string()
    }
}

/// Where `path`, which is in `source`, is seen if `source` is seen at `shown`.
fn seen_at(path: &Path, source: &Path, shown: &Path) -> PathBuf {
    shown.join(path.strip_prefix(source).unwrap_or(path)).components().collect()
}

fn listed(heading: &str, mut names: Vec<String>) -> Option<String> {
    names.sort();
    let more = names.len().saturating_sub(MOST_NAMES);
    names.truncate(MOST_NAMES);
    if more > 0 {
        names.push(format!("and {more} more"));
    }
    (!names.is_empty()).then(|| format!("[{heading}: {}]", names.join(", ")))
}

/// One pass over the files.
struct Visitor<'a, Q> {
    walk: &'a Walk<'a>,
    query: &'a Q,
    ignored: Ignored,
    is_denied: &'a (dyn Fn(&Path) -> bool + Sync),
    tally: &'a Mutex<Tally>,
}

impl<Q: Query> Visitor<'_, Q> {
    fn visit(
        &self,
        entry: &DirEntry,
        path: PathBuf,
        examine: &mut impl FnMut(&Path) -> io::Result<Vec<String>>,
    ) {
        let Some(kind) = entry.file_type() else { return };
        if self.ignored == Ignored::Sample {
            self.tally.lock().sampled += 1;
        }
        if kind.is_symlink() && (Q::READS || !entry.path().is_file()) {
            return self.pass_link(entry.path(), path);
        }
        if !(kind.is_file() || kind.is_symlink()) || !self.query.wants(&path) {
            return;
        }
        if self.ignored == Ignored::Sample {
            if (self.is_denied)(&path) {
                self.tally.lock().denied += 1;
                return;
            }
            if Q::READS && entry.metadata().is_ok_and(|about| about.len() > LARGEST_SAMPLED) {
                self.tally.lock().is_partial = true;
                return;
            }
        }
        let lines = examine(entry.path());
        if lines.as_ref().is_ok_and(Vec::is_empty) || (self.is_denied)(&path) {
            return;
        }
        // A layer may have replaced or deleted it.
        let is_current = |sandbox: &Arc<Sandbox>| sandbox.view(&path) == entry.path();
        if !kind.is_symlink() && !self.walk.sandbox.as_ref().is_none_or(is_current) {
            return;
        }
        let mut tally = self.tally.lock();
        match lines {
            Ok(lines) => {
                tally.lines += lines.len();
                tally.files.push((path, lines));
            }
            Err(error) => tally.unreadable.push((path, error.to_string())),
        }
    }

    /// What a link leads to inside the root is searched under its own name.
    fn pass_link(&self, link: &Path, path: PathBuf) {
        let Ok(target) = link.canonicalize() else { return };
        let is_wanted = target.is_dir() || self.query.wants(&path);
        if is_wanted && !target.starts_with(&self.walk.root) && !(self.is_denied)(&path) {
            self.tally.lock().links.push(path);
        }
    }

    /// Notes a folder that could not be listed.
    fn miss(&self, error: &ignore::Error, source: &Path, shown: &Path) {
        match (error, error.io_error()) {
            (ignore::Error::WithDepth { err, .. }, _) => self.miss(err, source, shown),
            (ignore::Error::WithPath { path, .. }, Some(why)) => {
                let path = seen_at(path, source, shown);
                if !(self.is_denied)(&path) {
                    self.tally.lock().unreadable.push((path, why.kind().to_string()));
                }
            }
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        let mut tally = self.tally.lock();
        let has_enough = tally.lines >= MOST_LINES || tally.sampled >= SAMPLED_FILES;
        tally.is_partial |= has_enough;
        has_enough || self.walk.cx.ended.is_cancelled()
    }
}

impl Found {
    /// `limit` of the lines from `offset` on, within `room` bytes, and notes of what is left out.
    pub fn page(self, if_none: &str, offset: usize, limit: usize, room: usize) -> String {
        let total = self.lines.len();
        let mut size = 0;
        let fits = |line: &String| {
            size += line.len() + 1;
            size <= room
        };
        let mut shown: Vec<String> =
            self.lines.into_iter().skip(offset).take(limit).take_while(fits).collect();
        if total == 0 {
            shown.push(if_none.to_owned());
        } else if self.is_partial || shown.len() < total {
            let count = shown.len();
            let more = if self.is_partial { " or more" } else { "" };
            shown.push(format!(
                "[{count} of {total}{more} shown. Narrow the search to see others.]"
            ));
        }
        shown.extend(self.notes);
        shown.join("\n")
    }
}
