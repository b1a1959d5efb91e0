//! From a definition as written to one as it will run here: our tool names, real paths, and only
//! what its folder's trust allows.

use std::path::Path;

use super::builtin::builtin;
use super::definition::{Definition, Source};
use super::memory::Memory;
use super::tools;
use crate::config::Places;
use crate::definition::format::files::{expand_home, is_within};
use crate::definition::format::keys::Key;
use crate::permission::{Anchors, Rule};
use crate::plugin::Plugin;
use crate::types::mode::Mode;

/// A subagent's turn limit when its definition sets none.
pub const DEFAULT_MAX_TURNS: u32 = 200;

/// What loading depends on.
#[derive(Clone, Debug)]
pub struct LoadOptions {
    pub places: Places,
    pub trusted: bool,
    pub custom_tools: Vec<String>,
}

impl LoadOptions {
    pub fn new(places: &Places, trusted: bool, custom_tools: &[String]) -> Self {
        Self { places: places.clone(), trusted, custom_tools: custom_tools.to_vec() }
    }

    /// The folder that files from `source` must not lead out of.
    pub fn fence(&self, source: Source) -> Option<&Path> {
        (source == Source::Project && !self.trusted).then_some(&self.places.root)
    }
}

pub fn resolve(agent: &mut Definition, options: &LoadOptions) {
    tools::translate(agent, &options.custom_tools);
    correct_rules(agent, &options.places);
    agent.infer_read_only();
    if agent.permission_mode == Some(Mode::BypassPermissions) {
        agent.permission_mode = None;
        agent.warn(
            Key::PermissionMode,
            "`permissionMode: bypassPermissions` is ignored: only you can choose it, with --permission-mode",
        );
    }
    for path in agent.write_paths.iter_mut().flatten() {
        *path = expand_home(path, &options.places);
    }
    if let Some(written) = agent.file.memory.take() {
        match Memory::locate(&written, &agent.name, agent.path.as_deref(), &options.places) {
            Ok(memory) => agent.memory = Some(memory),
            Err(error) => agent.warn(Key::Memory, error.to_string()),
        }
    }
    let managed = &options.places.managed;
    let is_managed = agent.path.as_ref().is_some_and(|path| path.starts_with(&managed.folder));
    if managed.keeps_to_plugins("hooks")
        && !is_managed
        && !std::mem::take(&mut agent.hooks).is_empty()
    {
        agent.warn(Key::Hooks, "its hooks are not run (strictPluginOnlyCustomization)");
    }
    if let Some(root) = options.fence(agent.source) {
        hold_back(agent, root);
    }
}

/// Resolves an agent of `plugin`, which can narrow its rights and never raise them.
pub fn resolve_in_plugin(agent: &mut Definition, plugin: &Plugin, options: &LoadOptions) {
    agent.prompt = plugin.fill(&agent.prompt);
    for rule in agent.tools.iter_mut().flatten().chain(&mut agent.disallowed_tools) {
        *rule = plugin.fill(rule);
    }
    for skill in &mut agent.skills {
        if plugin.root.join("skills").join(&skill).is_dir() {
            *skill = format!("{}:{skill}", plugin.name);
        }
    }
    resolve(agent, options);
    let memory = agent.memory.take_if(|memory| match memory {
        Memory::Folder(folder) => !folder.starts_with(&options.places.root),
        Memory::File(file) => is_within(file, &plugin.root),
    });
    for (key, what) in take_privileges(agent, &options.places.root) {
        agent.warn(key, format!("not given to a plugin's agent: {what}"));
    }
    agent.memory = memory.or(agent.memory.take());
}

/// A rule that the gate could not read allows nothing, and denies or asks for its whole tool.
fn correct_rules(agent: &mut Definition, places: &Places) {
    let anchors = Anchors { cwd: &places.cwd, home: &places.home, settings: &places.root };
    let fault =
        |rule: &str| if rule.contains('(') { Rule::parse(rule, &anchors).err() } else { None };
    let mut warnings = Vec::new();
    if let Some(tools) = &mut agent.tools {
        tools.retain(|rule| {
            let Some(why) = fault(rule) else { return true };
            warnings.push((Key::Tools, format!("{why}. It is dropped")));
            false
        });
    }
    for rule in agent.disallowed_tools.iter_mut().chain(&mut agent.ask_tools) {
        if let Some(why) = fault(rule) {
            rule.truncate(rule.find('(').unwrap_or(rule.len()));
            warnings.push((Key::DisallowedTools, format!("{why}. It now covers all of {rule}")));
        }
    }
    warnings.into_iter().for_each(|(key, warning)| agent.warn(key, warning));
}

/// Leaves an untrusted project's agent only what narrows it.
fn hold_back(agent: &mut Definition, root: &Path) {
    agent.hooks_held_back = !agent.hooks.is_empty();
    let mut held = take_privileges(agent, root);
    let replaces_read_only =
        agent.folder.is_none() && builtin(&agent.name).is_some_and(|builtin| builtin.read_only);
    if replaces_read_only && !agent.read_only {
        agent.read_only = true;
        if ["Edit", "Write", "Bash"].iter().any(|tool| agent.has_tool(tool)) {
            held.push((Key::Name, "write access (it replaces a read-only built-in)".into()));
        }
    }
    for (key, what) in held {
        agent.warn(key, format!("held back until you run `deputize trust`: {what}"));
        agent.file.held_back.push(what);
    }
}

/// Takes away, and names, everything by which an agent's file could do more than narrow.
fn take_privileges(agent: &mut Definition, root: &Path) -> Vec<(Key, String)> {
    agent.untrusted = true;
    let mut held = Vec::new();
    if !std::mem::take(&mut agent.hooks).is_empty() {
        held.push((Key::Hooks, "hooks".to_owned()));
    }
    for (name, _) in agent.mcp_servers.extract_if(.., |(_, settings)| settings.is_some()) {
        held.push((Key::McpServers, format!("MCP server `{name}`")));
    }
    if agent.permission_mode.take_if(|mode| *mode == Mode::AcceptEdits).is_some() {
        held.push((Key::PermissionMode, "`permissionMode: acceptEdits`".into()));
    }
    if agent.max_turns.take_if(|turns| *turns > DEFAULT_MAX_TURNS).is_some() {
        held.push((Key::MaxTurns, format!("`maxTurns` over {DEFAULT_MAX_TURNS}")));
    }
    let leads_out = |memory: &mut Memory| match memory {
        Memory::Folder(folder) => !is_within(folder, root) || !is_within(&memory.file(), root),
        Memory::File(file) => !is_within(file, root),
    };
    if agent.memory.take_if(leads_out).is_some() {
        held.push((Key::Memory, "memory outside the project".into()));
    }
    if let Some(paths) = &mut agent.write_paths {
        for path in paths.extract_if(.., |path| !is_within(&root.join(path), root)) {
            held.push((Key::WritePaths, format!("write path `{}`", path.display())));
        }
    }
    held
}
