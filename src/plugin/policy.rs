//! The administrator's lists of marketplaces that are allowed and blocked.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::source::Source;
use crate::config::Managed;
use crate::util::json::one_or_many;

const ALLOWING: [&str; 2] = ["strictKnownMarketplaces", "allowedMarketplaces"];
const BLOCKING: &str = "blockedMarketplaces";

/// Why plugins may not come from `source`, if they may not. One that is not known is on no list.
pub(super) fn objection(managed: &Managed, source: Option<&Source>) -> Option<String> {
    let is_on = |key: &str, is_exact| {
        let mut entries = one_or_many(&managed.settings[key]).iter();
        source.is_some_and(|source| entries.any(|entry| covers(entry, source, is_exact)))
    };
    let unmet = ALLOWING.into_iter().find(|key| managed.is_on(key) && !is_on(key, true));
    let key = unmet.or(is_on(BLOCKING, false).then_some(BLOCKING))?;
    Some(format!("the managed settings forbid its source ({key})"))
}

/// Whether the administrator has given this name to a marketplace with another source.
pub(super) fn reserves(managed: &Managed, name: &str, source: &Source, root: &Path) -> bool {
    let named = &managed.settings["extraKnownMarketplaces"][name]["source"];
    !named.is_null()
        && !covers(named, source, true)
        && !Source::of_marketplace(named, root).is_ok_and(|it| it == *source)
}

/// An entry with no `ref` or `path` blocks them all, but allows only the repository's default.
fn covers(entry: &Value, source: &Source, is_exact: bool) -> bool {
    let has = |key: &str, text: &str| {
        let pattern = entry[key].as_str().map(Regex::new);
        // A pattern that cannot be read allows nothing and blocks all.
        pattern.is_some_and(|pattern| pattern.map_or(!is_exact, |it| it.is_match(text)))
    };
    let listed = Source::of_marketplace(entry, Path::new("/")).ok();
    match (source, listed) {
        (Source::Directory { path }, Some(Source::Directory { path: listed })) => {
            listed.canonicalize().ok() == path.canonicalize().ok()
        }
        (Source::Directory { path }, _) => has("pathPattern", &path.to_string_lossy()),
        (Source::Url { url }, Some(Source::Url { url: listed })) => {
            address(url) == address(&listed)
        }
        (
            Source::Git { url, revision, path },
            Some(Source::Git { url: listed, revision: on, path: at }),
        ) => {
            let [own, listed] = [url, &listed].map(|url| address(url));
            let is_owners = listed.strip_suffix('*').is_some_and(|owner| own.starts_with(owner));
            let fits = |own: &Option<String>, listed: &Option<String>| {
                own == listed || (listed.is_none() && (!is_exact || is_owners))
            };
            (own == listed || is_owners) && fits(revision, &on) && fits(path, &at)
        }
        (Source::Git { url, .. } | Source::Url { url }, _) => {
            has("hostPattern", address(url).split(['/', ':']).next().unwrap_or_default())
        }
    }
}

/// Whether two sources are one folder or repository, however its address is written.
pub(super) fn is_same_place(one: &Source, other: &Source) -> bool {
    match (one, other) {
        (Source::Git { url: one, .. }, Source::Git { url: other, .. }) => {
            address(one) == address(other)
        }
        _ => one == other,
    }
}

/// `host/path`, the same for each way to write a repository's address.
fn address(url: &str) -> String {
    let parsed = url::Url::parse(url).ok().filter(|_| url.contains("://"));
    let parsed =
        parsed.or_else(|| url::Url::parse(&format!("ssh://{}", url.replacen(':', "/", 1))).ok());
    let Some(parsed) = parsed else { return url.to_owned() };
    let host =
        parsed.host_str().unwrap_or_default().trim_start_matches("www.").trim_end_matches('.');
    let port = parsed.port().filter(|port| *port != 22).map(|port| format!(":{port}"));
    let path = parsed.path().trim_end_matches('/').trim_end_matches(".git");
    format!("{host}{}{path}", port.unwrap_or_default()).to_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repository_is_the_same_however_its_address_is_written() {
        let covered = |entry: Value, typed, is_exact| {
            covers(&entry, &Source::typed(typed, Path::new("/")).unwrap(), is_exact)
        };
        let repo = |name| json!({"source": "github", "repo": name});
        for typed in ["acme/kit", "git@github.com:acme/kit.git", "https://me@GitHub.com/Acme/kit/"]
        {
            assert!(covered(repo("acme/kit"), typed, true), "{typed}");
            assert!(covered(repo("acme/*"), typed, true), "{typed}");
        }
        assert!(!covered(repo("acme/kit"), "acme/kit2", true));
        assert!(!covered(repo("acme/*"), "https://github.com/acme/../other/kit", true));
        assert!(!covered(repo("acme/kit"), "acme/kit#next", true));
        assert!(covered(repo("acme/kit"), "acme/kit#next", false));
        let host = || json!({"source": "hostPattern", "hostPattern": r"^git\.example\.com$"});
        assert!(covered(host(), "ssh://git@git.example.com/a/b", true));
        assert!(!covered(host(), "https://git.example.com@other.example/a/b", true));
    }
}
