//! `deputize map`: one subagent for each item, with progress on stderr and a summary on stdout.

use deputize::Error;
use deputize::console::MapProgress;
use deputize::event::{Activity, Event, EventKind};
use deputize::map::{MapArgs, Tally};
use deputize::tree::Waits;

use super::follow::follow;

pub async fn run(args: MapArgs) -> Result<u8, Error> {
    MapProgress::conclude(args.output_format, run_map(&args).await)
}

/// Runs the map and shows how it goes. Also says whether a signal interrupted it.
async fn run_map(args: &MapArgs) -> Result<(Tally, bool), Error> {
    let items = args.read_items()?;
    let conversation = args.open_conversation()?;
    let map = conversation.map(args, items).await?;
    let progress = MapProgress::new(map.tally(), args.output_format);
    map.warnings().iter().for_each(|warning| progress.warn(warning));

    let mut steps = super::progress::Progress::default();
    let mut waits = Waits::default();
    let show = |event: Event| {
        waits.apply(&event).iter().for_each(|news| progress.waiting(news));
        match &event.kind {
            EventKind::Activity(Activity::Preparing { .. }) => steps.show(&event),
            EventKind::Activity(Activity::Retrying { error, .. }) => {
                progress.once(format!("retrying: {error}"))
            }
            EventKind::Warning(text) => progress.warn(text),
            EventKind::Denied(denial) => progress.refused(denial),
            _ => {}
        }
    };
    let run = map.run(|line, tally| progress.advance(line, tally));
    let (tally, interrupted) = follow(&conversation, run, show).await;
    Ok((tally?, interrupted))
}
