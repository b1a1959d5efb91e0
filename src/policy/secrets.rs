//! Learning the secrets that a call may show, before it runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::session::Context;
use crate::util::disk::{blocking, children};

/// A call may name a `.env` file that is new, or where the project's search does not go.
pub async fn learn(cx: &Arc<Context>, input: &Value) {
    cx.services.secrets.learn_subfolders(&cx.services.places.root).await;
    let text = |key: &str| input[key].as_str().map(str::to_owned);
    let (path, command) = (text("file_path").or_else(|| text("path")), text("command"));
    if path.is_none() && command.is_none() {
        return;
    }
    let cx = cx.clone();
    blocking(move || {
        if let Some(path) = path {
            cx.services.secrets.learn_named(&cx.locate(&path));
        }
        learn_for_command(&command.unwrap_or_default(), &cx);
    })
    .await;
}

/// It may reach a file by its path, by a glob, or by a bare name after `cd`.
fn learn_for_command(command: &str, cx: &Context) {
    let secrets = &cx.services.secrets;
    let words = command.split(|c: char| c.is_whitespace() || "\"';|&<>()=".contains(c));
    let words = BTreeSet::from_iter(words.filter(|word| !word.is_empty()));
    let named = Vec::from_iter(words.into_iter().map(|word| cx.locate(word)));
    named.iter().for_each(|path| secrets.learn_named(path));
    let folders = BTreeSet::from_iter(named.iter().flat_map(|path| path.ancestors().take(2)));
    folders.into_iter().flat_map(children).for_each(|path| secrets.learn_env_file(&path));
}
