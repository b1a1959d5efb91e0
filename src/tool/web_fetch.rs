//! The WebFetch tool.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Builtin, Fault, Job, Order, Output};
use crate::permission::Action;
use crate::session::Context;
use crate::util::disk::blocking;
use crate::util::http;
use crate::util::text::head;

const LARGEST_PAGE: usize = 5 << 20;
const MOST_TAGS: usize = 100_000;
const MOST_REDIRECTS: usize = 10;

pub struct WebFetch;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    url: String,
    /// What you seek in a long page
    prompt: Option<String>,
}

fn web_address(parsed: Result<Url, url::ParseError>) -> Result<Url, Fault> {
    let url = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    Ok(url.ok_or("The address must be a whole URL that starts with https:// or http://.")?)
}

impl Builtin for WebFetch {
    type Input = Input;
    const NAME: &str = "WebFetch";
    const DESCRIPTION: &str = "Fetch a web page as Markdown.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Input, _: &Context) -> Result<Action, Fault> {
        Ok(Action::Fetch(web_address(Url::parse(&input.url))?))
    }

    async fn run(&self, input: Input, Job { cx, call, .. }: Job<'_>) -> Result<Output, Fault> {
        let mut url = web_address(Url::parse(&input.url))?;
        for _ in 0..=MOST_REDIRECTS {
            let response = get(cx, &url).await?;
            let Some(location) = redirect_of(&response) else {
                let page = text_of(response).await?;
                return Ok(
                    best_part(&page, &input.prompt.unwrap_or_default(), cx.result_room()).into()
                );
            };
            let next = web_address(url.join(location))?;
            if next.host() != url.host() {
                let permit = cx.rule_on(Self::NAME, &call.input, &Action::Fetch(next.clone()));
                if permit.map_err(Fault::Refused)?.approval.is_some() {
                    return Err(format!("The page has moved to another host: {next}. Fetch that if you still want it.").into());
                }
            }
            url = next;
        }
        Err("The page redirects without end.".into())
    }
}

fn redirect_of(response: &reqwest::Response) -> Option<&str> {
    if !response.status().is_redirection() {
        return None;
    }
    response.headers().get("location")?.to_str().ok()
}

async fn get(cx: &Context, url: &Url) -> Result<reqwest::Response, Fault> {
    let host = url.host_str().unwrap_or_default();
    let looked_up = url.clone();
    let addresses: Vec<SocketAddr> = blocking(move || looked_up.socket_addrs(|| None))
        .await
        .map_err(|error| format!("Cannot find {host}: {error}."))?;
    if addresses.iter().any(|address| is_private(address.ip()))
        && !cx.session.rules.read().allows_host(host)
    {
        return Err(Fault::Refused(format!(
            "{host} is a private address; the user can allow it with the rule WebFetch(domain:{host})"
        )));
    }
    // Connecting to the very addresses that were checked leaves no room for a second DNS answer.
    let client = http::client_for(url.as_str()).resolve_to_addrs(host, &addresses);
    let client =
        client.redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(60)).build();
    let failed =
        |error: reqwest::Error| format!("Cannot fetch {url}: {}.", http::root_cause(&error));
    let request = client
        .map_err(failed)?
        .get(url.clone())
        .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.5");
    Ok(request.send().await.map_err(failed)?)
}

async fn text_of(mut response: reqwest::Response) -> Result<String, Fault> {
    if !response.status().is_success() {
        return Err(format!("{} answered {}.", response.url(), response.status()).into());
    }
    let kind = response
        .headers()
        .get("content-type")
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or("text/plain")
        .to_lowercase();
    if !["text/", "json", "xml", "javascript", "yaml", "toml"]
        .iter()
        .any(|textual| kind.contains(textual))
    {
        return Err(format!("The page is {kind}, not text.").into());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| format!("The download broke off: {}.", http::root_cause(&error)))?
    {
        body.extend(chunk);
        if body.len() > LARGEST_PAGE {
            return Err("The page is over 5 MB.".into());
        }
    }
    let text = String::from_utf8_lossy(&body).into_owned();
    if !kind.contains("html") {
        return Ok(text);
    }
    blocking(move || markdown(&text))
        .await
        .map_err(|error| format!("The page cannot be read: {error}.").into())
}

/// The converter recurses once for each level of nesting, so it gets a bounded number of tags and
/// a stack that holds them all. Only the part of the stack that is used takes memory.
fn markdown(html: &str) -> std::io::Result<String> {
    let end = html.match_indices('<').nth(MOST_TAGS).map(|(at, _)| at);
    let convert = || {
        let converter =
            htmd::HtmlToMarkdown::builder().skip_tags(vec!["script", "style", "noscript", "svg"]);
        converter.build().convert(&html[..end.unwrap_or(html.len())])
    };
    let text = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(MOST_TAGS * (8 << 10))
            .spawn_scoped(scope, convert)?;
        thread.join().unwrap_or_else(|_| Err(std::io::Error::other("it is malformed")))
    })?;
    Ok(if end.is_some() { text + "\n[The rest of the page is left out.]" } else { text })
}

/// The stretch of `room` bytes that mentions the words of `sought` most.
fn best_part(page: &str, sought: &str, room: usize) -> String {
    if page.len() <= room {
        return page.to_owned();
    }
    let sought = sought.to_lowercase();
    let words: Vec<&str> =
        sought.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3).collect();
    let part = |start: usize| head(&page[page.ceil_char_boundary(start)..], room);
    let mentions = |start: &usize| {
        let part = part(*start).to_lowercase();
        // The root keeps one common word from outweighing several rare ones.
        words.iter().map(|word| (part.matches(word).count() * 100).isqrt()).sum::<usize>()
    };
    let start = (0..page.len()).step_by(room.div_ceil(2)).rev().max_by_key(mentions).unwrap_or(0);
    format!(
        "{}\n[From byte {start} of {}. Another `prompt` picks another part.]",
        part(start),
        page.len()
    )
}

/// Whether an address is one of this machine, its network or its cloud's, and not of the web.
fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let [first, second, ..] = v4.octets();
            let is_shared = first == 100 && (64..128).contains(&second);
            v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || is_shared
                || first == 0
                || first >= 224
        }
        IpAddr::V6(v6) => match v6.segments() {
            // These carry an IPv4 address: NAT64, 6to4 and the old compatible form.
            [0x64, 0xff9b, .., high, low]
            | [0x2002, high, low, ..]
            | [0, 0, 0, 0, 0, 0, high, low] => {
                is_private(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => first & 0xe000 != 0x2000,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_the_public_web_pass() {
        let private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 0.0.0.0 \
            :: ::1 fe80::1 fd00:ec2::254 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for address in private.split_whitespace() {
            assert!(is_private(address.parse().unwrap()), "{address}");
        }
        for address in ["93.184.216.34", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"] {
            assert!(!is_private(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_long_page_is_cut_around_what_is_sought() {
        let page = format!("{0}the timeout option{0}", "filler ".repeat(200));
        assert!(best_part(&page, "Which timeout?", 100).contains("the timeout option"));
        assert!(best_part(&page, "", 100).contains("[From byte 0 "));
    }
}
