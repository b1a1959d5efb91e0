//! Other coding agents as the model. `real.rs` runs the real ones, and `faults.rs` small stand-ins.

pub mod faults;
mod peer;
mod real;
