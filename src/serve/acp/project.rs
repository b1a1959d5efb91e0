//! Requests about a folder, which need no conversation: its agent files and stored conversations.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ListSessionsRequest, ListSessionsResponse, SessionInfo};
use deputize::{Error, NewAgent, Options, Project};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocking;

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

pub async fn agents(options: Options) -> Result<Value, Error> {
    let all = blocking(move || Project::open(&options)?.agents()).await??.agents;
    let all = all.iter().map(|listed| &listed.definition);
    let described = all.filter(|agent| agent.is_delegable() && !agent.is_hidden()).map(|agent| {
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
    let project = blocking(move || Project::open(&options)).await??;
    let mut agent = NewAgent::default();
    (agent.name, agent.description) = (draft.name, draft.description);
    (agent.tools, agent.model) = (draft.tools, draft.model);
    (agent.read_only, agent.strict, agent.for_user) =
        (draft.read_only, draft.strict, draft.for_user);
    // A name that cannot be used is refused before the model is paid.
    project.new_agent_path(&agent)?;
    agent.prompt = match draft.prompt {
        Some(prompt) => prompt,
        None => project.draft_prompt(&agent, &agent.description).await?,
    };
    let (path, _) = blocking(move || project.create_agent(&agent)).await??;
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
