//! Taking an agent's mail into its history.

use std::sync::Arc;

use super::Agent;
use crate::types::event::{Activity, Mail};
use crate::types::message::{Message, Prompt, PromptKind};
use crate::util::text::fair_share;

impl Agent {
    /// Moves waiting briefs, messages and reports into the history.
    pub fn read_mail(&mut self) {
        let cx = self.cx.clone();
        let _step = cx.session.journal.step();
        let mail = cx.handle.take_mail();
        if mail.is_empty() {
            return;
        }
        let reports = mail.iter().filter(|mail| mail.footer.is_some());
        let share =
            self.share_for(reports.map(|mail| (&*mail.prompt.text, mail.footer.as_deref())));
        let others = mail.iter().filter(|mail| mail.footer.is_none());
        let room = fair_share(others.map(|mail| mail.prompt.text.len()), self.task_room());
        for group in self.grouped(mail) {
            let text = |mail: &Arc<Mail>| {
                let text = &mail.prompt.text;
                if mail.footer.is_some() {
                    return self.fit(text, mail.footer.as_deref(), share);
                }
                // What cannot go to a file stays whole, and may yet fit.
                self.within(text, room).unwrap_or_else(|_| text.clone())
            };
            let mut kinds = group.iter().map(|mail| mail.prompt.kind);
            self.push(Message::User(Prompt {
                text: group.iter().map(text).collect::<Vec<_>>().join("\n\n"),
                images: group.iter().flat_map(|mail| mail.prompt.images.clone()).collect(),
                kind: kinds.find(|kind| *kind != PromptKind::Plain).unwrap_or_default(),
            }));
        }
    }

    /// The mails that make one message each. What joins the task stays apart from what does not.
    fn grouped(&self, mail: Vec<Arc<Mail>>) -> Vec<Vec<Arc<Mail>>> {
        let is_message = |mail: &Arc<Mail>| mail.prompt.kind.is_message();
        if !self.history.task.is_awaited {
            let groups = mail.chunk_by(|one, next| !is_message(one) && !is_message(next));
            return groups.map(<[_]>::to_vec).collect();
        }
        if !mail.iter().any(is_message) {
            return vec![mail];
        }
        let (notes, opening) =
            mail.into_iter().partition(|mail| mail.prompt.kind == PromptKind::CarryOn);
        [opening, notes].into_iter().filter(|group: &Vec<_>| !group.is_empty()).collect()
    }

    pub(super) async fn await_mail(&mut self) {
        self.cx.slot.release();
        self.cx.handle.activity(Activity::Waiting);
        self.cx.handle.await_mail().await;
    }
}
