//! Signing in with ChatGPT, and forgetting a sign-in or a key.

use super::Project;
use crate::model::plan::{self, NAME};
use crate::oauth::chatgpt::{ChatGptLogin, Service};
use crate::types::error::Error;

impl Project {
    fn chatgpt(&self) -> Result<Service, Error> {
        plan::service(&self.config, &self.places).ok_or_else(|| {
            Error::usage("config.toml has a provider of its own named `chatgpt`; rename that first")
        })
    }

    /// Begins to sign in with ChatGPT, to the account of the last time or to another.
    pub async fn chatgpt_login(&self, another_account: bool) -> Result<ChatGptLogin, Error> {
        let secrets = self.secrets();
        self.chatgpt()?.begin(&self.places.data, another_account, secrets).await
    }

    /// Records that the user lets their plan be used while they are away. False if they are not
    /// signed in.
    pub fn allow_chatgpt_unattended(&self) -> Result<bool, Error> {
        let file = self.chatgpt()?.file;
        let _held = file.lock()?;
        let mut saved = file.read().unwrap_or_default();
        saved.unattended = saved.access_token.is_some();
        if saved.unattended {
            file.write(&saved)?;
        }
        Ok(saved.unattended)
    }

    /// The providers that have a saved key or a sign-in.
    pub fn logins(&self) -> Vec<String> {
        let is_signed_in =
            |service: Service| service.file.read().is_ok_and(|it| it.access_token.is_some());
        let has_plan = self.chatgpt().is_ok_and(is_signed_in);
        let is_saved =
            |name: &String| self.config.keys.contains_key(name) || (name == NAME && has_plan);
        self.providers().into_iter().map(|provider| provider.name).filter(is_saved).collect()
    }

    /// Forgets a provider's saved key or sign-in. False if a sign-in could not be ended at the
    /// provider too.
    pub async fn logout(&self, provider: &str) -> Result<bool, Error> {
        if self.places.forget_key(provider)? {
            return Ok(true);
        }
        if !self.logins().iter().any(|name| name == provider) {
            return Err(Error::usage(format!("no key or sign-in is saved for `{provider}`")));
        }
        self.chatgpt()?.sign_out(&self.secrets()).await
    }
}
