//! Running a script: its calls go out, and their results go back in one at a time.
//!
//! A script has no clock, so it does the same whenever it gets the same results in the same order.
//! To resume after a crash, it is run from the top and given the recorded ones first.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::agents::{self, Options, Schemas, Task, Unstarted, Wanted};
use super::calls::{self, Envelope, Message};
use super::done::Done;
use super::launch;
use super::replay::{Recorded, Replay};
use crate::agent::{Halt, Report};
use crate::definition::Source;
use crate::session::Context;
use crate::types::event::EventKind;
use crate::types::receipt::{Status, listed};
use crate::types::workflow::{Answered, Launch};
use crate::util::text::{clip, one_line};
use crate::workflow::engine::{Cause, Crash, Engine, place_in};
use crate::workflow::{Script, lint};

/// Calls and log lines for each agent that it may start, so that no loop fills the store.
const MESSAGES_AN_AGENT: usize = 10;
/// Agents that wait in the run's queue. Further calls wait here, where they take less memory.
const MOST_QUEUED: usize = 500;
/// Of a burst of calls, the first begin while the rest are read, this many at a time.
const BURST: usize = 128;
const MOST_WARNINGS: usize = 20;

struct Driver<'a> {
    cx: &'a Arc<Context>,
    launch: &'a Launch,
    /// The script, and then those that it has called.
    scripts: Vec<Script>,
    replay: Replay,
    schemas: Schemas,
    /// Results that need no waiting: by their recorded position, and then by call.
    ready: BTreeMap<(Option<usize>, u64), Done>,
    working: FuturesUnordered<BoxFuture<'a, Done>>,
    /// Calls that ended while the script was busy.
    ended: VecDeque<Done>,
    timers: FuturesUnordered<BoxFuture<'a, Done>>,
    admissions: Arc<Semaphore>,
    messages: usize,
    reused: usize,
    returned: Option<Value>,
    shortfalls: Vec<String>,
    objections: Vec<String>,
    limit: Option<String>,
}

pub async fn drive(cx: &Arc<Context>, launch: &Launch, script: Script) -> Result<Report, Halt> {
    let admitted = cx.services.config.limits.parallel().saturating_add(MOST_QUEUED);
    let mut driver = Driver {
        cx,
        launch,
        scripts: Vec::new(),
        replay: Replay::load(cx).await?,
        schemas: Schemas::default(),
        ready: BTreeMap::new(),
        working: FuturesUnordered::new(),
        ended: VecDeque::new(),
        timers: FuturesUnordered::new(),
        admissions: Arc::new(Semaphore::new(admitted.min(Semaphore::MAX_PERMITS))),
        messages: 0,
        reused: 0,
        returned: None,
        shortfalls: Vec::new(),
        objections: Vec::new(),
        limit: None,
    };
    let ran = driver.run(script).await;
    if ran.is_err() {
        // They go on when the script does.
        cx.handle.children().iter().for_each(|child| child.cut_off());
    }
    if driver.reused > 0 {
        cx.emit(EventKind::Logged(format!("Results kept from before: {}", driver.reused)));
    }
    driver.conclude(ran)
}

impl<'a> Driver<'a> {
    async fn run(&mut self, script: Script) -> Result<(), Halt> {
        let mut engine = Engine::start().map_err(|error| error.to_string())?;
        let total = self.cx.services.config.limits.max_tokens;
        let script = self.add(script);
        let args = &self.launch.args;
        let mut input = json!({"script": script, "args": args, "total": total, "spent": [0, 0]});
        loop {
            let sent = self.meanwhile(engine.resume(input.to_string())).await;
            for (count, text) in (1..).zip(sent.map_err(|crash| self.halt(crash))?) {
                self.take(&text).await?;
                if count % BURST == 0 {
                    self.meanwhile(tokio::task::yield_now()).await;
                }
            }
            match self.next().await {
                Some(done) => input = self.settle(done),
                None if self.returned.is_some() => return Ok(()),
                None => {
                    let name = &self.launch.name;
                    return Err(Halt::failed(format!(
                        "{name} awaits a promise that never settles"
                    )));
                }
            }
        }
    }

    /// Has the calls go on during `step`, unless recorded results are still to be replayed.
    async fn meanwhile<T>(&mut self, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        loop {
            tokio::select! {
                biased;
                output = &mut step => return output,
                Some(done) = self.working.next(), if self.ready.is_empty() => {
                    self.ended.push_back(done);
                }
            }
        }
    }

    /// What the engine needs to run a script.
    fn add(&mut self, script: Script) -> Value {
        let file = format!("script{}", self.scripts.len());
        let is_builtin = script.source == Source::Builtin;
        let loaded = json!({"code": script.code(), "file": file, "isBuiltin": is_builtin});
        self.scripts.push(script);
        loaded
    }

    /// Once the script has returned, its agents are waited for and its timers are not.
    async fn next(&mut self) -> Option<Done> {
        let ready = self.ready.pop_first().map(|(_, done)| done);
        if let Some(done) = ready.or_else(|| self.ended.pop_front()) {
            return Some(done);
        }
        if self.returned.is_some() && self.working.is_empty() {
            return None;
        }
        tokio::select! {
            biased;
            Some(done) = self.working.next() => Some(done),
            done = self.timers.next(), if !self.timers.is_empty() => done,
            else => None,
        }
    }

