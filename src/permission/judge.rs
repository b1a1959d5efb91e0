//! What a set of rules says of a call.

use std::path::{Path, PathBuf};

use super::call::{Action, Call, Scope, Verdict};
use super::paths::is_protected;
use super::pattern::Stance;
use super::rule::{Access, Rule};
use super::shell::{Plan, Step, Touch};
use crate::util::path::resolve;

/// Rules from every source. They are tried deny first, then ask, then allow.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
}

impl Rules {
    pub fn judge(&self, call: &Call<'_>) -> Verdict {
        let plan = Plan::of(call);
        if let Some(rule) = matching(&self.deny, call, &plan) {
            return Verdict::Denied(format!("the deny rule `{rule}` matches"));
        }
        if let Some(rule) = matching(&self.ask, call, &plan) {
            return Verdict::AskRule(format!("the ask rule `{rule}` matches"));
        }
        let doubt = doubtful(&self.deny, &plan).or_else(|| doubtful(&self.ask, &plan));
        if let Some((rule, why)) = doubt {
            return Verdict::AskRule(format!("the rule `{rule}` cannot be ruled out: {why}"));
        }
        let edits = plan.touches().filter(|touch| touch.access == Access::Edit);
        let paths = edits.map(|touch| touch.path.clone());
        let protected: Vec<_> = paths.filter(|path| is_protected(path, call.scope)).collect();
        if !protected.is_empty() {
            return Verdict::Protected(protected);
        }
        let usable = self.allow.iter().filter(|rule| rule.why_it_cannot_allow().is_none());
        let allow: Vec<Rule> = usable.cloned().collect();
        if allow.iter().any(|rule| rule.matches(call, Stance::Grant)) {
            return Verdict::Allowed;
        }
        match call.action {
            Action::Harmless | Action::Delegate(_) => Verdict::Routine,
            Action::Read(_) | Action::Edit(_) => {
                strictest(plan.files.iter().map(|touch| judge_file(&allow, touch, call)))
            }
            Action::Shell(_) => self.judge_script(&allow, &plan, call),
            Action::Fetch(url) => {
                Verdict::Open(format!("no rule allows {}", url.host_str().unwrap_or(url.as_str())))
            }
            Action::Other => Verdict::Open(format!("no rule allows {}", call.tool)),
        }
    }

    fn judge_script(&self, allow: &[Rule], plan: &Plan, call: &Call<'_>) -> Verdict {
        if let Some(why) = plan.unreadable.as_ref().or(plan.unknown_file.as_ref()) {
            return Verdict::Open(why.clone());
        }
        let judge_step = |step| {
            if grants_step(allow, step) { Verdict::Allowed } else { self.judge_unruled(step, call) }
        };
        let steps: Vec<Verdict> = plan.steps.iter().map(judge_step).collect();
        // A rule about files is not, by itself, leave to run a shell.
        let for_files = if steps.contains(&Verdict::Allowed) { allow } else { &[] };
        let files = plan.files.iter().map(|touch| judge_file(for_files, touch, call));
        strictest(steps.into_iter().chain(files))
    }

    /// Judges a command that no rule allows by what it is known to do.
    pub(super) fn judge_unruled(&self, step: &Step, call: &Call<'_>) -> Verdict {
        if !step.is_known {
            return Verdict::Open(format!("no rule allows `{}`", step.command.source()));
        }
        strictest(step.touches.iter().map(|touch| {
            let hides_some = |rule: &&Rule| covers_inside(rule, Access::Read, touch, call.scope);
            match self.deny.iter().chain(&self.ask).find(hides_some) {
                Some(rule) => Verdict::Open(format!(
                    "`{}` could read files that `{rule}` covers",
                    step.command.source()
                )),
                None => judge_file(&[], touch, call),
            }
        }))
    }

    /// Whether a `Read` deny rule covers `path`.
    pub fn hides(&self, path: &Path, scope: &Scope) -> bool {
        let patterns = self.deny.iter();
        let mut target = None;
        patterns.filter_map(|rule| rule.paths(Access::Read, Stance::Restrict)).any(|pattern| {
            let target = target.get_or_insert_with(|| scope.target(path));
            pattern.covers(target, scope, Stance::Restrict)
        })
    }

    /// The outermost files and folders that exist and that `Read` deny rules cover, resolved.
    pub fn hidden_paths(&self, scope: &Scope) -> Vec<PathBuf> {
        self.denied_paths(Access::Read, scope)
    }

    /// Globs from `root`, in git's syntax, for at least the files there that `Read` deny rules cover.
    pub fn hidden_globs(&self, root: &Path) -> Vec<String> {
        let patterns =
            self.deny.iter().filter_map(|rule| rule.paths(Access::Read, Stance::Restrict));
        let globs = patterns.filter_map(|pattern| pattern.glob_below(root));
        globs.flat_map(|glob| [format!("{glob}/**"), glob]).collect()
    }

    /// The outermost files and folders that exist and that `Edit` deny rules cover, resolved.
    pub fn frozen_paths(&self, scope: &Scope) -> Vec<PathBuf> {
        self.denied_paths(Access::Edit, scope)
    }

    fn denied_paths(&self, access: Access, scope: &Scope) -> Vec<PathBuf> {
        let patterns = self.deny.iter().filter_map(|rule| rule.paths(access, Stance::Restrict));
        let mut paths: Vec<_> =
            patterns.flat_map(|pattern| pattern.existing(scope, Path::new("/"))).collect();
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        paths
    }

