//! The files and pictures that go with a prompt.

use std::path::Path;

use super::Input;
use super::mention::Mentions;
use crate::session::Run;
use crate::tool::read_for_prompt;
use crate::types::message::Prompt;

/// The attachments and the files that the prompt mentions.
pub fn attach(run: &Run, input: &Input, mentions: &Mentions, warnings: &mut Vec<String>) -> Prompt {
    let facts = &run.main_model.facts;
    let secrets = &run.session.services.secrets;
    let mut texts = input.attachments.clone();
    let mut images = input.images.clone();
    for (typed, path) in &mentions.files {
        let read = if run.session.hides(path) {
            Err(std::io::Error::other("a deny rule covers it"))
        } else if !path.exists() {
            Err(std::io::Error::other("there is no such file"))
        } else if path.is_dir() {
            names_in(path).map(Into::into)
        } else {
            let room = facts.context_window().min(100_000) as usize;
            read_for_prompt(path, room, facts.takes_images(), secrets)
        };
        match read {
            Ok(output) => {
                texts.push(format!("<file path={typed:?}>\n{}\n</file>", output.text.trim_end()));
                images.extend(output.images);
            }
            Err(error) => warnings.push(format!("@{typed} is not attached: {error}")),
        }
    }
    if !facts.takes_images() && !images.is_empty() {
        images.clear();
        warnings.push(format!("pictures are left out: {} takes none", run.main_model.name));
    }
    Prompt { images, ..secrets.mask(&texts.join("\n\n")).into_owned().into() }
}

fn names_in(folder: &Path) -> std::io::Result<String> {
    let mut names: Vec<String> =
        folder.read_dir()?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    Ok(crate::util::text::clip(&names.join("\n"), 20_000).into_owned())
}
