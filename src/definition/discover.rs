//! Finding agent files, in the order in which they win a name.

use std::path::{Path, PathBuf};

use super::agent::{Definition, Format, Source};
use super::files::Files;
use super::problem::{Level, Problem};
use super::settle::{Context, is_within, settle};
use super::{agents_md, reader, text};
use crate::config::Places;

/// Each format's folder in a project, and in the user's home.
const FOLDERS: [(Format, &str, &str); 9] = [
    (Format::Deputize, ".deputize/agents", ""),
    (Format::Claude, ".claude/agents", ".claude/agents"),
    (Format::Verdent, ".verdent/subagents", ".verdent/subagents"),
    (Format::Codex, ".codex/agents", ".codex/agents"),
    (Format::OpenCode, ".opencode/agents", ".config/opencode/agents"),
    (Format::OpenCode, ".opencode/agent", ".config/opencode/agent"),
    (Format::Gemini, ".gemini/agents", ".gemini/agents"),
    (Format::Copilot, ".github/agents", ".copilot/agents"),
    (Format::Cursor, ".cursor/agents", ".cursor/agents"),
];

/// What some files held.
#[derive(Debug, Default)]
pub struct Found {
    pub agents: Vec<Definition>,
    pub problems: Vec<Problem>,
    /// Links that were not followed, because they leave an untrusted project.
    pub links_out: Vec<PathBuf>,
}

/// The project's folders from the working one up to the root.
pub fn project_folders(places: &Places) -> impl Iterator<Item = &Path> {
    places.cwd.ancestors().take_while(|folder| folder.starts_with(&places.root))
}

/// The agents of the project and then the user's.
pub fn everywhere(context: &Context) -> Found {
    let places = &context.places;
    let users = FOLDERS.map(|(format, _, folder)| match format {
        Format::Deputize => (format, places.config.join("agents")),
        _ => (format, places.home.join(folder)),
    });
    let mut found = Found::default();
    let mut files = Files::default();
    for folder in project_folders(places) {
        for (format, name, _) in FOLDERS {
            let folder = folder.join(name);
            // In the home folder itself, these are the user's own files.
            if !users.iter().any(|(_, users)| *users == folder) {
                found.add_folder(&mut files, &folder, format, Source::Project, context);
            }
        }
        let file = folder.join(agents_md::FILE_NAME);
        if file.is_file() {
            found.add_agents_md(&file, context);
        }
    }
    for (format, folder) in users {
        found.add_folder(&mut files, &folder, format, Source::User, context);
    }
    found.links_out.append(&mut files.links_out);
    found.problems.append(&mut files.problems);
    found
}

/// The agents in these files and folders, wherever they are.
pub fn in_paths(paths: &[PathBuf], context: &Context) -> Found {
    let mut found = Found::default();
    let mut files = Files::default();
    for path in paths {
        let listed = if path.is_dir() {
            files.under(path, &["md", "toml"], None)
        } else {
            vec![path.clone()]
        };
        if listed.is_empty() {
            found.problems.push(Problem::warning(path, "the folder holds no .md or .toml file"));
        }
        for file in listed {
            if file.ends_with(agents_md::FILE_NAME) {
                found.add_agents_md(&file, context);
            } else {
                let format = format_of(&context.places.cwd.join(&file));
                found.add(read(&file, format, Source::Project, context));
            }
        }
    }
    found.problems.append(&mut files.problems);
    found
}

fn format_of(file: &Path) -> Format {
    let by_folder = file.ancestors().find_map(|folder| {
        let is_it = |name: &str| !name.is_empty() && folder.ends_with(name);
        FOLDERS.iter().find(|(_, project, user)| is_it(project) || is_it(user))
    });
    match (by_folder, file.to_string_lossy()) {
        (_, name) if name.ends_with(".toml") => Format::Codex,
        (Some((format, ..)), _) => *format,
        (None, name) if name.ends_with(".agent.md") => Format::Copilot,
        _ => Format::Deputize,
    }
}

type Outcome = Result<Option<Definition>, Problem>;

fn read(file: &Path, format: Format, source: Source, context: &Context) -> Outcome {
    let mut agent = reader::read_file(file, format, source)?;
    agent.iter_mut().for_each(|agent| settle(agent, context));
    Ok(agent)
}

impl Found {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Ok(agent) => self.agents.extend(agent),
            Err(problem) if problem.level == Level::Error => {
                let (name, path) = (reader::intended_name(&problem.path), problem.path.clone());
                let mut holder = Definition { name, path: Some(path), ..Definition::default() };
                (holder.written.disabled, holder.written.fault) = (true, Some(problem));
                self.agents.push(holder);
            }
            Err(problem) => self.problems.push(problem),
        }
    }

    fn add_folder(
        &mut self,
        files: &mut Files,
        folder: &Path,
        format: Format,
        source: Source,
        context: &Context,
    ) {
        let listed = files.under(folder, &["md", "toml"], context.fence(source));
        let read = |file: &PathBuf| {
            let is_toml = file.extension().is_some_and(|extension| extension == "toml");
            read(file, if is_toml { Format::Codex } else { format }, source, context)
        };
        map_in_parallel(&listed, read).into_iter().for_each(|outcome| self.add(outcome));
        let dead_links = files.problems.extract_if(.., |it| !it.path.exists());
        dead_links.for_each(|problem| self.add(Err(problem)));
    }

    pub fn add_agents_md(&mut self, file: &Path, context: &Context) {
        if context.fence(Source::Project).is_some_and(|root| !is_within(file, root)) {
            return self.links_out.push(file.to_owned());
        }
        match text::read(file) {
            Ok(text) => {
                let (mut agents, problems) = agents_md::read(&text, file);
                let folder = file.parent().filter(|folder| !context.places.cwd.starts_with(folder));
                for agent in &mut agents {
                    agent.folder = folder.map(Path::to_owned);
                    settle(agent, context);
                }
                self.agents.extend(agents);
                self.problems.extend(problems);
            }
            Err(why) => self.problems.push(Problem::error(file, format!("the file {why}"))),
        }
    }
}

fn map_in_parallel<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    const WORTH_A_THREAD: usize = 128;
    if items.len() < 2 * WORTH_A_THREAD {
        return items.iter().map(map).collect();
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(WORTH_A_THREAD));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&map).collect::<Vec<_>>()))
            .collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
