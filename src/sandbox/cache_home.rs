//! `~/.cache`, where browsers and mail programs keep their pages beside the caches of build tools.
//!
//! A command sees only what the user's tools have there, and can add anything for itself.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::screen::Screens;
use crate::util::disk::children;

/// The folders in it that hold what tools have downloaded or compiled.
const TOOLS: &str = "\
    Coursier Cypress bazel bazelisk buf ccache composer conda coursier deno electron \
    electron-builder go-build hatch huggingface matplotlib mise ms-playwright nix node node-gyp \
    org.swift.swiftpm pdm pip pip-tools pipenv pipx pnpm pre-commit prek prisma puppeteer \
    pypoetry pyright-python rattler rebar3 sccache selenium torch typescript uv vcpkg yarn Yarn zig";

/// The caches of build tools in `folder`. Many do not exist.
pub fn tools(folder: &Path) -> impl Iterator<Item = PathBuf> {
    TOOLS.split_whitespace().map(|name| folder.join(name))
}

/// Whether a command needs some of `entry`.
pub fn is_needed(entry: &Path, screens: &Screens) -> bool {
    let mut needed = screens.kept.iter().chain(&screens.links);
    screens.shows(entry) || needed.any(|path| path.starts_with(entry))
}

/// Makes `private` a stand-in for `folder`, with a link to each part that is needed.
pub fn stand_in(
    folder: &Path,
    private: &Path,
    scratch: &Path,
    screens: &Screens,
) -> io::Result<()> {
    if private.symlink_metadata().is_ok() {
        return Ok(());
    }
    // It is made where no command can write, so that none can put a link in its way.
    let draft = tempfile::tempdir_in(scratch)?;
    for entry in children(folder).filter(|entry| is_needed(entry, screens)) {
        let own = draft.path().join(entry.file_name().unwrap_or_default());
        let index = entry.join("db.db");
        if entry.ends_with("pre-commit") && index.is_file() {
            // It writes to its index at each run, which names the installed hooks by their paths.
            fs::create_dir(&own)?;
            fs::copy(index, own.join("db.db"))?;
        } else {
            symlink(&entry, own)?;
        }
    }
    // Another sandbox of the same agent may have been quicker.
    let _ = fs::rename(draft.path(), private);
    Ok(())
}
