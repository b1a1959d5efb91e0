//! The subagent of an `agent` hook.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::plan::Plan;
use super::spawn::spawn;
use crate::acceptance::Acceptance;
use crate::definition::Definition;
use crate::session::{Context, HookTask};
use crate::types::event::Start;
use crate::types::receipt::Status;

const MOST_TURNS: u32 = 50;

pub fn start(parent: Arc<Context>, task: HookTask) -> BoxFuture<'static, Result<String, String>> {
    async move { run(&parent, task).await }.boxed()
}

async fn run(parent: &Arc<Context>, task: HookTask) -> Result<String, String> {
    let definition = Definition {
        tools: Some(["Read", "Grep", "Glob", "Bash"].map(str::to_owned).into()),
        read_only: true,
        max_turns: Some(MOST_TURNS),
        timeout: Some(task.limit),
        ..Definition::new("hook", "", task.system)
    };
    let start = Start {
        description: task.description,
        reason: "a hook asked for it".into(),
        asked_model: task.model,
        is_hook: true,
        ..Start::default()
    };
    let plan =
        Plan::new(&parent.run, Some(parent), definition.into(), start, Acceptance::default());
    let plan = Plan { mail: vec![task.brief.into()], ..plan.map_err(|why| why.to_string())? };
    parent.slot.release();
    let child = spawn(plan).map_err(|why| why.to_string())?;
    let _ends_with_its_hook = child.cancel_on_drop();
    child.ended().await;
    let receipt = child.receipt();
    if receipt.status == Status::Completed {
        Ok(receipt.report)
    } else {
        Err(receipt.error.unwrap_or_else(|| receipt.status.to_string()))
    }
}
