//! Talk gets an answer in words, and work still gets a tool.

use super::on_real_model;
use crate::support::*;

#[test]
#[ignore = "needs a real model"]
fn only_work_calls_a_tool() {
    for (prompt, is_work) in
        [("hello", false), ("What is a closure?", false), ("Run git status", true)]
    {
        let flags = ["-p", prompt, "--output-format", "stream-json"];
        let run = on_real_model(&Project::new()).run(&flags).success();
        assert_eq!(run.stdout.contains(r#""type":"tool_use""#), is_work, "{}", run.stdout);
    }
}
