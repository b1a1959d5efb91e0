//! Models: the trait, the providers behind it, prices and retries.

mod contract;
#[cfg(feature = "local")]
mod local;

pub use contract::{Model, ModelError, Progress, Reply, Request, Stop};
