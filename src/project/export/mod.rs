//! A stored conversation as one file to read or send: a page, Markdown or JSON.

mod markdown;
mod page;
mod record;

use futures::StreamExt;

use super::Project;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::Event;
use record::{Record, Recorder};

/// How many branches git is asked about at once.
const DIFFS_AT_ONCE: usize = 8;

/// The form of an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum ExportFormat {
    /// One page that loads nothing: the answer, a timeline, and all that each agent did
    #[default]
    Html,
    /// The prompts and answers, and each subagent's report and receipt
    Md,
    /// All that the page has
    Json,
}

impl ExportFormat {
    /// The format that a file's name asks for.
    pub fn of_file(path: &std::path::Path) -> Self {
        match path.extension().and_then(|it| it.to_str()) {
            Some("md" | "markdown" | "txt") => Self::Md,
            Some("json") => Self::Json,
            _ => Self::Html,
        }
    }
}

impl Project {
    /// The conversation whose id is, or starts with, `id`. Secrets are masked.
    pub async fn export(&self, id: &str, format: ExportFormat) -> Result<String, Error> {
        let secrets = self.secrets();
        let secrets = secrets.with_settings(&self.places.home, &self.places.root);
        let text = match format {
            ExportFormat::Md => {
                let archive = self.archive()?;
                let mut events: Vec<Event> = Vec::new();
                archive
                    .database
                    .scan(&archive.find(id)?.id, &Selection::All, |it| events.push(it))?;
                markdown::transcript(&events)
            }
            ExportFormat::Json => format!("{:#}\n", serde_json::json!(self.record(id).await?)),
            ExportFormat::Html => return Ok(page::render(self.record(id).await?, &secrets)),
        };
        Ok(secrets.mask(&text).into_owned())
    }

    async fn record(&self, id: &str) -> Result<Record, Error> {
        let mut record = {
            let archive = self.archive()?;
            let info = archive.find(id)?;
            let mut recorder = Recorder::default();
            archive.database.scan_timed(&info.id, |event, at| recorder.apply(&event, at))?;
            recorder.finish(info)
        };
        if std::path::Path::new(&record.info.folder).starts_with(&self.places.root) {
            self.add_branch_diffs(&mut record).await;
        }
        Ok(record)
    }

    /// A branch that is still there also has what commands changed.
    async fn add_branch_diffs(&self, record: &mut Record) {
        let worktrees = &self.worktrees();
        let add = async |agent: &mut record::Agent| {
            if let Some(worktree) = &agent.receipt.worktree
                && let Ok(diff) = worktrees.diff(&worktree.branch).await
            {
                agent.diff = diff;
            }
        };
        futures::stream::iter(&mut record.agents).for_each_concurrent(DIFFS_AT_ONCE, add).await;
    }
}
