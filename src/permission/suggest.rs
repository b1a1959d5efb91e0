//! The rules that "always allow" saves.

use std::path::Path;

use super::call::{Action, Call, Verdict};
use super::judge::{Rules, judge_file};
use super::rule::{Access, Anchors, Rule};
use super::shell::{Plan, Step, Touch};

/// Commands whose arguments change from call to call, and say only what to build or test.
#[rustfmt::skip]
const EVERYDAY: &[&str] = &[
    "cargo build", "cargo check", "cargo clippy", "cargo fmt", "cargo test",
    "go build", "go test", "go vet", "npm test", "pnpm test", "yarn test", "pytest",
    "git add", "git commit",
];

/// Narrow rules under which `call` is allowed. Empty if no rule can allow it.
pub fn suggest_rules(call: &Call<'_>) -> Vec<String> {
    let plan = Plan::of(call);
    let candidates = match call.action {
        Action::Read(_) | Action::Edit(_) => {
            vec![plan.files.iter().map(|touch| file_rule(touch, call)).collect()]
        }
        Action::Shell(text) => vec![by_parts(&plan, call), vec![exact_command(text.trim())]],
        Action::Fetch(url) => {
            vec![vec![format!("WebFetch(domain:{})", url.host_str().unwrap_or_default())]]
        }
        Action::Delegate(name) => vec![vec![format!("Agent({name})")]],
        Action::Harmless | Action::Other => vec![vec![call.tool.to_owned()]],
    };
    candidates.into_iter().find(|texts| allows(texts, call)).unwrap_or_default()
}

fn allows(texts: &[String], call: &Call<'_>) -> bool {
    let cwd = &call.scope.cwd;
    let anchors = Anchors { cwd, home: &call.scope.home, settings: cwd };
    let rules = texts.iter().map(|text| Rule::parse(text, &anchors)).collect::<Result<_, _>>();
    rules.is_ok_and(|allow| Rules { allow, ..Rules::default() }.judge(call) == Verdict::Allowed)
}

fn by_parts(plan: &Plan, call: &Call<'_>) -> Vec<String> {
    let steps = plan.steps.iter();
    let steps = steps.filter(|step| Rules::default().judge_unruled(step, call) != Verdict::Routine);
    let files = plan.files.iter().filter(|touch| judge_file(&[], touch, call) != Verdict::Routine);
    let mut rules = Vec::new();
    for rule in steps.map(step_rule).chain(files.map(|touch| file_rule(touch, call))) {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    rules
}

fn step_rule(step: &Step) -> String {
    let source = step.command.source();
    let begins = |start: &&&str| format!("{source} ").starts_with(&format!("{start} "));
    match EVERYDAY.iter().find(begins) {
        Some(start) => format!("Bash({start} *)"),
        None => exact_command(&source),
    }
}

fn exact_command(text: &str) -> String {
    format!("Bash({})", text.replace('*', "\\*"))
}

/// A rule that starts with `//` follows links, so the path as named covers its target too.
fn file_rule(touch: &Touch, call: &Call<'_>) -> String {
    let tool = if touch.access == Access::Read { "Read" } else { "Edit" };
    format!("{tool}(/{})", escape(&call.scope.target(&touch.path).named))
}

fn escape(path: &Path) -> String {
    let mut escaped = String::new();
    for c in path.to_string_lossy().chars() {
        escaped.extend("\\*?[{".contains(c).then_some('\\'));
        escaped.push(c);
    }
    escaped
}
