//! Which tools a definition gives its agent. A role is not inherited.

use std::path::PathBuf;

use super::Services;
use crate::definition::{Definition, Format, Memory};
use crate::permission::{self, Action, Call, Rule, RuleError};
use crate::util::path::resolve;

#[derive(Clone)]
pub struct Role {
    /// `None` gives every tool.
    given: Option<Vec<Rule>>,
    removed: Vec<Rule>,
    refused: Vec<Rule>,
    asked: Vec<Rule>,
    /// A folder that it can read and write even if it is given no tools for that.
    memory: Option<PathBuf>,
}

impl Role {
    pub fn new(definition: &Definition, services: &Services) -> Result<Self, RuleError> {
        let parse = |texts: &[String]| {
            texts.iter().map(|text| services.rule(text)).collect::<Result<Vec<_>, _>>()
        };
        let given = definition
            .tools
            .as_ref()
            .map(|named| parse(&[named.clone(), implied(definition, named)].concat()));
        let restrictions = |texts: &[String]| {
            let places = &services.places;
            let rules = texts.iter().map(|text| places.restriction(text, &places.root));
            rules.collect::<Result<Vec<_>, _>>().map(|rules| rules.concat())
        };
        let (removed, refused) =
            restrictions(&definition.disallowed_tools)?.into_iter().partition(Rule::is_bare);
        Ok(Self {
            given: given.transpose()?,
            removed,
            refused,
            asked: restrictions(&definition.ask_tools)?,
            memory: match &definition.memory {
                Some(Memory::Folder(folder)) => Some(resolve(folder)),
                _ => None,
            },
        })
    }

    pub fn has(&self, tool: &str) -> bool {
        let names = |rules: &Vec<Rule>| rules.iter().any(|rule| rule.names(tool));
        (self.given.as_ref().is_none_or(names) || self.keeps_memory_with(tool))
            && !names(&self.removed)
    }

    /// Whether its definition takes this tool away by name.
    pub fn removes(&self, tool: &str) -> bool {
        self.removed.iter().any(|rule| rule.names(tool))
    }

    fn keeps_memory_with(&self, tool: &str) -> bool {
        self.memory.is_some() && matches!(tool, "Read" | "Write" | "Edit")
    }

    /// Why the role does not cover this call of a tool that it has.
    pub fn objection(&self, call: &Call) -> Option<String> {
        if let Some(rule) = permission::catches(&self.refused, call) {
            return Some(format!("this agent's definition disallows `{rule}`"));
        }
        let own: Vec<Rule> =
            self.given.as_ref()?.iter().filter(|rule| rule.names(call.tool)).cloned().collect();
        if let Some(memory) = &self.memory
            && self.keeps_memory_with(call.tool)
        {
            match call.action {
                Action::Read(path) | Action::Edit(path) if resolve(path).starts_with(memory) => {
                    return None;
                }
                Action::Edit(_) if own.is_empty() => {
                    return Some(format!(
                        "this agent may write only its memory, in {}",
                        memory.display()
                    ));
                }
                _ => {}
            }
        }
        if own.is_empty() || own.iter().any(Rule::is_bare) || permission::permits(&own, call) {
            return None;
        }
        let own: Vec<String> = own.iter().map(Rule::to_string).collect();
        Some(format!("this agent may only use {}", own.join(", ")))
    }

    /// The rules of its definition that refuse some calls of a tool.
    pub fn refused(&self) -> &[Rule] {
        &self.refused
    }

    pub fn asks(&self, call: &Call) -> Option<String> {
        permission::catches(&self.asked, call)
            .map(|rule| format!("this agent's definition asks before `{rule}`"))
    }
}

/// The tools that other fields of a definition need.
fn implied(definition: &Definition, named: &[String]) -> Vec<String> {
    let names = |tool: &str, more: &str| {
        let mut rests = named.iter().filter_map(|rule| rule.strip_prefix(tool));
        rests.any(|rest| rest.is_empty() || rest.starts_with(more))
    };
    // In other products' files, a tool list decides about the agent's own servers too.
    let gets_its_servers =
        matches!(definition.format, Format::Deputize | Format::Claude | Format::Verdent);
    let servers = definition.mcp_servers.iter().map(|(name, _)| format!("mcp__{name}"));
    let servers = servers.filter(|server| gets_its_servers && !names(server, "__"));
    servers.chain(names("Agent", "(").then(|| "AgentSearch".into())).collect()
}
