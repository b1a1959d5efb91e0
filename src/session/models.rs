//! Which model each agent runs on.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Config;
use crate::definition::{Definition, Format};
use crate::model::{ModelClient, Models, Unresolved};
use crate::types::error::Error;
use crate::types::options::Options;
use crate::types::receipt::ModelSource;

pub struct ModelChooser {
    pub models: Models,
    /// Where agents go that would otherwise wait for their provider.
    pub fallback: Option<Arc<ModelClient>>,
    /// The model of every agent, if a variable or `--model` names one.
    forced: Option<(String, ModelSource)>,
    /// `--main-model`, or what the user has switched to since.
    main: Mutex<Option<String>>,
    configured: Option<String>,
    /// What Claude Code is set to use for its main agent, and for subagents, if that can be had.
    preferred: Option<Arc<ModelClient>>,
    preferred_below: Option<Arc<ModelClient>>,
}

#[derive(Clone)]
pub struct Chosen {
    pub model: Arc<ModelClient>,
    pub source: ModelSource,
    pub warning: Option<String>,
}

impl Chosen {
    fn new(model: Arc<ModelClient>, source: ModelSource) -> Self {
        Self { model, source, warning: None }
    }
}

fn stated(name: Option<&String>) -> Option<String> {
    name.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty() && name != "inherit")
}

impl ModelChooser {
    pub fn new(models: Models, options: &Options, config: &mut Config) -> Result<Self, Error> {
        let variable = ["DEPUTIZE_MODEL", "CLAUDE_MODEL"]
            .into_iter()
            .find_map(|variable| Some((variable, stated(config.env.get(variable).as_ref())?)));
        let all = stated(options.model.as_ref());
        let mut main = stated(options.main_model.as_ref());
        let winner = variable.clone().or(all.clone().map(|name| ("--model", name)));
        for (flag, lost) in [("--model", &all), ("--main-model", &main)] {
            let (Some((by, name)), Some(lost)) = (&winner, lost) else { continue };
            if name == lost {
                continue;
            }
            let overridden = format!("{by}={name} overrides {flag} {lost}");
            let is_private =
                lost == "local" || models.resolve(lost, None).is_ok_and(|model| model.is_private());
            if is_private {
                return Err(Error::usage(format!(
                    "{overridden}, which would have kept your code on this machine. Drop one of them"
                )));
            }
            config.warnings.push(overridden);
        }
        if winner.is_some() {
            main = None;
        }
        let source = if variable.is_some() { ModelSource::Env } else { ModelSource::Flag };
        let forced = winner.map(|(_, name)| (name, source));
        let fallback = stated(options.fallback_model.as_ref().or(config.fallback_model.as_ref()));
        let fallback = fallback.map(|name| models.resolve(&name, None)).transpose();
        let fallback = fallback.map_err(|why| Error::usage(format!("--fallback-model: {why}")))?;
        let usable = |name: &String| models.as_in_claude_code(&stated(Some(name))?).ok();
        let wishes = &config.preferences;
        let preferred = wishes.model.as_ref().and_then(usable);
        let configured = stated(config.model.as_ref());
        // Work on a model that the user chose for deputize does not move to Claude Code's.
        let has_own = forced.is_some() || main.is_some() || configured.is_some();
        let fallbacks = if has_own { &[] } else { &wishes.fallback_models[..] };
        Ok(Self {
            fallback: fallback.or_else(|| fallbacks.iter().find_map(usable)),
            preferred,
            preferred_below: config.env.get("CLAUDE_CODE_SUBAGENT_MODEL").as_ref().and_then(usable),
            models,
            forced,
            main: Mutex::new(main),
            configured,
        })
    }

    fn named(&self, name: &str, source: ModelSource) -> Result<Chosen, Error> {
        Ok(Chosen::new(self.models.resolve(name, None).map_err(Error::usage)?, source))
    }

    /// A model that `--best-of` names.
    pub fn for_attempt(&self, name: &str) -> Result<Chosen, Error> {
        if let Some((forced, ModelSource::Env)) = &self.forced {
            return Err(Error::usage(format!(
                "DEPUTIZE_MODEL or CLAUDE_MODEL holds every agent to {forced}; unset it to compare models"
            )));
        }
        self.named(name, ModelSource::Flag).map_err(|why| Error::usage(format!("--best-of: {why}")))
    }

    /// Switches the main agent's model, for `/model`.
    pub fn set_main(&self, name: &str) -> Result<(), Error> {
        if let Some((forced, ModelSource::Env)) = &self.forced {
            return Err(Error::usage(format!(
                "DEPUTIZE_MODEL or CLAUDE_MODEL holds every agent to {forced}; unset it first"
            )));
        }
        self.named(name, ModelSource::Flag)?;
        *self.main.lock() = Some(name.to_owned());
        Ok(())
    }

