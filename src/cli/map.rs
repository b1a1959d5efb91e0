//! `deputize map`: one subagent for each item, with progress on stderr and a summary on stdout.

use std::collections::HashSet;
use std::io::IsTerminal;

use deputize::{
    Activity, Conversation, Error, Event, EventKind, MapFormat, MapLine, Status, Tally,
};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::exit;
use super::follow::follow;
use super::progress::Progress;
use crate::view::{note, say};

pub type Args = deputize::MapArgs;

/// How many different warnings are shown. The receipts hold them all.
const MOST_WARNINGS: usize = 50;

pub async fn run(args: Args) -> Result<u8, Error> {
    let format = args.output_format;
    let (tally, interrupted) = run_map(&args).await.inspect_err(|error| {
        if format != MapFormat::Text {
            say(&super::json::failure(None, &error.to_string()).to_string());
        }
    })?;
    say(&if format == MapFormat::Text { tally.summary() } else { json!(tally).to_string() });
    Ok(match (tally.is_completed(), interrupted) {
        (true, _) => exit::COMPLETED,
        (false, true) => exit::INTERRUPTED,
        (false, false) => exit::STOPPED,
    })
}

/// Runs the map and shows how it goes. Also says whether a signal interrupted it.
async fn run_map(args: &Args) -> Result<(Tally, bool), Error> {
    let items = args.read_items()?;
    let conversation = Conversation::builder(args.options.clone()).open()?;
    let map = conversation.map(args, items).await?;
    map.warnings().iter().for_each(|warning| note(&format!("warning: {warning}")));

    let bar = bar(map.tally());
    let (mut warned, mut steps) = (HashSet::new(), Progress::default());
    let show = |event: Event| {
        if matches!(event.kind, EventKind::Activity(Activity::Preparing { .. })) {
            steps.show(&event);
        } else if let Some(text) = warning(event.kind)
            && warned.len() < MOST_WARNINGS
            && warned.insert(text.clone())
        {
            bar.suspend(|| note(&text));
        }
    };
    let run = map.run(|line, tally| advance(&bar, args, line, tally));
    let (tally, interrupted) = follow(&conversation, run, show).await;
    bar.finish_and_clear();
    Ok((tally?, interrupted))
}

fn bar(tally: &Tally) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:20} {eta:>3} left  {wide_msg}");
    let bar = ProgressBar::new((tally.items - tally.ended()) as u64);
    bar.set_style(style.unwrap_or(ProgressStyle::default_bar()));
    bar.set_message(tally.to_string());
    bar
}

fn advance(bar: &ProgressBar, args: &Args, line: &MapLine, tally: &Tally) {
    if let Some(complaint) = line.complaint() {
        bar.suspend(|| note(&complaint));
    }
    if args.output_format == MapFormat::StreamJson {
        bar.suspend(|| say(&json!(line).to_string()));
    }
    bar.inc(1);
    bar.set_message(tally.to_string());
    // A log gets a line for each tenth in place of the bar.
    let is_tenth = tally.ended().is_multiple_of(tally.items.div_ceil(10));
    if is_tenth && tally.ended() < tally.items && !std::io::stderr().is_terminal() {
        note(&tally.to_string());
    }
}

/// What is worth saying once, though a thousand agents meet it.
fn warning(event: EventKind) -> Option<String> {
    match event {
        EventKind::Warning(text) => Some(format!("warning: {text}")),
        EventKind::Denied(denial) => {
            Some(format!("refused {}: {}", denial.tool_name, denial.reason))
        }
        EventKind::Finished(it) if it.parent.is_some() && it.status != Status::Completed => {
            Some(format!(
                "warning: the subagent {} ({}) did not complete: {}",
                it.name, it.id, it.status
            ))
        }
        EventKind::Activity(Activity::Retrying { error, .. }) => Some(format!("retrying: {error}")),
        _ => None,
    }
}
