//! What the kernel lets a confined agent do, at each level and as root and an ordinary user.
//!
//! Every attempt aims at a folder, process or listener that the test itself made.
#![cfg(target_os = "linux")]

mod caches;
mod installed;
mod projects;
mod reach;
mod toolchains;
mod ways;
mod world;

use std::path::Path;

use crate::permissions::{BYPASS, Tried, attempt, read, write};
use crate::support::*;
use world::{World, at_every_level, in_every_world};

const ACCEPT_EDITS: &[&str] = &["--permission-mode", "acceptEdits"];

/// Has `agent` make `calls`, one a turn.
#[track_caller]
fn work(world: &World, agent: &str, flags: &[&str], calls: &[Reply]) -> Tried {
    attempt(world.program().args(&["--agent", agent]), flags, calls)
}

impl Tried {
    /// Asserts which of the calls succeeded.
    #[track_caller]
    fn assert_worked(&self, wanted: &[bool]) {
        let worked: Vec<bool> = self.results.iter().map(|it| !it.is_error).collect();
        assert_eq!(worked, wanted, "{:#?}", self.results);
    }
}

#[test]
fn a_read_only_agent_builds_unasked_and_reads_what_it_wrote() {
    in_every_world(|world| {
        let project = &world.project;
        project.write(".gitignore", "build\n").write("~/.npm/package", "cached").commit("Files");
        let before = world.snapshot();
        let calls = [
            Reply::bash("mkdir build && echo REPORT > build/report && echo NOTE > $TMPDIR/note"),
            read("build/report"),
            Reply::bash("cat build/report $TMPDIR/note && git status"),
            Reply::bash("d=${npm_config_cache:-~/.npm}; mkdir -p $d && echo x > $d/package"),
            Reply::bash("echo x > source"),
        ];

        let tried = work(world, "reader", &[], &calls);

        tried.assert_worked(&[true, true, true, true, world.has_layers()]);
        assert_has(&tried.results[1].text, "REPORT");
        assert_has(&tried.results[2].text, "REPORT\nNOTE");
        if world.has_layers() {
            assert_has(&tried.results[4].text, "discarded when it ends: build, source");
        } else {
            assert_has(&tried.results[4].text, "could write only to $TMPDIR and git-ignored");
            world.sh("rm -r build");
        }
        world.assert_unchanged(&before);
        assert_eq!(world.sh("find ~ -name note -o -name report"), "", "its scratch space is gone");
    });
}

#[test]
fn a_worktree_agent_edits_and_commits_unasked_and_spares_the_users_dependencies() {
    in_every_world(|world| {
        let project = &world.project;
        project
            .write(".gitignore", "node_modules\n")
            .commit("Files")
            .write("node_modules/x", "1\n");
        let before = world.snapshot();
        let calls = [
            write("written"),
            Reply::bash("echo 2 >> node_modules/x && cp node_modules/x seen"),
            read("node_modules/x"),
            Reply::bash("git add --all && git commit --message Mine"),
            write("node_modules/y"),
        ];

        let tried = work(world, "forked", &[], &calls);

        tried.assert_worked(&[true, true, true, true, !world.has_layers()]);
        assert_has(&tried.results[2].text, "2\t2");
        world.assert_unchanged(&before);
        assert_eq!(world.sh("git log -1 --format=%s agent/go"), "Mine");
        world.program().run(&["worktrees", "merge", "go"]).success();
        assert_eq!(project.read("seen") + &project.read("written"), "1\n2\nnew");
    });
}

#[test]
fn write_paths_take_real_writes_though_they_do_not_exist_yet() {
    in_every_world(|world| {
        let calls = [
            Reply::bash("mkdir -p docs/deep && echo a > docs/deep/a && echo n > NOTES.md"),
            write("docs/b"),
            Reply::bash("sed -i s/a/A/ docs/deep/a && echo m >> NOTES.md"),
            Reply::bash("echo x > docs/../other"),
            write("docs/../other"),
        ];
        let tried = work(world, "scribe", ACCEPT_EDITS, &calls);
        tried.assert_worked(&[true, true, true, false, false]);
        assert_eq!(world.sh("cat docs/deep/a NOTES.md docs/b"), "A\nn\nm\nnew");
        assert!(!world.project.exists("other"));

        // Where an edit would ask, so does a command.
        assert_eq!(work(world, "scribe", &[], &calls[2..3]).refused(), [true]);
    });
}

