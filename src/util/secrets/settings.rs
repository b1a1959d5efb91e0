//! The files in which tools keep tokens.

use std::path::{Path, PathBuf};

use ignore::overrides::OverrideBuilder;
use ignore::{DirEntry, WalkBuilder};

const IN_HOME: &[&str] = &[
    ".aws/credentials",
    ".bundle/config",
    ".bunfig.toml",
    ".cargo/config.toml",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".condarc",
    ".config/gh/hosts.yml",
    ".config/git/config",
    ".config/git/credentials",
    ".config/go/env",
    ".config/pip/pip.conf",
    ".config/pnpm/rc",
    ".config/pypoetry/auth.toml",
    ".config/uv/uv.toml",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gitconfig",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".npmrc",
    ".nuget/NuGet/NuGet.Config",
    ".pip/pip.conf",
    ".pypirc",
    ".yarnrc",
    ".yarnrc.yml",
];

/// The variables that move such a file, and its path from where they point.
const MOVED: &[(&str, Option<&str>)] = &[
    ("CARGO_HOME", Some("config.toml")),
    ("CARGO_HOME", Some("credentials.toml")),
    ("GIT_CONFIG_GLOBAL", None),
    ("GRADLE_USER_HOME", Some("gradle.properties")),
    ("NPM_CONFIG_USERCONFIG", None),
    ("PIP_CONFIG_FILE", None),
    ("UV_CONFIG_FILE", None),
    ("XDG_CONFIG_HOME", Some("git/config")),
    ("XDG_CONFIG_HOME", Some("pip/pip.conf")),
    ("XDG_CONFIG_HOME", Some("uv/uv.toml")),
];

/// Files that are read as `.env` files are.
const LIKE_ENV: [&str; 3] = [".dev.vars", ".npmrc", ".yarnrc.yml"];
/// A `.env` file with one of these in its name only shows what to fill in.
const SAMPLES: &[&str] = &["example", "sample", "template", "dist", "defaults"];

/// Outside a repository the project may be a whole home or disk.
const DEEPEST: usize = 5;
const LARGEST: u64 = 1 << 20;

/// The path and text of each of the user's settings files that may hold a token.
pub fn with_tokens(home: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let moved = MOVED.iter().filter_map(|(variable, inside)| {
        let mut path = PathBuf::from(std::env::var_os(variable)?);
        path.extend(inside);
        Some(path)
    });
    let netrc = read(home.join(".netrc")).map(|text| {
        let passwords = text.split_whitespace().zip(text.split_whitespace().skip(1));
        let passwords = passwords.filter(|(word, _)| *word == "password");
        let text = passwords.map(|(_, password)| format!("password={password}\n")).collect();
        (home.join(".netrc"), text)
    });
    let paths = IN_HOME.iter().map(move |path| home.join(path)).chain(moved);
    paths.filter_map(|path| Some((path.clone(), read(path)?))).chain(netrc)
}

/// The text of the project's files that often hold secrets.
pub fn in_project(project: &Path) -> impl Iterator<Item = String> {
    let git = read(project.join(".git/config"));
    crate::util::disk::children(project).filter_map(|path| env_file(&path)).chain(git)
}

/// What may be `.env` files below `project`: ignored ones too, but none in an ignored folder.
pub fn in_subfolders(project: &Path) -> impl Iterator<Item = PathBuf> {
    let mut names = OverrideBuilder::new(project);
    for glob in LIKE_ENV.into_iter().chain([
        ".env*",
        "*.env",
        "!.env*/",
        "!*.env/",
        "!node_modules/",
        "!.git/",
    ]) {
        names.add(glob).expect("the globs are fixed");
    }
    let mut walk = WalkBuilder::new(project);
    walk.overrides(names.build().expect("the globs are fixed")).max_depth(Some(DEEPEST));
    // Outside a repository nothing says which hidden folders are caches.
    walk.hidden(!project.join(".git").exists());
    let entries = walk.git_global(false).build().flatten();
    entries.filter(|entry| entry.depth() > 1).map(DirEntry::into_path)
}

/// The text of `path`, if it is a `.env` file.
pub fn env_file(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let is_env = name.starts_with(".env") || name.ends_with(".env") || LIKE_ENV.contains(&&*name);
    let is_private = is_env && !SAMPLES.iter().any(|word| name.contains(word));
    if is_private { read(path.to_owned()) } else { None }
}

/// The settings that pnpm and Yarn refuse if they name a `${VARIABLE}` that is not set.
pub fn with_variables(home: &Path, project: &Path) -> String {
    let in_folder = |folder: &Path| [".npmrc", ".yarnrc.yml"].map(|name| folder.join(name));
    let moved = std::env::var_os("NPM_CONFIG_USERCONFIG").map(PathBuf::from);
    [home, project].into_iter().flat_map(in_folder).chain(moved).filter_map(read).collect()
}

fn read(path: PathBuf) -> Option<String> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}