    /// Whether an allow rule names this very host, with no wildcard.
    pub fn allows_host(&self, host: &str) -> bool {
        self.allow.iter().any(|rule| rule.names_host(host))
    }
}

/// Whether `rules`, an agent's tool list, cover every part of the call.
pub fn permits(rules: &[Rule], call: &Call<'_>) -> bool {
    if rules.iter().any(|rule| rule.matches(call, Stance::Grant)) {
        return true;
    }
    let plan = Plan::of(call);
    let covers = |touch: &Touch| grants_file(rules, touch, call);
    match call.action {
        Action::Read(_) | Action::Edit(_) => plan.files.iter().all(covers),
        Action::Shell(_) => {
            plan.unreadable.is_none()
                && plan.unknown_file.is_none()
                && !plan.steps.is_empty()
                && plan.steps.iter().all(|step| grants_step(rules, step))
                && plan.files.iter().filter(|touch| touch.access == Access::Edit).all(covers)
        }
        _ => false,
    }
}

/// Whether a script may print from files that it does not name, or from their history.
pub fn may_read_unnamed(script: &str, scope: &Scope) -> bool {
    let plan = Plan::of_script(script, scope);
    let may_read = |step: &Step| !step.is_known || step.touches.iter().any(|touch| touch.is_deep);
    script.contains("git")
        || plan.unreadable.is_some()
        || plan.unknown_file.is_some()
        || plan.steps.iter().any(may_read)
}

/// Whether the call runs git to change a repository that confinement guards.
pub fn writes_repository(call: &Call<'_>) -> bool {
    matches!(call.action, Action::Shell(script) if script.contains("git"))
        && Plan::of(call).writes_repository
}

/// A rule that matches some part of the call, or that cannot be ruled out.
pub fn catches<'r>(rules: &'r [Rule], call: &Call<'_>) -> Option<&'r Rule> {
    if rules.is_empty() {
        return None;
    }
    let plan = Plan::of(call);
    matching(rules, call, &plan).or_else(|| Some(doubtful(rules, &plan)?.0))
}

fn matching<'r>(rules: &'r [Rule], call: &Call<'_>, plan: &Plan) -> Option<&'r Rule> {
    rules.iter().find(|rule| {
        rule.matches(call, Stance::Restrict)
            || rule.command().is_some_and(|pattern| plan.commands().any(|c| pattern.catches(c)))
            || plan.touches().any(|touch| restricts_file(rule, touch, call.scope))
    })
}

/// A rule about commands that may match what is not known until the command runs, and why.
fn doubtful<'r>(rules: &'r [Rule], plan: &Plan) -> Option<(&'r Rule, String)> {
    rules.iter().find_map(|rule| Some((rule, plan.doubt(rule.command()?)?)))
}

fn restricts_file(rule: &Rule, touch: &Touch, scope: &Scope) -> bool {
    // What may not be read may not be changed either.
    [Access::Read, touch.access].into_iter().any(|access| {
        rule.paths(access, Stance::Restrict).is_some_and(|pattern| {
            pattern.covers(&scope.target(&touch.path), scope, Stance::Restrict)
                || (touch.access == Access::Edit && covers_inside(rule, access, touch, scope))
        })
    })
}

/// Whether `touch` reaches through a whole folder, in which `rule` covers something.
fn covers_inside(rule: &Rule, access: Access, touch: &Touch, scope: &Scope) -> bool {
    if !touch.is_deep {
        return false;
    }
    let pattern = rule.paths(access, Stance::Restrict);
    pattern.is_some_and(|pattern| !pattern.existing(scope, &resolve(&touch.path)).is_empty())
}

fn grants_step(rules: &[Rule], step: &Step) -> bool {
    rules.iter().filter_map(Rule::command).any(|pattern| pattern.grants(&step.command))
}

fn grants_file(rules: &[Rule], touch: &Touch, call: &Call<'_>) -> bool {
    let target = call.scope.target(&touch.path);
    let tools: &[&str] = match (call.action, touch.access) {
        (Action::Shell(_), Access::Read) => &["Read"],
        (Action::Shell(_), Access::Edit) => &["Edit", "Write"],
        (Action::Edit(_), _) if call.tool == "MergeWorktree" => &["Edit"],
        _ => &[],
    };
    rules.iter().any(|rule| match rule.paths(touch.access, Stance::Grant) {
        Some(pattern) => pattern.covers(&target, call.scope, Stance::Grant),
        None => rule.is_bare() && tools.iter().any(|tool| rule.names(tool)),
    })
}

pub(super) fn judge_file(allow: &[Rule], touch: &Touch, call: &Call<'_>) -> Verdict {
    let target = call.scope.target(&touch.path);
    match touch.access {
        Access::Read if call.scope.reads_in(&target) => Verdict::Routine,
        _ if grants_file(allow, touch, call) => Verdict::Allowed,
        Access::Edit if call.scope.works_in(&target) => Verdict::LocalEdit,
        _ => Verdict::Open(format!("{} is outside the working folders", target.real.display())),
    }
}

/// The verdict of the part that needs the most leave; the first, among equals.
fn strictest(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    let rank = |verdict: &Verdict| match verdict {
        Verdict::Routine => 0,
        Verdict::Allowed => 1,
        Verdict::LocalEdit => 2,
        Verdict::Open(_) | Verdict::Protected(_) => 3,
        Verdict::AskRule(_) => 4,
        Verdict::Denied(_) => 5,
    };
    verdicts
        .fold(Verdict::Routine, |worst, next| if rank(&next) > rank(&worst) { next } else { worst })
}
