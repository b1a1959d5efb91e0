//! The Grep tool, on ripgrep's crates.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::LARGEST_FILE;
use super::walk::{Query, Walk};
use super::{Builtin, Fault, Job, Order, Output};
use crate::permission::Action;
use crate::session::Context;
use crate::util::disk::blocking;
use crate::util::secrets::Secrets;
use crate::util::text::{SAMPLE, head, is_binary};

const LONGEST_LINE: usize = 300;
const MOST_LINES_A_FILE: usize = 20_000;

pub struct Grep;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    /// Such as *.ts
    glob: Option<String>,
    output_mode: Option<OutputMode>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Lines of context
    #[serde(rename = "-C")]
    around: Option<usize>,
    multiline: Option<bool>,
    ignored: Option<bool>,
    /// Default 100
    head_limit: Option<usize>,
    // Claude Code's other arguments.
    #[schemars(extend("unlisted" = true))]
    context: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    offset: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    #[serde(rename = "type")]
    file_type: Option<String>,
    #[schemars(extend("unlisted" = true))]
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[schemars(extend("unlisted" = true))]
    #[serde(rename = "-n")]
    line_numbers: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

impl Builtin for Grep {
    type Input = Input;
    const NAME: &str = "Grep";
    const DESCRIPTION: &str =
        "Search file contents for a ripgrep regex. Git-ignored files need `ignored`.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Read(cx.locate(input.path.as_deref().unwrap_or_default())))
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        let cx = job.cx.clone();
        Ok(blocking(move || input.search(&cx)).await?.into())
    }
}

impl Input {
    fn search(&self, cx: &Context) -> Result<String, Fault> {
        let matcher = self.matcher()?;
        let walk = Walk::new(cx, self.path.as_deref().unwrap_or_default())?;
        let query = Search {
            input: self,
            matcher,
            globs: self.globs(&walk.root, &cx.cwd()).map_err(|error| error.to_string())?,
            types: self.types().map_err(|error| error.to_string())?,
            secrets: &cx.services.secrets,
        };
        let limit = match self.head_limit {
            Some(0) => usize::MAX,
            limit => limit.unwrap_or(100),
        };
        let found = walk.search(&query, self.ignored == Some(true));
        Ok(found.page("No matches.", self.offset.unwrap_or(0), limit, cx.result_room()))
    }

    fn matcher(&self) -> Result<RegexMatcher, Fault> {
        let multiline = self.multiline == Some(true);
        RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .dot_matches_new_line(multiline)
            .line_terminator((!multiline).then_some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| format!("Bad pattern: {error}\nEscape brackets and other special characters with a backslash.").into())
    }

    fn searcher(&self) -> Searcher {
        let mut searcher = SearcherBuilder::new();
        searcher.multi_line(self.multiline == Some(true)).heap_limit(Some(256 << 20));
        if self.output_mode.unwrap_or_default() == OutputMode::Content {
            let context =
                |own: Option<usize>| own.or(self.around).or(self.context).unwrap_or(0).min(100);
            searcher.before_context(context(self.before)).after_context(context(self.after));
        }
        searcher.build()
    }

    fn types(&self) -> Result<Types, ignore::Error> {
        match &self.file_type {
            Some(name) => TypesBuilder::new().add_defaults().select(name).build(),
            None => Ok(Types::empty()),
        }
    }

    /// A glob may start at the root of the search or at the working folder.
    fn globs(&self, root: &Path, cwd: &Path) -> Result<Override, ignore::Error> {
        let written = self.glob.as_deref().unwrap_or_default();
        let starts_in_root = root.join(written.split('/').next().unwrap_or_default()).exists();
        let from = if starts_in_root || !root.starts_with(cwd) { root } else { cwd };
        let mut globs = OverrideBuilder::new(from);
        for glob in written.split_whitespace() {
            globs.add(glob)?;
        }
        globs.build()
    }
}

