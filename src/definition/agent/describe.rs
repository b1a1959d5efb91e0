//! A definition's settings in words, for people.

use super::definition::{Definition, Invocation};
use crate::config::McpTransport;

impl Definition {
    /// Each setting that is in force, as a label and its value. The model and the prompt are not
    /// among them.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        fn optional(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
        let yes = |is_set: bool| optional(is_set.then_some("yes"));
        let mut settings = vec![
            ("tools", self.tool_summary()),
            ("asks before", self.ask_tools.join(", ")),
            ("writes", self.writes()),
            ("permission mode", optional(self.permission_mode)),
            ("started by", self.started_by()),
            ("when to use", self.when_to_use.join("; ")),
            ("when not to use", self.when_not_to_use.join("; ")),
            ("starts in", optional(self.folder.as_ref().map(|folder| folder.display()))),
            ("own worktree", yes(self.worktree)),
            ("background", yes(self.background)),
            ("effort", optional(self.effort.map(|effort| format!("{effort:?}").to_lowercase()))),
            ("max turns", optional(self.max_turns)),
            ("max tokens", optional(self.max_tokens)),
            ("max cost", optional(self.max_cost_usd.map(|dollars| format!("${dollars}")))),
            ("timeout", optional(self.timeout.map(humantime::format_duration))),
            ("check", optional(self.check.as_ref())),
            ("output schema", optional(self.output_schema.as_ref())),
            ("passes if", optional(self.pass_if.as_ref())),
            ("fails if", optional(self.fail_if.as_ref())),
            ("skills", self.skills.join(", ")),
            ("memory", optional(self.memory.as_ref().map(|it| it.file().display().to_string()))),
            ("instructions", optional(self.skips_instructions.then_some("left out"))),
            ("first turn", optional(self.initial_prompt.as_ref())),
            ("color", optional(self.color.as_ref())),
        ];
        for (name, own) in &self.mcp_servers {
            let how = match own.as_ref().map(|server| &server.transport) {
                Some(McpTransport::Stdio { command, args, .. }) => {
                    format!("{command} {}", args.join(" "))
                }
                Some(McpTransport::Http { url, .. }) => url.clone(),
                None => "shared".into(),
            };
            settings.push(("MCP server", format!("{name} ({})", how.trim())));
        }
        for hook in &self.hooks {
            settings.push(("hook", format!("{:?}: {}", hook.event, hook.handler)));
        }
        settings.retain(|(_, value)| !value.is_empty());
        settings
    }

    /// Its tools in a few words, such as `Read, Grep` or `all but Edit, Write`.
    pub fn tool_summary(&self) -> String {
        let denied = &self.disallowed_tools;
        let Some(tools) = &self.tools else {
            return if denied.is_empty() {
                "all".into()
            } else {
                format!("all but {}", denied.join(", "))
            };
        };
        let name_of = |rule: &str| rule.split('(').next().unwrap_or_default().to_owned();
        let kept: Vec<_> =
            tools.iter().filter(|rule| !denied.contains(&name_of(rule))).cloned().collect();
        let refused: Vec<_> = denied
            .iter()
            .filter(|rule| rule.contains('(') || rule.starts_with("mcp__"))
            .cloned()
            .collect();
        match (kept.is_empty(), refused.is_empty()) {
            (true, _) => "none".into(),
            (false, true) => kept.join(", "),
            (false, false) => format!("{}; never {}", kept.join(", "), refused.join(", ")),
        }
    }

    fn writes(&self) -> String {
        match &self.write_paths {
            _ if self.read_only => "nothing: it is read-only".into(),
            Some(paths) if paths.is_empty() => "nothing".into(),
            Some(paths) => {
                let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                format!("only {}", paths.join(", "))
            }
            None if self.worktree => "only its worktree".into(),
            None => "what its tools and your permission mode allow".into(),
        }
    }

    fn started_by(&self) -> String {
        let handle = self.handle();
        match self.invocation {
            _ if !self.is_delegable() => format!("--agent {handle} alone (primary)"),
            Invocation::Strict => format!("@{handle}, or your naming it (strict)"),
            Invocation::Flexible => format!("@{handle}, or a model's choice (flexible)"),
        }
    }
}
