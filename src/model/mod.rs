//! The [`Model`] trait, for a model of your own. The providers and the embedded model are behind it.

mod catalog;
mod client;
mod contract;
mod endpoint;
mod estimate;
mod facts;
mod key;
#[cfg(feature = "local")]
mod local;
pub(crate) mod plan;
mod program;
mod provider;
mod registry;
mod throttle;
mod wire;

pub(crate) use client::{LONG_PAUSE, ModelClient, Retries};
pub use contract::{Model, ModelError, Progress, Reply, Request, Stop};
pub(crate) use estimate::{BYTES_A_TOKEN, tokens_in};
pub use program::ProgramInfo;
pub(crate) use program::{Host, Seat};
pub use provider::ProviderInfo;
pub(crate) use registry::{Models, Unresolved};
