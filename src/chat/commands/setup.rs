//! What comes before the first prompt: the greeting, trust in the folder, and a model to run on.

use std::time::Instant;

use deputize::Error;
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, row};
use crate::chat::inbox::{Request, Subject};
use crate::chat::state::{Chat, Next};
use crate::shared::key::provider_of;
use crate::shared::models::{self, ABOUT_PROGRAM, about_local};
use deputize::console::exit;

impl Chat {
    pub fn begin(&mut self) -> Result<(), Error> {
        let folder = crate::chat::paths::short_path(self.conversation.folder());
        let place = format!(" {} in {folder}", env!("CARGO_PKG_VERSION"));
        self.transcript.push(Block::single(row!["deputize".bold(), place.dim()]).lead("").spaced());

        let project = self.project()?;
        let waiting = if project.is_trusted() { Vec::new() } else { project.held_back() };
        if waiting.is_empty() {
            return self.find_model();
        }
        let root = project.root().display();
        let mut body = vec![Block::text(format!("{root} sets these, which can run its code:"))];
        body.extend(waiting.into_iter().map(|item| Block::text(item).lead("  - ")));
        let keys = [('y', "trust it"), ('n', "continue without them")];
        let dialog = Dialog::keys("Trust this folder?".bold(), &keys).about(body);
        self.inbox.add(Request { subject: Subject::Trust, dialog }, Instant::now());
        self.errand = Some("Waiting for your answer");
        Ok(())
    }

    pub fn answer_trust(&mut self, answer: Answer) {
        self.errand = None;
        let trust = || self.project()?.set_trusted(true);
        if answer == Answer::Key('y') && self.check(trust()).is_some() {
            self.note("This folder is trusted. `deputize trust --revoke` undoes that.");
            self.next = Some(Next::Reopen);
        } else {
            let found = self.find_model();
            if self.check(found).is_none() {
                self.next = Some(Next::Leave(exit::USAGE));
            }
        }
    }

    /// Goes on if there is a model, and helps to set one up if none was asked for.
    pub fn find_model(&mut self) -> Result<(), Error> {
        let options = &self.launch.options;
        match self.conversation.model() {
            Ok(_) => self.recall(),
            Err(error) if options.model.is_some() || options.main_model.is_some() => {
                return Err(error);
            }
            Err(error) if self.project()?.providers().iter().any(|it| it.has_key) => {
                return Err(error);
            }
            Err(_) => self.offer_providers(),
        }
        Ok(())
    }

    pub(super) fn offer_providers(&mut self) {
        let mut entries = vec![
            (row!["Paste an API key"], row!["Anthropic, OpenAI, Gemini or OpenRouter".dim()]),
            (row!["Sign in with ChatGPT"], row!["Use your Plus or Pro plan".dim()]),
            (row!["Use Ollama"], row!["A model that you already run".dim()]),
        ];
        let programs = self.project().map(|it| models::programs(&it)).unwrap_or_default();
        let program = |name: &String| (row![format!("Use {name}")], row![ABOUT_PROGRAM.dim()]);
        entries.extend(programs.iter().map(program));
        let download = self.project().ok().and_then(|project| project.local_model_download());
        let local = |bytes| (row!["Use the embedded model"], row![about_local(bytes).dim()]);
        entries.extend(download.map(local));
        let about = "deputize needs a model, and found no key. A key is tested, then kept in a file \
            that only you can read. ANTHROPIC_API_KEY, \
            OPENAI_API_KEY, GEMINI_API_KEY and OPENROUTER_API_KEY work too.";
        let dialog = Dialog::list("Choose a model".bold(), entries).about(vec![Block::text(about)]);
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Chosen(places) if places == [0] => chat.ask_key(),
            Answer::Chosen(places) if places == [1] => chat.sign_in_to_chatgpt(),
            Answer::Chosen(places) if places == [2] => {
                let dialog =
                    Dialog::text("Which Ollama model?".bold(), "as `ollama list` names it");
                chat.ask(dialog, |chat, answer| match answer {
                    Answer::Typed(name) if !name.is_empty() => {
                        chat.run_on(&format!("ollama/{name}"))
                    }
                    _ => chat.offer_providers(),
                });
            }
            Answer::Chosen(places) => {
                chat.run_on(programs.get(places[0] - 3).map_or("local", String::as_str));
            }
            _ => chat.leave(),
        });
    }

    fn run_on(&mut self, model: &str) {
        if !self.set_model(model) {
            return self.offer_providers();
        }
        self.note(format!(
            "To start on it every time, put model = {model:?} in ~/.config/deputize/config.toml."
        ));
        self.recall();
    }

    fn ask_key(&mut self) {
        let dialog = Dialog::text("Your API key".bold(), "Paste it here").secret();
        self.ask(dialog, |chat, answer| match answer {
            Answer::Typed(key) if !key.is_empty() => match provider_of(&key) {
                Some(provider) => chat.log_in(provider.to_owned(), key),
                None => chat.ask_whose(key),
            },
            _ => chat.offer_providers(),
        });
    }

    fn ask_whose(&mut self, key: String) {
        let mut providers = self.project().map(|project| project.providers()).unwrap_or_default();
        providers.retain(|provider| provider.key_variable.is_some());
        let entries =
            providers.iter().map(|it| (row![it.name.clone()], row![it.base_url.clone().dim()]));
        let dialog = Dialog::list("Whose key is it?".bold(), entries.collect());
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Chosen(places) => chat.log_in(providers.swap_remove(places[0]).name, key),
            _ => chat.offer_providers(),
        });
    }

    fn log_in(&mut self, provider: String, key: String) {
        let project = self.project();
        self.errand = Some("Testing the key");
        let test = async move |_| {
            let file = project?.login(&provider, &key).await?;
            Ok(format!("The key works for {provider}, and is saved in {}.", file.display()))
        };
        self.spawn(test, |chat, tested: Result<String, Error>| {
            chat.errand = None;
            let Some(text) = chat.check(tested) else { return chat.offer_providers() };
            chat.note(text);
            chat.next = Some(Next::Reopen);
        });
    }
}
