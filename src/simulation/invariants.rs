//! What must be true of the stored events, whatever happened.

use std::collections::HashMap;

use super::world::TOKENS;
use crate::types::event::{Event, EventKind, MAIN};
use crate::types::message::Message;
use crate::types::receipt::Status;

/// What is wrong with a conversation whose last run has completed.
pub fn faults(events: &[Event], budget: Option<u64>) -> Vec<String> {
    let mut agents: HashMap<&str, Vec<&EventKind>> = HashMap::new();
    events.iter().for_each(|event| agents.entry(&event.agent).or_default().push(&event.kind));
    let mut faults = Vec::new();
    for (id, own) in &agents {
        let found = [one_result_a_call(own), mail_is_read(own), reports_arrive_once(own, &agents)];
        let stopped = if *id == MAIN { None } else { stays_stopped(own) };
        faults.extend(found.into_iter().flatten().chain(stopped).map(|it| format!("{id}: {it}")));
    }
    faults.extend(budget.and_then(|budget| budget_holds(events, budget)));
    faults
}

fn messages<'a>(events: &[&'a EventKind]) -> impl Iterator<Item = &'a Message> {
    events.iter().filter_map(|event| match event {
        EventKind::Message(message) => Some(&**message),
        _ => None,
    })
}

fn status(events: &[&EventKind]) -> Status {
    let status = events.iter().rev().find_map(|event| match event {
        EventKind::Started(_) => Some(Status::Unfinished),
        EventKind::Finished(receipt) => Some(receipt.status),
        _ => None,
    });
    status.unwrap_or_default()
}

fn one_result_a_call(own: &[&EventKind]) -> Option<String> {
    let mut results: HashMap<&str, usize> = HashMap::new();
    for message in messages(own) {
        match message {
            Message::Assistant(answer) => {
                results.extend(answer.calls.iter().map(|it| (&*it.id, 0)))
            }
            Message::Result(result) => *results.entry(&result.call_id).or_default() += 1,
            Message::User(_) => {}
        }
    }
    // One that was closed while it was interrupted gets its results when it is continued.
    let least = match status(own) {
        Status::Unfinished => return Some("it never ended".into()),
        Status::Completed => 1,
        _ => 0,
    };
    let wrong = results.values().find(|count| !(least..=1).contains(*count))?;
    Some(format!("a call has {wrong} results"))
}

/// An agent completes only when it has read all that was sent to it.
fn mail_is_read(own: &[&EventKind]) -> Option<String> {
    let mut waiting = 0;
    for event in own {
        match event {
            EventKind::Mail(_) => waiting += 1,
            EventKind::Delivered(count) => waiting -= count,
            EventKind::Finished(receipt) if receipt.status == Status::Completed && waiting > 0 => {
                return Some("it completed with unread mail".into());
            }
            _ => {}
        }
    }
    None
}

fn reports_arrive_once(
    own: &[&EventKind],
    agents: &HashMap<&str, Vec<&EventKind>>,
) -> Option<String> {
    let receipts = own.iter().filter_map(|event| match event {
        EventKind::Finished(receipt) => Some(receipt),
        _ => None,
    });
    let receipts: Vec<_> = receipts.collect();
    let last = receipts.last()?;
    let parent = &agents[last.parent.as_deref()?];
    let footer = format!("agent_id: {}\nstatus:", last.id);
    let arrivals = messages(parent).map(|message| match message {
        Message::User(prompt) => prompt.text.matches(&footer).count(),
        Message::Result(result) => result.text.matches(&footer).count(),
        Message::Assistant(_) => 0,
    });
    let arrived: usize = arrivals.sum();
    let is_all_read = status(parent) == Status::Completed;
    (arrived > receipts.len() || (is_all_read && arrived < receipts.len()))
        .then(|| format!("it ended {} times, and {arrived} reports arrived", receipts.len()))
}

/// From being stopped until it is sent a message, an agent neither answers nor calls.
fn stays_stopped(own: &[&EventKind]) -> Option<String> {
    let mut is_stopped = false;
    let mut has_completed = false;
    for event in own {
        match event {
            EventKind::Started(_) => has_completed = false,
            EventKind::Stopped => is_stopped = !has_completed,
            EventKind::Finished(receipt) if receipt.status == Status::Completed => {
                is_stopped = false;
                has_completed = true;
            }
            EventKind::Mail(mail) if mail.prompt.kind.is_message() => is_stopped = false,
            EventKind::CallStarted(_) | EventKind::Spent(..) if is_stopped => {
                return Some("it ran after it was stopped".into());
            }
            _ => {}
        }
    }
    None
}

fn budget_holds(events: &[Event], budget: u64) -> Option<String> {
    let mut spent = 0;
    for event in events {
        match &event.kind {
            EventKind::RunStarted(_) => spent = 0,
            EventKind::Spent(usage, _) => spent += usage.total(),
            _ => {}
        }
        if spent > budget + TOKENS {
            return Some(format!("a run spent {spent} tokens of {budget}"));
        }
    }
    None
}
