//! Proving a model with a few real requests: each thing that agents need of it, in turn.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::Project;
use super::health::{Finding, Health, finding};
use crate::definition::Definition;
use crate::model::{Model, ModelClient, ModelError, Progress, Reply, Request, Stop};
use crate::runtime::Conversation;
use crate::types::error::Error;
use crate::types::message::{Message, ToolResult, ToolSpec, Usage};
use crate::types::options::Options;
use crate::types::receipt::Status;
use crate::util::text::one_line;

const SYSTEM: &str = "This is a test of a connection. Do just what is asked, in few words.";
const SLOW: Duration = Duration::from_secs(30);
const MOST_TURNS: u32 = 4;
/// Over the 4,096 tokens that some providers need before they cache.
const CACHED_LINES: usize = 500;

impl Project {
    /// Tries the model `name` with about ten small requests, which are paid for as any other, and
    /// tells `found` how each step went. It sends nothing of the project, and stores no run.
    pub async fn probe(&self, name: &str, mut found: impl FnMut(Finding)) -> Result<(), Error> {
        let client = self.models.resolve(name, None).map_err(Error::usage)?;
        let secrets = self.secrets();
        let mut tell = |mut finding: Finding| {
            finding.text = secrets.mask(&finding.text).into_owned();
            found(finding);
        };
        let probe = Probe { client, tally: Arc::default() };
        let mut first = std::pin::pin!(probe.streaming());
        let streaming = match tokio::time::timeout(SLOW, &mut first).await {
            Ok(answered) => answered,
            Err(_) => {
                let text = format!(
                    "{name} has not finished a short answer in {} seconds. Unless it is loading, \
                     look for a proxy that holds streams back. Still waiting",
                    SLOW.as_secs()
                );
                tell(finding("request", Health::Limited, text));
                first.await
            }
        };
        let streaming = streaming.unwrap_or_else(probe.failed("request"));
        let is_broken = streaming.health == Health::Broken;
        tell(streaming);
        if is_broken {
            return Ok(());
        }
        match probe.tools().await {
            Ok((round_trip, None)) => tell(round_trip),
            Ok((round_trip, Some(parallel))) => {
                tell(round_trip);
                tell(parallel);
                tell(probe.subagent().await?);
            }
            Err(error) => tell(probe.failed("tools")(error)),
        }
        tell(probe.caching().await.unwrap_or_else(probe.failed("caching")));
        // By now the catalogue has had time to arrive.
        tell(probe.facts());
        tell(probe.usage());
        for warning in &probe.tally.lock().warnings {
            tell(finding("request", Health::Limited, warning));
        }
        Ok(())
    }
}

/// What to do about an error whose own words do not say, since a run would retry or wait.
fn advice(error: &ModelError) -> Option<String> {
    Some(match error {
        ModelError::Fatal(why) if why.to_lowercase().contains("header") => {
            "A header goes under `headers` in the provider's table of config.toml".into()
        }
        ModelError::Passing(_) => "Try again. If it stays so, read the server's log, and check \
            that no proxy cuts or buffers streams. `--debug` logs each request"
            .into(),
        ModelError::RateLimited(_, Some(pause)) => {
            format!("Try again in {} seconds", pause.as_secs().max(1))
        }
        ModelError::RateLimited(..) => "Try again, and lower the provider's `max_parallel`".into(),
        ModelError::LimitReached { resets_at: Some(time), .. } => {
            format!("Try again from {}", humantime::format_rfc3339_seconds(*time))
        }
        ModelError::LimitReached { .. } => "Raise that limit, or choose another model".into(),
        _ => return None,
    })
}

/// A word that the model cannot know unless it is told.
fn code() -> String {
    (1000 + uuid::Uuid::new_v4().as_u128() % 9000).to_string()
}

/// The model, with no retries to hide a fault, and a count of what it was asked.
#[derive(Clone)]
struct Probe {
    client: Arc<ModelClient>,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    requests: usize,
    /// Answers that came without counts of tokens.
    uncounted: usize,
    usage: Usage,
    cost_usd: Option<f64>,
    warnings: Vec<String>,
}

#[async_trait::async_trait]
impl Model for Probe {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let reply = self.client.unqueued().respond(request).await?;
        let mut tally = self.tally.lock();
        tally.requests += 1;
        tally.uncounted += usize::from(reply.usage.input() == 0 || reply.usage.output_tokens == 0);
        tally.usage += reply.usage;
        if let Some(cost) = reply.cost_usd.or(self.client.facts.cost_usd(reply.usage)) {
            *tally.cost_usd.get_or_insert_default() += cost;
        }
        for warning in &reply.warnings {
            if !tally.warnings.contains(warning) {
                tally.warnings.push(warning.clone());
            }
        }
        Ok(reply)
    }
}

