//! What each key does, which depends on where the keyboard is.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use deputize::event::{Decision, MAIN};
use ratatui::style::Stylize;

use super::attribution::lineage;
use super::commands::COMMANDS;
use super::draw::row;
use super::inbox::{Subject, decision};
use super::pager::{Pager, Topic};
use super::picker::{self, Candidate, Picker};
use super::pictures;
use super::state::{Chat, Menu, Next};
use deputize::console::exit;

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Menu,
    Pager,
    Panel,
    Inbox,
    Input,
}

impl Chat {
    /// A request never takes the keyboard from a half-written prompt, nor as soon as it appears.
    pub fn focus(&self, now: Instant) -> Focus {
        if self.menu.is_some() {
            Focus::Menu
        } else if self.pager.is_some() {
            Focus::Pager
        } else if self.selected.is_some() {
            Focus::Panel
        } else if self.inbox.is_open(now) && (self.input.is_empty() || self.is_in_inbox) {
            Focus::Inbox
        } else {
            Focus::Input
        }
    }

    pub fn key(&mut self, key: KeyEvent, now: Instant) {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        let control =
            if key.modifiers == KeyModifiers::CONTROL { key.code.as_char() } else { None };
        let focus = self.focus(now);
        if focus == Focus::Input {
            self.begin_writing();
        }
        let is_wanted = self.inbox.first().is_some_and(|dialog| dialog.wants(key));
        match (control, focus) {
            (Some('c'), _) if was_leaving => self.leave(),
            (Some('c'), _) => {
                self.is_leaving = true;
                match focus {
                    Focus::Menu => self.menu_key(KeyCode::Esc.into()),
                    Focus::Pager | Focus::Panel => {
                        self.pager = None;
                        self.selected = None;
                    }
                    Focus::Inbox => {}
                    Focus::Input => {
                        self.picker = None;
                        self.input.take();
                    }
                }
            }
            (Some('z'), _) => self.next = Some(Next::Pause),
            (Some('o'), Focus::Input | Focus::Inbox) => self.open_transcript(MAIN),
            (Some('g'), Focus::Input) => self.next = Some(Next::Compose),
            (Some('v'), Focus::Input) => self.paste_picture(),
            (Some('r'), Focus::Input) => self.search_history(),
            (Some('t'), Focus::Panel) => self.selected = None,
            (Some('t'), Focus::Input | Focus::Inbox) => self.enter_panel(),
            (_, Focus::Panel | Focus::Inbox | Focus::Input) if key.code == KeyCode::BackTab => {
                self.cycle_mode()
            }
            (_, Focus::Menu) => self.menu_key(key),
            (_, Focus::Pager) => self.pager_key(key.code),
            (_, Focus::Panel) => self.panel_key(key.code),
            (_, Focus::Inbox) if is_wanted => return self.inbox_key(key, now),
            _ if key.code == KeyCode::Tab && self.picker.is_none() && self.inbox.len() > 0 => {
                return self.is_in_inbox = true;
            }
            _ => self.input_key(key, control),
        }
        self.is_in_inbox = false;
        self.inbox.disturb(now);
    }

    pub fn paste(&mut self, text: &str, now: Instant) {
        match (self.focus(now), &mut self.menu, self.inbox.first()) {
            (_, Some(menu), _) => menu.dialog.paste(text),
            (Focus::Inbox, _, Some(dialog)) if dialog.takes_text() => return dialog.paste(text),
            (Focus::Pager, ..) => {}
            _ => {
                self.begin_writing();
                match pictures::as_mentions(text) {
                    Some(mentions) => self.input.insert_word(&mentions),
                    // This is all that some terminals make of a picture.
                    None if text.is_empty() => self.paste_picture(),
                    None => self.input.paste(text),
                }
                self.picker = None;
                self.selected = None;
                self.is_in_inbox = false;
            }
        }
        self.inbox.disturb(now);
    }

    /// Git can be asked while the user types.
    fn begin_writing(&self) {
        if self.input.is_empty() {
            self.conversation.look_at_checkout();
        }
    }

