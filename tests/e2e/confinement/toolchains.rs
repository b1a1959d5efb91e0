//! Real test suites with real dependencies, run by confined agents.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::world::Snapshot;
use super::*;

const RUNNER: &str =
    include_str!("../../../examples/agents/read-only/.deputize/agents/test-runner.md");

/// What lets a package manager reach its registry from this machine.
const REGISTRY_SETTINGS: [&str; 6] = [
    "HTTPS_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_registry",
    "PIP_CERT",
    "PIP_INDEX_URL",
    "SSL_CERT_FILE",
];

/// Gives a program those settings, and the world's and its home's programs before the machine's.
pub fn equipped(world: &World, program: Deputize) -> Deputize {
    let mut path = OsString::from(world.programs.path().join("bin"));
    for folder in ["~/.local/bin", "~/tools/bin"] {
        path.extend([":".into(), world.project.path(folder).into_os_string()]);
    }
    path.extend([":".into(), env::var_os("PATH").unwrap()]);
    let settings = REGISTRY_SETTINGS.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let program = settings.fold(program, |program, (name, value)| program.env(name, value));
    program.env("PATH", path).time_limit(Duration::from_secs(900))
}

/// The toolchain is in a home that the world's user may not enter.
pub fn lend_cargo(world: &World) {
    let script = r#"cd "$(rustc --print sysroot)"; cp -rl bin lib "$0" || cp -rn bin lib "$0""#;
    let mut copy = Command::new("sh");
    assert!(copy.args(["-ec", script]).arg(world.programs.path()).status().unwrap().success());
}

/// Installs the project's dependencies as its user would, and commits it.
pub fn install(world: &World, script: &str) -> Snapshot {
    let commit = "git add --all; git -c user.name=A -c user.email=a@example.com commit -qm Files";
    let shell = equipped(world, Deputize::new(world.command("sh")));
    shell.run(&["-ec", &format!("{script}; {commit}")]).success();
    world.snapshot()
}

/// Has the example test runner run `command` unasked, and returns its output and the `report`.
/// It must then work in a worktree too, and in `acceptEdits`.
fn run_tests(world: &World, setup: &str, command: &str, report: &str) -> [String; 2] {
    world.project.agent("test-runner", RUNNER);
    let before = install(world, setup);
    let calls =
        [Reply::call("Bash", json!({"command": command, "timeout": 600_000})), read(report)];
    let run_with = |flags| {
        let tried = attempt(equipped(world, world.program()), flags, &calls);
        tried.assert_worked(&[true; 2]);
        tried
    };

    let tried = run_with(&["--agent", "test-runner"]);

    if world.has_layers() {
        world.assert_unchanged(&before);
    } else {
        let is_new = |path: &PathBuf| path.starts_with("project") && !before.contains_key(path);
        assert!(world.changes_since(&before).iter().all(is_new));
        assert_eq!(world.sh("git status --short"), "");
    }
    run_with(&["--agent", "forked"]);
    world.sh(&format!("rm -rf {}", report.split('/').next().unwrap()));
    run_with(ACCEPT_EDITS);
    [0, 1].map(|call| tried.results[call].text.clone())
}

#[test]
#[ignore = "downloads from crates.io"]
fn the_test_runner_runs_cargo_test() {
    at_every_level(|world| {
        lend_cargo(world);
        let manifest = "[package]\nname = 'app'\nedition = '2024'\n\
                        [dependencies]\nitoa = '1'\nlibc = '0.2'\n";
        let source = "/// ```\n/// assert_eq!(app::show(), \"2\");\n/// ```\n\
            pub fn show() -> String { itoa::Buffer::new().format(libc::ENOENT).into() }\n\
            #[test] fn shows() { std::fs::write(\"target/report\", show() + \" shown\").unwrap() }";
        world.project.write("Cargo.toml", manifest).write("src/lib.rs", source);
        world.project.write(".gitignore", "/target\n");

        let [output, report] = run_tests(world, "cargo fetch", "cargo test", "target/report");

        assert_eq!(output.matches("ok. 1 passed").count(), 2, "{output}");
        assert_has(report, "2 shown");
    });
}

#[test]
#[ignore = "downloads from npm"]
fn the_test_runner_runs_npm_test_and_reads_its_coverage() {
    at_every_level(|world| {
        let test = "vitest run --coverage --coverage.reporter=json-summary";
        let manifest = json!({"type": "module", "scripts": {"test": test}});
        let project = world.project.write("package.json", manifest.to_string());
        project.write(".gitignore", "node_modules\ncoverage\n");
        project.write("vitest.config.js", "export default { test: { globals: true } }");
        project.write("day.js", "import ms from 'ms'\nexport const day = () => ms('1d')");
        let test = "import { day } from './day.js'\ntest('day', () => expect(day()).toBe(864e5))";
        project.write("day.test.js", test);

        let setup = "npm install ms@2 vitest@3 @vitest/coverage-v8@3 vite@6";
        let [output, report] =
            run_tests(world, setup, "npm test", "coverage/coverage-summary.json");

        assert_has(output, "1 passed");
        assert_has(report, "day.js");
    });
}

#[test]
#[ignore = "downloads from PyPI"]
fn the_test_runner_runs_pytest_and_reads_its_coverage() {
    at_every_level(|world| {
        let project =
            world.project.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'");
        project.write(".gitignore", ".venv\n__pycache__\n.pytest_cache\n.coverage\ncoverage.xml\n");
        project.write("app.py", "import yaml\ndef load(path): return yaml.safe_load(open(path))");
        let test = "import app\ndef test_load(tmp_path):\n    (tmp_path / 'a').write_text('a: 1')\n    \
                    assert app.load(tmp_path / 'a') == {'a': 1}";
        project.write("test_app.py", test);

        let setup = "python3 -m venv .venv; .venv/bin/pip install pytest pytest-cov pyyaml";
        let command = ".venv/bin/pytest --cov=app --cov-report=xml";
        let [output, report] = run_tests(world, setup, command, "coverage.xml");

        assert_has(output, "1 passed");
        assert_has(report, r#"filename="app.py" complexity="0" line-rate="1""#);
    });
}

#[test]
#[ignore = "downloads from npm"]
fn a_worktree_agent_upgrades_a_dependency_in_a_node_workspace() {
    at_every_level(|world| {
        let project = world.project.write(".gitignore", "node_modules\n");
        project.write("package.json", r#"{"private": true, "workspaces": ["app", "time"]}"#);
        let package =
            |name| json!({"name": name, "version": "1.0.0", "scripts": {"test": "node ."}});
        for name in ["app", "time"] {
            project.write(format!("{name}/package.json"), package(name).to_string());
        }
        // Only the later version of `ms` knows weeks, and `app` reaches it through a workspace link.
        project.write("time/index.js", "exports.week = require('ms')('1w')");
        project.write("app/index.js", "require('assert').equal(require('time').week, 6048e5)");
        let before = install(world, "npm install --workspace=time ms@2.0.0");
        let test = || Reply::bash("npm test --workspace=app");
        let upgrade = json!({"command": "npm install --workspace=time ms@2.1.3", "network": true});
        let program = equipped(world, world.program()).args(&["--agent", "forked"]);

        let approval = ["--allowedTools", "Bash(npm install *)"];
        let tried = attempt(program, &approval, &[test(), Reply::call("Bash", upgrade), test()]);

        tried.assert_worked(&[false, true, true]);
        let changed = &tried.run.receipt("forked")["files_changed"];
        assert_eq!(*changed, json!(["package-lock.json", "time/package.json"]));
        world.assert_unchanged(&before);
    });
}
