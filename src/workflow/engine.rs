//! QuickJS, within limits. A script runs on a thread of its own, one step for each result it gets.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use rquickjs::context::EvalOptions;
use rquickjs::{CaughtError, Coerced, Context, Ctx, Function, Object, Runtime, Value};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

const PRELUDE: &str = include_str!("prelude.js");
const INTL: &str = include_str!("intl.js");
const GLOBALS: &str = "agent, args, budget, clearTimeout, console, delegate, fail, log, merge, \
    parallel, phase, pipeline, setTimeout, sh, workflow";
/// Processor time, so that a busy machine fails no script.
pub const LONGEST_STEP: Duration = Duration::from_secs(5);
pub const MOST_MEMORY: usize = 256 << 20;
/// Half of what the smallest of our threads has.
const DEEPEST_STACK: usize = 1 << 20;

/// Why the engine cannot go on.
#[derive(Debug)]
pub struct Crash {
    pub cause: Cause,
    /// JavaScript's stack, if it is known.
    pub stack: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("it ran for {} seconds without awaiting a call", LONGEST_STEP.as_secs())]
    Time,
    #[error("it needs more than {} MiB of memory", MOST_MEMORY >> 20)]
    Memory,
    #[error("{0}")]
    Thrown(String),
}

impl Cause {
    /// QuickJS throws null when it has no room even for an error.
    pub fn of_thrown(text: String) -> Self {
        if text == "null" || text.ends_with("out of memory") {
            Self::Memory
        } else {
            Self::Thrown(text)
        }
    }
}

impl<E: std::error::Error> From<E> for Crash {
    fn from(error: E) -> Self {
        Self { cause: Cause::Thrown(error.to_string()), stack: String::new() }
    }
}

/// A script's body as an expression: a function of its globals. Its lines keep their numbers.
pub fn wrap(body: &str) -> String {
    format!("(({{{GLOBALS}}}) => async function () {{{body}\n}})")
}

/// Whether a script can use this name without declaring it.
pub fn is_global(name: &str) -> bool {
    static STANDARD: LazyLock<Vec<String>> = LazyLock::new(|| {
        let names = evaluate("Object.getOwnPropertyNames(globalThis)".into()).ok().flatten();
        serde_json::from_str(&names.unwrap_or_default()).unwrap_or_default()
    });
    GLOBALS.split(", ").chain(["Intl", "arguments"]).any(|ours| ours == name)
        || STANDARD.iter().any(|standard| standard == name)
}

/// The JSON of an expression's value.
pub fn evaluate(code: String) -> Result<Option<String>, Crash> {
    let realm = Realm::new(CancellationToken::new())?;
    realm.context.with(|cx| {
        realm.guarded(&cx, || {
            let json = cx.json_stringify(compile(cx.clone(), code, "script0".into())?)?;
            json.map(|json| json.to_string()).transpose()
        })
    })
}

type Step = (String, oneshot::Sender<Result<Vec<String>, Crash>>);

/// A script under way. Dropping it ends the script.
pub struct Engine {
    steps: mpsc::Sender<Step>,
    _stop: DropGuard,
}

impl Engine {
    pub fn start() -> std::io::Result<Self> {
        let (steps, inbox) = mpsc::channel();
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        std::thread::Builder::new().name("workflow".into()).spawn(move || serve(inbox, stopped))?;
        Ok(Self { steps, _stop: stop.drop_guard() })
    }

    /// Gives the script a message, and runs it until it waits. Returns what it sent meanwhile.
    pub async fn resume(&mut self, message: String) -> Result<Vec<String>, Crash> {
        let (reply, replied) = oneshot::channel();
        self.steps.send((message, reply))?;
        replied.await?
    }
}

/// If the engine cannot be set up, the channel closes, and `resume` fails.
fn serve(inbox: mpsc::Receiver<Step>, stop: CancellationToken) -> Result<(), Crash> {
    let realm = Realm::new(stop)?;
    realm.context.with(|cx| {
        let host: Object = realm.guarded(&cx, || {
            compile(cx.clone(), INTL.into(), "runtime".into())?
                .get::<Function>()?
                .call::<_, ()>(())?;
            let prelude: Function = compile(cx.clone(), PRELUDE.into(), "runtime".into())?.get()?;
            prelude.call((Function::new(cx.clone(), compile)?,))
        })?;
        for (message, reply) in inbox {
            let sent = realm.guarded(&cx, || {
                host.get::<_, Function>("resume")?.call::<_, ()>((message,))?;
                if let Err(error) = cx.drain_jobs() {
                    return Err(cx.throw(error.into_value(&cx)?));
                }
                host.get::<_, Function>("take")?.call(())
            });
            let _ = reply.send(sent);
        }
        Ok(())
    })
}

fn compile<'js>(cx: Ctx<'js>, code: String, file: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(file);
    cx.eval_with_options(code, options)
}

struct Realm {
    context: Context,
    /// The thread's processor time at which the present step must end.
    deadline: Rc<Cell<Duration>>,
}

impl Realm {
    fn new(stop: CancellationToken) -> Result<Self, Crash> {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(MOST_MEMORY);
        runtime.set_max_stack_size(DEEPEST_STACK);
        let deadline = Rc::new(Cell::new(Duration::MAX));
        let watched = deadline.clone();
        let must_end = move || stop.is_cancelled() || processor_time() > watched.get();
        runtime.set_interrupt_handler(Some(Box::new(must_end)));
        Ok(Self { context: Context::full(&runtime)?, deadline })
    }

    fn guarded<T>(&self, cx: &Ctx, work: impl FnOnce() -> rquickjs::Result<T>) -> Result<T, Crash> {
        self.deadline.set(processor_time() + LONGEST_STEP);
        let (text, stack) = match work().map_err(|error| CaughtError::from_error(cx, error)) {
            Ok(done) => return Ok(done),
            Err(CaughtError::Exception(error)) => (error.message(), error.stack()),
            Err(CaughtError::Value(value)) => (value.get().ok().map(|Coerced(text)| text), None),
            Err(CaughtError::Error(error)) => (Some(error.to_string()), None),
        };
        let cause = if processor_time() > self.deadline.get() {
            Cause::Time
        } else {
            Cause::of_thrown(text.unwrap_or_default())
        };
        Err(Crash { cause, stack: stack.unwrap_or_default() })
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The first place in `stack` that is in a script: that script's number, and the line.
pub fn place_in(stack: &str) -> Option<(usize, usize)> {
    stack.split("script").skip(1).find_map(|rest| {
        let (number, rest) = rest.split_once(':')?;
        let line = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((number.parse().ok()?, line.parse().ok()?))
    })
}
