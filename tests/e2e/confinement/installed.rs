//! Projects that are really installed, in the shapes whose tools remember the checkout's path.

use super::toolchains::{equipped, install, lend_cargo};
use super::*;

/// With default settings, a worktree agent that breaks `file` fails `check`, and one that improves
/// it is merged, after a test of the merge. `check` then passes in the checkout. An agent's own run
/// of it, which has no network, passes too.
fn assert_judged(world: &World, check: &str, file: &str, [broken, better]: [&str; 2]) {
    let attempt = |content: &str| {
        let call = Reply::bash(&format!("cat > {file} <<'END'\n{content}\nEND"));
        let model = Server::new(move |request| match request.turn {
            0 => call.clone(),
            _ => Reply::text("Done"),
        });
        let program = equipped(world, world.program()).anthropic(&model);
        program.args(&["--agent", "forked", "--check", check]).ask("go").receipt("forked")
    };
    let in_checkout = || {
        let shell = equipped(world, Deputize::new(world.command("sh")));
        shell.run(&["-c", check]).success()
    };
    in_checkout();
    let program = equipped(world, world.program()).args(&["--agent", "forked"]);
    super::attempt(program, &[], &[Reply::bash(check)]).assert_worked(&[true]);

    assert_eq!(attempt(broken)["status"], "check_failed");
    let good = attempt(better);
    assert_eq!(good["status"], "completed", "{}", good["error"]);
    assert_eq!(good["files_changed"], json!([file]));

    world.project.write("NOTES", "The user has gone on meanwhile.");
    let branch = good["worktree"]["branch"].as_str().unwrap();
    equipped(world, world.program()).run(&["worktrees", "merge", branch]).success();
    assert_has(world.project.read(file), better);
    in_checkout();
}

fn python_package(world: &World) {
    let manifest = "[project]\nname = 'calc'\nversion = '1'\ndescription = ''\n\
                    [dependency-groups]\ndev = ['pytest']\n\
                    [build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'";
    let project = world.project.write("pyproject.toml", manifest);
    project.write(".gitignore", ".venv\n__pycache__\n.pytest_cache\n");
    project.write("src/calc/__init__.py", "def two(): return 2\n");
    project.write("tests/test_calc.py", "import calc\ndef test_two(): assert calc.two() == 2\n");
}

const PYTHON_CHANGES: [&str; 2] = ["def two(): return 1 + 2", "def two(): return 1 + 1"];

#[test]
#[ignore = "downloads from PyPI"]
fn a_python_package_that_pip_installed_editable() {
    at_every_level(|world| {
        python_package(world);
        install(world, "/usr/bin/python3 -m venv .venv; .venv/bin/pip install pytest -e .");
        assert_judged(world, ".venv/bin/pytest", "src/calc/__init__.py", PYTHON_CHANGES);
    });
}

#[test]
#[ignore = "downloads from PyPI"]
fn a_python_package_that_uv_synced() {
    at_every_level(|world| {
        python_package(world);
        let uv = "/usr/bin/python3 -m venv ~/tools; ~/tools/bin/pip install uv";
        install(world, &format!("{uv}; uv sync --python /usr/bin/python3"));
        assert_judged(world, "uv run pytest", "src/calc/__init__.py", PYTHON_CHANGES);
    });
}

#[test]
#[ignore = "downloads from npm"]
fn a_pnpm_workspace() {
    at_every_level(|world| {
        let project = world.project.write(".gitignore", "node_modules\n");
        project.write("package.json", r#"{"private": true, "scripts": {"test": "pnpm -r test"}}"#);
        // From version 11, pnpm makes this test by default, and installs anew if it fails.
        let workspace = "packages: ['packages/*']\nverifyDepsBeforeRun: error\n";
        project.write("pnpm-workspace.yaml", workspace);
        let time = json!({"name": "time", "version": "1.0.0", "dependencies": {"ms": "2"}});
        project.write("packages/time/package.json", time.to_string());
        project.write("packages/time/index.js", "exports.day = require('ms')('1d')");
        let needs = json!({"time": "workspace:*", "uvu": "0.5"});
        let app = json!({"name": "app", "scripts": {"test": "uvu"}, "dependencies": needs});
        project.write("packages/app/package.json", app.to_string());
        let test = "const { test } = require('uvu')\n\
                    test('day', () => require('assert').equal(require('time').day, 864e5))\ntest.run()";
        project.write("packages/app/test/day.js", test);
        install(world, "npm install --global --prefix ~/.local pnpm@10; pnpm install");

        let changes = ["exports.day = require('ms')('23h')", "exports.day = require('ms')('24h')"];
        assert_judged(world, "pnpm test", "packages/time/index.js", changes);
    });
}

#[test]
#[ignore = "downloads from crates.io"]
fn a_cargo_workspace_with_a_submodule() {
    at_every_level(|world| {
        lend_cargo(world);
        let project = world.project.write(".gitignore", "/target\n");
        let package =
            |name| format!("[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n");
        project.write("~/calc/Cargo.toml", package("calc") + "itoa = '1'");
        project.write("~/calc/src/lib.rs", "pub fn two() -> u8 { 2 }");
        project.write("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'");
        project.write("app/Cargo.toml", package("app") + "calc.path = '../vendor/calc'");
        project.write("app/src/lib.rs", "#[test] fn two() { assert_eq!(calc::two(), 2) }");
        install(
            world,
            "git -C ~/calc init -q; git -C ~/calc add .
            git -C ~/calc -c user.name=A -c user.email=a@example.com commit -qm First
            git -c protocol.file.allow=always submodule add ~/calc vendor/calc; cargo fetch",
        );

        let changes = ["pub fn two() -> u8 { 1 + 2 }", "pub fn two() -> u8 { 1 + 1 }"];
        assert_judged(world, "cargo test --lib", "vendor/calc/src/lib.rs", changes);
    });
}
