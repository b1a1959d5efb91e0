//! `/diff`, `/rewind` and `/worktrees`: what agents have done to files.

use std::collections::BTreeMap;
use std::sync::Arc;

use deputize::Conversation;
use deputize::event::RunStart;
use deputize::worktree::WorktreeInfo;
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, row};
use crate::chat::pager::{Pager, Topic};
use crate::chat::state::Chat;
use deputize::console::count;

impl Chat {
    pub(super) fn show_diff(&mut self) {
        self.attempt(
            async |conversation| conversation.diff().await,
            |chat, diff| {
                let unseen = "ignored files, background commands and unmerged /worktrees";
                if diff.is_empty() {
                    return chat.note(format!("No file has changed. This leaves out {unseen}."));
                }
                let caveat = Block::text(format!("This leaves out {unseen}.").dim()).spaced();
                let blocks = vec![Block::diff(&diff), caveat];
                chat.pager =
                    Some(Pager::new(Topic::Plain, "What the agents changed".bold(), blocks));
            },
        );
    }

    pub(super) fn choose_rewind(&mut self) {
        self.attempt(
            async |conversation| conversation.prompts().await,
            |chat, prompts| {
                if prompts.is_empty() {
                    return chat.note("There is no prompt to go back to.");
                }
                let entry = |(place, run): (usize, &Arc<RunStart>)| {
                    (run.clone(), row![(place + 1).to_string().dim()], row![run.prompt.clone()])
                };
                let entries = prompts.iter().enumerate().rev().map(entry).collect();
                let title =
                    row!["Go back to before".bold(), " · edits since then are undone".dim()];
                chat.choose(title, entries, Self::ask_about_commands);
            },
        );
    }

    /// A file that the user saved while a command ran looks like that command's work.
    fn ask_about_commands(&mut self, run: Arc<RunStart>) {
        let number = run.number;
        let read = async move |it: Arc<Conversation>| it.changed_by_commands(number).await;
        self.attempt(read, |chat, changed| {
            if changed.is_empty() {
                return chat.rewind(run, Vec::new());
            }
            let entry = |(file, command): &(String, String)| {
                (row![file.clone()], row![command.clone().dim()])
            };
            let entries: Vec<_> = changed.iter().map(entry).collect();
            let table =
                entries.iter().cloned().map(|(file, command)| vec![file, command]).collect();
            let about =
                "These changed while a command ran. If you saved one yourself then, keep it.";
            let keys = [('y', "undo all"), ('c', "choose which to keep"), ('n', "keep all")];
            let dialog = Dialog::keys("Undo what commands changed too?".bold(), &keys);
            let dialog = dialog.about(vec![Block::text(about), Block::columns(table).spaced()]);
            let files: Vec<String> = changed.into_iter().map(|(file, _)| file).collect();
            chat.ask(dialog, move |chat, answer| match answer {
                Answer::Key('y') => chat.rewind(run, files),
                Answer::Key('n') => chat.rewind(run, Vec::new()),
                Answer::Key('c') => {
                    let dialog = Dialog::ticks("Which files stay as they are now?".bold(), entries);
                    chat.ask(dialog, move |chat, answer| {
                        let Answer::Chosen(kept) = answer else { return };
                        let others =
                            files.into_iter().enumerate().filter(|(at, _)| !kept.contains(at));
                        chat.rewind(run, others.map(|(_, file)| file).collect());
                    });
                }
                _ => {}
            });
        });
    }

    fn rewind(&mut self, run: Arc<RunStart>, agreed: Vec<String>) {
        let number = run.number;
        self.attempt(
            async move |conversation| conversation.rewind_with(number, &agreed).await,
            move |chat, rewind| {
                let restored = match rewind.restored.is_empty() {
                    true => "No file was restored".to_owned(),
                    false => format!("Restored {}", some_of(&rewind.restored)),
                };
                chat.note(format!(
                    "The conversation is back to before that prompt. {restored}. \
                     Commits and ignored files stay as they are."
                ));
                let mut left = BTreeMap::<_, Vec<_>>::new();
                rewind
                    .refused
                    .into_iter()
                    .for_each(|(file, why)| left.entry(why).or_default().push(file));
                for (why, files) in left {
                    let verb = if files.len() == 1 {
                        "was left alone:"
                    } else {
                        "were left alone. For each,"
                    };
                    chat.transcript
                        .push(Block::warning(format!("{} {verb} {why}.", some_of(&files))));
                }
                if chat.input.is_empty() {
                    chat.input.set(&run.prompt);
                }
            },
        );
    }

    pub(super) fn list_worktrees(&mut self) {
        self.attempt(
            async |conversation| conversation.worktrees().list().await,
            |chat, worktrees| {
                if worktrees.is_empty() {
                    return chat.note("No agent has left a worktree in this repository.");
                }
                let entry = |WorktreeInfo { branch, task, running, files, error, .. }| {
                    let files = count(files.len(), "file");
                    let state = error.unwrap_or(if running { "running".into() } else { files });
                    (branch.clone(), row![branch], row![format!("{state} · ").dim(), task])
                };
                let entries = worktrees.into_iter().map(entry).collect();
                chat.choose("Worktrees".bold(), entries, Self::show_worktree);
            },
        );
    }

    pub fn show_worktree(&mut self, branch: String) {
        let topic = Topic::Worktree(branch.clone());
        let title = branch.clone().bold();
        self.attempt(
            async move |conversation| conversation.worktrees().diff(&branch).await,
            |chat, diff| {
                let body =
                    if diff.is_empty() { Block::text("No change.") } else { Block::diff(&diff) };
                chat.pager = Some(Pager::new(topic, title, vec![body]));
            },
        );
    }

    pub fn merge(&mut self, branch: String) {
        self.pager = None;
        self.selected = None;
        let name = branch.clone();
        self.attempt(
            async move |conversation| conversation.merge_worktree(&branch).await,
            move |chat, files| chat.note(format!("Merged {name}: {}.", files.join(", "))),
        );
    }

    pub fn discard(&mut self, branch: String) {
        let title = format!("Delete {branch} and its work for good?").bold();
        self.ask(Dialog::keys(title, &[('y', "delete"), ('n', "keep")]), |chat, answer| {
            if answer == Answer::Key('y') {
                chat.pager = None;
                chat.selected = None;
                let done = format!("Discarded {branch}.");
                chat.attempt(
                    async move |conversation| conversation.worktrees().discard(&branch).await,
                    |chat, ()| chat.note(done),
                );
            }
        });
    }
}

fn some_of(files: &[String]) -> String {
    match files.split_at_checked(8) {
        Some((named, rest @ [_, _, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => files.join(", "),
    }
}
