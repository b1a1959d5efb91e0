//! The chat's own `/commands`.

mod agents;
mod changes;
mod controls;
mod mcp;
mod plugins;
mod record;
mod setup;
mod shell;
mod sign_in;
mod tasks;

use std::path::PathBuf;

use deputize::Resume;
use deputize::project::Project;
use ratatui::style::Stylize;

pub use self::tasks::state as task_state;
use super::attribution;
use super::dialog::{Answer, Dialog};
use super::draw::{Block, row};
use super::state::{Chat, Next};
use crate::shared::{models, workflows};

pub const COMMANDS: &[(&str, &str)] = &[
    ("help", "Show the commands and keys"),
    ("agents", "List, inspect, create and edit agents"),
    ("plugin", "Browse, install and switch plugins"),
    ("model", "Change the main agent's model"),
    ("effort", "Change how hard models think"),
    ("permissions", "Show, add and remove permission rules"),
    ("add-dir", "Let agents work in another folder too"),
    ("hooks", "Show the hooks in force"),
    ("tasks", "Show the background commands and their logs"),
    ("mcp", "Show the MCP servers, and sign in to one"),
    ("cost", "Show tokens and cost, by agent"),
    ("context", "Show what fills the main agent's context"),
    ("diff", "Show what the agents have changed"),
    ("rewind", "Take the conversation and the files back to an earlier prompt"),
    ("worktrees", "Review, merge or discard what isolated agents left"),
    ("workflows", "List the workflows; `save NAME` keeps one that the main agent wrote"),
    ("compact", "Summarise the history; add what to keep"),
    ("init", "Have an AGENTS.md written for this project"),
    ("memory", "Edit what every agent is told"),
    ("copy", "Copy the last answer"),
    ("export", "Write the conversation as a page, or to a .md or .json file"),
    ("stop", "Stop the main agent and all subagents"),
    ("continue", "Resume a run that was stopped or paused"),
    ("resume", "Go back to an earlier conversation"),
    ("clear", "Start a new conversation"),
    ("exit", "Leave"),
];

/// Users often have skills of their own by these names.
const GIVING_WAY: [&str; 10] = [
    "init",
    "memory",
    "context",
    "copy",
    "export",
    "effort",
    "permissions",
    "add-dir",
    "hooks",
    "tasks",
];

const INIT: &str = "Write an AGENTS.md for this project, or improve the one that is there. Have \
    Explore find how to build, lint and test it (one test too), how it is laid out, and which \
    conventions the code does not make plain. Keep it short, and leave out what any good \
    programmer would do anyway.";

const KEYS: [(&str, &str); 13] = [
    ("Ctrl-S or @", "Add a subagent or a file to the prompt"),
    ("Ctrl-T", "Enter the subagent panel: transcript, message, stop, merge"),
    ("Ctrl-O", "Read the main agent's transcript, with nothing folded"),
    ("Shift-Tab", "Change the mode: default, accept edits, plan"),
    ("Enter", "Send; while agents work, steer or queue"),
    ("Ctrl-J", "New line (also Alt-Enter, or \\ and Enter)"),
    ("Ctrl-G", "Write the prompt in your editor"),
    ("Ctrl-V", "Paste a picture"),
    ("Up, Down", "Earlier prompts"),
    ("Ctrl-R", "Search the earlier prompts"),
    ("!command", "Run a shell command, and share its output"),
    ("Esc", "Interrupt the main agent; background subagents keep running"),
    ("Ctrl-C twice", "Leave; unfinished work can be carried on"),
];