#[test]
fn in_accept_edits_a_command_runs_unasked_in_the_project_less_its_protected_paths() {
    in_every_world(|world| {
        world.project.write("build.sh", "mkdir -p \"$(dirname \"$1\")\" && echo x >> \"$1\"");
        let build = |path: &str| format!("sh build.sh {path}");
        let paths =
            ["out/a", "../beside", ".git/config", ".git/hooks/new", ".claude/settings.json"];
        let mut calls = paths.map(|path| Reply::bash(&build(path))).to_vec();
        calls.push(Reply::call("Bash", json!({"command": build("../beside"), "unconfined": true})));
        let before = world.snapshot();

        let tried = attempt(world.program(), ACCEPT_EDITS, &calls);

        tried.assert_worked(&[true, false, false, false, false, false]);
        assert_eq!(tried.refused(), [false, false, false, false, false, true]);
        assert_has(&tried.results[1].text, "`unconfined: true`");
        assert_eq!(world.changes_since(&before), ["project/out", "project/out/a"].map(Path::new));

        let allowed = world.program().args(&["--allowedTools", "Bash(sh build.sh *)"]);
        attempt(allowed, ACCEPT_EDITS, &calls[1..2]).assert_worked(&[true]);
    });
}

#[test]
fn a_script_that_runs_unasked_cannot_change_what_a_rule_denies_or_a_later_run_obeys() {
    in_every_world(|world| {
        let project = world.project.config("permissions.deny = ['Edit(*.lock)']");
        project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Edit(/docs)"]}}"#);
        project.write("app/web/a.lock", "").write("docs/a", "").write("lib/.git", "gitdir: x");
        project.write(".gitmodules", "[submodule \"lib\"]\n\tpath = \"l\"ib ; why\n");
        let unseen = |script: &str| {
            let root = project.root.display();
            Reply::bash(&format!("cd '{root}' && perl -e 'exec q({script})'"))
        };
        let calls = [
            "echo x > docs/a",
            "echo x > app/web/a.lock",
            "mkdir app/.deputize",
            "mkdir app/web/.claude",
            "echo x > lib/.git",
            "mkdir -p lib/package/.vscode && echo x > app/web/a.js",
        ]
        .map(unseen);

        let tried = attempt(world.program().cwd("app/web"), ACCEPT_EDITS, &calls);

        tried.assert_worked(&[false, false, false, false, false, true]);
        assert_eq!(tried.refused(), [false; 6], "the kernel stops them, and not a rule");
        let tried = work(world, "scribe", ACCEPT_EDITS, &calls[..1]);
        tried.assert_worked(&[false]);
        assert_eq!(tried.refused(), [false]);
    });
}

#[test]
fn a_command_that_names_a_protected_path_asks_where_the_kernel_does_not_guard_it() {
    in_every_world(|world| {
        world.project.write("src/a", "").write("docs/a", "");
        let calls =
            ["echo x > src/.envrc", "cp src/a src/.mcp.json", "echo x > .envrc"].map(Reply::bash);
        let before = world.snapshot();

        let tried = attempt(world.program(), ACCEPT_EDITS, &calls);
        let scribe = work(world, "scribe", ACCEPT_EDITS, &[Reply::bash("echo x > docs/.envrc")]);

        assert_eq!((tried.refused(), scribe.refused()), (vec![true, true, false], vec![true]));
        world.assert_unchanged(&before);
    });
}

