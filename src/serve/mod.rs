//! Front ends for other programs, on stdio.

pub mod acp;
pub mod mcp;
