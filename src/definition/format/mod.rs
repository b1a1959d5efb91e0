//! How the files are written. Nothing here knows what a `Definition` is.

pub mod agents_md;
pub mod files;
pub mod frontmatter;
pub mod guidance;
pub mod keys;
pub mod markdown;
pub mod problem;
pub mod products;
pub mod text;
pub mod tool_names;
