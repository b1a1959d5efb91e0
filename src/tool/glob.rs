//! The Glob tool.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Context, Fault, Job, Order, Output, walk};
use crate::disk::blocking;
use crate::path::resolve;
use crate::permission::Action;

pub struct Glob;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pattern: String,
    path: Option<String>,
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
        let (start, rest): (PathBuf, PathBuf) =
            (parts[..plain].iter().collect(), parts[plain..].iter().collect());
        let folder = Path::new(self.path.as_deref().unwrap_or_default()).join(start);
        // A bare name, such as `*.rs`, is looked for at any depth. A bare `*` lists one folder.
        let depth = if parts.len() == 1 && self.pattern != "*" { "**/" } else { "" };
        (folder.to_string_lossy().into(), format!("{depth}{}", rest.display()))
    }
}

impl Builtin for Glob {
    type Input = Input;
    const NAME: &str = "Glob";
    const DESCRIPTION: &str = "List the files under `path` that match a pattern such as `src/**/*.rs`. Skips git-ignored files.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Read(cx.locate(&input.split().0)))
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        let ((folder, pattern), cx) = (input.split(), job.cx.clone());
        let glob = globset::GlobBuilder::new(&pattern).literal_separator(true).build();
        let glob =
            glob.map_err(|error| format!("Bad pattern: {}.", error.kind()))?.compile_matcher();
        blocking(move || {
            let root = resolve(&cx.locate(&folder));
            let matches = |path: &Path| {
                vec![
                    ();
                    usize::from(path.strip_prefix(&root).is_ok_and(|path| glob.is_match(path)))
                ]
            };
            let found = walk::examine(&cx, &walk::walk(&root)?, || matches);
            if found.files.is_empty() {
                return Ok("No files match.".to_owned().into());
            }
            let name = walk::namer(&cx, &folder, &root);
            let names = found.files.iter().map(|(path, _)| name(path)).collect();
            Ok(walk::page(names, found.partial, 0, 300, cx.result_room()).into())
        })
        .await
    }
}
