//! What the runtime itself says to an agent.

use crate::acceptance::Mismatch;
use crate::types::message::{Prompt, PromptKind};
use crate::types::receipt::{Receipt, Status};
use crate::util::text::one_line;

pub const REPEATING: &str = "Warning: you have made the same call with the same result 3 times in a row. \
    Try something else, or report. At 6 you will be stopped.";
pub const INTERRUPTED: &str = "This call was interrupted, and was not repeated. It may have done all, some or none \
    of its work: check before you rely on it or run it again.";
pub const NOT_STARTED: &str = "You were stopped before this call began, so none of its work is done. \
    Make the call again if it is still wanted.";
const CARRY_ON: &str = "Carry on with your task.";
const REPORT_ALL: &str = "Only your next final message is passed on, so it must hold all that you have not yet reported.";

pub fn go_on_writing() -> Prompt {
    PromptKind::Continue.saying(
        "Your answer was cut off by the output limit, and no tool call in it was run. Continue \
         exactly where it stopped. If you were making a call, make it again, in smaller pieces.",
    )
}

pub fn last_turn() -> Prompt {
    PromptKind::LastTurn.saying(
        "This is your last turn. Call no tools: report what you have, and what is left undone.",
    )
}

pub fn instructions(text: &str) -> Prompt {
    let text = if text.trim().is_empty() { "There are none now." } else { text };
    PromptKind::Instructions.saying(format!(
        "The project's instructions have changed. These replace those that you were given.\n\n{text}"
    ))
}

pub fn plan_mode(is_on: bool) -> Prompt {
    if !is_on {
        return PromptKind::PlanModeOff.saying("Plan mode is off: you may change files again.");
    }
    PromptKind::PlanModeOn.saying(
        "Plan mode is on: you and every subagent are read-only. Hand the research to the Plan \
         subagent, then answer with a plan for the user to accept, under the heading `# Plan`. Leave \
         that heading out of any other answer. Do not start on the work.",
    )
}

pub fn empty_report() -> Prompt {
    PromptKind::EmptyReport.saying("Your last message was empty. Write your report now.")
}

pub fn bare_verdict() -> Prompt {
    PromptKind::BareVerdict.saying(
        "The words before your verdict may change its meaning. Reply with your verdict alone, on \
         one line, with nothing before or after it.",
    )
}

pub fn bad_report(why: &Mismatch) -> Prompt {
    PromptKind::BadReport.saying(format!(
        "Your report was not accepted. The reason: {why}\nSend it again, as JSON and nothing else."
    ))
}

/// What an agent that ended so is told when its task is taken up.
pub fn carry_on(ending: &Receipt) -> Option<Prompt> {
    match (ending.status, &ending.error) {
        (Status::Completed, _) => None,
        (Status::CheckFailed, Some(why)) => {
            let text = format!("{CARRY_ON} It ended like this: {}", one_line(why, 600));
            Some(PromptKind::CarryOn.saying(text))
        }
        _ => Some(take_up_task()),
    }
}

pub fn take_up_task() -> Prompt {
    PromptKind::CarryOn.saying(CARRY_ON)
}

pub fn user_to_main(text: &str) -> Prompt {
    PromptKind::FromUser.saying(format!("A message from the user:\n{text}"))
}

pub fn user_to_subagent(text: &str) -> Prompt {
    user_to_main(&format!("{text}\n\n{REPORT_ALL}"))
}

pub fn parent_to_subagent(text: &str) -> Prompt {
    PromptKind::FromParent
        .saying(format!("A message from the agent that briefed you:\n{text}\n\n{REPORT_ALL}"))
}

/// What an agent is told whose change does not merge, since `why`. `base` has the newer files.
pub fn repair(why: &str, base: &str, conflicts: &[String]) -> Prompt {
    let mut text = format!(
        "Your change conflicts with newer work, and was not merged, since {}\n\nYour worktree now has \
         that work too, and `git diff {base:.12}` shows your change on top of it. ",
        why.trim_end()
    );
    if !conflicts.is_empty() {
        text += &format!(
            "Resolve the conflicts in {}. Between the markers, your side comes first. ",
            conflicts.join(", ")
        );
    }
    text += "Repair your change so that both it and the newer work do what they were meant to, and \
             then report in one line. You get one try.";
    PromptKind::CarryOn.saying(text)
}
