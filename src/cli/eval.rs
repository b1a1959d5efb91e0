//! `deputize eval`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use deputize::console::{self, count, exit, note, say};
use deputize::eval::{Eval, Report, Score, Suite, Trial, Update};
use deputize::event::{Activity, EventKind};
use deputize::{Error, Options};
use parking_lot::Mutex;

use super::progress::Progress;
use super::table::table;

#[derive(clap::Args)]
#[command(mut_arg("isolation", |flag| flag.hide(true)))]
#[command(mut_arg("max_tokens", |flag| flag.help("Tokens, in and out, over all trials")))]
#[command(mut_arg("max_budget_usd", |flag| flag.help("Dollars over all trials")))]
#[command(mut_arg("timeout", |flag| flag.help("Time for each trial, such as 90s or 10m")))]
pub struct Args {
    /// A TOML file of cases, each with a prompt and a check or an expect_agent
    file: PathBuf,
    /// How often each case runs
    #[arg(long, value_name = "N", default_value = "1")]
    trials: NonZeroU32,
    /// Compare these models
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    models: Vec<String>,
    /// Trials at once [default: 4, or 1 on a model of this machine]
    #[arg(long, value_name = "N", conflicts_with_all = ["max_tokens", "max_budget_usd"])]
    jobs: Option<NonZeroUsize>,
    /// Run every trial, even those that have a result from an earlier run
    #[arg(long)]
    fresh: bool,
    /// Print the scores and every trial as one object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let mut eval = Eval::new(Suite::read(&args.file)?, args.options);
    eval.models = args.models.iter().map(|name| name.trim().to_owned()).collect();
    eval.models.retain(|name| !name.is_empty());
    (eval.trials, eval.jobs, eval.fresh) = (args.trials, args.jobs, args.fresh);
    let (report, code) = follow(&eval, describe).await?;
    if report.reused > 0 {
        note(&format!(
            "Reused {} from before; --fresh runs everything again.",
            count(report.reused, "result")
        ));
    }
    if args.json {
        say(&format!("{:#}", serde_json::json!(report)));
    } else if !report.scores.is_empty() {
        let headings = ["MODEL", "VARIANT", "PASSED", "RATE (95%)", "COST", "TIME", "PEAK CONTEXT"];
        say(&table(headings, report.scores.iter().map(row)));
        say("Cost, time and the main agent's peak context are averages per trial.");
        report.never_passed.iter().for_each(|case| say(&format!("Never passed: {case}")));
    }
    Ok(code)
}

/// Runs `eval`, with a `line` on stderr for each trial. Also gives the exit code.
pub async fn follow(eval: &Eval, line: fn(&Trial) -> String) -> Result<(Report, u8), Error> {
    let shown = Mutex::new((Progress::default(), std::collections::HashSet::new()));
    let tell = |update: Update<'_>| match update {
        Update::Ended(trial) => note(&line(trial)),
        Update::Event(event) => {
            let (progress, said) = &mut *shown.lock();
            let text = match &event.kind {
                EventKind::Activity(Activity::Preparing { .. }) => return progress.show(event),
                EventKind::Activity(Activity::Retrying { error, .. }) => {
                    format!("retrying: {error}")
                }
                EventKind::Held(what) => format!("waiting: {what}"),
                EventKind::Warning(text) => format!("warning: {text}"),
                _ => return,
            };
            if said.insert(text.clone()) {
                note(&text);
            }
        }
        _ => {}
    };
    let is_interrupted = AtomicBool::new(false);
    let signalled = exit::interruption();
    let stop = async {
        signalled.await;
        is_interrupted.store(true, Ordering::Relaxed);
    };
    let report = eval.run(stop, &tell).await?;
    report
        .unfinished
        .iter()
        .for_each(|why| note(&format!("error: not every trial has a result: {why}")));
    let code = match report.unfinished {
        Some(_) if is_interrupted.into_inner() => exit::INTERRUPTED,
        Some(_) => exit::FAILED,
        None if report.never_passed.is_empty() => exit::COMPLETED,
        None => exit::STOPPED,
    };
    Ok((report, code))
}

fn describe(trial: &Trial) -> String {
    let Trial { case, model, variant, number, .. } = trial;
    let mut line = format!(
        "{} {case} ({model}, {variant}, trial {number})",
        if trial.passed { "pass" } else { "FAIL" }
    );
    if !trial.tests_changed.is_empty() {
        line += &format!("; it changed {}", trial.tests_changed.join(", "));
    }
    if let Some(why) = &trial.error {
        line += &format!(": {}", why.lines().next().unwrap_or_default().trim_end_matches(':'));
        line.extend(
            trial.conversation.iter().map(|id| format!(". See `deputize runs show {id:.8}`")),
        );
    }
    line
}

fn row(score: &Score) -> [String; 7] {
    let [rate, low, high] =
        [score.pass_rate, score.interval[0], score.interval[1]].map(|it| it * 100.0);
    [
        score.model.clone(),
        score.variant.clone(),
        format!("{} of {}", score.passed, score.trials),
        format!("{rate:.0}% ({low:.0}-{high:.0})"),
        console::cost(score.cost_usd),
        console::duration(score.duration_ms),
        console::tokens(score.peak_context),
    ]
}
