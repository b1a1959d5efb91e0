//! Running the hooks of one moment side by side, and gathering what they say.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::command::{self, Words};
use super::judge::Question;
use super::{Failure, Fired, env_file, http, transcript};
use crate::config::{Handler, Hook, HookEvent, Rewake};
use crate::session::{Context, Session};
use crate::shell::Exit;
use crate::types::event::{Activity, MAIN, Mail};
use crate::util::text::{clip, one_line};

type Running<'a> = BoxFuture<'a, Result<Exit, Failure>>;

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub session: &'a Session,
    /// `None` when no agent is running.
    pub cx: Option<&'a Context>,
    pub event: HookEvent,
}

impl<'a> Moment<'a> {
    /// `parts` make up the hooks' input.
    pub async fn fire(self, hooks: &[&'a Hook], parts: &[Value]) -> Fired {
        let Self { session, cx, event } = self;
        let mut fired = Fired::default();
        let subagent = cx.filter(|cx| !cx.is_main()).map(|cx| cx.handle.clone());
        for agent in [session.agents.main()].into_iter().chain(subagent) {
            if let Err(error) = transcript::update(session, &agent).await {
                fired.warnings.push(format!("hooks get no transcript: {error}"));
            }
        }
        let input = self.input(parts);
        // An agent that is about to end cannot be woken later.
        let is_end = matches!(event, HookEvent::Stop | HookEvent::SubagentStop);
        let mut awaited = Vec::new();
        for &hook in hooks {
            if hook.once && !session.hooks.done.lock().insert(hook.identity()) {
                continue;
            }
            let is_detached = hook.detached || event == HookEvent::Notification;
            match (self.start_outside(hook, &input), &hook.rewake) {
                (Some(running), Some(rewake)) if !is_end => self.wake_later(running, hook, rewake),
                (Some(running), None) if is_detached => drop(tokio::spawn(running)),
                (Some(running), _) => awaited.push((hook, running)),
                (None, _) => awaited.push((hook, self.judge(hook, &input).boxed())),
            }
        }
        let (awaited, running): (Vec<&Hook>, Vec<Running>) = awaited.into_iter().unzip();
        if let (Some(cx), Some(status)) = (cx, awaited.iter().find_map(|it| it.status.as_ref())) {
            cx.handle.activity(Activity::Hook(one_line(status, 100)));
        }
        for (hook, exit) in awaited.iter().zip(futures::future::join_all(running).await) {
            if let Err(why) = self.read(hook, exit, &mut fired) {
                let warning = format!("{} {why}", name_of(hook));
                fired.warnings.push(session.services.secrets.mask(&warning).into_owned());
            }
        }
        fired
    }

    fn input(self, parts: &[Value]) -> String {
        let mut input = json!({
            "session_id": self.session.journal.conversation,
            "transcript_path": transcript::path(self.session, MAIN).to_string_lossy(),
            "hook_event_name": format!("{:?}", self.event),
        });
        for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
            input[key] = value.clone();
        }
        self.session.services.secrets.mask(&input.to_string()).into_owned()
    }

