//! Any agent that speaks the Agent Client Protocol. Our tools reach it over the bridge.
//!
//! The protocol cannot switch an agent's own tools off. So an agent that we do not know is confined,
//! is refused whatever it asks to do by itself, and is stopped if it acts without asking.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::bridge::Bridge;
use super::desk::Desk;
use super::fault::Fault;
use super::history::News;
use super::lending::{self, SERVER};
use super::process::{Heard, Process, is_answer, result_of};
use super::setup::Launch;
use super::{Driver, OnProgress, opencode};
use crate::model::{LONG_PAUSE, Progress, Reply, Stop};
use crate::sandbox::Sandbox;
use crate::types::message::{Effort, Prompt, Usage};
use crate::util::json::{list, string};
use crate::util::path::tidy;

/// How long it may take to list our tools. Some agents do that only once they have a prompt.
const LISTING_WAIT: Duration = Duration::from_secs(5);
/// The protocol does not mark the end of an answer, so after a call these are waited for: a call
/// that is announced, another delegation, and the announcement of a call that has come.
const CALL_WAIT: Duration = Duration::from_secs(20);
const DELEGATION_WAIT: Duration = Duration::from_millis(500);
const ANNOUNCEMENT_WAIT: Duration = Duration::from_millis(100);

/// A message in mid-turn can only go with a result. No file or page can know this tag.
static TAG: LazyLock<String> =
    LazyLock::new(|| format!("message-{}", &uuid::Uuid::new_v4().simple().to_string()[..12]));

pub enum Flavour {
    /// It runs as this agent, which has our system prompt.
    OpenCode {
        agent: &'static str,
    },
    Unknown {
        _sandbox: Sandbox,
    },
}

pub struct Acp {
    process: Process,
    flavour: Flavour,
    bridge: Bridge,
    desk: Desk,
    folder: PathBuf,
    session: Value,
    takes_images: bool,
    /// What goes before its first prompt.
    opening: String,
    /// The id of the request that its turn answers.
    turn: u64,
    /// What it has said of each call of its own, by id.
    own_calls: HashMap<String, Value>,
    /// Calls of our tools that it has announced and not made, and how many it made unannounced.
    announced: VecDeque<String>,
    unannounced: usize,
    /// It makes one call at a time, so there is no use in waiting for the next.
    is_serial: bool,
    /// An error in its log, and until when it may get over that by itself.
    trouble: Option<(Fault, Instant)>,
}

impl Acp {
    pub async fn start_confined(launch: Launch<'_>) -> Result<Self, Fault> {
        let (command, _sandbox) = launch.confined_command()?;
        Self::start(launch, command, Flavour::Unknown { _sandbox }).await
    }

