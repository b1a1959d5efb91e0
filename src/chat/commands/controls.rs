//! `/permissions`, `/hooks`, `/effort` and `/add-dir`: what agents may do, and how hard they think.

use std::path::Path;

use deputize::message::Effort;
use deputize::{Effect, RuleInfo};
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, GREEN, RED, YELLOW, row};
use crate::chat::paths::{short_path, unquoted};
use crate::chat::state::Chat;

const EFFORTS: [(&str, Option<Effort>, &str); 6] = [
    ("auto", None, "As your settings or the model have it"),
    ("low", Some(Effort::Low), "The fastest and cheapest"),
    ("medium", Some(Effort::Medium), "For routine work"),
    ("high", Some(Effort::High), "For hard work"),
    ("xhigh", Some(Effort::Xhigh), "For long, hard work"),
    ("max", Some(Effort::Max), "The slowest and most expensive"),
];

impl Chat {
    /// A file's name from the working folder, or from home.
    fn origin(&self, origin: &str) -> String {
        let inside = Path::new(origin).strip_prefix(self.conversation.folder());
        short_path(inside.unwrap_or(origin.as_ref()))
    }

    pub(super) fn permissions(&mut self, words: &str) {
        let (verb, rule) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
        match (Effect::ALL.into_iter().find(|it| it.to_string() == verb), rule.trim()) {
            _ if words.is_empty() => self.list_rules(),
            (Some(effect), "") => self.ask_for_rule(effect),
            (Some(effect), rule) => self.add_rule(effect, rule),
            (None, _) => {
                self.note("/permissions takes `allow`, `ask` or `deny` and a rule, or nothing.")
            }
        }
    }

    fn list_rules(&mut self) {
        let Some(rules) = self.check(self.conversation.rules()) else { return };
        let about =
            format!("{} · tried in this order", deputize::console::count(rules.len(), "rule"));
        let mut entries = vec![(None, row!["Add a rule…"], row![])];
        for rule in rules {
            let color = match rule.effect {
                Effect::Allow => GREEN,
                Effect::Ask => YELLOW,
                _ => RED,
            };
            let label = row![format!("{:<6}", rule.effect).fg(color), rule.text.clone()];
            let origin = row![self.origin(&rule.origin).dim()];
            entries.push((Some(rule), label, origin));
        }
        let title = row!["Permissions".bold(), format!(" · {about}").dim()];
        self.choose(title, entries, |chat, chosen| match chosen {
            Some(rule) => chat.offer_removal(rule),
            None => chat.choose_effect(),
        });
    }

    fn choose_effect(&mut self) {
        let entry = |(effect, about): (Effect, &'static str)| {
            (effect, row![effect.to_string()], row![about.dim()])
        };
        let effects = [
            (Effect::Allow, "Such calls run without a question"),
            (Effect::Ask, "You are asked, in any mode"),
            (Effect::Deny, "Such calls are refused"),
        ];
        self.choose("What does the rule do?".bold(), effects.map(entry).into(), Self::ask_for_rule);
    }

    fn ask_for_rule(&mut self, effect: Effect) {
        let hint = "such as Bash(npm test *), Edit(docs/**) or mcp__github";
        self.ask(Dialog::text(format!("A rule to {effect}").bold(), hint), move |chat, answer| {
            match answer {
                Answer::Typed(rule) if !rule.is_empty() => chat.add_rule(effect, &rule),
                _ => {}
            }
        });
    }

    fn add_rule(&mut self, effect: Effect, rule: &str) {
        let rule = if rule.starts_with(['"', '\'']) { &unquoted(rule) } else { rule };
        if self.check(self.conversation.add_rule(effect, rule)).is_none() {
            return;
        }
        let needs_trust =
            effect == Effect::Allow && self.project().is_ok_and(|it| !it.is_trusted());
        let later = if needs_trust {
            " Later conversations use it once you run `deputize trust`."
        } else {
            ""
        };
        self.note(format!(
            "In force, and saved in .claude/settings.local.json: {effect} {rule}.{later}"
        ));
    }

