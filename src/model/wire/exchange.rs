//! One request, from its draft to its answer. A refused one is changed and sent again.

use std::num::NonZeroU64;

use reqwest::Method;
use serde_json::Value;

use super::complaint::{Complaint, Kind};
use super::diagnosis::{Refusal, stated_window};
use super::draft::Draft;
use super::fault::Failure;
use super::remedy::Remedy;
use super::{Remote, anthropic, chat, ollama, prefix, responses};
use crate::config::{ModelSettings, Protocol};
use crate::model::endpoint::SetupError;
use crate::model::plan::{self, PlanError};
use crate::model::{Model, ModelError, Reply, Request};
use crate::types::message::Native;
use crate::util::secrets::MASK;
use crate::util::text::one_line;

/// Changes to one request. Past half of them, tools are no longer dropped one by one.
const MOST_REMEDIES: usize = 16;

/// An agent needs a context of this many tokens to work at all.
const LEAST_CONTEXT: u64 = 8192;

/// A remedy, and the refusal that led to it.
#[derive(Clone)]
pub struct Lesson {
    remedy: Remedy,
    because: String,
}

#[async_trait::async_trait]
impl Model for Remote {
    async fn respond(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        if self.provider.protocol == Protocol::Ollama {
            // If this fails, so will the request, and that says why.
            let learn = || async { ollama::learn(self).await.ok_or(()) };
            let _ = self.studied.get_or_try_init(learn).await;
        }
        let mut key = self.provider.current_key(None).await.map_err(|why| self.unusable(why))?;
        let mut result = self.heal(&request, key.as_deref()).await;
        if matches!(result, Err(ModelError::KeyRefused(_))) {
            let renewed = self.provider.current_key(key.as_deref()).await;
            let renewed = renewed.map_err(|why| self.unusable(why))?;
            tracing::debug!(is_new = renewed != key, "the key was refused, and is fetched again");
            if renewed != key {
                key = renewed;
                result = self.heal(&request, key.as_deref()).await;
            }
        }
        if let Err(ModelError::NoCredit(message)) = &result
            && let Some(limit) = self.key_limit(message).await
        {
            result = Err(limit);
        }
        result.map_err(|mut error| {
            let text = error.text_mut();
            *text = without_key(text, key.as_deref());
            tracing::debug!(model = self.name, %error, "no answer");
            error
        })
    }
}

impl Remote {
    /// Sends `request` until it is answered, or no remedy is left. Only what led to an answer is
    /// remembered.
    async fn heal(&self, request: &Request<'_>, key: Option<&str>) -> Result<Reply, ModelError> {
        let mut lessons = self.lessons.lock().clone();
        let known = lessons.len();
        let window = self.facts.context_window();
        loop {
            let (mut draft, fields, body) = self.write(request, &lessons);
            let said = match self.exchange(request, draft.protocol, body, key).await {
                Ok(mut reply) => {
                    self.remember(lessons.split_off(known));
                    reply.warnings.append(&mut draft.warnings);
                    let left = self.facts.context_window();
                    if left < window && self.protocol == Protocol::Ollama {
                        let name = &self.name;
                        reply
                            .warnings
                            .push(format!("{name} has room for a context of only {left} tokens"));
                    }
                    return Ok(reply);
                }
                Err(Failure::Error(error)) => return Err(error),
                Err(Failure::Complaint(said)) => said,
            };
            if self.learn_window(&said, &draft) || self.shrink_context(&said) {
                continue;
            }
            let is_guessed = self.protocol != self.provider.protocol;
            let refusal = Refusal { said: &said, draft: &draft, fields: &fields, is_guessed };
            let tries = lessons.len() - known;
            let is_worth_trying = |remedy: &Remedy| {
                let most = match remedy {
                    Remedy::DropTool(_) => MOST_REMEDIES / 2,
                    _ => MOST_REMEDIES,
                };
                tries < most && lessons.iter().all(|lesson| lesson.remedy != *remedy)
            };
            let Some(remedy) = refusal.remedies().into_iter().find(is_worth_trying) else {
                return Err(self.explain(&said));
            };
            let because = one_line(&without_key(&said.message, key), 200);
            tracing::debug!(
                model = self.name,
                status = said.status,
                because,
                ?remedy,
                "refused; changing the request"
            );
            lessons.push(Lesson { remedy, because });
        }
    }

    fn remember(&self, new: Vec<Lesson>) {
        let mut lessons = self.lessons.lock();
        for lesson in new {
            if lesson.remedy == Remedy::NoImages {
                self.facts.observe(ModelSettings { images: Some(false), ..Default::default() });
            }
            if lessons.iter().all(|known| known.remedy != lesson.remedy) {
                lessons.push(lesson);
            }
        }
    }

    /// Notes a smaller context than was thought. True if the request now asks for less of it.
    fn learn_window(&self, said: &Complaint, draft: &Draft) -> bool {
        let Kind::Overflow = said.kind() else { return false };
        let Some(window) = stated_window(said) else { return false };
        if window.get() < self.facts.context_window() {
            self.facts
                .observe(ModelSettings { context_window: Some(window), ..Default::default() });
        }
        self.facts.max_output_tokens() < draft.max_output_tokens
    }

