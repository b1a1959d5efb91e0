//! A coding agent that delegates to subagents and vouches for their results.
#![allow(dead_code, unused_imports)]
mod config;
mod definition;
mod error;
mod http;
mod mcp;
mod message;
mod mode;
mod model;
mod permission;
mod process;
mod sandbox;
mod secrets;
mod worktree;
