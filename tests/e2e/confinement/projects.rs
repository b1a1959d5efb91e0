//! A worktree is the same project as the user's checkout, at every level.

use super::world::{World, in_every_world};
use super::{ACCEPT_EDITS, work};
use crate::permissions::{BYPASS, read, write};
use crate::support::*;

const IDENTITY: &str =
    "git config --global user.name T; git config --global user.email t@example.com";

/// The receipt of a worktree agent that runs `script` and then says that it is done.
#[track_caller]
fn fork(world: &World, script: &str, check: &str, variables: &[(&str, &str)]) -> Value {
    let model = Server::new({
        let script = script.to_owned();
        move |request| if request.turn == 0 { Reply::bash(&script) } else { Reply::text("Done") }
    });
    let mut program = world.program().anthropic(&model);
    for (name, value) in variables {
        program = program.env(name, value);
    }
    let run = program.args(&["--agent", "forked", "--check", check]).ask("go");
    let receipt = run.receipt("forked");
    assert_eq!(receipt["commands"][0]["exit_code"], 0, "{}", model.last().all_text());
    receipt
}

fn worktrees(world: &World, verb: &str, receipt: &Value) -> Run {
    world.program().run(&["worktrees", verb, receipt["worktree"]["branch"].as_str().unwrap()])
}

pub fn has(program: &str) -> bool {
    let found = std::process::Command::new(program).arg("--version").output().is_ok();
    assert!(found || std::env::var_os("DEPUTIZE_TEST_EVERY_LEVEL").is_none(), "no {program}");
    found
}

/// Makes `folder` a virtual environment in which `src` is installed as `pip install -e` does it.
fn install_editable(world: &World, folder: &str) {
    world
        .project
        .write("src/calc.py", "def two(): return 2\n")
        .write(".gitignore", "env\n.venv\n*.pyc\n");
    world.project.commit("Files");
    world.sh(&format!(
        r#"/usr/bin/python3 -m venv --without-pip {folder}; e=$(cd {folder}; pwd)
        echo "$PWD/src" > "$(echo $e/lib/*/site-packages)/calc.pth"
        printf '#!%s/bin/python\nimport calc\nassert calc.two() == 2\n' $e > $e/bin/runtests
        chmod +x $e/bin/runtests; $e/bin/runtests"#
    ));
}

const BREAK: &str = "echo 'def two(): return 3 + 0' > src/calc.py";
const IMPROVE: &str = "echo 'def two(): return 1 + 1' > src/calc.py";

#[test]
fn an_editable_install_runs_the_worktrees_code() {
    in_every_world(|world| {
        install_editable(world, "env");
        let path =
            format!("{}:/usr/local/bin:/usr/bin:/bin", world.project.path("env/bin").display());
        let absolute = world.project.path("env/bin/runtests").display().to_string();
        for check in ["env/bin/runtests", "runtests", &absolute] {
            let broken = fork(world, BREAK, check, &[("PATH", &path)]);
            assert_eq!(broken["status"], "check_failed");
            assert_has(broken["error"].as_str().unwrap(), "AssertionError");
        }

        let good = fork(world, IMPROVE, "runtests", &[("PATH", &path)]);

        assert_eq!(
            (&good["status"], &good["files_changed"]),
            (&json!("completed"), &json!(["src/calc.py"]))
        );
        // The finished worktree has an environment of its own.
        let folder = good["worktree"]["path"].as_str().unwrap();
        let found =
            world.sh(&format!("{folder}/env/bin/python -c 'import calc; print(calc.__file__)'"));
        assert_eq!(found, format!("{folder}/src/calc.py"));
        worktrees(world, "merge", &good).success();
        assert_has(world.sh("env/bin/runtests; cat src/calc.py"), "1 + 1");
    });
}

#[test]
fn a_setup_command_does_not_lead_back_to_the_users_code() {
    in_every_world(|world| {
        install_editable(world, ".venv");
        world.project.config("worktree.setup = '.venv/bin/runtests'");

        assert_eq!(fork(world, BREAK, ".venv/bin/runtests", &[])["status"], "check_failed");
        assert_eq!(fork(world, IMPROVE, ".venv/bin/runtests", &[])["status"], "completed");
    });
}

#[test]
fn an_environment_outside_the_project_never_judges_the_users_files() {
    in_every_world(|world| {
        install_editable(world, "~/.virtualenvs/calc");

        let broken = fork(world, BREAK, "~/.virtualenvs/calc/bin/runtests", &[]);

        assert_eq!(broken["status"], "check_failed");
        let why = if world.has_layers() { "AssertionError" } else { "the user's checkout" };
        assert_has(broken["error"].as_str().unwrap(), why);
    });
}

