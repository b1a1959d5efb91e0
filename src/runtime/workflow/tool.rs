//! The tool with which the main agent writes and runs a workflow.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::launch;
use crate::agent::report;
use crate::definition::Source;
use crate::permission::Action;
use crate::runtime::agent_tools::child;
use crate::session::{AgentHandle, Context};
use crate::tool::{Builtin, Fault, Job, Order, Output};
use crate::types::event::Start;
use crate::types::receipt::Trigger;
use crate::types::workflow::{Launch, Origin};
use crate::util::text::{has_word, one_line};
use crate::workflow::{Script, TYPES};

const GUIDE: &str = include_str!("../../../agents/prompts/workflow.md");

#[derive(Default)]
pub struct RunWorkflow {
    /// The call whose script the user was last shown, and that script's text.
    shown: Mutex<Option<(Input, String)>>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Input {
    script: Option<String>,
    name: Option<String>,
    /// JSON or text
    #[schemars(with = "Option<String>")]
    args: Option<Value>,
    #[schemars(extend("unlisted" = true))]
    script_path: Option<String>,
    #[schemars(extend("unlisted" = true))]
    resume_from_run_id: Option<String>,
    #[schemars(extend("unlisted" = true))]
    description: Option<String>,
}

/// Where nobody could approve a script, the tool would only cost tokens.
pub fn is_of_use(cx: &Context) -> bool {
    let is_allowed = || {
        let permit = cx.rule_on(RunWorkflow::NAME, &Value::Null, &Action::Other);
        permit.is_ok_and(|permit| permit.approval.is_none())
    };
    // The tool list never changes, so it must be there before such a skill is used.
    let skill_allows = || {
        let mut rules = cx.run.skills.iter().flat_map(|skill| &skill.allowed_tools);
        rules.any(|rule| rule.split('(').next() == Some(RunWorkflow::NAME))
    };
    let can_ask = cx.session.questions.is_some();
    cx.is_main()
        && (can_ask || has_word(&cx.run.typed, "workflow") || is_allowed() || skill_allows())
}

/// Some models fill every optional argument, with an empty string.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

impl Input {
    /// `None` if it asks for the guide.
    fn script(&self, cx: &Context) -> Result<Option<Script>, Fault> {
        let script = match (given(&self.script_path), given(&self.script), given(&self.name)) {
            (None, None, None) => return Ok(None),
            (None, Some(text), _) => Script::parse(text.into(), None, Source::Flag),
            (path, _, name) => launch::find(cx, name, path),
        };
        let checked = script.and_then(|it| it.check_agents(&cx.run.catalog).map(|()| it));
        Ok(Some(checked.map_err(|why| format!("{why}\nCall Workflow with {{}} for its guide."))?))
    }

    fn earlier(&self, cx: &Context) -> Result<Option<Arc<AgentHandle>>, Fault> {
        let Some(id) = given(&self.resume_from_run_id) else { return Ok(None) };
        let earlier = child(cx, id)?;
        if !earlier.start().is_workflow() || earlier.is_running() {
            return Err(format!("{id} is not a workflow that has ended.").into());
        }
        Ok(Some(earlier))
    }
}

impl Builtin for RunWorkflow {
    type Input = Input;
    const NAME: &str = "Workflow";
    const DESCRIPTION: &str = "Run a script that starts many subagents, if the user asks for a \
        workflow. Call it with {} first, for the guide.";
    const ORDER: Order = Order::Delegates;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        input.earlier(cx)?;
        Ok(if input.script(cx)?.is_some() { Action::Other } else { Action::Harmless })
    }

    async fn diff(&self, input: Input, cx: &Context) -> Option<String> {
        let script = input.script(cx).ok()??;
        let args = input.args.as_ref().map_or(String::new(), |args| format!("// args: {args}\n"));
        let whole = format!("{args}{}\n", script.text.trim_end());
        let diff = similar::TextDiff::from_lines("", &whole);
        let diff = diff.unified_diff().header("/dev/null", &script.name).to_string();
        *self.shown.lock() = Some((input, script.text));
        Some(diff)
    }

    async fn run(&self, input: Input, Job { cx, call, .. }: Job<'_>) -> Result<Output, Fault> {
        let Some(script) = input.script(cx)? else { return Ok(guide(cx).into()) };
        let shown = self.shown.lock().take_if(|(asked, _)| *asked == input);
        if shown.is_some_and(|(_, text)| text != script.text) {
            return Err("The script has changed since the user saw it. Call again.".into());
        }
        let earlier = input.earlier(cx)?;
        let about = given(&input.description).unwrap_or(&script.description);
        let start = Start {
            description: one_line(about, 120),
            reason: one_line(about, 120),
            trigger: Trigger::Auto,
            call_id: earlier
                .as_ref()
                .map_or(Some(call.id.clone()), |it| it.start().call_id.clone()),
            background: earlier.is_some() || cx.session.questions.is_some(),
            ..Start::default()
        };
        let origin = Origin::Stored(cx.session.journal.keep(script.text.into_bytes()));
        let launch = Launch { name: script.name, origin, args: input.args, trusted: false };
        let is_continued = earlier.is_some();
        let workflow = launch::start(cx, Arc::new(launch), start, earlier);
        let workflow = workflow.map_err(|error| error.to_string())?;
        if is_continued {
            let id = &workflow.id;
            return Ok(
                format!("agent_id: {id}\nIt goes on; its result will come as a message.").into()
            );
        }
        Ok(report::as_call_result(workflow).await)
    }
}

fn guide(cx: &Context) -> String {
    let entry = |script: &Script| {
        let when = script.when_to_use.as_deref().unwrap_or_default();
        format!("- {}: {}\n", script.name, one_line(&format!("{} {when}", script.description), 600))
    };
    let saved: String = cx.services.workflows().scripts.iter().map(entry).collect();
    format!("{GUIDE}\n{TYPES}\nSaved workflows, for `name`:\n{saved}")
}
