//! The Glob tool.

use std::io;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{Query, Walk};
use super::{Builtin, Fault, Job, Order, Output};
use crate::permission::Action;
use crate::session::Context;
use crate::util::disk::blocking;

pub struct Glob;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    ignored: Option<bool>,
}

impl Input {
    /// The folder that the pattern's plain start leads to, and the rest of the pattern.
    fn split(&self) -> (String, String) {
        let is_plain =
            |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{']);
        let parts: Vec<Component> = Path::new(&self.pattern).components().collect();
        let plain = parts
            .iter()
            .take(parts.len().saturating_sub(1))
            .take_while(|part| is_plain(part))
            .count();
        let start: PathBuf = parts[..plain].iter().collect();
        let rest: PathBuf = parts[plain..].iter().collect();
        let folder = Path::new(self.path.as_deref().unwrap_or_default()).join(start);
        // A bare name, such as `*.rs`, is looked for at any depth. A bare `*` lists one folder.
        let depth = if parts.len() == 1 && self.pattern != "*" { "**/" } else { "" };
        (folder.to_string_lossy().into(), format!("{depth}{}", rest.display()))
    }
}

impl Builtin for Glob {
    type Input = Input;
    const NAME: &str = "Glob";
    const DESCRIPTION: &str =
        "List files that match a pattern such as `src/**/*.rs`. Git-ignored ones need `ignored`.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Read(cx.locate(&input.split().0)))
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        let (folder, pattern) = input.split();
        let cx = job.cx.clone();
        let glob = globset::GlobBuilder::new(&pattern).literal_separator(true).build();
        let glob =
            glob.map_err(|error| format!("Bad pattern: {}.", error.kind()))?.compile_matcher();
        blocking(move || {
            let walk = Walk::new(&cx, &folder)?;
            let found = walk.search(&Names { root: &walk.root, glob }, input.ignored == Some(true));
            Ok(found.page("No files match.", 0, 300, cx.result_room()).into())
        })
        .await
    }
}

struct Names<'a> {
    root: &'a Path,
    glob: globset::GlobMatcher,
}

impl Query for Names<'_> {
    const READS: bool = false;

    fn wants(&self, path: &Path) -> bool {
        path.strip_prefix(self.root).is_ok_and(|path| self.glob.is_match(path))
    }

    fn examiner(&self) -> impl FnMut(&Path) -> io::Result<Vec<String>> + Send {
        |_| Ok(vec![String::new()])
    }
}
