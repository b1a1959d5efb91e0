//! The read-only agent that compares the diffs of attempts which nothing else tells apart.

use std::sync::Arc;

use serde_json::json;

use crate::acceptance::Acceptance;
use crate::definition::Definition;
use crate::runtime::plan::Plan;
use crate::runtime::spawn::spawn;
use crate::runtime::worktrees::visible_diff;
use crate::session::{AgentHandle, Context};
use crate::types::best_of::Part;
use crate::types::error::Error;
use crate::types::event::Start;
use crate::types::receipt::{Receipt, Status};
use crate::util::text::{hash, one_line};

const PROMPT: &str = include_str!("../../../agents/prompts/judge.md");

pub fn definition(candidates: &[String]) -> Arc<Definition> {
    let schema = json!({
        "type": "object",
        "properties": {
            "reason": {"type": "string", "description": "What sets it apart, in a sentence or two"},
            "winner": {"type": "string", "enum": candidates},
        },
        "required": ["reason", "winner"],
    });
    Arc::new(Definition {
        tools: Some(["Read", "Grep", "Glob"].map(String::from).into()),
        read_only: true,
        output_schema: Some(schema),
        ..Definition::new("judge", "", PROMPT)
    })
}

/// The best of `candidates`, which are several, and why. Without a verdict, the smallest change.
pub async fn choose<'a>(cx: &Arc<Context>, candidates: &[&'a Receipt]) -> (&'a Receipt, String) {
    let trouble = match hear(cx, candidates).await {
        Ok(Receipt { status: Status::Completed, structured_output: Some(verdict), .. })
            if let Some(winner) = candidates.iter().find(|it| verdict["winner"] == it.id) =>
        {
            let reason = cx.services.secrets.mask(verdict["reason"].as_str().unwrap_or_default());
            return (winner, format!("The judge chose it: {}", one_line(&reason, 1000)));
        }
        Ok(receipt) => receipt.error.unwrap_or(receipt.status.to_string()),
        Err(error) => error.to_string(),
    };
    let smallest = candidates.iter().min_by_key(|it| it.files_changed.len());
    let why = format!(
        "It is the smallest change that passed, and the judge gave no verdict: {}",
        one_line(&trouble, 300)
    );
    (smallest.unwrap_or(&candidates[0]), why)
}

/// The receipt of the judge of these candidates, which is started unless there is one.
async fn hear(cx: &Arc<Context>, candidates: &[&Receipt]) -> Result<Receipt, Error> {
    let run = &cx.run;
    let ids: Vec<String> = candidates.iter().map(|it| it.id.clone()).collect();
    let definition = definition(&ids);
    let part = Some(Part::Judge { candidates: ids, model: stand_in(cx, candidates) });
    let stands = |judge: &Arc<AgentHandle>| {
        let start = judge.start();
        start.part == part && start.run >= run.first
    };
    let judge = match cx.handle.children().into_iter().find(stands) {
        Some(judge) => judge,
        None => {
            let start = Start {
                description: format!("compare {} attempts", candidates.len()),
                reason: "several attempts have passed".into(),
                part,
                ..Start::default()
            };
            let brief = run.brief(&brief(cx, candidates).await?);
            let plan = Plan::new(run, Some(cx), definition, start, Acceptance::default())?;
            spawn(Plan { mail: vec![brief], ..plan })?
        }
    };
    judge.ended().await;
    Ok(judge.receipt())
}

/// A model that has passed, if the judge's own has only failed.
fn stand_in(cx: &Context, candidates: &[&Receipt]) -> Option<String> {
    let usual = &cx.run.main_model.name;
    let has_failed = cx.handle.children().iter().any(|child| {
        child.start().is_attempt()
            && child.read(|it| it.status == Status::Failed && it.model == *usual)
    });
    let has_passed = candidates.iter().any(|it| it.model == *usual);
    (has_failed && !has_passed).then(|| candidates[0].model.clone())
}

/// It has no model's name and no attempt's own account, which would sway it.
async fn brief(cx: &Context, candidates: &[&Receipt]) -> Result<String, Error> {
    let mut text = String::from("Choose the best of these attempts.\n\n");
    for Receipt { id, worktree, files_changed, .. } in candidates {
        let branch = worktree.as_ref().map_or("", |kept| &kept.branch);
        let diff = visible_diff(&cx.session, branch, files_changed).await?;
        // No diff can hold its own hash, and so pass for the end of one.
        let tag = format!("diff-{:.8}", hash(diff.as_bytes()));
        let diff = cx.services.secrets.mask(diff.trim_end());
        text += &format!("The attempt {id}:\n<{tag}>\n{diff}\n</{tag}>\n\n");
    }
    Ok(text + "The task that they had:\n" + &cx.run.typed)
}
