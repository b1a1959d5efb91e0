//! Codex, over its app server's protocol. A thread with no environment has no shell, patch or
//! image tool, and ours are lent to it as dynamic tools.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::desk::Desk;
use super::fault::Fault;
use super::history::News;
use super::lending::{LARGEST_RESULT, SERVER};
use super::process::{Heard, Process};
use super::setup::Launch;
use super::{Driver, OnProgress};
use crate::model::{Progress, Reply, Stop};
use crate::types::message::{Effort, Image, Prompt, ToolResult, Usage};
use crate::util::json::{count, string};

/// Each of these would act outside our gate, or keep a fault from us.
const FEATURES_OFF: &str = "\
    apps browser_use computer_use goals hooks image_generation memories multi_agent multi_agent_v2 \
    plugins shell_snapshot shell_tool sleep_tool tool_suggest unbounded_connection_retries view_image";

/// The kinds of item that show a tool of its own at work.
const OWN_WORK: [&str; 7] = [
    "commandExecution",
    "fileChange",
    "mcpToolCall",
    "webSearch",
    "imageView",
    "imageGeneration",
    "collabAgentToolCall",
];

pub struct Codex {
    process: Process,
    desk: Desk,
    thread: Value,
    effort: Option<Effort>,
    /// When its used-up limits reset, if it has said.
    resets_at: Option<Timestamp>,
}

/// What differs from the user's own settings, which are in `theirs`.
fn settings(theirs: &Value) -> Value {
    let servers = theirs["mcp_servers"].as_object().into_iter().flat_map(Map::keys);
    let servers: Map<_, _> =
        servers.map(|name| (name.clone(), json!({"enabled": false}))).collect();
    let mut settings = json!({
        "mcp_servers": servers,
        "web_search": "disabled",
        "notify": [],
        "agents.enabled": false,
        "tools.update_plan.enabled": false,
        "tools.experimental_request_user_input.enabled": false,
        "skills.include_instructions": false,
        "include_permissions_instructions": false,
        "include_environment_context": false,
        "project_doc_max_bytes": 0,
        "tool_output_token_limit": LARGEST_RESULT,
        // Called from its JavaScript tool, they would be given up on after some seconds.
        "features.code_mode": {"direct_only_tool_namespaces": [SERVER]},
    });
    for feature in FEATURES_OFF.split_whitespace() {
        settings[format!("features.{feature}")] = json!(false);
    }
    settings
}

/// It can always list the resources of its MCP servers, and has none.
fn is_own_work(item: &Value) -> bool {
    OWN_WORK.contains(&string(&item["type"])) && !string(&item["tool"]).contains("_mcp_resource")
}

impl Codex {
    pub async fn start(launch: Launch<'_>) -> Result<Self, Fault> {
        let mut thread = json!({
            "model": launch.model,
            "baseInstructions": launch.system(),
            "ephemeral": true,
            "environments": [],
            "sandbox": "read-only",
            "approvalPolicy": "never",
            // These show all the calls of an answer, and its tokens, before the first is made.
            "experimentalRawEvents": true,
        });
        if !launch.lent.is_empty() {
            thread["dynamicTools"] = json!([{
                "type": "namespace",
                "name": SERVER,
                "description": "The tools for this task.",
                "tools": launch.lent.listed(&json!({"type": "function"})),
            }]);
        }
        let mut command = launch.command()?;
        command.arg("app-server");
        let desk = Desk::new(launch.lent.clone());
        let effort = launch.request.effort.map(|effort| effort.min(Effort::Xhigh));
        let mut process = launch.spawn(command)?;

        let us = json!({"name": "deputize", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"clientInfo": us, "capabilities": {"experimentalApi": true}});
        process.call("initialize", hello).await?;
        process.send(json!({"method": "initialized"}));
        let account = process.call("account/read", json!({})).await?;
        if account["requiresOpenaiAuth"] == true && account["account"].is_null() {
            return Err(Fault::SignedOut(String::new()));
        }
        thread["config"] = settings(&process.call("config/read", json!({})).await?["config"]);
        let started = process.call("thread/start", thread).await.map_err(|fault| match fault {
            Fault::Refused(said) => Fault::Unfit(said),
            other => other,
        })?;
        if started["thread"]["environments"] != json!([]) {
            return Err(Fault::Unfit("its own tools stay on".into()));
        }
        let thread = started["thread"]["id"].clone();
        Ok(Self { process, desk, thread, effort, resets_at: None })
    }

    /// Starts a turn, or adds to the one that is under way.
    async fn say(&mut self, prompt: &Prompt) -> Result<(), Fault> {
        let mut input = vec![json!({"type": "text", "text": prompt.text})];
        input.extend(prompt.images.iter().map(|it| json!({"type": "image", "url": it.data_url()})));
        let turn = json!({"threadId": self.thread, "input": input, "effort": self.effort});
        self.process.call("turn/start", turn).await.map(drop)
    }

    fn answer(&mut self, id: &Value, result: &ToolResult) {
        // Its model is not shown `success`.
        let lead = if result.is_error { "Error: " } else { "" };
        let mut items =
            vec![json!({"type": "inputText", "text": format!("{lead}{}", result.text)})];
        let image = |image: &Image| json!({"type": "inputImage", "imageUrl": image.data_url()});
        items.extend(result.images.iter().map(image));
        self.process.answer(id, json!({"success": !result.is_error, "contentItems": items}));
    }

    fn on_call(&mut self, id: &Value, call: &Value) {
        let key = string(&call["callId"]);
        if let Some(result) = self.desk.ask(key, string(&call["tool"]), &call["arguments"], id) {
            self.answer(id, &result);
        }
    }

