//! Random schedules of starts, messages, stops, crashes, outages and quotas, on a paused clock.

mod invariants;
mod log;
mod world;

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use log::MemoryLog;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use world::World;

use crate::config::Places;
use crate::runtime::{Conversation, Outcome};
use crate::session::StoredAgents;
use crate::types::error::Error;
use crate::types::event::{Event, EventKind, MAIN, Start};
use crate::types::options::Options;

/// Longer than any schedule, so reaching it means that every agent waits for another.
const FOR_EVER: Duration = Duration::from_hours(24 * 30);

struct Simulation {
    random: fastrand::Rng,
    options: Options,
    world: World,
    log: MemoryLog,
    conversation: Arc<Conversation>,
    run: Option<JoinHandle<Result<Outcome, Error>>>,
}

fn open(options: &Options, world: &World, log: &MemoryLog) -> Arc<Conversation> {
    let mut stored = StoredAgents::default();
    log.events().into_iter().for_each(|event| stored.apply(event));
    let builder = Conversation::builder(options.clone());
    let builder = builder.model("world", world.clone()).tool(world.clone());
    let places = Places::find(options).unwrap();
    let session = builder.session("id".into(), places, stored, |_| Ok(Box::new(log.clone())));
    Arc::new(Conversation::new(session.unwrap(), false))
}

impl Simulation {
    fn new(seed: u64, folder: &Path) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut options = Options {
            folder: Some(folder.into()),
            home: Some(folder.into()),
            model: Some("world".into()),
            allowed_tools: vec!["Step".into()],
            ..Options::default()
        };
        options.limits.max_parallel = NonZeroUsize::new(random.usize(1..5));
        options.limits.max_wait = Some(Duration::from_secs(random.u64(..3000)));
        if random.u8(..3) == 0 {
            options.limits.max_tokens = NonZeroU64::new(random.u64(300..2000));
        }
        let world = World::new(random.u64(..));
        let log = MemoryLog::default();
        let conversation = open(&options, &world, &log);
        Self { random, options, world, log, conversation, run: None }
    }

    /// Starts a run, unless one is under way: for a new prompt if `prompts` or there is none yet.
    fn go_on(&mut self, prompts: bool) {
        if self.run.as_ref().is_some_and(|run| !run.is_finished()) {
            return;
        }
        let conversation = self.conversation.clone();
        self.run = Some(tokio::spawn(async move {
            if prompts || !conversation.session.agents.main().has_started() {
                return conversation.run("go").await;
            }
            conversation.carry_on().await
        }));
    }

    async fn outcome(&mut self) -> Option<Result<Outcome, Error>> {
        Some(self.run.take()?.await.unwrap())
    }

    async fn crash(&mut self) {
        self.conversation.suspend();
        self.outcome().await;
        self.log = self.log.after_crash(&mut self.random);
        self.conversation = open(&self.options, &self.world, &self.log);
    }

    async fn act(&mut self) {
        sleep(Duration::from_millis(self.random.u64(..12) * 200)).await;
        for _ in 0..self.random.u8(..4) {
            tokio::task::yield_now().await;
        }
        let agents = self.conversation.session.agents.main().family();
        let someone = &self.random.choice(&agents).unwrap().id;
        let trouble = Duration::from_secs(1 << self.random.u8(..12));
        match self.random.u8(..12) {
            0..3 => _ = self.conversation.send(someone, "note").await.unwrap(),
            3 | 4 => _ = self.conversation.stop(someone),
            5 => _ = self.conversation.stop(MAIN),
            6 => _ = self.conversation.interrupt(),
            7 | 8 => self.crash().await,
            9 => self.world.outage(trouble),
            10 => self.world.quota(trouble),
            _ => sleep(trouble).await,
        }
        match self.random.u8(..6) {
            0 => self.go_on(true),
            1 => {}
            _ => self.go_on(false),
        }
    }

    async fn play(&mut self) -> Vec<String> {
        self.go_on(true);
        for _ in 0..self.random.u8(..12) {
            self.act().await;
        }
        self.outcome().await;
        for _ in 0..100 {
            self.go_on(false);
            if self.outcome().await.unwrap().unwrap().is_completed() {
                let budget = self.options.limits.max_tokens.map(NonZeroU64::get);
                return [self.world.faults(), invariants::faults(&self.log.events(), budget)]
                    .concat();
            }
            sleep(Duration::from_mins(1)).await;
        }
        vec!["carrying on never completes".into()]
    }
}

/// Plays the schedules of these seeds, and returns every start of an agent in them.
fn play_all(seeds: Range<u64>) -> Vec<Arc<Start>> {
    let folder = tempfile::tempdir().unwrap();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let mut all = Vec::new();
    let mut failures = Vec::new();
    for seed in seeds {
        runtime.block_on(async {
            let mut simulation = Simulation::new(seed, folder.path());
            let faults = timeout(FOR_EVER, simulation.play()).await;
            let faults = faults.unwrap_or(vec!["it hangs".into()]);
            let events = simulation.log.events();
            if !faults.is_empty() {
                failures.push((story(&events), format!("seed {seed}: {faults:?}")));
            }
            for event in events {
                if let EventKind::Started(start) = event.kind {
                    all.push(start);
                }
            }
        });
    }
    failures.sort_by_key(|(story, _)| story.len());
    let (stories, faults): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
    assert!(faults.is_empty(), "{}\nThe first went so:\n{}", faults.join("\n"), stories[0]);
    all
}

fn story(events: &[Event]) -> String {
    let line = |Event { agent, kind }: &Event| {
        let text = match kind {
            EventKind::RunStarted(run) | EventKind::RunResumed(run) => {
                format!("run {}", run.number)
            }
            EventKind::Started(start) => {
                let Start { parent, background, resumed, relays, .. } = &**start;
                format!(
                    "started by {parent:?}, background {background}, resumed {resumed}, {relays:?}"
                )
            }
            EventKind::Finished(receipt) => format!("{} {:?}", receipt.status, receipt.error),
            other => serde_json::to_string(other).unwrap(),
        };
        format!("{agent:9} {text}\n")
    };
    events.iter().map(line).collect()
}

fn check(seeds: Range<u64>) {
    let count = seeds.end - seeds.start;
    let starts = play_all(seeds);
    let share = |is_such: fn(&Start) -> bool| {
        starts.iter().filter(|start| is_such(start)).count() as f64 / count as f64
    };
    // The schedules do reach the hard cases.
    assert!(share(|start| start.parent.is_some()) > 3.0);
    assert!(share(|start| start.resumed && start.parent.is_some()) > 0.5);
    assert!(share(|start| start.relays.is_some() && start.parent.is_some()) > 0.01);
}

#[test]
fn the_tree_keeps_its_promises_under_random_schedules() {
    check(0..200);
}

#[test]
#[ignore = "takes about a minute"]
fn the_tree_keeps_its_promises_under_thousands_of_schedules() {
    std::thread::scope(|threads| {
        threads.spawn(|| check(200..1200));
        threads.spawn(|| check(1200..2200));
    });
}
