//! `deputize mcp`: the Agent tool for other agents, over MCP on stdio.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use deputize::event::{Activity, Event, EventKind};
use deputize::receipt::Trigger;
use deputize::{Conversation, Error, Options, Outcome, Task};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use deputize::console::exit::{self, interruption};
use deputize::console::{self, note};

/// Clients give up on a call that shows no progress, commonly after a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);

const DESCRIPTION: &str = "Hand a task to a subagent, which works in its own context and returns \
    a report. The facts under the report come from the runtime, not from the subagent. Calls run \
    side by side. The subagents are:";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Brief {
    /// The task in a few words
    #[serde(default)]
    description: String,
    /// The whole task; the subagent knows nothing else of your conversation
    prompt: String,
    /// The subagent's name
    #[serde(default)]
    subagent_type: String,
    /// `worktree` gives it a git worktree and branch of its own
    #[serde(default)]
    isolation: String,
    /// Why this subagent, for the user
    #[serde(default)]
    reason: String,
    /// A command that must pass before it counts as done
    #[serde(default)]
    check: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words that describe the task
    query: String,
}

#[derive(Clone)]
struct Server {
    conversation: Arc<Conversation>,
    default_agent: String,
    closing: CancellationToken,
    /// Each call holds it for reading, so that closing can wait for all of them.
    calls: Arc<RwLock<()>>,
}

