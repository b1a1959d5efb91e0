//! One open conversation, and its prompt turns.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    AvailableCommandsUpdate, ConfigOptionUpdate, PromptRequest, PromptResponse, SessionUpdate,
    StopReason,
};
use deputize::event::{Decision, EventKind, MAIN};
use deputize::receipt::Status;
use deputize::{Conversation, Error, Events, Outcome, console};
use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::commands::{self, Done};
use super::feed::{Feed, Outlet};
use super::question::Answer;
use super::{input, meta, question, settings};

pub struct Session {
    pub conversation: Arc<Conversation>,
    /// Those on offer, each with what it is for.
    pub models: Vec<(String, String)>,
    outlet: Outlet,
    /// Held for the length of a turn.
    stream: Arc<tokio::sync::Mutex<(Events, Feed)>>,
    /// Cancels the latest turn.
    cancelled: Mutex<CancellationToken>,
}

impl Session {
    pub fn new(conversation: Conversation, feed: Feed, models: Vec<(String, String)>) -> Self {
        Self {
            models,
            outlet: feed.outlet.clone(),
            stream: Arc::new((conversation.events(), feed).into()),
            conversation: Arc::new(conversation),
            cancelled: Mutex::default(),
        }
    }

    pub fn offer_commands(&self) {
        let commands = AvailableCommandsUpdate::new(commands::available(&self.conversation));
        self.outlet.send(SessionUpdate::AvailableCommandsUpdate(commands), json!({}));
    }

    /// Whether the last run was interrupted, stopped or failed, so that `/continue` has work.
    pub async fn is_unfinished(&self) -> bool {
        let (_, feed) = &*self.stream.lock().await;
        let status = feed.tree.main().map(|main| main.receipt.status);
        self.conversation.was_interrupted()
            || matches!(status, Some(Status::Cancelled | Status::Failed))
    }

    /// Claims the turn at once, so that a cancellation right behind the prompt finds it.
    pub fn prompt(
        self: Arc<Self>,
        request: PromptRequest,
    ) -> Result<impl Future<Output = Result<PromptResponse, Error>> + use<>, Error> {
        let (blocks, withheld) = input::withhold(request.prompt, &self.conversation);
        let mut input = input::from_blocks(blocks)?;
        input.best_of = input::best_of(request.meta.as_ref())?;
        let busy = |_| Error::Usage("a run is under way; wait for it or cancel it".into());
        let mut stream = self.stream.clone().try_lock_owned().map_err(busy)?;
        let cancelled = CancellationToken::new();
        *self.cancelled.lock() = cancelled.clone();
        Ok(async move {
            let (events, feed) = &mut *stream;
            for path in withheld {
                feed.warn(&format!("{} is not attached: a deny rule covers it.", path.display()));
            }
            let conversation = &self.conversation;
            let model = conversation.model().ok();
            let work = commands::perform(conversation, input);
            let done = follow(conversation, work, events, feed, &cancelled).await;
            if conversation.model().ok() != model {
                let options = ConfigOptionUpdate::new(settings::options(&self));
                self.outlet.send(SessionUpdate::ConfigOptionUpdate(options), json!({}));
            }
            match done {
                _ if cancelled.is_cancelled() => Ok(PromptResponse::new(StopReason::Cancelled)),
                Ok(Done::Ran(outcome)) => response(&outcome),
                Ok(Done::Said(text)) => {
                    feed.say(&text);
                    Ok(PromptResponse::new(StopReason::EndTurn))
                }
                Err(error) => Err(error),
            }
        })
    }

    pub fn cancel(&self) {
        self.cancelled.lock().cancel();
        self.conversation.stop(MAIN);
    }

    /// Waits for the turn to end, and runs the closing hooks.
    pub async fn close(&self) {
        let _idle = self.stream.lock().await;
        self.conversation.close().await;
    }
}

/// Drives `work`, passing its events to the editor and the editor's answers back.
async fn follow<T>(
    conversation: &Conversation,
    work: impl Future<Output = T>,
    events: &mut Events,
    feed: &mut Feed,
    cancelled: &CancellationToken,
) -> T {
    let mut work = std::pin::pin!(work);
    // Dropping a request withdraws it from the editor.
    let mut requests = FuturesUnordered::new();
    let mut open = HashMap::<u64, AbortHandle>::new();
    let done = loop {
        tokio::select! {
            done = &mut work => break done,
            Some(_) = requests.next() => {}
            Some(event) = events.next() => {
                feed.show(&event);
                match event.kind {
                    // The cancellation came while there was no agent to stop.
                    EventKind::Started(_) if cancelled.is_cancelled() => {
                        conversation.stop(MAIN);
                    }
                    EventKind::Asked(asked) => {
                        let id = asked.id;
                        let answer = question::put(feed, &event.agent, asked);
                        let (request, handle) = abortable(settle(conversation, event.agent, id, answer));
                        requests.push(request);
                        open.insert(id, handle);
                    }
                    EventKind::Settled(id) => open.remove(&id).iter().for_each(AbortHandle::abort),
                    _ => {}
                }
            }
        }
    };
    std::iter::from_fn(|| events.try_next()).for_each(|event| feed.show(&event));
    done
}

/// Passes the user's answer on. A note goes first, so that the agent reads it with the result.
async fn settle(
    conversation: &Conversation,
    agent: String,
    question: u64,
    answer: impl Future<Output = Option<Answer>>,
) {
    let Some(Answer { mut decision, note }) = answer.await else { return };
    if let Some(note) = note
        && conversation.send(&agent, &note).await.is_err()
    {
        // The user may have allowed the call only on those terms.
        decision = Decision::Refuse(Some(note));
    }
    conversation.answer(question, decision);
}

fn response(outcome: &Outcome) -> Result<PromptResponse, Error> {
    if let Some(pause) = &outcome.paused {
        return Err(Error::Failed(console::paused(&pause.reason, pause.resume_at, "/continue")));
    }
    let reason = match outcome.main.status {
        Status::Failed => {
            return Err(Error::Failed(outcome.main.error.clone().unwrap_or_default()));
        }
        Status::Cancelled => StopReason::Cancelled,
        Status::TurnLimit => StopReason::MaxTurnRequests,
        Status::Budget => StopReason::MaxTokens,
        _ => StopReason::EndTurn,
    };
    let receipts: Vec<_> = outcome.receipts().collect();
    Ok(PromptResponse::new(reason).meta(meta(json!({"receipts": receipts}))))
}
