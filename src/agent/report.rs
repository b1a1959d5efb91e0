//! A subagent's report and footer, as its parent gets them.

use std::sync::Arc;

use crate::session::AgentHandle;
use crate::tool::Output;
use crate::types::event::Mail;
use crate::types::receipt::{Receipt, Status};

/// The result of the Agent call that started `child`, once there is one.
pub async fn as_call_result(child: Arc<AgentHandle>) -> Output {
    match child.call_receipt().await {
        Some(receipt) => report(&child, receipt),
        None => format!(
            "agent_id: {}\nIt runs in the background, and its report will arrive as a message. Do not poll.",
            child.id
        )
        .into(),
    }
}

/// The message that a finished background agent sends.
pub fn as_mail(child: &AgentHandle) -> Mail {
    let Output { text, footer, .. } = report(child, child.receipt());
    let start = child.start();
    let text = format!("Report from the subagent {} ({}):\n{text}", start.name, start.description);
    Mail { prompt: text.into(), footer }
}

fn report(agent: &AgentHandle, receipt: Receipt) -> Output {
    let is_error = receipt.status != Status::Completed;
    let mut footer = receipt.footer();
    let mut text = receipt.report;
    if is_error && text.trim().is_empty() {
        // It stopped before it could pass their work on.
        let told = |child: &Arc<AgentHandle>| {
            let Receipt { name, status, report, .. } = child.receipt();
            let heading = format!("From its subagent {name} ({status}):");
            (!report.trim().is_empty()).then(|| format!("{heading}\n{report}"))
        };
        text = helpers(agent).iter().filter_map(told).collect::<Vec<_>>().join("\n\n");
    }
    // In a worktree, git's list has their changes too.
    if !agent.start().worktree {
        let mut below = Receipt::new("");
        add_changes_below(agent, &mut below);
        footer.extend(below.changes().map(|files| format!("\nfiles_changed_below: {files}")));
    }
    if is_error && agent.has_mail() {
        footer.push_str("\nunread: it did not get to its last message; SendMessage continues it");
    }
    Output { is_error, footer: Some(footer), ..text.into() }
}

/// Its children in the run that it is in.
fn helpers(agent: &AgentHandle) -> Vec<Arc<AgentHandle>> {
    let run = agent.start().run;
    agent.children().into_iter().filter(|child| child.start().run == run).collect()
}

/// Adds what those below it changed in its own checkout.
fn add_changes_below(agent: &AgentHandle, sum: &mut Receipt) {
    for child in helpers(agent).iter().filter(|child| !child.start().worktree) {
        child.read(|receipt| sum.add_changes(receipt));
        add_changes_below(child, sum);
    }
}
