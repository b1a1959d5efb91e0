//! Custom agents, from their files to what they can do.

mod collections;
mod command;
mod fields;
mod mistakes;

use crate::support::*;

fn file(name: &str, header: &str) -> String {
    format!("---\nname: {name}\ndescription: Does {name} work.\n{header}\n---\nYou are {name}.\n")
}

fn agents(project: &Project, arguments: &[&str]) -> Run {
    project.offline().args(&["agents"]).run(arguments)
}

/// The listed agents that are not built in.
fn listed(project: &Project) -> Vec<Value> {
    let all = agents(project, &["list", "--json"]).success().json();
    all.as_array().unwrap().iter().filter(|agent| agent["source"] != "builtin").cloned().collect()
}
