//! The Bash tool.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::shell::{self, Author, Ran, Reach};
use super::{Builtin, Context, Fault, Job, Order, Output};
use crate::event::{EventKind, Mail};
use crate::permission::Action;
use crate::receipt::CommandRun;
use crate::text::one_line;

const LONGEST: Duration = Duration::from_secs(3600);

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the gate and the views read the last three from the call itself")]
pub struct Input {
    command: String,
    /// Milliseconds; default 120000, or 600000 in the background
    timeout: Option<u64>,
    /// Return at once; the output arrives as a message
    run_in_background: Option<bool>,
    /// What it does, for the user
    description: Option<String>,
    /// Ask for the network, if confined
    network: Option<bool>,
    /// Ask to write outside the project
    unconfined: Option<bool>,
}

impl Builtin for Bash {
    type Input = Input;
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a bash command, with no input or terminal. `cd` lasts between calls; variables \
        and processes do not. Prefer the file tools for reading, searching and editing.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &Input, _: &Context) -> Result<Action, Fault> {
        if input.timeout.is_some_and(|limit| limit == 0 || Duration::from_millis(limit) > LONGEST) {
            return Err(format!(
                "`timeout` must be from 1 to {} milliseconds.",
                LONGEST.as_millis()
            )
            .into());
        }
        Ok(Action::Shell(input.command.clone()))
    }

    async fn run(&self, input: Input, Job { cx, reach, .. }: Job<'_>) -> Result<Output, Fault> {
        let in_background = input.run_in_background == Some(true);
        let limit = Duration::from_millis(input.timeout.unwrap_or(if in_background {
            600_000
        } else {
            120_000
        }));
        if in_background {
            return Ok(start_job(cx.clone(), input.command, reach, limit).into());
        }
        let Ran { mut text, exit_code, folder } = execute(cx, &input.command, reach, limit).await?;
        if let Some(folder) = folder.filter(|folder| *folder != cx.cwd()) {
            if cx.scope().folders.iter().any(|working| folder.starts_with(working)) {
                cx.emit(EventKind::Moved(folder.to_string_lossy().into()));
            } else {
                text.push_str(&format!("\nThe working folder is still {}.", cx.cwd().display()));
            }
        }
        if text.is_empty() {
            text.push_str("(no output)");
        }
        Ok(Output { text, is_error: exit_code != 0, ..Output::default() })
    }
}

async fn execute(
    cx: &Arc<Context>,
    command: &str,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, String> {
    if !cx.locate(".").is_dir() {
        let (gone, root) = (cx.cwd(), &cx.bounds.checkout);
        cx.emit(EventKind::Moved(root.to_string_lossy().into()));
        return Err(format!(
            "{} is gone, so the command did not run. You are now in {}.",
            gone.display(),
            root.display()
        ));
    }
    let ran = shell::run_as(Author::Model, cx, command, &cx.cwd(), reach, limit).await?;
    cx.emit(EventKind::Command(CommandRun {
        command: command.to_owned(),
        exit_code: ran.exit_code,
    }));
    Ok(ran)
}

/// Runs a command in the background, and says so.
fn start_job(cx: Arc<Context>, command: String, reach: Reach, limit: Duration) -> String {
    let id = format!("job-{}", &uuid::Uuid::new_v4().simple().to_string()[..6]);
    let (stop, what) = (cx.ended.child_token(), format!("`{}`", one_line(&command, 80)));
    cx.mailbox.expect(&id, what.clone(), stop.clone());
    cx.emit(EventKind::JobStarted(id.clone()));
    let started = format!(
        "task_id: {id}\nIt runs in the background, and its output will arrive as a message. \
         Your run does not end before it does, so stop a server with TaskStop."
    );
    tokio::spawn(async move {
        let ending = match stop.run_until_cancelled(execute(&cx, &command, reach, limit)).await {
            Some(Ok(ran)) => format!("ended with exit code {}:\n{}", ran.exit_code, ran.text),
            Some(Err(why)) => format!("failed. {why}"),
            None => "was stopped.".to_owned(),
        };
        let text =
            format!("The background command {id}, {what}, {}", cx.commons.secrets.mask(&ending));
        let _step = cx.commons.journal.store.step();
        cx.emit(EventKind::JobEnded(id.clone()));
        cx.mailbox.report(&id, Mail { prompt: text.into(), footer: None });
    });
    started
}
