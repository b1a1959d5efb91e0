//! The real program on a real Temporal server, with real git. Only the model is scripted.

mod faults;
mod flags;
mod rig;
#[path = "../../../tests/e2e/support/mod.rs"]
mod support;
