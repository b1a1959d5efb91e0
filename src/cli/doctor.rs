//! `deputize doctor`.

use deputize::project::{Health, Project};
use deputize::{Error, Options};

use deputize::console::exit;
use deputize::console::{harmless, say};

/// It is a report, so it succeeds whatever it finds, unless the settings cannot be read.
pub async fn run() -> Result<u8, Error> {
    let findings = Project::diagnose(&Options::default())?;
    for finding in &findings {
        let mark = match finding.health {
            Health::Good => "ok",
            Health::Limited => "warning",
            _ => "error",
        };
        let text = harmless(&finding.text).replace('\n', &format!("\n{:21}", ""));
        say(&format!("{mark:8}{:13}{text}", finding.topic));
    }
    let is_unreadable =
        findings.iter().any(|it| it.topic == "settings" && it.health == Health::Broken);
    Ok(if is_unreadable { exit::USAGE } else { exit::COMPLETED })
}
