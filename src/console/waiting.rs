//! Waits and pauses in words.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::tree::{Wait, WaitNews};
use crate::util::text::one_line;

const LONGEST_REASON: usize = 300;

/// A time in RFC 3339 form. It is rounded up to a second, so that it is never too early.
pub fn timestamp(time: SystemTime) -> String {
    rounded_up(time).to_string()
}

/// A time to come, as the user's clock will show it. One that is not today has its date.
pub fn clock_time(time: SystemTime) -> String {
    let local = |time: Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system());
    let then = local(rounded_up(time));
    let is_today = then.date() == local(Timestamp::now()).date();
    then.strftime(if is_today { "%T" } else { "%F %T" }).to_string()
}

fn rounded_up(time: SystemTime) -> Timestamp {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
    let seconds = since_1970.as_secs().saturating_add(u64::from(since_1970.subsec_nanos() > 0));
    Timestamp::from_second(seconds.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX)
}

pub(super) fn awaiting(provider: &str, reason: &str, until: Option<SystemTime>) -> String {
    let reason = one_line(reason, LONGEST_REASON);
    match until {
        Some(until) => format!("waiting for {provider} until {}: {reason}", clock_time(until)),
        None => format!("waiting for {provider} to answer again: {reason}"),
    }
}

/// Why the tree waits and until when, or that it no longer does.
pub fn wait_news(news: &WaitNews) -> String {
    match news {
        WaitNews::Began(Wait { provider, reason, until }) => awaiting(provider, reason, *until),
        WaitNews::Over(provider) => format!("{provider} answers again"),
    }
}

/// Why a run is paused, and when to take the `step` that goes on with it.
pub fn paused(reason: &str, resume_at: Option<SystemTime>, step: &str) -> String {
    let when = resume_at.map_or(String::new(), |time| format!(" from {}", clock_time(time)));
    format!("Paused: {}.\nTo resume{when}: {step}", reason.trim_end_matches('.'))
}
