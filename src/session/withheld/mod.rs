//! Keeping the content of denied files out of what commands print.
//!
//! Rules and the sandbox guard a file by its path. Git has its content under other names, and any
//! script may run git, so the output itself is searched for that content.

mod lines;
mod versions;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use self::versions::Versions;
use super::Context;
use crate::permission::{Rule, Rules, may_read_unnamed};

const MARK: &str = concat!("[withheld by ", "a deny rule]");

/// For each set of rules, by their text, what has been read since a command first needed it.
#[derive(Default)]
pub struct Withheld(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Versions>>>>);

impl Context {
    /// The deny rules on reading files: the user's, and those of its definition.
    pub fn hiding_rules(&self) -> Rules {
        let rules = self.session.rules.read();
        let all = rules.deny.iter().chain(self.role.refused());
        Rules {
            deny: all.filter(|rule| rule.is_about_reading()).cloned().collect(),
            ..Rules::default()
        }
    }

    /// The output of `script`, less what is from a denied file.
    pub async fn withhold_from_command(&self, script: &str, output: String) -> String {
        let rules = self.hiding_rules();
        if !rules.deny.is_empty() && may_read_unnamed(script, &self.scope()) {
            let new = || Arc::new(Versions::new(rules.clone(), &self.services).into());
            let versions =
                self.services.withheld.0.lock().entry(key(&rules)).or_insert_with(new).clone();
            versions.lock().await.catch_up().await;
        }
        self.withhold(output).await
    }

    /// `text`, less what is from a denied file that a command may have read.
    pub async fn withhold(&self, text: String) -> String {
        let Some(versions) = self.versions() else { return text };
        let versions = versions.lock().await;
        let mut spans = versions.lines.find(&text);
        let found: BTreeSet<&str> = spans.iter().map(|span| &text[span.clone()]).collect();
        let public: HashSet<String> = versions.public_among(found).await;
        spans.retain(|span| !public.contains(&text[span.clone()]));

        let mut shown = String::new();
        let mut done = 0;
        for span in spans {
            if span.start >= done {
                shown.extend([&text[done..span.start], MARK]);
            }
            done = done.max(span.end);
        }
        shown + &text[done..]
    }

    /// Refuses a call that could write the mark in the place of what it stands for.
    pub fn check_for_withheld(&self, tool: &str, input: &Value) -> Result<(), String> {
        let writes = matches!(tool, "Write" | "Edit" | "Bash");
        if writes && input.to_string().contains(MARK) && self.versions().is_some() {
            return Err(format!(
                "{MARK} stands for text that you may not see, and this call could put it in that \
                 text's place. Change only what is around it."
            ));
        }
        Ok(())
    }

    fn versions(&self) -> Option<Arc<tokio::sync::Mutex<Versions>>> {
        let key = key(&self.hiding_rules());
        self.services.withheld.0.lock().get(&key).cloned()
    }
}

fn key(rules: &Rules) -> String {
    rules.deny.iter().map(Rule::to_string).collect()
}
