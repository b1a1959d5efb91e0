//! What the program's front ends share.

pub mod browser;
pub mod key;
pub mod launch;
pub mod models;
pub mod new_agent;
pub mod plugin_command;
pub mod plugins;
pub mod workflows;
