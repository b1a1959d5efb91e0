//! Writing an agent file, for `agents new`, the chat and editors.

use std::fs::DirEntry;
use std::io::Write;
use std::path::PathBuf;

use deputize::project::{Problem, Project};
use deputize::{Conversation, Definition, Error, Options, Task};

const DRAFTER: &str = include_str!("../../agents/prompts/drafter.md");

/// Starting points for a tool list: what it may do, and its tools. One with a list is read-only.
pub const REACHES: [(&str, &str, Option<&str>); 3] = [
    ("Read", "Read and search files", Some("Read, Glob, Grep")),
    ("Read and run", "Commands too, but it cannot change files", Some("Read, Glob, Grep, Bash")),
    ("Everything", "Every tool, within your permission mode", None),
];

/// What goes in a new agent file.
#[derive(Clone, Debug, Default)]
pub struct NewAgent {
    /// Its name, which is also its file's: letters, digits, `-` and `_`.
    pub name: String,
    /// When a parent should delegate to it.
    pub description: String,
    /// Its system prompt. [`Self::draft_prompt`] can write one.
    pub prompt: String,
    /// Its tools, as in `Read, Bash(git diff:*)`. `None` means all.
    pub tools: Option<String>,
    /// Its model. `None` means its parent's.
    pub model: Option<String>,
    /// It cannot change the user's files, even through the shell.
    pub read_only: bool,
    /// It starts only when the user names it.
    pub strict: bool,
    /// It goes among the user's agents, not the project's.
    pub for_user: bool,
}

impl NewAgent {
    fn text(&self) -> String {
        let settings = [
            ("name", Some(self.name.as_str())),
            ("description", Some(self.description.trim())),
            ("model", self.model.as_deref()),
            ("tools", self.tools.as_deref()),
            ("disallowedTools", self.read_only.then_some("Edit, Write")),
            ("invocation", self.strict.then_some("strict")),
        ];
        let line = |(key, value): (&str, Option<&str>)| Some(format!("{key}: {}\n", yaml(value?)));
        let header: String = settings.into_iter().filter_map(line).collect();
        format!("---\n{header}---\n{}\n", self.prompt.trim())
    }

    /// Where it would be saved. An error if its name cannot be a file's, or the file exists.
    pub fn path(&self, project: &Project) -> Result<PathBuf, Error> {
        let name = &self.name;
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > 100 {
            return Err(Error::Usage(format!(
                "`{name}` cannot name an agent; use up to 100 letters, digits and hyphens, as in test-runner"
            )));
        }
        let folder = project.agents_folder(self.for_user);
        let file = format!("{name}.md");
        // Names of agents do not tell capitals apart.
        let mut present = folder.read_dir().into_iter().flatten().flatten();
        let is_alike = |other: &DirEntry| {
            other.file_name().to_string_lossy().to_lowercase() == file.to_lowercase()
        };
        match present.find(is_alike) {
            Some(other) => Err(Error::Usage(format!(
                "{} already exists; edit it, or choose another name",
                other.path().display()
            ))),
            None => Ok(folder.join(file)),
        }
    }

    /// Saves it, never over another file. Returns the file and what a check of it finds.
    pub fn save(&self, project: &Project) -> Result<(PathBuf, Vec<Problem>), Error> {
        let path = self.path(project)?;
        if self.description.trim().is_empty() || self.prompt.trim().is_empty() {
            return Err(Error::Usage("an agent needs a description and a prompt".into()));
        }
        let write = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::File::create_new(&path)?.write_all(self.text().as_bytes())
        };
        write()
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
        // The check of all files also tells whether this one has won its name, or taken another's.
        let name = format!("`{}` in ", self.name.to_lowercase());
        let mut problems = project.check_agents(&[])?;
        problems.retain(|problem| {
            problem.path == path || problem.message.to_lowercase().contains(&name)
        });
        Ok((path, problems))
    }

    /// Has the main model write a system prompt for the job that `wish` describes.
    pub async fn draft_prompt(&self, options: Options, wish: &str) -> Result<String, Error> {
        let mut drafter = Definition::new("prompt-drafter", "Drafts an agent's prompt.", DRAFTER);
        drafter.tools = Some(Vec::new());
        let tools = self.tools.as_deref().unwrap_or("all");
        let access = if self.read_only { "; it is read-only" } else { "" };
        let task = Task::new(
            &drafter.name,
            format!("Job: {wish}\nName: {}\nTools: {tools}{access}", self.name),
        );

        let conversation = Conversation::builder(options).agent(drafter).open()?;
        let outcome = conversation
            .batch(&format!("Draft the agent {}", self.name))?
            .start(task)
            .await?
            .outcome()
            .await;
        if !outcome.is_completed() {
            let why = outcome.main.error.unwrap_or_default();
            return Err(Error::Failed(format!("the model wrote no prompt: {why}")));
        }
        let draft = outcome.main.report.trim();
        let fenced =
            draft.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        Ok(fenced.unwrap_or(draft).trim().to_owned())
    }
}

/// `text` as a YAML value on one line: bare if it reads back so, else quoted as JSON is.
fn yaml(text: &str) -> String {
    if text.trim().is_empty() {
        return "[]".into();
    }
    let reads_back =
        serde_saphyr::from_str::<serde_json::Value>(text).is_ok_and(|read| read == text);
    if reads_back && !text.contains('\n') {
        text.into()
    } else {
        serde_json::json!(text).to_string()
    }
}