    /// The work of a hook that is a command or a server, which can outlast the moment.
    fn start_outside(self, hook: &Hook, input: &str) -> Option<Running<'static>> {
        let Self { session, cx, event } = self;
        let services = &*session.services;
        let words = match &hook.handler {
            Handler::Script { text, needs_bash } => Words::of_script(text, *needs_bash),
            Handler::Program(words) => {
                Words::of_program(words, &command::folder_of(services, hook))
            }
            Handler::Http { url, headers, allowed } => {
                let variables = http::Variables { allowed, own: &hook.variables, services };
                let posting = http::post(http::request(url, headers, &variables), input.to_owned());
                let posting = tokio::time::timeout(hook.timeout, posting);
                return Some(async { posting.await? }.boxed());
            }
            Handler::Judge { .. } => return None,
        };
        let command = words.command(services, cx, event, hook).and_then(|mut command| {
            if event == HookEvent::SessionStart {
                command.env("CLAUDE_ENV_FILE", env_file::fresh(session, hook)?);
            }
            Ok(command)
        });
        Some(command::execute(command, hook.timeout, input.to_owned()).boxed())
    }

    async fn judge(self, hook: &Hook, input: &str) -> Result<Exit, Failure> {
        let Self { session, cx, event } = self;
        let Handler::Judge { prompt, model, is_agent } = &hook.handler else {
            return Ok(super::printed(String::new()));
        };
        let question = Question { session, cx, event, prompt, model: model.as_deref(), input };
        if *is_agent {
            return question.ask_agent(hook.timeout).await;
        }
        tokio::time::timeout(hook.timeout, question.ask_model()).await?
    }

    fn read(
        self,
        hook: &Hook,
        exit: Result<Exit, Failure>,
        fired: &mut Fired,
    ) -> Result<(), Failure> {
        let services = &self.session.services;
        let code = exit.as_ref().ok().and_then(|exit| exit.code);
        tracing::debug!(event = ?self.event, command = %hook.handler, ?code, "a hook has run");
        let mut exit = exit?;
        let code = code.ok_or(Failure::TimedOut)?;
        exit.stderr = services.secrets.mask(&exit.stderr).into_owned();
        let blocks = code == 2 && self.event.can_block();
        match &hook.rewake {
            Some(rewake) if blocks => {
                fired.warnings.extend(rewake.summary.clone());
                fired.add_objection(Some(&finding(rewake, &exit)));
            }
            None if blocks => fired.add_objection(Some(&exit.stderr)),
            _ => {}
        }
        let read = fired.read(self.event, &exit, services);
        if code != 0 && !blocks {
            return Err(Failure::Exited(code, one_line(&exit.stderr, 200)));
        }
        Ok(read?)
    }

    /// Lets the agent work on, and tells it if the hook exits with 2. It does not end before that.
    fn wake_later(self, running: Running<'static>, hook: &Hook, rewake: &Rewake) {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let id = format!("hook-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let agent = self.cx.map_or_else(|| self.session.agents.main(), |cx| cx.handle.clone());
        let ended = self.cx.map_or(&self.session.suspended, |cx| &cx.ended).clone();
        let secrets = self.session.services.secrets.clone();
        let name = name_of(hook);
        let rewake = rewake.clone();
        if self.cx.is_some() {
            agent.expect(&id, name.clone());
        }
        tokio::spawn(async move {
            let why = match ended.run_until_cancelled(running).await {
                None | Some(Ok(Exit { code: Some(0), .. })) => return agent.forget(&id),
                Some(Ok(exit @ Exit { code: Some(2), .. })) => {
                    rewake.summary.iter().for_each(|summary| agent.warn(summary));
                    let text = format!("From a hook: {}", secrets.mask(&finding(&rewake, &exit)));
                    return agent.report(&id, Mail { prompt: text.into(), footer: None });
                }
                Some(Ok(Exit { code: Some(code), stderr, .. })) => {
                    Failure::Exited(code, one_line(&secrets.mask(&stderr), 200))
                }
                Some(Ok(_)) => Failure::TimedOut,
                Some(Err(why)) => why,
            };
            agent.warn(secrets.mask(&format!("{name} {why}")));
            agent.forget(&id);
        });
    }
}

fn name_of(hook: &Hook) -> String {
    let name = format!("the {:?} hook `{}`", hook.event, one_line(&hook.handler.to_string(), 80));
    match &hook.plugin {
        Some(plugin) => format!("{name} of the plugin {plugin}"),
        None => name,
    }
}

fn finding(rewake: &Rewake, exit: &Exit) -> String {
    let said = if exit.stderr.trim().is_empty() { &exit.stdout } else { &exit.stderr };
    let opening = rewake.message.as_deref().unwrap_or_default();
    format!("{opening}\n{}", clip(said.trim(), 10_000)).trim().to_owned()
}