    /// Records a call's end, and words it for the engine.
    fn settle(&mut self, done: Done) -> Value {
        let (position, spent) = done.replayed.unzip();
        let spent = spent.unwrap_or_else(|| self.cx.run.budget.tokens());
        if done.changes_files {
            self.replay.note_change(position);
        }
        self.reused += usize::from(position.is_some());
        if let Some((key, value)) = done.record {
            self.cx.emit(EventKind::Answered(Arc::new(Answered { key, value, spent })));
        }
        self.shortfalls.extend(done.shortfall);
        self.limit = self.limit.take().or(done.limit.clone());
        let Some(error) = done.error else {
            return json!({"id": done.id, "value": done.value, "spent": spent});
        };
        if done.limit.is_none() {
            self.warn(&done.place, &error);
        }
        json!({"id": done.id, "error": error, "spent": spent})
    }

    async fn take(&mut self, text: &str) -> Result<(), Halt> {
        let Envelope { id, at, op } = serde_json::from_str(text).map_err(|it| it.to_string())?;
        let place = self.place(&at.unwrap_or_default());
        self.messages += 1;
        let most = self.cx.most_agents.max(super::MOST_AGENTS).saturating_mul(MESSAGES_AN_AGENT);
        if self.messages > most {
            let why = format!("{place}: it has made {most} calls, counting timers and log lines");
            return Err(Halt::new(Status::Budget, why));
        }
        let done = Done { id: id.unwrap_or_default(), place: place.clone(), ..Done::default() };
        let message = match serde_json::from_str(text) {
            Ok(message) => message,
            Err(why) if id.is_none() => {
                return Err(format!("{place}: its {op} is wrong: {why}").into());
            }
            Err(why) => {
                self.at_once(done.unmade(format!("{op}(): {why}"), op == "agent"));
                return Ok(());
            }
        };
        let cx = self.cx;
        match message {
            Message::Agent { prompt, options } => {
                let wanted = if options.schema.is_some() { Wanted::Object } else { Wanted::Text };
                self.call_agent(done, prompt, options, wanted);
            }
            Message::Delegate { prompt, options } => {
                self.call_agent(done, prompt, options, Wanted::Receipt);
            }
            Message::Sh { command, options } => {
                for name in options.unknown.keys() {
                    self.warn(&place, &format!("sh() has no option `{name}`, only `in`"));
                }
                let command = command.into_text();
                let arguments = json!({"sh": command, "in": options.r#in});
                let work = self.once(done, arguments, calls::sh(cx, command, options.r#in));
                self.working.extend(work);
            }
            Message::Merge { of } => {
                let done = Done { changes_files: true, ..done };
                let work = self.once(done, json!({"merge": of}), calls::merge(cx, of));
                self.working.extend(work);
            }
            Message::Sleep { ms } => {
                let sleep = tokio::time::sleep(Duration::from_millis(ms as u64));
                let timer = self.once(done, json!({"sleep": ms}), sleep.map(|()| Ok(Value::Null)));
                self.timers.extend(timer);
            }
            Message::Load { name, path } => {
                let done = match launch::load(cx, name, path).await {
                    Ok(script) => Done { value: self.add(script), ..done },
                    Err(why) => done.unmade(why.to_string(), false),
                };
                self.at_once(done);
            }
            Message::Phase { text } => cx.emit(EventKind::Phase(one_line(&text, 120))),
            Message::Log { text } => {
                cx.emit(EventKind::Logged(clip(&cx.services.secrets.mask(&text), 4000).into()));
            }
            Message::Warn { text } => self.warn(&place, &text),
            Message::Fail { text } => self.objections.push(one_line(&text, 600)),
            Message::Dropped { text } => {
                let objection = format!("{place}: {text}() could not be done, and gave null");
                if !self.objections.contains(&objection) {
                    self.objections.push(objection);
                }
            }
            Message::Return { value } => self.returned = Some(value.unwrap_or_default()),
            Message::Throw { text } => return Err(halt(&place, Cause::of_thrown(text))),
        }
        Ok(())
    }

    fn at_once(&mut self, done: Done) {
        self.ready.insert((None, done.id), done);
    }

    fn again(&mut self, done: Done, recorded: &Recorded) {
        let done = Done { replayed: Some((recorded.position, recorded.answer.spent)), ..done };
        self.ready.insert((Some(recorded.position), done.id), done);
    }

    /// The work of a call, unless one with these arguments has had its result.
    fn once(
        &mut self,
        done: Done,
        arguments: Value,
        work: impl Future<Output = Result<Value, String>> + Send + 'a,
    ) -> Option<BoxFuture<'a, Done>> {
        let (key, recorded) = self.replay.look_up(arguments);
        if let Some(recorded) = recorded.filter(|recorded| self.replay.stands(recorded)) {
            self.again(Done { value: recorded.answer.value.clone(), ..done }, &recorded);
            return None;
        }
        let finish = |result| match result {
            Ok(value) => Done { record: Some((key, Value::clone(&value))), value, ..done },
            Err(why) => done.unmade(why, false),
        };
        Some(work.map(finish).boxed())
    }

    fn call_agent(&mut self, done: Done, prompt: String, mut options: Options, wanted: Wanted) {
        for name in options.unknown.keys() {
            self.warn(&done.place, &lint::unknown_option(name));
        }
        let (key, recorded) = self.replay.look_up(json!({"agent": prompt, "options": options}));
        let before = self.cx.handle.child_of_call(&key);
        if let (Some(child), Some(recorded)) = (&before, &recorded)
            && let Some(receipt) = child.answer_to_call()
            && !child.is_cut_off()
            && !(recorded.is_earlier && wanted.retries(receipt.status))
        {
            return self.again(done.with(child, &receipt, wanted), recorded);
        }
        let must_complete = wanted != Wanted::Receipt;
        let demands = match self.schemas.demands(options.schema.take()) {
            Ok(demands) => demands,
            Err(why) => return self.at_once(done.unmade(why, must_complete)),
        };
        // It ended just before a crash, and the script never heard of it.
        let ended = before.clone().filter(|child| {
            recorded.is_none() && !child.is_cut_off() && child.answer_to_call().is_some()
        });
        let trusts_check = options.check.as_ref().is_some_and(|check| self.is_users(check));
        let task = Task { key: key.clone(), prompt, options, demands, trusts_check };
        let cx = self.cx;
        let admissions = self.admissions.clone();
        let work = async move || {
            let child = match ended {
                Some(child) => Ok(child),
                None => agents::start(cx, task, before).await,
            };
            match child {
                Ok(child) => {
                    let receipt = child.call_receipt().await.unwrap_or_else(|| child.receipt());
                    Done { record: Some((key, Value::Null)), ..done.with(&child, &receipt, wanted) }
                }
                Err(Unstarted::Wrong(why)) => done.unmade(why, must_complete),
                Err(Unstarted::Limit(why)) => {
                    Done { limit: Some(why.clone()), ..done.unmade(why, must_complete) }
                }
            }
        };
        self.working.push(Box::pin(async move {
            let _admitted = admissions.acquire().await;
            // Boxed, so that a call takes little room until its turn.
            Box::pin(work()).await
        }));
    }

    /// Whether the user wrote this very text, so that no agent's words can be in it.
    fn is_users(&self, text: &str) -> bool {
        let quoted = json!(text).to_string();
        let is_in_args = |args: &Value| args.to_string().contains(&quoted);
        let is_literal = |quote| self.scripts[0].text.contains(&format!("{quote}{text}{quote}"));
        self.launch.trusted
            && (['\'', '"', '`'].into_iter().any(is_literal)
                || self.launch.args.as_ref().is_some_and(is_in_args))
    }

    /// The file and line of a place in a stack, or else the workflow's name.
    fn place(&self, stack: &str) -> String {
        let named = |(number, line)| Some(self.scripts.get::<usize>(number)?.place(line));
        place_in(stack).and_then(named).unwrap_or_else(|| self.launch.name.clone())
    }

    fn warn(&self, place: &str, text: &str) {
        if self.cx.handle.read(|receipt| receipt.warnings.len()) < MOST_WARNINGS {
            self.cx.handle.warn(format!("{place}: {}", one_line(text, 600)));
        }
    }

    fn halt(&self, crash: Crash) -> Halt {
        let place = match (&crash.cause, place_in(&crash.stack)) {
            (Cause::Time, Some((number, line))) if let Some(script) = self.scripts.get(number) => {
                script.place(script.loop_from(line))
            }
            _ => self.place(&crash.stack),
        };
        halt(&place, crash.cause)
    }

    fn conclude(self, ran: Result<(), Halt>) -> Result<Report, Halt> {
        let report = match self.returned.unwrap_or_default() {
            Value::Null => Report::default(),
            Value::String(text) => Report { text, structured: None },
            value => Report { text: value.to_string(), structured: Some(value) },
        };
        if let Some(why) = self.limit {
            return Err(
                Halt::new(Status::Budget, format!("a limit stopped it: {why}")).with(report)
            );
        }
        ran?;
        let mut faults = Vec::from_iter(listed(self.objections.into_iter()));
        let count = self.shortfalls.len();
        if let Some(calls) = listed(self.shortfalls.into_iter()) {
            faults.push(format!("{count} of its agent() calls did not complete: {calls}"));
        }
        if faults.is_empty() {
            return Ok(report);
        }
        Err(Halt::new(Status::CheckFailed, faults.join("; ")).with(report))
    }
}

fn halt(place: &str, cause: Cause) -> Halt {
    let status = match cause {
        Cause::Time => Status::Timeout,
        Cause::Memory => Status::Budget,
        Cause::Thrown(_) => Status::Failed,
    };
    Halt::new(status, format!("{place}: {}", clip(&cause.to_string(), 4000)))
}
