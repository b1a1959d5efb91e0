//! Plugins in words, for the command line and the chat.

use deputize::console::count;
use deputize::project::PluginInfo;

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
        (None, false) => format!("{id} is switched off, but the settings here switch it on."),
    }
}
