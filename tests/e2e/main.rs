//! Tests of the real program, with real git, processes and storage. Only the model is scripted.

mod acp;
mod agents;
mod chat;
mod checks;
mod confinement;
mod delegation;
mod doctor;
mod gate;
mod hooks;
mod layers;
mod log;
mod manual;
mod map;
mod mcp_client;
mod mcp_server;
mod permissions;
mod print;
mod providers;
mod real_model;
mod resume;
mod runs;
mod shell;
mod supervision;
mod support;
mod tools;
mod worktrees;
