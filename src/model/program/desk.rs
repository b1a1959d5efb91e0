//! Pairs a program's calls with our results, and gathers one reply from what it prints.
//!
//! A model may write several calls that its program then makes one by one. They are all run as one
//! turn, so a result may be here before it is asked for.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fault::Fault;
use super::lending::Lent;
use crate::model::Reply;
use crate::types::message::{Answer, ToolCall, ToolResult, Usage};

/// Answers in a row that may reach neither us nor an end. No limit of the agent's sees those.
const MOST_UNSEEN_STEPS: u32 = 20;
/// How long a call waits for the rest of an answer that has gone silent.
const REST_WAIT: Duration = Duration::from_secs(60);

pub struct Desk {
    pub lent: Arc<Lent>,
    pub text: String,
    /// The tokens of its latest request, and of those before it since the last reply.
    usage: Usage,
    earlier_usage: Usage,
    pub warnings: Vec<String>,
    /// Its model is still writing.
    pub is_writing: bool,
    steps: u32,
    /// The calls of this reply, each with the program's own key for it.
    calls: Vec<(String, ToolCall)>,
    /// The key of each call that is being run, by our id.
    running: HashMap<String, String>,
    /// By key: what it takes to answer each call that the program waits for.
    tickets: HashMap<String, Value>,
    /// By key: results that it has yet to ask for.
    results: HashMap<String, ToolResult>,
}

impl Desk {
    pub fn new(lent: Arc<Lent>) -> Self {
        Self {
            lent,
            text: String::new(),
            usage: Usage::default(),
            earlier_usage: Usage::default(),
            warnings: Vec::new(),
            is_writing: false,
            steps: 0,
            calls: Vec::new(),
            running: HashMap::new(),
            tickets: HashMap::new(),
            results: HashMap::new(),
        }
    }

    pub fn note_usage(&mut self, usage: Usage) {
        self.earlier_usage += std::mem::replace(&mut self.usage, usage);
    }

    pub fn count_step(&mut self) -> Result<(), Fault> {
        self.steps += 1;
        if self.steps > MOST_UNSEEN_STEPS { Err(Fault::Circling) } else { Ok(()) }
    }

    /// Its model begins an answer. Calls of the last that have not been made never will be.
    pub fn begin_answer(&mut self) {
        self.is_writing = true;
        self.calls.clear();
        self.results.clear();
        self.tickets.clear();
    }

    /// Its model has written a call of a lent tool.
    pub fn note_written(&mut self, key: &str, name: &str, input: &Value) {
        if self.calls.iter().all(|(known, _)| known != key) {
            let name = self.lent.our_name(name).unwrap_or(name);
            let input = if input.is_null() { json!({}) } else { input.clone() };
            self.calls.push((key.to_owned(), ToolCall::new(name, input)));
        }
    }

    /// It makes a call. Gives the result if that is here, and else keeps the ticket.
    pub fn ask(
        &mut self,
        key: &str,
        name: &str,
        input: &Value,
        ticket: &Value,
    ) -> Option<ToolResult> {
        let result = self.results.remove(key);
        if result.is_none() {
            self.note_written(key, name, input);
            self.tickets.insert(key.to_owned(), ticket.clone());
        }
        result
    }

    /// Takes our results, and gives back those that it waits for, with their tickets.
    pub fn deliver(&mut self, results: Vec<ToolResult>) -> Vec<(Value, ToolResult)> {
        let mut due = Vec::new();
        for result in results {
            let Some(key) = self.running.remove(&result.call_id) else { continue };
            match self.tickets.remove(&key) {
                Some(ticket) => due.push((ticket, result)),
                None => drop(self.results.insert(key, result)),
            }
        }
        due
    }

    /// Whether it stands still until a call of this reply has run.
    pub fn is_blocked(&self) -> bool {
        self.calls.iter().any(|(key, _)| self.tickets.contains_key(key))
    }

    pub fn has_call(&self, name: &str) -> bool {
        self.calls.iter().any(|(_, call)| call.name == name)
    }

    /// Until when to listen for more of this reply, if not for as long as it takes.
    pub fn deadline(&self) -> Option<Instant> {
        self.is_blocked().then(|| Instant::now() + REST_WAIT)
    }

    pub fn has_whole_calls(&self) -> bool {
        self.is_blocked() && !self.is_writing
    }

    /// The reply that asks for its calls to be run.
    pub fn reply(&mut self) -> Reply {
        self.steps = 0;
        let mut calls = Vec::new();
        for (key, call) in take(&mut self.calls) {
            self.running.insert(call.id.clone(), key);
            calls.push(call);
        }
        let answer = Answer::new(take(&mut self.text), calls);
        Reply {
            usage: take(&mut self.usage),
            earlier_usage: take(&mut self.earlier_usage),
            warnings: take(&mut self.warnings),
            ..answer.into()
        }
    }

    /// The reply that ends its turn.
    pub fn last_reply(&mut self) -> Reply {
        self.calls.clear();
        self.is_writing = false;
        self.reply()
    }
}
