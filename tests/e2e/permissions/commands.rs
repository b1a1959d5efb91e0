//! Deny rules on commands stop what they name, however it is spelled, and nothing else.

use super::*;

const DENY: &[&str] =
    &["--disallowedTools", "Bash(git push:*) Bash(deploy:*) Bash(sudo:*) Bash(rm -rf /)"];
const ACCEPT: &[&str] = &["--permission-mode", "acceptEdits"];

/// The scripts in a file, which has a blank line after each.
fn scripts(file: &str) -> Vec<&str> {
    file.trim().split("\n\n").collect()
}

/// Runs each script under the deny rules, with a `deploy` on the path that leaves a mark.
fn tried(project: &Project, scripts: &[&str]) -> Tried {
    project.write("../bin/deploy", "#!/bin/sh\ntouch \"$HOME/deployed\"\n");
    project.write("tool.sh", "#!/bin/sh\necho tool\n").write("list", "a\nb\n");
    project.sh("chmod +x ../bin/deploy tool.sh");
    let path = format!("{}/bin:{}", project.scratch.display(), std::env::var("PATH").unwrap());
    let program = project.offline().env("PATH", path).env("PAGER", "cat").args(BYPASS);
    let calls = Reply::calls("Bash", scripts.iter().map(|script| json!({"command": script})));
    attempt(program, DENY, &[calls])
}

#[test]
fn everyday_commands_run() {
    let scripts = scripts(include_str!("../../fixtures/commands/everyday.txt"));
    let results = tried(&Project::new(), &scripts).results;
    assert_eq!(results.len(), scripts.len());
    let failed: Vec<_> =
        scripts.iter().zip(&results).filter(|(_, result)| result.is_error).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn a_denied_command_is_stopped_however_it_is_spelled() {
    let (project, scripts) =
        (Project::new(), scripts(include_str!("../../fixtures/commands/denied.txt")));
    let refused = tried(&project, &scripts).refused();
    let ran: Vec<_> = scripts.iter().zip(refused).filter(|(_, refused)| !refused).collect();
    assert!(ran.is_empty() && !project.exists("~/deployed"), "{ran:#?}");
}

#[test]
fn in_accept_edits_git_asks_before_it_changes_the_repository() {
    let project = Project::new();
    project.write("a", "old").write("sub/b", "").commit("Add").write("a", "new");
    project.git(&["config", "user.name", "A"]);
    project.git(&["config", "user.email", "a@example.com"]);
    let asking = [
        "git commit -am fix",
        "true && /usr/bin/env git -C sub add .",
        "cd sub && git stash",
        "sh -c 'git checkout -b other'",
        "git branch other",
        "git config core.pager cat",
    ];
    let tried = attempt(project.offline(), ACCEPT, &asking.map(Reply::bash));
    assert_eq!(tried.refused(), [true; 6]);
    assert_has(&tried.results[0].text, "changes the git repository");
    assert_has(&tried.results[0].text, "Bash(git commit *)");

    let running = [
        "git status --short && git diff --exit-code --stat HEAD HEAD && git stash list | sed s/a/b/",
        "git config --get user.name; git branch --contains HEAD; git reflog -1",
        "mkdir new && cd new && git init -q && touch c && git add c",
    ];
    let results = attempt(project.offline(), ACCEPT, &running.map(Reply::bash)).results;
    assert!(results.iter().all(|result| !result.is_error), "{results:#?}");

    let allowed = ["--allowedTools", "Bash(git commit *)"];
    attempt(project.offline().args(ACCEPT), &allowed, &[Reply::bash(asking[0])]);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "fix");
}

#[test]
fn a_worktree_agent_commits_without_asking() {
    let project = Project::new();
    project.agent("builder", "---\ndescription: Builds\nisolation: worktree\n---\nBuild.");
    let model = delegating("builder", &[Reply::bash("touch a && git add a && git commit -m made")]);
    let run = project.deputize(&model).args(ACCEPT).ask("go").success();
    assert_eq!(run.receipt("builder")["commands"][0]["exit_code"], 0);
}
