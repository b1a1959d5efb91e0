//! What a confined command needs of the user's home: toolchains and their settings.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{cache_home, usual};
use crate::util::disk::children;
use crate::util::path::resolve;

/// Installed tools and their settings. Caches are in [`usual::caches`].
const TOOLS: &str = "\
    .asdf .bun .bundle .cabal .conan2 .conda .condarc .deno .dotnet .elan .fnm .gem .gemrc .ghcup \
    .goenv .gvm .hex .ivy2 .jbang .jdks .jenv .julia .juliaup .konan .linuxbrew .mix .n \
    .nix-profile .node-gyp .node_modules .nodenv .nuget .nvm .opam .pip .pixi .platformio .plenv \
    .pnpm-store .proto .pub-cache .pyenv .rbenv .rustup .rvm .rye .sbt .sdkman .stack .swiftly \
    .virtualenvs .volta .yarn .yarnrc .yarnrc.yml .mavenrc .npm-global .gitattributes .gitignore \
    .local/bin .local/include .local/lib .local/pipx .local/state/fnm_multishells \
    .local/state/mise .local/state/nix .local/state/pnpm \
    Android/Sdk anaconda3 go/bin mambaforge micromamba miniconda3 miniforge3 sdk \
    Library/Android Library/Developer Library/Java Library/Python Library/pnpm";

/// The same, in `~/.local/share` and in `~/.config`.
const SHARED_TOOLS: &str = "\
    asdf coursier direnv fnm gem git go hatch husky mamba mise nvm pdm pip pipx pnpm pypoetry \
    ruff rustfmt uv virtualenv virtualenvs yarn";

/// Settings that tools look for in every folder above a project.
const INHERITED: &str = "\
    .cargo/config .cargo/config.toml .editorconfig .go-version .java-version .mise.toml \
    .node-version .npmrc .nvmrc .python-version .ruby-version .rustfmt.toml .sdkmanrc \
    .tool-versions go.work go.work.sum mise.toml rust-toolchain rust-toolchain.toml rustfmt.toml";

/// Variables that name tools, their settings or certificates.
const VARIABLES: &str = "\
    ANDROID_HOME ANDROID_SDK_ROOT ASDF_DATA_DIR ASDF_DIR BUN_INSTALL CARGO_HTTP_CAINFO CLASSPATH \
    CMAKE_PREFIX_PATH CONDA_PREFIX COREPACK_HOME CPATH CURL_CA_BUNDLE DENO_DIR DOTNET_ROOT \
    FLUTTER_ROOT FNM_DIR GEM_HOME GEM_PATH GIT_SSL_CAINFO GOENV GOROOT GRADLE_HOME JAVA_HOME \
    LD_LIBRARY_PATH LIBRARY_PATH M2_HOME MAMBA_ROOT_PREFIX MAVEN_HOME MISE_DATA_DIR \
    NODE_EXTRA_CA_CERTS NODE_PATH NVM_DIR PIP_CERT PIP_CONFIG_FILE PIP_FIND_LINKS PIPX_HOME \
    PKG_CONFIG_PATH PYENV_ROOT PYTHONPATH RBENV_ROOT REQUESTS_CA_BUNDLE RUSTUP_HOME SDKMAN_DIR \
    SSL_CERT_DIR SSL_CERT_FILE UV_PROJECT_ENVIRONMENT UV_PYTHON_INSTALL_DIR UV_TOOL_DIR \
    VIRTUAL_ENV VOLTA_HOME WORKON_HOME";

