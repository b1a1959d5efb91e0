//! The type of subagent that goes on from a copy of its parent's history.

use std::sync::Arc;

use crate::agent::History;
use crate::definition::Definition;
use crate::session::Context;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, Restart};
use crate::types::message::{Message, ToolResult};

pub const NAME: &str = "clone";

/// It has its parent's role, but not its limits or the demands on its report.
pub fn definition(parent: &Context) -> Arc<Definition> {
    let own = Definition::clone(&parent.definition);
    Arc::new(Definition {
        tools: own.tools,
        disallowed_tools: own.disallowed_tools,
        ask_tools: own.ask_tools,
        hooks: own.hooks,
        mcp_servers: own.mcp_servers,
        memory: own.memory,
        effort: own.effort,
        ..Definition::new(NAME, "", "")
    })
}

/// The events that give it its parent's prompt, tools and history.
pub async fn history(parent: &Context, call_id: Option<&str>) -> Result<Vec<EventKind>, Error> {
    let own = Selection::Agent(parent.handle.id.clone());
    let fold = |history: &mut History, event: Event| history.apply(&event.kind);
    let mut history = parent.session.journal.replay(own, History::default(), fold).await?;
    for call in history.open_calls() {
        let text = if Some(&*call.id) == call_id {
            "You are the clone that this call started. Do only the task that follows, and end with your report."
        } else {
            "The original agent attends to this call."
        };
        let result = ToolResult::new(call.id, text, false);
        history.apply(&EventKind::Message(Arc::new(Message::Result(result))));
    }
    let mut events = Vec::from_iter(history.setup.map(EventKind::Prepared));
    events.push(EventKind::Restarted(Restart::Cloned, history.messages));
    Ok(events)
}