    /// What the user chose for the main agent alone.
    pub fn main_name(&self) -> Option<String> {
        self.main.lock().clone()
    }

    /// The model of an agent that has no parent.
    pub fn for_root(&self, definition: &Definition) -> Result<Chosen, Error> {
        if let Some((name, source)) =
            self.main_name().map(|name| (name, ModelSource::Flag)).or(self.forced.clone())
        {
            return self.named(&name, source);
        }
        let usual = match &self.configured {
            Some(name) => self.models.resolve(name, None),
            None => self.preferred.clone().map_or_else(|| self.models.default(), Ok),
        };
        match usual {
            Ok(usual) => {
                let mut chosen = self.by_definition(definition, &usual, &usual)?;
                if chosen.source == ModelSource::Parent {
                    chosen.source = ModelSource::Default;
                }
                Ok(chosen)
            }
            Err(why) => {
                let own = definition
                    .models
                    .iter()
                    .find_map(|name| self.named(name, ModelSource::Definition).ok());
                own.ok_or_else(|| Error::usage(why))
            }
        }
    }

    pub fn for_child(
        &self,
        definition: &Definition,
        parent: &Arc<ModelClient>,
        main: &ModelClient,
    ) -> Result<Chosen, Error> {
        if let Some((name, source)) = &self.forced {
            return self.named(name, *source);
        }
        match &self.preferred_below {
            Some(model) if model.provider == parent.provider => {
                Ok(Chosen::new(model.clone(), ModelSource::Env))
            }
            _ => self.by_definition(definition, parent, main),
        }
    }

    fn by_definition(
        &self,
        definition: &Definition,
        parent: &Arc<ModelClient>,
        main: &ModelClient,
    ) -> Result<Chosen, Error> {
        let mut warning = None;
        for name in definition.models.iter().filter_map(|name| stated(Some(name))) {
            let why = match self.models.for_tier(&name, parent, main) {
                Some(Ok(model)) if Arc::ptr_eq(&model, parent) => break,
                tier => {
                    match tier.unwrap_or_else(|| self.written(&name, definition.format, parent)) {
                        Ok(model) => return Ok(Chosen::new(model, ModelSource::Definition)),
                        Err(why) => why,
                    }
                }
            };
            if matches!(why, Unresolved::UnknownProvider(_))
                && definition.format == Format::Deputize
            {
                return Err(Error::usage(format!("the model of {}: {why}", definition.name)));
            }
            warning.get_or_insert(format!("it runs on {}, not on `{name}`: {why}", parent.name));
        }
        let source = if warning.is_some() { ModelSource::Fallback } else { ModelSource::Parent };
        Ok(Chosen { model: parent.clone(), source, warning })
    }

    /// The model that an Agent call asked for, if it may have that, or else the `usual` one.
    pub fn for_call(
        &self,
        asked: &str,
        usual: Chosen,
        parent: &Arc<ModelClient>,
        main: &ModelClient,
    ) -> Chosen {
        let by_tier = match asked {
            "inherit" => Some(Ok(parent.clone())),
            _ => self.models.for_tier(asked, parent, main),
        };
        let is_tier = by_tier.is_some();
        let found = by_tier.unwrap_or_else(|| self.written(asked, Format::Deputize, parent));
        let is_private = usual.model.is_private() || parent.is_private() || main.is_private();
        let providers = [&usual.model.provider, &parent.provider];
        let why = match found {
            Ok(model) if model.name == usual.model.name => return usual,
            _ if self.forced.is_some() => "a variable or --model sets every agent's".into(),
            // Even Ollama has hosted models, so only what the user has named will do.
            Ok(model) if is_private && !(is_tier && model.is_private()) => {
                "a call cannot take work away from a private model".into()
            }
            Ok(model) if !is_tier && !providers.contains(&&model.provider) => {
                "a call cannot choose another provider; an agent file or a tier can".into()
            }
            Ok(model) => return Chosen::new(model, ModelSource::Call),
            Err(why) => why.to_string(),
        };
        let warning = format!("it runs on {}, not on `{asked}`: {why}", usual.model.name);
        Chosen { warning: Some(warning), ..usual }
    }

    /// A model as an agent file names it.
    fn written(
        &self,
        name: &str,
        format: Format,
        parent: &ModelClient,
    ) -> Result<Arc<ModelClient>, Unresolved> {
        let name = Models::id_of_label(name).unwrap_or(name.to_owned());
        // Another product's bare id is one of that product's service, which is not ours.
        // And to OpenCode, `opencode/id` is its hosted service and no program to start.
        let is_ours = matches!(format, Format::Deputize | Format::Claude)
            || (Models::split(&name).is_some() && !self.models.is_program(&name));
        if name.contains(char::is_whitespace) || !is_ours {
            return Err(Unresolved::NotSetUp(
                "no provider is known for that name; write it as provider/id".into(),
            ));
        }
        self.models.resolve(&name, Some(&parent.provider))
    }
}
