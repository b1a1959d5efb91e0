//! What is left to do of a conversation's last run.

use std::sync::Arc;

use super::{plan, resume};
use crate::session::{AgentHandle, Session};
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, MAIN, RunStart};
use crate::types::receipt::Receipt;
use crate::util::disk::blocking;

/// The main agent's receipt for that run. A later compaction has its own, which is no result.
pub async fn ending_of(session: &Session, last: &RunStart) -> Result<Receipt, Error> {
    let main = session.agents.main();
    let number = last.number;
    if main.start().run == number {
        return Ok(main.receipt());
    }
    let fold = move |(receipt, is_over): &mut (Receipt, bool), event: Event| {
        *is_over |= matches!(&event.kind, EventKind::Started(start) if start.run > number);
        if !*is_over {
            receipt.apply(&event.kind);
        }
    };
    let own = Selection::Agent(MAIN.into());
    Ok(session.journal.replay(own, (Receipt::new(MAIN), false), fold).await?.0)
}

/// The mentioned agent whose report is that run's answer, if there is one.
pub fn sole_agent(session: &Session, last: &RunStart) -> Option<Arc<AgentHandle>> {
    match &session.agents.main().children()[..] {
        [only] if last.direct == 1 => Some(only.clone()),
        _ => None,
    }
}

/// Whether the user has written to an agent since it ended.
pub fn has_waiting_messages(session: &Session) -> bool {
    let main = session.agents.main();
    main.is_called() || resume::has_called_descendant(&main)
}

/// Whether a stop has cut off subagents of that run's task, which nothing has taken up since.
pub fn has_cut_off_agents(session: &Session, last: &RunStart) -> bool {
    let children = session.agents.main().children();
    children.iter().any(|child| child.is_cut_off() && child.start().run >= last.first())
}

/// What the flags and its file now ask of the agent that answers, unless that run asked the same.
pub async fn new_demands(
    session: &Arc<Session>,
    last: &RunStart,
) -> Result<Option<(Arc<AgentHandle>, String)>, Error> {
    let sole = sole_agent(session, last);
    let name = sole.as_ref().map(|agent| agent.start().name.clone());
    let shared = session.clone();
    let definition = blocking(move || match name {
        Some(name) => shared.services.catalog().find(&name),
        None => shared.main_definition(None),
    });
    let acceptance = plan::acceptance_of(session, &*definition.await?, session.acceptance.clone())?;
    let Some(asked) = acceptance.announcement() else { return Ok(None) };

    let agent = sole.unwrap_or_else(|| session.agents.main());
    let number = last.number;
    let stored = session.services.secrets.mask(&asked).into_owned();
    let fold = move |(run, was_told): &mut (u32, bool), event: Event| match event.kind {
        EventKind::Started(start) => *run = start.run,
        EventKind::Mail(mail) => *was_told |= *run == number && mail.prompt.text == stored,
        _ => {}
    };
    let own = Selection::Agent(agent.id.clone());
    let (_, was_told) = session.journal.replay(own, (0, false), fold).await?;
    Ok((!was_told).then_some((agent, asked)))
}
