//! What a report must meet before its agent counts as completed: checks, a schema, a verdict.

mod verdict;

use std::sync::Arc;

use serde_json::Value;

use crate::types::receipt::Receipt;
use crate::util::text::one_line;

/// A command that must pass.
#[derive(Clone)]
pub struct Check {
    pub command: String,
    /// The user or a trusted folder wrote it, so it needs no approval.
    pub trusted: bool,
    pub network: bool,
    /// The agent is not told of it, and gets no second try.
    pub is_hidden: bool,
}

impl Check {
    pub fn by_user(command: String) -> Self {
        Self { command, trusted: true, network: true, is_hidden: false }
    }

    /// It is judged like a Bash call.
    pub fn by_model(command: String) -> Self {
        Self { command, trusted: false, network: false, is_hidden: false }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is not a valid JSON Schema: {0}")]
pub struct BadSchema(String);

/// Why a report is not the JSON that was asked for.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("it is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("it does not match the schema: {}", .0.join("; "))]
    Schema(Vec<String>),
}

#[derive(Clone, Default)]
pub struct Acceptance {
    pub checks: Vec<Check>,
    schema: Option<Arc<(Value, jsonschema::Validator)>>,
    pub pass_if: Option<String>,
    pub fail_if: Option<String>,
    /// What the user wrote for a gate's agent, which may show a label for its verdict.
    pub instructions: String,
}

impl Acceptance {
    pub fn with_schema(schema: Option<&Value>) -> Result<Self, BadSchema> {
        let compile = |schema: &Value| match jsonschema::validator_for(schema) {
            Ok(validator) => Ok(Arc::new((schema.clone(), validator))),
            Err(error) => Err(BadSchema(error.to_string())),
        };
        Ok(Self { schema: schema.map(compile).transpose()?, ..Self::default() })
    }

    /// These demands on top of `other`: every check runs, and of the rest these win.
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
        let checks = self.checks.iter().filter(|check| !check.is_hidden).map(|check| {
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

    /// Whether an agent that completed, perhaps under other demands, has met these.
    pub fn admit(&self, receipt: &Receipt) -> bool {
        let passed = receipt.check.as_ref().map(|check| &check.command);
        self.checks.last().is_none_or(|check| passed == Some(&check.command))
            && self
                .structured(&receipt.report)
                .is_ok_and(|it| it.is_none() || it == receipt.structured_output)
            && self.verdict(&receipt.report).is_none()
    }

    /// The report as JSON, if a schema asks for that.
    pub fn structured(&self, report: &str) -> Result<Option<Value>, Mismatch> {
        let Some(schema) = &self.schema else { return Ok(None) };
        let value = json_in(report)?;
        let describe = |error: jsonschema::ValidationError| {
            format!("at `{}`: {}", error.instance_path(), one_line(&error.to_string(), 300))
        };
        let errors: Vec<String> = schema.1.iter_errors(&value).take(10).map(describe).collect();
        if errors.is_empty() { Ok(Some(value)) } else { Err(Mismatch::Schema(errors)) }
    }
}

/// The report's JSON. Models often put it in a code block, or a sentence before it.
fn json_in(report: &str) -> Result<Value, serde_json::Error> {
    let whole = serde_json::from_str(report);
    if whole.is_ok() {
        return whole;
    }
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let lines: Vec<&str> = report.lines().collect();
    match lines.split(is_fence).collect::<Vec<_>>()[..] {
        [_, inside, _] => serde_json::from_str(&inside.join("\n")),
        [_] if let Some(at) = report.find("\n{") => serde_json::from_str(&report[at..]),
        _ => whole,
    }
}
