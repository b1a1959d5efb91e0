//! Which tools a definition gives its agent. A role is not inherited.

use super::Commons;
use crate::definition::{Definition, Memory};
use crate::permission::{self, Call, Rule};

pub struct Role {
    /// `None` gives every tool.
    given: Option<Vec<Rule>>,
    removed: Vec<Rule>,
    refused: Vec<Rule>,
    asked: Vec<Rule>,
}

impl Role {
    pub fn new(definition: &Definition, commons: &Commons) -> Result<Self, String> {
        let parse = |texts: &[String]| {
            texts.iter().map(|text| commons.rule(text)).collect::<Result<Vec<_>, _>>()
        };
        let given = definition
            .tools
            .as_ref()
            .map(|named| parse(&[named.clone(), implied(definition, named)].concat()));
        let (removed, refused) =
            parse(&definition.disallowed_tools)?.into_iter().partition(Rule::is_bare);
        Ok(Self {
            given: given.transpose()?,
            removed,
            refused,
            asked: parse(&definition.ask_tools)?,
        })
    }

    pub fn has(&self, tool: &str) -> bool {
        let names = |rules: &Vec<Rule>| rules.iter().any(|rule| rule.names(tool));
        self.given.as_ref().is_none_or(names) && !names(&self.removed)
    }

    /// Why the role does not cover this call of a tool that it has.
    pub fn objection(&self, call: &Call) -> Option<String> {
        if let Some(rule) = permission::catches(&self.refused, call) {
            return Some(format!("this agent's definition disallows `{rule}`"));
        }
        let own: Vec<Rule> =
            self.given.iter().flatten().filter(|rule| rule.names(call.tool)).cloned().collect();
        if own.is_empty() || own.iter().any(Rule::is_bare) || permission::permits(&own, call) {
            return None;
        }
        let own: Vec<String> = own.iter().map(Rule::to_string).collect();
        Some(format!("this agent may only use {}", own.join(", ")))
    }

    pub fn asks(&self, call: &Call) -> Option<String> {
        permission::catches(&self.asked, call)
            .map(|rule| format!("this agent's definition asks before `{rule}`"))
    }
}

/// The tools that other fields of a definition need.
fn implied(definition: &Definition, named: &[String]) -> Vec<String> {
    let lacks = |start: &String| !named.iter().any(|rule| rule.starts_with(start));
    let mut implied: Vec<String> =
        definition.mcp_servers.iter().map(|(name, _)| format!("mcp__{name}")).collect();
    if matches!(definition.memory, Some(Memory::Folder(_))) {
        implied.extend(["Read", "Write", "Edit"].map(String::from));
    }
    implied.retain(lacks);
    if !lacks(&"Agent".to_owned()) {
        implied.push("AgentSearch".into());
    }
    implied
}
