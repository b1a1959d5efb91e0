//! The Bash tool.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output};
use crate::permission::Action;
use crate::session::Context;
use crate::shell::{self, Ran, background};
use crate::types::event::EventKind;
use crate::util::secrets::MASK;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_WAIT: Duration = Duration::from_secs(600);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the gate and the views read the last three from the call itself")]
pub struct Input {
    command: String,
    /// Milliseconds; default 120000
    timeout: Option<u64>,
    /// For a server or a long job
    run_in_background: Option<bool>,
    /// For the user
    description: Option<String>,
    /// Ask for the network, if confined
    network: Option<bool>,
    /// Ask to write outside the project
    unconfined: Option<bool>,
}

impl Builtin for Bash {
    type Input = Input;
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a bash command, with no input or terminal. Only `cd` lasts between calls. Prefer the file tools for reading, searching and editing.";
    const ORDER: Order = Order::Writes;

    fn judged_as(&self, input: &Input, _: &Context) -> Result<Action, Fault> {
        if input
            .timeout
            .is_some_and(|limit| limit == 0 || Duration::from_millis(limit) > LONGEST_TIMEOUT)
        {
            return Err(format!(
                "`timeout` must be from 1 to {} milliseconds.",
                LONGEST_TIMEOUT.as_millis()
            )
            .into());
        }
        if input.command.contains(MASK) {
            return Err(format!(
                "{MASK} stands for a secret that you cannot see, and this command could put it in \
                 the secret's place. Leave that text as it is, and change only what is around it."
            )
            .into());
        }
        if background::awaited_by(&input.command).is_some() {
            return Ok(Action::Harmless);
        }
        Ok(Action::Shell(input.command.clone()))
    }

    async fn run(&self, input: Input, Job { cx, reach, .. }: Job<'_>) -> Result<Output, Fault> {
        let limit = input.timeout.map(Duration::from_millis);
        if let Some(id) = background::awaited_by(&input.command) {
            return Ok(background::wait(cx, id, limit.unwrap_or(DEFAULT_WAIT)).await?.into());
        }
        check_folder(cx)?;
        if input.run_in_background == Some(true) {
            let limit = limit.unwrap_or(Duration::MAX);
            return Ok(background::start(cx, input.command, reach, limit)?.into());
        }
        let Ran { mut text, exit_code, folder, .. } =
            shell::run_for_model(cx, &input.command, reach, limit.unwrap_or(DEFAULT_TIMEOUT))
                .await?;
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

/// Moves the agent to the root if its working folder is gone.
fn check_folder(cx: &Context) -> Result<(), Fault> {
    if cx.locate(".").is_dir() {
        return Ok(());
    }
    let gone = cx.cwd();
    let root = &cx.bounds.checkout;
    cx.emit(EventKind::Moved(root.to_string_lossy().into()));
    Err(format!(
        "{} is gone, so the command did not run. You are now in {}.",
        gone.display(),
        root.display()
    )
    .into())
}
