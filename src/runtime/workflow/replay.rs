//! What a script has been told before, so that it can be told the same again, in the same order.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::session::Context;
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind};
use crate::types::workflow::Answered;
use crate::util::text::{hash, head};

#[derive(Default)]
pub struct Replay {
    answers: HashMap<String, (usize, Arc<Answered>)>,
    count: usize,
    /// How many answers there were when the workflow was last started anew.
    earlier: usize,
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
            EventKind::Answered(answer) => {
                self.answers.insert(answer.key.clone(), (self.count, answer));
                self.count += 1;
            }
            _ => {}
        }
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
