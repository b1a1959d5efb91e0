//! The keys of an agent file, under each product's spelling.

use super::products::Format;
use super::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Name,
    Description,
    Prompt,
    Tools,
    DisallowedTools,
    Permission,
    PermissionMode,
    ReadOnly,
    SandboxMode,
    Agents,
    Model,
    Provider,
    Effort,
    McpServers,
    Hooks,
    Skills,
    Memory,
    Background,
    Isolation,
    Color,
    InitialPrompt,
    OmitInstructions,
    Invocation,
    DisableModelInvocation,
    Infer,
    UserInvocable,
    Hidden,
    Disabled,
    Mode,
    Kind,
    Check,
    WritePaths,
    OutputSchema,
    PassIf,
    FailIf,
    MaxTurns,
    MaxTokens,
    MaxCostUsd,
    Timeout,
    TimeoutMins,
}

const SPELLINGS: &[(&str, Key)] = &[
    ("name", Key::Name),
    ("description", Key::Description),
    ("prompt", Key::Prompt),
    ("developer_instructions", Key::Prompt),
    ("tools", Key::Tools),
    ("allowedTools", Key::Tools),
    ("disallowedTools", Key::DisallowedTools),
    ("deniedTools", Key::DisallowedTools),
    ("disabledTools", Key::DisallowedTools),
    ("excludeTools", Key::DisallowedTools),
    ("blockedTools", Key::DisallowedTools),
    ("deny", Key::DisallowedTools),
    ("permission", Key::Permission),
    ("permissions", Key::Permission),
    ("permissionMode", Key::PermissionMode),
    ("readonly", Key::ReadOnly),
    ("sandbox_mode", Key::SandboxMode),
    ("agents", Key::Agents),
    ("model", Key::Model),
    ("model_provider", Key::Provider),
    ("provider", Key::Provider),
    ("effort", Key::Effort),
    ("model_reasoning_effort", Key::Effort),
    ("reasoningEffort", Key::Effort),
    ("mcpServers", Key::McpServers),
    ("hooks", Key::Hooks),
    ("skills", Key::Skills),
    ("memory", Key::Memory),
    ("background", Key::Background),
    ("is_background", Key::Background),
    ("isolation", Key::Isolation),
    ("color", Key::Color),
    ("initialPrompt", Key::InitialPrompt),
    ("omitClaudeMd", Key::OmitInstructions),
    ("invocation", Key::Invocation),
    ("invocationPolicy", Key::Invocation),
    ("disable-model-invocation", Key::DisableModelInvocation),
    ("infer", Key::Infer),
    ("user-invocable", Key::UserInvocable),
    ("hidden", Key::Hidden),
    ("disable", Key::Disabled),
    ("disabled", Key::Disabled),
    ("mode", Key::Mode),
    ("kind", Key::Kind),
    ("check", Key::Check),
    ("writePaths", Key::WritePaths),
    ("outputSchema", Key::OutputSchema),
    ("passIf", Key::PassIf),
    ("failIf", Key::FailIf),
    ("maxTurns", Key::MaxTurns),
    ("steps", Key::MaxTurns),
    ("maxSteps", Key::MaxTurns),
    ("maxTokens", Key::MaxTokens),
    ("maxCostUsd", Key::MaxCostUsd),
    ("timeout", Key::Timeout),
    ("timeout_mins", Key::TimeoutMins),
];

impl Key {
    /// The key written so in a file of this format. Letter case and signs do not matter.
    pub fn find(written: &str, format: Format) -> Option<Self> {
        fn letters(key: &str) -> impl Iterator<Item = char> {
            key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
        }
        let &(spelling, key) =
            SPELLINGS.iter().find(|(spelling, _)| letters(spelling).eq(letters(written)))?;
        let means_that = match key {
            // Elsewhere this is the length of one answer, which as a budget would stop the agent.
            Self::MaxTokens => {
                format == Format::Deputize || (written == spelling && format != Format::OpenCode)
            }
            Self::Agents => format == Format::Copilot,
            Self::MaxTurns if spelling == "steps" => {
                matches!(format, Format::OpenCode | Format::Deputize)
            }
            _ => true,
        };
        means_that.then_some(key)
    }

    /// The key that an unknown one is a slip away from, and its spelling.
    pub fn nearest(written: &str) -> Option<(&'static str, Self)> {
        // These are a slip away from ordinary words.
        let spellings = SPELLINGS.iter().map(|(spelling, _)| *spelling);
        let spelling =
            text::misspelt(written, spellings.filter(|it| !matches!(*it, "steps" | "deny")))?;
        if written == "agent" || Self::find(written, Format::Deputize).is_some() {
            return None;
        }
        SPELLINGS.iter().find(|(other, _)| *other == spelling).copied()
    }

    /// Whether a line that starts with this word is a setting.
    pub fn names_setting(written: &str) -> bool {
        let key = Self::find(written, Format::Deputize);
        key.is_some_and(|key| key != Self::Prompt)
            || Self::nearest(written).is_some_and(|(_, key)| key.is_guard())
    }

    /// Whether a line that starts with this word holds the agent back.
    pub fn names_guard(written: &str) -> bool {
        let key = Self::find(written, Format::Deputize).or_else(|| Some(Self::nearest(written)?.1));
        key.is_some_and(Self::is_guard)
    }

    /// Whether passing over this key would leave the agent able to do more.
    pub fn is_guard(self) -> bool {
        self.is_restriction() || self.is_limit()
    }

    /// Whether it is a guard that can have only one value.
    pub fn is_limit(self) -> bool {
        matches!(
            self,
            Self::Hooks
                | Self::Check
                | Self::OutputSchema
                | Self::PassIf
                | Self::FailIf
                | Self::MaxTurns
                | Self::MaxTokens
                | Self::MaxCostUsd
                | Self::Timeout
                | Self::TimeoutMins
        )
    }

    /// Whether it is a guard whose every value can apply.
    pub fn is_restriction(self) -> bool {
        matches!(
            self,
            Self::Tools
                | Self::DisallowedTools
                | Self::Permission
                | Self::PermissionMode
                | Self::ReadOnly
                | Self::SandboxMode
                | Self::WritePaths
                | Self::Invocation
                | Self::Isolation
                | Self::DisableModelInvocation
        )
    }
}
