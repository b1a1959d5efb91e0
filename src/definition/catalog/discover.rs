//! Finding agent files, in the order in which they win a name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::definition::agent::definition::{Definition, Source};
use crate::definition::agent::reader;
use crate::definition::agent::resolve::{LoadOptions, resolve, resolve_in_plugin};
use crate::definition::format::files::{Lister, is_within, project_folders};
use crate::definition::format::problem::{Level, Problem};
use crate::definition::format::products::{FOLDERS, Format, format_of};
use crate::definition::format::{agents_md, text};
use crate::plugin::{Plugin, Plugins};
use crate::util::parallel::map_in_parallel;

/// What some files held.
#[derive(Debug, Default)]
pub struct Found {
    pub agents: Vec<Arc<Definition>>,
    pub problems: Vec<Problem>,
    /// Links that were not followed, because they leave an untrusted project.
    pub links_out: Vec<PathBuf>,
    /// Plugins that wait for trust.
    pub held_plugins: Vec<String>,
}

/// The administrator's agents, the project's, the user's, and then those of plugins.
pub fn everywhere(options: &LoadOptions, plugins: &Plugins) -> Found {
    let places = &options.places;
    let users = FOLDERS.map(|(format, _, folder)| match format {
        Format::Deputize => (format, places.config.join("agents")),
        _ => (format, places.home.join(folder)),
    });
    let mut found = Found::default();
    let mut files = Lister::default();
    let managed = places.managed.folder.join(".claude/agents");
    found.add_folder(&mut files, &managed, Format::Claude, Source::User, options);
    let takes_others = !places.managed.keeps_to_plugins("agents");
    for folder in project_folders(places).filter(|_| takes_others) {
        for (format, name, _) in FOLDERS {
            let folder = folder.join(name);
            // In the home folder itself, these are the user's own files.
            if !users.iter().any(|(_, users)| *users == folder) {
                found.add_folder(&mut files, &folder, format, Source::Project, options);
            }
        }
        let file = folder.join(agents_md::FILE_NAME);
        if file.is_file() {
            found.add_agents_md(&file, options);
        }
    }
    for (format, folder) in users.into_iter().filter(|_| takes_others) {
        found.add_folder(&mut files, &folder, format, Source::User, options);
    }
    found.add_plugins(&plugins.enabled, options);
    found.held_plugins.clone_from(&plugins.held_back);
    found.links_out.append(&mut files.links_out);
    found.problems.append(&mut files.problems);
    found
}

/// The agents in these files and folders, wherever they are.
pub fn in_paths(paths: &[PathBuf], options: &LoadOptions) -> Found {
    let mut found = Found::default();
    let mut files = Lister::default();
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
                found.add_agents_md(&file, options);
            } else {
                let format = format_of(&options.places.cwd.join(&file));
                found.add(read(&file, format, Source::Project, options));
            }
        }
    }
    found.problems.append(&mut files.problems);
    found
}

/// The agent in `file`, which was found by searching `top`.
fn read_in_plugin(
    plugin: &Plugin,
    top: &Path,
    file: &Path,
    options: &LoadOptions,
) -> Option<Arc<Definition>> {
    let read = reader::read_file(file, Format::Claude, Source::Plugin);
    let mut agent = read.unwrap_or_else(|problem| Some(placeholder(problem)))?;
    agent.source = Source::Plugin;
    agent.name = text::one_line(&plugin.qualify(top, file, &agent.name));
    resolve_in_plugin(&mut agent, plugin, options);
    Some(agent.into())
}

type Outcome = Result<Option<Arc<Definition>>, Problem>;

fn read(file: &Path, format: Format, source: Source, options: &LoadOptions) -> Outcome {
    let mut agent = reader::read_file(file, format, source)?;
    if let Some(agent) = &mut agent {
        resolve(agent, options);
    }
    Ok(agent.map(Arc::new))
}

/// Holds the name of an agent whose file did not load.
fn placeholder(problem: Problem) -> Definition {
    let mut agent = Definition {
        name: reader::intended_name(&problem.path),
        path: Some(problem.path.clone()),
        ..Definition::default()
    };
    agent.file.disabled = true;
    agent.file.fault = Some(problem);
    agent
}

impl Found {
    pub fn is_empty(&self) -> bool {
        self.agents.is_empty() && self.problems.is_empty() && self.links_out.is_empty()
    }

    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Ok(agent) => self.agents.extend(agent),
            Err(problem) if problem.level == Level::Error => {
                self.agents.push(placeholder(problem).into())
            }
            Err(problem) => self.problems.push(problem),
        }
    }

    fn add_folder(
        &mut self,
        files: &mut Lister,
        folder: &Path,
        format: Format,
        source: Source,
        options: &LoadOptions,
    ) {
        let listed = files.under(folder, &["md", "toml"], options.fence(source));
        if !listed.is_empty() {
            tracing::debug!(folder = %folder.display(), files = listed.len(), "reading agent files");
        }
        let read = |file: &PathBuf| {
            let is_toml = file.extension().is_some_and(|extension| extension == "toml");
            read(file, if is_toml { Format::Codex } else { format }, source, options)
        };
        map_in_parallel(&listed, read).into_iter().for_each(|outcome| self.add(outcome));
        let dead_links = files.problems.extract_if(.., |it| !it.path.exists());
        dead_links.for_each(|problem| self.add(Err(problem)));
    }

    pub fn add_plugins(&mut self, plugins: &[Plugin], options: &LoadOptions) {
        let mut files = Vec::new();
        for plugin in plugins {
            // Plugins may share a folder, so each has its own lister.
            let mut lister = Lister::default();
            for top in &plugin.agents {
                let listed = lister.at_or_under(top, &["md"]);
                files.extend(listed.into_iter().map(|file| (plugin, top, file)));
            }
            self.problems.append(&mut lister.problems);
        }
        let agents = map_in_parallel(&files, |(plugin, top, file)| {
            read_in_plugin(plugin, top, file, options)
        });
        self.agents.extend(agents.into_iter().flatten());
    }

    pub fn add_agents_md(&mut self, file: &Path, options: &LoadOptions) {
        if options.places.managed.keeps_to_plugins("agents") {
            return;
        }
        if options.fence(Source::Project).is_some_and(|root| !is_within(file, root)) {
            return self.links_out.push(file.to_owned());
        }
        match text::read(file) {
            Ok(text) => {
                let (mut agents, problems) = reader::read_agents_md(&text, file);
                let folder = file.parent().filter(|folder| !options.places.cwd.starts_with(folder));
                for agent in &mut agents {
                    agent.folder = folder.map(Path::to_owned);
                    resolve(agent, options);
                }
                self.agents.extend(agents.into_iter().map(Arc::new));
                self.problems.extend(problems);
            }
            Err(error) => self.problems.push(Problem::error(file, error.to_string())),
        }
    }
}