impl Chat {
    /// Carries out `text` if it is a command. If not, it is a prompt, which may name a skill.
    pub fn command(&mut self, text: &str) -> bool {
        if let Some(command) = text.strip_prefix('!').map(str::trim) {
            if command.is_empty() {
                self.note("Type a shell command after the !. Each runs in a new shell.");
                return true;
            }
            self.transcript.push(Block::prompt(text));
            self.run_shell(&self.input.with_pastes_in_place(command));
            return true;
        }
        let Some(line) = text.strip_prefix('/') else { return false };
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim();
        let is_own =
            ["quit", "bashes"].contains(&name) || COMMANDS.iter().any(|(known, _)| *known == name);
        let gives_way = GIVING_WAY.contains(&name);
        if gives_way && workflows::callable(&self.conversation).iter().any(|(it, _)| it == name) {
            return false;
        }
        let checked = if is_own { Ok(()) } else { self.conversation.check_command(text) };
        if !is_own && !name.is_empty() && checked.is_ok() {
            return false;
        }
        self.transcript.push(Block::prompt(text));
        if let Err(why) = checked {
            self.transcript.push(Block::error(format!("{why}. /help lists the commands")));
            return true;
        }
        match name {
            "rewind" | "compact" | "resume" | "clear" if self.is_busy() => {
                self.note(format!("/{name} must wait for the run to end. /stop ends it."))
            }
            "model" if rest.is_empty() => self.choose_model(),
            "model" => _ = self.set_model(rest),
            "compact" => self.compact(rest),
            "export" => self.export(rest),
            "plugin" => self.plugin(rest),
            "mcp" => self.mcp(rest),
            "effort" => self.effort(rest),
            "permissions" => self.permissions(rest),
            "add-dir" => self.add_folder(rest),
            "workflows" => {
                let words = rest.to_owned();
                self.attempt(
                    async move |conversation| workflows::command(&conversation, &words).await,
                    |chat, answer| chat.transcript.push(Block::markdown(&answer).spaced()),
                );
            }
            "resume" if !rest.is_empty() => self.switch(Some(Resume::Id(rest.to_owned()))),
            _ if is_own && !rest.is_empty() => self.note(format!("/{name} takes no arguments.")),
            "context" => self.show_context(),
            "copy" => self.copy(),
            "hooks" => self.list_hooks(),
            "tasks" | "bashes" => self.list_tasks(),
            "init" => {
                self.queue.push_back(INIT.to_owned());
                self.take_from_queue();
            }
            "memory" => self.choose_memory(),
            "stop" => self.stop_all(),
            "continue" => self.go_on(),
            "agents" => self.list_agents(),
            "cost" => self.transcript.push(attribution::costs(&self.tree)),
            "diff" => self.show_diff(),
            "rewind" => self.choose_rewind(),
            "worktrees" => self.list_worktrees(),
            "resume" => self.choose_conversation(),
            "clear" => self.switch(None),
            "exit" | "quit" => self.leave(),
            _ => self.help(),
        }
        true
    }

    fn help(&mut self) {
        let commands = COMMANDS.iter().map(|(name, about)| (format!("/{name}"), *about));
        let skills = [
            ("/name".to_owned(), "Use the skill, or run the workflow, of that name"),
            (String::new(), ""),
        ];
        let keys = KEYS.iter().map(|(key, about)| (key.to_string(), *about));
        let entry = |(name, about): (String, &str)| {
            Block::text(about.to_owned()).lead(format!("  {name:<14}").bold())
        };
        self.transcript.blocks.extend(commands.chain(skills).chain(keys).map(entry));
    }

    fn choose_model(&mut self) {
        let download = self.project().ok().and_then(|project| project.local_model_download());
        let mut models = models::choices(&self.model, download);
        let programs = self.project().map(|it| models::programs(&it)).unwrap_or_default();
        let others = programs.into_iter().filter(|name| *name != self.model);
        models.extend(others.map(|name| (name, models::ABOUT_PROGRAM.to_owned())));
        let entry =
            |(name, about): &(String, String)| (row![name.clone()], row![about.clone().dim()]);
        let title = row!["The main agent's model".bold(), " · any provider/id works".dim()];
        let dialog = Dialog::choice(title, models.iter().map(entry).collect(), false);
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Chosen(places) => _ = chat.set_model(&models[places[0]].0),
            Answer::Typed(name) => _ = chat.set_model(&name),
            _ => {}
        });
    }

    fn set_model(&mut self, name: &str) -> bool {
        let changed = self.conversation.set_model(name).and_then(|()| self.conversation.model());
        let Some(model) = self.check(changed) else { return false };
        let when = if self.run.is_some() { ", from the next prompt on" } else { "" };
        self.note(format!("The main agent runs on {model}{when}."));
        self.model = model;
        self.launch.options.main_model = Some(name.to_owned());
        true
    }

    fn choose_memory(&mut self) {
        let Some(project) = self.check(self.project()) else { return };
        let entry = |(whose, file): (&str, PathBuf)| {
            let detail = row![file.display().to_string().dim()];
            (file, row![whose.to_owned()], detail)
        };
        let files =
            ["This project", "All my projects"].into_iter().zip(project.instruction_files());
        self.choose("Whose instructions?".bold(), files.map(entry).collect(), |chat, file| {
            chat.note("Agents get your changes with the next prompt.");
            chat.next = Some(Next::Edit(file));
        });
    }

    fn choose_conversation(&mut self) {
        let options = self.options();
        let list = move |_: &_| Project::open(&options)?.conversations();
        self.attempt_aside(list, |chat, mut stored| {
            stored.retain(|info| info.id != chat.conversation.id());
            if stored.is_empty() {
                return chat.note("This folder has no other conversation.");
            }
            let entry = |info: deputize::project::ConversationInfo| {
                let detail = row![info.title.clone()];
                (info.id, row![deputize::console::moment(info.updated_ms).dim()], detail)
            };
            let entries = stored.into_iter().map(entry).collect();
            chat.choose("Resume".bold(), entries, |chat, id| chat.switch(Some(Resume::Id(id))));
        });
    }
}
