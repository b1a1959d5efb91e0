//! Signing in through the browser, to ChatGPT or to an MCP server.

use deputize::Error;
use futures::future::{BoxFuture, FutureExt};
use ratatui::style::Stylize;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::Block;
use crate::chat::state::{Chat, Next};
use crate::shared::browser;

impl Chat {
    /// Sends the user to `url`, and waits for `finish`, which is given the address that they may
    /// paste. `then` is told whether they are signed in.
    pub(super) fn await_consent<T: 'static>(
        &mut self,
        url: &str,
        finish: impl AsyncFnOnce(BoxFuture<'static, String>) -> Result<T, Error> + 'static,
        then: impl FnOnce(&mut Self, bool) + 'static,
    ) {
        self.note("Sign in on this page:");
        self.transcript.push(Block::link(url));
        browser::open(url);
        let (paste, pasted) = oneshot::channel();
        let given_up = CancellationToken::new();
        let give_up = given_up.clone().drop_guard();
        let hint = "If it is on another machine, paste the address that it ends on";
        self.ask(Dialog::text("Waiting for your browser".bold(), hint), move |_, answer| {
            match answer {
                Answer::Typed(address) if !address.is_empty() => {
                    give_up.disarm();
                    let _ = paste.send(address);
                }
                _ => drop(give_up),
            }
        });
        let pasted = async {
            match pasted.await {
                Ok(address) => address,
                Err(_) => std::future::pending().await,
            }
        };
        self.spawn(
            async move |_| given_up.run_until_cancelled(finish(pasted.boxed())).await,
            |chat, ended| {
                if ended.is_some() {
                    chat.menu = None;
                }
                let is_in = ended.and_then(|result| chat.check(result)).is_some();
                then(chat, is_in);
            },
        );
    }

    pub(super) fn sign_in_to_chatgpt(&mut self) {
        let project = self.project();
        self.errand = Some("Reaching OpenAI");
        self.spawn(async |_| project?.chatgpt_login(false).await, |chat, login| {
            chat.errand = None;
            let Some(login) = chat.check(login) else { return chat.offer_providers() };
            let url = login.url().to_owned();
            chat.await_consent(&url, async |pasted| login.finish(pasted).await, |chat, is_in| {
                if !is_in {
                    return chat.offer_providers();
                }
                chat.note("You're using your ChatGPT plan. Manage usage: https://chatgpt.com/settings/usage");
                chat.next = Some(Next::Reopen);
            });
        });
    }
}
