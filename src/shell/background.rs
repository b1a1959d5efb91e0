//! Commands that outlive their call, and end with their agent.

use std::sync::Arc;
use std::time::Duration;

use super::watch::{Author, Watch};
use super::{Error, Log, Reach, Running, record};
use crate::session::Context;
use crate::types::event::{EventKind, Mail};
use crate::util::text::one_line;

const ID_START: &str = "job-";
/// What a shell gives for a process that was killed.
const KILLED: i32 = 137;

/// Starts a command, and says how to follow it.
pub fn start(
    cx: &Arc<Context>,
    script: String,
    reach: Reach,
    limit: Duration,
) -> Result<String, Error> {
    let id = format!("{ID_START}{}", &uuid::Uuid::new_v4().simple().to_string()[..6]);
    let log = Log::live(cx, &id).map_err(Error::Log)?;
    let started = format!(
        "task_id: {id}\nlog: {}\nIt runs in the background, and is stopped when you give your \
         final answer. If it ends before, its output arrives as a message. To wait for that, run \
         the command `wait {id}`.",
        log.path().display()
    );
    let stop = cx.ended.child_token();
    let what = format!("`{}`", one_line(&script, 80));
    cx.handle.expect_command(&id, what.clone(), stop.clone());
    let shown = one_line(&cx.services.secrets.mask(&script), 300);
    cx.session.jobs.begin(&id, &cx.handle.id, shown, log.path());
    cx.emit(EventKind::JobStarted(id.clone()));
    let cx = cx.clone();
    let cwd = cx.cwd();
    tokio::spawn(async move {
        let watch = Watch::new(&script, Author::Model).waiting_for_children();
        let judges = watch.ends_in_judge();
        let run =
            async { Running::start(&cx, watch, &cwd, reach).await?.finish(&cx, log, limit).await };
        let ended = stop.run_until_cancelled(run).await;
        let state = match &ended {
            Some(Ok(ran)) => format!("exit {}", ran.exit_code),
            Some(Err(_)) => "failed".into(),
            None => "stopped".into(),
        };
        cx.session.jobs.end(&id, state);
        let ending = match ended {
            Some(Ok(ran)) => {
                record(&cx, &script, ran.exit_code);
                format!("ended with exit code {}:\n{}", ran.exit_code, ran.text)
            }
            Some(Err(why)) => format!("failed. {why}"),
            None if cx.ended.is_cancelled() => {
                if judges {
                    record(&cx, &script, KILLED);
                }
                cx.handle.warn(format!(
                    "the background command {what} was stopped when its agent finished"
                ));
                // Mail would start the agent again. If it is continued, it is told then.
                return cx.handle.forget(&id);
            }
            None => "was stopped.".to_owned(),
        };
        let text = format!("The background command {id}, {what}, {ending}");
        let _step = cx.session.journal.step();
        cx.emit(EventKind::JobEnded(id.clone()));
        cx.handle.report(&id, Mail { prompt: text.into(), footer: None });
    });
    Ok(started)
}

/// The id in a script that is `wait ID` and no more.
pub fn awaited_by(script: &str) -> Option<&str> {
    let id = script.trim().strip_prefix("wait ")?.trim_start();
    id.strip_prefix(ID_START)?.chars().all(|digit| digit.is_ascii_hexdigit()).then_some(id)
}

/// Waits for the command `id` to end.
pub async fn wait(cx: &Context, id: &str, limit: Duration) -> Result<String, Error> {
    let log = cx.logs().join(format!("{id}.log"));
    let Ok(before) = log.metadata() else {
        return Err(Error::NoSuchCommand(id.into()));
    };
    if tokio::time::timeout(limit, cx.handle.reported(id)).await.is_ok() {
        return Ok(format!("{id} has ended. Its output is in a message to you."));
    }
    // The size tells a command that makes progress from one that hangs.
    let size = log.metadata().unwrap_or(before).len();
    Ok(format!("{id} is still running. Its log has {size} bytes."))
}
