//! An agent's system prompt and tool list. They are made once and never change, since prompt
//! caches and thinking signatures depend on them.

use serde::{Deserialize, Serialize};

use crate::journal::Journal;
use crate::types::error::Error;
use crate::types::message::ToolSpec;
use crate::util::text::hash;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The hash of the project's instructions that `system` holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// What finds it in the store.
    #[serde(skip)]
    pub hash: String,
    /// Its bytes in a request, roughly.
    #[serde(skip)]
    pub size: usize,
}

impl Setup {
    pub fn store(
        journal: &Journal,
        system: String,
        tools: Vec<ToolSpec>,
        instructions: &str,
    ) -> Self {
        let instructions = Some(hash(instructions.as_bytes()));
        let mut setup = Self { system, tools, instructions, hash: String::new(), size: 0 };
        let stored = serde_json::json!(setup).to_string().into_bytes();
        setup.size = stored.len();
        setup.hash = journal.keep(stored);
        setup
    }

    pub async fn load(journal: &Journal, hash: &str) -> Result<Self, Error> {
        let stored = journal.blob(hash).await?;
        let setup = serde_json::from_slice(&stored)
            .map_err(|error| Error::failed(format!("the store is damaged: {error}")))?;
        Ok(Self { hash: hash.to_owned(), size: stored.len(), ..setup })
    }
}
