//! `deputize agents check`: problems as a compiler shows them.

use std::path::PathBuf;

use deputize::Error;
use deputize::project::{Level, Problem, Project};

use super::short_path;
use deputize::console::exit;
use deputize::console::{count, harmless, say};

const LONGEST_QUOTE: usize = 100;

pub fn run(project: &Project, paths: &[PathBuf], json: bool) -> Result<u8, Error> {
    let problems = project.check_agents(paths)?;
    if json {
        say(&format!("{:#}", serde_json::json!(problems)));
    } else {
        print(&problems);
    }
    Ok(status(&problems))
}

fn errors(problems: &[Problem]) -> usize {
    problems.iter().filter(|problem| problem.level == Level::Error).count()
}

pub fn status(problems: &[Problem]) -> u8 {
    if errors(problems) == 0 { exit::COMPLETED } else { exit::FAILED }
}

/// Shows the problems and their count.
pub fn print(problems: &[Problem]) {
    for problem in problems {
        let level = if problem.level == Level::Error { "error" } else { "warning" };
        let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
        let path = short_path(&problem.path);
        let quote = quote(problem).unwrap_or_default();
        say(&harmless(&format!("{path}{line}: {level}: {}{quote}\n", problem.message)));
    }
    let errors = errors(problems);
    say(&match problems.len() {
        0 => "No problems.".into(),
        all => format!("{}, {}.", count(errors, "error"), count(all - errors, "warning")),
    });
}

/// The line that the problem is on.
fn quote(problem: &Problem) -> Option<String> {
    let number = problem.line?;
    let text = std::fs::read_to_string(&problem.path).ok()?;
    let mut line = text.trim_start_matches('\u{feff}').lines().nth(number.checked_sub(1)?)?.chars();
    let mut shown: String = line.by_ref().take(LONGEST_QUOTE).collect();
    shown.extend(line.next().map(|_| '…'));
    Some(format!("\n{number:5} | {shown}"))
}
