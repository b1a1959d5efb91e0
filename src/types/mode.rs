//! Permission modes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What happens to a call that no rule covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Mode {
    /// Reads in the project and known read-only commands run; the rest asks.
    #[default]
    Default,
    /// Edits in the project run too, and commands run confined to it.
    AcceptEdits,
    /// Every agent is read-only.
    Plan,
    /// Whatever would ask is refused.
    DontAsk,
    /// Nothing asks. Deny rules, ask rules and confinement still hold.
    BypassPermissions,
}

impl Mode {
    /// Whether this mode lets no more happen unasked than `other` does.
    pub(crate) fn is_within(self, other: Self) -> bool {
        let reach = |mode| match mode {
            Self::Plan => 0,
            Self::DontAsk => 1,
            Self::Default => 2,
            Self::AcceptEdits => 3,
            Self::BypassPermissions => 4,
        };
        reach(self) <= reach(other)
    }
}

impl FromStr for Mode {
    type Err = String;

    /// `auto` reads as `acceptEdits`; whoever takes it from a user warns about that.
    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "default" | "manual" => Ok(Self::Default),
            "acceptEdits" | "auto" => Ok(Self::AcceptEdits),
            "plan" => Ok(Self::Plan),
            "dontAsk" => Ok(Self::DontAsk),
            "bypassPermissions" => Ok(Self::BypassPermissions),
            _ => Err(format!(
                "`{text}` is not a permission mode; \
                 use default, acceptEdits, plan, dontAsk or bypassPermissions"
            )),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Default => "default",
            Self::AcceptEdits => "acceptEdits",
            Self::Plan => "plan",
            Self::DontAsk => "dontAsk",
            Self::BypassPermissions => "bypassPermissions",
        })
    }
}
