//! Asking the main agent whom it would pick for each of several prompts, and starting nobody.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::{self, UnboundedSender};

use super::Conversation;
use super::agent_tools::{DEFAULT_TYPE, Delegate, Search};
use super::mention::Mentions;
use super::plan::{Job, Plan};
use super::spawn::spawn;
use crate::acceptance::Acceptance;
use crate::agent::{Agent, Halt, Report};
use crate::model::{Progress, Request};
use crate::policy::gate;
use crate::tool::Builtin;
use crate::types::error::Error;
use crate::types::event::{Activity, Start};
use crate::types::message::{Message, ToolCall, ToolResult, Usage};

/// It may search the agents that are not listed before it picks.
const MOST_TURNS: usize = 3;

/// What the main agent would do with one prompt.
#[derive(Default)]
pub struct Pick {
    /// The prompt's place in the list.
    pub index: usize,
    /// Empty if it would work by itself.
    pub agents: Vec<String>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub peak_context: u64,
    pub duration: Duration,
}

pub struct Picking {
    prompts: Vec<String>,
    at_once: usize,
    picks: UnboundedSender<Pick>,
}

impl Conversation {
    /// Gives each prompt to the main agent as the first of a conversation, and `tell`s its choice.
    pub(crate) async fn pick(
        &self,
        prompts: Vec<String>,
        at_once: usize,
        tell: impl Fn(Pick),
    ) -> Result<(), Error> {
        let run = self.batch("Which agent gets each prompt?")?.run;
        let definition = self.session.main_definition(Some(&run.catalog))?;
        let plan = Plan::new(&run, None, definition, Start::default(), Acceptance::default())?;
        let (picks, mut made) = mpsc::unbounded_channel();
        let job = Job::Pick(Box::new(Picking { prompts, at_once, picks }));
        let main = spawn(Plan { agent: Some(self.session.agents.main()), job, ..plan })?;
        let _cancels_if_dropped = main.cancel_on_drop();
        while let Some(pick) = made.recv().await {
            tell(pick);
        }
        main.ended().await;
        let pause = run.paused.get().map(|pause| pause.reason.clone());
        pause.or(main.receipt().error).map_or(Ok(()), |why| Err(Error::failed(why)))
    }
}

impl Picking {
    pub async fn run(&self, agent: &Agent) -> Result<Report, Halt> {
        // An agent has one process of a program.
        let at_once = if agent.cx.model().processes.is_some() { 1 } else { self.at_once };
        let ask = |index: usize| async move {
            let pick = pick(agent, &self.prompts[index]).await?;
            let _ = self.picks.send(Pick { index, ..pick });
            Ok::<(), Halt>(())
        };
        stream::iter(0..self.prompts.len()).map(Ok).try_for_each_concurrent(at_once, ask).await?;
        Ok(Report::default())
    }
}

async fn pick(agent: &Agent, prompt: &str) -> Result<Pick, Halt> {
    let cx = &agent.cx;
    let began = Instant::now();
    let mentioned = Mentions::find(prompt, &cx.run.catalog, &cx.services.places)?.agents;
    let agents = mentioned.iter().map(|agent| agent.name.clone()).collect();
    let mut pick = Pick { agents, cost_usd: Some(0.0), ..Pick::default() };
    if !mentioned.is_empty() {
        return Ok(pick);
    }
    let progress = |progress: Progress<'_>| {
        if let Progress::Preparing { what, done, total } = progress {
            cx.handle.activity(Activity::Preparing { what: what.to_owned(), done, total });
        }
    };
    let mut messages = vec![Arc::new(Message::user(prompt))];
    for _ in 0..MOST_TURNS {
        let request = Request {
            tools: &agent.setup.tools,
            effort: cx.definition.effort.or(cx.services.config.preferences.effort),
            progress: &progress,
            to_route: (messages.len() == 1).then_some(prompt),
            ..Request::new(&agent.setup.system, &messages, cx.model())
        };
        let mut reply = cx.ask(request, None).await?;
        pick.usage += reply.usage;
        pick.usage += reply.earlier_usage;
        pick.cost_usd = pick.cost_usd.zip(reply.cost_usd).map(|(sum, cost)| sum + cost);
        pick.peak_context = reply.usage.input();
        agent.history.make_ids_unique(&mut reply.answer);
        let calls = reply.answer.calls.clone();
        if calls.is_empty() || calls.iter().any(|call| call.name != Search::NAME) {
            let delegations = calls.iter().filter(|call| call.name == Delegate::NAME);
            pick.agents = delegations.map(|call| name_in(agent, call)).collect();
            pick.agents.dedup();
            break;
        }
        messages.push(Arc::new(Message::Assistant(reply.answer)));
        for call in calls {
            let call_id = call.id.clone();
            let found = gate::pass(cx, &agent.toolbox, call).await;
            let result = ToolResult::new(call_id, found.text, found.is_error);
            messages.push(Arc::new(Message::Result(result)));
        }
    }
    Ok(Pick { duration: began.elapsed(), ..pick })
}

fn name_in(agent: &Agent, call: &ToolCall) -> String {
    let written = call.input["subagent_type"].as_str().map(str::trim).filter(|it| !it.is_empty());
    let name = written.unwrap_or(DEFAULT_TYPE).trim_start_matches('@');
    agent.cx.run.catalog.get(name).map_or(name.to_owned(), |found| found.name.clone())
}
