//! The real program on a real Temporal server, with real git. Only the model is scripted.

mod faults;
mod flags;
mod rig;
#[allow(dead_code, unused_imports, reason = "it serves the main package's tests too")]
#[path = "../../../tests/e2e/support/mod.rs"]
mod support;
