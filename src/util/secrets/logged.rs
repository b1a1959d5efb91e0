//! The secrets to keep out of the log, which all conversations of a process share.

use std::sync::Arc;

use parking_lot::RwLock;

use super::Secrets;

/// `None` while there is no log.
static HIDDEN: RwLock<Option<Secrets>> = RwLock::new(None);

/// Gathers every secret that the process learns from now on, and those of its environment.
#[cfg(feature = "console")]
pub fn start() {
    let in_environment = Secrets::new(&[], []);
    *HIDDEN.write() = Some(in_environment);
}

pub(super) fn hide(secrets: &Secrets) {
    if let Some(hidden) = &mut *HIDDEN.write() {
        let known = Arc::make_mut(&mut hidden.0);
        known.masks.extend_from_slice(&secrets.0.masks);
        known.sort();
    }
}

/// Hides a key that is in no settings yet.
pub fn hide_key(key: &str) {
    if let Some(hidden) = &mut *HIDDEN.write() {
        let known = Arc::make_mut(&mut hidden.0);
        known.learn("", key, "");
        known.sort();
    }
}

/// `text` with all of them replaced.
#[cfg(feature = "console")]
pub fn mask(text: &str) -> String {
    match &*HIDDEN.read() {
        Some(hidden) => hidden.mask(text).into_owned(),
        None => text.to_owned(),
    }
}
