//! Provider keys, kept out of child processes, tool results and the store.

use std::borrow::Cow;
use std::ffi::OsString;

/// What stands in a key's place.
const MASK: &str = "[masked key]";
/// Shorter values are placeholders such as `none`; masking them would mangle ordinary text.
const SHORTEST_KEY: usize = 8;

/// The keys that this process knows, and the variables that carry them.
#[derive(Clone, Default)]
pub struct Secrets {
    keys: Vec<String>,
    variables: Vec<OsString>,
    private: Vec<OsString>,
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
        let variables: Vec<OsString> = variables.collect();
        Self { private: variables.clone(), variables, keys }
    }

    /// Lets confined commands have the variables in `names`. No child gets a provider's key.
    pub fn sharing(mut self, names: &[String]) -> Self {
        self.private.retain(|private| !names.iter().any(|name| private == name.as_str()));
        self
    }

    /// The environment variables that no child process may inherit.
    pub fn variables(&self) -> &[OsString] {
        &self.variables
    }

    /// The environment variables that no confined command may inherit.
    pub fn private_variables(&self) -> &[OsString] {
        &self.private
    }

    /// Whether `after` has the mask where `before` had a key, as when a model writes back what it read.
    pub fn would_be_lost(&self, before: &str, after: &str) -> bool {
        self.keys.iter().any(|key| before.contains(key))
            && after.matches(MASK).count() > before.matches(MASK).count()
    }

    /// `text` with every known key replaced.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.keys.iter().fold(Cow::Borrowed(text), |text, key| {
            if text.contains(key) { text.replace(key, MASK).into() } else { text }
        })
    }
}
