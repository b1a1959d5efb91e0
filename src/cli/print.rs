//! `deputize -p`: one run, its answer on stdout and its progress on stderr.

use std::io::IsTerminal;
use std::time::Instant;

use clap::ValueEnum;
use deputize::event::Event;
use deputize::receipt::{Receipt, Status};
use deputize::tree::Waits;
use deputize::workflow::Workflow;
use deputize::{BestOf, Conversation, Error, Input, Outcome};

use super::follow::follow;
use super::json;
use super::piped::Piped;
use super::progress::Progress;
use crate::shared::launch::Launch;
use deputize::console::exit;
use deputize::console::{self, note, say};

const LATE_INPUT: &str = "input came on stdin after the run had begun without it, so the answer \
    does not cover it. Write it at once, or to a file that is then given with <";

/// What the command line asks for.
pub enum Request {
    Prompt(Input),
    CarryOn,
    /// `/compact`, with the user's wishes.
    Compact(String),
    Workflow(Workflow),
    ContinueWorkflow(Workflow),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    StreamJson,
}

impl Format {
    /// The format on a command line that could not be parsed as a whole.
    pub fn asked_for() -> Self {
        let arguments: Vec<String> =
            std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
        let words: Vec<&str> =
            arguments.iter().flat_map(|argument| argument.splitn(2, '=')).collect();
        let value = words.windows(2).find(|pair| pair[0] == "--output-format").map(|pair| pair[1]);
        value.and_then(|value| Self::from_str(value, false).ok()).unwrap_or(Self::Text)
    }

    /// A script that asked for JSON gets its one object even if no run began.
    pub fn report_error(self, conversation: Option<&str>, error: &str) {
        if self != Self::Text {
            say(&json::failure(conversation, error).to_string());
        }
    }
}

pub async fn run(launch: Launch, best_of: Option<BestOf>, format: Format) -> Result<u8, Error> {
    let opened =
        open(launch, best_of).inspect_err(|error| format.report_error(None, &error.to_string()));
    let (conversation, request, piped) = opened?;
    let resume = format!("deputize -p --resume {}", conversation.id());
    see_through(&conversation, request, Some(piped), format, &resume).await
}

/// Makes the run and prints its result. `resume` is the command that would have it go on.
pub async fn see_through(
    conversation: &Conversation,
    request: Request,
    piped: Option<Piped>,
    format: Format,
    resume: &str,
) -> Result<u8, Error> {
    let began = Instant::now();
    let is_workflow = matches!(request, Request::Workflow(_) | Request::ContinueWorkflow(_));
    let followed = make_run(conversation, request, format).await;
    conversation.close().await;
    let (mut outcome, interrupted) = followed
        .inspect_err(|error| format.report_error(Some(conversation.id()), &error.to_string()))?;
    if outcome.is_completed() && piped.is_some_and(|piped| piped.came_late()) {
        outcome.main.status = Status::Failed;
        outcome.main.error = Some(LATE_INPUT.into());
    }

    let subagents = outcome.left_undone.iter().chain(&outcome.subagents);
    let unfinished: Vec<_> = subagents.filter(|it| it.status != Status::Completed).collect();
    let fail_on_subagent = conversation.options().fail_on_subagent;
    let code = match outcome.main.status {
        Status::Completed if fail_on_subagent && !unfinished.is_empty() => exit::STOPPED,
        Status::Completed => exit::COMPLETED,
        _ if interrupted => exit::INTERRUPTED,
        _ if outcome.paused.is_some() => exit::FAILED,
        Status::Failed => exit::FAILED,
        _ => exit::STOPPED,
    };
    match format {
        // What was said before a pause is no answer.
        Format::Text if outcome.paused.is_some() => {}
        Format::Text if is_workflow => print_result(&outcome.main),
        Format::Text => print_answer(&outcome),
        _ => say(&json::result(
            conversation.id(),
            &outcome,
            began.elapsed(),
            code == exit::COMPLETED,
        )),
    }
    if !outcome.subagents.is_empty() {
        let count = outcome.subagents.len() - usize::from(is_workflow);
        let tokens = console::tokens(outcome.usage().total());
        let cost = console::cost(outcome.cost_usd());
        let is_estimate = outcome.receipts().any(|receipt| receipt.usage_estimated);
        let estimated = if is_estimate { ", estimated" } else { "" };
        note(&format!(
            "{}, {tokens} tokens, {cost} in all{estimated}",
            console::count(count, "subagent")
        ));
    }
    if code == exit::INTERRUPTED {
        note(&format!("Interrupted. To resume: {resume}"));
        return Ok(code);
    }
    if let Some(pause) = &outcome.paused {
        note(&console::paused(&pause.reason, pause.resume_at, resume));
        return Ok(code);
    }
    // A workflow's own error names those that matter.
    for receipt in unfinished.into_iter().filter(|_| !is_workflow || fail_on_subagent) {
        let Receipt { name, id, status, error, .. } = receipt;
        // Its own line may be in the output of an earlier process.
        let why = error.iter().flat_map(|it| it.lines().next()).map(|line| format!(": {line}"));
        let why: String = why.collect();
        note(&format!("warning: the subagent {name} ({id}) did not complete: {status}{why}"));
    }
    if let Some(error) = &outcome.main.error {
        note(&format!("error: {error}"));
        if is_workflow && outcome.subagents.len() > 1 {
            note(&format!("Finished calls are kept. To resume: {resume}"));
        }
    }
    Ok(code)
}

