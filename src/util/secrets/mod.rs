//! Secrets, kept out of child processes, tool results and the store.

mod find;
pub mod logged;
mod recognize;
mod settings;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::OnceCell;

use self::recognize::Purpose;
use super::disk::blocking;
use super::environment::Environment;

/// What stands in a secret's place.
pub const MASK: &str = "[masked key]";
/// How much more of a line to mask than is shown, so that a cut leaves no part of a secret.
pub const LONGEST_SECRET: usize = 16 << 10;

/// The secrets that this process knows, and the variables that carry them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Known>);

#[derive(Clone, Default)]
struct Known {
    /// Longest first, since one may hold another.
    masks: Vec<Mask>,
    /// Those that came later than the rest.
    later: Arc<RwLock<Vec<Mask>>>,
    /// Set once the project's subfolders have been searched.
    searched: Arc<OnceCell<()>>,
    environment: Environment,
    variables: Vec<OsString>,
    private: Vec<OsString>,
    stand_ins: Vec<StandIn>,
    /// The settings files that hold a secret, with their text.
    settings: Vec<(PathBuf, String)>,
}

/// A secret, and the text that must come before and after it if it could be an ordinary word.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Mask {
    text: String,
    masked: String,
}

/// What a confined command gets for a private variable that builds cannot do without.
#[derive(Clone)]
struct StandIn {
    name: String,
    offline: String,
    online: String,
}

impl Secrets {
    /// Guards the provider keys in `keys` and in the variables `names`, and whatever else in the
    /// environment is a secret.
    pub fn new(names: &[&str], keys: impl IntoIterator<Item = String>) -> Self {
        Self::within(&Environment::default(), names, keys)
    }

    /// The same, in an environment that every child process then gets.
    pub fn within(
        environment: &Environment,
        names: &[&str],
        keys: impl IntoIterator<Item = String>,
    ) -> Self {
        let values = |name: &&str| [std::env::var(name).ok(), environment.set.get(*name).cloned()];
        let in_environment = names.iter().flat_map(values).flatten();
        let keys: Vec<String> = (keys.into_iter().chain(in_environment))
            .map(|key| key.trim().to_owned())
            .filter(|key| !recognize::is_ordinary(key))
            .collect();
        let mut known = Known { environment: environment.clone(), ..Known::default() };
        for key in &keys {
            known.learn("", key, "");
        }
        known.variables = names.iter().map(OsString::from).collect();
        for (name, value) in environment.all() {
            let value = value.to_string_lossy();
            if known.variables.contains(&name) {
                continue;
            }
            if keys.iter().any(|key| value.contains(key)) {
                known.learn_text(&value);
                known.variables.push(name);
            } else if known.learn_variable(&name.to_string_lossy(), &value) {
                known.private.push(name);
            }
        }
        known.sort();
        let secrets = Self(known.into());
        logged::hide(&secrets);
        secrets
    }

    /// Adds the tokens in the settings files of the tools in `home`, and the secrets in the
    /// `.env` files and settings of `project`.
    pub fn with_settings(mut self, home: &Path, project: &Path) -> Self {
        let known = Arc::make_mut(&mut self.0);
        for (path, text) in settings::with_tokens(home) {
            if known.learn_text(&text) {
                known.settings.push((path, text));
            }
        }
        for text in settings::in_project(project) {
            text.lines().for_each(|line| known.learn_line(line));
        }
        known.sort();
        logged::hide(&self);
        if self.0.private.is_empty() {
            return self;
        }
        let known = Arc::make_mut(&mut self.0);
        let templates = settings::with_variables(home, project);
        for name in known.private.iter().filter_map(|name| name.to_str()) {
            let has_stand_in = known.stand_ins.iter().any(|stand_in| stand_in.name == name);
            if !has_stand_in && templates.contains(&format!("${{{name}}}")) {
                known.stand_ins.push(StandIn {
                    name: name.to_owned(),
                    offline: String::new(),
                    online: String::new(),
                });
            }
        }
        self
    }

