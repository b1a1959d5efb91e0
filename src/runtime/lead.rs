//! What the main agent does besides its loop: it sees that the user's orders are carried out.

use std::sync::Arc;

use super::mention::Mentions;
use super::node::Node;
use super::parent::{Brief, Parent};
use crate::agent::{Agent, Halt, Report, Terms};
use crate::definition::Definition;
use crate::event::{Activity, Start};
use crate::message::{Message, Prompt};
use crate::receipt::{Receipt, Status};
use crate::text::one_line;
use crate::tool::{Fault, skill_text};

/// The main agent's duties beyond its own loop.
pub struct Lead {
    pub mentions: Mentions,
    /// What came with the prompt, for the agents that the runtime itself starts.
    pub attached: Prompt,
}

impl Lead {
    pub async fn lead(&mut self, parent: &Arc<Parent>, agent: &mut Agent) -> Result<Report, Halt> {
        let (run, node) = (&parent.run, &parent.node);
        if !node.start().resumed {
            agent.close_calls().await;
            announce_changes(parent, agent);
            use_skill(parent).await;
        }
        for child in node.children().iter().filter(|child| child.has_unread_message()) {
            parent.message_child(child, None).await?;
        }
        if let Some(lines) = self.mentions.lines.take() {
            // After a crash, those that had started are already on their way.
            for (definition, task) in lines.into_iter().skip(node.children().len()) {
                let terms =
                    if run.direct == 1 { parent.tree.terms.clone() } else { Terms::default() };
                self.order(parent, &definition, &task, terms).await?;
            }
            agent.read_mail();
            node.recorder.activity(Activity::Waiting);
            node.mailbox.all_reported().await;
            if let [only] = &node.children()[..] {
                agent.read_mail();
                return pass_on(only);
            }
        }
        loop {
            let report = agent.work().await?;
            let started: Vec<_> = node
                .family()
                .iter()
                .skip(1)
                .map(|node| node.start())
                .filter(|it| it.run == run.number)
                .collect();
            let mut skipped = std::mem::take(&mut self.mentions.agents);
            skipped.retain(|agent| !started.iter().any(|start| start.name == agent.name));
            if skipped.is_empty() {
                return keep_to_gates(parent, report);
            }
            for definition in skipped {
                self.order(parent, &definition, &run.typed, Terms::default()).await?;
            }
        }
    }

    /// Starts a mentioned agent in the main agent's stead.
    async fn order(
        &self,
        parent: &Parent,
        definition: &Definition,
        task: &str,
        terms: Terms,
    ) -> Result<(), Halt> {
        let text = format!("{task}\n\n{}", self.attached.text).trim_end().to_owned();
        let start = Start {
            name: definition.name.clone(),
            description: one_line(task, 120),
            reason: format!("the user mentioned @{}", definition.handle()),
            background: true,
            ..Start::default()
        };
        let brief =
            Brief { prompt: Prompt { text, images: self.attached.images.clone() }, start, terms };
        let refused = |(Fault::Failed(why) | Fault::Refused(why))| {
            format!("@{} did not start: {why}", definition.handle())
        };
        Ok(parent.start_child(brief).await.map(drop).map_err(refused)?)
    }
}

/// One agent's report is the answer, and its status the run's.
fn pass_on(child: &Node) -> Result<Report, Halt> {
    let receipt = child.recorder.receipt();
    match receipt.status {
        Status::Completed => {
            Ok(Report { text: receipt.report, structured: receipt.structured_output })
        }
        status => Err(Halt {
            status,
            error: receipt.error.unwrap_or_default(),
            report: Some(receipt.report),
        }),
    }
}

/// A gate that the user ordered is the run's, whatever the main agent makes of its verdict.
fn keep_to_gates(parent: &Parent, report: Report) -> Result<Report, Halt> {
    let family = parent.node.family();
    let Some(gate) = family.iter().find(|node| parent.run.is_closed_gate(node)) else {
        return Ok(report);
    };
    let Receipt { name, error, .. } = gate.recorder.receipt();
    let error = format!("@{name}: {}", error.unwrap_or_default());
    Err(Halt { status: Status::CheckFailed, error, report: Some(report.text) })
}

/// The system prompt never changes, so later edits to agents and skills come as a message.
fn announce_changes(parent: &Parent, agent: &Agent) {
    let said = |text: &str| {
        let holds = |message: &Arc<Message>| matches!(&**message, Message::User(prompt) if prompt.text.contains(text));
        agent.setup.system.contains(text) || agent.history.messages.iter().any(holds)
    };
    if agent.history.messages.is_empty() {
        return;
    }
    let lists = [
        ("Agent", "subagents", parent.listing().text),
        ("Skill", "skills", parent.cx.knowledge.skills.listing()),
    ];
    for (tool, what, list) in lists {
        if agent.toolbox.get(tool).is_some() && !said(list.trim()) {
            parent.node.tell(format!("The {what} have changed. These are available now:\n{list}"));
        }
    }
}

/// A prompt of the form `/name arguments` brings that skill's text with it.
async fn use_skill(parent: &Parent) {
    let Some(command) = parent.run.typed.trim().strip_prefix('/') else { return };
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    if let Some(skill) = parent.cx.knowledge.skills.get(name).filter(|skill| skill.user_invocable) {
        parent.node.tell(skill_text(&parent.cx, skill, arguments.trim()).await);
    }
}
