//! `deputize -p`: one run, its answer on stdout and its progress on stderr.

use std::io::{IsTerminal, Read};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use deputize::event::Event;
use deputize::receipt::{Receipt, Status};
use deputize::{Conversation, Error, Input, Outcome};

use super::follow::follow;
use super::json;
use super::progress::Progress;
use crate::exit;
use crate::launch::Launch;
use crate::view::{self, note, say};

const LARGEST_INPUT: u64 = 10 << 20;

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

pub async fn run(launch: Launch, format: Format, fail_on_subagent: bool) -> Result<u8, Error> {
    let began = Instant::now();
    let opened =
        open(&launch).await.inspect_err(|error| format.report_error(None, &error.to_string()));
    let (conversation, input) = opened?;
    let followed = make_run(&conversation, input, format).await;
    conversation.close().await;
    let (outcome, interrupted) = followed
        .inspect_err(|error| format.report_error(Some(conversation.id()), &error.to_string()))?;

    let unfinished: Vec<_> =
        outcome.subagents.iter().filter(|receipt| receipt.status != Status::Completed).collect();
    let code = match outcome.main.status {
        Status::Completed if fail_on_subagent && !unfinished.is_empty() => exit::STOPPED,
        Status::Completed => exit::COMPLETED,
        _ if interrupted => exit::INTERRUPTED,
        Status::Failed => exit::FAILED,
        _ => exit::STOPPED,
    };
    match format {
        Format::Text => print_answer(&outcome),
        _ => say(&json::result(
            conversation.id(),
            &outcome,
            began.elapsed(),
            code == exit::COMPLETED,
        )
        .to_string()),
    }
    if !outcome.subagents.is_empty() {
        let (tokens, cost) =
            (view::tokens(outcome.usage().total()), view::cost(outcome.cost_usd()));
        note(&format!(
            "{}, {tokens} tokens, {cost} in all",
            view::count(outcome.subagents.len(), "subagent")
        ));
    }
    if code == exit::INTERRUPTED {
        note(&format!("Interrupted. To carry on: deputize -p --resume {}", conversation.id()));
        return Ok(code);
    }
    for receipt in unfinished {
        let Receipt { name, id, status, error, .. } = receipt;
        // Its own line may be in the output of an earlier process.
        let why = error.iter().flat_map(|it| it.lines().next()).map(|line| format!(": {line}"));
        let why: String = why.collect();
        note(&format!("warning: the subagent {name} ({id}) did not complete: {status}{why}"));
    }
    if let Some(error) = &outcome.main.error {
        note(&format!("error: {error}"));
    }
    Ok(code)
}

/// The conversation, and the prompt unless the last run is to be carried on.
async fn open(launch: &Launch) -> Result<(Conversation, Option<Input>), Error> {
    let options = &launch.options;
    if options.isolation.is_some() && options.agent.is_none() && launch.resume.is_none() {
        return Err(Error::Usage(
            "--isolation needs --agent, such as --agent general-purpose".into(),
        ));
    }
    let mut input = Input::from(launch.prompt.clone().unwrap_or_default());
    input.attachments.extend(piped_input().await?);
    if launch.prompt.is_some() || !input.attachments.is_empty() {
        Ok((launch.builder().open()?, Some(input)))
    } else if launch.resume.is_some() {
        Ok((launch.builder().with_last_options().open()?, None))
    } else {
        Err(Error::Usage("-p needs a prompt, as an argument or on stdin, or --continue".into()))
    }
}

async fn piped_input() -> Result<Option<String>, Error> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    let hint = tokio::spawn(async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        note("Waiting for piped input to end. If there is none, add </dev/null.");
    });
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LARGEST_INPUT + 1).read_to_end(&mut bytes);
    hint.abort();
    if read.map_err(|error| Error::Usage(format!("cannot read the piped input: {error}")))? as u64
        > LARGEST_INPUT
    {
        return Err(Error::Usage(
            "the piped input is over 10 MiB; save it to a file and name that in the prompt".into(),
        ));
    }
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

/// Makes the run and shows its events. Also says whether a signal interrupted it.
async fn make_run(
    conversation: &Conversation,
    input: Option<Input>,
    format: Format,
) -> Result<(Outcome, bool), Error> {
    let (mut progress, mut stream) = (Progress::default(), json::Stream::new(conversation));
    let show = |event: Event| {
        progress.show(&event);
        if format == Format::StreamJson {
            stream.line(&event).iter().for_each(|line| say(&line.to_string()));
        }
    };
    let run = async {
        match input {
            Some(input) => conversation.run(input).await,
            None => conversation.carry_on().await,
        }
    };
    let (outcome, interrupted) = follow(conversation, run, show).await;
    Ok((outcome?, interrupted))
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
