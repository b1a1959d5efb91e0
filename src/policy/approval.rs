//! Asking the user whether a call may run, and saving an answer that is to last.

use serde_json::json;

use super::gate::Subject;
use super::permit::Approval;
use crate::config::HookEvent;
use crate::hooks;
use crate::permission::{self, Action, Call};
use crate::session::Context;
use crate::tool::Fault;
use crate::types::event::{Ask, Decision};
use crate::types::message::ToolCall;
use crate::types::mode::Mode;
use crate::util::path::resolve;
use crate::util::text::one_line;

pub(super) async fn ask_user(
    cx: &Context,
    subject: Subject<'_>,
    call: &ToolCall,
    action: &Action,
    Approval { reason, firm }: Approval,
) -> Result<(), Fault> {
    let judged = Call { tool: &call.name, input: &call.input, action, scope: &cx.scope() };
    let is_once_only = firm || cx.services.places.managed.keeps_allow_rules();
    let rules = if is_once_only { Vec::new() } else { permission::suggest_rules(&judged) };
    let questions = if cx.mode() == Mode::DontAsk { None } else { cx.session.questions.as_ref() };
    let Some(questions) = questions else {
        let fix = match action {
            _ if rules.is_empty() => String::new(),
            Action::Edit(path) if resolve(path).starts_with(&cx.bounds.checkout) => {
                "; the user can allow edits with --permission-mode acceptEdits".into()
            }
            _ => format!(
                "; the user can allow it with --allowedTools '{}'",
                one_line(&rules.join(","), 200).replace('\'', r"'\''")
            ),
        };
        return Err(Fault::Unapproved(format!(
            "it needs approval ({reason}), and nobody can be asked{fix}"
        )));
    };
    let diff = match subject.part {
        Some(part) => part.preview(call, cx),
        None => subject.tool.preview(&call.input, cx).await,
    };
    let message = format!("deputize needs your permission to use {}", call.name);
    let details = json!({"message": message, "notification_type": "permission_prompt"});
    hooks::at(cx, HookEvent::Notification, Some("permission_prompt"), details).await;
    let ask = Ask::Approval { call: call.clone(), reason, diff, rules: rules.clone() };
    match questions.ask(&cx.handle, ask).await {
        Decision::Always if !rules.is_empty() => {
            remember(cx, &rules);
            Ok(())
        }
        Decision::Once | Decision::Always => Ok(()),
        Decision::Refuse(None) => Err(Fault::Refused("the user declined".into())),
        Decision::Refuse(Some(why)) | Decision::Reply(why) => {
            Err(Fault::Refused(format!("the user declined: {why}")))
        }
    }
}

fn remember(cx: &Context, rules: &[String]) {
    let services = &cx.services;
    let mut in_force = cx.session.rules.write();
    in_force.allow.extend(rules.iter().filter_map(|text| services.rule(text).ok()));
    let fault = crate::config::save_allow_rules(&services.places.root, rules).err();
    let untrusted = (!services.config.trusted).then(|| "run `deputize trust` to keep it".into());
    if let Some(why) = fault.map(|error| error.to_string()).or(untrusted) {
        cx.handle.warn(format!("the approval holds for this conversation only: {why}"));
    }
}
