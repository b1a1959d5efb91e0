//! `deputize doctor`.

use deputize::console::{exit, harmless, say};
use deputize::project::{Finding, Health, Project};
use deputize::{Error, Options};

#[derive(clap::Args)]
pub struct Args {
    /// Try this model with about ten small requests: streaming, tools, a subagent, usage, caching
    #[arg(long, value_name = "M")]
    model: Option<String>,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    match args.model {
        Some(model) => probe(&model).await,
        None => report(),
    }
}

/// It succeeds whatever it finds, unless the settings cannot be read.
fn report() -> Result<u8, Error> {
    let findings = Project::diagnose(&Options::default())?;
    findings.iter().for_each(show);
    let is_unreadable =
        findings.iter().any(|it| it.topic == "settings" && it.health == Health::Broken);
    Ok(if is_unreadable { exit::USAGE } else { exit::COMPLETED })
}

async fn probe(model: &str) -> Result<u8, Error> {
    let mut code = exit::COMPLETED;
    let found = |finding: Finding| {
        show(&finding);
        if finding.health == Health::Broken {
            code = exit::FAILED;
        }
    };
    Project::open(&Options::default())?.probe(model, found).await?;
    Ok(code)
}

fn show(finding: &Finding) {
    let mark = match finding.health {
        Health::Good => "ok",
        Health::Limited => "warning",
        _ => "error",
    };
    let text = harmless(&finding.text).replace('\n', &format!("\n{:21}", ""));
    say(&format!("{mark:8}{:13}{text}", finding.topic));
}
