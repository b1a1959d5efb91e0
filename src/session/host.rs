//! What a program that is an agent's model needs of that agent.

use std::path::PathBuf;

use super::Context;
use crate::model::{Host, Seat};
use crate::util::secrets::Secrets;

impl Host for Context {
    fn seat(&self) -> &Seat {
        &self.handle.seat
    }

    fn secrets(&self) -> &Secrets {
        &self.services.secrets
    }

    fn temporary_folder(&self) -> PathBuf {
        crate::store::scratch_of(&self.services.places.data, &self.session.journal.conversation)
    }

    fn hidden_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.hiding_rules().hidden_paths(&self.scope());
        paths.extend(self.session.extra_folders());
        paths
    }
}
