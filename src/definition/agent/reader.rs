//! One agent file, an `AGENTS.md`, or the text of `--agents`, into definitions.

use std::path::Path;

use serde_json::{Map, Value};

use super::definition::{Definition, Source};
use super::fields;
use crate::definition::format::agents_md::{self, Kind};
use crate::definition::format::frontmatter::{self, Document};
use crate::definition::format::keys::Key;
use crate::definition::format::problem::Problem;
use crate::definition::format::products::Format;
use crate::definition::format::{guidance, text};
use crate::types::error::Error;

/// Reads the value of `--agents`: an object of agents by name, each with its text in `prompt`.
pub fn parse_agents_json(text: &str) -> Result<Vec<Definition>, Error> {
    let wrong = |why: String| {
        let example = r#"{"reviewer": {"description": "…", "prompt": "…"}}"#;
        Error::usage(format!("--agents: {why}. Write it like {example}"))
    };
    let agents: Map<String, Value> = crate::config::parse_json(text)
        .map_err(|error| wrong(format!("not a JSON object ({error})")))?;
    let read = |(name, settings): (String, Value)| {
        let Value::Object(mut settings) = settings else {
            return Err(wrong(format!("`{name}` is not an object")));
        };
        settings.insert("name".into(), name.clone().into());
        let mut agent = Definition::default();
        fields::apply(&mut agent, &frontmatter::locate(settings, "", 1)).map_err(|problem| {
            Error::usage(format!("--agents: in `{name}`, {}", problem.message))
        })?;
        if agent.name.is_empty() || agent.prompt.is_empty() {
            return Err(wrong(format!("`{name}` needs a name and a `prompt`")));
        }
        agent.read_guidance(1);
        Ok(agent)
    };
    agents.into_iter().map(read).collect()
}

/// Reads the file at `path`. A README is not an agent and is no problem either.
pub fn read_file(
    path: &Path,
    format: Format,
    source: Source,
) -> Result<Option<Definition>, Problem> {
    let text = text::read(path).map_err(|error| Problem::error(path, error.to_string()))?;
    read_text(&text, path, format, source)
}

/// The name of the agent that a file which did not load was meant to define.
pub fn intended_name(path: &Path) -> String {
    let text = text::read_lossy(path);
    let written = text.lines().find_map(|line| {
        let value = line.strip_prefix("name")?.trim_start().strip_prefix([':', '='])?;
        let value = value.split(" #").next()?;
        Some(text::one_line(value.trim().trim_matches(['"', '\''])))
    });
    written.filter(|name| !name.is_empty()).unwrap_or_else(|| name_from(path))
}

pub fn read_text(
    text: &str,
    path: &Path,
    format: Format,
    source: Source,
) -> Result<Option<Definition>, Problem> {
    let document = if path.extension().is_some_and(|extension| extension == "toml") {
        Some(toml_document(text, path)?)
    } else {
        frontmatter::parse(text, Key::names_setting)
            .map_err(|error| Problem::error(path, error.to_string()).at(1))?
    };
    let is_agent = |document: &Document| {
        document
            .fields
            .iter()
            .any(|field| Key::names_setting(&field.key) || Key::find(&field.key, format).is_some())
    };
    let document = match document {
        Some(document) if is_agent(&document) || source == Source::Plugin => document,
        // In a plugin, every file among the agents is one.
        None if source == Source::Plugin => {
            Document { body: text.to_owned(), body_line: 1, ..Document::default() }
        }
        _ => return skip(text, path),
    };

    let blank_lines = document.body.lines().take_while(|line| line.trim().is_empty()).count();
    let mut agent = Definition {
        prompt: document.body.trim().to_owned(),
        path: Some(path.to_owned()),
        format,
        source,
        ..Definition::default()
    };
    if let Some((line, cause)) = &document.recovered {
        let fix = "put the value in quotes, or indent it under `>`";
        agent.warn_at(
            *line,
            format!("the frontmatter is not valid YAML ({cause}) and was read key by key; {fix}"),
        );
    }
    fields::apply(&mut agent, &document.fields)?;
    if agent.name.is_empty() {
        agent.name = name_from(path);
    }
    agent.read_guidance(document.body_line + blank_lines);
    Ok(Some(agent))
}

/// The agents that an `AGENTS.md` defines, and remarks on headings that nearly do.
pub fn read_agents_md(text: &str, path: &Path) -> (Vec<Definition>, Vec<Problem>) {
    let lines: Vec<_> = text.lines().collect();
    let mut agents = Vec::new();
    let mut problems = Vec::new();
    for section in agents_md::sections(text) {
        let line = section.lines.start + 1;
        let body = &lines[line..section.lines.end];
        let fix = match section.kind {
            Kind::Other => continue,
            Kind::OneWord => {
                "to make it one, put a hyphen in its name, or put it under a `# Subagents` title"
            }
            Kind::Agent if body.iter().all(|line| line.trim().is_empty()) => {
                "write its prompt below the heading"
            }
            Kind::Agent => {
                agents.push(read_section(section.heading, body, path, line));
                continue;
            }
        };
        let message = format!("`## {}` is not an agent: {fix}", section.heading);
        problems.push(Problem::warning(path, message).at(line));
    }
    (agents, problems)
}

fn read_section(name: &str, body: &[&str], path: &Path, line: usize) -> Definition {
    let prompt = body.join("\n");
    let mut agent = Definition {
        name: name.to_owned(),
        description: guidance::first_paragraph(&prompt),
        prompt,
        path: Some(path.to_owned()),
        format: Format::AgentsMd,
        source: Source::Project,
        ..Definition::default()
    };
    agent.file.lines.push((Key::Name, line));
    agent.read_guidance(line + 1);
    for (text, line) in body.iter().zip(line + 1..) {
        let key = text.split_once(':').map_or("", |(key, _)| key.trim_matches([' ', '-', '*']));
        let known = Key::find(key, Format::AgentsMd);
        if known.is_some_and(|key| key.is_restriction() || key == Key::Model) {
            let fix = "move the agent to a file in .deputize/agents/";
            agent.warn_at(line, format!("`{key}` here is only prompt text; to enforce it, {fix}"));
        }
    }
    agent.prompt = agent.prompt.trim().to_owned();
    agent
}

fn toml_document(text: &str, path: &Path) -> Result<Document, Problem> {
    let map = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let message = format!("the file is not valid TOML: {}", error.message());
        Problem::error(path, message).at(before.map(|before| before.matches('\n').count() + 1))
    })?;
    let fields = frontmatter::locate(map, text, 1);
    let prompt = fields.iter().find(|field| field.key == "developer_instructions");
    Ok(Document {
        body_line: prompt.map_or(1, |field| field.line + 1),
        fields,
        ..Document::default()
    })
}

fn skip(text: &str, path: &Path) -> Result<Option<Definition>, Problem> {
    if stem(path).eq_ignore_ascii_case("readme") {
        tracing::debug!(path = %path.display(), "skipped a README among agent files");
        return Ok(None);
    }
    let message = "skipped: it has no frontmatter with an agent's settings; start the file with \
                   `---`, `name:`, `description:` and `---` lines";
    let was_meant = text
        .lines()
        .take(8)
        .any(|line| line.starts_with("name:") || line.starts_with("description:"));
    let problem =
        if was_meant { Problem::error(path, message) } else { Problem::warning(path, message) };
    Err(problem.at(1))
}

fn name_from(path: &Path) -> String {
    text::one_line(stem(path).trim_end_matches(".agent"))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
