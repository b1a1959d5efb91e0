//! Where common tools keep their credentials, settings, caches and build output.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".conan2/credentials.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/github-copilot",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".hex/hex.config",
    ".ivy2/.credentials",
    ".julia/logs",
    ".kube",
    ".local/share/gem/credentials",
    ".local/share/keyrings",
    ".local/share/uv/credentials",
    ".m2/settings-security.xml",
    ".netrc",
    ".password-store",
    ".pgpass",
    ".pub-cache/credentials.json",
    ".pypirc",
    ".sbt/.credentials",
    ".ssh",
    ".stack/upload/credentials.json",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "Library/Keychains",
];

/// Other coding agents' sign-ins: the variable that moves one, its usual folder, and its name there.
const SIGN_INS: [(&str, &str, &str); 4] = [
    ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("CODEX_HOME", ".codex", "auth.json"),
    ("GEMINI_CLI_HOME", "", ".gemini/oauth_creds.json"),
    ("XDG_DATA_HOME", ".local/share", "opencode/auth.json"),
];

/// The files in which other coding agents keep their sign-ins. They need not exist.
pub fn sign_in_paths(home: &Path) -> Vec<PathBuf> {
    let places = SIGN_INS.into_iter().flat_map(|(variable, usual, name)| {
        folder_in(variable).into_iter().chain([home.join(usual)]).map(move |it| it.join(name))
    });
    places.collect()
}

/// The usual credential files and folders of the user whose home this is. They need not exist.
pub fn credential_paths(home: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = CREDENTIALS.iter().map(|path| home.join(path)).collect();
    paths.extend(sign_in_paths(home));
    if let Some(cargo) = folder_in("CARGO_HOME") {
        paths.extend([cargo.join("credentials"), cargo.join("credentials.toml")]);
    }
    // Without a token it only names a registry, which installs need.
    let npmrc = home.join(".npmrc");
    let has_token = |text: String| text.contains("_auth") || text.contains("_password");
    if fs::read_to_string(&npmrc).is_ok_and(has_token) {
        paths.push(npmrc);
    }
    paths
}

/// A package cache: the variable that moves it, its place in the home, and whether the tool can
/// start from an empty one. The others also hold programs, settings or installed packages.
const CACHES: &[(&str, &str, bool)] = &[
    ("CARGO_HOME", ".cargo", false),
    ("GOMODCACHE", "go/pkg/mod", false),
    ("GRADLE_USER_HOME", ".gradle", false),
    ("MAVEN_USER_HOME", ".m2", false),
    ("NUGET_PACKAGES", ".nuget/packages", false),
    ("PNPM_HOME", ".local/share/pnpm", false),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", false),
    ("npm_config_cache", ".npm", true),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache", true),
    ("CCACHE_DIR", ".cache/ccache", true),
    ("GOCACHE", ".cache/go-build", true),
    ("PIP_CACHE_DIR", ".cache/pip", true),
    ("UV_CACHE_DIR", ".cache/uv", true),
];

/// Where a tool keeps what it downloads or compiles.
pub struct Cache {
    pub variable: &'static str,
    pub folder: PathBuf,
    pub replaceable: bool,
}

pub fn caches(home: &Path) -> impl Iterator<Item = Cache> {
    CACHES.iter().map(move |&(variable, place, replaceable)| {
        let usual = match place.strip_prefix(".cache/") {
            Some(name) => cache_home(home).join(name),
            None => home.join(place),
        };
        let folder = folder_in(variable).unwrap_or(usual);
        Cache { variable, folder, replaceable }
    })
}

/// The folder for the caches of all other programs.
pub fn cache_home(home: &Path) -> PathBuf {
    folder_in("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"))
}

/// Cargo's output folder, if the user keeps it outside the project.
pub fn shared_build_folder() -> Option<PathBuf> {
    folder_in("CARGO_TARGET_DIR")
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).or_else(|| env::var_os(variable.to_uppercase()))?;
    Some(PathBuf::from(value)).filter(|folder| folder.is_absolute())
}

const MANIFESTS: &[&str] = &["Cargo.toml", "package.json", "pyproject.toml", "pom.xml"];
const MOST_PACKAGES: usize = 100;

/// The final slash lets a pattern such as `target/` match a folder that is not there yet.
const BUILD_OUTPUT: &[&str] = &[
    ".gradle/",
    ".hypothesis/",
    ".mypy_cache/",
    ".next/",
    ".nyc_output/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".tox/",
    "build/",
    "coverage.xml",
    "coverage/",
    "dist/",
    "htmlcov/",
    "node_modules/.cache/",
    "node_modules/.vite-temp/",
    "node_modules/.vite/",
    "target/",
];

/// The usual build output of the packages in a checkout, as far as git ignores it.
pub fn ignored_build_output(checkout: &Path) -> Vec<PathBuf> {
    let patterns = MANIFESTS.iter().map(|name| format!("*/{name}"));
    let mut packages = git(checkout, &["ls-files", "-z", "--"], patterns, 0);
    packages.sort_by_key(|manifest| manifest.components().count());
    let folders = packages.iter().take(MOST_PACKAGES).filter_map(|manifest| manifest.parent());
    let candidates = (folders.chain([Path::new("")]))
        .flat_map(|folder| BUILD_OUTPUT.iter().map(|name| folder.join(name)))
        .filter(|path| super::policy::is_real(&checkout.join(path)));
    let ignored = git(checkout, &["check-ignore", "--"], candidates, b'\n');
    ignored.iter().map(|path| checkout.join(path).components().collect()).collect()
}

/// The `.git` of each submodule of a checkout. A `git status`, which needs no approval, obeys them.
pub fn submodule_git_paths(checkout: &Path) -> Vec<PathBuf> {
    if !checkout.join(".gitmodules").is_file() {
        return Vec::new();
    }
    let question = ["config", "-z", "--file", ".gitmodules", "--get-regexp"];
    let settings = git(checkout, &question, [r"^submodule\..*\.path$"].into_iter(), 0);
    let value = |setting: &PathBuf| {
        let path = setting.as_os_str().as_bytes().splitn(2, |byte| *byte == b'\n').nth(1)?;
        Some(checkout.join(OsStr::from_bytes(path)).join(".git"))
    };
    settings.iter().filter_map(value).collect()
}

fn git(
    checkout: &Path,
    verb: &[&str],
    paths: impl Iterator<Item = impl AsRef<OsStr>>,
    separator: u8,
) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "core.quotePath=false"]).args(verb).args(paths);
    let output = git.current_dir(checkout).stdin(Stdio::null()).output();
    let listed = output.map(|output| output.stdout).unwrap_or_default();
    let lines = listed.split(|byte| *byte == separator).filter(|line| !line.is_empty());
    lines.map(|line| OsStr::from_bytes(line).into()).collect()
}
