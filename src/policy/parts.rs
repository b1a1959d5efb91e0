//! A call that changes several files passes the gate as one call for each, and runs if all pass.

use std::sync::Arc;

use super::gate::{self, Subject};
use crate::session::Context;
use crate::shell::Reach;
use crate::tool::{Callable, Fault, Job, Output, Part, Toolbox};
use crate::types::message::ToolCall;

pub async fn run(
    cx: &Arc<Context>,
    toolbox: &Toolbox,
    tool: &dyn Callable,
    call: &ToolCall,
    mut parts: Vec<Part>,
) -> Result<Output, Fault> {
    let mut tools = Vec::new();
    let mut notes = Vec::new();
    for part in &mut parts {
        let mut as_call = ToolCall { id: call.id.clone(), ..part.call.clone() };
        let cleared = async {
            let tool = gate::find(toolbox, &as_call.name)?;
            let subject = Subject { tool, part: Some(part) };
            Ok((tool, gate::clear(cx, subject, &mut as_call).await?))
        };
        match cleared.await {
            Ok((tool, cleared)) => {
                tools.push(tool);
                notes.extend(cleared.notes);
            }
            Err(fault) => {
                let why = gate::record(cx, &as_call, fault);
                let file = as_call.summary();
                return Ok(Output::error(format!(
                    "{why}\nThat was for {file}. No file was changed."
                )));
            }
        }
        part.call = as_call;
    }
    gate::record_start(cx, call, false);
    gate::flush(cx, true).await?;
    let mut output =
        gate::execute(tool, Job { call, cx, reach: Reach::Free, parts: &parts }).await?;
    let ended: Vec<_> = tools.into_iter().zip(parts.iter().map(|part| &part.call)).collect();
    gate::conclude(cx, &ended, notes, &mut output).await;
    Ok(output)
}
