//! `/workflows`, and the names that a prompt can call.

use deputize::{Conversation, Error};

/// The name and description of each skill and workflow that a prompt can call as `/name`.
pub fn callable(conversation: &Conversation) -> Vec<(String, String)> {
    let mut named = conversation.skills();
    for script in conversation.workflows().scripts {
        if named.iter().all(|(taken, _)| *taken != script.name) {
            named.push((script.name, script.description));
        }
    }
    named
}

/// Carries out `/workflows` with these words after it, and gives the answer as Markdown.
pub async fn command(conversation: &Conversation, words: &str) -> Result<String, Error> {
    match words.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {
            let saved = conversation.workflows();
            let sound =
                saved.scripts.iter().map(|it| format!("- `/{}`: {}\n", it.name, it.description));
            Ok(sound
                .chain(saved.broken.iter().map(|(_, why)| format!("- Broken: {why}\n")))
                .collect())
        }
        ["save", name] => {
            let path = conversation.save_workflow(name).await?;
            Ok(format!("Saved as `{}`. `/{name}` runs it.", path.display()))
        }
        _ => Err(Error::Usage("write /workflows, or /workflows save NAME".into())),
    }
}
