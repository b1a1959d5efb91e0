//! A scripted model service on loopback that speaks all three protocols.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::serve::ListenerExt;
use futures::{StreamExt, stream};
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::time::sleep;

use super::reply::Fault;
use super::{POLL, Protocol, Reply, Request, wait_until, wire};

const BACKLOG: u32 = 4096;

/// Dropping it fails the test if the policy panicked or a history had unpaired tool calls.
pub struct Server {
    /// `http://127.0.0.1:PORT`, without `/v1`.
    pub url: String,
    log: Log,
    runtime: Option<Runtime>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    requests: Vec<Arc<Request>>,
    failures: Vec<String>,
    connections: usize,
    in_flight: usize,
    peak: usize,
}

type Policy = Arc<Mutex<dyn FnMut(&Request) -> Reply + Send>>;

impl Server {
    /// Answers with `policy`, which is called for one request at a time and must not block.
    pub fn new(policy: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let (log, policy): (Log, Policy) = (Log::default(), Arc::new(Mutex::new(policy)));
        let entered = runtime.enter();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let (counted, served) = (log.clone(), log.clone());
        let listener = socket.listen(BACKLOG).unwrap().tap_io(move |connection| {
            let _ = connection.set_nodelay(true);
            counted.lock().connections += 1;
        });
        let handler = move |uri, headers, body| serve(served, policy, uri, headers, body);
        let router = Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(listener, router).into_future());
        drop(entered);
        Self { url, log, runtime: Some(runtime) }
    }

    /// Answers requests with `replies` in order, whoever asks. One request more fails the test.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::new(move |_| replies.next().expect("the script has no reply left"))
    }

    /// A `[providers.NAME]` table that points here.
    pub fn provider(&self, name: &str, protocol: Protocol) -> String {
        let path = if protocol == Protocol::Anthropic { "" } else { "/v1" };
        let (protocol, url) = (protocol.name(), &self.url);
        format!("[providers.{name}]\nprotocol = \"{protocol}\"\nbase_url = \"{url}{path}\"\n")
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.log.lock().requests.clone()
    }

    /// The requests of the agents whose prompt or brief holds `text`.
    pub fn asked(&self, text: &str) -> Vec<Arc<Request>> {
        self.requests().into_iter().filter(|request| request.asks(text)).collect()
    }

    #[track_caller]
    pub fn last(&self) -> Arc<Request> {
        self.requests().pop().expect("no request has come")
    }

    pub fn in_flight(&self) -> usize {
        self.log.lock().in_flight
    }

    pub fn peak_in_flight(&self) -> usize {
        self.log.lock().peak
    }

    pub fn connections(&self) -> usize {
        self.log.lock().connections
    }

    /// Blocks until `condition` is true of the requests so far.
    #[track_caller]
    pub fn wait_for(&self, condition: impl Fn(&[Arc<Request>]) -> bool) {
        wait_until("the model gets the expected requests", || {
            self.assert_sound();
            condition(&self.requests())
        });
    }

    fn assert_sound(&self) {
        let failures = self.log.lock().failures.join("\n");
        assert!(failures.is_empty(), "the scripted model failed:\n{failures}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike a plain drop, this is allowed inside an async test.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
        if !std::thread::panicking() {
            self.assert_sound();
        }
    }
}

impl Log {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a request until it is answered or its client hangs up.
struct InFlight(Log);

impl InFlight {
    fn new(log: &Log) -> Self {
        let mut seen = log.lock();
        seen.in_flight += 1;
        seen.peak = seen.peak.max(seen.in_flight);
        Self(log.clone())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.lock().in_flight -= 1;
    }
}

async fn serve(log: Log, policy: Policy, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let protocol = match uri.path() {
        "/v1/messages" => Protocol::Anthropic,
        "/v1/chat/completions" => Protocol::Chat,
        "/v1/responses" => Protocol::Responses,
        "/v1/models" => return respond(200, &[], r#"{"data":[{"id":"scripted"}]}"#.into()),
        path => return refuse(Protocol::Chat, &Reply::error(404, &format!("no route {path}"))),
    };
    let in_flight = InFlight::new(&log);
    let decided = catch_unwind(AssertUnwindSafe(|| {
        let request = Arc::new(Request::new(protocol, headers, &body));
        log.lock().requests.push(request.clone());
        request.assert_paired();
        let reply = policy.lock().unwrap_or_else(PoisonError::into_inner)(&request);
        let is_whole = reply.error.is_some() || reply.body.is_some();
        assert!(is_whole || request.body["stream"] == true, "only streams are scripted");
        (request, reply)
    }));
    let (request, reply) = match decided {
        Ok(decided) => decided,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
            log.lock().failures.push(text.into());
            return refuse(protocol, &Reply::error(400, text));
        }
    };
    if !reply.delay.is_zero() {
        sleep(reply.delay).await;
    }
    while reply.condition.as_ref().is_some_and(|holds| !holds(&log.lock().requests)) {
        sleep(POLL).await;
    }
    if reply.error.is_some() {
        refuse(protocol, &reply)
    } else {
        answer(&request, reply, in_flight)
    }
}

fn refuse(protocol: Protocol, reply: &Reply) -> Response {
    let (status, message, code) = reply.error.clone().unwrap();
    let usual = || wire::error(protocol, status, &message, code).to_string();
    respond(status, &reply.headers, reply.body.clone().unwrap_or_else(usual).into())
}

fn answer(request: &Request, reply: Reply, in_flight: InFlight) -> Response {
    let given = reply.body.clone().map(|body| (body, String::new()));
    let (content, end) = given.unwrap_or_else(|| wire::stream(request, &reply));
    let reply = reply.header("content-type", "text/event-stream");
    let protocol = request.protocol;
    let end = async move {
        // Dropped before the end is sent, so a client's next request never overlaps this one.
        let _in_flight = in_flight;
        match reply.fault {
            None => Ok(end),
            Some(Fault::Error) => Ok(wire::error_event(protocol)),
            Some(Fault::Cut) => {
                // The content is flushed only while the body has nothing ready.
                sleep(POLL).await;
                Err(io::Error::other("a scripted cut"))
            }
            Some(Fault::Stall(gate)) => {
                while !gate.is_open() {
                    sleep(POLL).await;
                }
                Ok(end)
            }
        }
    };
    respond(
        200,
        &reply.headers,
        Body::from_stream(stream::iter([Ok(content)]).chain(stream::once(end))),
    )
}

fn respond(status: u16, headers: &[(String, String)], body: Body) -> Response {
    let mut response = Response::builder().status(status);
    if !headers.iter().any(|(name, _)| name == "content-type") {
        response = response.header("content-type", "application/json");
    }
    let response =
        headers.iter().fold(response, |response, (name, value)| response.header(name, value));
    response.body(body).unwrap()
}
