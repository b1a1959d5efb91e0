//! What can be wrong with a rule.

/// Text that is no rule.
#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a permission rule: {mistake}")]
pub struct RuleError {
    pub(super) text: String,
    pub(super) mistake: Mistake,
}

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("end it with `)`")]
    Unclosed,
    #[error("write Tool or Tool(specifier), one rule at a time")]
    NoTool,
    #[error("fill the parentheses, or leave them out")]
    EmptySpecifier,
    #[error("{0} takes no such specifier; mind that a tool's name has capitals")]
    NoSuchSpecifier(String),
    #[error("write WebFetch(domain:example.com)")]
    NoDomain,
    #[error("give a host name alone, with no scheme, port or path")]
    NoHost,
    #[error("its path is longer than {0} bytes")]
    LongPath(usize),
    #[error("the path has too many parts after its first wildcard")]
    DeepPath,
    #[error("a path cannot be negated; list the paths that are meant")]
    NegatedPath,
    #[error("{}", .0.kind())]
    Glob(globset::Error),
}
