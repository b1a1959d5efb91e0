//! Approvals and the main agent's questions, as permission requests.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, ToolCallContent, ToolCallUpdate,
    ToolCallUpdateFields,
};
use deputize::event::{Ask, Decision, Question};
use deputize::message::ToolCall;
use serde_json::{Value, json};

use super::feed::{Feed, Outlet};
use super::{calls, detail, meta};

const ONCE: &str = "allow";
const ALWAYS: &str = "always";
const REFUSE: &str = "refuse";

/// What the user answered.
pub struct Answer {
    pub decision: Decision,
    /// What the user typed beside an approval, for the agent that asked.
    pub note: Option<String>,
}

/// Sends the question. There is no answer if the editor has gone: the run is then suspended,
/// and must not record a refusal that nobody made.
pub fn put(
    feed: &mut Feed,
    agent: &str,
    question: Arc<Question>,
) -> impl Future<Output = Option<Answer>> + use<> {
    let mut details = json!({"agentId": agent, "agentName": feed.name_of(agent)});
    let (about, options) = match &question.ask {
        Ask::Approval { call, reason, diff, rules, .. } => {
            let mut about = feed.reveal(agent, call);
            about.fields.content = Some(evidence(call, reason, diff.as_deref(), &about.fields));
            let mut options = vec![PermissionOption::new(ONCE, "Allow", Kind::AllowOnce)];
            if !rules.is_empty() {
                let name = format!("Always allow {}", rules.join(", "));
                options.push(PermissionOption::new(ALWAYS, name, Kind::AllowAlways));
            }
            options.push(PermissionOption::new(REFUSE, "Refuse", Kind::RejectOnce));
            (about, options)
        }
        Ask::Choice { question: text, options, multiple, .. } => {
            details["choice"] = json!({"multiple": multiple});
            let meanings: String = options
                .iter()
                .map(|(label, meaning)| format!("- **{label}** {meaning}\n"))
                .collect();
            let fields =
                ToolCallUpdateFields::new().title(text.clone()).content(vec![meanings.into()]);
            let choices = options.iter().enumerate().map(|(place, (label, _))| {
                PermissionOption::new(place.to_string(), label, Kind::AllowOnce)
            });
            let skip = PermissionOption::new(REFUSE, "Do not answer", Kind::RejectOnce);
            (ToolCallUpdate::new(feed.running_call(agent), fields), choices.chain([skip]).collect())
        }
        _ => {
            let skip = PermissionOption::new(REFUSE, "Do not answer", Kind::RejectOnce);
            (ToolCallUpdate::new(feed.running_call(agent), ToolCallUpdateFields::new()), vec![skip])
        }
    };
    let Outlet { editor, session } = feed.outlet.clone();
    let request = RequestPermissionRequest::new(session, about, options).meta(meta(details));
    let sent = editor.send_request(request);
    async move {
        match sent.block_task().await {
            Ok(response) => Some(answer(&question.ask, &response)),
            Err(error) if agent_client_protocol::is_incoming_transport_closed(&error) => None,
            Err(_) if editor.termination().is_some() => None,
            Err(error) => {
                let decision = Decision::Refuse(Some(format!("the editor failed: {error}")));
                Some(Answer { decision, note: None })
            }
        }
    }
}

/// All that the user approves, uncut: the change, the command or else the arguments.
fn evidence(
    call: &ToolCall,
    reason: &str,
    diff: Option<&str>,
    fields: &ToolCallUpdateFields,
) -> Vec<ToolCallContent> {
    let file = fields.locations.as_ref().and_then(|locations| locations.first());
    let mut content = match (diff, file, call.input["command"].as_str()) {
        (Some(diff), Some(file), _) => calls::change(&file.path, diff).0,
        (Some(diff), None, _) => vec![calls::verbatim(diff).into()],
        (None, _, Some(command)) if call.name == "Bash" => vec![calls::verbatim(command).into()],
        _ => vec![calls::verbatim(&format!("{:#}", call.input)).into()],
    };
    content.push(format!("Needs approval: {reason}").into());
    content
}

fn answer(ask: &Ask, response: &RequestPermissionResponse) -> Answer {
    let typed = detail(response.meta.as_ref(), "text").and_then(Value::as_str).map(str::to_owned);
    match decision(ask, response, typed.clone()) {
        decision @ (Decision::Once | Decision::Always) => Answer { decision, note: typed },
        decision => Answer { decision, note: None },
    }
}

fn decision(ask: &Ask, response: &RequestPermissionResponse, typed: Option<String>) -> Decision {
    let RequestPermissionOutcome::Selected(selected) = &response.outcome else {
        return Decision::Refuse(None);
    };
    match (ask, &*selected.option_id.0) {
        (Ask::Approval { .. }, ONCE) => Decision::Once,
        (Ask::Approval { .. }, ALWAYS) => Decision::Always,
        (Ask::Choice { options, .. }, id) => {
            let chosen = id.parse().ok().and_then(|place: usize| options.get(place));
            let answer = typed.or_else(|| chosen.map(|(label, _)| label.clone()));
            answer.map_or(Decision::Refuse(None), Decision::Reply)
        }
        _ => Decision::Refuse(typed),
    }
}
