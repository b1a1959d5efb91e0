//! The patterns inside rules: wildcards over text, and gitignore globs over paths.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::call::{Scope, Target};
use super::error::Mistake;
use super::rule::Anchors;
use super::spelling::{plain, typed_as};
use crate::util::path::{resolve, tidy};

/// Whether a rule grants or restricts. Where there is doubt, a restriction matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Grant,
    Restrict,
}

/// Text in which `*` stands for anything, and `\*` for a star.
#[derive(Clone, Debug)]
pub struct Wildcard {
    /// The text around the stars; never empty.
    pieces: Vec<String>,
}

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        let mut pieces: Vec<String> = Vec::new();
        for piece in pattern.split('*') {
            match pieces.last_mut() {
                Some(last) if last.ends_with('\\') => {
                    last.pop();
                    last.push('*');
                    last.push_str(piece);
                }
                _ => pieces.push(piece.to_owned()),
            }
        }
        Self { pieces }
    }

    pub fn is_exact(&self) -> bool {
        self.pieces.len() == 1
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some(rest) = text.strip_prefix(&self.pieces[0]) else { return false };
        let Some((last, middle)) = self.pieces[1..].split_last() else { return rest.is_empty() };
        let rest = middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }

    /// Whether some text that starts with `start` matches.
    pub fn could_match(&self, start: &str) -> bool {
        let head = &self.pieces[0];
        head.starts_with(start) || (!self.is_exact() && start.starts_with(head))
    }
}

/// A gitignore glob below a folder. To match a folder is to match all that it holds.
#[derive(Clone, Debug)]
pub struct PathPattern {
    /// The anchor, and the names before the first wildcard.
    base: PathBuf,
    real_base: OnceLock<PathBuf>,
    /// Links in `base` are the user's own, not a project's, so a grant follows them too.
    trusts_links: bool,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
enum Segment {
    AnyDepth,
    Name(String),
    /// Compiled on first use: most rules are never tried in a run.
    Glob(Glob, OnceLock<GlobMatcher>),
}

/// The segments that may match the next name, one bit each. The bit past the last is a match.
type Positions = u64;

impl PathPattern {
    pub fn parse(text: &str, anchors: &Anchors<'_>, stance: Stance) -> Result<Self, Mistake> {
        if text.starts_with('!') {
            return Err(Mistake::NegatedPath);
        }
        let (anchor, rest) = match text {
            "~" => (anchors.home, ""),
            _ if text.starts_with("//") => (Path::new("/"), text),
            _ if text.starts_with("~/") => (anchors.home, &text[1..]),
            _ if text.starts_with('/') => (anchors.settings, text),
            _ => (anchors.cwd, text),
        };
        let stem = match stance {
            Stance::Grant => rest.trim_end_matches('/'),
            Stance::Restrict => rest.trim_end_matches("/**").trim_end_matches('/'),
        };
        let floats = !stem.contains('/') && !matches!(stem, "" | "." | "..");
        let names = rest.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut base = anchor.to_owned();
        let mut segments = Vec::new();
        for name in floats.then_some("**").into_iter().chain(names) {
            match Segment::parse(name)? {
                Segment::Name(name) if segments.is_empty() => base.push(name),
                segment => segments.push(segment),
            }
        }
        while matches!(segments.last(), Some(Segment::AnyDepth)) {
            segments.pop();
        }
        if segments.len() >= Positions::BITS as usize {
            return Err(Mistake::DeepPath);
        }
        let trusts_links = stance == Stance::Restrict || text.starts_with("//");
        Ok(Self { base: tidy(&base), real_base: OnceLock::new(), trusts_links, segments })
    }

    /// A grant must cover both a link and where it leads; a restriction, either.
    pub fn covers(&self, target: &Target, scope: &Scope, stance: Stance) -> bool {
        let real_base =
            self.trusts_links.then(|| self.real_base.get_or_init(|| resolve(&self.base)));
        let covers = |path: &Path| {
            let mut bases = [&self.base].into_iter().chain(real_base);
            bases.any(|base| self.matches_below(&scope.in_project(base), path))
        };
        match stance {
            Stance::Grant => covers(&target.named) && covers(&target.real),
            Stance::Restrict => covers(&target.named) || covers(&target.real),
        }
    }

    fn matches_below(&self, base: &Path, path: &Path) -> bool {
        let mut names = path.iter();
        if !base.iter().all(|wanted| names.next().is_some_and(|name| same_name(name, wanted))) {
            return false;
        }
        let mut positions = self.close(1);
        for name in names {
            if positions == 0 || self.is_match(positions) {
                break;
            }
            positions = self.advance(positions, name);
        }
        self.is_match(positions)
    }