    pub async fn start(
        launch: Launch<'_>,
        mut command: Command,
        flavour: Flavour,
    ) -> Result<Self, Fault> {
        // OpenCode, by either route, also opens a port where anyone could have it run commands.
        command.env("OPENCODE_SERVER_PASSWORD", uuid::Uuid::new_v4().to_string());
        let mut opening = format!(
            "A tool result may end with text in <{}> tags. That is a new message to you, and no \
             part of the result.\n\n",
            *TAG
        );
        let (folder, pipes) = match flavour {
            Flavour::OpenCode { .. } => (launch.empty_folder(), launch.folder.path().to_owned()),
            Flavour::Unknown { .. } => {
                opening =
                    format!("<instructions>\n{}\n</instructions>\n{opening}", launch.system());
                (launch.open_folder(), launch.open_folder())
            }
        };
        let model = launch.model;
        let effort = launch.request.effort;
        let desk = Desk::new(launch.lent.clone());
        let mut process = launch.spawn(command)?;
        let (bridge, server) = Bridge::open(&pipes, desk.lent.clone(), &mut process)?;

        let us = json!({"name": "deputize", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": us});
        let agent = process.call("initialize", hello).await?;
        if agent["protocolVersion"] != 1 {
            return Err(Fault::Unfit("it does not speak version 1 of ACP".into()));
        }
        let servers = if desk.lent.is_empty() { Vec::new() } else { vec![server] };
        let new = json!({"cwd": folder.to_string_lossy(), "mcpServers": servers});
        let session = process.call("session/new", new).await?;
        let mut acp = Self {
            process,
            flavour,
            bridge,
            desk,
            folder,
            session: session["sessionId"].clone(),
            takes_images: agent["agentCapabilities"]["promptCapabilities"]["image"] == true,
            opening,
            turn: 0,
            own_calls: HashMap::new(),
            announced: VecDeque::new(),
            unannounced: 0,
            is_serial: false,
            trouble: None,
        };
        acp.configure(session, model, effort).await?;
        if !servers.is_empty() {
            let _ = timeout(LISTING_WAIT, acp.bridge.listed.cancelled()).await;
        }
        Ok(acp)
    }

    async fn configure(
        &mut self,
        mut session: Value,
        model: Option<&str>,
        effort: Option<Effort>,
    ) -> Result<(), Fault> {
        // With an agent that it does not know, OpenCode would run its unrestricted one.
        if let Flavour::OpenCode { agent } = self.flavour
            && option(&session, "mode")["currentValue"] != agent
        {
            return Err(Fault::Unfit("it did not take the agent that has its tools off".into()));
        }
        if let Some(model) = model {
            let choice = option(&session, "model");
            let Some(value) = choose(choice, model) else {
                let offered = values(choice).join(", ");
                return Err(Fault::Refused(format!(
                    "it has no model `{model}`; it offers [{offered}]"
                )));
            };
            session = self.set(choice, value).await?;
        }
        if let Some(effort) = effort.map(|effort| json!(effort)) {
            let choice = option(&session, "thought_level");
            match choose(choice, string(&effort)) {
                Some(value) => drop(self.set(choice, value).await?),
                None => self.desk.warnings.push(format!("its program has no effort {effort}")),
            }
        }
        Ok(())
    }

    async fn set(&mut self, option: &Value, value: &str) -> Result<Value, Fault> {
        let change = json!({"sessionId": self.session, "configId": option["id"], "value": value});
        self.process.call("session/set_config_option", change).await
    }

    fn begin_turn(&mut self, mut prompt: Prompt) {
        if !self.takes_images && !prompt.images.is_empty() {
            prompt.images.clear();
            self.desk.warnings.push("its program takes no pictures, so they were left out".into());
        }
        // An agent takes a leading slash for a command of its own.
        let lead = if prompt.text.trim_start().starts_with('/') { "Message: " } else { "" };
        let whole = format!("{}{lead}{}", std::mem::take(&mut self.opening), prompt.text);
        let content = lending::content(&whole, &prompt.images);
        let params = json!({"sessionId": self.session, "prompt": content});
        self.own_calls.clear();
        self.announced.clear();
        self.unannounced = 0;
        self.turn = self.process.request("session/prompt", params);
    }

    fn tell(&mut self, News { mut results, prompt }: News) {
        match (prompt, results.last_mut()) {
            (Some(prompt), None) => self.begin_turn(prompt),
            (Some(prompt), Some(last)) => {
                last.text.push_str(&format!("\n\n<{0}>\n{1}\n</{0}>", *TAG, prompt.text));
                last.images.extend(prompt.images);
            }
            (None, _) => {}
        }
        for (id, result) in self.desk.deliver(results) {
            self.bridge.answer(&id, &result);
        }
        self.process.wake();
    }

    fn on_call(&mut self, call: &Value) {
        let params = &call["params"];
        let id = &call["id"];
        self.desk.ask(&id.to_string(), string(&params["name"]), &params["arguments"], id);
        self.unannounced += usize::from(self.announced.pop_front().is_none());
    }

    /// Agents word a call's title freely, but it names the server and the tool.
    fn is_lent(&self, call: &Value) -> bool {
        let title = string(&call["title"]);
        matches!(string(&call["kind"]), "" | "other")
            && title.contains(SERVER)
            && self.desk.lent.names().any(|name| title.contains(name))
    }

    fn on_announcement(&mut self, call: &Value) -> Result<(), Fault> {
        let id = string(&call["toolCallId"]).to_owned();
        let is_lent = self.is_lent(call);
        // A report is what follows its last call.
        if (!is_lent || self.unannounced > 0) && !self.desk.is_blocked() {
            self.desk.text.clear();
        }
        if !is_lent {
            self.own_calls.insert(id, json!({}));
            self.desk.count_step()?;
        } else if self.unannounced > 0 {
            self.unannounced -= 1;
        } else {
            self.announced.push_back(id);
        }
        self.on_call_update(call)
    }

    fn on_call_update(&mut self, update: &Value) -> Result<(), Fault> {
        let id = string(&update["toolCallId"]);
        if update["status"] == "completed" || update["status"] == "failed" {
            self.announced.retain(|announced| announced != id);
        }
        let Some(call) = self.own_calls.get_mut(id) else { return Ok(()) };
        for key in ["kind", "title", "locations"] {
            if !update[key].is_null() {
                call[key] = update[key].clone();
            }
        }
        if update["status"] == "completed" && !is_harmless(call, &self.folder) {
            return Err(Fault::OwnTool(string(&call["title"]).to_owned()));
        }
        Ok(())
    }

    /// Ours is the gate that judges a call of a lent tool.
    fn on_permission(&mut self, id: &Value, params: &Value) {
        let call = &params["toolCall"];
        let is_announced = self.announced.iter().any(|id| call["toolCallId"] == **id);
        let is_allowed = is_announced || self.is_lent(call);
        let wanted = if is_allowed { "allow_once" } else { "reject_once" };
        let outcome = match list(&params["options"]).iter().find(|it| it["kind"] == wanted) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        if !is_allowed {
            let title = crate::util::text::one_line(string(&call["title"]), 100);
            self.desk.warnings.push(format!("its program was refused a tool of its own: {title}"));
        }
        self.process.answer(id, json!({"outcome": outcome}));
    }

    fn on_update(&mut self, update: &Value, progress: OnProgress) -> Result<(), Fault> {
        match string(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                let piece = string(&update["content"]["text"]);
                self.desk.text.push_str(piece);
                progress(Progress::Text(piece));
            }
            "agent_thought_chunk" => {}
            "tool_call" => self.on_announcement(update)?,
            "tool_call_update" => return self.on_call_update(update),
            _ => return Ok(()),
        }
        self.trouble = None;
        Ok(())
    }

    /// OpenCode logs a failed request, and then waits in silence for as long as it was told to.
    fn on_log(&mut self, line: &str) -> Result<(), Fault> {
        if !line.contains("stream error") || line.contains("small=true") {
            return Ok(());
        }
        let said =
            line.rsplit_once("error.error=").map_or(line, |(_, said)| said.trim_matches('"'));
        let fault = match Fault::from_words(said) {
            limit @ (Fault::Limit(..) | Fault::NoCredit(_)) => return Err(limit),
            Fault::RateLimited(said, _) => Fault::Limit(said, None),
            Fault::Refused(said) => Fault::Passing(said),
            other => other,
        };
        // One that it logs again is being tried again, so the limit is a short one.
        self.trouble = Some(match (self.trouble.take(), fault) {
            (Some((_, until)), Fault::Limit(said, _)) => (Fault::RateLimited(said, None), until),
            (Some((_, until)), fault) => (fault, until),
            (None, fault) => (fault, Instant::now() + LONG_PAUSE),
        });
        Ok(())
    }

    fn end_turn(&mut self, end: &Value) -> Result<Reply, Fault> {
        if !self.desk.lent.is_empty() && !self.bridge.listed.is_cancelled() {
            return Err(Fault::Unfit("it did not connect to the MCP server with our tools".into()));
        }
        let usage = match self.flavour {
            Flavour::OpenCode { .. } => opencode::last_usage(end),
            // The protocol does not say which requests its counts are for.
            Flavour::Unknown { .. } => Usage::default(),
        };
        self.desk.note_usage(usage);
        let stop = match string(&end["stopReason"]) {
            "end_turn" if usage.output_tokens >= opencode::MOST_OUTPUT_TOKENS => Stop::OutputLimit,
            "end_turn" => Stop::Finished,
            "max_tokens" | "max_turn_requests" => Stop::OutputLimit,
            "refusal" => Stop::Refused(String::new()),
            other => return Err(Fault::Refused(format!("its turn ended as `{other}`"))),
        };
        Ok(Reply { stop, ..self.desk.last_reply() })
    }

    fn deadline(&self) -> Option<Instant> {
        if !self.desk.is_blocked() {
            return self.trouble.as_ref().map(|(_, until)| *until);
        }
        let wait = if !self.is_serial && !self.announced.is_empty() {
            CALL_WAIT
        } else if self.desk.has_call("Agent") {
            DELEGATION_WAIT
        } else if self.unannounced > 0 {
            ANNOUNCEMENT_WAIT
        } else {
            Duration::ZERO
        };
        Some(Instant::now() + wait)
    }
}

#[async_trait::async_trait]
impl Driver for Acp {
    fn is_waiting(&mut self) -> bool {
        self.process.is_running() && !self.bridge.given_up.is_cancelled()
    }

