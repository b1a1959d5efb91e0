//! `deputize plugin`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use deputize::console::{count, exit, harmless, note, say};
use deputize::project::{Installation, Level, PluginInfo, PluginStore, Problem, Project};
use deputize::{Error, Options};
use indicatif::ProgressBar;
use serde_json::json;

use crate::shared::plugins::{contents, preview, switched, title};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Install plugins: all of them, or none
    Install {
        /// NAME@MARKETPLACE, a name that one marketplace has, a folder or a git URL
        #[arg(required = true, value_name = "PLUGIN")]
        plugins: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove a plugin that deputize installed
    #[command(alias = "remove")]
    Uninstall(Named),
    /// Switch a plugin on
    Enable(Named),
    /// Switch a plugin off
    Disable(Named),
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
enum Marketplace {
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
struct Named {
    /// Its name, or NAME@MARKETPLACE
    plugin: String,
}

#[derive(clap::Args)]
struct Output {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct Consent {
    /// Do not ask about what will run outside the sandbox
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let store = Project::open(&Options::default())?.plugins();
    match args.command {
        Command::Install { plugins, consent } => {
            let fetched = with_progress(async |step| store.install(&plugins, step).await).await?;
            return finish(fetched, "Installed", &consent);
        }
        Command::Update { plugins, consent } => return update(&store, plugins, &consent).await,
        Command::Uninstall(Named { plugin }) => {
            tell(&format!("Uninstalled {}.", store.uninstall(&plugin)?))
        }
        Command::Enable(Named { plugin }) => {
            tell(&switched(&store.set_enabled(&plugin, true)?, true))
        }
        Command::Disable(Named { plugin }) => {
            tell(&switched(&store.set_enabled(&plugin, false)?, false))
        }
        Command::List { available: false, output } => list(&store, output.json),
        Command::List { output, .. } => list_offers(&store, output.json)?,
        Command::Configure { named, values } => configure(&store, &named.plugin, &values)?,
        Command::Validate { folder, output } => {
            let (plugins, problems) = store.validate(&folder)?;
            return Ok(report(&plugins, &problems, output.json));
        }
        Command::Marketplace(command) => return marketplace(&store, command).await,
    }
    Ok(exit::COMPLETED)
}

/// Plugins' texts are written by strangers.
fn tell(text: &str) {
    say(&harmless(text));
}

/// Shows each step of `work`: beside a spinner on a terminal, and otherwise as a line.
async fn with_progress<T>(work: impl AsyncFnOnce(&(dyn Fn(&str) + Sync)) -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work(&note).await;
    }
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = work(&|step| spinner.set_message(harmless(step).into_owned())).await;
    spinner.finish_and_clear();
    result
}

fn finish(fetched: Installation, verb: &str, consent: &Consent) -> Result<u8, Error> {
    let plugins = fetched.plugins.clone();
    for plugin in &plugins {
        preview(plugin).iter().for_each(|line| tell(line));
        plugin.problems.iter().for_each(|problem| note(&worded(problem)));
    }
    let runs_something = plugins.iter().any(|plugin| !plugin.runs.is_empty());
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if runs_something && can_ask && !consent.yes {
        let answer = dialoguer::Confirm::new().with_prompt("Go on?").default(false).interact();
        if !answer.unwrap_or(false) {
            return Err(Error::Failed("nothing was installed".into()));
        }
    }
    fetched.unchanged.iter().for_each(|id| tell(&format!("{id} is up to date.")));
    fetched.commit()?;
    for PluginInfo { id, options, enabled, .. } in &plugins {
        tell(&format!("{verb} {id}."));
        if !enabled {
            note(&format!("It is off by default; `deputize plugin enable {id}` switches it on."));
        }
        for option in options.iter().filter(|option| option.missing) {
            note(&format!("It needs a value: deputize plugin configure {id} {}", option.key));
        }
    }
    Ok(exit::COMPLETED)
}

/// With no names, all are tried together. If that fails, they are tried one by one, so that a
/// dead source holds up no other plugin.
async fn update(store: &PluginStore, named: Vec<String>, consent: &Consent) -> Result<u8, Error> {
    let attempt =
        async |names: &[String]| with_progress(async |step| store.update(names, step).await).await;
    if !named.is_empty() {
        return finish(attempt(&named).await?, "Updated", consent);
    }
    let own = store.list().0.into_iter().filter(|plugin| plugin.installed_by == "deputize");
    let ids: Vec<String> = own.map(|plugin| plugin.id).collect();
    if ids.is_empty() {
        note("deputize has installed no plugins.");
    }
    if let Ok(fetched) = attempt(&ids).await {
        return finish(fetched, "Updated", consent);
    }
    let mut code = exit::COMPLETED;
    for id in ids {
        if let Err(error) = attempt(&[id]).await.and_then(|it| finish(it, "Updated", consent)) {
            note(&format!("error: {error}"));
            code = exit::FAILED;
        }
    }
    Ok(code)
}

fn list(store: &PluginStore, as_json: bool) {
    let (plugins, warnings) = store.list();
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    if as_json {
        return say(&format!("{:#}", json!(plugins)));
    }
    if plugins.is_empty() {
        note("No plugins are installed. Begin with `deputize plugin marketplace add SOURCE`.");
    }
    for plugin in &plugins {
        let by = if plugin.installed_by == "claude" { ", from Claude Code" } else { "" };
        let state = plugin.why_off.as_ref().map_or("on".into(), |why| format!("off: {why}"));
        tell(&format!("{}{by}\n  {state}\n  {}", title(plugin), contents(plugin)));
        plugin.runs.iter().for_each(|line| tell(&format!("  {line}")));
        let errors = plugin.problems.iter().filter(|problem| problem.level == Level::Error);
        errors.for_each(|problem| tell(&format!("  {}", worded(problem))));
    }
}

fn list_offers(store: &PluginStore, as_json: bool) -> Result<(), Error> {
    let markets = store.marketplaces()?;
    markets.iter().flat_map(|it| &it.error).for_each(|error| note(&format!("warning: {error}")));
    let offers: Vec<_> = markets.iter().flat_map(|market| &market.plugins).collect();
    if as_json {
        say(&format!("{:#}", json!(offers)));
    } else {
        offers
            .iter()
            .for_each(|offer| tell(format!("{}\n  {}", offer.id, offer.description).trim_end()));
    }
    Ok(())
}

fn configure(store: &PluginStore, name: &str, values: &[String]) -> Result<(), Error> {
    let plugin = store.get(name)?;
    if values.is_empty() && plugin.options.is_empty() {
        note(&format!("{} has no options.", plugin.id));
    }
    for option in plugin.options.iter().filter(|_| values.is_empty()) {
        let state = if option.missing { " (needs a value)" } else { "" };
        tell(&format!("{}{state}: {}", option.key, option.description));
    }
    for given in values {
        let (key, value) = match given.split_once('=') {
            Some((key, value)) => (key, value.to_owned()),
            None => (given.as_str(), ask(&plugin, given)?),
        };
        store.configure(&plugin.id, key, value.trim())?;
        tell(&format!("Set {key} of {}.", plugin.id));
    }
    Ok(())
}

fn ask(plugin: &PluginInfo, key: &str) -> Result<String, Error> {
    let Some(option) = plugin.options.iter().find(|option| option.key == key) else {
        return Ok(String::new());
    };
    let is_terminal = std::io::stdin().is_terminal();
    let mut line = String::new();
    let read = if is_terminal && option.sensitive {
        dialoguer::Password::new().with_prompt(key).interact().map_err(Into::into)
    } else if is_terminal {
        dialoguer::Input::new().with_prompt(key).interact_text().map_err(Into::into)
    } else {
        std::io::stdin().read_line(&mut line).map(|_| line)
    };
    let value = read.map_err(|error| Error::Usage(format!("cannot read `{key}`: {error}")))?;
    if value.trim().is_empty() {
        return Err(Error::Usage(format!("no value was given for `{key}`")));
    }
    Ok(value)
}

fn worded(problem: &Problem) -> String {
    format!("{}: {problem}", if problem.level == Level::Error { "error" } else { "warning" })
}

fn report(plugins: &[PluginInfo], problems: &[Problem], as_json: bool) -> u8 {
    let errors = problems.iter().filter(|problem| problem.level == Level::Error).count();
    if as_json {
        let parts = |it: &PluginInfo| json!({"name": it.name, "agents": it.agents, "skills": it.skills, "workflows": it.workflows, "runs": it.runs});
        let plugins: Vec<_> = plugins.iter().map(parts).collect();
        say(&format!(
            "{:#}",
            json!({"valid": errors == 0, "plugins": plugins, "problems": problems})
        ));
    } else {
        problems.iter().for_each(|problem| tell(&worded(problem)));
        let warnings = count(problems.len() - errors, "warning");
        tell(&format!(
            "{}: {}, {warnings}.",
            count(plugins.len(), "plugin"),
            count(errors, "error")
        ));
    }
    if errors == 0 { exit::COMPLETED } else { exit::FAILED }
}

async fn marketplace(store: &PluginStore, command: Marketplace) -> Result<u8, Error> {
    let mut code = exit::COMPLETED;
    match command {
        Marketplace::Add { source } => {
            let name =
                with_progress(async |step| store.add_marketplace(&source, step).await).await?;
            tell(&format!(
                "Added the marketplace {name}. `deputize plugin list --available` shows its plugins."
            ));
        }
        Marketplace::List(Output { json: true }) => {
            say(&format!("{:#}", json!(store.marketplaces()?)))
        }
        Marketplace::List(_) => {
            for market in store.marketplaces()? {
                let by = if market.added_by == "claude" { ", from Claude Code" } else { "" };
                let state = market.error.unwrap_or_else(|| count(market.plugins.len(), "plugin"));
                tell(&format!("{}{by}\n  {}\n  {state}", market.name, market.source));
            }
        }
        Marketplace::Update { name } => {
            let own = store.marketplaces()?.into_iter().filter(|it| it.added_by == "deputize");
            for name in name.map_or_else(|| own.map(|it| it.name).collect(), |name| vec![name]) {
                match with_progress(async |step| store.update_marketplace(&name, step).await).await
                {
                    Ok(()) => tell(&format!("Updated the marketplace {name}.")),
                    Err(error) => {
                        note(&format!("error: {error}"));
                        code = exit::code_of(&error);
                    }
                }
            }
        }
        Marketplace::Remove { name } => {
            store
                .remove_marketplace(&name)?
                .iter()
                .for_each(|id| tell(&format!("Uninstalled {id}.")));
            tell(&format!("Removed the marketplace {name}."));
        }
    }
    Ok(code)
}
