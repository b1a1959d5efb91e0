//! The keys of one settings file, taken one by one, so that what is left over can be named.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// A restriction whose value cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("`{key}` cannot be read: {why}")]
pub(super) struct BadKey {
    pub key: String,
    pub why: String,
}

pub(super) struct Keys {
    left: Value,
    /// About the wishes whose values could not be read.
    pub warnings: Vec<String>,
}

impl Keys {
    pub fn new(keys: Map<String, Value>) -> Self {
        Self { left: keys.into(), warnings: Vec::new() }
    }

    /// Takes the value of a key such as `sandbox.enabled`, which must not be passed over.
    pub fn restriction<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, BadKey> {
        let bad = |why: String| BadKey { key: key.to_owned(), why };
        let mut place = &mut self.left;
        for step in key.split('.') {
            place = match place {
                Value::Object(keys) if keys.contains_key(step) => &mut keys[step],
                Value::Object(_) | Value::Null => return Ok(None),
                _ => return Err(bad("it must be inside an object".into())),
            };
        }
        serde_json::from_value(place.take()).map_err(|why| bad(why.to_string()))
    }

    /// The same for a list, which may be missing.
    pub fn list<T: DeserializeOwned>(&mut self, key: &str) -> Result<Vec<T>, BadKey> {
        Ok(self.restriction(key)?.unwrap_or_default())
    }

    /// Takes a value that a run can safely do without.
    pub fn wish<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        self.restriction(key).unwrap_or_else(|why| {
            self.warnings.push(why.to_string());
            None
        })
    }

    /// The keys that nothing has taken, less remarks.
    pub fn unused(&self) -> Vec<String> {
        fn gather(value: &Value, path: &str, found: &mut Vec<String>) {
            let is_group = ["", "permissions", "sandbox", "sandbox.filesystem", "sandbox.network"]
                .contains(&path)
                || path == "sandbox.credentials";
            match value {
                Value::Null => {}
                Value::Object(keys) if is_group => {
                    for (key, value) in keys.iter().filter(|(key, _)| !is_remark(key)) {
                        gather(value, format!("{path}.{key}").trim_start_matches('.'), found);
                    }
                }
                _ => found.push(path.to_owned()),
            }
        }
        let mut found = Vec::new();
        gather(&self.left, "", &mut found);
        found
    }
}

pub(super) fn is_remark(key: &str) -> bool {
    !key.starts_with(char::is_alphabetic) || key.starts_with("comment")
}
