//! Evaluations on a real model: the embedded one, or the one that `DEPUTIZE_EVAL_MODEL` names.
//! `docs/local-model.md` says how to run them, and has the results.

mod download;
mod lookups;
mod talk;

use std::path::PathBuf;
use std::time::Duration;

use crate::support::*;

/// Long enough for the first download on a slow line.
const LIMIT: Duration = Duration::from_secs(3600);
/// What a download needs of this machine's environment.
const NETWORK: [&str; 4] = ["HF_ENDPOINT", "HTTPS_PROXY", "SSL_CERT_DIR", "SSL_CERT_FILE"];
/// What a model needs that the person who runs the evaluation has named.
const PROVIDERS: [&str; 4] = ["ANTHROPIC_", "GEMINI_", "OLLAMA_", "OPEN"];

/// Where the embedded model is kept between runs.
fn data_folder() -> PathBuf {
    let usual = || PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("model-home");
    std::env::var_os("DEPUTIZE_HOME").map_or_else(usual, PathBuf::from)
}

fn on_real_model(project: &Project) -> Deputize {
    let named = std::env::var("DEPUTIZE_EVAL_MODEL").ok();
    let is_needed = |name: &str| {
        NETWORK.contains(&name)
            || named.is_some() && PROVIDERS.iter().any(|prefix| name.starts_with(prefix))
    };
    let needed = std::env::vars().filter(|(name, _)| is_needed(name));
    needed
        .fold(project.offline(), |program, (name, value)| program.env(&name, value))
        .env("DEPUTIZE_HOME", data_folder())
        .args(&["--model", named.as_deref().unwrap_or("local")])
        .time_limit(LIMIT)
}
