//! Moving an agent to the fallback model while its own has trouble.

use std::sync::Arc;

use super::Context;
use crate::model::ModelClient;
use crate::types::event::EventKind;
use crate::util::text::one_line;

/// Where an agent stands with the fallback model.
#[derive(Default)]
pub enum Fallback {
    #[default]
    Unused,
    /// It has left its own model for this reason, and the fallback has yet to answer.
    Tried(String),
    InUse,
    /// The fallback is of no use to it, so it waits for its own model.
    GivenUp,
}

impl Context {
    /// The model that it is on now.
    pub fn model(&self) -> &Arc<ModelClient> {
        match (&*self.fallback.lock(), &self.session.models.fallback) {
            (Fallback::Tried(_) | Fallback::InUse, Some(fallback)) => fallback,
            _ => self.own_model(),
        }
    }

    /// The model that it would be on with no fallback.
    fn own_model(&self) -> &Arc<ModelClient> {
        self.skill_model.get().unwrap_or(&self.planned_model)
    }

    pub(super) fn is_trying_fallback(&self) -> bool {
        matches!(*self.fallback.lock(), Fallback::Tried(_))
    }

    /// Sends its next request to the fallback model. False if there is none that it may use.
    pub(super) fn try_fallback(&self, reason: &str) -> bool {
        let Some(fallback) = &self.session.models.fallback else { return false };
        let own = self.own_model();
        if own.name == fallback.name || !matches!(*self.fallback.lock(), Fallback::Unused) {
            return false;
        }
        if own.is_private() && !fallback.is_private() {
            self.give_up_fallback("that would take its work off this machine");
            return false;
        }
        if let (false, Some(limit)) = (fallback.has_price(), self.budget.dollar_limit()) {
            self.give_up_fallback(&format!("{limit} needs its price"));
            return false;
        }
        *self.fallback.lock() = Fallback::Tried(one_line(reason, 200));
        true
    }

    pub(super) fn give_up_fallback(&self, why: &str) {
        *self.fallback.lock() = Fallback::GivenUp;
        self.handle.warn(format!("it was not moved to the fallback model: {}", one_line(why, 200)));
    }

    /// Puts the move on the receipt, once the fallback has answered.
    pub(super) fn settle_on_fallback(&self) {
        let reason = match &*self.fallback.lock() {
            Fallback::Tried(reason) => reason.clone(),
            _ => return,
        };
        *self.fallback.lock() = Fallback::InUse;
        let _step = self.session.journal.step();
        let name = &self.model().name;
        self.handle.warn(format!("it moved from {} to {name}: {reason}", self.own_model().name));
        self.emit(EventKind::FellBack(name.clone()));
    }
}
