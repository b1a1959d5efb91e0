//! What the user can look at and change while a conversation is open.

use std::path::{Path, PathBuf};

use super::Conversation;
use crate::session::BackgroundCommand;
use crate::types::error::Error;
use crate::types::message::Effort;

impl Conversation {
    /// How hard the main agent's model thinks. `None` leaves that to the model.
    pub fn effort(&self) -> Option<Effort> {
        let session = &self.session;
        let chosen = *session.effort.lock();
        let own = || session.main_definition(None).ok()?.effort;
        chosen.or_else(own).or(session.services.config.preferences.effort)
    }

    /// Sets the effort of the main agent, and of subagents that have none of their own, from their
    /// next request on. `None` goes back to the settings.
    pub fn set_effort(&self, effort: Option<Effort>) -> Result<(), Error> {
        let session = &self.session;
        let model = session.models.for_root(&*session.main_definition(None)?)?.model;
        if effort.is_some() && !model.facts.takes_effort() {
            return Err(Error::usage(format!("{} has no setting for effort", model.name)));
        }
        *session.effort.lock() = effort;
        Ok(())
    }

    /// Where agents may work beside the project.
    pub fn extra_folders(&self) -> Vec<PathBuf> {
        self.session.extra_folders()
    }

    /// Lets every agent work in this folder too, as `add_dir` of the options does. Gives its real path.
    pub fn add_folder(&self, folder: &Path) -> Result<PathBuf, Error> {
        let places = &self.session.services.places;
        let path =
            folder.strip_prefix("~").map_or(places.cwd.join(folder), |it| places.home.join(it));
        let found = path.canonicalize().ok().filter(|found| found.is_dir());
        let found =
            found.ok_or_else(|| Error::usage(format!("there is no folder {}", path.display())))?;
        let mut known = self.extra_folders().into_iter().chain([places.root.clone()]);
        if known.any(|known| found.starts_with(known)) {
            return Err(Error::usage(format!("agents can work in {} already", found.display())));
        }
        self.session.added_folders.lock().push(found.clone());
        self.renew_sandboxes();
        Ok(found)
    }

    /// Has the next command of each running agent confined by the folders and rules as they are now.
    pub(super) fn renew_sandboxes(&self) {
        for cx in self.session.agents.main().family().iter().filter_map(|it| it.at_work()) {
            cx.sandboxes.renew();
        }
    }

    /// The commands that run in the background, and the latest that have ended, oldest first.
    pub fn background_commands(&self) -> Vec<BackgroundCommand> {
        self.session.jobs.list()
    }

    /// The last 64 KiB of such a command's output, with secrets masked.
    pub fn command_log(&self, id: &str) -> Option<String> {
        self.session.jobs.log(id)
    }

    /// Stops such a command, and tells its agent. False if it is not running.
    pub fn stop_command(&self, id: &str) -> bool {
        let job = self.background_commands().into_iter().find(|job| job.id == id);
        job.and_then(|job| self.session.agents.get(&job.agent))
            .is_some_and(|it| it.stop_command(id))
    }

    /// Asks git in the background which files are uncommitted, for the main agent's system prompt.
    /// Call it when the user begins to write. After the first run it does nothing.
    pub fn look_at_checkout(&self) {
        if !self.session.agents.main().has_started() {
            self.session.look_at_checkout();
        }
    }
}
