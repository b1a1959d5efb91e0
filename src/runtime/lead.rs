//! What the main agent does besides its loop: it sees that the user's orders are carried out.

use std::sync::Arc;

use super::mention::Mentions;
use super::node::Node;
use super::parent::{Brief, Parent};
use super::sequel::carry_on_note;
use crate::agent::{Agent, Halt, Report, Terms};
use crate::definition::Definition;
use crate::tool::{Fault, skill_text};
use crate::types::event::{Activity, MAIN, Start};
use crate::types::message::{Message, Prompt};
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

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
            for child in node.children().iter().filter(|child| child.start().run != run.number) {
                parent.message_child(child, carry_on_note(&child.recorder.receipt())).await?;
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
                let report = keep_to_orders(parent, report)?;
                return parent.vouch_for(report, &agent.terms).await;
            }
            for definition in skipped {
                // One from an earlier run has the brief and the attachments already.
                let earlier = Order::of(node, &definition.name, parent.first_run()).to_take_up();
                for child in &earlier {
                    let note = carry_on_note(&child.recorder.receipt());
                    parent.message_child(child, note).await?;
                }
                if earlier.is_empty() {
                    self.order(parent, &definition, &run.typed, Terms::default()).await?;
                }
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

/// The starts of an agent that the user ordered, oldest first.
pub struct Order(Vec<Arc<Node>>);

impl Order {
    /// Those from the run `since` on: by the main agent, or failing that by any below it.
    pub fn of(main: &Arc<Node>, name: &str, since: u32) -> Self {
        let mut starts = main.family().split_off(1);
        starts.retain(|node| node.start().name == name && node.start().run >= since);
        if starts.iter().any(|node| is_mains(node)) {
            starts.retain(|node| is_mains(node));
        }
        starts.sort_by_key(|node| node.rank);
        Self(starts)
    }

    pub fn is_carried_out(&self) -> bool {
        !self.0.is_empty() && self.failures().next().is_none()
    }

    /// Those that did not complete, unless a model started the agent again and it did.
    fn failures(&self) -> impl Iterator<Item = &Arc<Node>> {
        let makes_good =
            |node: &Arc<Node>| node.status() == Status::Completed && node.start().call_id.is_some();
        let after = self.0.iter().rposition(makes_good).map_or(0, |place| place + 1);
        self.0[after..].iter().filter(|node| node.status() != Status::Completed)
    }

    /// The main agent's children that must go on: those that failed, or else the latest.
    fn to_take_up(&self) -> Vec<Arc<Node>> {
        let mut nodes: Vec<_> = self.failures().cloned().collect();
        if nodes.is_empty() {
            nodes.extend(self.0.last().cloned());
        }
        nodes.retain(|node| is_mains(node));
        nodes
    }
}

fn is_mains(node: &Node) -> bool {
    node.start().parent.as_deref() == Some(MAIN)
}

/// A gate that the user ordered is the run's, whatever the main agent makes of its verdict. So is
/// the failure of any agent that they ordered, if they are not there to see it.
fn keep_to_orders(parent: &Parent, report: Report) -> Result<Report, Halt> {
    let (run, main) = (&parent.run, &parent.node);
    let mut failed = main.family().into_iter().find(|node| run.is_closed_gate(node));
    if failed.is_none() && parent.cx.commons.questions.is_none() {
        let failure =
            |name: &String| Order::of(main, name, parent.first_run()).failures().next().cloned();
        failed = run.mentioned.iter().find_map(failure);
    }
    let Some(failed) = failed else { return Ok(report) };
    let Receipt { name, status, error, .. } = failed.recorder.receipt();
    let error = format!("@{name} ended as {status}: {}", error.unwrap_or_default());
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
