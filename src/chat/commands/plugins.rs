//! `/plugin`: browsing, installing and switching plugins.

use clap::Parser;
use deputize::project::{Installation, PluginInfo, PluginScope, PluginStore, Project};
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, row};
use crate::chat::state::{Chat, Next};
use crate::shared::plugin_command::{Command, Marketplace, Named, Switch};
use crate::shared::plugins::{Line, commit, contents, preview, updatable};

#[derive(Parser)]
#[command(name = "/plugin", no_binary_name = true, term_width = 76)]
struct Words {
    #[command(subcommand)]
    command: Option<Command>,
}

/// How fetched plugins are to be put into force.
#[derive(Clone, Copy, Default)]
struct Terms {
    is_update: bool,
    scope: Option<PluginScope>,
    has_consent: bool,
}

enum Choice {
    Installed(Box<PluginInfo>),
    Offered(String),
    AddMarketplace,
}

impl Chat {
    /// Takes the words of `deputize plugin`.
    pub(super) fn plugin(&mut self, words: &str) {
        let Ok(words) = shell_words::split(words) else {
            return self.transcript.push(Block::error("a quote is not closed"));
        };
        match Words::try_parse_from(words) {
            Ok(Words { command: Some(command) }) => self.plugin_command(command),
            Ok(_) => self.browse_plugins(),
            Err(help) if !help.use_stderr() => self.note(help.to_string().trim_end()),
            Err(error) => {
                let text = error.to_string();
                self.transcript.push(Block::error(text.trim_start_matches("error: ").trim_end()));
            }
        }
    }

    fn plugin_command(&mut self, command: Command) {
        let Some(store) = self.plugin_store() else { return };
        match command {
            Command::Install { plugins, scope, consent } => self.fetch_plugins(
                plugins,
                Terms { is_update: false, scope, has_consent: consent.yes },
            ),
            Command::Update { plugins, consent } => {
                let names = if plugins.is_empty() { updatable(&store) } else { plugins };
                if names.is_empty() {
                    return self.note("deputize has installed no plugins.");
                }
                self.fetch_plugins(
                    names,
                    Terms { is_update: true, scope: None, has_consent: consent.yes },
                )
            }
            Command::Configure { named, values } if values.iter().any(|it| !it.contains('=')) => {
                self.ask_option(&store, named, values)
            }
            command => {
                let changes_plugins = command.changes_plugins();
                self.errand = Some("Working on the plugins");
                self.spawn(
                    async move |_| command.perform(&store, &|_| {}).await,
                    move |chat, said| {
                        chat.errand = None;
                        let Some(said) = chat.check(said) else { return chat.take_from_queue() };
                        chat.show_lines(said.lines);
                        if changes_plugins { chat.reload_plugins() } else { chat.take_from_queue() }
                    },
                );
            }
        }
    }

    /// Asks for the first of `values` that is a bare key, and goes on with the command.
    fn ask_option(&mut self, store: &PluginStore, named: Named, mut values: Vec<String>) {
        let Some(plugin) = self.check(store.get(&named.plugin)) else { return };
        let place = values.iter().position(|it| !it.contains('=')).unwrap_or_default();
        let key = values[place].clone();
        let Some(option) = plugin.options.iter().find(|option| option.key == key) else {
            return self
                .transcript
                .push(Block::error(format!("{} has no option `{key}`", plugin.id)));
        };
        let about = vec![Block::text(option.description.clone())];
        let dialog = Dialog::text(key.clone().bold(), "Its value").about(about);
        let dialog = if option.sensitive { dialog.secret() } else { dialog };
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Typed(value) if !value.is_empty() => {
                values[place] = format!("{key}={value}");
                chat.plugin_command(Command::Configure { named, values });
            }
            _ => {}
        });
    }

    fn show_lines(&mut self, lines: Vec<Line>) {
        for (place, line) in lines.into_iter().enumerate() {
            let (Line::Answer(text) | Line::Json(text) | Line::Aside(text)) = line;
            let text = text.replace("deputize plugin ", "/plugin ");
            self.transcript.push(if place == 0 { Block::note(text) } else { Block::text(text) });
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
                Choice::Offered(id) => chat.fetch_plugins(vec![id], Terms::default()),
                Choice::AddMarketplace => {
                    let dialog = Dialog::text("Where is it?".bold(), "such as obra/superpowers");
                    chat.ask(dialog, |chat, answer| match answer {
                        Answer::Typed(source) if !source.is_empty() => {
                            chat.plugin_command(Command::Marketplace(Marketplace::Add { source }))
                        }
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
            Answer::Key('s') => {
                let switch = if plugin.enabled { Command::Disable } else { Command::Enable };
                chat.plugin_command(switch(Switch::for_user(plugin.id)))
            }
            Answer::Key('u') => {
                chat.fetch_plugins(vec![plugin.id], Terms { is_update: true, ..Terms::default() })
            }
            Answer::Key('r') => {
                chat.plugin_command(Command::Uninstall(Named { plugin: plugin.id }))
            }
            _ => {}
        });
    }

    fn fetch_plugins(&mut self, names: Vec<String>, terms: Terms) {
        let Some(store) = self.plugin_store() else { return };
        self.errand = Some("Fetching the plugin");
        let fetch = async move |_| match terms.is_update {
            true => store.update(&names, &|_| {}).await,
            false => store.install(&names, &|_| {}).await,
        };
        self.spawn(fetch, move |chat, fetched| {
            chat.errand = None;
            match chat.check(fetched) {
                Some(fetched) => chat.ask_to_install(fetched, terms),
                None => chat.take_from_queue(),
            }
        });
    }

    fn ask_to_install(&mut self, fetched: Installation, terms: Terms) {
        // In the transcript, where a long list can be read whole.
        self.transcript.blocks.extend(fetched.plugins.iter().flat_map(preview).map(Block::text));
        let problems = fetched.plugins.iter().flat_map(|plugin| &plugin.problems);
        self.transcript.blocks.extend(problems.map(|problem| Block::warning(problem.to_string())));
        if terms.has_consent || fetched.plugins.is_empty() {
            return self.install(fetched, terms);
        }
        let dialog = Dialog::keys("Install it?".bold(), &[('y', "install"), ('n', "cancel")]);
        self.ask(dialog, move |chat, answer| match answer {
            Answer::Key('y') => chat.install(fetched, terms),
            _ => chat.take_from_queue(),
        });
    }

    fn install(&mut self, fetched: Installation, terms: Terms) {
        let verb = if terms.is_update { "Updated" } else { "Installed" };
        let done = self.project().and_then(|it| commit(&it.plugins(), fetched, terms.scope, verb));
        let Some(lines) = self.check(done) else { return self.take_from_queue() };
        self.show_lines(lines);
        self.reload_plugins();
    }

    /// Opens this conversation again, since its plugins are fixed while it is open.
    fn reload_plugins(&mut self) {
        if self.is_busy() {
            return self.note("That holds from the next conversation on.");
        }
        self.next = Some(Next::Reopen);
    }
}
