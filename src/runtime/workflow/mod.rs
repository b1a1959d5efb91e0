//! A workflow at work: an agent that runs a script in place of a model. The agents that the script
//! calls are its children, each known by the arguments of its call.

mod agents;
mod calls;
mod done;
mod driver;
pub mod launch;
mod replay;
pub mod tool;

use std::sync::Arc;

use super::resume;
use crate::agent::{Halt, Report};
use crate::session::Context;
use crate::types::event::Activity;
use crate::types::receipt::Status;
use crate::types::workflow::Launch;

/// How many agents a workflow may start, unless `--max-agents` says otherwise.
pub const MOST_AGENTS: usize = 10_000;

pub async fn run(cx: &Arc<Context>, launch: &Launch) -> Result<Report, Halt> {
    cx.handle.activity(Activity::Waiting);
    resume::take_up_background(cx).await;
    if let Some(status) = cx.handle.relays() {
        return relay(cx, status).await;
    }
    if launch.trusted {
        cx.tool_state.lock().granted.extend(cx.services.rule("MergeWorktree"));
    }
    let script = launch::script_of(cx, launch).await?;
    let ending = driver::drive(cx, launch, script).await;
    cx.handle.all_reported().await;
    cx.handle.take_mail();
    ending
}

/// The script has ended, and the user has written to one of its agents. The answer goes up.
async fn relay(cx: &Context, status: Status) -> Result<Report, Halt> {
    cx.handle.all_reported().await;
    let answers: Vec<_> = cx.handle.take_mail().iter().map(|it| it.prompt.text.clone()).collect();
    let text = answers.join("\n\n");
    if status == Status::Completed {
        return Ok(Report { text, structured: None });
    }
    let why = "it had already ended, and only forwarded a message";
    Err(Halt::new(status, why).with(Report { text, structured: None }))
}