struct Search<'a> {
    input: &'a Input,
    matcher: RegexMatcher,
    globs: Override,
    types: Types,
    secrets: &'a Secrets,
}

impl Query for Search<'_> {
    const READS: bool = true;

    fn wants(&self, path: &Path) -> bool {
        !self.globs.matched(path, false).is_ignore() && !self.types.matched(path, false).is_ignore()
    }

    fn examiner(&self) -> impl FnMut(&Path) -> io::Result<Vec<String>> + Send {
        let mut searcher = self.input.searcher();
        let matcher = self.matcher.clone();
        move |path| self.examine(&mut searcher, &matcher, path)
    }
}

impl Search<'_> {
    fn examine(
        &self,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
    ) -> io::Result<Vec<String>> {
        self.secrets.learn_env_file(path);
        let mut search = |mode, at_nul| {
            let mut lines =
                Matches { query: self, mode, matches: 0, found: Vec::new(), has_nul: false };
            searcher.set_binary_detection(at_nul);
            searcher.search_path(matcher, path, &mut lines).map(|()| lines)
        };
        let mode = self.input.output_mode.unwrap_or_default();
        let lines = search(mode, BinaryDetection::quit(0))?;
        if !lines.has_nul {
            return Ok(lines.finish());
        }
        let file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(SAMPLE as u64).read_to_end(&mut start)?;
        if !is_binary(&start) {
            return Ok(search(mode, BinaryDetection::none())?.finish());
        }
        if file.metadata()?.len() > LARGEST_FILE {
            return Err(io::Error::other("binary, and over 16 MiB"));
        }
        if mode != OutputMode::Content {
            return Ok(search(mode, BinaryDetection::convert(0))?.finish());
        }
        let is_match =
            search(OutputMode::FilesWithMatches, BinaryDetection::convert(0))?.matches > 0;
        Ok(if is_match { vec![": a binary file that matches".into()] } else { Vec::new() })
    }

    /// A line, or the part of a long one where it first matches.
    fn excerpt(&self, line: &[u8]) -> String {
        let line = String::from_utf8_lossy(line);
        let line = self.secrets.mask(line.trim_end());
        if line.len() <= LONGEST_LINE {
            return line.into_owned();
        }
        let start = match self.matcher.find(line.as_bytes()) {
            Ok(Some(found)) if found.end() > LONGEST_LINE => {
                line.floor_char_boundary(found.start().saturating_sub(LONGEST_LINE / 3))
            }
            _ => 0,
        };
        let part = head(&line[start..], LONGEST_LINE);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{part}{}", mark(start > 0), mark(start + part.len() < line.len()))
    }
}

/// What follows a file's name on each of its lines of output.
struct Matches<'a> {
    query: &'a Search<'a>,
    mode: OutputMode,
    matches: usize,
    found: Vec<String>,
    has_nul: bool,
}

impl Matches<'_> {
    fn add(&mut self, separator: char, number: u64, line: &[u8]) {
        let number = match self.query.input.line_numbers {
            Some(false) => String::new(),
            _ => format!("{number}{separator}"),
        };
        self.found.push(format!("{separator}{number}{}", self.query.excerpt(line)));
    }

    fn finish(self) -> Vec<String> {
        match self.mode {
            OutputMode::Count if self.matches > 0 => vec![format!(":{}", self.matches)],
            OutputMode::FilesWithMatches if self.matches > 0 => vec![String::new()],
            _ => self.found,
        }
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        if self.mode == OutputMode::Content {
            for (number, line) in (found.line_number().unwrap_or(1)..).zip(found.lines()) {
                self.add(':', number, line);
            }
        }
        Ok(self.mode != OutputMode::FilesWithMatches && self.found.len() < MOST_LINES_A_FILE)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.has_nul = true;
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add('-', line.line_number().unwrap_or(1), line.bytes());
        Ok(true)
    }
}
