//! What a script has been told before, so that it can be told the same again, in the same order.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::session::Context;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::types::receipt::Status;
use crate::types::workflow::Answered;
use crate::util::text::{hash, head};

#[derive(Default)]
pub struct Replay {
    answers: HashMap<String, (usize, Arc<Answered>)>,
    count: usize,
    /// How many answers there were when the workflow was last started anew.
    earlier: usize,
    /// How it had ended then.
    ending: Status,
    /// The position of the latest result, of those given so far, that came with changed files.
    changed_at: usize,
    /// How often the script has made each call.
    made: HashMap<String, usize>,
}

pub struct Recorded {
    pub position: usize,
    pub answer: Arc<Answered>,
    /// The workflow has ended since, and was told to go on.
    pub is_earlier: bool,
}

impl Replay {
    pub async fn load(cx: &Context) -> Result<Self, Error> {
        let own = Selection::Agent(cx.handle.id.clone());
        cx.session.journal.replay(own, Self::default(), Self::apply).await
    }

    fn apply(&mut self, event: Event) {
        match event.kind {
            EventKind::Started(start) if !start.resumed => self.earlier = self.count,
            EventKind::Finished(receipt) => self.ending = receipt.status,
            EventKind::Answered(answer) => {
                self.answers.insert(answer.key.clone(), (self.count, answer));
                self.count += 1;
            }
            _ => {}
        }
    }

    /// Notes that the script has had a result that came with changed files. A new one has no position.
    pub fn note_change(&mut self, position: Option<usize>) {
        self.changed_at = self.changed_at.max(position.unwrap_or(usize::MAX));
    }

    /// Whether the result of a command or a merge may be given again. A command's is void if files
    /// have changed since, and a failure if the workflow has failed and the user has it go on.
    pub fn stands(&self, recorded: &Recorded) -> bool {
        let value = &recorded.answer.value;
        let exit_code = value.get("exitCode");
        let has_failed = exit_code.is_some_and(|code| code != 0) || value["status"] == "conflict";
        let is_stale = exit_code.is_some() && recorded.position < self.changed_at;
        let is_retried = has_failed && recorded.is_earlier && self.ending != Status::Completed;
        !is_stale && !is_retried
    }

    /// The key of the next call with these arguments, and its answer if it has had one.
    pub fn look_up(&mut self, mut arguments: Value) -> (String, Option<Recorded>) {
        arguments.sort_all_objects();
        let kind = head(&hash(arguments.to_string().as_bytes()), 24).to_owned();
        let times = self.made.entry(kind.clone()).or_default();
        *times += 1;
        let key = format!("{kind}-{times}");
        let recorded = self.answers.remove(&key).map(|(position, answer)| Recorded {
            position,
            answer,
            is_earlier: position < self.earlier,
        });
        (key, recorded)
    }
}
