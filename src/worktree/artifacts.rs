//! What a file that git ignores is: installed, made by a build, or someone's work.

use std::fs::Metadata;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::files;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Installed packages.
    Packages,
    /// What tools keep for themselves, and nothing needs.
    Cache,
    /// What a build makes, which other code may need.
    Output,
    /// Anything else.
    Source,
}

const PACKAGES: &str = "node_modules .venv";

/// Names that mean packages or output only at the top of a project.
const PROJECT_PACKAGES: &str = "Pods bower_components deps vendor";
const PROJECT_OUTPUT: &str = "_build _site build coverage dist log logs obj out target temp tmp";

const CACHES: &str = "\
    .DS_Store .cache .coverage .eggs .eslintcache .gradle .hypothesis .ipynb_checkpoints \
    .mypy_cache .next .nox .npm .nyc_output .parcel-cache .pnpm-store .pytest_cache .ruff_cache \
    .sass-cache .tox .turbo .vite .zig-cache __pycache__ coverage.xml htmlcov junit.xml lcov.info \
    playwright-report test-results";
const CACHE_ENDINGS: &str = "gcda gcno log o pid profraw pyc pyo swp tmp tsbuildinfo";
const OUTPUT: &str = ".astro .build .dart_tool .nuxt .output .svelte-kit .terraform zig-out";
const OUTPUT_ENDINGS: &str = "\
    a class db db-journal db-shm db-wal dll dylib egg-info exe jar so sqlite sqlite3 whl";

/// The files that say what a project is and what it depends on.
const MANIFESTS: &str = "\
    CMakeLists.txt Cargo.lock Cargo.toml Gemfile Gemfile.lock Makefile Pipfile Pipfile.lock Podfile \
    build.gradle build.gradle.kts build.sbt bun.lock composer.json composer.lock conf.py go.mod \
    meson.build mix.exs mix.lock package-lock.json package.json pnpm-lock.yaml poetry.lock pom.xml \
    pubspec.yaml pyproject.toml setup.cfg setup.py uv.lock yarn.lock";

fn has(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether `path` is named like a folder of installed packages, ignored or not.
pub fn is_dependency(path: &Path) -> bool {
    has(PACKAGES, name_of(path))
}

pub fn is_manifest(path: &Path) -> bool {
    let name = name_of(path);
    has(MANIFESTS, name) || name.starts_with("requirements") || name.ends_with(".csproj")
}

/// Whether a file by this name often holds secrets, and so belongs in no commit.
pub fn is_personal(path: &Path) -> bool {
    let name = name_of(path);
    let parts = [".env", ".local", ".pem", ".key", "secret", "credentials"];
    parts.iter().any(|part| name.contains(part))
}

/// The kind of the ignored `path` under `root`, or of the outermost folder around it that has one.
pub fn kind(root: &Path, path: &Path) -> Kind {
    let parts: Vec<&Path> = path.ancestors().filter(|it| *it != Path::new("")).collect();
    let mut kinds = parts.iter().rev().map(|part| own_kind(root, part));
    kinds.find(|kind| *kind != Kind::Source).unwrap_or(Kind::Source)
}

/// The kind that `path` has of itself, whatever it lies in.
pub fn own_kind(root: &Path, path: &Path) -> Kind {
    let name = name_of(path);
    let full = root.join(path);
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    if has(CACHES, name) || has(CACHE_ENDINGS, ending) {
        Kind::Cache
    } else if has(PACKAGES, name) {
        Kind::Packages
    } else if has(OUTPUT, name) || has(OUTPUT_ENDINGS, ending) {
        Kind::Output
    } else if full.is_dir() {
        folder_kind(root, &full)
    } else if is_program(&full) {
        Kind::Output
    } else {
        Kind::Source
    }
}

fn folder_kind(root: &Path, folder: &Path) -> Kind {
    let name = name_of(folder);
    let holds = |other| folder.join(other).exists();
    let is_beside = |other| folder.with_file_name(other).exists();
    let is_at_top = || folder.parent() == Some(root) || MANIFESTS.split_whitespace().any(is_beside);
    // These names are also those of sources, in projects of other kinds.
    let is_compiled = match name {
        "lib" | "es" | "esm" | "cjs" => is_beside("package.json") && is_beside("src"),
        "bin" => is_beside("obj"),
        _ => false,
    };
    if holds("pyvenv.cfg") || holds("conda-meta") || (has(PROJECT_PACKAGES, name) && is_at_top()) {
        Kind::Packages
    } else if is_compiled
        || holds("CACHEDIR.TAG")
        || holds("CMakeCache.txt")
        || holds("project.assets.json")
        || (has(PROJECT_OUTPUT, name) && is_at_top())
    {
        Kind::Output
    } else {
        Kind::Source
    }
}

/// Whether `file` is machine code, for Linux or macOS.
fn is_program(file: &Path) -> bool {
    let mut start = [0; 4];
    let read = files::open_plain(file).is_some_and(|mut file| file.read_exact(&mut start).is_ok());
    read && matches!(&start, b"\x7fELF" | b"\xcf\xfa\xed\xfe")
}

/// The files and links at or under the ignored `path` that are someone's work.
pub fn sources(root: &Path, path: &Path) -> Vec<(PathBuf, Metadata)> {
    if kind(root, path) != Kind::Source {
        return Vec::new();
    }
    let found = files::walk(root, path, |inner| own_kind(root, inner) == Kind::Source);
    found.filter(|(_, found)| found.is_file() || found.is_symlink()).collect()
}
