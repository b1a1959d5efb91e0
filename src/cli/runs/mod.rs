//! `deputize runs`.

mod sums;

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use deputize::event::Restart;
use deputize::project::{
    Archive, ConversationInfo, ExportFormat, Project, StoredRun, TranscriptEntry,
};
use deputize::receipt::Receipt;
use deputize::tree::Tree;
use deputize::{Error, Options};
use serde::Serialize;
use serde_json::json;

use deputize::console::exit;
use deputize::console::{self, count, moment, note, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the stored conversations, the latest first
    List(Format),
    /// Show a conversation's tree of agents, or one agent's transcript
    Show {
        /// The conversation's id, or its start
        id: String,
        /// Print the transcript of the agent with this id
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Write a conversation as one file to read or send
    Export {
        /// The conversation's id, or its start
        id: String,
        /// [default: by the name of --out, or else html]
        #[arg(long, value_name = "FORMAT")]
        format: Option<ExportFormat>,
        /// The file to write, if not stdout. At a terminal, a page goes to deputize-ID.html
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Show how often each agent ran, how often it completed and what it cost
    Stats(Format),
    /// Delete conversations. Their unmerged worktrees stay
    #[group(required = true, multiple = false)]
    Delete {
        /// The conversation's id, or its start
        id: Option<String>,
        /// Delete all that have not changed for this long, such as 30d
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
    },
}

#[derive(clap::Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    fn print(&self, value: &impl Serialize, as_text: impl FnOnce()) -> Result<(), Error> {
        if self.json {
            let text = serde_json::to_string_pretty(value);
            say(&text.map_err(|error| Error::Failed(format!("cannot write JSON: {error}")))?);
        } else {
            as_text();
        }
        Ok(())
    }
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let project = Project::open(&Options::default())?;
    let archive = project.archive()?;
    match args.command {
        Command::List(format) => list(&archive, &format),
        Command::Show { id, agent: None, format } => show(&archive, &id, &format),
        Command::Show { id, agent: Some(agent), format } => {
            let entries = archive.transcript(&id, &agent)?;
            format.print(&entries, || entries.iter().for_each(|entry| say(&told(entry))))
        }
        Command::Export { id, format, out } => {
            export(&project, &archive.find(&id)?.id, format, out).await
        }
        Command::Stats(format) => stats(&archive, &format),
        Command::Delete { id, older_than } => delete(&archive, id, older_than),
    }?;
    Ok(exit::COMPLETED)
}

async fn export(
    project: &Project,
    id: &str,
    format: Option<ExportFormat>,
    mut out: Option<PathBuf>,
) -> Result<(), Error> {
    let format = format.or(out.as_deref().map(ExportFormat::of_file)).unwrap_or_default();
    if format == ExportFormat::Html && std::io::stdout().is_terminal() {
        out.get_or_insert(format!("deputize-{id:.8}.html").into());
    }
    let text = project.export(id, format).await?;
    let Some(out) = out else {
        say(text.trim_end());
        return Ok(());
    };
    let failed = |error| Error::Failed(format!("cannot write {}: {error}", out.display()));
    std::fs::write(&out, text).map_err(failed)?;
    note(&format!("The conversation is in {}.", out.display()));
    Ok(())
}

fn list(archive: &Archive, format: &Format) -> Result<(), Error> {
    let all = sums::summaries(archive)?;
    let rows = all.iter().map(|it| {
        [
            format!("{:.8}", it.info.id),
            moment(it.info.updated_ms),
            it.status.to_string(),
            it.subagents.to_string(),
            console::cost(it.spent.cost_usd),
            it.info.folder.clone(),
            it.info.title.clone(),
        ]
    });
    format.print(&all, || {
        table(["ID", "UPDATED", "STATUS", "SUBAGENTS", "COST", "FOLDER", "PROMPT"], rows)
    })
}

fn stats(archive: &Archive, format: &Format) -> Result<(), Error> {
    let all = sums::stats(archive)?;
    let rows = all.iter().map(|it| {
        [
            it.name.clone(),
            it.runs.to_string(),
            it.completed.to_string(),
            it.median_duration_ms.map_or("-".into(), console::duration),
            console::tokens(it.spent.usage.total()),
            console::cost(it.spent.cost_usd),
        ]
    });
    format.print(&all, || table(["AGENT", "RUNS", "COMPLETED", "MEDIAN", "TOKENS", "COST"], rows))
}

fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut rows = rows.peekable();
    match rows.peek() {
        Some(_) => say(&super::table::table(titles, rows)),
        None => note("No conversation is stored."),
    }
}

fn show(archive: &Archive, id: &str, format: &Format) -> Result<(), Error> {
    let info = archive.find(id)?;
    let tree = archive.tree(&info.id)?;
    let runs = StoredRun::all_of(&tree);
    let mut whole = json!(info);
    whole["runs"] = json!(runs);
    format.print(&whole, || {
        say(&format!("{}  {}  {}", info.id, moment(info.updated_ms), info.folder));
        print_runs(&tree, &runs);
    })
}

/// Prints each run's agents, each under its parent.
fn print_runs(tree: &Tree, runs: &[StoredRun]) {
    let mut by_run = HashMap::<u32, Vec<_>>::new();
    for agent in tree.walk() {
        for (number, receipt) in agent.receipts() {
            by_run.entry(number).or_default().push((agent.depth, receipt));
        }
    }
    for run in runs {
        say(&format!("\nRun {}: {}", run.number, run.prompt.lines().next().unwrap_or_default()));
        let receipts = by_run.remove(&run.number).unwrap_or_default();
        let top = receipts.iter().map(|(depth, _)| *depth).min().unwrap_or(0);
        for (depth, receipt) in receipts {
            print_receipt(receipt, &"    ".repeat(depth - top));
        }
    }
}

fn print_receipt(receipt: &Receipt, indent: &str) {
    let Receipt { id, name, status, trigger, reason, model, .. } = receipt;
    say(&format!("{indent}{name} [{id}] {status}: {}", console::spending(receipt)));
    let why = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    let chosen = format!("{trigger}{why} (on {model})");
    let folder = receipt.worktree.as_ref().map(|it| &it.path).filter(|path| !path.is_empty());
    let is_gone = folder.is_some_and(|path| !Path::new(path).exists());
    // The footer starts with the id and the status.
    for line in chosen.lines().chain(receipt.footer().lines().skip(2)) {
        match line.split_once(": ") {
            Some(("worktree", path)) if is_gone => {
                say(&format!("{indent}  worktree: {path} (gone)"))
            }
            Some(("review" | "merge", _)) if is_gone => {}
            _ => say(&format!("{indent}  {line}")),
        }
    }
}

fn told(entry: &TranscriptEntry) -> String {
    let (title, text) = match entry {
        TranscriptEntry::System { text } => ("system".into(), text.clone()),
        TranscriptEntry::User { text } => ("user".into(), text.clone()),
        TranscriptEntry::Assistant { text, calls } => {
            let calls = calls.iter().map(|it| format!("\n{} {} ({})", it.name, it.input, it.id));
            ("assistant".into(), text.clone() + &calls.collect::<String>())
        }
        TranscriptEntry::Tool { call_id, text, is_error } => {
            (format!("{} of {call_id}", if *is_error { "error" } else { "result" }), text.clone())
        }
        TranscriptEntry::Restart { reason: Restart::Compacted } => {
            ("compacted to".into(), String::new())
        }
        TranscriptEntry::Restart { reason: Restart::Cloned } => {
            ("cloned from".into(), String::new())
        }
        _ => ("restarted with".into(), String::new()),
    };
    format!("--- {title}\n{}\n", text.trim_matches('\n'))
}

fn delete(archive: &Archive, id: Option<String>, age: Option<Duration>) -> Result<(), Error> {
    let old = age.map(|age| older_than(archive, age)).transpose()?.unwrap_or_default();
    let mut deleted = 0;
    for id in old.into_iter().map(|info| info.id).chain(id) {
        match archive.delete(&id) {
            Ok(worktrees) => {
                deleted += 1;
                for worktree in worktrees {
                    say(&format!("Kept the unmerged {} in {}", worktree.branch, worktree.path));
                }
            }
            Err(Error::Usage(why)) if age.is_some() => note(&format!("skipped: {why}")),
            Err(error) => return Err(error),
        }
    }
    say(&format!("Deleted {}.", count(deleted, "conversation")));
    Ok(())
}

fn older_than(archive: &Archive, age: Duration) -> Result<Vec<ConversationInfo>, Error> {
    let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
    let cutoff = jiff::Timestamp::now().as_millisecond().saturating_sub(age);
    let mut found = archive.conversations()?;
    found.retain(|info| info.updated_ms < cutoff);
    Ok(found)
}
