//! Finding the secrets in settings, whether they are INI, TOML, YAML, JSON, XML, flags or a URL.

use std::ops::Range;

use super::recognize::{is_no_secret, is_secret_name, is_token};

/// What may stand between a name and its value. The last two are Maven's and NuGet's.
const SEPARATORS: [&str; 7] = ["=", ": ", ":\"", ">", "\"", "</name>", "value="];
const SCHEMES: [&str; 4] = ["Bearer ", "bearer ", "Basic ", "basic "];

/// Where a secret is.
pub struct Found {
    pub secret: Range<usize>,
    /// With the text around it that shows it to be one.
    pub context: Range<usize>,
    /// What to take out so that the rest still makes sense.
    cut: Range<usize>,
}

/// The secrets in `text`, in order.
pub fn secrets(text: &str) -> Vec<Found> {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    let mut all = Vec::new();
    let mut at = 0;
    while let Some(skipped) = text[at..].find(is_in_name) {
        let start = at + skipped;
        at = end_of(text, start, |letter| !is_in_name(letter));
        let found = if text[at..].starts_with("://") {
            in_url(text, at + 3)
        } else if is_token(&text[start..at]) {
            Some(Found { secret: start..at, context: start..at, cut: start..at })
        } else {
            in_setting(text, start..at)
        };
        if let Some(found) = found {
            at = found.cut.end;
            all.push(found);
        }
    }
    all
}

/// `text` without its secrets.
pub fn redact(text: &str) -> String {
    let mut redacted = String::new();
    let mut copied = 0;
    for Found { cut, .. } in secrets(text) {
        redacted.push_str(&text[copied..cut.start]);
        copied = cut.end;
    }
    redacted + &text[copied..]
}

fn end_of(text: &str, start: usize, ends: impl Fn(char) -> bool) -> usize {
    text[start..].find(ends).map_or(text.len(), |length| start + length)
}

/// The password of the URL whose authority begins at `start`, or a token given as its user.
fn in_url(text: &str, start: usize) -> Option<Found> {
    let end = end_of(text, start, |letter| letter.is_whitespace() || "/\"'<".contains(letter));
    let sign = start + text[start..end].rfind('@')?;
    let login = &text[start..sign];
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let secret = match password {
        "" | "x-oauth-basic" if user.len() >= 20 => start..start + user.len(),
        _ if password.is_empty() || password.starts_with('$') => return None,
        _ => sign - password.len()..sign,
    };
    Some(Found { context: secret.start - 1..sign + 1, secret, cut: start..sign + 1 })
}

/// The value of the setting whose name is at `name`, if that is a secret.
fn in_setting(text: &str, name: Range<usize>) -> Option<Found> {
    if !is_secret_name(&text[name.clone()]) {
        return None;
    }
    let before = &text[..name.start];
    let after = &text[name.end..];
    let is_quoted = before.ends_with(['"', '\'', ':']);
    let rest = if is_quoted { after.strip_prefix(['"', '\'']).unwrap_or(after) } else { after };
    let rest = rest.trim_start_matches([' ', '\t']);
    let separator = SEPARATORS.into_iter().find(|separator| rest.starts_with(separator))?;
    // A quote that ends the separator opens the value.
    let rest = &rest[separator.trim_end_matches('"').len()..];
    let is_xml = separator.ends_with('>');
    let rest = match separator {
        ">" if before.ends_with('<') => rest.trim_start(),
        "</name>" => rest.trim_start().strip_prefix("<value>")?,
        ">" => return None,
        "\"" if !is_quoted => return None,
        _ => rest.trim_start_matches([' ', '\t']),
    };
    let quote = rest.chars().next().filter(|first| "\"'".contains(*first));
    let rest = &rest[usize::from(quote.is_some())..];
    let rest = SCHEMES.iter().find_map(|scheme| rest.strip_prefix(scheme)).unwrap_or(rest);
    let start = text.len() - rest.len();
    let end = end_of(text, start, |letter| match quote {
        _ if letter == '\n' => true,
        Some(quote) => letter == quote,
        None if is_xml => letter == '<',
        // In a query, a connection string or some flags, more settings follow on the line.
        None if before.ends_with(['?', '&', ';']) => {
            letter.is_whitespace() || "&;\"'".contains(letter)
        }
        None if text.contains('\n') => false,
        None => letter.is_whitespace(),
    });
    let value = text[start..end].trim_end();
    let is_table = quote.is_none() && ["{", "[", "{}", "[]"].contains(&value);
    let is_reference = value.starts_with("${") || value.starts_with("~/");
    if is_table || is_reference || is_no_secret(value) {
        return None;
    }
    let secret = start..start + value.len();
    Some(Found { context: name.start..secret.end, cut: secret.clone(), secret })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redacted_file_keeps_all_but_its_secrets() {
        for text in [
            "registry=https://auth.example:8443/\n//auth.example:8443/:_authToken=«s3»\nalways-auth=true\n",
            "//r.example/:_authToken=${NPM_TOKEN}\n_auth = \"«czM=»\"\r\n",
            "\"//r.example/:_authToken\" \"«s3»\"\n",
            "npmScopes:\n  a:\n    npmAuthToken: «s3»\n",
            "<server><id>a</id><username>me</username>\n<password>«p&amp;ss w»</password></server>",
            "<name>Private-Token</name>\n  <value>«s3»</value><password>${env.P}</password>",
            "<add key=\"ClearTextPassword\" value=\"«s3»\" />",
            "[global]\nindex-url = https://«me:p@ss@»mirror.example/simple\n",
            "org.gradle.jvmargs=-Xmx2g\nsigning.password=«two words»\nsystemProp.http.proxyPassword=«é»\n",
            "[url \"https://«x-access-token:s3@»git.example/\"]\n\tinsteadOf = ssh://git@git.example/\n",
            "[http]\n\textraheader = AUTHORIZATION: basic «czM=»\n[credential]\n\thelper = store\n",
            "{\"auths\": {\"a\": {\"auth\":\"«czM=»\"}}, \"credentials\": {\n}}",
            "-Dhttps.proxyPassword=«s3» -Xmx1g",
            "jdbc:postgresql://db/app?password=«s3»&ssl=true",
        ] {
            let kept: String = text.split(['«', '»']).step_by(2).collect();
            assert_eq!(redact(&text.replace(['«', '»'], "")), kept);
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let parts = ["token", "a://", "@", ":", "=", "\"", "<", ">", " ", "\n", "é", "$", "?"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..10).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(redact(&text).len() <= text.len());
        }
    }
}
