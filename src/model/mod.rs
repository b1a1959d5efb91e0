//! Models: the trait, the providers behind it, prices and retries.

mod contract;
mod facts;
mod handle;
#[cfg(feature = "local")]
mod local;
mod provider;
mod registry;
mod throttle;
mod wire;

pub use contract::{Model, ModelError, Progress, Reply, Request, Stop};
pub use handle::Handle;
pub use provider::ProviderInfo;
pub use registry::{Models, Unresolved};
