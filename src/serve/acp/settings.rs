//! What an editor lets the user choose for a session: its mode and its model.

use std::collections::HashSet;

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption,
    SessionMode, SessionModeState, SetSessionConfigOptionRequest,
};
use deputize::project::Project;
use deputize::{Conversation, Error, Mode};

use super::session::Session;
use super::sign_in::CHATGPT;
use crate::shared::models::{self, ABOUT_PROGRAM};

const MODES: [(Mode, &str, &str); 5] = [
    (Mode::Default, "Ask first", "Edits and most commands need approval"),
    (Mode::AcceptEdits, "Accept edits", "Edits run, and so do commands confined to the project"),
    (Mode::Plan, "Plan", "Every agent is read-only"),
    (Mode::DontAsk, "Never ask", "Whatever would need approval is refused"),
    (Mode::BypassPermissions, "Bypass", "Nothing asks; deny rules and confinement still hold"),
];

pub fn modes(conversation: &Conversation) -> SessionModeState {
    let modes = MODES.map(|(mode, name, meaning)| {
        SessionMode::new(mode.to_string(), name).description(meaning.to_owned())
    });
    SessionModeState::new(conversation.mode().to_string(), modes.into())
}

/// The name and purpose of each model that can be had without more setting up.
pub fn models(project: &Project, conversation: &Conversation) -> Vec<(String, String)> {
    let first = conversation.model().ok();
    let mut all =
        Vec::from_iter(first.map(|name| (name, "What this conversation opened on".into())));
    for provider in project.providers().into_iter().filter(|provider| provider.has_key) {
        let usual = provider.default_model.map(|id| format!("{}/{id}", provider.name));
        match &*provider.name {
            "anthropic" => {
                all.extend(models::TIERS.map(|(tier, about)| (tier.into(), about.into())))
            }
            _ => all.extend(usual.map(|name| (name, "With your key".into()))),
        }
    }
    if project.logins().iter().any(|name| name == CHATGPT) {
        all.push((CHATGPT.into(), "On your ChatGPT plan".into()));
    }
    all.extend(models::programs(project).into_iter().map(|name| (name, ABOUT_PROGRAM.into())));
    let local = |bytes| ("local".to_owned(), models::about_local(bytes));
    all.extend(project.local_model_download().map(local));
    all
}

/// The mode is here too, since an editor that knows these options ignores [`modes`].
pub fn options(Session { conversation, models, .. }: &Session) -> Vec<SessionConfigOption> {
    let modes = MODES.map(|(mode, name, meaning)| {
        SessionConfigSelectOption::new(mode.to_string(), name).description(meaning.to_owned())
    });
    let current = conversation.mode().to_string();
    let mode = SessionConfigOption::select("mode", "Mode", current, Vec::from(modes));
    let mut options = vec![mode.category(Category::Mode)];
    if let Ok(current) = conversation.model() {
        let mut seen = HashSet::new();
        let in_use = (current.clone(), "In use".to_owned());
        let models = [&in_use].into_iter().chain(models).filter(|(name, _)| seen.insert(name));
        let entry = |(name, about): &(String, String)| {
            SessionConfigSelectOption::new(name.clone(), name).description(about.clone())
        };
        let models: Vec<_> = models.map(entry).collect();
        let model = SessionConfigOption::select("model", "Model", current, models);
        options.push(model.category(Category::Model));
    }
    options
}

pub fn set(
    conversation: &Conversation,
    request: &SetSessionConfigOptionRequest,
) -> Result<(), Error> {
    match (&*request.config_id.0, request.value.as_value_id()) {
        ("mode", Some(mode)) => set_mode(conversation, &mode.0),
        ("model", Some(model)) => conversation.set_model(&model.0),
        _ => Err(Error::Usage("the options are `mode` and `model`, and each takes a name".into())),
    }
}

pub fn set_mode(conversation: &Conversation, name: &str) -> Result<(), Error> {
    conversation.set_mode(name.parse().map_err(Error::Usage)?)
}
