//! Running a shell command for an agent, with bounded time and output.

pub mod background;
mod command;
mod environment;
mod log;
mod pipe;
mod programs;
mod screen;
mod tester;
mod trial;
mod watch;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

pub use self::command::Reach;
use self::log::Log;
use self::pipe::Ends;
pub use self::pipe::{Exit, wait};
pub use self::trial::Trial;
use self::watch::{Author, Failure, Watch};
use crate::session::Context;
use crate::types::event::EventKind;
use crate::types::receipt::CommandRun;
use crate::util::process::Group;
pub use tester::{LONGEST_CHECK, MergeTester};

/// Room for the exit codes that the parts of a script report.
const LONGEST_REPORTS: usize = 1 << 20;

/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;

/// Why a command has no result. The model reads the text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Cannot confine the command: {0}")]
    Confine(crate::sandbox::Error),
    #[error("Cannot run the command in {}: {error}", folder.display())]
    Start { folder: PathBuf, error: io::Error },
    #[error("Cannot wait for the command: {0}")]
    Wait(io::Error),
    #[error("Cannot make its log: {0}.")]
    Log(io::Error),
    #[error("You have no background command {0}.")]
    NoSuchCommand(String),
}

/// A command that has ended.
pub struct Ran {
    /// Its output with secrets masked, and the runtime's notes on how it ended.
    pub text: String,
    /// Its output alone.
    pub output: String,
    pub exit_code: i32,
    /// The folder that it ended in.
    pub folder: Option<PathBuf>,
}

/// Runs a command that the user wrote, in the agent's working folder and within its bounds.
pub async fn run_for_user(cx: &Arc<Context>, script: &str, limit: Duration) -> Result<Ran, Error> {
    run(cx, Watch::new(script, Author::User), &cx.cwd(), cx.trusted_reach(false), limit).await
}

/// Runs a check, or a worktree's setup.
pub async fn run_check(
    cx: &Arc<Context>,
    script: &str,
    cwd: &Path,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, Error> {
    run(cx, Watch::of_check(script), cwd, reach, limit).await
}

/// Runs a command that the model wrote, in its working folder, and puts it on the receipt.
pub async fn run_for_model(
    cx: &Arc<Context>,
    script: &str,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, Error> {
    let ran = run(cx, Watch::new(script, Author::Model), &cx.cwd(), reach, limit).await?;
    record(cx, script, ran.exit_code);
    Ok(ran)
}

async fn run(
    cx: &Arc<Context>,
    watch: Watch<'_>,
    cwd: &Path,
    reach: Reach,
    limit: Duration,
) -> Result<Ran, Error> {
    Running::start(cx, watch, cwd, reach).await?.finish(cx, Log::new(cx), limit).await
}

/// The same for a workflow's script, which takes much more output and means what it writes.
pub async fn run_for_script(cx: &Arc<Context>, script: &str, reach: Reach) -> Result<Ran, Error> {
    let running = Running::start(cx, Watch::new(script, Author::User), &cx.cwd(), reach).await?;
    let ran = running.finish(cx, Log::for_script(cx), LONGEST_CHECK).await?;
    record(cx, script, ran.exit_code);
    Ok(ran)
}

fn record(cx: &Context, script: &str, exit_code: i32) {
    cx.emit(EventKind::Command(CommandRun { command: script.to_owned(), exit_code }));
}

struct Running<'a> {
    watch: Watch<'a>,
    reach: Reach,
    group: Group,
}

impl<'a> Running<'a> {
    async fn start(
        cx: &Arc<Context>,
        watch: Watch<'a>,
        cwd: &Path,
        reach: Reach,
    ) -> Result<Self, Error> {
        let mut command = command::shell(cx, cwd, reach, &watch.arguments()).await?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let group = Group::spawn(&mut command)
            .map_err(|error| Error::Start { folder: cwd.to_owned(), error })?;
        Ok(Self { watch, reach, group })
    }

    async fn finish(self, cx: &Context, mut log: Log, limit: Duration) -> Result<Ran, Error> {
        let Self { watch, reach, group } = self;
        let mut reports = Ends::new(LONGEST_REPORTS);
        let code = pipe::follow(group, limit, |bytes| log.feed(bytes), |bytes| reports.keep(bytes))
            .await
            .map_err(Error::Wait)?;
        let output = cx.withhold_from_command(watch.script, log.finish()).await;

        let (failures, stderr) = watch.read(&reports.finish(), &output);
        let (folder, complaint) = match stderr.trim_end() {
            folder if folder.starts_with('/') => (Some(cx.absolute(folder)), ""),
            complaint => (None, complaint),
        };
        let complaint = cx.services.secrets.mask(complaint).into_owned();
        let mut lines = vec![output.trim_end().to_owned(), complaint];
        let mut exit_code = code.unwrap_or(TIMED_OUT);
        match code {
            None => {
                let limit = humantime::format_duration(limit);
                lines.push(format!("Timed out after {limit} and was killed."));
            }
            Some(0) => {
                exit_code = failures.first().map_or(0, |first| first.exit_code);
                lines.extend(failures.iter().map(Failure::to_string));
            }
            Some(code) => lines.push(format!("Exit code {code}")),
        }
        lines.extend(command::notes(cx, reach, exit_code != 0));
        if reach != Reach::Free {
            let output = if exit_code == 0 { "" } else { &output };
            lines.extend(missed_variables(cx, [watch.script, output]));
        }
        lines.retain(|line| !line.is_empty());
        Ok(Ran { text: lines.join("\n"), output, exit_code, folder })
    }
}

/// A note on the secret variables that `texts` name, which a confined command does not get.
fn missed_variables(cx: &Context, texts: [&str; 2]) -> Option<String> {
    let private = cx.services.secrets.private_variables().iter().filter_map(|name| name.to_str());
    let named: Vec<&str> =
        private.filter(|name| texts.iter().any(|text| text.contains(name))).collect();
    (!named.is_empty()).then(|| {
        format!(
            "A confined command does not get the secret in {}, unless the user's config lists the \
             variable in `sandbox.env`.",
            named.join(", ")
        )
    })
}
