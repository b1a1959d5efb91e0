//! What the role, the rules, the mode and the bounds together say of one call.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::permission::{
    Action, Anchors, Call, Rule, Rules, Verdict, catches, guarded_paths, permits, writes_repository,
};
use crate::sandbox;
use crate::session::Context;
use crate::shell::Reach;
use crate::types::mode::Mode;
use crate::util::path::resolve;

/// The terms on which a call may run.
pub struct Permit {
    pub approval: Option<Approval>,
    pub reach: Reach,
    /// It is known to change nothing.
    pub harmless: bool,
}

/// A call's need of the user's consent.
pub struct Approval {
    pub reason: String,
    /// No hook and no saved rule can stand in for the user.
    pub firm: bool,
}

fn soft(reason: impl Into<String>) -> Option<Approval> {
    Some(Approval { reason: reason.into(), firm: false })
}

impl Context {
    /// The terms for a call, or why it is refused outright.
    pub fn rule_on(&self, tool: &str, input: &Value, action: &Action) -> Result<Permit, String> {
        let call = Call { tool, input, action, scope: &self.scope() };
        if let Some(why) = self.role.objection(&call) {
            return Err(why);
        }
        if let Some(rule) = catches(&self.tool_state.lock().withdrawn, &call) {
            return Err(format!("a skill that this agent follows disallows `{rule}`"));
        }
        let verdict = self.judge(&call);
        tracing::debug!(tool, ?verdict, mode = %self.mode(), "the rules are applied");
        let mut permit = Permit {
            approval: self.by_mode(&verdict),
            reach: Reach::Free,
            harmless: matches!(verdict, Verdict::Routine),
        };
        match (&verdict, action) {
            (Verdict::Denied(why), _) => return Err(why.clone()),
            (_, Action::Read(path)) => self.check_read(&resolve(path))?,
            (_, Action::Edit(path)) => {
                let real = resolve(path);
                if let Some(why) = self.bars_writing(&real) {
                    return Err(why);
                }
                if self.owns(&real) || self.bounds.worktree.is_some() {
                    permit.approval = None;
                }
            }
            (_, Action::Shell(_)) => {
                self.check_sign_ins(&call)?;
                self.confine(&mut permit, &verdict, &call)?;
            }
            _ => {}
        }
        let by_rule =
            if let Verdict::AskRule(why) = verdict { Some(why) } else { self.role.asks(&call) };
        if let Some(reason) = by_rule {
            permit.approval.take_if(|approval| !approval.firm);
            permit.approval.get_or_insert(Approval { reason, firm: true });
        }
        Ok(permit)
    }

    fn judge(&self, call: &Call) -> Verdict {
        let granted = self.tool_state.lock().granted.clone();
        let rules = self.session.rules.read();
        if granted.is_empty() || self.services.places.managed.keeps_allow_rules() {
            return rules.judge(call);
        }
        let mut rules = rules.clone();
        rules.allow.extend(granted);
        rules.judge(call)
    }

    fn by_mode(&self, verdict: &Verdict) -> Option<Approval> {
        match (verdict, self.mode()) {
            (_, Mode::BypassPermissions) | (Verdict::LocalEdit, Mode::AcceptEdits) => None,
            (Verdict::LocalEdit, _) => soft("it changes files"),
            (Verdict::Open(why), _) => soft(why),
            (Verdict::Protected(paths), _) => {
                soft(format!("{} is a protected path", paths.last()?.display()))
            }
            _ => None,
        }
    }

    fn check_read(&self, real: &Path) -> Result<(), String> {
        if self.real_secret_paths().iter().any(|secret| real.starts_with(secret)) {
            Err(format!("{} holds credentials or private history", real.display()))
        } else {
            Ok(())
        }
    }

    /// A sign-in is never read, so it cannot be masked: a program's commands must keep off it.
    fn check_sign_ins(&self, call: &Call) -> Result<(), String> {
        if self.model().processes.is_none() {
            return Ok(());
        }
        let home = &self.services.places.home;
        let anchors = Anchors { cwd: home, home, settings: home };
        let rule =
            |path: PathBuf| Rule::parse(&format!("Read(/{})", path.display()), &anchors).ok();
        let deny = sandbox::sign_in_paths(home).into_iter().filter_map(rule).collect();
        match (Rules { deny, ..Rules::default() }).judge(call) {
            Verdict::Denied(_) => Err("it would read a coding agent's sign-in".into()),
            _ => Ok(()),
        }
    }

