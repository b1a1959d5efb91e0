//! Showing a stored conversation again.

use deputize::event::{Event, EventKind, MAIN};
use deputize::receipt::Status;

use super::Feed;
use super::text::Level;

impl Feed {
    pub fn replay(&mut self, stored: Vec<Event>, was_interrupted: bool) {
        let events = without_rewound(stored);
        self.replaying = true;
        for (place, event) in events.iter().enumerate() {
            match &event.kind {
                EventKind::RunStarted(run) if !was_typed(&run.prompt, &events[place..]) => {}
                _ => self.show(event),
            }
        }
        self.replaying = false;

        self.tree.end_replay();
        self.send_usage();

        let agents = self.tree.agents().iter();
        let unfinished = agents.filter(|agent| agent.receipt.status == Status::Unfinished);
        for id in unfinished.map(|agent| agent.id().to_owned()).collect::<Vec<_>>() {
            self.abandon_calls(&id);
            self.draw_card(&id, false);
        }
        if was_interrupted {
            self.notice(MAIN, Level::Warning, "This run was interrupted. /continue carries it on.");
        }
    }
}

/// Leaves out the runs that the user went back from.
fn without_rewound(stored: Vec<Event>) -> Vec<Event> {
    let mut kept: Vec<Event> = Vec::new();
    for event in stored {
        match event.kind {
            EventKind::Rewound(first) => {
                let is_undone = |it: &Event| matches!(&it.kind, EventKind::RunStarted(run) if run.number >= first);
                kept.truncate(kept.iter().position(is_undone).unwrap_or(kept.len()));
            }
            _ => kept.push(event),
        }
    }
    kept
}

/// A run that carries an earlier one on bears its prompt, which the main agent is not sent again.
fn was_typed(prompt: &str, following: &[Event]) -> bool {
    let mut own = following.iter().filter(|event| event.agent == MAIN);
    let sent = own.find_map(|event| match &event.kind {
        EventKind::Mail(mail) => Some(mail.prompt.text.contains(prompt)),
        EventKind::Message(_) | EventKind::Finished(_) => Some(false),
        _ => None,
    });
    sent == Some(true)
}
