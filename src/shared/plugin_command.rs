//! The words after `deputize plugin` and `/plugin`, and carrying out those that ask nothing.

use std::path::PathBuf;

use deputize::Error;
use deputize::console::{count, exit};
use deputize::project::{Level, PluginInfo, PluginScope, PluginStore, Problem};
use serde_json::json;

use super::plugins::{Line, contents, switched, title, worded};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install plugins: all of them, or none
    Install {
        /// NAME@MARKETPLACE, a name that one marketplace has, a folder or a git URL
        #[arg(required = true, value_name = "PLUGIN")]
        plugins: Vec<String>,
        /// For whom. The default is `user`, or this project for a plugin that only it asks for
        #[arg(short, long)]
        scope: Option<PluginScope>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove a plugin that deputize installed
    #[command(alias = "remove")]
    Uninstall(Named),
    /// Switch a plugin on
    Enable(Switch),
    /// Switch a plugin off
    Disable(Switch),
    /// Fetch the latest files of these plugins, or of all that deputize installed
    Update {
        #[arg(value_name = "PLUGIN")]
        plugins: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the installed plugins
    List {
        /// List what the marketplaces offer instead
        #[arg(long)]
        available: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show a plugin's options, or set them
    Configure {
        #[command(flatten)]
        named: Named,
        /// With no `=VALUE`, the value is asked for, or read from stdin
        #[arg(value_name = "KEY=VALUE")]
        values: Vec<String>,
    },
    /// Check the plugin or marketplace in a folder. Exits with 1 on errors
    Validate {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Add, list, update and remove marketplaces
    #[command(subcommand)]
    Marketplace(Marketplace),
}

#[derive(clap::Subcommand)]
pub enum Marketplace {
    /// Add a marketplace
    Add {
        /// A folder, a git URL with an optional #ref, GitHub's owner/repo, or a marketplace.json's URL
        source: String,
    },
    /// List the marketplaces
    List(Output),
    /// Fetch a marketplace's list again, or all lists. Installed plugins stay as they are
    Update { name: Option<String> },
    /// Remove a marketplace, and the plugins that came from it
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Named {
    /// Its name, or NAME@MARKETPLACE
    pub plugin: String,
}

#[derive(clap::Args)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask about what will run outside the sandbox
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    named: Named,
    /// For whom
    #[arg(short, long, default_value = "user")]
    scope: PluginScope,
}

impl Switch {
    pub fn for_user(plugin: String) -> Self {
        Self { named: Named { plugin }, scope: PluginScope::User }
    }
}

/// What a command has to say, and its exit code.
#[derive(Default)]
pub struct Said {
    pub lines: Vec<Line>,
    pub code: u8,
}

impl Command {
    /// Whether it can change what a conversation loads.
    pub fn changes_plugins(&self) -> bool {
        match self {
            Self::List { .. } | Self::Validate { .. } => false,
            Self::Configure { values, .. } => !values.is_empty(),
            Self::Marketplace(command) => matches!(command, Marketplace::Remove { .. }),
            _ => true,
        }
    }

    /// Installing needs consent, and a bare `KEY` a value, so the caller sees to those first.
    pub async fn perform(
        self,
        store: &PluginStore,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Said, Error> {
        let mut said = Said::default();
        match self {
            Self::Install { .. } | Self::Update { .. } => unreachable!("the caller installs"),
            Self::Uninstall(Named { plugin }) => {
                said.tell(format!("Uninstalled {}.", store.uninstall(&plugin)?))
            }
            Self::Enable(switch) => said.switch(store, switch, true)?,
            Self::Disable(switch) => said.switch(store, switch, false)?,
            Self::List { available: false, output } => said.list(store, output.json),
            Self::List { output, .. } => said.list_offers(store, output.json)?,
            Self::Configure { named, values } => said.configure(store, &named.plugin, &values)?,
            Self::Validate { folder, output } => {
                let (plugins, problems) = store.validate(&folder)?;
                said.report(&plugins, &problems, output.json);
            }
            Self::Marketplace(command) => said.marketplace(store, command, progress).await?,
        }
        Ok(said)
    }
}

impl Said {
    fn tell(&mut self, text: String) {
        self.lines.push(Line::Answer(text));
    }

    fn note(&mut self, text: impl Into<String>) {
        self.lines.push(Line::Aside(text.into()));
    }

    fn json(&mut self, value: serde_json::Value) {
        self.lines.push(Line::Json(format!("{value:#}")));
    }

    fn switch(&mut self, store: &PluginStore, switch: Switch, on: bool) -> Result<(), Error> {
        let (plugin, file) = store.set_enabled_for(&switch.named.plugin, on, switch.scope)?;
        self.tell(switched(&plugin, on));
        self.note(format!("Your choice is saved in {}.", file.display()));
        Ok(())
    }

    fn list(&mut self, store: &PluginStore, as_json: bool) {
        let (plugins, warnings) = store.list();
        warnings.iter().for_each(|warning| self.note(format!("warning: {warning}")));
        if as_json {
            return self.json(json!(plugins));
        }
        if plugins.is_empty() {
            self.note(
                "No plugins are installed. Begin with `deputize plugin marketplace add SOURCE`.",
            );
        }
        for plugin in &plugins {
            let by = if plugin.installed_by == "claude" { ", from Claude Code" } else { "" };
            let state = match &plugin.why_off {
                Some(why) => format!("off: {why}"),
                None if plugin.for_project => "on, for this project".into(),
                None => "on".into(),
            };
            let errors = plugin.problems.iter().filter(|problem| problem.level == Level::Error);
            let lines = [format!("{}{by}", title(plugin)), state, contents(plugin)].into_iter();
            let lines = lines.chain(plugin.runs.iter().cloned()).chain(errors.map(worded));
            self.tell(lines.collect::<Vec<_>>().join("\n  "));
        }
    }

    fn list_offers(&mut self, store: &PluginStore, as_json: bool) -> Result<(), Error> {
        let markets = store.marketplaces()?;
        markets
            .iter()
            .flat_map(|it| &it.error)
            .for_each(|why| self.note(format!("warning: {why}")));
        let offers: Vec<_> = markets.iter().flat_map(|market| &market.plugins).collect();
        if as_json {
            self.json(json!(offers));
            return Ok(());
        }
        if offers.is_empty() {
            self.note("No marketplace offers a plugin.");
        }
        for offer in offers {
            self.tell(format!("{}\n  {}", offer.id, offer.description).trim_end().into());
        }
        Ok(())
    }

    fn configure(
        &mut self,
        store: &PluginStore,
        name: &str,
        values: &[String],
    ) -> Result<(), Error> {
        let plugin = store.get(name)?;
        if values.is_empty() && plugin.options.is_empty() {
            self.note(format!("{} has no options.", plugin.id));
        }
        for option in plugin.options.iter().filter(|_| values.is_empty()) {
            let state = if option.missing { " (needs a value)" } else { "" };
            self.tell(format!("{}{state}: {}", option.key, option.description));
        }
        for given in values {
            let (key, value) = given.split_once('=').unwrap_or((given, ""));
            store.configure(&plugin.id, key, value.trim())?;
            self.tell(format!("Set {key} of {}.", plugin.id));
        }
        Ok(())
    }

    fn report(&mut self, plugins: &[PluginInfo], problems: &[Problem], as_json: bool) {
        let errors = problems.iter().filter(|problem| problem.level == Level::Error).count();
        self.code = if errors == 0 { exit::COMPLETED } else { exit::FAILED };
        if as_json {
            let parts = |it: &PluginInfo| json!({"name": it.name, "agents": it.agents, "skills": it.skills, "workflows": it.workflows, "runs": it.runs});
            let plugins: Vec<_> = plugins.iter().map(parts).collect();
            return self
                .json(json!({"valid": errors == 0, "plugins": plugins, "problems": problems}));
        }
        problems.iter().for_each(|problem| self.tell(worded(problem)));
        let warnings = count(problems.len() - errors, "warning");
        self.tell(format!(
            "{}: {}, {warnings}.",
            count(plugins.len(), "plugin"),
            count(errors, "error")
        ));
    }

    async fn marketplace(
        &mut self,
        store: &PluginStore,
        command: Marketplace,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Error> {
        match command {
            Marketplace::Add { source } => {
                let name = store.add_marketplace(&source, progress).await?;
                self.tell(format!(
                    "Added the marketplace {name}. `deputize plugin list --available` shows its plugins."
                ));
            }
            Marketplace::List(Output { json: true }) => self.json(json!(store.marketplaces()?)),
            Marketplace::List(_) => {
                for market in store.marketplaces()? {
                    let by = if market.added_by == "claude" { ", from Claude Code" } else { "" };
                    let state =
                        market.error.unwrap_or_else(|| count(market.plugins.len(), "plugin"));
                    self.tell(format!("{}{by}\n  {}\n  {state}", market.name, market.source));
                }
                if self.lines.is_empty() {
                    self.note("There is no marketplace. `deputize plugin marketplace add SOURCE` adds one.");
                }
            }
            Marketplace::Update { name } => {
                let own = store.marketplaces()?.into_iter().filter(|it| it.added_by == "deputize");
                for name in name.map_or_else(|| own.map(|it| it.name).collect(), |name| vec![name])
                {
                    match store.update_marketplace(&name, progress).await {
                        Ok(()) => self.tell(format!("Updated the marketplace {name}.")),
                        Err(error) => {
                            self.note(format!("error: {error}"));
                            self.code = exit::code_of(&error);
                        }
                    }
                }
                if self.lines.is_empty() {
                    self.note("deputize has added no marketplace.");
                }
            }
            Marketplace::Remove { name } => {
                for id in store.remove_marketplace(&name)? {
                    self.tell(format!("Uninstalled {id}."));
                }
                self.tell(format!("Removed the marketplace {name}."));
            }
        }
        Ok(())
    }
}
