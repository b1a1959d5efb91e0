//! Hooks that put a question to a model, or to a subagent.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Failure, transcript};
use crate::config::HookEvent;
use crate::model::{ModelClient, Request};
use crate::session::{Chosen, Context, HookTask, Session};
use crate::shell::Exit;
use crate::types::message::Message;
use crate::types::receipt::ModelSource;
use crate::util::text::{clip, one_line};

const SYSTEM: &str = include_str!("../../agents/prompts/hook.md");
const TRANSCRIPT_BYTES: u64 = 20_000;
const LONGEST_ANSWER: u64 = 4096;

/// A hook's question, and the moment at which it is put.
pub struct Question<'a> {
    pub session: &'a Session,
    pub cx: Option<&'a Context>,
    pub event: HookEvent,
    pub prompt: &'a str,
    pub model: Option<&'a str>,
    pub input: &'a str,
}

impl Question<'_> {
    /// One request with no tools, which the agent pays for.
    pub async fn ask_model(&self) -> Result<Exit, Failure> {
        let model = self.choose_model()?;
        let messages = [Arc::new(Message::user(self.text()))];
        let mut request = Request::new(SYSTEM, &messages, &model);
        request.max_output_tokens = request.max_output_tokens.min(LONGEST_ANSWER);
        let mut retries = model.retries();
        let mut reply = loop {
            let mut turn = model.admit().await;
            if let Some(why) = self.cx.and_then(|cx| cx.budget.exhausted()) {
                return Err(Failure::NoAnswer(why));
            }
            let error = match turn.respond(request).await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            drop(turn);
            let delay = if error.may_pass() { retries.after(&error) } else { None };
            tokio::time::sleep(delay.ok_or_else(|| Failure::NoAnswer(error.to_string()))?).await;
        };
        model.complete(&request, &mut reply);
        match self.cx {
            Some(cx) => cx.spend(reply.usage, reply.cost_usd),
            None => self.session.hooks.unpaid.lock().push((reply.usage, reply.cost_usd)),
        }
        verdict(&reply.answer.text)
    }

    pub async fn ask_agent(&self, limit: Duration) -> Result<Exit, Failure> {
        let parent = self.cx.and_then(|cx| cx.handle.at_work());
        let nobody = || Failure::NoAnswer("no agent is running; make it a `prompt` hook".into());
        let task = HookTask {
            system: SYSTEM,
            brief: self.text(),
            description: one_line(self.prompt, 60),
            model: self.model.map(str::to_owned),
            limit,
        };
        let report = (self.session.hooks.start_agent)(parent.ok_or_else(nobody)?, task).await;
        verdict(&report.map_err(Failure::NoAnswer)?)
    }

    /// The model that it names or else the small one, if a call could choose that.
    fn choose_model(&self) -> Result<Arc<ModelClient>, Failure> {
        let Self { session, cx, .. } = *self;
        let own = match cx {
            Some(cx) => cx.model().clone(),
            None => {
                let main =
                    session.main_definition(None).and_then(|it| session.models.for_root(&it));
                main.map_err(|error| Failure::NoAnswer(error.to_string()))?.model
            }
        };
        let main = cx.map_or(&own, |cx| &cx.run.main_model);
        let usual = Chosen { model: own.clone(), source: ModelSource::Parent, warning: None };
        let chosen = session.models.for_call(self.model.unwrap_or("haiku"), usual, &own, main);
        if let (Some(why), Some(_)) = (chosen.warning, self.model) {
            session.agents.main().warn(format!("a {:?} hook: {why}", self.event));
        }
        let needs_price = match cx {
            Some(cx) => cx.budget.dollar_limit().is_some(),
            None => session.services.config.limits.max_budget_usd.is_some(),
        };
        Ok(if needs_price && !chosen.model.has_price() { own } else { chosen.model })
    }

    fn text(&self) -> String {
        let input = clip(self.input, self.cx.map_or(100_000, Context::result_room));
        let mut text = if self.prompt.contains("$ARGUMENTS") {
            self.prompt.replace("$ARGUMENTS", &input)
        } else {
            format!("{}\n\nThe event:\n{input}", self.prompt)
        };
        // Whether the work is done cannot be told from its last message alone.
        if let (Some(cx), HookEvent::Stop | HookEvent::SubagentStop) = (self.cx, self.event)
            && let Ok(end) = end_of(&transcript::path(self.session, &cx.handle.id))
        {
            text += &format!("\n\nThe end of the agent's transcript:\n{end}");
        }
        self.session.services.secrets.mask(&text).into_owned()
    }
}

fn end_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TRANSCRIPT_BYTES)))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

/// The last verdict in a model's answer, as a command would print it. A model can object, but its
/// consent approves nothing.
fn verdict(answer: &str) -> Result<Exit, Failure> {
    let at = |(start, _): (usize, &str)| {
        let mut values = serde_json::Deserializer::from_str(&answer[start..]).into_iter::<Value>();
        let said = values.next()?.ok()?;
        let is_ok = match said["decision"].as_str() {
            Some("approve" | "allow") => true,
            Some("block" | "deny") => false,
            _ => said["ok"].as_bool()?,
        };
        Some(if is_ok { json!({}) } else { json!({"decision": "block", "reason": said["reason"]}) })
    };
    let unclear = || Failure::NoAnswer(format!("the model said `{}`", one_line(answer, 200)));
    let output = answer.rmatch_indices('{').take(100).find_map(at).ok_or_else(unclear)?;
    Ok(super::printed(output.to_string()))
}
