//! The life of a tool call: requested, running, and returned.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    self, SessionUpdate, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use deputize::event::{Edit, MAIN};
use deputize::message::{ToolCall, ToolResult};

use super::Feed;
use crate::serve::acp::calls;

pub struct Call {
    call: ToolCall,
    /// Its id in the editor, once it is shown there.
    shown: Option<ToolCallId>,
    is_running: bool,
    /// It shows a diff, which its result must not replace.
    has_diff: bool,
}

/// The first news of a call, or later news.
pub fn update(id: ToolCallId, fields: ToolCallUpdateFields, is_new: bool) -> SessionUpdate {
    if !is_new {
        return SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields));
    }
    let mut call = schema::ToolCall::new(id, "");
    call.update(fields);
    SessionUpdate::ToolCall(call)
}

impl Feed {
    /// Makes sure that the editor shows this call, and describes it as it would run.
    pub fn reveal(&mut self, agent: &str, call: &ToolCall) -> ToolCallUpdate {
        let mut fields = calls::describe(call, &self.agent(agent).folder);
        if agent != MAIN && !self.wants_tree {
            fields.title = fields.title.map(|title| format!("{}: {title}", self.name_of(agent)));
        }
        if let Some(id) = self.call(agent, &call.id).and_then(|open| open.shown.clone()) {
            return ToolCallUpdate::new(id, fields);
        }
        let id = ToolCallId::new(self.next_id("call"));
        match self.call(agent, &call.id) {
            Some(open) => open.shown = Some(id.clone()),
            // A check is judged like a call, though no model made it.
            None => self.agent(agent).calls.push(Call::new(call, Some(id.clone()))),
        }
        self.send(agent, update(id.clone(), fields.clone(), true));
        ToolCallUpdate::new(id, fields)
    }

    /// The editor's id of the call that this agent began last.
    pub fn running_call(&mut self, agent: &str) -> ToolCallId {
        let running = self.agent(agent).calls.iter().rfind(|call| call.is_running);
        let shown = running.and_then(|call| call.shown.clone());
        shown.unwrap_or_else(|| ToolCallId::new(self.next_id("call")))
    }

    pub(super) fn requested(&mut self, agent: &str, call: &ToolCall) {
        self.agent(agent).calls.push(Call::new(call, None));
        if self.follows(agent) {
            self.reveal(agent, call);
        }
    }

    pub(super) fn running(&mut self, agent: &str, call_id: &str) {
        let Some(call) = self.call(agent, call_id) else { return };
        call.is_running = true;
        let shown = call.shown.clone();
        self.amend(agent, shown, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
    }

    pub(super) fn edited(&mut self, agent: &str, edit: &Edit) {
        let Some(open) = self.call(agent, &edit.call_id) else { return };
        open.has_diff = true;
        let call = open.call.clone();
        let id = self.reveal(agent, &call).tool_call_id;
        let (diffs, places) = calls::change(Path::new(&edit.path), &edit.diff);
        self.amend(agent, Some(id), ToolCallUpdateFields::new().content(diffs).locations(places));
    }

    pub(super) fn returned(&mut self, agent: &str, result: &ToolResult) {
        let Some(call) = self.take_call(agent, &result.call_id) else { return };
        let status =
            if result.is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let output = (result.is_error || !call.has_diff).then(|| vec![calls::output(&result.text)]);
        self.amend(agent, call.shown, ToolCallUpdateFields::new().status(status).content(output));
    }

    /// From now on an Agent call is its child's card, and ends when the child does.
    pub(super) fn hand_over(&mut self, parent: &str, call_id: &str) -> Option<ToolCallId> {
        self.take_call(parent, call_id)?.shown
    }

    /// Ends the calls that will get no result, so that none spins for ever.
    pub(super) fn abandon_calls(&mut self, agent: &str) {
        let check = self.tree.get(agent).and_then(|agent| agent.receipt.check.clone());
        let check = check.filter(|check| check.exit_code == Some(0));
        for Call { call, shown, .. } in std::mem::take(&mut self.agent(agent).calls) {
            let passed = check.as_ref().is_some_and(|it| call.input["command"] == *it.command);
            let status = if passed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
            self.amend(agent, shown, ToolCallUpdateFields::new().status(status));
        }
    }

    fn amend(&self, agent: &str, shown: Option<ToolCallId>, fields: ToolCallUpdateFields) {
        if let Some(id) = shown {
            self.send(agent, update(id, fields, false));
        }
    }

    fn call(&mut self, agent: &str, id: &str) -> Option<&mut Call> {
        self.agent(agent).calls.iter_mut().find(|open| open.call.id == id)
    }

    fn take_call(&mut self, agent: &str, id: &str) -> Option<Call> {
        let calls = &mut self.agent(agent).calls;
        calls.iter().position(|open| open.call.id == id).map(|place| calls.remove(place))
    }
}

impl Call {
    fn new(call: &ToolCall, shown: Option<ToolCallId>) -> Self {
        Self { call: call.clone(), shown, is_running: false, has_diff: false }
    }
}
