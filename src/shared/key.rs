//! Keys that the user pastes.

/// The provider that a pasted key is from, if its form tells.
pub fn provider_of(key: &str) -> Option<&'static str> {
    let starts = [
        ("sk-ant-", "anthropic"),
        ("sk-or-", "openrouter"),
        ("sk-", "openai"),
        ("AIza", "gemini"),
        ("AQ.", "gemini"),
    ];
    starts.iter().find(|(start, _)| key.trim().starts_with(start)).map(|(_, provider)| *provider)
}
