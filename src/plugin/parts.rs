//! The parts of a plugin that run outside the sandbox: hooks and MCP servers.

use std::path::PathBuf;

use serde_json::Value;

use super::manifest::{FILE, Manifest};
use super::{Plugin, fill, read_object};
use crate::config::{Handler, Hook, McpServer, parse_hooks};
use crate::util::json::one_or_many;

const OPTION: &str = "${user_config.";

impl Manifest {
    /// The objects of a key that takes files and objects, after the one in its `usual` file.
    fn objects(
        &self,
        key: &str,
        usual: Option<&str>,
        plugin: &mut Plugin,
    ) -> Vec<(PathBuf, Value)> {
        let usual = usual.and_then(|usual| self.root.join(usual).canonicalize().ok());
        let mut files = Vec::from_iter(usual);
        let mut inline = Vec::new();
        for written in self.values(key).flat_map(one_or_many) {
            if written.is_object() {
                inline.push((self.root.join(FILE), written.clone()));
            } else if let Some(file) = self.locate(key, written, plugin)
                && !files.contains(&file)
            {
                files.push(file);
            }
        }
        let mut objects = Vec::new();
        for file in files {
            let shown = file.strip_prefix(&self.root).unwrap_or(&file).display();
            match read_object(&file) {
                _ if file.is_dir() => plugin.remark(&file, format!("{shown} is not a file"), true),
                Ok(Value::Null) => {}
                Ok(object) => objects.push((file, object)),
                Err(error) => plugin.remark(&file, format!("{shown}: {}", error.why), true),
            }
        }
        objects.append(&mut inline);
        objects
    }

    pub(super) fn read_hooks(&self, has_usual: bool, plugin: &mut Plugin) {
        for (file, mut object) in
            self.objects("hooks", has_usual.then_some("hooks/hooks.json"), plugin)
        {
            if let Some(object) = object.as_object_mut() {
                object.retain(|key, _| key != "description" && key != "$schema");
            }
            let mut warnings = Vec::new();
            match parse_hooks(object.get("hooks").unwrap_or(&object), &mut warnings) {
                Ok(hooks) => plugin.hooks.extend(hooks),
                Err(why) => plugin.remark(&file, format!("its hooks are not run: {why}"), true),
            }
            warnings.into_iter().for_each(|warning| plugin.remark(&file, warning, false));
            // A value could be run as shell code.
            let has_option = |hook: &mut Hook| matches!(&hook.handler, Handler::Script { text, .. } if text.contains(OPTION));
            for hook in plugin.hooks.extract_if(.., has_option).collect::<Vec<_>>() {
                let why =
                    "an option cannot be in shell text; use `args` or $CLAUDE_PLUGIN_OPTION_KEY";
                plugin.remark(&file, format!("a `{:?}` hook is not run: {why}", hook.event), true);
            }
        }
    }

    pub(super) fn read_servers(&self, has_usual: bool, plugin: &mut Plugin) {
        for (file, object) in self.objects("mcpServers", has_usual.then_some(".mcp.json"), plugin) {
            let entries = object.get("mcpServers").unwrap_or(&object).as_object();
            for (name, entry) in
                entries.into_iter().flatten().filter(|(name, _)| *name != "$schema")
            {
                match check_server(entry) {
                    Ok(()) => _ = plugin.servers.insert(name.clone(), entry.clone()),
                    Err(why) => {
                        let message = format!("MCP server `{name}` is not used: {why}");
                        plugin.remark(&file, message, true);
                    }
                }
            }
        }
    }
}

impl Plugin {
    /// Fills `values` into its hooks and servers. Those that need an option with no value go.
    pub(super) fn fill_programs(&mut self, values: &[(String, String)]) {
        let lacks_value = |written: &str| fill(written, values).contains(OPTION);
        let mut hooks = std::mem::take(&mut self.hooks);
        hooks.retain(|hook| !lacks_value(&format!("{:?}", hook.handler)));
        hooks.iter_mut().for_each(|hook| self.adopt(hook, values));
        self.hooks = hooks;

        self.servers.retain(|_, entry| !lacks_value(&entry.to_string()));
        for entry in self.servers.values_mut() {
            fill_json(entry, values);
            if entry.get("command").is_some() {
                let folders =
                    self.environment.iter().filter(|(name, _)| !name.contains("_OPTION_"));
                for (name, value) in folders {
                    entry["env"][name] = value.as_str().into();
                }
            }
        }
    }

    /// Makes a hook of one of its skills its own.
    pub fn adopt_from_skill(&self, hook: &mut Hook) {
        self.adopt(hook, &self.variables);
    }

    fn adopt(&self, hook: &mut Hook, values: &[(String, String)]) {
        hook.plugin = Some(self.name.clone());
        hook.variables.extend_from_slice(&self.environment);
        let replace = |text: &mut String| *text = fill(text, values);
        match &mut hook.handler {
            Handler::Script { text, .. } => {
                // The shell fills in a path that would need quoting, from its environment.
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+@".contains(c);
                let mut folders = self.variables.clone();
                folders.retain(|(name, path)| {
                    name.starts_with("CLAUDE_PLUGIN_") && path.chars().all(is_plain)
                });
                *text = fill(text, &folders);
            }
            Handler::Program(words) => words.iter_mut().for_each(replace),
            Handler::Http { url, headers, .. } => {
                headers.values_mut().chain([url]).for_each(replace)
            }
            Handler::Judge { prompt, .. } => *prompt = self.fill(prompt),
        }
    }

    /// Each thing that it runs outside the sandbox, in a line.
    pub fn programs(&self) -> Vec<String> {
        let hooks =
            self.hooks.iter().map(|hook| format!("{:?} hook: {}", hook.event, hook.handler));
        let servers = self.servers.iter().map(|(name, entry)| {
            let mut words = Vec::new();
            let variables = entry["env"].as_object().into_iter().flatten();
            words.extend(variables.map(|(name, value)| format!("{name}={value}")));
            let command =
                [&entry["command"], &entry["url"]].into_iter().chain(one_or_many(&entry["args"]));
            words.extend(command.filter_map(Value::as_str).map(str::to_owned));
            words.extend(
                entry["headersHelper"].as_str().map(|it| format!("with headers from {it}")),
            );
            format!("MCP server {name}: {}", words.join(" "))
        });
        let files = self.bin.iter().flat_map(|bin| bin.read_dir()).flatten().flatten();
        let programs = files.map(|file| format!("program on PATH: {}", file.file_name().display()));
        hooks.chain(servers).chain(programs).collect()
    }
}

fn check_server(entry: &Value) -> Result<(), String> {
    if entry["headersHelper"].as_str().is_some_and(|it| it.contains(OPTION)) {
        return Err("an option cannot be in the shell text of `headersHelper`".into());
    }
    McpServer::parse(entry).map(drop).map_err(|why| why.to_string())
}

fn fill_json(value: &mut Value, values: &[(String, String)]) {
    match value {
        Value::String(text) => *text = fill(text, values),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_json(item, values)),
        Value::Object(map) => map.values_mut().for_each(|item| fill_json(item, values)),
        _ => {}
    }
}
