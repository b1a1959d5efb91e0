//! What is left to do of a conversation's last run.

use std::sync::Arc;

use super::node::Node;
use super::tree::Tree;
use crate::agent::notes;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, MAIN, RunStart};
use crate::types::receipt::{Receipt, Status};
use crate::util::disk::blocking;
use crate::util::text::one_line;

impl Tree {
    /// The main agent's receipt for that run. A later compaction has its own, which is no result.
    pub async fn ending_of(&self, last: &RunStart) -> Result<Receipt, Error> {
        let (main, number) = (self.main(), last.number);
        if main.start().run == number {
            return Ok(main.recorder.receipt());
        }
        let fold = move |(receipt, is_over): &mut (Receipt, bool), event: Event| {
            *is_over |= matches!(&event.kind, EventKind::Started(start) if start.run > number);
            if !*is_over {
                receipt.apply(&event.kind);
            }
        };
        let own = Selection::Agent(MAIN.into());
        Ok(self.commons.journal.replay(own, (Receipt::new(MAIN), false), fold).await?.0)
    }

    /// The mentioned agent whose report is that run's answer, if there is one.
    pub fn sole_agent(&self, last: &RunStart) -> Option<Arc<Node>> {
        match &self.main().children()[..] {
            [only] if last.direct == 1 => Some(only.clone()),
            _ => None,
        }
    }

    pub fn has_waiting_messages(&self) -> bool {
        let main = self.main();
        main.mailbox.has_mail() || main.children().iter().any(|child| child.has_unread_message())
    }

    /// What the flags and its file now ask of the agent that answers, unless that run asked the same.
    pub async fn new_terms(
        self: &Arc<Self>,
        last: &RunStart,
    ) -> Result<Option<(Arc<Node>, String)>, Error> {
        let (tree, sole) = (self.clone(), self.sole_agent(last));
        let name = sole.as_ref().map(|node| node.start().name.clone());
        let definition = blocking(move || match name {
            Some(name) => tree.catalog().find(&name).map_err(Error::usage),
            None => tree.main_definition(None),
        });
        let terms = self.terms_for(&*definition.await?, self.terms.clone())?;
        let Some(asked) = terms.announcement() else { return Ok(None) };

        let (node, number) = (sole.unwrap_or_else(|| self.main()), last.number);
        let stored = self.commons.secrets.mask(&asked).into_owned();
        let fold = move |(run, was_told): &mut (u32, bool), event: Event| match event.kind {
            EventKind::Started(start) => *run = start.run,
            EventKind::Mail(mail) => *was_told |= *run == number && mail.prompt.text == stored,
            _ => {}
        };
        let own = Selection::Agent(node.id().to_owned());
        let (_, was_told) = self.commons.journal.replay(own, (0, false), fold).await?;
        Ok((!was_told).then_some((node, asked)))
    }
}

/// What an agent that ended so is told when its task is taken up.
pub fn carry_on_note(ending: &Receipt) -> Option<String> {
    match (ending.status, &ending.error) {
        (Status::Completed, _) => None,
        (Status::CheckFailed, Some(why)) => {
            Some(format!("{} It ended like this: {}", notes::CARRY_ON, one_line(why, 600)))
        }
        _ => Some(notes::CARRY_ON.to_owned()),
    }
}