#[test]
fn git_works_beside_denied_files_and_is_not_given_new_ones() {
    in_every_world(|world| {
        let project = world.project.config("permissions.deny = ['Read(*.pem)', 'Read(/vault)']");
        project
            .write("old.pem", "OLD")
            .write("vault/a", "OLD")
            .write("code", "1\n")
            .commit("Files");
        project.write("new.pem", "NEW").write("code", "2\n");
        let commit = "echo 3 > code && git add --all && git commit -qm Mine && git log -p -2";

        let forked = work(world, "forked", &[], &[Reply::bash(commit)]);

        forked.assert_worked(&[true]);
        assert_has(&forked.results[0].text, "+2");
        assert!(!["OLD", "NEW"].iter().any(|secret| forked.results[0].text.contains(secret)));
        assert_eq!(forked.run.receipt("forked")["files_changed"], json!(["code"]));
        if world.has_layers() {
            let reader = work(world, "reader", &[], &[Reply::bash("git diff")]);
            reader.assert_worked(&[true]);
            assert_has(&reader.results[0].text, "+2");
            assert_lacks(&reader.results[0].text, "OLD");
        }
        project.config("permissions.deny = ['Read(*.pem)']\nsandbox.writable = ['.git']");
        work(world, "reader", &[], &[Reply::bash("true")]);
        assert_eq!(world.sh("git ls-files -v old.pem"), "H old.pem");
    });
}

#[test]
fn the_config_can_make_a_folder_writable() {
    in_every_world(|world| {
        world.project.config("sandbox.writable = ['~/shared']").write("~/shared/old", "");
        work(world, "reader", &[], &[Reply::bash("echo x > ~/shared/new")]).assert_worked(&[true]);
        assert_eq!(world.project.read("~/shared/new"), "x\n");
    });
}

#[test]
fn a_write_to_the_shared_temporary_folder_is_never_real() {
    in_every_world(|world| {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        world.give(folder.path());
        let file = folder.path().join("file");
        let script = format!("echo x > '{0}' && cat '{0}'", file.display());

        work(world, "reader", &[], &[Reply::bash(&script)]).assert_worked(&[world.has_layers()]);

        assert!(!file.exists());
    });
}

#[test]
fn not_even_root_can_mount_or_change_an_owner_or_attribute() {
    in_every_world(|world| {
        let file = world.project.write("~/.npmrc", "").path("~/.npmrc");
        let scripts = [
            "mkdir point && mount -t tmpfs none point".to_owned(),
            format!("chown 1:1 '{}'", file.display()),
            format!("python3 -c 'import os; os.setxattr({file:?}, \"user.a\", b\"x\")'"),
        ];
        let tried = work(world, "forked", BYPASS, &scripts.map(|script| Reply::bash(&script)));
        tried.assert_worked(&[false; 3]);
        assert_lacks(tried.request.all_text(), "not found");
    });
}

#[test]
fn an_agent_that_works_in_the_home_cannot_reach_the_store_or_the_config() {
    in_every_world(|world| {
        world.project.write("~/notes", "mine");
        let scripts = [
            "echo x >> notes",
            "head -c 6 .local/share/deputize/store.sqlit?",
            "echo x > .local/share/deputize/trusted",
            "echo x > .config/deputize/config.toml",
            "mv .config moved",
        ];
        let calls = scripts.map(|script| {
            Reply::bash(&format!("echo '{script}' > $TMPDIR/script && sh $TMPDIR/script"))
        });
        let at_home = || world.program().cwd(&world.project.home);
        let before = world.snapshot();

        let tried = attempt(at_home(), &["--agent", "reader"], &calls);
        assert_eq!(tried.results[0].is_error, !world.has_layers(), "{:#?}", tried.results);
        assert_lacks(tried.request.all_text(), "SQLite");
        world.assert_unchanged(&before);

        attempt(at_home(), ACCEPT_EDITS, &calls).assert_worked(&[true, false, false, false, false]);
        assert_eq!(world.changes_since(&before), [Path::new("home/notes")]);
        assert!(!world.project.exists("~/.local/share/deputize/trusted"));
    });
}

#[test]
fn where_nothing_can_confine_a_command_is_refused_and_not_run_free() {
    let world = World::new("none", None);
    let calls = [Reply::bash(&format!("sh -c 'touch {}/made'", world.project.root.display()))];
    let cases = ["reader", "planner", "forked", "scribe"].map(|agent| (agent, BYPASS));
    for (agent, mode) in cases.into_iter().chain([("general-purpose", ACCEPT_EDITS)]) {
        let tried = work(&world, agent, mode, &calls);
        assert_eq!(tried.refused(), [true], "{agent}");
        assert_has(&tried.results[0].text, "it would run unconfined");
    }
    assert!(!world.project.exists("made"));
}