    fn on_written(&mut self, item: &Value) {
        let name = string(&item["name"]);
        if item["namespace"] != SERVER || self.desk.lent.our_name(name).is_none() {
            return;
        }
        if !self.desk.is_writing {
            self.desk.begin_answer();
        }
        // It answers a call that is not JSON by itself.
        if let Ok(input) = serde_json::from_str(string(&item["arguments"])) {
            self.desk.note_written(string(&item["call_id"]), name, &input);
        }
    }

    fn on_answered(&mut self, usage: &Value) -> Result<(), Fault> {
        let read = count(&usage["cachedInputTokens"]);
        let written = count(&usage["cacheWriteInputTokens"]);
        self.desk.note_usage(Usage {
            input_tokens: count(&usage["inputTokens"]).saturating_sub(read).saturating_sub(written),
            output_tokens: count(&usage["outputTokens"]),
            cache_read_input_tokens: read,
            cache_creation_input_tokens: written,
        });
        self.desk.is_writing = false;
        self.desk.count_step()
    }

    fn note_limits(&mut self, limits: &Value) {
        let windows = [&limits["primary"], &limits["secondary"]].into_iter();
        let used_up = windows.filter(|window| count(&window["usedPercent"]) >= 100);
        let latest = used_up.filter_map(|window| window["resetsAt"].as_i64()).max();
        self.resets_at = latest.and_then(|seconds| Timestamp::from_second(seconds).ok());
    }

    fn end_turn(&mut self, turn: &Value) -> Result<Reply, Fault> {
        if turn["status"] == "completed" {
            Ok(self.desk.last_reply())
        } else if string(&turn["error"]["message"]).contains("reason: max_output_tokens") {
            Ok(Reply { stop: Stop::OutputLimit, ..self.desk.last_reply() })
        } else {
            Err(self.failure(&turn["error"]))
        }
    }

    fn failure(&self, error: &Value) -> Fault {
        let said = string(&error["message"]).to_owned();
        let info = &error["codexErrorInfo"];
        match string(info) {
            "usageLimitExceeded" => {
                let in_prose = || reset_in_prose(&said, Timestamp::now(), &TimeZone::system());
                let resets_at = self.resets_at.or_else(in_prose);
                Fault::Limit(said, resets_at.and_then(|time| SystemTime::try_from(time).ok()))
            }
            "contextWindowExceeded" => Fault::Overflow(said),
            "unauthorized" => Fault::SignedOut(said),
            "rateLimitExceeded" => Fault::RateLimited(said, None),
            "serverOverloaded" | "internalServerError" => Fault::Passing(said),
            code if code.ends_with("SpendLimitExceeded") => Fault::NoCredit(said),
            _ => {
                let mut causes = info.as_object().into_iter().flat_map(Map::values);
                Fault::from_status(causes.find_map(|it| it["httpStatusCode"].as_u64()), &said)
            }
        }
    }
}

#[async_trait::async_trait]
impl Driver for Codex {
    fn is_waiting(&mut self) -> bool {
        self.process.is_running()
    }

    async fn go_on(&mut self, news: News, progress: OnProgress<'_>) -> Result<Reply, Fault> {
        if let Some(prompt) = &news.prompt {
            self.say(prompt).await?;
        }
        for (id, result) in self.desk.deliver(news.results) {
            self.answer(&id, &result);
        }
        while !self.desk.has_whole_calls() {
            let Some(heard) = self.process.next(self.desk.deadline()).await? else { break };
            let Heard::Message(message) = heard else { continue };
            let params = &message["params"];
            let item = &params["item"];
            let kind = string(&item["type"]);
            match string(&message["method"]) {
                "item/tool/call" => self.on_call(&message["id"], params),
                _ if !message["id"].is_null() => self.process.decline(&message["id"]),
                "item/agentMessage/delta" => progress(Progress::Text(string(&params["delta"]))),
                "item/started" if is_own_work(item) => {
                    return Err(Fault::Unfit(format!("a tool of its own stays on ({kind})")));
                }
                "item/completed" if kind == "agentMessage" => {
                    self.desk.text = string(&item["text"]).to_owned();
                }
                "rawResponseItem/completed" if kind == "function_call" => self.on_written(item),
                "rawResponse/completed" => self.on_answered(&params["usage"])?,
                "account/rateLimits/updated" => self.note_limits(&params["rateLimits"]),
                "turn/completed" => return self.end_turn(&params["turn"]),
                _ => {}
            }
        }
        Ok(self.desk.reply())
    }
}

/// The end of the minute in "try again at 1:26 PM." or "… at Jan 2nd, 2027 12:46 AM."
fn reset_in_prose(said: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let when = said.rsplit_once("again at ")?.1.split('.').next()?;
    let local = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => zone.to_datetime(now).date().to_datetime(Time::strptime("%I:%M %p", when).ok()?),
    };
    zone.to_timestamp(local).ok()?.checked_add(std::time::Duration::from_secs(60)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_read_from_prose_in_the_local_zone() {
        let now = "2026-12-30T09:00:00Z".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let reset = |end: &str| {
            let said = format!("You’ve hit your usage limit. Visit a.b or try again {end}");
            reset_in_prose(&said, now, &zone).map(|time| time.to_string())
        };
        assert_eq!(reset("at 1:26 PM.").unwrap(), "2026-12-30T11:27:00Z");
        assert_eq!(reset("at Jan 2nd, 2027 12:46 AM.").unwrap(), "2027-01-01T22:47:00Z");
        assert_eq!(reset("later."), None);
    }
}