    /// Puts a shell command in a sandbox where one is called for, which stands in for approval.
    fn confine(&self, permit: &mut Permit, verdict: &Verdict, call: &Call) -> Result<(), String> {
        let settings = &self.services.config.command_sandbox;
        let network = call.input["network"] == true;
        let wants_out = call.input["unconfined"] == true;
        let is_set = settings.is_on && !self.is_excluded(call);
        let is_strict = is_set && settings.is_strict;
        let must = self.is_confined() || is_strict;
        let is_uncovered = !matches!(verdict, Verdict::Allowed | Verdict::Routine);
        let by_mode = self.mode() == Mode::AcceptEdits && is_uncovered;
        if !must && (wants_out || !(by_mode || is_set)) {
            return Ok(());
        }
        if !must && writes_repository(call) {
            // In the sandbox it could only fail.
            let reason = "it changes the git repository, and so would run unconfined";
            permit.approval = permit.approval.take().and(soft(reason));
            return Ok(());
        }
        if let Err(why) = sandbox::level() {
            if is_strict || (is_set && settings.is_required) {
                return Err(format!("the settings demand a sandbox, and there is none: {why}"));
            }
            if must || permit.approval.is_some() {
                let reason = format!("it would run unconfined: {why}");
                permit.approval = Some(Approval { reason, firm: must });
            }
            return Ok(());
        }
        if network && is_set && settings.is_offline {
            return Err(
                "`sandbox.network` limits hosts, so a confined command has no network".into()
            );
        }
        permit.reach = Reach::Confined { network };
        permit.harmless |= self.is_read_only() && !network;
        let stands_in = self.is_confined() || by_mode || !settings.still_asks;
        if network {
            permit.approval = permit.approval.take().and(soft("it asks for the network"));
        } else if stands_in && self.edits_freely() && !self.could_change_protected(verdict) {
            permit.approval = None;
        }
        Ok(())
    }

    /// Whether `sandbox.excludedCommands` covers all of the command.
    fn is_excluded(&self, call: &Call) -> bool {
        let written = self.services.config.command_sandbox.excluded.iter();
        // A program's name alone stands for its every use.
        let whole = |text: &String| if text.contains([' ', '*']) { "" } else { " *" };
        let rule = |text| self.services.rule(&format!("Bash({text}{})", whole(text))).ok();
        let rules: Vec<_> = written.filter_map(rule).collect();
        !rules.is_empty() && permits(&rules, &Call { tool: "Bash", ..*call })
    }

    /// Whether the command names a protected path of the user's that its sandbox does not guard.
    fn could_change_protected(&self, verdict: &Verdict) -> bool {
        let Verdict::Protected(paths) = verdict else { return false };
        let guarded = guarded_paths(&self.scope(), &self.services.places.cwd);
        let writable = self.bounds.write_paths.clone().unwrap_or_else(|| self.scope().folders);
        let is_open = |path: PathBuf| {
            let is_in = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
            is_in(&writable) && !is_in(&guarded)
        };
        let is_users = !self.is_read_only() && self.bounds.worktree.is_none();
        is_users && paths.iter().map(|path| resolve(path)).any(is_open)
    }

    /// Whether all that its sandbox can write could be edited without asking.
    fn edits_freely(&self) -> bool {
        let bounds = &self.bounds;
        let (Some(places), None) = (&bounds.write_paths, &bounds.worktree) else { return true };
        let is_free = |place: &PathBuf| {
            let path = if place.is_dir() { place.join("any") } else { place.clone() };
            self.rule_on("Edit", &Value::Null, &Action::Edit(path))
                .is_ok_and(|permit| permit.approval.is_none())
        };
        self.is_read_only() || self.mode() == Mode::AcceptEdits || places.iter().all(is_free)
    }
}