    /// Whether a variable that came later is a secret. If so, it is masked from now on.
    pub fn learn_exported(&self, name: &str, value: &str) -> bool {
        let mut known = Known::default();
        let is_secret = known.learn_variable(name, value);
        known.masks.iter().for_each(|mask| self.learn(&mask.text));
        is_secret || self.0.private.iter().any(|private| private == name)
    }

    /// Lets confined commands have the variables in `names`. No child gets a provider's key.
    pub fn sharing(mut self, names: &[String]) -> Self {
        let known = Arc::make_mut(&mut self.0);
        known.private.retain(|private| !names.iter().any(|name| private == name.as_str()));
        known.stand_ins.retain(|stand_in| !names.contains(&stand_in.name));
        self
    }

    /// Keeps these variables from confined commands too.
    pub fn withholding(mut self, names: &[String]) -> Self {
        let known = Arc::make_mut(&mut self.0);
        known.private.extend(names.iter().map(OsString::from));
        known.stand_ins.retain(|stand_in| !names.contains(&stand_in.name));
        self
    }

    /// Masks a token from now on, for every holder of these secrets.
    pub fn learn(&self, token: &str) {
        if !recognize::is_ordinary(token) {
            self.add_later(Mask { text: token.to_owned(), masked: MASK.to_owned() });
        }
    }

    /// Adds the secrets of the `.env` files below `project`, once. The start does not wait for this.
    pub async fn learn_subfolders(&self, project: &Path) {
        let search = || {
            let (secrets, project) = (self.clone(), project.to_owned());
            let learn = move |path: PathBuf| secrets.learn_env_file(&path);
            blocking(move || settings::in_subfolders(&project).for_each(learn))
        };
        self.0.searched.get_or_init(search).await;
    }

    /// Adds the secrets of a `.env` file that was not read at the start. It passes over other files.
    pub fn learn_env_file(&self, path: &Path) {
        let mut known = Known::default();
        settings::env_file(path)
            .unwrap_or_default()
            .lines()
            .for_each(|line| known.learn_line(line));
        known.masks.into_iter().for_each(|mask| self.add_later(mask));
    }

    /// The same for a path that may be a link to such a file.
    pub fn learn_named(&self, path: &Path) {
        self.learn_env_file(path);
        if let Ok(target) = path.canonicalize() {
            self.learn_env_file(&target);
        }
    }

    fn add_later(&self, mask: Mask) {
        let mut later = self.0.later.write();
        if !later.contains(&mask) && !self.0.masks.contains(&mask) {
            let place = later.partition_point(|other| other.text.len() > mask.text.len());
            later.insert(place, mask.clone());
            drop(later);
            logged::hide_key(&mask.text);
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.0.environment
    }

    /// The environment variables that no child process may inherit.
    pub fn variables(&self) -> &[OsString] {
        &self.0.variables
    }

    /// The further variables that no confined command may inherit.
    pub fn private_variables(&self) -> &[OsString] {
        &self.0.private
    }

    /// What a confined command gets in place of the private variables that builds need.
    pub fn stand_ins(&self, network: bool) -> impl Iterator<Item = (&str, &str)> {
        self.0.stand_ins.iter().map(move |StandIn { name, offline, online }| {
            (name.as_str(), if network { online.as_str() } else { offline.as_str() })
        })
    }

    /// Whether `after` has the mask where `before` had a secret, as when a model writes back what
    /// it read.
    pub fn would_be_lost(&self, before: &str, after: &str) -> bool {
        self.mask(before) != before && after.matches(MASK).count() > before.matches(MASK).count()
    }

    /// `text` with every known secret replaced.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for mask in self.0.later.read().iter().chain(&self.0.masks) {
            if text.contains(&mask.text) {
                text = text.replace(&mask.text, &mask.masked).into();
            }
        }
        text
    }

    /// The same, for what may not be UTF-8.
    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            masked.extend(self.mask(chunk.valid()).as_bytes());
            masked.extend(chunk.invalid());
        }
        masked
    }

    /// `masked` with the secrets back that its lines hold in `like`, another version of the text.
    pub fn unmask(&self, masked: &str, like: &str) -> String {
        let lines = like.lines().map(|line| (self.mask(line), line));
        let secret: Vec<_> = lines.filter(|(masked, line)| masked != line).collect();
        let mut text = masked.to_owned();
        for (masked, line) in secret {
            text = text.replacen(&*masked, line, 1);
        }
        text
    }

    /// Each settings file that holds a secret, and its text without. A tool then works as it does
    /// for a stranger.
    pub fn redacted_settings(&self) -> impl Iterator<Item = (&PathBuf, String)> {
        let redact = |text: &str| self.mask(&find::redact(text)).replace(MASK, "");
        self.0.settings.iter().map(move |(path, text)| (path, redact(text)))
    }
}