    /// Halves the context that Ollama is asked for, if it has no memory for it. True if it did.
    fn shrink_context(&self, said: &Complaint) -> bool {
        let window = self.facts.context_window();
        let is_short = said.has(&["more system memory", "out of memory", "unable to allocate"]);
        if self.protocol != Protocol::Ollama || !is_short || window <= LEAST_CONTEXT {
            return false;
        }
        let context_window = NonZeroU64::new(LEAST_CONTEXT.max(window / 2));
        self.facts.observe(ModelSettings { context_window, ..Default::default() });
        // A size that the user has set stays.
        self.facts.context_window() < window
    }

    /// The draft, the names of its body's fields, and the body.
    fn write<'a>(
        &self,
        request: &Request<'a>,
        lessons: &[Lesson],
    ) -> (Draft<'a>, Vec<String>, String) {
        let mut draft = Draft::new(request, self.protocol);
        draft.max_output_tokens = draft.max_output_tokens.min(self.facts.max_output_tokens());
        let mut in_effect: Vec<&Lesson> = Vec::new();
        in_effect.extend(lessons.iter().filter(|it| it.remedy.change_draft(&mut draft)));
        let protocol = draft.protocol;
        draft.drop_native(|native| !self.can_read(native, protocol));
        draft.conform();

        // A remedy may change any part of the body, so it must see the whole.
        let settled = if lessons.is_empty() { prefix::settled(&draft.messages) } else { 0 };
        let (settled, messages) = draft.messages.split_at(settled);
        let changed = Request {
            system: draft.system,
            messages,
            tools: &draft.tools,
            max_output_tokens: draft.max_output_tokens,
            ..*request
        };
        let mut body = self.body(protocol, &changed);
        in_effect.extend(lessons.iter().filter(|it| it.remedy.change_body(&mut body)));
        let fields = body.as_object().into_iter().flatten().map(|it| it.0.clone()).collect();
        let body = if settled.is_empty() {
            body.to_string()
        } else {
            let key = if protocol == Protocol::Responses { "input" } else { "messages" };
            self.prefixes.splice(body, key, settled, |messages| {
                self.body(protocol, &Request { system: "", tools: &[], messages, ..changed })
            })
        };
        for Lesson { remedy, because } in in_effect {
            if let Some(loss) = remedy.loss() {
                draft
                    .warnings
                    .push(format!("{loss}, since {} refused a request: {because}", self.name));
            }
        }
        (draft, fields, body)
    }

    fn body(&self, protocol: Protocol, request: &Request) -> Value {
        let mut body = match protocol {
            Protocol::Anthropic => anthropic::body(self, request),
            Protocol::Chat => chat::body(self, request),
            Protocol::Responses => responses::body(self, request),
            Protocol::Ollama => ollama::body(self, request),
        };
        if self.provider.plan.is_some() {
            plan::conform(&mut body);
        }
        body
    }

    /// Whether this very model wrote `native`, and in this protocol.
    fn can_read(&self, native: &Native, protocol: Protocol) -> bool {
        let is_typed = native.parts.first().is_some_and(|part| part.get("type").is_some());
        let wants_types = matches!(protocol, Protocol::Anthropic | Protocol::Responses);
        native.model == self.name && is_typed == wants_types
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        protocol: Protocol,
        body: String,
        key: Option<&str>,
    ) -> Result<Reply, Failure> {
        let path = match protocol {
            Protocol::Anthropic if self.provider.is_vertex() => {
                &format!("models/{}:streamRawPredict", self.id)
            }
            Protocol::Anthropic => "messages",
            Protocol::Chat => "chat/completions",
            Protocol::Responses => "responses",
            Protocol::Ollama => "chat",
        };
        let post =
            self.provider.request(Method::POST, path, key).map_err(|why| self.unusable(why))?;
        tracing::debug!(
            provider = self.provider.name,
            model = self.id,
            ?protocol,
            bytes = body.len(),
            messages = request.messages.len(),
            tools = request.tools.len(),
            "request"
        );
        let post = post.header("content-type", "application/json").body(body);
        let response = post.send().await.map_err(|error| self.transport_fault(&error))?;
        let request_id = super::request_id(response.headers());
        tracing::debug!(
            model = self.name,
            status = response.status().as_u16(),
            request_id,
            "response"
        );
        let response = self.expect_stream(response, protocol).await?;
        self.refreshed.call_once(|| self.catalog.refresh(&self.name, &self.facts));
        match protocol {
            Protocol::Anthropic => self.read_stream::<anthropic::Stream>(response, request).await,
            Protocol::Chat => self.read_stream::<chat::Stream>(response, request).await,
            Protocol::Responses => self.read_stream::<responses::Stream>(response, request).await,
            Protocol::Ollama => self.read_stream::<ollama::Stream>(response, request).await,
        }
    }

    fn unusable(&self, why: SetupError) -> ModelError {
        let text = format!("{} {why}", self.provider.name);
        match why {
            // A sign-in that has run out is fixed as a refused key is.
            SetupError::KeyCommand(_) | SetupError::Plan(PlanError::SignedOut) => {
                ModelError::KeyRefused(text)
            }
            SetupError::Plan(PlanError::Renewal(_)) => ModelError::Passing(text),
            _ => ModelError::Fatal(text),
        }
    }
}

/// Providers quote keys back, and nothing else knows a command's key, to mask it.
fn without_key(text: &str, key: Option<&str>) -> String {
    match key {
        // A shorter one is a placeholder, and could be a part of any word.
        Some(key) if key.len() >= 12 => text.replace(key, MASK),
        _ => text.to_owned(),
    }
}
