//! The TodoWrite tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output};
use crate::types::event::{EventKind, Todo, TodoStatus};

pub struct TodoWrite;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    todos: Vec<Todo>,
}

impl Builtin for TodoWrite {
    type Input = Input;
    const NAME: &str = "TodoWrite";
    const DESCRIPTION: &str =
        "Replace your to-do list, which the user sees. For work of three steps or more.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, Input { todos }: Input, job: Job<'_>) -> Result<Output, Fault> {
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let text = format!("The list is updated: {done} of {} done.", todos.len());
        job.cx.emit(EventKind::Todos(todos));
        Ok(text.into())
    }
}
