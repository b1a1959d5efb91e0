//! The project's workflows, without running one.

use super::{ConversationInfo, Project};
use crate::types::error::Error;
use crate::workflow::{Saved, Script, Workflow};

impl Project {
    /// Every workflow that has a name here.
    pub fn workflows(&self) -> Saved {
        Saved::load(&self.places, &self.plugins)
    }

    /// A workflow's script. Fails, with the line, if its syntax is wrong or an agent is unknown.
    pub fn check_workflow(&self, workflow: &Workflow) -> Result<Script, Error> {
        let script = workflow.script(&self.places.cwd, || self.workflows())?;
        script.check_agents(&self.catalog()?)?;
        Ok(script)
    }

    /// The latest conversation of the working folder that began with this workflow.
    pub fn latest_run_of(&self, workflow: &Workflow) -> Result<ConversationInfo, Error> {
        let name = workflow.script(&self.places.cwd, || self.workflows())?.name;
        let command = format!("/{name} ");
        let is_its = |info: &ConversationInfo| format!("{} ", info.title).starts_with(&command);
        self.conversations()?.into_iter().find(is_its).ok_or_else(|| {
            Error::usage(format!("{name} has not run in this folder; leave out --continue"))
        })
    }
}
