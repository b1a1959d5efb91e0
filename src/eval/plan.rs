//! Working out every trial of an evaluation, so that whatever is wrong is found before a request.

use std::collections::HashMap;

use serde_json::json;

use super::suite::NOBODY;
use super::{Case, Eval, Trial};
use crate::config::Places;
use crate::definition::Instructions;
use crate::runtime::{Conversation, Purpose};
use crate::types::error::Error;
use crate::types::options::{Isolation, Options};
use crate::util::text::hash;
use crate::worktree::{Pinned, Worktrees};

/// Far more than anyone can pay for, and few enough to hold in a list.
const MOST_TRIALS: usize = 100_000;

/// A trial that is to be made.
pub struct Planned {
    /// The hash of all that its result depends on.
    pub key: String,
    pub case: Case,
    pub options: Options,
    /// The commit that it starts from, unless it stops at the choice.
    pub commit: Option<String>,
    /// Its model runs on this machine.
    pub is_private: bool,
    /// Its names and number, with no result yet.
    pub blank: Trial,
}

impl Eval {
    pub(super) async fn plan(
        &self,
        places: &Places,
        worktrees: &Worktrees,
    ) -> Result<Vec<Planned>, Error> {
        let suite = &self.suite;
        let factors = [suite.cases.len(), suite.variants.len(), self.models.len().max(1)];
        if factors.into_iter().fold(self.trials.get() as usize, usize::saturating_mul) > MOST_TRIALS
        {
            return Err(Error::usage(format!("that is more than {MOST_TRIALS} trials")));
        }
        let pins = self.pin(places, worktrees).await?;
        let mut planned = Vec::new();
        for (variant, options) in self.setups()? {
            let session =
                &Conversation::builder(options.clone()).purpose(Purpose::Picking).open()?.session;
            let services = &session.services;
            let catalog = services.catalog();
            let model = session.models.for_root(&*session.main_definition(Some(&catalog))?)?.model;
            let instructions = Instructions::load(places, services.config.trusted).text;
            let stored = options.clone().into_stored();
            let agents = Vec::from_iter(
                catalog.all().iter().map(|it| json!([it, it.prompt, it.settings()])),
            );
            let setting = json!([
                env!("CARGO_PKG_VERSION"),
                variant,
                model.name,
                stored,
                agents,
                instructions
            ]);
            let setting = hash(setting.to_string().as_bytes());
            for case in &suite.cases {
                let mut case = case.clone();
                let names = case.expect_agent.iter_mut().filter(|name| *name != NOBODY);
                for name in names.chain(&mut case.agent) {
                    let wrong = |why| Error::usage(format!("the case `{}`: {why}", case.name));
                    *name = catalog.find(name.trim_start_matches('@')).map_err(wrong)?.name.clone();
                }
                let pin = case.check.as_ref().map(|_| &pins[&case.commit]);
                let mut options = options.clone();
                options.agent = case.agent.clone().or(options.agent);
                options.isolation = pin.map(|_| Isolation::Worktree);
                for number in 1..=self.trials.get() {
                    let key = json!([setting, case, pin.map(|it| &it.tree), number]);
                    planned.push(Planned {
                        key: hash(key.to_string().as_bytes()),
                        options: options.clone(),
                        commit: pin.map(|it| it.commit.clone()),
                        is_private: model.is_private(),
                        blank: Trial {
                            case: case.name.clone(),
                            model: model.name.clone(),
                            variant: variant.clone(),
                            number,
                            ..Trial::default()
                        },
                        case: case.clone(),
                    });
                }
            }
        }
        Ok(planned)
    }

    /// The files of each commit that a case names, and the working files as they are now.
    async fn pin(
        &self,
        places: &Places,
        worktrees: &Worktrees,
    ) -> Result<HashMap<Option<String>, Pinned>, Error> {
        let own = self.suite.file.as_ref().and_then(|file| file.strip_prefix(&places.root).ok());
        let mut pins = HashMap::new();
        for case in self.suite.cases.iter().filter(|case| case.check.is_some()) {
            if !pins.contains_key(&case.commit) {
                let pinned = worktrees.pin(case.commit.as_deref(), own).await;
                let wrong = |why| Error::usage(format!("the case `{}`: {why}", case.name));
                pins.insert(case.commit.clone(), pinned.map_err(wrong)?);
            }
        }
        Ok(pins)
    }

    /// Each variant's name and options, for each model.
    fn setups(&self) -> Result<Vec<(String, Options)>, Error> {
        let mut base = self.options.clone();
        if !self.models.is_empty() && (base.model.is_some() || base.main_model.is_some()) {
            return Err(Error::usage("give --models or a single model, and not both"));
        }
        // Those cover all trials, and the runner hands out what is left of them.
        (base.limits.max_budget_usd, base.limits.max_tokens) = (None, None);
        if let Some(file) = &self.suite.file {
            let file = globset::escape(&file.to_string_lossy());
            base.disallowed_tools.push(format!("Read(/{file})"));
        }
        let mut models: Vec<_> = self.models.iter().cloned().map(Some).collect();
        if models.is_empty() {
            models.push(base.model.clone());
        }
        let mut setups = Vec::new();
        for model in models {
            for (name, flags) in &self.suite.variants {
                let options =
                    flags.clone().carrying_on(Options { model: model.clone(), ..base.clone() });
                let setup = (
                    name.clone(),
                    Options { folder: base.folder.clone(), home: base.home.clone(), ..options },
                );
                if !setups.contains(&setup) {
                    setups.push(setup);
                }
            }
        }
        Ok(setups)
    }
}
