//! The AskUserQuestion tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output};
use crate::types::event::{Ask, Decision};

pub struct AskUserQuestion;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    questions: Vec<Question>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: String,
    header: Option<String>,
    #[serde(default)]
    options: Vec<Choice>,
    multi_select: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    label: String,
    #[serde(default)]
    description: String,
}

impl Builtin for AskUserQuestion {
    type Input = Input;
    const NAME: &str = "AskUserQuestion";
    const DESCRIPTION: &str = "Ask the user to settle a choice that is theirs to make.";
    const ORDER: Order = Order::Writes;

    async fn run(&self, input: Input, Job { cx, .. }: Job<'_>) -> Result<Output, Fault> {
        let questions = cx.session.questions.as_ref().ok_or("Nobody is there to answer.")?;
        let mut answers = Vec::new();
        for Question { question, header, options, multi_select } in input.questions {
            let ask = Ask::Choice {
                question: header.map_or(question.clone(), |header| format!("{header}: {question}")),
                options: options
                    .into_iter()
                    .map(|choice| (choice.label, choice.description))
                    .collect(),
                multiple: multi_select == Some(true),
            };
            answers.push(match questions.ask(&cx.handle, ask).await {
                Decision::Reply(answer) | Decision::Refuse(Some(answer)) => {
                    format!("{question}\nAnswer: {answer}")
                }
                _ => format!("{question}\nThe user chose not to answer."),
            });
        }
        Ok(answers.join("\n\n").into())
    }
}
