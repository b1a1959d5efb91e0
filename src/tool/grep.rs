//! The Grep tool, on ripgrep's crates.

use std::io;
use std::path::Path;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Context, Fault, Job, Order, Output, walk};
use crate::disk::blocking;
use crate::path::resolve;
use crate::permission::Action;
use crate::secrets::{LONGEST_SECRET, Secrets};
use crate::text::head;

const LONGEST_LINE: usize = 300;
const MOST_LINES_A_FILE: usize = 20_000;

pub struct Grep;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    /// Only these files, such as *.ts
    glob: Option<String>,
    output_mode: Option<OutputMode>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Lines of context
    #[serde(rename = "-C", alias = "context")]
    context: Option<usize>,
    multiline: Option<bool>,
    /// Default 100
    head_limit: Option<usize>,
    // Claude Code's other arguments work, but are not worth their bytes in every request.
    #[schemars(skip)]
    offset: Option<usize>,
    #[schemars(skip)]
    #[serde(rename = "type")]
    file_type: Option<String>,
    #[schemars(skip)]
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[schemars(skip)]
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[schemars(skip)]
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
    const DESCRIPTION: &str = "Search file contents for a ripgrep regex. Gives `path:line:text` by default. Skips git-ignored files.";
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
    fn walk(
        &self,
        root: &Path,
        cwd: &Path,
    ) -> Result<(ignore::WalkBuilder, ignore::overrides::Override), String> {
        let mut walk = walk::walk(root)?;
        if let Some(name) = &self.file_type {
            walk.types(
                ignore::types::TypesBuilder::new()
                    .add_defaults()
                    .select(name)
                    .build()
                    .map_err(|error| error.to_string())?,
            );
        }
        // Applied apart from the walk, where a glob would bring ignored files back.
        let from = if self
            .glob
            .as_ref()
            .is_some_and(|glob| root.join(glob.split('/').next().unwrap_or_default()).exists())
        {
            root
        } else {
            cwd
        };
        let mut globs = ignore::overrides::OverrideBuilder::new(if root.starts_with(from) {
            from
        } else {
            root
        });
        for glob in self.glob.iter().flat_map(|globs| globs.split_whitespace()) {
            globs.add(glob).map_err(|error| error.to_string())?;
        }
        Ok((walk, globs.build().map_err(|error| error.to_string())?))
    }

    fn search(&self, cx: &Context) -> Result<String, String> {
        let (mode, multiline) =
            (self.output_mode.unwrap_or_default(), self.multiline == Some(true));
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.ignore_case == Some(true))
            .multi_line(true)
            .dot_matches_new_line(multiline)
            .line_terminator((!multiline).then_some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| format!("Bad pattern: {error}\nEscape brackets and other special characters with a backslash."))?;
        let context = |own: Option<usize>| {
            own.or(self.context).filter(|_| mode == OutputMode::Content).unwrap_or(0).min(100)
        };
        let mut searcher = SearcherBuilder::new();
        searcher
            .binary_detection(BinaryDetection::quit(0))
            .multi_line(multiline)
            .heap_limit(Some(256 << 20));
        searcher.before_context(context(self.before)).after_context(context(self.after));

        let asked = self.path.as_deref().unwrap_or_default();
        let root = resolve(&cx.locate(asked));
        let (walk, globs) = self.walk(&root, &cx.cwd())?;
        let found = walk::examine(cx, &walk, || {
            let (mut searcher, matcher, globs) = (searcher.build(), matcher.clone(), &globs);
            move |path: &Path| {
                let mut lines = Lines {
                    secrets: &cx.commons.secrets,
                    mode,
                    numbered: self.line_numbers != Some(false),
                    matches: 0,
                    found: Vec::new(),
                };
                if !globs.matched(path, false).is_ignore() {
                    // As in ripgrep, a file that cannot be read does not end the search.
                    let _ = searcher.search_path(&matcher, path, &mut lines);
                }
                lines.finish()
            }
        });
        if found.files.is_empty() {
            return Ok("No matches.".into());
        }
        let name = walk::namer(cx, asked, &root);
        let lines = found.files.iter().flat_map(|(path, lines)| {
            let name = name(path);
            lines.iter().map(move |line| format!("{name}{line}"))
        });
        let limit =
            self.head_limit.map_or(100, |limit| if limit == 0 { usize::MAX } else { limit });
        Ok(walk::page(
            lines.collect(),
            found.partial,
            self.offset.unwrap_or(0),
            limit,
            cx.result_room(),
        ))
    }
}

/// What follows a file's name on each of its lines of output.
struct Lines<'a> {
    secrets: &'a Secrets,
    mode: OutputMode,
    numbered: bool,
    matches: usize,
    found: Vec<String>,
}

impl Lines<'_> {
    fn add(&mut self, separator: char, number: u64, line: &[u8]) {
        let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_LINE + LONGEST_SECRET)]);
        let line = self.secrets.mask(line.trim_end());
        let cut = if line.len() > LONGEST_LINE { "…" } else { "" };
        let number = if self.numbered { format!("{number}{separator}") } else { String::new() };
        self.found.push(format!("{separator}{number}{}{cut}", head(&line, LONGEST_LINE)));
    }

    fn finish(self) -> Vec<String> {
        match self.mode {
            OutputMode::Count if self.matches > 0 => vec![format!(":{}", self.matches)],
            OutputMode::FilesWithMatches if self.matches > 0 => vec![String::new()],
            _ => self.found,
        }
    }
}

impl Sink for Lines<'_> {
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

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add('-', line.line_number().unwrap_or(1), line.bytes());
        Ok(true)
    }
}
