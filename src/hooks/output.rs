//! Reading what hooks decide.

use serde_json::Value;

use crate::config::HookEvent;
use crate::session::Services;
use crate::shell::Exit;

const LONGEST_TEXT: usize = 10_000;

/// What the hooks of one moment said, taken together.
#[derive(Default)]
pub struct Fired {
    /// Why the thing must not happen.
    pub block: Option<String>,
    pub permission: Option<Permission>,
    pub updated_input: Option<Value>,
    pub updated_output: Option<String>,
    /// Notes for the model.
    pub context: Vec<String>,
    /// Why the whole run must stop.
    pub halt: Option<String>,
    /// For the user, unless an agent's receipt has taken them.
    pub warnings: Vec<String>,
}

/// Of several hooks' opinions, the later here wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Allow,
    /// With the hook's reason.
    Ask(String),
}

impl Fired {
    /// Adds one hook's objection to those of the others.
    pub(super) fn add_objection(&mut self, why: Option<&str>) {
        let why = reason(why);
        self.block =
            Some(self.block.take().map_or(why.clone(), |others| format!("{others}\n{why}")));
    }

    pub(super) fn read(
        &mut self,
        event: HookEvent,
        exit: &Exit,
        services: &Services,
    ) -> serde_json::Result<()> {
        let masked = services.secrets.mask(&exit.stdout);
        let said = masked.trim();
        if !said.starts_with('{') {
            let is_heard = matches!(
                event,
                HookEvent::SessionStart
                    | HookEvent::UserPromptSubmit
                    | HookEvent::UserPromptExpansion
            );
            if is_heard && exit.code == Some(0) && !said.is_empty() {
                self.context.push(capped(said));
            }
            return Ok(());
        }
        let output: Value = serde_json::from_str(said)?;
        let specific = &output["hookSpecificOutput"];
        let request = &specific["decision"];
        if output["continue"] == false {
            self.halt = Some(reason(output["stopReason"].as_str()));
        }
        if let Some(message) = output["systemMessage"].as_str() {
            self.warnings.push(capped(message));
        }
        let opinions = [
            (&output["decision"], &output["reason"]),
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
            (&request["behavior"], &request["message"]),
        ];
        for (opinion, why) in opinions {
            match opinion.as_str().map(str::to_lowercase).as_deref() {
                Some("block" | "deny") => self.add_objection(why.as_str()),
                Some("ask" | "defer") => {
                    self.permission = Some(Permission::Ask(reason(why.as_str())))
                }
                Some("approve" | "allow") => {
                    self.permission = self.permission.take().max(Some(Permission::Allow))
                }
                None | Some("" | "continue") => {}
                Some(other) => {
                    self.permission = Some(Permission::Ask(format!(
                        "its decision `{other}` is not allow, ask or deny"
                    )))
                }
            }
        }
        if request["interrupt"] == true {
            self.halt = Some(reason(request["message"].as_str()));
        }
        // A hook may hand a secret to a call.
        let unmasked = &serde_json::from_str::<Value>(&exit.stdout)?["hookSpecificOutput"];
        let input = [&unmasked["updatedInput"], &unmasked["decision"]["updatedInput"]]
            .into_iter()
            .find(|it| it.is_object());
        self.updated_input = input.cloned().or(self.updated_input.take());
        match &specific["updatedToolOutput"] {
            Value::Null => {}
            new => {
                self.updated_output =
                    Some(new.as_str().map_or_else(|| new.to_string(), str::to_owned))
            }
        }
        self.context.extend(specific["additionalContext"].as_str().map(capped));
        Ok(())
    }
}

fn capped(text: &str) -> String {
    text.trim().chars().take(LONGEST_TEXT).collect()
}

fn reason(given: Option<&str>) -> String {
    capped(given.filter(|text| !text.trim().is_empty()).unwrap_or("no reason given"))
}
