//! Claude Code, over the stream of JSON that its SDK speaks. Our tools are an MCP server within it.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::desk::Desk;
use super::fault::Fault;
use super::history::News;
use super::lending::{self, LARGEST_RESULT, SERVER};
use super::process::{Heard, Process};
use super::setup::Launch;
use super::{Driver, OnProgress};
use crate::model::{LONG_PAUSE, Progress, Reply, Stop};
use crate::types::message::{Prompt, Usage};
use crate::util::json::{count, list, string};

const PREFIX: &str = "mcp__host__";

/// Every start has all of these, since we never have it resume a session of its own.
const FLAGS: &[&[&str]] = &[
    &["-p", "--verbose", "--include-partial-messages", "--no-session-persistence"],
    &["--input-format", "stream-json", "--output-format", "stream-json"],
    &["--tools", "", "--strict-mcp-config", "--disable-slash-commands"],
    &["--allowedTools", "mcp__host", "--permission-mode", "dontAsk"],
    // The user's settings may hold its sign-in. Their hooks are run by our own gate.
    &["--setting-sources", "user", "--settings", r#"{"disableAllHooks":true}"#],
];

const VARIABLES: [(&str, &str); 8] = [
    // It would read each file that a prompt names with `@`, whatever our rules say.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("DISABLE_COMPACT", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
    // A call lasts as long as a subagent works, or the user takes to approve it.
    ("MCP_TOOL_TIMEOUT", "2000000000"),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "0"),
];

pub struct Claude {
    process: Process,
    desk: Desk,
    /// The message that is being streamed, and its tokens so far.
    streamed: (String, Usage),
    /// The last message whose blocks were read, unless the output limit cut it.
    message: Option<String>,
    /// When the limit that it has reached resets, if it has reached one.
    limit: Option<Option<SystemTime>>,
}

