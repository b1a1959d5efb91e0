//! A model that delegates, steers and stops at random, behind a provider that has bad days.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::model::{Model, ModelError, Reply, Request};
use crate::types::message::{Answer, Message, ToolCall, ToolSpec, Usage};
use crate::types::tool::Tool;

/// What every answer takes.
pub const TOKENS: u64 = 100;
/// After this many calls in all, agents only report.
const MOST_CALLS: u32 = 24;

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

struct State {
    random: fastrand::Rng,
    down_until: Instant,
    limited_until: Instant,
    calls: u32,
    reports: u32,
    steps: HashSet<String>,
    faults: Vec<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            down_until: Instant::now(),
            limited_until: Instant::now(),
            calls: 0,
            reports: 0,
            steps: HashSet::new(),
            faults: Vec::new(),
        })))
    }

    pub fn outage(&self, length: Duration) {
        self.0.lock().down_until = Instant::now() + length;
    }

    pub fn quota(&self, length: Duration) {
        self.0.lock().limited_until = Instant::now() + length;
    }

    /// What it has seen that must never happen.
    pub fn faults(&self) -> Vec<String> {
        self.0.lock().faults.clone()
    }

    async fn take_time(&self) {
        // Often the same, so that things happen at one instant.
        let time = self.0.lock().random.u64(1..6) * 200;
        sleep(Duration::from_millis(time)).await;
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Answer {
        let is_first = !request.messages.iter().any(|it| matches!(**it, Message::Assistant(_)));
        if self.calls >= MOST_CALLS || (!is_first && self.random.u8(..5) < 2) {
            self.reports += 1;
            return Answer::new(format!("REPORT-{}.", self.reports), Vec::new());
        }
        let delegates = request.tools.iter().any(|tool| tool.name == "Agent");
        let calls = (0..self.random.u8(1..4)).map(|_| self.call(delegates));
        Answer::new("", calls.collect())
    }

    fn call(&mut self, delegates: bool) -> ToolCall {
        self.calls += 1;
        let someone = format!("agent-{}", self.random.u8(1..6));
        match self.random.u8(..10) {
            0..5 if delegates => {
                let background = self.random.bool();
                let task =
                    json!({"description": "d", "prompt": "p", "run_in_background": background});
                ToolCall::new("Agent", task)
            }
            5 if delegates => ToolCall::new("SendMessage", json!({"to": someone, "message": "m"})),
            6 => ToolCall::new("TaskStop", json!({"task_id": someone})),
            _ => ToolCall::new("Step", json!({"name": self.calls.to_string()})),
        }
    }

    /// A provider refuses a history in which a call is not followed by exactly one result.
    fn check(&mut self, messages: &[Arc<Message>]) {
        let mut open = HashSet::new();
        for message in messages {
            match &**message {
                Message::Result(result) if open.remove(&result.call_id) => continue,
                Message::Result(_) => self.faults.push("a result has no call".into()),
                _ if !open.is_empty() => break,
                Message::Assistant(answer) => open.extend(answer.calls.iter().map(|it| &it.id)),
                Message::User(_) => {}
            }
        }
        if !open.is_empty() {
            self.faults.push("a request has a call with no result".into());
        }
    }
}

#[async_trait::async_trait]
impl Model for World {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        self.take_time().await;
        let mut state = self.0.lock();
        state.check(request.messages);
        let now = Instant::now();
        if now < state.down_until {
            return Err(ModelError::Passing("down".into()));
        }
        if now < state.limited_until {
            let reset = SystemTime::now() + (state.limited_until - now);
            let resets_at = state.random.bool().then_some(reset);
            return Err(ModelError::LimitReached { message: "quota".into(), resets_at });
        }
        let is_ping = request.tools.is_empty();
        let answer = if is_ping { Answer::new("OK", Vec::new()) } else { state.answer(&request) };
        let usage = Usage { input_tokens: TOKENS - 1, output_tokens: 1, ..Usage::default() };
        Ok(Reply { usage, ..answer.into() })
    }
}

#[async_trait::async_trait]
impl Tool for World {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("Step", "Does one step.", json!({"type": "object"}))
    }

    async fn call(&self, input: Value) -> Result<String, String> {
        let name = input["name"].to_string();
        {
            let mut state = self.0.lock();
            if !state.steps.insert(name.clone()) {
                state.faults.push(format!("step {name} ran twice"));
            }
        }
        self.take_time().await;
        Ok(name)
    }
}
