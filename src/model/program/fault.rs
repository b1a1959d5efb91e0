//! What goes wrong with a program: worth another try or not, and what the user can do about it.

use std::io;
use std::time::{Duration, SystemTime};

use super::setup::{Kind, Program};
use crate::model::ModelError;
use crate::util::text::one_line;

/// Most hold the program's own words.
#[derive(Debug)]
pub enum Fault {
    Missing,
    Unconfined(String),
    Io(io::Error),
    /// It ended or hung before its first message.
    NoStart(String),
    Ended(String),
    Silent,
    /// It does not do something that our promises rest on.
    Unfit(String),
    /// It ran this tool of its own.
    OwnTool(String),
    /// It asks its model again and again, and calls none of our tools.
    Circling,
    SignedOut(String),
    Limit(String, Option<SystemTime>),
    RateLimited(String, Option<Duration>),
    NoCredit(String),
    Overflow(String),
    Passing(String),
    Refused(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

const OVERFLOW: &[&str] = &["too long", "context window", "context length", "contextoverflow"];
const NO_CREDIT: &[&str] = &["credit balance", "insufficient balance", "insufficient_quota"];
const LIMIT: &[&str] = &["usage limit", "usage_limit", "hit your", "quota"];
const RATE_LIMIT: &[&str] = &["rate limit", "rate_limit", "too many requests"];
const SIGNED_OUT: &[&str] =
    &["not logged in", "/login", "authenticat", "unauthorized", "api key", "api-key", "sign in"];
const PASSING: &[&str] =
    &["overloaded", "server error", "unavailable", "connect", "timed out", "timeout", "network"];

impl Fault {
    /// For an error that comes with no code.
    pub fn from_words(said: &str) -> Self {
        let lower = said.to_lowercase();
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let said = said.to_owned();
        if has(OVERFLOW) {
            Self::Overflow(said)
        } else if has(NO_CREDIT) {
            Self::NoCredit(said)
        } else if has(LIMIT) {
            Self::Limit(said, None)
        } else if has(RATE_LIMIT) {
            Self::RateLimited(said, None)
        } else if has(SIGNED_OUT) {
            Self::SignedOut(said)
        } else if has(PASSING) {
            Self::Passing(said)
        } else {
            Self::Refused(said)
        }
    }

    pub fn from_status(status: Option<u64>, said: &str) -> Self {
        match (status, Self::from_words(said)) {
            (Some(401), _) => Self::SignedOut(said.to_owned()),
            (Some(429), Self::Refused(said) | Self::Passing(said)) => Self::RateLimited(said, None),
            (Some(408 | 500..), _) => Self::Passing(said.to_owned()),
            (_, by_words) => by_words,
        }
    }

    pub fn explain(self, program: &Program) -> ModelError {
        let name = &program.name;
        let command = &program.command[0];
        let update = match program.kind {
            Kind::Claude => "It works with Claude Code 2.1.358; run `claude update`",
            Kind::Codex => "It works with Codex 0.177.3; update `codex`",
            Kind::OpenCode => "It works with OpenCode 1.19.5; run `opencode upgrade`",
            Kind::Acp => {
                "Check that `command` starts it as an ACP agent, and that `state` names \
                          the folders that it writes"
            }
        };
        let sign_in = match program.kind {
            Kind::Claude => "Run `claude auth login`".to_owned(),
            Kind::Codex => "Run `codex login`".to_owned(),
            Kind::OpenCode => "Run `opencode auth login`".to_owned(),
            Kind::Acp => format!("Sign in with `{command}` itself"),
        };
        match self {
            Self::Missing => ModelError::Fatal(format!(
                "{name} needs the program `{command}`, which was not found. Install it, or give \
                 its path as `command` under [providers.{name}] in config.toml"
            )),
            Self::Unconfined(why) => ModelError::Fatal(format!(
                "{name} has tools of its own, so it runs only confined, and cannot be: {why}"
            )),
            Self::Io(error) => ModelError::Fatal(format!("cannot start `{command}`: {error}")),
            Self::NoStart(said) => ModelError::Fatal(format!(
                "`{command}` did not answer as expected{}. {update}",
                quoted(&said)
            )),
            Self::Ended(said) => {
                ModelError::Passing(format!("`{command}` ended in mid-turn{}", quoted(&said)))
            }
            Self::Silent => ModelError::Passing(format!(
                "{name} was silent for {} (stall_timeout)",
                humantime::format_duration(program.stall_timeout)
            )),
            Self::Unfit(why) => {
                ModelError::Fatal(format!("{name} cannot be used: {why}. {update}"))
            }
            Self::OwnTool(tool) => ModelError::Fatal(format!(
                "{name} ran a tool of its own without asking{}, so it was stopped. In its \
                 settings, switch its tools off or have them ask",
                quoted(&tool)
            )),
            Self::Circling => ModelError::Fatal(format!(
                "{name} kept calling tools that it does not have, and none of those lent to it"
            )),
            Self::SignedOut(said) => ModelError::KeyRefused(format!(
                "{name} is not signed in{}. {sign_in}",
                quoted(&said)
            )),
            Self::Limit(said, resets_at) => ModelError::LimitReached {
                message: format!("{name} has reached a usage limit{}", quoted(&said)),
                resets_at,
            },
            Self::RateLimited(said, pause) => {
                ModelError::RateLimited(format!("{name} is rate-limited{}", quoted(&said)), pause)
            }
            Self::NoCredit(said) => ModelError::NoCredit(format!(
                "{name} has no credit left{}. Add some, or choose another model",
                quoted(&said)
            )),
            Self::Overflow(said) => ModelError::Overflow(format!(
                "the request does not fit {name}'s context{}",
                quoted(&said)
            )),
            Self::Passing(said) => ModelError::Passing(format!("{name} failed{}", quoted(&said))),
            Self::Refused(said) => ModelError::Fatal(format!("{name} failed{}", quoted(&said))),
        }
    }
}

fn quoted(said: &str) -> String {
    if said.trim().is_empty() { String::new() } else { format!(" ({})", one_line(said, 1500)) }
}
