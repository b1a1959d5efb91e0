//! `deputize agents test`.

use std::collections::BTreeMap;

use deputize::console::{count, note, say};
use deputize::eval::{Case, Eval, Suite, Trial};
use deputize::project::Project;
use deputize::{Error, Invocation, Options, Source};
use serde_json::json;

use crate::cli::eval::follow;
use crate::cli::table::table;

#[derive(Default, clap::Args)]
#[command(
    after_help = "The prompts are each agent's \"When to use\" and \"When NOT to use\" lists, \
    and the examples in its description. Each takes one request. Nothing is run. Exits with 3 on a miss."
)]
pub struct Args {
    /// The agents to test [default: the project's and your own]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Try this prompt instead, which should go to the one agent that is named
    #[arg(long = "prompt", value_name = "TEXT", allow_hyphen_values = true)]
    prompts: Vec<String>,
    /// The model that picks
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Print each prompt with what was picked
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn for_prompt(name: String, prompt: String) -> Self {
        Self { names: vec![name], prompts: vec![prompt], ..Self::default() }
    }
}

pub async fn run(project: &Project, mut options: Options, args: Args) -> Result<u8, Error> {
    let cases = cases(project, &args)?;
    options.model = args.model;
    let line = |trial: &Trial| match &trial.error {
        Some(why) => format!("MISS {} ({why})", trial.case),
        None if trial.agents.is_empty() => format!("ok   {} (it picked no subagent)", trial.case),
        None => format!("ok   {} (it picked {})", trial.case, trial.agents.join(", ")),
    };
    let (report, code) = follow(&Eval::new(Suite::new(cases.clone()), options), line).await?;

    let by_name: BTreeMap<_, _> = cases.iter().map(|case| (&case.name, case)).collect();
    let mut scores: BTreeMap<&String, (usize, usize)> = BTreeMap::new();
    let mut taken: BTreeMap<(&String, &String), usize> = BTreeMap::new();
    let mut prompts = Vec::new();
    for trial in &report.trials {
        let case = by_name[&trial.case];
        let Some(agent) = case.expect_agent.first().or(case.avoid_agent.as_ref()) else { continue };
        let should_pick = case.avoid_agent.is_none();
        let (right, all) = scores.entry(agent).or_default();
        (*right, *all) = (*right + usize::from(trial.passed), *all + 1);
        for other in trial.agents.iter().filter(|_| should_pick && !trial.passed) {
            *taken.entry((other, agent)).or_default() += 1;
        }
        prompts.push(json!({
            "agent": agent, "prompt": case.prompt, "should_pick": should_pick,
            "picked": trial.agents, "passed": trial.passed,
        }));
    }
    if args.json {
        let taken =
            taken.iter().map(|((by, from), count)| json!({"by": by, "from": from, "count": count}));
        let taken = Vec::from_iter(taken);
        say(&format!(
            "{:#}",
            json!({"prompts": prompts, "taken": taken, "unfinished": report.unfinished})
        ));
    } else if !scores.is_empty() {
        let rows = scores
            .iter()
            .map(|(agent, (right, all))| [agent.to_string(), format!("{right} of {all}")]);
        say(&table(["AGENT", "RIGHT"], rows));
        for ((by, from), times) in taken {
            say(&format!("{by} takes {} from {from}.", count(times, "prompt")));
        }
    }
    Ok(code)
}

fn cases(project: &Project, args: &Args) -> Result<Vec<Case>, Error> {
    if !args.prompts.is_empty() && args.names.len() != 1 {
        return Err(Error::Usage("with --prompt, name the one agent that should get it".into()));
    }
    if args.prompts.iter().any(|prompt| prompt.trim().is_empty()) {
        return Err(Error::Usage(
            "--prompt is empty; give a request that the agent should get".into(),
        ));
    }
    let mut agents =
        args.names.iter().map(|name| project.agent(name)).collect::<Result<Vec<_>, _>>()?;
    if agents.is_empty() {
        agents = project.agents()?.agents;
        agents.retain(|agent| !matches!(agent.source, Source::Builtin | Source::Plugin));
    }
    let mut cases = Vec::new();
    for agent in agents {
        let name = &agent.name;
        let own = match &args.prompts[..] {
            [] => Case::all_of(&agent),
            given => given.iter().map(|prompt| Case::for_agent(name, prompt)).collect(),
        };
        if agent.invocation == Invocation::Strict || !agent.is_delegable() {
            note(&format!("{name} is not tested: it starts only when you name it."));
        } else if own.is_empty() {
            note(&format!("{name} is not tested: it has no \"When to use\" list and no example."));
        } else {
            cases.extend(own);
        }
    }
    if cases.is_empty() {
        return Err(Error::Usage(
            "there is nothing to test. Give an agent a \"When to use:\" list, or run `deputize agents test NAME --prompt TEXT`".into(),
        ));
    }
    Ok(cases)
}
