//! What the scripted model answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Request, ToolCall};

/// Holds back replies until the test, or a policy, opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stop {
    /// The end of the turn, or tool use, as fits.
    #[default]
    Done,
    MaxTokens,
    Refusal,
}

/// What goes wrong between the content of a stream and its end.
#[derive(Clone)]
pub(super) enum Fault {
    Cut,
    Error,
    Stall(Gate),
}

type Condition = Arc<dyn Fn(&[Arc<Request>]) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct Reply {
    pub(super) text: String,
    pub(super) calls: Vec<ToolCall>,
    /// The text and its signature.
    pub(super) thinking: Option<(String, String)>,
    pub(super) stop: Stop,
    /// Uncached input and output. Estimated from sizes if not given.
    pub(super) usage: Option<(u64, u64)>,
    /// Read and written.
    pub(super) cached: (u64, u64),
    pub(super) delay: Duration,
    pub(super) condition: Option<Condition>,
    pub(super) fault: Option<Fault>,
    /// The status, the message and OpenAI's code.
    pub(super) error: Option<(u16, String, Option<&'static str>)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Option<String>,
}

/// Answers.
impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(name: &str, input: Value) -> Self {
        Self::default().and_call(name, input)
    }

    /// Many calls of one tool in one turn.
    pub fn calls(name: &str, inputs: impl IntoIterator<Item = Value>) -> Self {
        inputs.into_iter().fold(Self::default(), |reply, input| reply.and_call(name, input))
    }

    pub fn bash(command: &str) -> Self {
        Self::call("Bash", json!({"command": command}))
    }

    /// Hands `prompt` to the subagent `name`.
    pub fn delegate(name: &str, prompt: &str) -> Self {
        Self::call("Agent", json!({"subagent_type": name, "description": name, "prompt": prompt}))
    }

    /// A call whose arguments go out as they are, JSON or not.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        Self::default().and_raw_call(name, arguments)
    }

    pub fn and_call(self, name: &str, input: Value) -> Self {
        self.and_raw_call(name, &input.to_string())
    }

    pub fn and_raw_call(mut self, name: &str, arguments: &str) -> Self {
        let id = format!("call_{}", uuid::Uuid::new_v4().simple());
        self.calls.push(ToolCall { id, name: name.into(), arguments: arguments.into() });
        self
    }

    /// Sets the id of the last call.
    pub fn call_id(mut self, id: &str) -> Self {
        self.calls.last_mut().expect("a call to name").id = id.into();
        self
    }

    /// Reasoning that comes first, and that a client should send back with its signature.
    pub fn thinking(self, text: &str, signature: &str) -> Self {
        Self { thinking: Some((text.into(), signature.into())), ..self }
    }

    pub fn stop(self, stop: Stop) -> Self {
        Self { stop, ..self }
    }

    /// Tokens of uncached input, and of output.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    /// Tokens read from the prompt cache, and written to it.
    pub fn cached(self, read: u64, written: u64) -> Self {
        Self { cached: (read, written), ..self }
    }
}

/// Timing. A held reply counts as in flight.
impl Reply {
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Holds the reply until `condition` is true of the requests so far.
    pub fn when(self, condition: impl Fn(&[Arc<Request>]) -> bool + Send + Sync + 'static) -> Self {
        Self { condition: Some(Arc::new(condition)), ..self }
    }

    /// Holds the reply until `gate` opens.
    pub fn after(self, gate: &Gate) -> Self {
        let gate = gate.clone();
        self.when(move |_| gate.is_open())
    }

    /// No answer for as long as the client waits.
    pub fn never() -> Self {
        Self::default().when(|_| false)
    }
}

/// Faults.
impl Reply {
    /// An HTTP error in the shape of the request's protocol.
    pub fn error(status: u16, message: &str) -> Self {
        Self { error: Some((status, message.into(), None)), ..Self::default() }
    }

    pub fn rate_limited(retry_after_seconds: u64) -> Self {
        let error = Some((429, "Rate limit reached".into(), Some("rate_limit_exceeded")));
        Self { error, ..Self::default() }.header("retry-after", &retry_after_seconds.to_string())
    }

    pub fn overloaded() -> Self {
        Self::error(529, "Overloaded")
    }

    pub fn context_too_long() -> Self {
        let message = "prompt is too long: 250000 tokens > 200000 maximum".into();
        Self { error: Some((400, message, Some("context_length_exceeded"))), ..Self::default() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends `body` as it is, in place of the error's or the stream's.
    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// A stream of server-sent events, sent as it is.
    pub fn sse(events: impl Into<String>) -> Self {
        Self::default().body(events)
    }

    /// Closes the connection with the content sent and the answer not ended.
    pub fn cut(self) -> Self {
        Self { fault: Some(Fault::Cut), ..self }
    }

    /// Sends an error event in place of the answer's end.
    pub fn stream_error(self) -> Self {
        Self { fault: Some(Fault::Error), ..self }
    }

    /// Goes silent before the answer's end, for good.
    pub fn stall(self) -> Self {
        self.stall_until(&Gate::default())
    }

    /// Goes silent before the answer's end, until `gate` opens.
    pub fn stall_until(self, gate: &Gate) -> Self {
        Self { fault: Some(Fault::Stall(gate.clone())), ..self }
    }
}
