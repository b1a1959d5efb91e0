//! The rule matcher on a real folder. No command is run here.

mod commands;
mod files;
pub(super) mod properties;
mod tools;

use std::os::unix::fs::symlink;

use serde_json::Value;

use super::*;
use crate::util::path::{resolve, resolve_all};

/// `project/` with a few files and links, beside `home/` and `outside/`.
struct World {
    _folder: tempfile::TempDir,
    scope: Scope,
}

impl World {
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("rules").tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let files = "project/.git/config project/.env project/README.md project/src/a.rs \
            project/src/deep/b.rs project/lib/src/c.rs project/lib/.env project/secrets/key \
            outside/private home/notes";
        for file in files.split(' ').map(|file| top.join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let cwd = top.join("project");
        let links = [
            ("out", "../outside"),
            ("alias", ".env"),
            ("dangling", "../new"),
            ("down", "src/deep"),
        ];
        links.iter().for_each(|(link, target)| symlink(target, cwd.join(link)).unwrap());
        let scope =
            Scope { folders: vec![cwd.clone()], home: top.join("home"), cwd, ..Scope::default() };
        Self { _folder: folder, scope }
    }

    fn parse(&self, text: &str) -> Result<Rule, super::RuleError> {
        let root = &self.scope.folders[0];
        Rule::parse(text, &Anchors { cwd: root, home: &self.scope.home, settings: root })
    }

    fn list(&self, rules: &str) -> Vec<Rule> {
        split_rules(rules).iter().map(|text| self.parse(text).unwrap()).collect()
    }

    fn allow(&self, rules: &str) -> Rules {
        Rules { allow: self.list(rules), ..Rules::default() }
    }

    /// Deny rules beside a `Bash` that allows all else.
    fn deny(&self, rules: &str) -> Rules {
        Rules { deny: self.list(rules), ..self.allow("Bash") }
    }

    /// Calls `check` with a call of `tool`, whose subject is a command, path, URL or agent.
    fn with<T>(&self, tool: &str, subject: &str, check: impl FnOnce(&Call<'_>) -> T) -> T {
        let action = match tool {
            "Bash" => Action::Shell(subject.into()),
            "Read" | "Grep" => Action::Read(self.scope.cwd.join(subject)),
            "Edit" | "Write" => Action::Edit(self.scope.cwd.join(subject)),
            "WebFetch" => Action::Fetch(subject.parse().unwrap()),
            "Agent" => Action::Delegate(subject.into()),
            _ => Action::Other,
        };
        let input = serde_json::from_str(subject).unwrap_or(Value::Null);
        check(&Call { tool, input: &input, action: &action, scope: &self.scope })
    }

    /// Asserts that each subject gets the verdict of this name.
    #[track_caller]
    fn expect(&self, rules: &Rules, wanted: &str, tool: &str, subjects: &[&str]) {
        let verdict = |subject| format!("{:?}", self.with(tool, subject, |call| rules.judge(call)));
        let verdicts = subjects.iter().map(|subject| (subject, verdict(subject)));
        let wrong: Vec<_> = verdicts.filter(|(_, verdict)| !verdict.starts_with(wanted)).collect();
        assert!(wrong.is_empty(), "not {wanted} under {rules:?}: {wrong:#?}");
    }
}