/// The paths that builds in `project` may need. Many do not exist.
pub fn toolchains(home: &Path, project: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = names_in(home, TOOLS).collect();
    for (variable, usual) in [("XDG_DATA_HOME", ".local/share"), ("XDG_CONFIG_HOME", ".config")] {
        let folder = paths_in(variable).next().unwrap_or_else(|| home.join(usual));
        paths.extend(names_in(&folder, SHARED_TOOLS));
    }
    for folder in [usual::cache_home(home), home.join("Library/Caches")] {
        paths.extend(cache_home::tools(&folder));
    }
    let above = project.ancestors().skip(1).filter(|folder| folder.starts_with(home));
    for folder in above.chain([home]) {
        paths.extend(names_in(folder, INHERITED));
    }
    paths.extend(VARIABLES.split_whitespace().flat_map(paths_in));
    for folder in paths_in("PATH").filter(|folder| folder.starts_with(home)) {
        paths.extend(linked_programs(&folder));
        paths.extend(installation(&folder));
        paths.push(folder);
    }
    // A virtual environment's Python is a link to the one that made it.
    paths
        .extend([".venv/bin", "venv/bin"].iter().flat_map(|it| linked_programs(&project.join(it))));
    for config in [home.join(".gitconfig"), home.join(".config/git/config")] {
        git_settings(config, home, &mut paths);
    }
    paths.extend(git_folders(project));
    // Other programs keep their data in these, and a variable may name one.
    let shared = [".local", ".local/share", ".config", ".cache"].map(|folder| home.join(folder));
    paths.retain(|path| !home.starts_with(path) && !shared.contains(path));
    paths
}

fn names_in(folder: &Path, names: &'static str) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().map(|name| folder.join(name))
}

fn paths_in(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let value = env::var_os(variable).unwrap_or_default();
    let paths: Vec<PathBuf> = env::split_paths(&value).filter(|path| path.is_absolute()).collect();
    paths.into_iter()
}

/// The toolchain that a `bin` folder belongs to. A repository is someone's project, and not one.
fn installation(bin: &Path) -> Option<PathBuf> {
    let prefix = bin.parent()?;
    let has_libraries = ["lib", "libexec", "pkg"].iter().any(|name| prefix.join(name).is_dir());
    let is_one = bin.ends_with("bin") && has_libraries && !prefix.join(".git").exists();
    is_one.then(|| prefix.to_owned())
}

/// The programs that links in `folder` lead to, and their toolchains.
fn linked_programs(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for link in children(folder).filter(|path| path.is_symlink()) {
        let program = resolve(&link);
        if program.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o100 != 0) {
            paths.extend(program.parent().and_then(installation));
            paths.push(link);
        }
    }
    paths
}

/// Adds a git configuration file, and the files that it names.
fn git_settings(config: PathBuf, home: &Path, paths: &mut Vec<PathBuf>) {
    if paths.contains(&config) {
        return;
    }
    let text = fs::read_to_string(&config).unwrap_or_default();
    paths.push(config.clone());
    for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let value = value.trim().trim_matches('"');
        let path = match value.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => config.with_file_name(value),
        };
        match &*key.trim().to_lowercase() {
            "path" => git_settings(crate::util::path::tidy(&path), home, paths),
            "excludesfile" | "attributesfile" | "hookspath" | "template" | "sslcainfo" => {
                paths.push(path);
            }
            _ => {}
        }
    }
}

/// Where the repository of `project` is, which for a linked worktree or a submodule is elsewhere.
fn git_folders(project: &Path) -> Vec<PathBuf> {
    let named_in = |file: PathBuf, label: &str| -> Vec<PathBuf> {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let names = text.lines().filter_map(|line| line.strip_prefix(label));
        names.map(|name| file.with_file_name(name)).collect()
    };
    let own = named_in(project.join(".git"), "gitdir: ").pop().unwrap_or(project.join(".git"));
    let common = named_in(own.join("commondir"), "").pop().unwrap_or(own.clone());
    let mut folders = vec![own, common.clone()];
    folders.retain(|folder| folder.join("HEAD").is_file());
    let borrowed = named_in(common.join("objects/info/alternates"), "");
    folders.extend(borrowed.into_iter().filter(|folder| folder.ends_with("objects")));
    folders
}
