//! What an editor lets the user choose for a session: its mode and its model.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption,
    SessionMode, SessionModeState, SetSessionConfigOptionRequest,
};
use deputize::{Conversation, Error, Mode};

use crate::shared::models;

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

/// The mode is here too, since an editor that knows these options ignores [`modes`].
pub fn options(conversation: &Conversation) -> Vec<SessionConfigOption> {
    let modes = MODES.map(|(mode, name, meaning)| {
        SessionConfigSelectOption::new(mode.to_string(), name).description(meaning.to_owned())
    });
    let current = conversation.mode().to_string();
    let mode = SessionConfigOption::select("mode", "Mode", current, Vec::from(modes));
    let mut options = vec![mode.category(Category::Mode)];
    if let Ok(current) = conversation.model() {
        let entry = |(name, about): (String, String)| {
            SessionConfigSelectOption::new(name.clone(), name).description(about)
        };
        let models: Vec<_> = models::choices(&current, None).into_iter().map(entry).collect();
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
