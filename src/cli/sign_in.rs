//! `deputize login chatgpt` and `deputize logout`.

use std::io::IsTerminal;

use deputize::console::{exit, harmless, note, say};
use deputize::project::Project;
use deputize::{Error, Options};

use crate::shared::browser;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For chatgpt")]
pub struct ChatGpt {
    /// Let your plan be used with nobody watching: by -p, map and workflows
    #[arg(long)]
    unattended: bool,
    /// Sign in to another account or workspace than last time
    #[arg(long)]
    another_account: bool,
    /// Only print the page's address
    #[arg(long)]
    no_browser: bool,
}

impl ChatGpt {
    pub async fn run(self, project: &Project) -> Result<u8, Error> {
        if self.unattended && !self.another_account && project.allow_chatgpt_unattended()? {
            say("Your ChatGPT plan may now be used unattended.");
            return Ok(exit::COMPLETED);
        }
        let unattended = self.unattended || (std::io::stdin().is_terminal() && consents());
        let login = project.chatgpt_login(self.another_account).await?;
        let pasted = browser::consent("Continue with ChatGPT", login.url(), !self.no_browser);
        let models = login.finish(pasted).await?;
        if unattended {
            project.allow_chatgpt_unattended()?;
        }
        say("You're using your ChatGPT plan. Manage usage: https://chatgpt.com/settings/usage");
        say("It is used where no key is set up, or with --model chatgpt.");
        if !models.is_empty() {
            say(&harmless(&format!("Its models: chatgpt/{}", models.join(", chatgpt/"))));
        }
        Ok(exit::COMPLETED)
    }
}

fn consents() -> bool {
    let question = "May deputize use your plan with nobody watching (-p, map, workflows)?";
    dialoguer::Confirm::new().with_prompt(question).default(false).interact().unwrap_or(false)
}

#[derive(clap::Args)]
pub struct Logout {
    /// Whose key or sign-in to forget [default: the only one]
    provider: Option<String>,
}

impl Logout {
    pub async fn run(self) -> Result<u8, Error> {
        let project = Project::open(&Options::default())?;
        let provider = match (self.provider, &project.logins()[..]) {
            (Some(named), _) => named,
            (None, [only]) => only.clone(),
            (None, []) => return Err(Error::Usage("no key or sign-in is saved".into())),
            (None, all) => return Err(Error::Usage(format!("name one of: {}", all.join(", ")))),
        };
        if !project.logout(&provider).await? {
            note("warning: OpenAI could not be told; disconnect deputize in ChatGPT's settings");
        }
        say(&format!("What was saved for {provider} is forgotten."));
        Ok(exit::COMPLETED)
    }
}
