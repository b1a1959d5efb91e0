//! The protocol's requests, and the sessions that they name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ClientRequest, Implementation, InitializeRequest, InitializeResponse,
    McpCapabilities, McpServer, PromptCapabilities, SessionAdditionalDirectoriesCapabilities,
    SessionCapabilities, SessionCloseCapabilities, SessionId, SessionListCapabilities,
    SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use deputize::{Conversation, Error, Options, Resume};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::feed::Feed;
use super::session::Session;
use super::{
    Editor, RpcError, blocking, detail, extension, input, meta, project, refusal, settings, sign_in,
};

pub struct Server {
    pub options: Options,
    /// The editor draws the tree itself, and wants every agent's steps.
    wants_tree: AtomicBool,
    /// The editor can run `--login` in a terminal.
    can_log_in: AtomicBool,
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
        Arc::new(Self {
            options,
            wants_tree: false.into(),
            can_log_in: false.into(),
            sessions: Mutex::default(),
        })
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
            ClientRequest::AuthenticateRequest(request) => {
                let way = request.method_id.to_string();
                reply_later(responder, sign_in::authenticate(self.options.clone(), way));
            }
            ClientRequest::NewSessionRequest(new) => {
                let setup = Setup {
                    cwd: new.cwd,
                    more_folders: new.additional_directories,
                    servers: new.mcp_servers,
                    stored: None,
                };
                tokio::spawn(server.open(setup, responder, editor));
            }
            ClientRequest::LoadSessionRequest(load) => {
                let setup = Setup {
                    cwd: load.cwd,
                    more_folders: load.additional_directories,
                    servers: load.mcp_servers,
                    stored: Some(load.session_id),
                };
                tokio::spawn(server.open(setup, responder, editor));
            }
            ClientRequest::ListSessionsRequest(request) => {
                reply_later(responder, project::conversations(self.options.clone(), request));
            }
            ClientRequest::PromptRequest(request) => {
                match self.session(&request.session_id).and_then(|it| it.prompt(request)) {
                    Ok(turn) => reply_later(responder, turn),
                    Err(error) => reply::<()>(responder, Err(error)),
                }
            }
            ClientRequest::SetSessionModeRequest(request) => {
                reply(responder, self.set_mode(&request));
            }
            ClientRequest::SetSessionConfigOptionRequest(request) => {
                reply(responder, self.set_option(&request));
            }
            ClientRequest::CloseSessionRequest(request) => reply_later(responder, async move {
                server.close(&request.session_id).await;
                Ok(json!({}))
            }),
            ClientRequest::ExtMethodRequest(request) if extension::knows(&request.method) => {
                reply_later(
                    responder,
                    async move { extension::call(&server, &request, &editor).await },
                );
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
        let has_terminal = request.client_capabilities.auth.terminal;
        self.can_log_in.store(has_terminal, Ordering::Relaxed);
        InitializeResponse::new(ProtocolVersion::V1)
            .auth_methods(sign_in::ways(has_terminal))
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
        if self.can_log_in.load(Ordering::Relaxed)
            && conversation.model().is_err()
            && !self.has_a_key(conversation.folder()).await
        {
            self.sessions.lock().retain(|_, open| !Arc::ptr_eq(open, &session));
            return drop(responder.respond_with_error(RpcError::auth_required()));
        }
        let mut response = json!({
            "modes": settings::modes(conversation),
            "configOptions": settings::options(&session),
        });
        if is_new {
            response["sessionId"] = conversation.id().into();
        } else {
            response["_meta"] = json!(meta(json!({"interrupted": session.is_unfinished().await})));
        }
        reply(responder, Ok(response));
        // An editor drops updates for a session that it has not heard of yet.
        session.offer_commands();
    }

    async fn has_a_key(&self, folder: &Path) -> bool {
        let project = project::open(&self.options, folder.to_owned()).await;
        project.is_ok_and(|project| project.providers().iter().any(|provider| provider.has_key))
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
            builder = builder.resume(Resume::Id(id.to_string())).as_left();
        }
        let conversation = blocking(|| builder.open()).await??;
        let id = setup.stored.clone().unwrap_or_else(|| conversation.id().to_owned().into());
        let wants_tree = self.wants_tree.load(Ordering::Relaxed);
        let mut feed = Feed::new(editor, id.clone(), conversation.folder(), wants_tree);
        if setup.stored.is_some() {
            feed.replay(conversation.past_events(None).await?, conversation.was_interrupted());
        }
        let project = project::open(&self.options, conversation.folder().into()).await?;
        let models = settings::models(&project, &conversation);
        let session = Arc::new(Session::new(conversation, feed, models));
        self.sessions.lock().insert(id, session.clone());
        Ok(session)
    }

    fn set_mode(&self, request: &SetSessionModeRequest) -> Result<Value, Error> {
        settings::set_mode(&self.session(&request.session_id)?.conversation, &request.mode_id.0)?;
        Ok(json!({}))
    }

    fn set_option(&self, request: &SetSessionConfigOptionRequest) -> Result<Value, Error> {
        let session = self.session(&request.session_id)?;
        settings::set(&session.conversation, request)?;
        Ok(json!({"configOptions": settings::options(&session)}))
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
