//! An agent's system prompt.

use crate::session::Context;
use crate::tool::Toolbox;
use crate::util::text::one_line;

const SUBAGENT: &str = include_str!("../../agents/prompts/subagent.md");
const DELEGATION: &str = include_str!("../../agents/prompts/delegation.md");

/// The parts of a system prompt that are not in the agent's definition.
pub struct Surroundings<'a> {
    /// The subagents that it may start.
    pub listing: &'a str,
    /// The text of its preloaded skills, and its MCP servers' instructions.
    pub preloaded: &'a str,
    pub appended: Option<&'a str>,
    /// The branch and its state.
    pub checkout: Option<&'a str>,
}

/// What siblings share comes first.
pub fn system(cx: &Context, toolbox: &Toolbox, around: &Surroundings) -> String {
    let definition = &cx.definition;
    let has = |tool| toolbox.get(tool).is_some();
    let can_write = has("Write") && !cx.bounds.read_only;
    let language = cx.services.config.preferences.language.as_ref();
    let sections = [
        Some(definition.prompt.clone()),
        (!cx.is_main()).then(|| SUBAGENT.to_owned()),
        has("Agent").then(|| format!("{DELEGATION}\nSubagents:\n{}", around.listing)),
        has("Skill").then(|| {
            let skills = cx.run.skills.listing();
            format!("# Skills\nLoad one with the Skill tool when it fits.\n{skills}")
        }),
        Some(around.preloaded.to_owned()),
        (!definition.skips_instructions).then(|| cx.run.instructions.text.clone()),
        definition.memory.as_ref().map(|memory| memory.prompt(can_write)),
        language.filter(|_| cx.is_main()).map(|it| format!("Answer in {}.", one_line(it, 60))),
        around.appended.map(str::to_owned),
        Some(format!("{}\n{}", environment(cx, has("Bash")), around.checkout.unwrap_or_default())),
    ];
    let mut sections: Vec<&str> = sections.iter().flatten().map(|section| section.trim()).collect();
    sections.retain(|section| !section.is_empty());
    cx.services.secrets.mask(&sections.join("\n\n")).into_owned()
}

fn environment(cx: &Context, has_shell: bool) -> String {
    let bounds = &cx.bounds;
    let mut text = format!("Working folder: {}\n", cx.cwd().display());
    if cx.cwd() != bounds.checkout {
        text.push_str(&format!("Project root: {}\n", bounds.checkout.display()));
    }
    let date = today();
    text.push_str(&format!("Platform: {}\nDate: {date}", std::env::consts::OS));
    if let Some(worktree) = &bounds.worktree {
        text.push_str(&format!(
            "\nThis is an isolated git worktree on the branch {}. Paths in your task that lead to {} mean the same \
             files here. What you leave is committed for you.",
            worktree.branch,
            cx.services.places.root.display()
        ));
    }
    match &bounds.write_paths {
        _ if bounds.read_only && has_shell => {
            text.push_str("\nYou are read-only. Commands run confined, with no network.")
        }
        Some(paths) if !bounds.read_only => {
            let paths: Vec<String> = paths.iter().map(|path| cx.shown(path)).collect();
            text.push_str(&format!("\nYou can write only in: {}", paths.join(", ")));
        }
        _ => {}
    }
    text
}

/// The local date. jiff would list every time zone on the disk first, which slows the start.
fn today() -> String {
    // SAFETY: zeros are a valid `tm`, and the call writes only to it.
    let libc::tm { tm_year, tm_mon, tm_mday, .. } = unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        local
    };
    format!("{}-{:02}-{tm_mday:02}", tm_year + 1900, tm_mon + 1)
}
