//! Requests about a folder, which need no conversation: its agent files and stored conversations.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ListSessionsRequest, ListSessionsResponse, SessionInfo};
use deputize::project::Project;
use deputize::{Error, Options};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocking;
use crate::shared::key::provider_of;
use crate::shared::new_agent::NewAgent;

/// The answers to an editor's questions about a new agent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Draft {
    name: String,
    description: String,
    /// Without one, the main model writes it from the description.
    prompt: Option<String>,
    tools: Option<String>,
    model: Option<String>,
    #[serde(default)]
    read_only: bool,
    #[serde(default)]
    strict: bool,
    #[serde(default)]
    for_user: bool,
}

/// The program's options, for the folder that a request names.
pub fn options_in(options: &Options, cwd: PathBuf) -> Result<Options, Error> {
    if !cwd.is_absolute() {
        return Err(Error::Usage("`cwd` must be an absolute path".into()));
    }
    let mut options = options.clone();
    options.folder = Some(cwd);
    Ok(options)
}

pub async fn open(options: &Options, cwd: PathBuf) -> Result<Project, Error> {
    let options = options_in(options, cwd)?;
    blocking(move || Project::open(&options)).await?
}

/// What stands between the user and a first run.
pub async fn setup(project: Project, no_model: Option<Error>) -> Result<Value, Error> {
    let described = move || {
        let providers = project.providers().into_iter().filter(|it| it.key_variable.is_some());
        json!({
            "noModel": no_model.map(|error| error.to_string()),
            "providers": providers.map(|provider| provider.name).collect::<Value>(),
            "programs": crate::shared::models::programs(&project),
            "logins": project.logins(),
            "keysFile": project.keys_file().to_string_lossy(),
            "heldBack": if project.is_trusted() { Vec::new() } else { project.held_back() },
        })
    };
    blocking(described).await
}

/// Names no provider if none was given, and the key does not tell.
pub async fn login(project: Project, provider: Option<String>, key: &str) -> Result<Value, Error> {
    let provider = provider.as_deref().or(provider_of(key));
    if let Some(provider) = provider {
        project.login(provider, key).await?;
    }
    Ok(json!({"provider": provider}))
}

pub async fn agents(options: Options) -> Result<Value, Error> {
    let all = blocking(move || Project::open(&options)?.agents()).await??.agents;
    let described =
        all.iter().filter(|agent| agent.is_delegable() && !agent.is_hidden()).map(|agent| {
            json!({
                "name": agent.name,
                "handle": agent.handle(),
                "description": agent.description,
                "source": agent.source,
            })
        });
    Ok(json!({"agents": described.collect::<Value>()}))
}

pub async fn problems(options: Options) -> Result<Value, Error> {
    let problems = blocking(move || Project::open(&options)?.check_agents(&[])).await??;
    let described = problems.iter().map(|problem| {
        json!({
            "path": problem.path.to_string_lossy(),
            "line": problem.line,
            "level": problem.level,
            "message": problem.message,
        })
    });
    Ok(json!({"problems": described.collect::<Value>()}))
}

pub async fn create(options: Options, draft: Draft) -> Result<Value, Error> {
    let Draft { name, description, prompt, tools, model, read_only, strict, for_user } = draft;
    let is_drafted = prompt.is_none();
    let prompt = prompt.unwrap_or_default();
    let mut agent =
        NewAgent { name, description, prompt, tools, model, read_only, strict, for_user };
    let settings = options.clone();
    let project = blocking(move || Project::open(&settings)).await??;
    // A name that cannot be used is refused before the model is paid.
    agent.path(&project)?;
    if is_drafted {
        agent.prompt = agent.draft_prompt(options, &agent.description).await?;
    }
    let (path, _) = blocking(move || agent.save(&project)).await??;
    Ok(json!({"path": path.to_string_lossy()}))
}

/// Without a folder in the request, those of the folder that the program runs in.
pub async fn conversations(
    options: Options,
    request: ListSessionsRequest,
) -> Result<ListSessionsResponse, Error> {
    if request.cursor.is_some() {
        return Err(Error::Usage("the list has one page, so no cursor is valid".into()));
    }
    let options = match request.cwd {
        Some(cwd) => options_in(&options, cwd)?,
        None => options,
    };
    let stored = blocking(move || Project::open(&options)?.conversations()).await??;
    let sessions = stored.into_iter().map(|it| {
        let updated = jiff::Timestamp::from_millisecond(it.updated_ms).ok();
        SessionInfo::new(it.id, it.folder)
            .title(it.title)
            .updated_at(updated.map(|time| time.to_string()))
    });
    Ok(ListSessionsResponse::new(sessions.collect()))
}
