//! The tools that agents call.

mod arguments;
mod ask_user;
mod bash;
mod change;
mod edit;
mod external;
pub mod files;
mod glob;
mod grep;
mod near;
mod patch;
mod plain;
mod read;
mod remote;
mod resources;
mod schema;
mod staged;
mod todo;
mod tool_search;
mod toolbox;
mod walk;
mod web_fetch;
mod web_search;
mod write;

use std::sync::Arc;

pub use bash::Bash;
pub use patch::Part;
pub use read::read_for_prompt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use toolbox::Toolbox;

use crate::permission::Action;
use crate::session::Context;
use crate::shell;
use crate::types::message::{Image, ToolCall, ToolSpec};

/// What a call gives its model. A failure is data too.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    /// Set on a subagent's report: the runtime's facts, which stay whole if the text is cut.
    pub footer: Option<String>,
}

impl Output {
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true, ..Self::default() }
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Why a call did not do its work.
#[derive(Debug)]
pub enum Fault {
    /// It was wrong, or it failed.
    Failed(String),
    /// It is not allowed. This goes on the receipt.
    Refused(String),
    /// It is refused only since nobody can be asked.
    Unapproved(String),
}

impl<T: Into<String>> From<T> for Fault {
    fn from(text: T) -> Self {
        Self::Failed(text.into())
    }
}

impl From<crate::shell::Error> for Fault {
    fn from(error: crate::shell::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// How a call is ordered among the others of its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// It changes nothing, and runs beside its like.
    Reads,
    /// It runs after those before it, and before those after it.
    Writes,
    /// It starts after the writes before it, and nothing waits for it.
    Delegates,
}

/// A call that the gate has let through.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub call: &'a ToolCall,
    pub cx: &'a Arc<Context>,
    /// How its shell command, if it has one, may run.
    pub reach: shell::Reach,
    /// Its parts, if it has any, as they left the gate.
    pub parts: &'a [Part],
}

/// Any tool, as the gate sees it.
#[async_trait::async_trait]
pub trait Callable: Send + Sync {
    fn name(&self) -> &str;
    fn spec(&self) -> ToolSpec;
    fn order(&self) -> Order;
    /// The order of one call, which may depend on what it names.
    fn order_of(&self, _input: &Value, _cx: &Context) -> Order {
        self.order()
    }
    /// Makes the arguments fit the schema where their meaning is plain. Gives the keys it dropped.
    fn mend(&self, input: &mut Value) -> Vec<String>;
    /// The calls of other tools that a call is judged as, if it is not judged as itself.
    fn parts(&self, _input: &Value) -> Result<Vec<Part>, Fault> {
        Ok(Vec::new())
    }
    /// What a call would do, for the rules to judge.
    fn action(&self, input: &Value, cx: &Context) -> Result<Action, Fault>;
    /// The change that a call would make, for the user to approve.
    async fn preview(&self, _input: &Value, _cx: &Context) -> Option<String> {
        None
    }
    async fn call(&self, job: Job<'_>) -> Result<Output, Fault>;
}

/// A tool of our own, whose arguments are a Rust type.
pub trait Builtin: Send + Sync {
    type Input: DeserializeOwned + JsonSchema + Send;
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const ORDER: Order;

    fn judged_as(&self, _input: &Self::Input, _cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Harmless)
    }
    fn delegates(&self, _input: &Value, _cx: &Context) -> bool {
        false
    }
    fn split(&self, _input: Self::Input) -> Result<Vec<Part>, Fault> {
        Ok(Vec::new())
    }
    fn diff(
        &self,
        _input: Self::Input,
        _cx: &Context,
    ) -> impl Future<Output = Option<String>> + Send {
        async { None }
    }
    fn run(
        &self,
        input: Self::Input,
        job: Job<'_>,
    ) -> impl Future<Output = Result<Output, Fault>> + Send;
}

#[async_trait::async_trait]
impl<T: Builtin> Callable for T {
    fn name(&self) -> &str {
        T::NAME
    }

    fn spec(&self) -> ToolSpec {
        ToolSpec::new(T::NAME, T::DESCRIPTION, schema::of::<T::Input>())
    }

    fn order(&self) -> Order {
        T::ORDER
    }

    fn order_of(&self, input: &Value, cx: &Context) -> Order {
        if self.delegates(input, cx) { Order::Delegates } else { T::ORDER }
    }

    fn mend(&self, input: &mut Value) -> Vec<String> {
        if T::Input::deserialize(&*input).is_ok() {
            return Vec::new();
        }
        let schema = schema::with_unlisted::<T::Input>();
        // Once for arguments that came as one string, and again for what is renamed.
        arguments::coerce(input, &schema);
        let Value::Object(fields) = input else { return Vec::new() };
        let dropped = arguments::settle_keys(fields, &schema, T::ORDER != Order::Reads);
        arguments::coerce(input, &schema);
        dropped
    }

    fn parts(&self, input: &Value) -> Result<Vec<Part>, Fault> {
        // Arguments that are wrong are reported later, when hooks have had their say.
        T::Input::deserialize(input).map_or(Ok(Vec::new()), |input| self.split(input))
    }

    fn action(&self, input: &Value, cx: &Context) -> Result<Action, Fault> {
        self.judged_as(&schema::parse(input)?, cx)
    }

    async fn preview(&self, input: &Value, cx: &Context) -> Option<String> {
        self.diff(schema::parse(input).ok()?, cx).await
    }

    async fn call(&self, job: Job<'_>) -> Result<Output, Fault> {
        self.run(schema::parse(&job.call.input)?, job).await
    }
}
