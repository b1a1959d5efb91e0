//! Running the calls of one turn.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::repeats::{Circling, Repeats};
use super::{Agent, Halt, notes, report};
use crate::policy::gate;
use crate::tool::{Order, Output};
use crate::types::event::EventKind;
use crate::types::message::{Message, ToolCall, ToolResult};
use crate::types::receipt::Status;

/// A queued subagent holds kilobytes, so the calls of a wider turn begin as others end.
const MOST_QUEUED: usize = 1000;

fn result(call_id: String, Output { text, images, is_error, .. }: Output) -> EventKind {
    EventKind::Message(Message::Result(ToolResult { call_id, text, images, is_error }).into())
}

fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Agent {
    /// Gives every open call its one result.
    pub(super) async fn run_calls(&mut self) -> Result<(), Halt> {
        let calls = self.history.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        let Self { cx, toolbox, history, .. } = self;
        let order = |call: &ToolCall| {
            // Its server may be starting still.
            let unknown = if call.name.starts_with("mcp__") { Order::Writes } else { Order::Reads };
            toolbox.get(&call.name).map_or(unknown, |tool| tool.order_of(&call.input, cx))
        };
        let mut waiting = calls.into_iter().map(|call| toolbox.unwrap(call)).enumerate().peekable();
        let mut running = FuturesUnordered::new();
        let mut reports = Vec::new();
        let mut signature = 0_u64;
        let mut unstarted = 0;
        // The running calls that are the agent's own work, and whether one of them writes.
        let mut busy = 0;
        let mut writing = false;
        let most_begun = cx.services.config.limits.parallel().saturating_add(MOST_QUEUED);
        loop {
            while running.len() < most_begun
                && let Some((place, call)) = waiting
                    .next_if(|(_, call)| !writing && (busy == 0 || order(call) != Order::Writes))
            {
                let order = order(&call);
                busy += usize::from(order != Order::Delegates);
                writing = order == Order::Writes;
                let was_begun = history.begun.contains(&call.id);
                let (id, asked) = (call.id.clone(), fingerprint((&call.name, &call.input)));
                let output = match cx.handle.child_of_call(&call.id) {
                    Some(child) => report::as_call_result(child).boxed(),
                    // A delegation that left no child had no effect, so it can be made again.
                    None if history.abandoned && order == Order::Delegates => {
                        unstarted += 1;
                        std::future::ready(Output::error(notes::NOT_STARTED)).boxed()
                    }
                    None if history.abandoned || (was_begun && order != Order::Delegates) => {
                        if was_begun && order == Order::Writes {
                            let call = format!("{} {}", call.name, call.summary());
                            cx.handle.warn(format!("`{call}` was interrupted, and not repeated"));
                        }
                        std::future::ready(Output::error(notes::INTERRUPTED)).boxed()
                    }
                    None => gate::pass(cx, toolbox, call).boxed(),
                };
                running.push(output.map(move |output| (place, id, asked, order, output)));
            }
            if busy == 0 && !running.is_empty() {
                cx.slot.release();
            }
            let Some((place, id, asked, order, output)) = running.next().await else { break };
            busy -= usize::from(order != Order::Delegates);
            writing &= order != Order::Writes;

            signature = signature.wrapping_add(fingerprint((asked, &output.text, &output.footer)));
            if output.footer.is_some() {
                // Its child's receipt holds it meanwhile.
                reports.push((place, id, output));
            } else {
                let event = result(id, output);
                history.apply(&event);
                cx.emit(event);
            }
        }
        drop(running);
        if unstarted > 0 {
            let why = "it is told to make them again if it goes on";
            cx.handle
                .warn(format!("{unstarted} of its calls had not started a subagent yet; {why}"));
        }

        reports.sort_by_key(|(place, ..)| *place);
        let share = self.share_for(
            reports.iter().map(|(.., output)| (&*output.text, output.footer.as_deref())),
        );
        for (_, id, output) in reports {
            let text = self.fit(&output.text, output.footer.as_deref(), share);
            self.record(result(id, Output { text, ..output }));
        }
        self.watch_for_loop(signature)
    }

    /// Closes the open calls without running any. Agent calls get their children's receipts.
    pub async fn close_calls(&mut self) {
        self.cx.handle.keep_draft();
        self.history.abandoned = true;
        self.repeats = Repeats::default();
        // With no repeats counted, nothing in it can halt.
        let _ = self.run_calls().await;
    }

    fn watch_for_loop(&mut self, signature: u64) -> Result<(), Halt> {
        match self.repeats.add(signature) {
            Circling::No => {}
            Circling::Warn => {
                self.cx
                    .handle
                    .warn("it made the same calls with the same results 3 times in a row");
                self.push(Message::user(notes::REPEATING));
            }
            Circling::Stop => {
                let why = "it made the same calls with the same results 6 times in a row";
                return Err(Halt::new(Status::Looping, why));
            }
        }
        Ok(())
    }
}