    fn offer_removal(&mut self, rule: RuleInfo) {
        let named = format!("{} {}", rule.effect, rule.text);
        if !rule.is_removable {
            return self
                .note(format!("{named} is from {}. Change it there.", self.origin(&rule.origin)));
        }
        let dialog = Dialog::keys("Remove this rule?".bold(), &[('y', "remove"), ('n', "keep")]);
        self.ask(dialog.about(vec![Block::text(named.clone())]), move |chat, answer| {
            if answer == Answer::Key('y')
                && chat.check(chat.conversation.remove_rule(&rule)).is_some()
            {
                chat.note(format!("Removed: {named}."));
            }
        });
    }

    pub(super) fn list_hooks(&mut self) {
        let mut hooks = self.conversation.hooks();
        hooks.sort_by(|one, other| one.event.cmp(&other.event));
        if hooks.is_empty() {
            self.note("No hook is in force. They go under `hooks` in .claude/settings.json.");
        }
        for hook in hooks {
            let origin = format!(" · {}", self.origin(&hook.origin)).dim();
            let matcher = format!(" {}", hook.matcher).trim_end().to_owned();
            self.transcript.push(Block::wrapped(row![hook.event.bold(), matcher, origin]));
            self.transcript.push(Block::text(hook.action).lead("    ").folded(4, ""));
        }
        if self.project().is_ok_and(|it| it.held_back().iter().any(|held| held.contains("hooks"))) {
            self.transcript.push(Block::warning("This project's hooks wait for `deputize trust`."));
        }
    }

    pub(super) fn effort(&mut self, word: &str) {
        if let Some((_, effort, _)) =
            EFFORTS.iter().find(|(name, ..)| word.eq_ignore_ascii_case(name))
        {
            return self.set_effort(*effort);
        }
        if !word.is_empty() {
            return self.note("/effort takes auto, low, medium, high, xhigh or max.");
        }
        let current = self.conversation.effort();
        let entry = |(name, effort, about): (&'static str, _, &'static str)| {
            (
                effort,
                row![name],
                row![about.dim(), if effort == current { " · in use" } else { "" }],
            )
        };
        self.choose(
            "How hard should models think?".bold(),
            EFFORTS.map(entry).into(),
            Self::set_effort,
        );
    }

    fn set_effort(&mut self, effort: Option<Effort>) {
        if self.check(self.conversation.set_effort(effort)).is_some() {
            self.effort = effort;
            self.note(match self.conversation.effort() {
                Some(effort) => format!(
                    "Effort is {}, from the next request on.",
                    format!("{effort:?}").to_lowercase()
                ),
                None => "Effort is left to the model.".into(),
            });
        }
    }

    pub(super) fn add_folder(&mut self, typed: &str) {
        if typed.is_empty() {
            let folders: Vec<_> =
                self.conversation.extra_folders().iter().map(|it| short_path(it)).collect();
            let about = (!folders.is_empty())
                .then(|| Block::text(format!("Added so far: {}", folders.join(", "))));
            let dialog =
                Dialog::text("Let agents work in another folder".bold(), "such as ../shared");
            return self.ask(dialog.about(Vec::from_iter(about)), |chat, answer| match answer {
                Answer::Typed(folder) if !folder.is_empty() => chat.add_folder(&folder),
                _ => {}
            });
        }
        // A folder that is dropped on the terminal comes quoted.
        let path = unquoted(typed);
        let Some(folder) = self.check(self.conversation.add_folder(path.as_ref())) else { return };
        self.note(format!("Agents can work in {} too, until you leave.", short_path(&folder)));
        self.shared.push(format!("The user lets you work in {} too.", folder.display()));
        self.launch.options.add_dir.push(folder);
    }
}