    /// The outermost files and folders that exist, match, and lie in `within`, all resolved.
    pub fn existing(&self, scope: &Scope, within: &Path) -> Vec<PathBuf> {
        let base = scope.in_project(&self.base);
        let bases = scope.in_worktree(&base).into_iter().chain([base]);
        let mut pending: Vec<_> = bases.map(|base| (resolve(&base), self.close(1))).collect();
        let mut found = Vec::new();
        while let Some((path, positions)) = pending.pop() {
            if !path.starts_with(within) && !within.starts_with(&path) {
                continue;
            }
            if self.is_match(positions) {
                found.extend(path.canonicalize());
                continue;
            }
            for entry in path.read_dir().into_iter().flatten().flatten() {
                let next = self.advance(positions, &entry.file_name());
                let is_folder = || entry.file_type().is_ok_and(|kind| kind.is_dir());
                if self.is_match(next) || (next != 0 && is_folder()) {
                    pending.push((entry.path(), next));
                }
            }
        }
        found
    }

    /// A glob from `root`, in git's syntax, for at least what it matches there.
    pub fn glob_below(&self, root: &Path) -> Option<String> {
        let escaped = |name: &str| {
            let marked = name
                .chars()
                .flat_map(|c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c]));
            marked.collect::<String>()
        };
        let part = |segment: &Segment| match segment {
            Segment::AnyDepth => "**".to_owned(),
            Segment::Name(name) => escaped(name),
            Segment::Glob(glob, _) if glob.glob().contains('{') => "*".to_owned(),
            Segment::Glob(glob, _) => glob.glob().to_owned(),
        };
        let base = resolve(&self.base);
        let mut parts: Vec<String> = match self.base.strip_prefix(root).or(base.strip_prefix(root))
        {
            Ok(inside) => inside.iter().map(|name| escaped(&name.to_string_lossy())).collect(),
            Err(_) if self.matches_below(&base, root) => return Some("**".into()),
            Err(_) if root.starts_with(&base) => {
                return Some(format!("**/{}", part(self.segments.last()?)));
            }
            Err(_) => return None,
        };
        parts.extend(self.segments.iter().map(part));
        Some(if parts.is_empty() { "**".into() } else { parts.join("/") })
    }

    fn is_match(&self, positions: Positions) -> bool {
        positions >> self.segments.len() != 0
    }

    fn advance(&self, positions: Positions, name: &OsStr) -> Positions {
        let live = self.segments.iter().enumerate().filter(|(at, _)| positions >> at & 1 == 1);
        self.close(live.fold(0, |next, (at, segment)| match segment {
            Segment::AnyDepth => next | 1 << at,
            _ => next | Positions::from(segment.matches(name)) << (at + 1),
        }))
    }

    /// Adds the position after each `**`, which may stand for no name at all.
    fn close(&self, positions: Positions) -> Positions {
        self.segments.iter().enumerate().fold(positions, |positions, (at, segment)| match segment {
            Segment::AnyDepth => positions | (positions >> at & 1) << (at + 1),
            _ => positions,
        })
    }
}

/// On macOS, `.ENV` opens `.env`.
const IGNORES_CASE: bool = cfg!(target_os = "macos");

fn same_name(one: &OsStr, other: &OsStr) -> bool {
    one == other || (IGNORES_CASE && one.eq_ignore_ascii_case(other))
}

/// A glob as one of the choices between braces, where its own commas must not divide it.
fn one_choice(glob: &str) -> String {
    if glob.contains('{') { glob.to_owned() } else { glob.replace(',', "\\,") }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, Mistake> {
        if text == "**" {
            return Ok(Self::AnyDepth);
        }
        // A look-alike was most likely pasted by mistake, but some files do have one in their name.
        if text.contains(|c| typed_as(c).is_some()) {
            let either = format!("{{{},{}}}", one_choice(text), one_choice(&plain(text)));
            return Self::glob(&either);
        }
        let mut name = String::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => name.push(chars.next().unwrap_or(c)),
                '*' | '?' | '[' | '{' => return Self::glob(text),
                _ => name.push(c),
            }
        }
        Ok(Self::Name(name))
    }

    fn glob(text: &str) -> Result<Self, Mistake> {
        let glob = GlobBuilder::new(text).case_insensitive(IGNORES_CASE).build();
        Ok(Self::Glob(glob.map_err(Mistake::Glob)?, OnceLock::new()))
    }

    fn matches(&self, name: &OsStr) -> bool {
        match self {
            Self::AnyDepth => true,
            Self::Name(wanted) => same_name(name, wanted.as_ref()),
            Self::Glob(glob, matcher) => {
                matcher.get_or_init(|| glob.compile_matcher()).is_match(name)
            }
        }
    }
}
