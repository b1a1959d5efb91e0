//! Telling a secret by its name or its shape.

use std::path::Path;

/// How the words end that name a secret, as in `PGPASSWORD` and `_authToken`.
const SECRET_ENDINGS: &str = "token secret secrets password passwd passphrase apikey accesskey \
    secretkey privatekey credential credentials authorization authident webhook cookie";
const SECRET_WORDS: &str = "auth pass pwd pw pat jwt creds salt";
/// A name that ends in one of these says something about a secret, and holds none.
const ABOUT: &str = "file path dir home sock socket url uri endpoint host port domain name user \
    username type method mode provider providers helper backend command cmd header length size \
    limit ttl timeout expiry expiration region algorithm store";
/// `CACHE_KEY` and `SORT_KEY` open nothing.
const PUBLIC_KEYS: &str =
    "public publishable cache sort partition primary config idempotency integrity";
const TOKEN_STARTS: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- npm_ pypi- hf_ sk- sk_live_ \
    sk_test_ rk_live_ xoxb- xoxp- xapp- AKIA ASIA AIza ya29. hvs. dckr_pat_ eyJ";
const PLACEHOLDERS: &str = "true false yes no on off none null empty password pass secret token key \
    postgres mysql redis root admin user guest test dummy example changeme x-oauth-basic";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The words of a name such as `NPM_TOKEN` or `http.proxyPassword`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    crate::util::text::words(&spaced).collect()
}

/// Whether the last of `words` names a secret.
fn ends_in_secret(words: &[String]) -> bool {
    match words {
        [.., kind, last] if is_in("key keys", last) => !is_in(PUBLIC_KEYS, kind),
        [.., last] => {
            is_in(SECRET_WORDS, last) || SECRET_ENDINGS.split(' ').any(|end| last.ends_with(end))
        }
        [] => false,
    }
}

/// Whether a setting of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    ends_in_secret(&words(name))
}

/// Whether the whole value of an environment variable is a secret.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    if is_no_secret(value) || name == "PWD" {
        return false;
    }
    let words = words(name);
    let is_about = words.last().is_some_and(|last| is_in(ABOUT, last));
    let has_secret_word = (1..=words.len()).any(|count| ends_in_secret(&words[..count]));
    // Whoever has a webhook's address can post to it.
    let is_webhook = name.contains("WEBHOOK") && value.contains("://");
    let is_named = name == "KEY" || is_webhook || (has_secret_word && !is_about);
    is_named || value.contains("PRIVATE KEY") || is_token(value) || looks_random(value)
}

/// A switch, a count or a file's path.
pub fn is_no_secret(value: &str) -> bool {
    let is_count = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_path = value.starts_with(['/', '.']) && Path::new(value).exists();
    is_count || is_path || is_in("true false yes no on off", value)
}

/// Whether `word` has the form of a well-known service's token.
pub fn is_token(word: &str) -> bool {
    let mut runs = word.split(|letter: char| !letter.is_ascii_alphanumeric());
    word.len() >= 20
        && TOKEN_STARTS.split(' ').any(|start| word.starts_with(start))
        && !word.contains(' ')
        && runs.any(|run| run.len() >= 16 && !run.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// Whether capitals, small letters and digits alternate as in random text. A commit's hash has no
/// capitals.
fn looks_random(value: &str) -> bool {
    let class = |byte: u8| match byte {
        b'A'..=b'Z' => Some(0),
        b'a'..=b'z' => Some(1),
        b'0'..=b'9' => Some(2),
        b'+' | b'/' | b'=' | b'_' | b'-' => Some(3),
        _ => None,
    };
    let Some(classes) = value.bytes().map(class).collect::<Option<Vec<u8>>>() else { return false };
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1] && !pair.contains(&3));
    value.len() >= 24
        && !value.starts_with('/')
        && (0..3).all(|class| classes.contains(&class))
        && changes.count() * 5 >= value.len() * 2
}

/// Whether a program, and not a person, seems to have made up `value`.
pub fn is_generated(value: &str) -> bool {
    let is_mixed = |run: &str| {
        run.len() >= 16
            && run.contains(|letter: char| letter.is_ascii_digit())
            && run.contains(|letter: char| letter.is_ascii_alphabetic())
    };
    let mut runs = value.split(|letter: char| !letter.is_ascii_alphanumeric());
    !value.contains([' ', ':']) && (is_token(value) || looks_random(value) || runs.any(is_mixed))
}

/// Whether everybody knows this password.
pub fn is_placeholder(value: &str) -> bool {
    value.len() < 4 || is_in(PLACEHOLDERS, value)
}

/// Whether `value` may well stand in other text, as `lm-studio` or the project's name does.
pub fn is_ordinary(value: &str) -> bool {
    let is_all = |class: fn(&char) -> bool| {
        value.chars().all(|letter| class(&letter) || "-_. ".contains(letter))
    };
    let is_word = [char::is_ascii_lowercase, char::is_ascii_uppercase, char::is_ascii_digit]
        .into_iter()
        .any(is_all);
    let holds_it = |name| std::env::var(name).is_ok_and(|public| public.contains(value));
    value.len() < 8
        || (value.len() < 12 && is_word)
        || ["PATH", "HOME", "PWD"].into_iter().any(holds_it)
}

/// What a variable with a secret inside is for.
#[derive(PartialEq)]
pub enum Purpose {
    /// It names a proxy or a mirror, or holds a build tool's options.
    Fetching,
    /// It is one of git's numbered settings.
    Git,
    Other,
}

impl Purpose {
    pub fn of(name: &str) -> Self {
        const FETCHING: &str = "proxy goproxy gosumdb index registry mirror links dist repourl \
            opts options args goflags";
        if name.starts_with("GIT_CONFIG_") {
            Self::Git
        } else if words(name).iter().any(|word| is_in(FETCHING, word)) {
            Self::Fetching
        } else {
            Self::Other
        }
    }
}
