//! A server for the paths that the scripted model does not have.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::*;

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Stub {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Stub {
    /// `answer` gives each request's status and body.
    pub fn new(answer: impl Fn(&Seen) -> (u16, String) + Clone + Send + Sync + 'static) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen: Arc<Mutex<Vec<Seen>>> = Arc::default();
        let log = seen.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let request =
                Seen { path: uri.to_string(), headers, body: body.parse().unwrap_or_default() };
            let (status, body) = answer(&request);
            log.lock().unwrap().push(request);
            (StatusCode::from_u16(status).unwrap(), body)
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, seen, _runtime: runtime }
    }

    /// The requests so far whose path holds `part`.
    pub fn at(&self, part: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|it| it.path.contains(part)).cloned().collect()
    }
}

/// A stream of these events.
pub fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A Chat Completions stream of one piece.
pub fn chat(delta: Value, finish_reason: &str) -> String {
    sse(&[json!({"choices": [{"delta": delta, "finish_reason": finish_reason}]})])
        + "data: [DONE]\n\n"
}

/// An Anthropic stream of one text.
pub fn anthropic(text: &str, stop_reason: &str) -> String {
    let message = json!({"content": [{"type": "text", "text": text}], "stop_reason": stop_reason});
    sse(&[json!({"type": "message_start", "message": message}), json!({"type": "message_stop"})])
}
