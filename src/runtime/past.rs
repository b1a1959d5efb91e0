//! A stored conversation's tree, folded from its events.

use std::collections::HashMap;
use std::sync::Arc;

use super::node::Node;
use crate::journal::Journal;
use crate::types::event::{EventKind, Mail, RunStart, Start};
use crate::types::receipt::Receipt;

#[derive(Default)]
pub struct Past {
    pub agents: HashMap<String, PastAgent>,
    pub last_run: Option<Arc<RunStart>>,
    pub run_count: u32,
}

pub struct PastAgent {
    rank: usize,
    receipt: Receipt,
    start: Arc<Start>,
    mail: Vec<Arc<Mail>>,
}

impl Past {
    pub fn apply(&mut self, id: String, event: &EventKind) {
        let rank = self.agents.len();
        let new = |id: &String| PastAgent {
            rank,
            receipt: Receipt::new(id),
            start: Arc::default(),
            mail: Vec::new(),
        };
        let agent = self.agents.entry(id).or_insert_with_key(new);
        agent.receipt.apply(event);
        match event {
            EventKind::RunStarted(run) | EventKind::RunResumed(run) => {
                self.last_run = Some(run.clone())
            }
            EventKind::Started(start) => {
                (agent.start, self.run_count) = (start.clone(), self.run_count.max(start.run))
            }
            EventKind::Mail(mail) => agent.mail.push(mail.clone()),
            EventKind::Delivered(count) => drop(agent.mail.drain(..agent.mail.len().min(*count))),
            _ => {}
        }
    }

    pub fn into_nodes(self, journal: &Arc<Journal>) -> HashMap<String, Arc<Node>> {
        let node = |(id, past): (String, PastAgent)| {
            (id, Node::new(journal, past.rank, past.receipt, past.start, past.mail))
        };
        let nodes: HashMap<String, Arc<Node>> = self.agents.into_iter().map(node).collect();
        for child in nodes.values() {
            let start = child.start();
            if let Some(parent) = start.parent.as_ref().and_then(|id| nodes.get(id)) {
                parent.adopt(child, start.call_id.as_deref());
            }
        }
        nodes
    }
}