impl Known {
    /// Learns the secrets in a variable. False if it has none.
    fn learn_variable(&mut self, name: &str, value: &str) -> bool {
        let has_parts = self.learn_text(value);
        let is_whole = recognize::is_secret_variable(name, value);
        if is_whole {
            self.learn(&format!("{name}="), value.trim(), "");
            // Read and Grep show the lines of a private key apart.
            let lines = value.lines().map(str::trim);
            for line in lines.filter(|line| line.len() >= 16 && !line.contains(' ')) {
                self.learn("", line, "");
            }
        }
        let purpose = Purpose::of(name);
        if (has_parts || is_whole) && purpose != Purpose::Other {
            let offline = if is_whole { String::new() } else { find::redact(value) };
            let is_needed = purpose == Purpose::Fetching && !is_whole;
            let online = if is_needed { value.to_owned() } else { offline.clone() };
            // Git stops if one of its numbered settings is missing.
            if !is_whole || purpose == Purpose::Git {
                self.stand_ins.push(StandIn { name: name.to_owned(), offline, online });
            }
        }
        has_parts || is_whole
    }

    /// Learns the secrets in some settings. False if they have none.
    fn learn_text(&mut self, text: &str) -> bool {
        let found = find::secrets(text);
        for find::Found { secret, context, .. } in &found {
            let before = &text[context.start..secret.start];
            self.learn(before, &text[secret.clone()], &text[secret.end..context.end]);
        }
        !found.is_empty()
    }

    /// Learns the secrets in a line of a project's settings. Passwords for local use are often the
    /// project's own words, which must stay readable in its code.
    fn learn_line(&mut self, line: &str) {
        for find::Found { secret, context, .. } in find::secrets(line) {
            let value = &line[secret.clone()];
            if recognize::is_generated(value) {
                self.learn(&line[context.start..secret.start], value, "");
            } else if !recognize::is_placeholder(value) && !value.starts_with('$') {
                let before = &line[context.start..secret.start];
                self.add_mask(before, value, &line[secret.end..context.end]);
            }
        }
        // A line without a name is part of a private key.
        let line = line.trim_end().trim_end_matches('=');
        let (name, value) = line.split_once('=').unwrap_or(("KEY", line));
        let name = name.trim_start_matches("export ").trim();
        let value = value.trim().trim_matches(['"', '\'']);
        if recognize::is_generated(value) && recognize::is_secret_variable(name, value) {
            self.add_mask("", value, "");
        }
    }

    /// A value that could be an ordinary word is masked only between `before` and `after`.
    fn learn(&mut self, before: &str, secret: &str, after: &str) {
        if recognize::is_placeholder(secret) {
            return;
        }
        if recognize::is_ordinary(secret) {
            self.add_mask(before, secret, after);
        } else {
            self.add_mask("", secret, "");
        }
        if let Ok(Cow::Owned(decoded)) = percent_encoding::percent_decode_str(secret).decode_utf8()
            && !recognize::is_ordinary(&decoded)
        {
            self.masks.push(Mask { text: decoded, masked: MASK.to_owned() });
        }
    }

    fn add_mask(&mut self, before: &str, secret: &str, after: &str) {
        let text = format!("{before}{secret}{after}");
        let masked = format!("{before}{MASK}{after}");
        // The store and hooks get JSON.
        self.masks.push(Mask { text: in_json(&text), masked: in_json(&masked) });
        self.masks.push(Mask { text, masked });
    }

    fn sort(&mut self) {
        self.masks.sort_by_cached_key(|mask| (Reverse(mask.text.len()), mask.clone()));
        self.masks.dedup();
    }
}

/// `text` as it reads inside a JSON string.
fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