impl Claude {
    pub fn start(launch: Launch) -> Result<Self, Fault> {
        let servers = json!({"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}});
        let mut command = launch.command()?;
        command.args(FLAGS.concat()).arg("--mcp-config").arg(servers.to_string());
        command.arg("--system-prompt-file").arg(launch.write("system.md", &launch.system())?);
        command.args(launch.model.map(|model| format!("--model={model}")));
        command.args(launch.request.effort.map(|it| format!("--effort={}", string(&json!(it)))));
        command.envs(VARIABLES).env("MAX_MCP_OUTPUT_TOKENS", LARGEST_RESULT.to_string());
        // These come from a Claude Code that started us. With the second it ignores its plan.
        command.env_remove("CLAUDECODE").env_remove("CLAUDE_CODE_SIMPLE");
        let desk = Desk::new(launch.lent.clone());
        let process = launch.spawn(command)?;
        Ok(Self { process, desk, streamed: Default::default(), message: None, limit: None })
    }

    fn say(&mut self, prompt: &Prompt) {
        let mut content = vec![json!({"type": "text", "text": prompt.text})];
        for image in &prompt.images {
            let source =
                json!({"type": "base64", "media_type": image.media_type, "data": image.data});
            content.push(json!({"type": "image", "source": source}));
        }
        let message = json!({"role": "user", "content": content});
        // So marked, it is only text, even if it starts with a slash.
        self.process.send(json!({"type": "user", "client_composed": true, "message": message}));
    }

    fn answer_mcp(&mut self, request: &Value, answer: Value) {
        let response = json!({
            "subtype": "success",
            "request_id": request["request_id"],
            "response": {"mcp_response": answer},
        });
        self.process.send(json!({"type": "control_response", "response": response}));
    }

    fn on_request(&mut self, request: &Value) {
        if request["request"]["subtype"] != "mcp_message" {
            let response = json!({"subtype": "error", "request_id": request["request_id"], "error": "refused"});
            return self.process.send(json!({"type": "control_response", "response": response}));
        }
        let message = &request["request"]["message"];
        if message["id"].is_null() {
            return self.answer_mcp(request, json!({"jsonrpc": "2.0", "id": 0, "result": {}}));
        }
        if message["method"] != "tools/call" {
            return self.answer_mcp(request, self.desk.lent.serve(message));
        }
        let call = &message["params"];
        let key = string(&call["_meta"]["claudecode/toolUseId"]);
        if let Some(result) = self.desk.ask(key, string(&call["name"]), &call["arguments"], request)
        {
            self.answer_mcp(request, lending::answer(&message["id"], &result));
        }
    }

    fn on_system(&self, notice: &Value) -> Result<(), Fault> {
        if notice["subtype"] == "api_retry" && notice["error_status"] == 429 {
            let pause = Duration::from_millis(count(&notice["retry_delay_ms"]));
            if pause >= LONG_PAUSE {
                return Err(Fault::RateLimited(string(&notice["error"]).to_owned(), Some(pause)));
            }
        }
        if notice["subtype"] != "init" {
            return Ok(());
        }
        let tools = list(&notice["tools"]);
        if let Some(own) = tools.iter().find(|tool| !string(tool).starts_with(PREFIX)) {
            return Err(Fault::Unfit(format!("its own tool {own} stays on")));
        }
        if tools.is_empty() && !self.desk.lent.is_empty() {
            let why = "it took none of our tools; its settings may forbid MCP servers";
            return Err(Fault::Unfit(why.into()));
        }
        Ok(())
    }

    fn on_stream(&mut self, event: &Value, progress: OnProgress) -> Result<(), Fault> {
        let (id, usage) = &mut self.streamed;
        match string(&event["type"]) {
            "message_start" => {
                self.desk.note_usage(*usage);
                *id = string(&event["message"]["id"]).to_owned();
                *usage = updated(Usage::default(), &event["message"]["usage"]);
                progress(Progress::Used(*usage));
                self.begin_message(&event["message"])?;
            }
            "content_block_delta" if event["delta"]["type"] == "text_delta" => {
                progress(Progress::Text(string(&event["delta"]["text"])));
            }
            "message_delta" => {
                *usage = updated(*usage, &event["usage"]);
                // It asks for the rest by itself.
                self.message.take_if(|_| event["delta"]["stop_reason"] == "max_tokens");
            }
            "message_stop" => {
                self.desk.note_usage(std::mem::take(usage));
                self.desk.is_writing = false;
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_message(&mut self, message: &Value) -> Result<(), Fault> {
        if self.message.replace(string(&message["id"]).to_owned()).is_some() {
            self.desk.text.clear();
        }
        self.desk.begin_answer();
        self.desk.count_step()
    }

    fn on_blocks(&mut self, message: &Value) -> Result<(), Fault> {
        let id = string(&message["id"]);
        // Its own notices of errors come as messages too.
        if message["model"] == "<synthetic>" {
            return Ok(());
        }
        // After a broken stream it asks for the answer in one piece.
        if id != self.streamed.0 && self.message.as_deref() != Some(id) {
            self.begin_message(message)?;
            self.desk.is_writing = false;
            self.desk.note_usage(updated(Usage::default(), &message["usage"]));
        }
        for block in list(&message["content"]) {
            if block["type"] == "text" {
                self.desk.text.push_str(string(&block["text"]));
            } else if let Some(name) = string(&block["name"]).strip_prefix(PREFIX)
                && self.desk.lent.our_name(name).is_some()
            {
                self.desk.note_written(string(&block["id"]), name, &block["input"]);
            }
        }
        Ok(())
    }

    fn on_result(&mut self, result: &Value) -> Result<Reply, Fault> {
        let errors: Vec<&str> = list(&result["errors"]).iter().map(string).collect();
        let said = result["result"].as_str().map_or_else(|| errors.join("; "), str::to_owned);
        if result["stop_reason"] == "refusal" {
            return Ok(Reply { stop: Stop::Refused(said), ..self.desk.last_reply() });
        }
        // Its `subtype` says "success" even then.
        if result["is_error"] == true {
            return Err(match self.limit {
                Some(resets_at) => Fault::Limit(said, resets_at),
                None => Fault::from_status(result["api_error_status"].as_u64(), &said),
            });
        }
        Ok(self.desk.last_reply())
    }

    fn note_limit(&mut self, info: &Value) {
        let time = |seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
        let is_reached = info["status"] == "rejected" && info["isUsingOverage"] != true;
        self.limit = is_reached.then(|| info["resetsAt"].as_u64().and_then(time));
    }
}

#[async_trait::async_trait]
impl Driver for Claude {
    fn is_waiting(&mut self) -> bool {
        self.process.is_running()
    }

    async fn go_on(&mut self, news: News, progress: OnProgress<'_>) -> Result<Reply, Fault> {
        // What it is told while it waits for a result reaches its model with that result.
        news.prompt.iter().for_each(|prompt| self.say(prompt));
        for (request, result) in self.desk.deliver(news.results) {
            let answer = lending::answer(&request["request"]["message"]["id"], &result);
            self.answer_mcp(&request, answer);
        }
        while !self.desk.has_whole_calls() {
            let Some(heard) = self.process.next(self.desk.deadline()).await? else { break };
            let Heard::Message(line) = heard else { continue };
            match string(&line["type"]) {
                "control_request" => self.on_request(&line),
                "system" => self.on_system(&line)?,
                "stream_event" => self.on_stream(&line["event"], progress)?,
                "assistant" => self.on_blocks(&line["message"])?,
                "rate_limit_event" => self.note_limit(&line["rate_limit_info"]),
                "result" if line["is_error"] == true || count(&line["queued_turn_count"]) == 0 => {
                    return self.on_result(&line);
                }
                _ => {}
            }
        }
        Ok(self.desk.reply())
    }
}

/// `usage` with the counts that `stated` has.
fn updated(usage: Usage, stated: &Value) -> Usage {
    let or = |key: &str, known: u64| count(&stated[key]).max(known);
    Usage {
        input_tokens: or("input_tokens", usage.input_tokens),
        output_tokens: or("output_tokens", usage.output_tokens),
        cache_read_input_tokens: or("cache_read_input_tokens", usage.cache_read_input_tokens),
        cache_creation_input_tokens: or(
            "cache_creation_input_tokens",
            usage.cache_creation_input_tokens,
        ),
    }
}
