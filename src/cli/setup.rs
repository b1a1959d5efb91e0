//! `deputize login` and `deputize trust`.

use std::io::IsTerminal;

use deputize::project::Project;
use deputize::{Error, Options};

use deputize::console::exit;
use deputize::console::say;

#[derive(Default, clap::Args)]
#[command(after_help = "The key is asked for on a terminal, and otherwise read from stdin. \
    `chatgpt` takes no key, and signs in to your plan in the browser. For another subscription, use \
    its own program, as with `--model claude-code`.")]
pub struct Login {
    /// anthropic, openai, gemini, openrouter, chatgpt or one of config.toml [default: guessed from the key]
    provider: Option<String>,
    #[command(flatten)]
    chatgpt: super::sign_in::ChatGpt,
}

impl Login {
    pub async fn run(self) -> Result<u8, Error> {
        let project = Project::open(&Options::default())?;
        let takes_key = |name: &str| {
            project.providers().iter().any(|it| it.name == name && it.key_variable.is_some())
        };
        if self.provider.as_deref().is_some_and(|name| name == "chatgpt" && !takes_key(name)) {
            return self.chatgpt.run(&project).await;
        }
        if let Some(name) = &self.provider
            && project.programs().iter().any(|program| program.name == *name)
        {
            return Err(Error::Usage(format!(
                "{name} keeps its own sign-in. Sign in with that program, then use `--model {name}`"
            )));
        }
        if self.chatgpt != Default::default() {
            return Err(Error::Usage("those flags are for `deputize login chatgpt`".into()));
        }
        let mut key = String::new();
        let read = match std::io::stdin().is_terminal() {
            true => dialoguer::Password::new()
                .with_prompt("Paste your API key")
                .interact()
                .map_err(Into::into),
            false => std::io::stdin().read_line(&mut key).map(|_| key),
        };
        let key = read.map_err(|error| Error::Usage(format!("cannot read the key: {error}")))?;
        let provider = self.provider.as_deref().or(crate::shared::key::provider_of(&key)).ok_or_else(|| {
            Error::Usage("that key does not say whose it is; name the provider, as in `deputize login anthropic`".into())
        })?;
        let file = project.login(provider, &key).await?;
        say(&format!(
            "The key works for {provider}. It is saved in {}, which only you can read.",
            file.display()
        ));
        Ok(exit::COMPLETED)
    }
}

#[derive(clap::Args)]
pub struct Trust {
    /// Stop trusting it
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn run(self) -> Result<u8, Error> {
        let project = Project::open(&Options::default())?;
        let root = project.root().display();
        let waiting = project.held_back();
        project.set_trusted(!self.revoke)?;
        say(&match self.revoke {
            true => format!("{root} is no longer trusted."),
            false if waiting.is_empty() => format!("{root} is trusted."),
            false => format!("{root} is trusted. Now in force: {}.", waiting.join(", ")),
        });
        Ok(exit::COMPLETED)
    }
}
