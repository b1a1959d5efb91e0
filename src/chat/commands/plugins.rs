//! `/plugin`: browsing, installing and switching plugins.

use deputize::project::{Installation, PluginInfo, PluginStore, Project};
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, row};
use crate::chat::state::{Chat, Next};
use crate::shared::plugins::{contents, preview, switched};

const USAGE: &str = "/plugin takes nothing, or: install, update, uninstall, enable or disable and a \
    name, or `marketplace add SOURCE`.";

enum Choice {
    Installed(Box<PluginInfo>),
    Offered(String),
    AddMarketplace,
}

impl Chat {
    /// Takes the words that plugins' own instructions tell users to type.
    pub(super) fn plugin(&mut self, words: &str) {
        match words.split_whitespace().collect::<Vec<_>>()[..] {
            [] => self.browse_plugins(),
            ["install", ref names @ ..] if !names.is_empty() => {
                self.fetch_plugins(names.iter().map(|name| name.to_string()).collect(), false)
            }
            ["update", name] => self.fetch_plugins(vec![name.to_owned()], true),
            ["uninstall", name] => self.uninstall_plugin(name),
            ["enable", name] => self.switch_plugin(name, true),
            ["disable", name] => self.switch_plugin(name, false),
            ["marketplace", "add", ref source @ ..] if !source.is_empty() => {
                self.add_marketplace(source.join(" "))
            }
            _ => self.note(USAGE),
        }
    }

    fn plugin_store(&mut self) -> Option<PluginStore> {
        self.check(self.project()).map(|project| project.plugins())
    }

    fn browse_plugins(&mut self) {
        let options = self.options();
        let read = move |_: &_| {
            let store = Project::open(&options)?.plugins();
            Ok((store.list().0, store.marketplaces()?))
        };
        self.attempt_aside(read, |chat, (installed, markets)| {
            let mut offers: Vec<_> =
                markets.into_iter().flat_map(|market| market.plugins).collect();
            offers.retain(|offer| installed.iter().all(|plugin| plugin.id != offer.id));
            let mut entries = Vec::new();
            for plugin in installed {
                let state = if plugin.enabled { "on   " } else { "off  " };
                let (label, detail) =
                    (row![plugin.id.clone().bold()], row![state, contents(&plugin).dim()]);
                entries.push((Choice::Installed(plugin.into()), label, detail));
            }
            let about = row!["A folder, a git URL or GitHub's owner/repo".dim()];
            entries.push((Choice::AddMarketplace, row!["Add a marketplace…"], about));
            for offer in offers {
                entries.push((
                    Choice::Offered(offer.id.clone()),
                    row![offer.id],
                    row![offer.description.dim()],
                ));
            }
            chat.choose("Plugins".bold(), entries, |chat, choice| match choice {
                Choice::Installed(plugin) => chat.manage_plugin(*plugin),
                Choice::Offered(id) => chat.fetch_plugins(vec![id], false),
                Choice::AddMarketplace => {
                    let dialog = Dialog::text("Where is it?".bold(), "such as obra/superpowers");
                    chat.ask(dialog, |chat, answer| match answer {
                        Answer::Typed(source) if !source.is_empty() => chat.add_marketplace(source),
                        _ => {}
                    });
                }
            });
        });
    }

    fn manage_plugin(&mut self, plugin: PluginInfo) {
        let mut keys = vec![('s', if plugin.enabled { "switch off" } else { "switch on" })];
        if plugin.installed_by == "deputize" {
            keys.extend([('u', "update"), ('r', "remove")]);
        }
        let mut body: Vec<_> = preview(&plugin).into_iter().map(Block::text).collect();
        body.extend(plugin.why_off.iter().map(|why| Block::text(format!("  It is off: {why}."))));
        let dialog = Dialog::keys(plugin.name.clone().bold(), &keys).about(body);
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Key('s') => chat.switch_plugin(&plugin.id, !plugin.enabled),
            Answer::Key('u') => chat.fetch_plugins(vec![plugin.id], true),
            Answer::Key('r') => chat.uninstall_plugin(&plugin.id),
            _ => {}
        });
    }

    fn add_marketplace(&mut self, source: String) {
        let Some(store) = self.plugin_store() else { return };
        self.errand = Some("Fetching the marketplace");
        let add = async move |_| store.add_marketplace(&source, &|_| {}).await;
        self.spawn(add, |chat, added| {
            chat.errand = None;
            if let Some(name) = chat.check(added) {
                chat.note(format!("Added the marketplace {name}. /plugin lists its plugins."));
            }
            chat.take_from_queue();
        });
    }

    fn fetch_plugins(&mut self, names: Vec<String>, is_update: bool) {
        let Some(store) = self.plugin_store() else { return };
        self.errand = Some("Fetching the plugin");
        let fetch = async move |_| match is_update {
            true => store.update(&names, &|_| {}).await,
            false => store.install(&names, &|_| {}).await,
        };
        self.spawn(fetch, |chat, fetched| {
            chat.errand = None;
            match chat.check(fetched) {
                Some(fetched) if !fetched.plugins.is_empty() => {
                    return chat.ask_to_install(fetched);
                }
                Some(fetched) => {
                    chat.note(format!("{} is up to date.", fetched.unchanged.join(", ")))
                }
                None => {}
            }
            chat.take_from_queue();
        });
    }

    fn ask_to_install(&mut self, fetched: Installation) {
        let plugins = fetched.plugins.clone();
        // In the transcript, where a long list can be read whole.
        self.transcript.blocks.extend(plugins.iter().flat_map(preview).map(Block::text));
        let problems = plugins.iter().flat_map(|plugin| &plugin.problems);
        self.transcript.blocks.extend(problems.map(|problem| Block::warning(problem.to_string())));
        let dialog = Dialog::keys("Install it?".bold(), &[('y', "install"), ('n', "cancel")]);
        self.ask(dialog, move |chat, answer| {
            if answer != Answer::Key('y') || chat.check(fetched.commit()).is_none() {
                return chat.take_from_queue();
            }
            for PluginInfo { id, options, .. } in &plugins {
                chat.note(format!("Installed {id}."));
                for option in options.iter().filter(|option| option.missing) {
                    chat.note(format!(
                        "It needs a value: deputize plugin configure {id} {}",
                        option.key
                    ));
                }
            }
            chat.reload_plugins();
        });
    }

    fn switch_plugin(&mut self, name: &str, enabled: bool) {
        let Some(store) = self.plugin_store() else { return };
        if let Some(plugin) = self.check(store.set_enabled(name, enabled)) {
            self.note(switched(&plugin, enabled));
            self.reload_plugins();
        }
    }

    fn uninstall_plugin(&mut self, name: &str) {
        let Some(store) = self.plugin_store() else { return };
        if let Some(id) = self.check(store.uninstall(name)) {
            self.note(format!("Uninstalled {id}."));
            self.reload_plugins();
        }
    }

    /// Opens this conversation again, since its plugins are fixed while it is open.
    fn reload_plugins(&mut self) {
        if self.is_busy() {
            return self.note("That holds from the next conversation on.");
        }
        self.next = Some(Next::Reopen);
    }
}