    pub fn leave(&mut self) {
        let code = if self.run.is_some() { exit::INTERRUPTED } else { exit::COMPLETED };
        self.next = Some(Next::Leave(code));
    }

    fn menu_key(&mut self, key: KeyEvent) {
        let answer = self.menu.as_mut().and_then(|menu| menu.dialog.key(key));
        if let Some(answer) = answer
            && let Some(Menu { then, .. }) = self.menu.take()
        {
            then(self, answer);
        }
    }

    fn inbox_key(&mut self, key: KeyEvent, now: Instant) {
        let Some((subject, answer)) = self.inbox.key(key, now) else { return };
        self.is_in_inbox &= self.inbox.len() > 0;
        match subject {
            Subject::Plan(plan) => self.answer_plan(plan, answer),
            Subject::Trust => self.answer_trust(answer),
            Subject::Question(question) => {
                let decision = decision(&question, answer);
                if decision == Decision::Always {
                    for other in self.inbox.covered_by(&question) {
                        self.conversation.answer(other, Decision::Once);
                    }
                }
                self.conversation.answer(question.id, decision);
            }
        }
    }

    fn input_key(&mut self, key: KeyEvent, control: Option<char>) {
        let chosen = self.picker.as_ref().and_then(|it| Some((it.sign, it.chosen()?.word.clone())));
        match (key.code, &mut self.picker, chosen) {
            (KeyCode::Esc, _, Some(_)) => return self.picker = None,
            (KeyCode::Esc, ..) => {
                match &self.shell {
                    Some(stop) => stop.cancel(),
                    None => _ = self.conversation.interrupt(),
                }
                return;
            }
            (KeyCode::Up, Some(picker), Some(_)) => return picker.step(-1),
            (KeyCode::Down, Some(picker), Some(_)) => return picker.step(1),
            (KeyCode::Tab | KeyCode::Enter, _, Some((sign, word))) if key.modifiers.is_empty() => {
                let was_whole = self.input.word() == format!("{sign}{word}");
                self.input.replace_word(&format!("{sign}{word} "));
                let is_command = sign == '/' && COMMANDS.iter().any(|(name, _)| *name == word);
                // A mention that stands alone still needs its task.
                let is_complete = sign == '/' || self.input.text().trim().contains(' ');
                if key.code == KeyCode::Enter && (is_command || (was_whole && is_complete)) {
                    let text = self.input.take();
                    self.submit(text);
                }
            }
            _ if control == Some('d') && self.input.is_empty() => self.leave(),
            _ if control == Some('s') => match self.input.word() {
                word if word.starts_with('@') => {}
                word => self.input.insert(if word.is_empty() { "@" } else { " @" }),
            },
            _ => {
                if self.input.key(key) {
                    let text = self.input.take();
                    self.submit(text);
                }
            }
        }
        self.complete();
    }

    fn search_history(&mut self) {
        let entry = |text: &String| (text.clone(), row![text.replace('\n', " ")], row![]);
        let entries: Vec<_> = self.input.history().map(entry).collect();
        if entries.is_empty() {
            return self.note("There is no earlier prompt.");
        }
        self.picker = None;
        self.choose("Earlier prompts".bold(), entries, |chat, text| chat.input.set(&text));
    }

    /// Opens, narrows or closes the picker to suit the word at the cursor.
    fn complete(&mut self) {
        let word = self.input.word();
        let sign = match word.chars().next() {
            _ if self.input.is_recalling() => return self.picker = None,
            Some('@') => '@',
            Some('/') if self.input.text() == word => '/',
            _ => return self.picker = None,
        };
        if self.picker.as_ref().is_none_or(|picker| picker.sign != sign) {
            self.open_picker(sign);
        }
        self.picker.iter_mut().for_each(|picker| picker.search(&word[1..]));
    }

