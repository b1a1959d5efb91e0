//! When a provider will take requests again, from wherever it says so.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::header;
use crate::util::json::{list, string};

/// How long the provider asks to be left alone.
pub fn pause(headers: &HeaderMap, error: &Value, now: Timestamp) -> Option<Duration> {
    let seconds = |name, scale: f64| {
        let number: f64 = header(headers, name)?.parse().ok()?;
        Duration::try_from_secs_f64(number * scale).ok()
    };
    let date = || {
        let then = jiff::fmt::rfc2822::parse(header(headers, "retry-after")?).ok()?;
        then.timestamp().duration_since(now).try_into().ok()
    };
    let retry_info =
        || list(&error["details"]).iter().find_map(|it| duration(string(&it["retryDelay"])));
    let in_prose = || duration(after(string(&error["message"]), &["try again in ", "retry in "])?);
    seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(date)
        .or_else(retry_info)
        .or_else(in_prose)
}

/// The time at which the provider says that a limit resets, unless it has passed.
pub fn stated(headers: &HeaderMap, error: &Value, now: Timestamp) -> Option<Timestamp> {
    let in_header = |name| epoch(header(headers, name)?.parse().ok()?);
    // OpenRouter repeats its headers in the body.
    let repeated = string(&error["metadata"]["headers"]["X-RateLimit-Reset"]);
    let from_now = |seconds| now.checked_add(Duration::from_secs(seconds)).ok();
    let times = [
        error["resets_at"].as_i64().and_then(epoch),
        error["resets_in_seconds"].as_u64().and_then(from_now),
        date_in_prose(string(&error["message"])),
        in_header("anthropic-ratelimit-unified-reset"),
        in_header("x-ratelimit-reset"),
        repeated.parse().ok().and_then(epoch),
    ];
    times.into_iter().flatten().find(|time| *time > now)
}

/// How often a limit starts afresh.
#[derive(Clone, Copy)]
pub enum Period {
    /// At midnight in California, as Google counts days.
    PacificDay,
    Day,
    Week,
    Month,
}

impl Period {
    /// The period that `text` names.
    pub fn named(text: &str) -> Option<Self> {
        let periods = [("daily", Self::Day), ("weekly", Self::Week), ("monthly", Self::Month)];
        periods.into_iter().find(|(word, _)| text.contains(word)).map(|(_, period)| period)
    }

    pub fn next_start(self, now: Timestamp) -> Option<Timestamp> {
        let zone = match self {
            // A rule, since a container may have no database of zones.
            Self::PacificDay => TimeZone::posix("PST8PDT,M3.2.0,M11.1.0").ok()?,
            _ => TimeZone::UTC,
        };
        let today = zone.to_datetime(now).date();
        let day = match self {
            Self::PacificDay | Self::Day => today.tomorrow(),
            Self::Week => today.nth_weekday(1, jiff::civil::Weekday::Monday),
            Self::Month => today.last_of_month().tomorrow(),
        };
        Some(day.ok()?.to_zoned_datetime(zone).ok()?.timestamp())
    }
}

/// Providers count from 1970 in seconds or in milliseconds.
fn epoch(number: i64) -> Option<Timestamp> {
    if number > 100_000_000_000 {
        Timestamp::from_millisecond(number).ok()
    } else {
        Timestamp::from_second(number).ok()
    }
}

/// What follows the first of `phrases` that `text` holds, in any case.
fn after<'a>(text: &'a str, phrases: &[&str]) -> Option<&'a str> {
    let lower = text.to_ascii_lowercase();
    phrases.iter().find_map(|phrase| Some(&text[lower.find(phrase)? + phrase.len()..]))
}

/// The duration that `text` starts with, such as `7m12.5s` or `20 seconds`.
fn duration(text: &str) -> Option<Duration> {
    let words: Vec<&str> = text.split_whitespace().take(2).collect();
    let parse = |text: &str| {
        let text = text.trim_end_matches(['.', ',']);
        text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    };
    parse(words.first()?).or_else(|| parse(&words.join(" ")))
}

/// As in "You will regain access on 2027-01-01 at 00:00 UTC".
fn date_in_prose(message: &str) -> Option<Timestamp> {
    let rest = after(message, &["access on ", "resets on ", "resets at ", "reset at "])?;
    if let Some((time, _)) = rest.split_once(" UTC") {
        return format!("{}Z", time.replace(" at ", " ")).parse().ok();
    }
    rest.split_whitespace().next()?.trim_end_matches('.').parse().ok()
}