impl Probe {
    fn failed(&self, topic: &'static str) -> impl Fn(ModelError) -> Finding {
        // A program has no server or headers of ours.
        let is_program = self.client.processes.is_some();
        move |error| {
            let text = match advice(&error).filter(|_| !is_program) {
                Some(advice) => format!("{error}. {advice}"),
                None => error.to_string(),
            };
            finding(topic, Health::Broken, text)
        }
    }

    async fn streaming(&self) -> Result<Finding, ModelError> {
        let pieces = AtomicUsize::new(0);
        let progress = |progress: Progress<'_>| {
            if let Progress::Text(_) = progress {
                pieces.fetch_add(1, Ordering::Relaxed);
            }
        };
        let ask = [Arc::new(Message::user("Count from 1 to 40, on one line."))];
        let request = Request { progress: &progress, ..Request::new(SYSTEM, &ask, &self.client) };
        let reply = self.respond(request).await?;
        let name = &self.client.name;
        let (health, text) = match (reply.stop, pieces.into_inner()) {
            (Stop::Refused(why), _) => {
                (Health::Broken, format!("{name} declined to answer: {why}"))
            }
            _ if reply.answer.text.trim().is_empty() => (
                Health::Broken,
                format!(
                    "{name} wrote no text. Check the server's chat template, and the model's `max_output_tokens`"
                ),
            ),
            (_, 0 | 1) => (
                Health::Limited,
                format!(
                    "{name} answered in one piece. If a proxy buffers answers, turn that off, or long ones may time out"
                ),
            ),
            (_, pieces) => (Health::Good, format!("{name} answered in {pieces} pieces")),
        };
        Ok(finding("streaming", health, text))
    }

    fn facts(&self) -> Finding {
        let facts = &self.client.facts;
        let window = facts.context_window();
        let set_it =
            format!("`context_window` under [models.\"{}\"] in config.toml", self.client.name);
        if !facts.is_window_known() {
            let text = format!(
                "unknown, and taken as {window} tokens until the server states less. Set {set_it}"
            );
            finding("context", Health::Limited, text)
        } else if window < 16_000 {
            let text = format!(
                "{window} tokens is little for an agent. Give the server more, and set {set_it}"
            );
            finding("context", Health::Limited, text)
        } else {
            finding("context", Health::Good, format!("{window} tokens"))
        }
    }

    /// How a round trip went and, if it worked, whether calls came together.
    async fn tools(&self) -> Result<(Finding, Option<Finding>), ModelError> {
        let colour = json!({"type": "string", "description": "One colour"});
        let schema =
            json!({"type": "object", "properties": {"colour": colour}, "required": ["colour"]});
        let tools = [ToolSpec::new("get_code", "Gives the code of a colour.", schema)];
        let prompt =
            "Call get_code for red and for blue, both in this turn. Then tell me the codes.";
        let mut messages = vec![Arc::new(Message::user(prompt))];
        let mut codes = Vec::new();
        let mut most_at_once = 0;
        let mut last_text = String::new();
        for _ in 0..MOST_TURNS {
            let request =
                Request { tools: &tools, ..Request::new(SYSTEM, &messages, &self.client) };
            let mut answer = self.respond(request).await?.answer;
            if answer.calls.is_empty() {
                last_text = answer.text;
                break;
            }
            most_at_once = most_at_once.max(answer.calls.len());
            let mut results = Vec::new();
            for call in &mut answer.calls {
                let text = code();
                if call.id.is_empty() {
                    call.id = format!("call_{text}");
                }
                codes.push(text.clone());
                let result = ToolResult {
                    call_id: call.id.clone(),
                    text,
                    images: Vec::new(),
                    is_error: false,
                };
                results.push(Arc::new(Message::Result(result)));
            }
            messages.push(Arc::new(Message::Assistant(answer)));
            messages.extend(results);
        }
        let said = one_line(&last_text, 120);
        if codes.is_empty() {
            let text = format!(
                "it called no tool, and said \"{said}\". Choose a model that is trained for tools, \
                 and turn them on in its server (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice)"
            );
            return Ok((finding("tools", Health::Broken, text), None));
        }
        if !codes.iter().any(|code| last_text.contains(code)) {
            let text = format!(
                "it called a tool but did not use the result, and said \"{said}\". Check that the \
                 server's chat template shows results, or choose a larger model"
            );
            return Ok((finding("tools", Health::Broken, text), None));
        }
        let parallel = if most_at_once > 1 {
            finding("parallel", Health::Good, format!("it made {most_at_once} calls in one turn"))
        } else {
            let text = "it makes one call a turn, so only background subagents run side by side. \
                        Turn on parallel tool calls in its server, or choose another model";
            finding("parallel", Health::Limited, text)
        };
        Ok((finding("tools", Health::Good, "it called a tool and used the result"), Some(parallel)))
    }

    /// A real run in an empty folder, with an empty home.
    async fn subagent(&self) -> Result<Finding, Error> {
        let scratch = tempfile::tempdir().map_err(Error::failed)?;
        let code = code();
        let mut keeper = Definition::new(
            "keeper",
            "Knows the door's code",
            format!("The door's code is {code}. Answer with it."),
        );
        keeper.tools = Some(Vec::new());
        let mut asker = Definition::new(
            "asker",
            "Asks",
            "You hand questions to subagents with the Agent tool.",
        );
        asker.tools = Some(vec!["Agent(keeper)".into()]);
        let mut options = Options {
            folder: Some(scratch.path().to_owned()),
            home: Some(scratch.path().to_owned()),
            agent: Some("asker".into()),
            model: Some("probed".into()),
            ..Options::default()
        };
        options.limits.max_turns = NonZeroU32::new(MOST_TURNS);
        options.limits.max_agents = Some(2);
        options.limits.max_wait = Some(std::time::Duration::ZERO);
        options.limits.timeout = Some(std::time::Duration::from_secs(600));
        let mut builder = Conversation::builder(options).agent(keeper).agent(asker);
        // These variables choose the model of every agent, whatever the options say.
        let forced = ["DEPUTIZE_MODEL", "CLAUDE_MODEL"].map(|name| std::env::var(name).ok());
        for name in forced.iter().flatten().map(|name| name.trim()).chain(["probed"]) {
            builder = builder.model(name, self.clone());
        }
        let conversation = builder.open()?;
        let outcome =
            conversation.run("Ask the subagent keeper for the door's code, then tell me.").await;
        conversation.close().await;
        let outcome = outcome?;

        let trouble = outcome.receipts().find(|receipt| receipt.status != Status::Completed);
        let said = one_line(&outcome.main.report, 120);
        let advice =
            "Choose a larger model for the main agent, or pick subagents yourself with @name";
        let (health, text) = if let Some(receipt) = trouble {
            let why = receipt.error.as_deref().unwrap_or_default();
            (Health::Broken, format!("the agent `{}` did not complete: {why}", receipt.name))
        } else if outcome.subagents.is_empty() {
            (Health::Broken, format!("it started no subagent, and said \"{said}\". {advice}"))
        } else if !outcome.main.report.contains(&code) {
            (
                Health::Broken,
                format!("the subagent's answer got lost: it said \"{said}\". {advice}"),
            )
        } else {
            (Health::Good, "it started a subagent and passed on its report".to_owned())
        };
        Ok(finding("subagent", health, text))
    }

    async fn caching(&self) -> Result<Finding, ModelError> {
        let cached = || self.tally.lock().usage.cache_read_input_tokens;
        if cached() == 0 && self.client.is_private() {
            return Ok(finding("caching", Health::Good, "not tried, since no token is paid for"));
        }
        if cached() == 0 && self.client.facts.context_window() >= 16_000 {
            let lines =
                (0..CACHED_LINES).map(|line| format!("\nLine {line} is here only to be cached."));
            let system = SYSTEM.to_owned() + &lines.collect::<String>();
            let ask = [Arc::new(Message::user("Say OK."))];
            for _ in 0..2 {
                self.respond(Request::new(&system, &ask, &self.client)).await?;
            }
        }
        Ok(match cached() {
            0 => finding(
                "caching",
                Health::Limited,
                "no token was read from a cache, so long runs may cost several times more. \
                 Behind a gateway, have it pass `cache_control` on",
            ),
            tokens => finding(
                "caching",
                Health::Good,
                format!("{tokens} tokens were read from the cache"),
            ),
        })
    }

    fn usage(&self) -> Finding {
        let tally = self.tally.lock();
        let total = format!("{} requests took {} tokens", tally.requests, tally.usage.total());
        if tally.uncounted > 0 {
            let text = format!(
                "{} of {} answers had no count of tokens, so budgets go by estimates. Have the server report usage in streams",
                tally.uncounted, tally.requests
            );
            return finding("usage", Health::Limited, text);
        }
        match tally.cost_usd {
            Some(cost) => finding("usage", Health::Good, format!("{total}, ${cost:.4}")),
            None => finding(
                "usage",
                Health::Limited,
                format!(
                    "{total}, at an unknown price. For costs and --max-budget-usd, set `input_usd_per_mtok` \
                     and `output_usd_per_mtok` under [models.\"{}\"]",
                    self.client.name
                ),
            ),
        }
    }
}
