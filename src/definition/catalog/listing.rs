//! The list of agents that a parent chooses from, and the search for those that do not fit in it.

use std::collections::HashSet;
use std::path::Path;

use crate::definition::agent::builtin::builtin;
use crate::definition::agent::definition::{Definition, Invocation, Source};
use crate::definition::format::{guidance, text};

/// The bytes that all agents but the built-ins may add to a request.
const BUDGET: usize = 6400;
/// The lengths to try for each part of an entry, until all entries fit.
const LENGTHS: [usize; 6] = [1024, 512, 300, 180, 110, 70];
const MAX_MATCHES: usize = 10;

/// The agents as a parent sees them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Listing {
    /// One `- name: description` entry for each agent.
    pub text: String,
    /// Whether there is nothing more to find by searching.
    pub complete: bool,
}

pub fn list(agents: Vec<&Definition>, root: &Path) -> Listing {
    let (builtins, mut others): (Vec<_>, Vec<_>) =
        agents.into_iter().partition(|agent| agent.source == Source::Builtin);
    // A strict agent is offered because the user named it, so it must not be the one left out.
    others.sort_by_cached_key(|agent| {
        (agent.invocation != Invocation::Strict, builtin(&agent.name).is_none())
    });
    let mut fitting = Vec::new();
    for length in LENGTHS {
        let mut spent = 0;
        let entries = others.iter().map(|agent| entry(agent, length, root));
        let fits = |entry: &String| {
            spent += serde_json::to_string(entry).map_or(entry.len(), |escaped| escaped.len());
            spent <= BUDGET
        };
        fitting = entries.take_while(fits).collect();
        if fitting.len() == others.len() {
            break;
        }
    }
    for agent in &others[fitting.len()..] {
        tracing::debug!(agent = agent.name, "left out of the listing: its {BUDGET} bytes are full");
    }
    let left_out = others.len() - fitting.len();
    let mut lines: Vec<_> = builtins.iter().map(|agent| entry(agent, LENGTHS[0], root)).collect();
    lines.append(&mut fitting);
    if left_out > 0 {
        lines.push(format!("({left_out} more are not listed; AgentSearch finds them.)"));
    }
    Listing { text: lines.join("\n"), complete: left_out == 0 }
}

fn entry(agent: &Definition, length: usize, root: &Path) -> String {
    let description = match agent.description.as_str() {
        "" => &guidance::first_paragraph(&agent.prompt),
        description => description,
    };
    let mut entry = format!("- {}: {}", agent.name, text::shorten(description, length));
    if let Some(folder) = folder_of(agent, root) {
        entry += &format!(" (Prefer it for work in {folder}/.)");
    }
    for (label, cases) in
        [("When to use", &agent.when_to_use), ("When NOT to use", &agent.when_not_to_use)]
    {
        if !cases.is_empty() {
            entry += &format!("\n  {label}: {}", text::shorten(&cases.join("; "), length));
        }
    }
    entry
}

/// The folder that a subfolder's agent belongs to, from the project root.
pub fn folder_of(agent: &Definition, root: &Path) -> Option<String> {
    let folder = agent.folder.as_deref()?;
    Some(text::one_line(&folder.strip_prefix(root).unwrap_or(folder).to_string_lossy()))
}

/// Ranks agents by the query's words: a rare word counts for more, and so does one in a name.
pub fn search(agents: &[&Definition], query: &str, root: &Path) -> String {
    let query = text::shorten(query, 500);
    let indexed = agents.iter().map(|agent| {
        let folder = folder_of(agent, root).unwrap_or_default();
        let opening = if agent.description.is_empty() {
            guidance::first_paragraph(&agent.prompt)
        } else {
            String::new()
        };
        let about = [&agent.description, &opening, &folder].into_iter().chain(&agent.when_to_use);
        (stems(&agent.name).collect(), about.flat_map(|text| stems(text)).collect())
    });
    let indexed: Vec<(HashSet<_>, HashSet<_>)> = indexed.collect();
    let is_named = |agent: &&Definition| agent.name.eq_ignore_ascii_case(&query);
    let mut scores: Vec<f64> =
        agents.iter().map(|agent| if is_named(agent) { 1e6 } else { 0.0 }).collect();
    for stem in stems(&query) {
        let weight = |(name, about): &(HashSet<_>, HashSet<_>)| {
            2 * u8::from(name.contains(&stem)) + u8::from(about.contains(&stem))
        };
        let weights: Vec<_> = indexed.iter().map(weight).collect();
        let holders = weights.iter().filter(|&&weight| weight > 0).count().max(1);
        let rarity = (1.0 + agents.len() as f64 / holders as f64).ln().powi(2);
        scores
            .iter_mut()
            .zip(weights)
            .for_each(|(score, weight)| *score += rarity * f64::from(weight));
    }
    let mut matches: Vec<_> =
        scores.into_iter().zip(agents).filter(|(score, _)| *score > 0.0).collect();
    if matches.is_empty() {
        return format!("No agent matches `{query}`. Try other words, or use general-purpose.");
    }
    matches.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut lines: Vec<_> =
        matches.iter().take(MAX_MATCHES).map(|(_, agent)| entry(agent, LENGTHS[1], root)).collect();
    let more = matches.len().saturating_sub(MAX_MATCHES);
    if more > 0 {
        lines.push(format!("({more} more match less well.)"));
    }
    lines.join("\n")
}

/// Words less their endings, so that "migrations" finds "migrate".
fn stems(text: &str) -> impl Iterator<Item = String> {
    text::words(text).map(|word| {
        let endings = ["ions", "ion", "ing", "ers", "er", "ors", "or", "ed", "es", "s", "e"];
        let mut stems = endings.iter().filter_map(|ending| word.strip_suffix(ending));
        stems.find(|stem| stem.len() >= 3).unwrap_or(&word).to_owned()
    })
}