    async fn go_on(&mut self, news: News, progress: OnProgress<'_>) -> Result<Reply, Fault> {
        self.tell(news);
        while let Some(heard) = self.process.next(self.deadline()).await? {
            match heard {
                Heard::Call(call) => self.on_call(&call),
                Heard::Log(line) => self.on_log(&line)?,
                Heard::Message(answer) if is_answer(&answer, self.turn) => {
                    self.trouble = None;
                    return self.end_turn(&result_of(answer)?);
                }
                Heard::Message(message) => match (string(&message["method"]), &message["id"]) {
                    ("session/update", _) => {
                        self.on_update(&message["params"]["update"], progress)?
                    }
                    ("session/request_permission", id) => {
                        self.on_permission(id, &message["params"])
                    }
                    ("", _) | (_, Value::Null) => {}
                    (_, id) => self.process.decline(id),
                },
                Heard::Text(_) | Heard::Closed => {}
            }
        }
        if let (Some((fault, _)), false) = (self.trouble.take(), self.desk.is_blocked()) {
            return Err(fault);
        }
        self.is_serial |= !self.announced.is_empty();
        Ok(self.desk.reply())
    }
}

/// Whether a call of the agent's own has at most looked into its empty `folder`.
fn is_harmless(call: &Value, folder: &Path) -> bool {
    let is_inside = |place: &Value| tidy(&folder.join(string(&place["path"]))).starts_with(folder);
    match string(&call["kind"]) {
        "read" | "search" => list(&call["locations"]).iter().all(is_inside),
        "edit" | "delete" | "move" | "execute" | "fetch" => false,
        _ => true,
    }
}

fn option<'a>(session: &'a Value, category: &str) -> &'a Value {
    let options = list(&session["configOptions"]);
    options.iter().find(|option| option["category"] == category).unwrap_or(&Value::Null)
}

/// Its choices may come in groups.
fn values(option: &Value) -> Vec<&str> {
    let choices = list(&option["options"]).iter();
    choices
        .flat_map(|it| it["value"].as_str().map_or_else(|| values(it), |one| vec![one]))
        .collect()
}

/// The value `wanted`, or the only one that ends in `/wanted`.
fn choose<'a>(option: &'a Value, wanted: &str) -> Option<&'a str> {
    let mut values = values(option);
    if let Some(exact) = values.iter().find(|value| **value == wanted) {
        return Some(exact);
    }
    values.retain(|value| value.ends_with(&format!("/{wanted}")));
    values.pop().filter(|_| values.is_empty())
}
