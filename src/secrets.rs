//! Provider keys, kept out of child processes, tool results and the store.

use std::borrow::Cow;
use std::ffi::OsString;

/// Shorter values are placeholders such as `none`; masking them would mangle ordinary text.
const SHORTEST_KEY: usize = 8;

/// The keys that this process knows, and the variables that carry them.
#[derive(Clone, Default)]
pub struct Secrets {
    keys: Vec<String>,
    variables: Vec<OsString>,
}

impl Secrets {
    /// Guards `keys`, the variables in `names`, and any other variable that holds one of them.
    pub fn new(names: &[&str], keys: impl IntoIterator<Item = String>) -> Self {
        let in_environment = names.iter().filter_map(|name| std::env::var(name).ok());
        let keys: Vec<String> = (keys.into_iter().chain(in_environment))
            .map(|key| key.trim().to_owned())
            .filter(|key| key.len() >= SHORTEST_KEY)
            .collect();
        let copies = std::env::vars_os()
            .filter(|(_, value)| keys.iter().any(|key| value.to_string_lossy().contains(key)));
        let variables = names.iter().map(OsString::from).chain(copies.map(|(name, _)| name));
        Self { variables: variables.collect(), keys }
    }

    /// The environment variables that no child process may inherit.
    pub fn variables(&self) -> &[OsString] {
        &self.variables
    }

    /// `text` with every known key replaced.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.keys.iter().fold(Cow::Borrowed(text), |text, key| {
            if text.contains(key) { text.replace(key, "[masked key]").into() } else { text }
        })
    }
}
