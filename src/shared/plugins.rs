//! Plugins in words, for the command line and the chat.

use deputize::Error;
use deputize::console::count;
use deputize::project::{Installation, Level, PluginInfo, PluginScope, PluginStore, Problem};

/// Something that a command says.
pub enum Line {
    Answer(String),
    Json(String),
    /// It is no part of the answer.
    Aside(String),
}

/// Its id, version and commit.
pub fn title(plugin: &PluginInfo) -> String {
    let commit = plugin.commit.as_ref().map(|commit| format!("({commit:.12})"));
    let words = [Some(plugin.id.clone()), plugin.version.clone(), commit];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// How many parts of each kind it has.
pub fn contents(plugin: &PluginInfo) -> String {
    let kinds =
        [(&plugin.agents, "agent"), (&plugin.skills, "skill"), (&plugin.workflows, "workflow")];
    let kinds = kinds.iter().filter(|(names, _)| !names.is_empty());
    let counts: Vec<_> = kinds.map(|(names, noun)| count(names.len(), noun)).collect();
    if counts.is_empty() { "no agents or skills".into() } else { counts.join(", ") }
}

/// What the user should know before it is installed, a line each.
pub fn preview(plugin: &PluginInfo) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", title(plugin), contents(plugin))];
    if plugin.runs.is_empty() {
        lines.push("  It runs nothing outside the sandbox.".into());
    } else {
        lines.push("  It runs these outside the sandbox, with your rights:".into());
        lines.extend(plugin.runs.iter().map(|line| format!("    {line}")));
    }
    lines
}

/// What came of switching it.
pub fn switched(plugin: &PluginInfo, wanted: bool) -> String {
    let id = &plugin.id;
    match (&plugin.why_off, wanted) {
        (None, true) => format!("{id} is on."),
        (Some(_), false) => format!("{id} is off."),
        (Some(why), true) => format!("{id} is switched on, but does not load here: {why}."),
        (None, false) => match &plugin.decided_by {
            Some(file) => {
                format!("{id} is switched off, but stays on here: {file} switches it on.")
            }
            None if plugin.installed_by == "flag" => {
                format!("{id} stays on: --plugin-dir loads it.")
            }
            None => format!("{id} stays on here until you run `deputize trust`."),
        },
    }
}

pub fn worded(problem: &Problem) -> String {
    format!("{}: {problem}", if problem.level == Level::Error { "error" } else { "warning" })
}

/// The ids of those that an update with no names takes. Another project's are updated there.
pub fn updatable(store: &PluginStore) -> Vec<String> {
    let own = store.list().0.into_iter().filter(|plugin| plugin.installed_by == "deputize");
    own.filter(|plugin| plugin.enabled || !plugin.for_project).map(|plugin| plugin.id).collect()
}

/// Puts what was fetched into force, and says what came of it.
pub fn commit(
    store: &PluginStore,
    fetched: Installation,
    scope: Option<PluginScope>,
    verb: &str,
) -> Result<Vec<Line>, Error> {
    let unchanged = fetched.unchanged.clone();
    let changed: Vec<_> = fetched.plugins.iter().map(|plugin| plugin.id.clone()).collect();
    match scope {
        Some(scope) => fetched.commit_for(scope)?,
        None => fetched.commit()?,
    }
    let mut lines = Vec::new();
    for PluginInfo { id, options, why_off, for_project, .. } in store.list().0 {
        if changed.contains(&id) {
            let whom = if for_project { " for this project" } else { "" };
            lines.push(Line::Answer(format!("{verb} {id}{whom}.")));
        } else if unchanged.contains(&id) {
            let whom = if scope.is_some() { ", and is on for that scope" } else { "" };
            lines.push(Line::Answer(format!("{id} is up to date{whom}.")));
        } else {
            continue;
        }
        lines.extend(why_off.map(|why| Line::Aside(format!("It does not load here: {why}."))));
        for option in options.iter().filter(|option| option.missing) {
            let fix = format!("deputize plugin configure {id} {}", option.key);
            lines.push(Line::Aside(format!("It needs a value: {fix}")));
        }
    }
    Ok(lines)
}
