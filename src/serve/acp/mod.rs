//! `deputize acp`: the Agent Client Protocol on stdio. Requests become commands to a
//! [`Conversation`](deputize::Conversation), and its events become session updates.

mod calls;
mod commands;
mod extension;
mod feed;
mod input;
mod plugins;
mod project;
mod question;
mod server;
mod session;
mod settings;
mod sign_in;
mod subagent;

use agent_client_protocol::v1::schema::{CancelNotification, ClientRequest, Meta};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, ByteStreams, Client, UntypedMessage, on_receive_notification, on_receive_request,
};
use deputize::{Error, Options};
use serde_json::Value;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use deputize::console::exit::{self, interruption};
use server::Server;

type Editor = ConnectionTo<Client>;
type RpcError = agent_client_protocol::Error;

/// Our key in the protocol's `_meta` fields.
const NAMESPACE: &str = "deputize";

pub async fn run(options: Options) -> Result<u8, Error> {
    let server = Server::new(options);
    let stdio = ByteStreams::new(tokio::io::stdout().compat_write(), tokio::io::stdin().compat());
    let serving = Agent
        .v1()
        .on_receive_request(
            async |request: ClientRequest, responder: Responder, editor: Editor| {
                server.handle(request, responder, editor)
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: CancelNotification, _: Editor| {
                server.session(&cancel.session_id).iter().for_each(|session| session.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(stdio);
    let ended = tokio::select! {
        served = serving => served.map(|()| exit::COMPLETED),
        () = interruption() => Ok(exit::INTERRUPTED),
    };
    server.shut_down().await;
    ended.map_err(|error| Error::Failed(format!("the connection to the editor broke: {error}")))
}

fn meta(details: Value) -> Meta {
    Meta::from_iter([(NAMESPACE.to_owned(), details)])
}

/// One of our details in a `_meta` field.
fn detail<'a>(meta: Option<&'a Meta>, name: &str) -> Option<&'a Value> {
    meta?.get(NAMESPACE)?.get(name)
}

/// Puts one of our own requests to the editor. Dropping the future withdraws it.
async fn ask(editor: &Editor, name: &str, params: Value) -> Result<Value, Error> {
    let request = UntypedMessage { method: format!("_{NAMESPACE}/{name}"), params };
    let failed = |error| Error::Failed(format!("the editor did not answer `{name}`: {error}"));
    editor.send_request(request).block_task().await.map_err(failed)
}

/// Editors show an error's message and often hide its data, so the message has the whole text.
fn refusal(error: Error) -> RpcError {
    let mut refusal = match error {
        Error::Usage(_) => RpcError::invalid_params(),
        _ => RpcError::internal_error(),
    };
    refusal.message = error.to_string();
    refusal
}

/// Runs work that reads many files, off the threads that drive the agents.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))
}
