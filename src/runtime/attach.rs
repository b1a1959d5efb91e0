//! The files and pictures that go with a prompt.

use std::path::Path;

use super::Input;
use super::mention::Mentions;
use super::tree::{Run, Tree};
use crate::tool::read_for_prompt;
use crate::types::message::Prompt;

impl Tree {
    /// The attachments and the files that the prompt mentions.
    pub fn attach(
        &self,
        input: &Input,
        mentions: &Mentions,
        run: &Run,
        warnings: &mut Vec<String>,
    ) -> Prompt {
        let facts = &run.main_model.facts;
        let (mut texts, mut images) = (input.attachments.clone(), input.images.clone());
        for (typed, path) in &mentions.files {
            let read = match path.is_dir() {
                _ if self.commons.hides(path) => {
                    Err(std::io::Error::other("a deny rule covers it"))
                }
                true => names_in(path).map(Into::into),
                false => read_for_prompt(
                    path,
                    facts.context_window().min(100_000) as usize,
                    facts.takes_images(),
                    &self.commons.secrets,
                ),
            };
            match read {
                Ok(output) => {
                    texts.push(format!(
                        "<file path={typed:?}>\n{}\n</file>",
                        output.text.trim_end()
                    ));
                    images.extend(output.images);
                }
                Err(error) => warnings.push(format!("@{typed} is not attached: {error}")),
            }
        }
        if !facts.takes_images() && !std::mem::take(&mut images).is_empty() {
            warnings.push(format!("pictures are left out: {} takes none", run.main_model.name));
        }
        Prompt { text: self.commons.secrets.mask(&texts.join("\n\n")).into_owned(), images }
    }
}

fn names_in(folder: &Path) -> std::io::Result<String> {
    let mut names: Vec<String> =
        folder.read_dir()?.flatten().map(|entry| entry.file_name().display().to_string()).collect();
    names.sort();
    Ok(crate::util::text::clip(&names.join("\n"), 20_000).into_owned())
}
