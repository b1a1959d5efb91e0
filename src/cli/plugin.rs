//! `deputize plugin`.

use std::io::IsTerminal;
use std::time::Duration;

use deputize::console::{exit, harmless, note, say};
use deputize::project::{Installation, PluginInfo, PluginScope, PluginStore, Project};
use deputize::{Error, Options};
use indicatif::ProgressBar;

use crate::shared::plugin_command::{Command, Consent};
use crate::shared::plugins::{Line, commit, preview, updatable, worded};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

pub async fn run(Args { mut command }: Args) -> Result<u8, Error> {
    let store = Project::open(&Options::default())?.plugins();
    match &mut command {
        Command::Install { plugins, scope, consent } => {
            let fetched = with_progress(async |step| store.install(plugins, step).await).await?;
            return finish(&store, fetched, *scope, "Installed", consent);
        }
        Command::Update { plugins, consent } => return update(&store, plugins, consent).await,
        Command::Configure { named, values } => {
            let plugin = store.get(&named.plugin)?;
            for key in values.iter_mut().filter(|given| !given.contains('=')) {
                *key = format!("{key}={}", ask(&plugin, key)?);
            }
        }
        _ => {}
    }
    let said = with_progress(async |step| command.perform(&store, step).await).await?;
    said.lines.into_iter().for_each(show);
    Ok(said.code)
}

fn show(line: Line) {
    match line {
        // Plugins' texts are written by strangers.
        Line::Answer(text) => say(&harmless(&text)),
        Line::Json(text) => say(&text),
        Line::Aside(text) => note(&text),
    }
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

fn finish(
    store: &PluginStore,
    fetched: Installation,
    scope: Option<PluginScope>,
    verb: &str,
    consent: &Consent,
) -> Result<u8, Error> {
    for plugin in &fetched.plugins {
        preview(plugin).into_iter().map(Line::Answer).for_each(show);
        plugin.problems.iter().for_each(|problem| note(&worded(problem)));
    }
    let runs_something = fetched.plugins.iter().any(|plugin| !plugin.runs.is_empty());
    let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    if runs_something && can_ask && !consent.yes {
        let answer = dialoguer::Confirm::new().with_prompt("Continue?").default(false).interact();
        if !answer.unwrap_or(false) {
            return Err(Error::Failed("nothing was installed".into()));
        }
    }
    commit(store, fetched, scope, verb)?.into_iter().for_each(show);
    Ok(exit::COMPLETED)
}

/// With no names, all are tried together. If that fails, they are tried one by one, so that a
/// dead source holds up no other plugin.
async fn update(store: &PluginStore, named: &[String], consent: &Consent) -> Result<u8, Error> {
    let attempt =
        async |names: &[String]| with_progress(async |step| store.update(names, step).await).await;
    let finish = |fetched| finish(store, fetched, None, "Updated", consent);
    if !named.is_empty() {
        return finish(attempt(named).await?);
    }
    let ids = updatable(store);
    if ids.is_empty() {
        note("deputize has installed no plugins.");
    }
    if let Ok(fetched) = attempt(&ids).await {
        return finish(fetched);
    }
    let mut code = exit::COMPLETED;
    for id in ids {
        if let Err(error) = attempt(&[id]).await.and_then(finish) {
            note(&format!("error: {error}"));
            code = exit::FAILED;
        }
    }
    Ok(code)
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