pub async fn run(options: Options) -> Result<u8, Error> {
    let server = Server {
        default_agent: options.agent.clone().unwrap_or("general-purpose".into()),
        conversation: Arc::new(Conversation::builder(options).serving_others().open()?),
        closing: CancellationToken::new(),
        calls: Arc::default(),
    };
    let serve = async {
        match server.clone().serve(rmcp::transport::stdio()).await {
            Ok(session) => drop(session.waiting().await),
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => {
                return Err(Error::Failed(format!("the client's greeting failed: {error}")));
            }
        }
        Ok(exit::COMPLETED)
    };
    let result = tokio::select! {
        () = interruption() => Ok(exit::INTERRUPTED),
        result = serve => result,
    };
    // Agents that are stopped still commit their worktrees.
    server.closing.cancel();
    tokio::select! {
        _ = server.calls.write() => result,
        () = interruption() => Ok(exit::INTERRUPTED),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("deputize", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listing = self.conversation.describe_agents(None);
        let description =
            format!("{DESCRIPTION}\n{listing}\nThe default is {}.", self.default_agent);
        let mut tools = vec![tool::<Brief>("Agent", description)];
        // The listing refers to it when there are more agents than fit.
        if listing.contains("AgentSearch") {
            let search = tool::<Search>("AgentSearch", "Find subagents for a task.".into());
            tools.push(search.with_annotations(ToolAnnotations::new().read_only(true)));
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = match &*request.name {
            // In a task of its own, it winds down in order even if this one is dropped.
            "Agent" => tokio::spawn(self.clone().delegate(request.arguments, context))
                .await
                .map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
            "AgentSearch" => parse(request.arguments).map(|Search { query }| {
                let found = self.conversation.describe_agents(Some(&query));
                CallToolResult::success(vec![ContentBlock::text(found)])
            }),
            other => {
                let message = format!("there is no tool `{other}`; call Agent");
                return Err(ErrorData::invalid_params(message, None));
            }
        };
        let failure =
            |error: Error| CallToolResult::error(vec![ContentBlock::text(error.to_string())]);
        Ok(CallToolResponse::Complete(result.unwrap_or_else(failure)))
    }
}

impl Server {
    async fn delegate(
        self,
        arguments: Option<JsonObject>,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult, Error> {
        let _under_way = self.calls.read().await;
        let task = self.task(parse(arguments)?)?;
        let batch = self.conversation.batch(&task.description)?;
        let warnings = batch.warnings();
        warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        let mut events = self.conversation.events();
        let delegation = batch.start(task).await?;

        let mut family = Family::of(delegation.id());
        let mut steps = 0_u32;
        let mut last = String::from("starting");
        let mut outcome = std::pin::pin!(delegation.outcome());
        let mut heartbeat =
            tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
        let ended = loop {
            tokio::select! {
                biased;
                () = context.ct.cancelled() => break None,
                () = self.closing.cancelled() => break None,
                Some(event) = events.next() => match family.describe(event) {
                    Some(line) => last = line,
                    None => continue,
                },
                outcome = &mut outcome => break Some(outcome),
                _ = heartbeat.tick() => {}
            }
            if let Some(token) = context.meta.get_progress_token() {
                steps += 1;
                let progress = ProgressNotificationParam::new(token, steps.into());
                // A client that has gone is noticed above.
                let _ = context.peer.notify_progress(progress.with_message(&last)).await;
            }
        };
        let mut outcome = match ended {
            Some(outcome) => outcome,
            None => {
                delegation.cancel();
                delegation.outcome().await
            }
        };
        outcome.main.warnings.extend(warnings);
        Ok(answer(&outcome))
    }

    fn task(&self, brief: Brief) -> Result<Task, Error> {
        let given = |text: String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let empty =
            || Error::Usage("`prompt` is empty, and it is all that the subagent knows".into());
        let agent = given(brief.subagent_type).unwrap_or(self.default_agent.clone());
        let mut task = Task::new(agent, given(brief.prompt).ok_or_else(empty)?);
        task.description = given(brief.description).unwrap_or(task.description);
        task.reason = given(brief.reason);
        task.check = given(brief.check);
        task.trigger = Trigger::Auto;
        task.worktree = match brief.isolation.trim() {
            "" => false,
            "worktree" => true,
            other => {
                return Err(Error::Usage(format!("`isolation` takes `worktree`, not `{other}`")));
            }
        };
        Ok(task)
    }
}

/// The names of one call's agents, by id.
struct Family(HashMap<String, String>);

impl Family {
    fn of(root: &str) -> Self {
        Self(HashMap::from([(root.to_owned(), String::new())]))
    }

    /// A line of progress, if the event is one of theirs and worth one.
    fn describe(&mut self, Event { agent, kind, .. }: Event) -> Option<String> {
        if let EventKind::Started(start) = &kind
            && self.0.contains_key(start.parent.as_ref().unwrap_or(&agent))
        {
            self.0.insert(agent.clone(), start.name.clone());
        }
        let name = self.0.get(&agent)?;
        let what = match kind {
            EventKind::Started(start) => format!("started on {}", start.model),
            EventKind::CallStarted(call) => format!("{} {}", call.tool, call.summary),
            EventKind::Denied(denial) => format!("refused {}", denial.tool_name),
            EventKind::Activity(
                activity @ (Activity::Queued
                | Activity::Checking
                | Activity::Retrying { .. }
                | Activity::AwaitingProvider { .. }),
            ) => console::activity(&activity),
            _ => return None,
        };
        Some(format!("{name}: {what}"))
    }
}

fn answer(outcome: &Outcome) -> CallToolResult {
    let main = &outcome.main;
    let mut text = format!("{}\n\n{}", main.report.trim(), main.footer());
    let resume_at =
        outcome.paused.as_ref().and_then(|pause| pause.resume_at).map(console::timestamp);
    if let Some(time) = &resume_at {
        text.push_str(&format!("\nresume_at: {time} (call again from then on)"));
    }
    let mut result = CallToolResult::success(vec![ContentBlock::text(text.trim_start())]);
    let mut receipt = json!(main);
    receipt["subagents"] = json!(outcome.subagents);
    receipt["resume_at"] = resume_at.into();
    result.structured_content = Some(receipt);
    result.is_error = Some(!outcome.is_completed());
    result
}

fn tool<Input: JsonSchema + 'static>(name: &'static str, description: String) -> Tool {
    Tool::new(name, description, JsonObject::new()).with_input_schema::<Input>()
}

fn parse<Input: DeserializeOwned>(arguments: Option<JsonObject>) -> Result<Input, Error> {
    let mut arguments = arguments.unwrap_or_default();
    // Some models fill every optional argument.
    arguments.retain(|_, value| !value.is_null());
    serde_json::from_value(Value::Object(arguments))
        .map_err(|error| Error::Usage(format!("wrong arguments: {error}")))
}