fn open(
    mut launch: Launch,
    best_of: Option<BestOf>,
) -> Result<(Conversation, Request, Piped), Error> {
    let options = &mut launch.options;
    if let Some(best_of) = &best_of {
        // The judge sees the code too, so it gets no model that the user has not named for that.
        if options.model.is_none() && options.main_model.is_none() {
            options.main_model = best_of.models.first().cloned().flatten();
        }
    } else if options.isolation.is_some() && options.agent.is_none() && launch.resume.is_none() {
        return Err(Error::Usage(
            "--isolation needs --agent, such as --agent general-purpose".into(),
        ));
    }
    let typed = launch.prompt.as_deref().unwrap_or_default();
    let piped = Piped::read(typed.trim().is_empty() && launch.resume.is_none())?;
    let mut input = Input::from(typed);
    if let Piped::Text(text) = &piped {
        input.attachments.push(text.clone());
    }
    let (first, rest) = typed.trim().split_once(char::is_whitespace).unwrap_or((typed.trim(), ""));
    let request = if best_of.is_some() {
        if typed.trim().is_empty() && input.attachments.is_empty() {
            return Err(Error::Usage(
                "--best-of needs a prompt; --continue alone carries an earlier one on".into(),
            ));
        }
        input.best_of = best_of;
        Request::Prompt(input)
    } else if first == "/compact" {
        Request::Compact([rest.to_owned(), input.attachments.concat()].join("\n").trim().to_owned())
    } else if launch.prompt.is_some() || !input.attachments.is_empty() {
        Request::Prompt(input)
    } else if launch.resume.is_some() {
        Request::CarryOn
    } else {
        return Err(Error::Usage(
            "-p needs a prompt, as an argument or on stdin, or --continue".into(),
        ));
    };
    let builder = match request {
        Request::CarryOn => launch.builder().with_last_options(),
        _ => launch.builder(),
    };
    let conversation = builder.open()?;
    if let Request::Prompt(input) = &request {
        conversation.check_command(&input.text)?;
    }
    Ok((conversation, request, piped))
}

/// Makes the run and shows its events. Also says whether a signal interrupted it.
async fn make_run(
    conversation: &Conversation,
    request: Request,
    format: Format,
) -> Result<(Outcome, bool), Error> {
    let mut progress = Progress::default();
    let mut waits = Waits::default();
    let show = |event: Event| {
        progress.show(&event);
        let news = waits.apply(&event);
        news.iter().for_each(|news| note(&console::wait_news(news)));
        if format == Format::StreamJson
            && let Some(line) = json::line(conversation, &progress.tree, &event, news)
        {
            say(&line.to_string());
        }
    };
    let run = async {
        match request {
            Request::Prompt(input) => conversation.run(input).await,
            Request::CarryOn => conversation.carry_on().await,
            Request::Compact(wishes) => conversation.compact(&wishes).await,
            Request::Workflow(workflow) => conversation.run_workflow(workflow).await,
            Request::ContinueWorkflow(workflow) => conversation.continue_workflow(workflow).await,
        }
    };
    let (outcome, interrupted) = follow(conversation, run, show).await;
    Ok((outcome?, interrupted))
}

/// A program gets a workflow's result as it is, and a person its summary.
fn print_result(main: &Receipt) {
    match &main.structured_output {
        Some(value) if std::io::stdout().is_terminal() => match value["summary"].as_str() {
            Some(summary) => say(summary),
            None => say(&format!("{value:#}")),
        },
        _ if main.report.is_empty() => {}
        _ => say(main.report.trim_end()),
    }
}

fn print_answer(outcome: &Outcome) {
    let main = &outcome.main;
    match &main.structured_output {
        Some(value) => say(&value.to_string()),
        None if !main.report.trim().is_empty() => say(main.report.trim_end()),
        // It stopped before it could pass their work on.
        None => {
            let own = outcome
                .subagents
                .iter()
                .filter(|receipt| receipt.parent.as_ref() == Some(&main.id));
            for receipt in own.filter(|receipt| !receipt.report.trim().is_empty()) {
                say(&format!(
                    "{} ({}):\n{}\n",
                    receipt.name,
                    receipt.status,
                    receipt.report.trim_end()
                ));
            }
        }
    }
}
