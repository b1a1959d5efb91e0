//! The project's workflows, without running one.

use super::{ConversationInfo, Project};
use crate::store::Selection;
use crate::types::error::Error;
use crate::types::event::EventKind;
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

    /// The latest conversation of the working folder whose last run was of this workflow.
    pub fn latest_run_of(&self, workflow: &Workflow) -> Result<ConversationInfo, Error> {
        let name = workflow.script(&self.places.cwd, || self.workflows())?.name;
        let database = self.archive()?.database;
        for info in self.conversations()? {
            let mut is_its = false;
            database.scan(&info.id, &Selection::Outline(&["run_started"]), |event| {
                if let EventKind::RunStarted(run) = event.kind {
                    is_its = run.workflow.as_ref().is_some_and(|launch| launch.name == name);
                }
            })?;
            if is_its {
                return Ok(info);
            }
        }
        Err(Error::usage(format!(
            "{name} has no run to resume in this folder; leave out --continue"
        )))
    }
}
