//! Real files in a scratch project and home.

mod catalog;
mod fields;
mod instructions;
mod properties;
mod reading;
mod skills;

use std::path::PathBuf;
use std::sync::Arc;

use super::*;
use crate::config::Places;

struct Scratch {
    places: Places,
    _folder: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::TempDir::with_prefix("definitions-").unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (root, home) = (top.join("project"), top.join("home"));
        std::fs::create_dir_all(root.join(".git")).unwrap();
        let (config, data) = (home.join(".config/deputize"), home.join("data"));
        Self {
            places: Places {
                cwd: root.clone(),
                root,
                home,
                config,
                data,
                managed: Default::default(),
                plugin_dirs: Vec::new(),
            },
            _folder: folder,
        }
    }

    /// `path` from the root, or from the home after `~/`. Its folder is made.
    fn path(&self, path: &str) -> PathBuf {
        let path = self.places.root.join(format::files::expand_home(path.as_ref(), &self.places));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(path), content).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(self.path(target), self.path(path)).unwrap();
    }

    fn load(&self, trusted: bool) -> Catalog {
        let catalog = Catalog::load(&self.places, trusted, &Default::default(), Vec::new(), &[]);
        catalog.all();
        catalog
    }
}

/// The agent in a trusted project whose only file is this one.
fn read_at(path: &str, text: &str) -> Result<Arc<Definition>, Problem> {
    let catalog = Scratch::new().write(path, text).load(true);
    let agent = catalog.all().into_iter().find(|agent| agent.source == Source::Project);
    agent.ok_or_else(|| catalog.problems().remove(0))
}

fn file(header: &str) -> String {
    format!("---\n{header}\n---\nDo the job.\n")
}

#[track_caller]
fn agent(header: &str) -> Arc<Definition> {
    read_at(".deputize/agents/a.md", &file(header)).unwrap()
}

fn tools(agent: &Definition) -> String {
    agent.tools.as_ref().map_or("all".into(), |tools| tools.join(" "))
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}
