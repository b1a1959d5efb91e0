//! Finding the workflows that have a name.

use std::path::{Path, PathBuf};

use super::Script;
use crate::config::Places;
use crate::definition::Source;
use crate::plugin::Plugins;
use crate::types::error::Error;
use crate::types::receipt::listed;
use crate::util::disk::{children, is_visible_file};

const BUILTIN: [&str; 2] =
    [include_str!("../../workflows/review.js"), include_str!("../../workflows/build.js")];
/// Before a name, it asks for the built-in workflow even if another has taken that name.
const OURS: &str = "deputize:";

/// The workflows of the project, the user and plugins, and the built-in ones.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Saved {
    /// One for each name.
    pub scripts: Vec<Script>,
    /// The files that are no sound scripts, and why.
    pub broken: Vec<(PathBuf, String)>,
}

impl Saved {
    pub(crate) fn load(places: &Places, plugins: &Plugins) -> Self {
        let mut saved = Self::default();
        let project = places.cwd.ancestors().take_while(|folder| folder.starts_with(&places.root));
        for folder in project.filter(|folder| *folder != places.home) {
            saved.add_folder(&folder.join(".deputize"), Source::Project);
            saved.add_folder(&folder.join(".claude"), Source::Project);
        }
        for folder in [&places.config, &places.home.join(".deputize"), &places.home.join(".claude")]
        {
            saved.add_folder(folder, Source::User);
        }
        for (plugin, file) in plugins.workflow_files() {
            let script = Script::read(&file, Source::Plugin);
            saved.add(&file, script.map(|it| it.of_plugin(&plugin)));
        }
        builtin().for_each(|script| saved.add(Path::new(""), Ok(script)));
        saved
    }

    fn add_folder(&mut self, folder: &Path, source: Source) {
        let mut files: Vec<_> = children(&folder.join("workflows")).collect();
        files.retain(|file| is_visible_file(file, "js"));
        files.sort();
        files.iter().for_each(|file| self.add(file, Script::read(file, source)));
    }

    fn add(&mut self, file: &Path, script: Result<Script, Error>) {
        match script {
            Ok(script) if self.scripts.iter().any(|nearer| nearer.name == script.name) => {}
            Ok(script) => self.scripts.push(script),
            Err(why) => self.broken.push((file.to_owned(), why.to_string())),
        }
    }

    /// The script of this name, if there is one. A broken file of that name is an error, so that no
    /// other script runs in its place.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Script>, Error> {
        if let Some(name) = name.strip_prefix(OURS) {
            return Ok(builtin().find(|script| script.name == name));
        }
        let exact = self.scripts.iter().find(|script| script.name == name);
        let broken =
            self.broken.iter().find(|(file, _)| file.file_stem().is_some_and(|it| it == name));
        if let Some((_, why)) = broken
            && exact.is_none_or(|script| script.source != Source::Project)
        {
            return Err(Error::usage(why));
        }
        let suffix = format!(":{name}");
        let mut of_plugins = self.scripts.iter().filter(|script| script.name.ends_with(&suffix));
        let only = of_plugins.next().filter(|_| of_plugins.next().is_none());
        Ok(exact.or(only).cloned())
    }

    pub(crate) fn find_builtin(name: &str) -> Result<Script, Error> {
        Self::default().find(&format!("{OURS}{name}"))
    }

    pub(crate) fn find(&self, name: &str) -> Result<Script, Error> {
        self.get(name)?.ok_or_else(|| {
            let names = listed(self.scripts.iter().map(|script| script.name.clone()));
            let mut why = format!(
                "there is no workflow `{name}`. These exist: {}",
                names.unwrap_or_default()
            );
            for (_, fault) in self.broken.iter().take(3) {
                why += &format!("\nThis could not be read: {fault}");
            }
            Error::usage(why)
        })
    }
}

fn builtin() -> impl Iterator<Item = Script> {
    let parse = |text: &str| Script::parse(text.into(), None, Source::Builtin);
    BUILTIN.into_iter().map(move |text| parse(text).expect("the built-in scripts are sound"))
}
