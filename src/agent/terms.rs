//! What a report must meet before its agent counts as completed: hooks, checks, a schema, a verdict.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Agent, Check, Halt, Report, notes};
use crate::config::HookEvent;
use crate::hooks;
use crate::types::message::Message;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

pub(super) const MOST_FAILURES: u32 = 3;
const MOST_STOP_BLOCKS: u32 = 8;
const BAD_REPORT: &str = "Your report was not accepted.";

#[derive(Clone, Default)]
pub struct Terms {
    pub checks: Vec<Check>,
    schema: Option<Arc<(Value, jsonschema::Validator)>>,
    pub pass_if: Option<String>,
    pub fail_if: Option<String>,
    /// What the user wrote for a gate's agent, which may show a label for its verdict.
    pub instructions: String,
}

impl Terms {
    pub fn with_schema(schema: Option<&Value>) -> Result<Self, String> {
        let compile = |schema: &Value| match jsonschema::validator_for(schema) {
            Ok(validator) => Ok(Arc::new((schema.clone(), validator))),
            Err(error) => Err(format!("it is not a valid JSON Schema: {error}")),
        };
        Ok(Self { schema: schema.map(compile).transpose()?, ..Self::default() })
    }

    /// These terms on top of `other`: every check runs, and of the rest these win.
    pub fn over(self, other: Self) -> Self {
        Self {
            checks: [other.checks, self.checks].concat(),
            schema: self.schema.or(other.schema),
            pass_if: self.pass_if.or(other.pass_if),
            fail_if: self.fail_if.or(other.fail_if),
            instructions: other.instructions + &self.instructions,
        }
    }

    pub fn is_gate(&self) -> bool {
        self.pass_if.is_some() || self.fail_if.is_some()
    }

    /// What the agent is told of them.
    pub fn announcement(&self) -> Option<String> {
        let checks = self.checks.iter().map(|check| {
            format!("When you finish, the runtime runs `{}`, which must pass.", check.command)
        });
        let schema = (self.schema.iter()).map(|schema| {
            format!("Your final message must be only JSON that matches this schema: {}", schema.0)
        });
        let pass = self.pass_if.iter().map(|text| {
            format!(
                "If all is well, and only then, make the last line of your report exactly: {text}"
            )
        });
        let fail = (self.fail_if.iter())
            .map(|text| format!("If not, make the last line: {text}\nOtherwise write that nowhere, not even as a quotation."));
        Some(checks.chain(schema).chain(pass).chain(fail).collect::<Vec<_>>().join("\n"))
            .filter(|text| !text.is_empty())
    }

    /// Whether an agent that completed, perhaps under other terms, has met these.
    pub fn admit(&self, receipt: &Receipt) -> bool {
        let passed = receipt.check.as_ref().map(|check| &check.command);
        self.checks.last().is_none_or(|check| passed == Some(&check.command))
            && self
                .structured(&receipt.report)
                .is_ok_and(|it| it.is_none() || it == receipt.structured_output)
            && self.verdict(&receipt.report).is_none()
    }

    fn structured(&self, report: &str) -> Result<Option<Value>, String> {
        let Some(schema) = &self.schema else { return Ok(None) };
        let report = report.trim();
        let fenced =
            report.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
        let value: Value = serde_json::from_str(fenced.map_or(report, |(_, inside)| inside))
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let describe = |error: jsonschema::ValidationError| {
            format!("at `{}`: {}", error.instance_path(), one_line(&error.to_string(), 300))
        };
        let errors: Vec<String> = schema.1.iter_errors(&value).take(10).map(describe).collect();
        if errors.is_empty() {
            Ok(Some(value))
        } else {
            Err(format!("it does not match the schema: {}", errors.join("; ")))
        }
    }
}

impl Agent {
    /// Judges a final answer. `None` means that the agent was sent back to work.
    pub(super) async fn conclude(&mut self, text: String) -> Result<Option<Report>, Halt> {
        // The end of an answer that the output limit cut may be all that is empty.
        let is_empty = self.history.parts().last().is_none_or(|part| part.trim().is_empty());
        let was_asked = self.history.times_sent_back(notes::BARE_VERDICT) > 0;
        let objection = match is_empty {
            true if self.history.times_sent_back(notes::EMPTY) > 0 => {
                return Err("it ended without a report, twice".to_owned().into());
            }
            true => Some(notes::EMPTY.to_owned()),
            false if self.terms.is_unclear(&text) && !was_asked => {
                Some(notes::BARE_VERDICT.to_owned())
            }
            false => self.ask_stop_hooks(&text).await,
        };
        let objection = match objection {
            None => self.run_checks().await?,
            some => some,
        };
        let objection = match (objection, self.terms.structured(&text)) {
            (Some(objection), _) => objection,
            (None, Err(why))
                if self.history.times_sent_back(BAD_REPORT) + 1 >= MOST_FAILURES as usize =>
            {
                return Err(Halt::new(
                    Status::CheckFailed,
                    format!("its report was refused {MOST_FAILURES} times: {why}"),
                ));
            }
            (None, Err(why)) => {
                format!("{BAD_REPORT} The reason: {why}\nSend it again, as JSON and nothing else.")
            }
            (None, Ok(structured)) => {
                return match self.terms.verdict(&text) {
                    Some(why) => Err(Halt::new(Status::CheckFailed, why)),
                    None => Ok(Some(Report { text, structured })),
                };
            }
        };
        self.push(Message::user(objection));
        Ok(None)
    }

    /// What a Stop or SubagentStop hook wants done first, if any does.
    pub async fn ask_stop_hooks(&mut self, text: &str) -> Option<String> {
        let cx = &self.cx;
        let details =
            json!({"stop_hook_active": self.stop_blocks > 0, "last_assistant_message": text});
        let fired = match cx.is_main() {
            true => hooks::at(cx, HookEvent::Stop, None, details).await,
            false => {
                hooks::at(cx, HookEvent::SubagentStop, Some(&cx.definition.name), details).await
            }
        };
        let why = fired.block.filter(|_| cx.halted.get().is_none())?;
        self.stop_blocks += 1;
        if self.stop_blocks > MOST_STOP_BLOCKS {
            cx.recorder
                .warn(format!("a hook still objected after {MOST_STOP_BLOCKS} tries: {why}"));
            return None;
        }
        Some(
            [vec![format!("A hook says that you are not done: {why}")], fired.context]
                .concat()
                .join("\n"),
        )
    }
}
