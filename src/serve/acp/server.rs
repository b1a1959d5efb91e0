//! The protocol's requests, and the sessions that they name.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ClientRequest, Implementation, InitializeRequest, InitializeResponse,
    McpCapabilities, McpServer, NewSessionResponse, PromptCapabilities,
    SessionAdditionalDirectoriesCapabilities, SessionCapabilities, SessionCloseCapabilities,
    SessionId, SessionListCapabilities, SessionMode, SessionModeState, SetSessionModeRequest,
};
use deputize::{Conversation, Error, Mode, Options, Resume};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::feed::Feed;
use super::session::Session;
use super::{Editor, RpcError, blocking, detail, extension, input, meta, project, refusal};

const MODES: [(Mode, &str, &str); 5] = [
    (Mode::Default, "Ask first", "Edits and most commands need approval"),
    (Mode::AcceptEdits, "Accept edits", "Edits run, and so do commands confined to the project"),
    (Mode::Plan, "Plan", "Every agent is read-only"),
    (Mode::DontAsk, "Never ask", "Whatever would need approval is refused"),
    (Mode::BypassPermissions, "Bypass", "Nothing asks; deny rules and confinement still hold"),
];

pub struct Server {
    pub options: Options,
    /// The editor draws the tree itself, and wants every agent's steps.
    wants_tree: AtomicBool,
    sessions: Mutex<HashMap<SessionId, Arc<Session>>>,
}

/// What `session/new` and `session/load` both give.
struct Setup {
    cwd: PathBuf,
    more_folders: Vec<PathBuf>,
    servers: Vec<McpServer>,
    stored: Option<SessionId>,
}

impl Server {
    pub fn new(options: Options) -> Arc<Self> {
        Arc::new(Self { options, wants_tree: false.into(), sessions: Mutex::default() })
    }

    /// No other message is read until this returns, so whatever takes time gets a task.
    pub fn handle(
        self: &Arc<Self>,
        request: ClientRequest,
        responder: Responder,
        editor: Editor,
    ) -> Result<(), RpcError> {
        let server = self.clone();
        match request {
            ClientRequest::InitializeRequest(request) => {
                reply(responder, Ok(self.initialize(&request)));
            }
            ClientRequest::NewSessionRequest(new) => {
                let (more_folders, servers) = (new.additional_directories, new.mcp_servers);
                let setup = Setup { cwd: new.cwd, more_folders, servers, stored: None };
                tokio::spawn(server.open(setup, responder, editor));
            }
            ClientRequest::LoadSessionRequest(load) => {
                let (more_folders, servers) = (load.additional_directories, load.mcp_servers);
                let stored = Some(load.session_id);
                let setup = Setup { cwd: load.cwd, more_folders, servers, stored };
                tokio::spawn(server.open(setup, responder, editor));
            }
            ClientRequest::ListSessionsRequest(request) => {
                reply_later(responder, project::conversations(self.options.clone(), request));
            }
            ClientRequest::PromptRequest(request) => {
                match self.session(&request.session_id).and_then(|it| it.prompt(request.prompt)) {
                    Ok(turn) => reply_later(responder, turn),
                    Err(error) => reply::<()>(responder, Err(error)),
                }
            }
            ClientRequest::SetSessionModeRequest(request) => {
                reply(responder, self.set_mode(&request));
            }
            ClientRequest::CloseSessionRequest(request) => reply_later(responder, async move {
                server.close(&request.session_id).await;
                Ok(json!({}))
            }),
            ClientRequest::ExtMethodRequest(request) if extension::knows(&request.method) => {
                reply_later(responder, async move { extension::call(&server, &request).await });
            }
            _ => return responder.respond_with_error(RpcError::method_not_found()),
        }
        Ok(())
    }

    pub fn session(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        let found = self.sessions.lock().get(id).cloned();
        found.ok_or_else(|| Error::Usage(format!("the session `{id}` is not open; load it first")))
    }

    /// Leaves unfinished runs as a crash would, so that they can be carried on.
    pub async fn shut_down(&self) {
        let sessions = std::mem::take(&mut *self.sessions.lock());
        sessions.values().for_each(|session| session.conversation.suspend());
        futures::future::join_all(sessions.values().map(|session| session.close())).await;
    }

    fn initialize(&self, request: &InitializeRequest) -> InitializeResponse {
        let tree = detail(request.client_capabilities.meta.as_ref(), "tree");
        self.wants_tree.store(tree == Some(&Value::Bool(true)), Ordering::Relaxed);
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .close(SessionCloseCapabilities::new())
            .additional_directories(SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true))
            .session_capabilities(sessions)
            .meta(meta(json!({"tree": true})));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("deputize", env!("CARGO_PKG_VERSION")))
    }

    async fn open(self: Arc<Self>, setup: Setup, responder: Responder, editor: Editor) {
        let is_new = setup.stored.is_none();
        let session = match self.start(setup, editor).await {
            Ok(session) => session,
            Err(error) => return reply::<()>(responder, Err(error)),
        };
        let conversation = &session.conversation;
        let modes = MODES.map(|(mode, name, meaning)| {
            SessionMode::new(mode.to_string(), name).description(meaning.to_owned())
        });
        let modes = SessionModeState::new(conversation.mode().to_string(), modes.into());
        if is_new {
            let response = NewSessionResponse::new(conversation.id().to_owned()).modes(modes);
            reply(responder, Ok(response));
        } else {
            let details = meta(json!({"interrupted": conversation.was_interrupted()}));
            reply(responder, Ok(json!({"modes": modes, "_meta": details})));
        }
        // An editor drops updates for a session that it has not heard of yet.
        session.offer_commands();
    }

    async fn start(&self, setup: Setup, editor: Editor) -> Result<Arc<Session>, Error> {
        let mut options = project::options_in(&self.options, setup.cwd)?;
        options.add_dir.extend(setup.more_folders);
        let mut builder = Conversation::builder(options).interactive();
        if let Some(servers) = input::mcp_config(&setup.servers)? {
            builder = builder.mcp_servers(servers);
        }
        if let Some(id) = &setup.stored {
            self.close(id).await;
            builder = builder.resume(Resume::Id(id.to_string()));
        }
        let conversation = blocking(|| builder.open()).await??;
        let id = setup.stored.clone().unwrap_or_else(|| conversation.id().to_owned().into());
        let wants_tree = self.wants_tree.load(Ordering::Relaxed);
        let mut feed = Feed::new(editor, id.clone(), conversation.folder(), wants_tree);
        if setup.stored.is_some() {
            feed.replay(conversation.past_events(None).await?, conversation.was_interrupted());
        }
        let session = Arc::new(Session::new(conversation, feed));
        self.sessions.lock().insert(id, session.clone());
        Ok(session)
    }

    fn set_mode(&self, request: &SetSessionModeRequest) -> Result<Value, Error> {
        let mode = request.mode_id.0.parse().map_err(Error::Usage)?;
        self.session(&request.session_id)?.conversation.set_mode(mode)?;
        Ok(json!({}))
    }

    async fn close(&self, id: &SessionId) {
        let session = self.sessions.lock().remove(id);
        if let Some(session) = session {
            session.cancel();
            session.close().await;
        }
    }
}

fn reply<T: Serialize>(responder: Responder, result: Result<T, Error>) {
    // This fails only if the editor has gone, which ends the program.
    let _ = responder.respond_with_result(result.map(|value| json!(value)).map_err(refusal));
}

fn reply_later<T: Serialize>(
    responder: Responder,
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) {
    tokio::spawn(async move { reply(responder, work.await) });
}
