//! What the runtime itself says to an agent. Stored histories are read by these very texts.

pub const CONTINUE: &str = "Your answer was cut off by the output limit, and no tool call in it was run. \
    Continue exactly where it stopped. If you were making a call, make it again, in smaller pieces.";
pub const EMPTY: &str = "Your last message was empty. Write your report now.";
pub const LAST_TURN: &str =
    "This is your last turn. Call no tools: report what you have, and what is left undone.";
pub const PLAN_MODE: &str = "Plan mode is on: you and every subagent are read-only. Hand the research to the Plan \
    subagent, then answer with a plan for the user to accept. Do not start on the work.";
pub const PLAN_MODE_OVER: &str = "Plan mode is off: you may change files again.";
pub const REPEATING: &str = "Warning: you have made the same call with the same result 3 times in a row. \
    Try something else, or report. At 6 you will be stopped.";
pub const INTERRUPTED: &str = "This call was interrupted, and was not repeated. It may have done all, some or none \
    of its work: check before you rely on it or run it again.";
pub const CARRY_ON: &str = "Carry on with your task.";
/// Starts a message from the user or the agent's parent.
pub const MESSAGE: &str = "A message from ";
pub const BARE_VERDICT: &str = "The words before your verdict may change its meaning. Reply with your \
    verdict alone, on one line, with nothing before or after it.";