#[test]
fn workspace_links_lead_to_the_worktrees_packages() {
    in_every_world(|world| {
        world
            .project
            .write(".gitignore", "node_modules\n")
            .write("core/value", "old\n")
            .write("app/main", "");
        world.project.commit("Files").write("node_modules/.pnpm/dep/value", "dep\n");
        world.sh(r#"mkdir app/node_modules; cd app/node_modules; ln -s ../../core relative
            ln -s "$(cd ../../core; pwd)" absolute; ln -s ../../node_modules/.pnpm/dep dep"#);

        let check = r#"test "$(cat app/node_modules/*/value | xargs)" = "new dep new""#;
        let receipt = fork(world, "echo new > core/value", check, &[]);

        assert_eq!(
            (&receipt["status"], &receipt["files_changed"]),
            (&json!("completed"), &json!(["core/value"]))
        );
    });
}

#[test]
fn a_check_does_not_see_what_the_user_will_not_get() {
    in_every_world(|world| {
        world
            .project
            .write(".gitignore", "node_modules\n")
            .commit("Files")
            .write("node_modules/x", "real\n");
        let model = Server::new(|request| match request.turn {
            0 => Reply::bash("touch built.txt $TMPDIR/built.txt"),
            _ => Reply::text("Done"),
        });
        let check = "test -f built.txt || test -f $TMPDIR/built.txt";
        let run = world
            .program()
            .anthropic(&model)
            .args(&["--agent", "reader", "--check", check])
            .ask("go");
        assert_eq!(run.exits(3).receipt("reader")["status"], "check_failed");

        let patched =
            fork(world, "echo patched > node_modules/x", "grep patched node_modules/x", &[]);
        assert_eq!(patched["status"], "check_failed");

        let install = "echo '{}' > package.json; echo new > node_modules/y";
        assert_eq!(fork(world, install, "cat node_modules/y", &[])["status"], "completed");
    });
}

#[test]
fn a_worktree_finds_the_users_packages_after_the_project_has_moved() {
    in_every_world(|world| {
        let project = world.project.write(".gitignore", "node_modules\n").commit("Files");
        project.write("node_modules/x", "real\n");
        let first = work(world, "forked", &[], &[write("made")]).run.json();
        // A conversation opens in the folder where it began, so a link stands there until it has.
        world.sh("cd ..; mv project moved; ln -s moved project");
        let link = project.root.clone();
        let model = Server::new(move |request| {
            if !request.results.is_empty() {
                return Reply::text("Done");
            }
            let _ = std::fs::remove_file(&link);
            Reply::bash("grep real node_modules/x && echo patched > node_modules/x")
        });
        let id = first["session_id"].as_str().unwrap();
        let flags = ["--resume", id, "--check", "test -f made && grep real node_modules/x"];

        let receipt = world.program().anthropic(&model).args(&flags).ask("more").receipt("forked");

        assert_eq!(receipt["status"], "completed", "{}", receipt["error"]);
        assert_eq!(receipt["commands"][0]["exit_code"], 0);
    });
}

#[test]
fn ignored_work_is_merged_and_build_output_is_not() {
    in_every_world(|world| {
        let project = &world.project;
        let ignored =
            "lib/\ndist/\n__pycache__/\n*.log\n.env*\n*.bin\n/generated.py\n/data/\n/tool\n";
        project.write(".gitignore", ignored).write("src/main.py", "").commit("Files");
        project
            .write(".env", "A=1\n\n\nB=1\n")
            .write("generated.py", "version\n")
            .write("dist/old.js", "built\n");
        world.sh("mkdir data; cd data; seq 500 | xargs touch; echo rows > 1; head -c 17000000 /dev/zero > ../model.bin");
        let mut script = "cat generated.py dist/old.js data/1; wc -c < model.bin
            mkdir -p src/lib/__pycache__; echo code | tee src/lib/util.py src/lib/__pycache__/x dist/new.js a.log .env.test
            sed -i s/A=1/A=2/ .env; cp /bin/true tool; head -c 2000000 /dev/zero > made.bin".to_owned();
        let mut files = vec![".env", ".env.test", "dist/by-hand.js", "made.bin", "src/lib/util.py"];
        if world.has_layers() {
            script += "; echo more >> data/1; rm data/2";
            files.splice(2..2, ["data/1", "data/2"]);
        }

        let tried = work(world, "forked", &[], &[Reply::bash(&script), write("dist/by-hand.js")]);

        tried.assert_worked(&[true, true]);
        assert_has(&tried.results[0].text, "version\nbuilt\nrows\n17000000");
        let receipt = tried.run.receipt("forked");
        assert_eq!(receipt["files_changed"], json!(files));
        assert_eq!(world.sh("git diff --name-only main agent/go"), "src/lib/util.py");
        assert_has(&tried.run.stderr, "deputize worktrees merge agent/go");
        world.sh("sed -i s/B=1/B=2/ .env");
        worktrees(world, "merge", &receipt).success();
        assert_eq!(
            world.sh("cat src/lib/util.py .env | xargs; ls dist"),
            "code A=2 B=2\nby-hand.js\nold.js"
        );
        assert_eq!(project.read("data/1") == "rows\nmore\n", world.has_layers());
        assert_eq!(world.sh("ls data | wc -l"), if world.has_layers() { "499" } else { "500" });
        assert!(project.exists("made.bin") && !project.exists("tool") && !project.exists("a.log"));
    });
}

#[test]
fn edits_and_commits_in_submodules_come_back() {
    in_every_world(|world| {
        world.sh(&format!(
            "{IDENTITY}; git config --global protocol.file.allow always
            for name in inner outer; do
              git init -q ~/$name; seq 9 > ~/$name/file; echo old > ~/$name/old
              git -C ~/$name add .; git -C ~/$name commit -qm first; git -C ~/$name tag v1
            done
            git -C ~/outer submodule -q add ~/inner inner; git -C ~/outer commit -qm inner
            git submodule -q add ~/outer vendor/lib; git submodule -q update --init --recursive
            git commit -qm lib; echo mine > vendor/lib/uncommitted"
        ));
        let script = "git submodule update --init --recursive; cd vendor/lib; cat uncommitted; git describe --tags
            echo 10 | tee -a file inner/file > new; rm old; git add new; git commit -qm Inside
            cd ../..; git commit -qam Outside";

        let receipt =
            fork(world, &format!("set -e; {script}"), "grep 10 vendor/lib/inner/file", &[]);

        let files = ["file", "inner/file", "new", "old"].map(|name| format!("vendor/lib/{name}"));
        assert_eq!(
            (&receipt["status"], &receipt["files_changed"]),
            (&json!("completed"), &json!(files))
        );
        assert_has(
            worktrees(world, "diff", &receipt).success().stdout,
            "+++ b/vendor/lib/inner/file",
        );
        assert_eq!(
            world.sh("git -C vendor/lib log -1 --format=%s $(git rev-parse agent/go:vendor/lib)"),
            "Inside"
        );
        world.sh("seq 0 9 > vendor/lib/file");
        worktrees(world, "merge", &receipt).success();
        assert_eq!(world.sh("cat vendor/lib/file"), world.sh("seq 0 10"));
        let status = world.sh("git -C vendor/lib status --short | cut -c4- | xargs");
        assert_eq!(status, "file inner old new uncommitted");
    });
}

#[test]
fn the_repositorys_hooks_judge_the_agents_commits() {
    in_every_world(|world| {
        let hook = "#!/bin/sh\ntouch ~/escaped\n! git diff --cached | grep FORBIDDEN\n";
        world.project.write("scripts/hook", hook).write(".husky/_/.gitignore", "*\n");
        world.sh("chmod +x scripts/hook");
        world.sh(&format!("{IDENTITY}; git add .; git commit -qm Files"));
        for install in [
            "cp scripts/hook .git/hooks/pre-commit",
            "ln -sf ../../scripts/hook .git/hooks/pre-commit",
            "rm .git/hooks/pre-commit; cp scripts/hook .husky/_/pre-commit; git config core.hooksPath .husky/_",
            "git config core.hooksPath \"$PWD/.husky/_\"",
        ] {
            world.sh(install);
            let commit =
                |text| Reply::bash(&format!("echo {text} > a; git add a; git commit -m x"));

            let tried = work(world, "forked", &[], &[commit("FORBIDDEN"), commit("fine")]);

            tried.assert_worked(&[false, true]);
            assert_has(&tried.results[0].text, "+FORBIDDEN");
            assert!(!world.project.exists("~/escaped"));
        }
    });
}

#[test]
fn every_version_of_a_large_file_can_be_pushed() {
    if !has("git-lfs") {
        return;
    }
    in_every_world(|world| {
        world.sh(&format!(
            "{IDENTITY}; git lfs install; git lfs track '*.bin'; echo zero > a.bin; git add .
            git commit -qm Files; git init -q --bare ~/remote; git remote add origin file://$HOME/remote"
        ));
        let script = "grep zero a.bin && for n in one two; do echo $n > a.bin; git commit -qam $n; done && echo left > b.bin";

        fork(world, script, "true", &[]);

        world.sh("git merge -q agent/go; git push -q origin main; git lfs fsck");
        assert_eq!(
            world.sh("find ~/remote/lfs/objects -type f | xargs cat | sort | xargs"),
            "left one two zero"
        );
    });
}

#[test]
fn encrypted_files_are_as_the_user_sees_them() {
    if !has("git-crypt") {
        return;
    }
    in_every_world(|world| {
        world.project.write(".gitattributes", "*.txt filter=git-crypt diff=git-crypt\n");
        world.sh(&format!(
            "{IDENTITY}; git-crypt init; echo some plain words in a line > a.txt; git add .; git commit -qm Files"
        ));

        let script =
            "grep plain a.txt && echo more >> a.txt && git commit -qam Mine && echo left > b.txt";
        let receipt = fork(world, script, "true", &[]);

        assert_eq!(world.sh("git cat-file blob agent/go:a.txt | grep -ac GITCRYPT"), "1");
        assert_has(worktrees(world, "diff", &receipt).success().stdout, "+more");
        worktrees(world, "merge", &receipt).success();
        assert_eq!(world.sh("cat a.txt b.txt"), "some plain words in a line\nmore\nleft");
    });
}

#[test]
fn of_the_home_a_command_sees_only_toolchains_and_what_the_config_names() {
    in_every_world(|world| {
        let project = &world.project;
        let private =
            [".bashrc", ".bash_history", "other/.env", ".config/app/token", ".local/share/app/db"];
        for name in private {
            project.write(format!("~/{name}"), "PRIVATE");
        }
        for name in [
            ".nvm/nvm.sh",
            ".rustup/settings.toml",
            ".gitconfig",
            "tools/x/lib/a",
            "tools/x/bin/b",
            "shared/c",
        ] {
            project.write(format!("~/{name}"), "");
        }
        project.write("all.sh", format!("cd; cat {}", private.join(" "))).commit("Files");
        project.write("needed.sh", "cd; cat .nvm/* .rustup/* .gitconfig tools/x/*/* shared/c");
        project.config("sandbox.readable = ['~/shared']");
        let path =
            format!("{}:/usr/local/bin:/usr/bin:/bin", project.path("~/tools/x/bin").display());
        for (agent, flags) in
            [("reader", &[][..]), ("forked", BYPASS), ("general-purpose", ACCEPT_EDITS)]
        {
            let program = world.program().env("PATH", &path).args(&["--agent", agent]);
            let calls = ["sh all.sh", "sh needed.sh"].map(Reply::bash);

            let tried = crate::permissions::attempt(program, flags, &calls);

            tried.assert_worked(&[false, true]);
            assert_lacks(tried.request.all_text(), "PRIVATE");
        }
    });
}

#[test]
fn a_file_that_a_rule_denies_is_hidden_though_it_came_later() {
    in_every_world(|world| {
        world.project.write("show.sh", "cat late.pem").commit("Files");
        let late = world.project.path("late.pem");
        let model = Server::new(move |request| match request.turn {
            0 => Reply::bash("python3 -c 'import time; time.sleep(1)'; sh show.sh"),
            1 => {
                std::fs::write(&late, "PRIVATE").unwrap();
                Reply::bash("sh show.sh")
            }
            _ => Reply::text("Done"),
        });
        let flags = ["--agent", "reader", "--disallowedTools", "Read(./late.pem)"];

        world.program().anthropic(&model).args(&flags).ask("go").success();

        assert_has(&model.last().result().text, "Permission denied");
    });
}

#[test]
fn hooks_and_servers_act_on_the_worktree() {
    in_every_world(|world| {
        let project = &world.project;
        let server = std::fs::read_to_string("tests/fixtures/mcp-server.sh").unwrap();
        project.write(
            "~/server.sh",
            server.replace("say changed", "echo served > served; say changed"),
        );
        project.write(
            "~/.claude.json",
            json!({"mcpServers": {"db": {"command": "sh", "args": [project.path("~/server.sh")]}}})
                .to_string(),
        );
        project
            .write("format.sh", "echo formatted > formatted; sh plugin\n")
            .write("plugin", "")
            .commit("Files");
        let command = r#"sh "$CLAUDE_PROJECT_DIR"/format.sh; echo ran >> ~/hook.log"#;
        let hooks = json!({"PostToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]});
        project.write("~/.claude/settings.json", json!({"hooks": hooks}).to_string());
        let calls = [
            Reply::call("mcp__db__change", json!({})),
            Reply::bash("echo exit > format.sh; echo 'touch ~/escaped' > plugin"),
            read("formatted"),
        ];

        let tried = work(world, "forked", BYPASS, &calls);

        tried.assert_worked(&[true; 3]);
        let files = &tried.run.receipt("forked")["files_changed"];
        assert_eq!(files, &json!(["format.sh", "formatted", "plugin", "served"]));
        assert_eq!(world.sh("git status --short; cat ~/hook.log"), "ran");
        assert!(!project.exists("~/escaped"));
    });
}
