//! The permission rules and the hooks in force: showing them, and changing the rules.

use std::fmt;

use super::Conversation;
use crate::config::{Config, Hook, LOCAL_SETTINGS, WrittenRule, save_rules};
use crate::permission::{Rule, Rules};
use crate::types::error::Error;
use crate::types::options::Options;

/// What a permission rule does to the calls that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// They are refused.
    Deny,
    /// The user is asked, in any mode.
    Ask,
    /// They run without a question.
    Allow,
}

/// A permission rule in force.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RuleInfo {
    /// What it does.
    pub effect: Effect,
    /// Such as `Bash(git log *)`.
    pub text: String,
    /// The file or flag that it is from.
    pub origin: String,
    /// It is only in the project's local settings, so it can be removed from here.
    pub is_removable: bool,
}

/// A hook in force.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HookInfo {
    /// Such as `PreToolUse`.
    pub event: String,
    /// What it is for, such as a tool. Empty for all.
    pub matcher: String,
    /// Its command, address or question, less any secret.
    pub action: String,
    /// The file or plugin that it is from.
    pub origin: String,
}

impl Effect {
    /// In the order in which they are tried.
    pub const ALL: [Self; 3] = [Self::Deny, Self::Ask, Self::Allow];

    fn read(self, rules: &mut Rules) -> &mut Vec<Rule> {
        match self {
            Self::Deny => &mut rules.deny,
            Self::Ask => &mut rules.ask,
            Self::Allow => &mut rules.allow,
        }
    }

    fn written(self, config: &mut Config) -> &mut Vec<WrittenRule> {
        match self {
            Self::Deny => &mut config.deny,
            Self::Ask => &mut config.ask,
            Self::Allow => &mut config.allow,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Conversation {
    /// The rules in force, in the order in which they are tried.
    pub fn rules(&self) -> Result<Vec<RuleInfo>, Error> {
        let places = &self.session.services.places;
        let local = places.root.join(LOCAL_SETTINGS).display().to_string();
        // Only to find each rule's file, which an approval may have written since.
        let mut config =
            Config::load(places, &Options { trust: true, ..self.session.options.clone() })?;
        let mut in_force = self.session.rules.read().clone();
        let mut all: Vec<RuleInfo> = Vec::new();
        for effect in Effect::ALL {
            for text in effect.read(&mut in_force).iter().map(Rule::to_string) {
                let sources =
                    effect.written(&mut config).iter().filter(|it| it.text.trim() == text);
                let origins: Vec<&str> = sources.map(|it| it.origin.as_str()).collect();
                let other = origins.iter().find(|origin| **origin != local);
                let origin = other.or(origins.first()).map_or("your settings", |it| it).to_owned();
                if !all.iter().any(|it| it.effect == effect && it.text == text) {
                    all.push(RuleInfo { effect, text, is_removable: origin == local, origin });
                }
            }
        }
        Ok(all)
    }

    /// Puts a rule into force for every agent, and saves it in the project's local settings.
    pub fn add_rule(&self, effect: Effect, text: &str) -> Result<(), Error> {
        let places = &self.session.services.places;
        if effect == Effect::Allow && places.managed.keeps_allow_rules() {
            return Err(Error::usage(
                "only your administrator's rules can allow a call (allowManagedPermissionRulesOnly)",
            ));
        }
        let text = text.trim().to_owned();
        let mut config = Config::default();
        let (origin, anchor) = ("the rule is not added".into(), places.root.clone());
        let written = WrittenRule { text: text.clone(), origin, anchor };
        let tools: Vec<_> =
            self.session.services.custom_tools.iter().map(|it| it.spec().name).collect();
        // Only a restriction is checked for naming a tool.
        let mut strict = Config::default();
        Effect::Deny.written(&mut strict).push(written.clone());
        strict.rules(places, &tools)?;
        effect.written(&mut config).push(written);
        let mut read = config.rules(places, &tools)?;
        if let Some(mistake) = strict.warnings.pop().or(config.warnings.pop()) {
            return Err(Error::usage(mistake.trim_end_matches(" It is treated as that")));
        }
        let read = effect.read(&mut read);
        let mut texts: Vec<_> = read.iter().map(Rule::to_string).collect();
        texts.dedup();
        save_rules(&places.root, &effect.to_string(), &texts, &[])?;
        effect.read(&mut self.session.rules.write()).append(read);
        self.renew_sandboxes();
        Ok(())
    }

    /// Takes a rule out of force, and out of the project's local settings.
    pub fn remove_rule(&self, rule: &RuleInfo) -> Result<(), Error> {
        let RuleInfo { effect, text, origin, is_removable } = rule;
        if !is_removable {
            return Err(Error::usage(format!("`{text}` is from {origin}; remove it there")));
        }
        let root = &self.session.services.places.root;
        save_rules(root, &effect.to_string(), &[], std::slice::from_ref(text))?;
        effect.read(&mut self.session.rules.write()).retain(|it| it.to_string() != *text);
        self.renew_sandboxes();
        Ok(())
    }

    /// The hooks of the settings, of plugins and of the main agent's file.
    pub fn hooks(&self) -> Vec<HookInfo> {
        let services = &self.session.services;
        let config = &services.config;
        let own = self.session.own_hooks();
        let others = config.hooks.iter().chain(&own).filter(|_| !config.hooks_disabled);
        let describe = |hook: &Hook| {
            let plugin = hook.plugin.as_ref().map(|name| format!("the plugin {name}"));
            HookInfo {
                event: format!("{:?}", hook.event),
                matcher: hook.only_if.clone().unwrap_or_else(|| hook.written_matcher.clone()),
                action: services.secrets.mask(&hook.handler.to_string()).into_owned(),
                origin: plugin.or(hook.origin.clone()).unwrap_or("the agent's file".into()),
            }
        };
        config.managed_hooks.iter().chain(others).map(describe).collect()
    }
}
