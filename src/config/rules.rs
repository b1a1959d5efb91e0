//! From the rules as they were written to the rules in force.

use std::path::{Path, PathBuf};

use super::{Config, Places};
use crate::permission::{
    Anchors, Rule, RuleError, Rules, split_rules, tool_meant, valid_tool_name,
};
use crate::types::error::Error;

/// A permission rule as the user wrote it.
#[derive(Clone, Debug)]
pub struct WrittenRule {
    pub text: String,
    /// The file or flag that it is from.
    pub origin: String,
    /// The folder that a path starting with one `/` is relative to.
    pub anchor: PathBuf,
}

impl Config {
    /// A model is refused by a rule; this is for the workflows that the user starts or resumes.
    pub fn check_workflows(&self) -> Result<(), Error> {
        if self.workflows_disabled {
            return Err(Error::usage("your settings switch workflows off (disableWorkflows)"));
        }
        Ok(())
    }

    /// The rules of every source. Dropping a restriction would widen it, so one that cannot be
    /// read is an error. Dropping a permission is safe.
    pub fn rules(&mut self, places: &Places, custom_tools: &[String]) -> Result<Rules, Error> {
        let mut reader = Reader { places, custom_tools, warnings: &mut self.warnings };
        let mut rules = Rules::default();
        for (written, read) in [(&self.deny, &mut rules.deny), (&self.ask, &mut rules.ask)] {
            for rule in written {
                let named = |why| Error::usage(format!("{}: {why}", rule.origin));
                read.extend(reader.restriction(rule).map_err(named)?);
            }
        }
        let sandbox = &self.command_sandbox;
        for path in sandbox.unreadable.iter().chain(&sandbox.unwritable) {
            let rule = places.restriction(&format!("Read(/{})", path.display()), &places.root);
            rule.map_err(|why| Error::usage(format!("a path in `sandbox`: {why}")))?;
        }
        if self.workflows_disabled {
            let rule = places.restriction("Workflow", &places.root);
            rules.deny.extend(rule.map_err(Error::usage)?);
        }
        rules.allow = self.allow.iter().filter_map(|rule| reader.permission(rule)).collect();
        Ok(rules)
    }
}

impl Places {
    /// A deny or ask rule, once for each folder that its path may start from. `Read(.env)` must go
    /// on guarding the root when the work starts in a subfolder.
    pub fn restriction(&self, text: &str, anchor: &Path) -> Result<Vec<Rule>, RuleError> {
        let own = if anchor.starts_with(&self.root) { anchor } else { &self.root };
        let mut starts = vec![&self.cwd, own, &self.root];
        starts.dedup();
        let parse = |cwd| Rule::parse(text, &Anchors { cwd, home: &self.home, settings: anchor });
        starts.into_iter().map(parse).collect()
    }
}

#[derive(Debug, thiserror::Error)]
enum BadRestriction {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error(
        "`{0}` is not a permission rule: it names no tool; write Bash(COMMAND *), Read(PATH) or \
         mcp__SERVER__TOOL"
    )]
    NoTool(String),
}

struct Reader<'a> {
    places: &'a Places,
    custom_tools: &'a [String],
    warnings: &'a mut Vec<String>,
}

impl Reader<'_> {
    fn restriction(&mut self, written: &WrittenRule) -> Result<Vec<Rule>, BadRestriction> {
        let mut rules = Vec::new();
        for text in entries(&written.text) {
            let text = self.corrected(&text)?;
            rules.extend(self.places.restriction(&text, &written.anchor)?);
        }
        Ok(rules)
    }

    /// The rule with the tool that was meant, or why it is about no tool.
    fn corrected(&mut self, text: &str) -> Result<String, BadRestriction> {
        let (name, rest) = text.split_at(text.find('(').unwrap_or(text.len()));
        let name = name.trim();
        let is_custom = |tool: &String| valid_tool_name(tool) == valid_tool_name(name);
        if name == "Task" || name.starts_with("mcp__") || self.custom_tools.iter().any(is_custom) {
            return Ok(text.to_owned());
        }
        if name.contains('*') && !name.contains(['.', '/', ' ', ':']) {
            return Ok(text.to_owned());
        }
        match tool_meant(name) {
            Some(tool) if tool == name => Ok(text.to_owned()),
            Some(tool) => {
                self.warnings.push(format!(
                    "the rule `{text}` names no tool; did you mean {tool}? It is treated as that"
                ));
                Ok(format!("{tool}{rest}"))
            }
            // Settings are shared with products that have other tools.
            None if name.starts_with(char::is_uppercase)
                && !name.contains(['.', '/', ' ', ':']) =>
            {
                Ok(text.to_owned())
            }
            None => Err(BadRestriction::NoTool(text.to_owned())),
        }
    }

    fn permission(&mut self, written: &WrittenRule) -> Option<Rule> {
        let Places { cwd, home, .. } = self.places;
        let anchors = Anchors { cwd, home, settings: &written.anchor };
        let warning = match Rule::parse(&written.text, &anchors) {
            Err(why) => format!("{}: {why}; that rule allows nothing", written.origin),
            Ok(rule) => match (rule.why_it_cannot_allow(), rule.mistyped_tool()) {
                (Some(why), _) => format!("the rule `{rule}` allows nothing: {why}"),
                (None, Some(tool)) if !self.custom_tools.iter().any(|own| rule.names(own)) => {
                    format!("the rule `{rule}` names no tool; did you mean {tool}?")
                }
                (None, _) => return Some(rule),
            },
        };
        self.warnings.push(warning);
        None
    }
}

/// The rules in one entry of a list, which may have been copied from a flag: `Bash(a), Bash(b)`.
fn entries(text: &str) -> Vec<String> {
    let parts = split_rules(text);
    let is_rule = |part: &String| {
        (part.starts_with(char::is_uppercase) || part.starts_with("mcp__"))
            && part.contains('(') == part.ends_with(')')
    };
    if parts.iter().all(is_rule) { parts } else { vec![text.to_owned()] }
}