    /// Its lists are read afresh each time, and join it as they arrive.
    fn open_picker(&mut self, sign: char) {
        let fill = move |chat: &mut Self, change: &mut dyn FnMut(&mut Picker)| {
            if let Some(picker) = chat.picker.as_mut().filter(|picker| picker.sign == sign) {
                change(picker);
                chat.complete();
            }
        };
        let commands = || COMMANDS.iter().map(|(name, about)| Candidate::command(name, about));
        if sign == '/' {
            self.picker = Some(Picker::new(sign, commands().collect()));
            return self.attempt_aside(
                |conversation| Ok(crate::shared::workflows::callable(conversation)),
                move |chat, skills| {
                    let skills =
                        || skills.iter().map(|(name, about)| Candidate::command(name, about));
                    fill(chat, &mut |picker| picker.named = commands().chain(skills()).collect())
                },
            );
        }
        self.picker = Some(Picker::new(sign, Vec::new()));
        self.attempt_aside(
            |conversation| Ok(conversation.agents()),
            move |chat, agents| {
                let offered = agents.iter().filter(|it| it.is_delegable() && !it.is_hidden());
                let mut named: Vec<_> = offered.map(|agent| Candidate::agent(agent)).collect();
                fill(chat, &mut |picker| picker.named = std::mem::take(&mut named))
            },
        );
        self.attempt_aside(
            |conversation| Ok(picker::files(conversation.folder())),
            move |chat, mut files| fill(chat, &mut |it| it.files = std::mem::take(&mut files)),
        );
    }

    fn enter_panel(&mut self) {
        let urgent = self.tree.latest_subagents().min_by_key(|agent| agent.state());
        let first = urgent.or_else(|| self.tree.subagents().last());
        self.selected = first.map(|agent| agent.id().to_owned());
        self.picker = None;
        if self.selected.is_none() {
            self.note("No subagent has run in this conversation yet.");
        }
    }

    fn panel_key(&mut self, key: KeyCode) {
        let all: Vec<&str> = self.tree.subagents().map(|agent| agent.id()).collect();
        let Some(place) = all.iter().position(|id| Some(*id) == self.selected.as_deref()) else {
            return;
        };
        let id = all[place].to_owned();
        let place = match key {
            KeyCode::Up | KeyCode::Char('k') => place.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => place + 1,
            KeyCode::PageUp => place.saturating_sub(10),
            KeyCode::PageDown => place + 10,
            KeyCode::Home => 0,
            KeyCode::End => all.len(),
            KeyCode::Esc | KeyCode::Tab | KeyCode::Char('q') => return self.selected = None,
            KeyCode::Char('X') => return self.stop_all(),
            KeyCode::Enter => return self.open_transcript(&id),
            _ => return self.agent_key(id, key),
        };
        self.selected = Some(all[place.min(all.len() - 1)].to_owned());
    }

    fn open_transcript(&mut self, id: &str) {
        let Some(agent) = self.tree.get(id) else { return self.note("Nothing has run yet.") };
        let mut title = lineage(&self.tree, agent);
        title.extend((id != MAIN).then(|| format!(": {}", agent.start.description).into()));
        self.pager = Some(Pager::new(Topic::Agent(id.to_owned()), title, Vec::new()));
        self.load_transcript();
    }

    fn agent_key(&mut self, id: String, key: KeyCode) {
        let worktree = self.tree.get(&id).and_then(|agent| agent.receipt.worktree.clone());
        match (key.as_char(), worktree) {
            (Some('m'), _) => self.write_to(id),
            (Some('x'), _) => _ = self.conversation.stop(&id),
            (Some('d'), Some(worktree)) => self.show_worktree(worktree.branch),
            _ => {}
        }
    }

    fn pager_key(&mut self, key: KeyCode) {
        let Some(pager) = &mut self.pager else { return };
        pager.scroll(key);
        match (pager.topic.clone(), key) {
            (_, KeyCode::Esc | KeyCode::Char('q')) => self.pager = None,
            (Topic::Agent(id), _) => self.agent_key(id, key),
            (Topic::Worktree(branch), KeyCode::Char('m')) => self.merge(branch),
            (Topic::Worktree(branch), KeyCode::Char('x')) => self.discard(branch),
            (Topic::Log(id), KeyCode::Char('x')) => _ = self.conversation.stop_command(&id),
            (Topic::Definition(file), KeyCode::Char('e')) => {
                self.pager = None;
                self.next = Some(Next::Edit(file));
            }
            _ => {}
        }
    }
}
