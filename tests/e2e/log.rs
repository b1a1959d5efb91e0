//! `--debug` and `DEPUTIZE_LOG`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

const LOGS: &str = "~/.local/share/deputize/logs";

#[track_caller]
fn path_of(run: &Run) -> PathBuf {
    let named = run.stderr.lines().find_map(|line| line.strip_prefix("The log is "));
    named.expect("the log is named on stderr").into()
}

#[track_caller]
fn log_of(run: &Run) -> String {
    std::fs::read_to_string(path_of(run)).unwrap()
}

#[test]
fn any_command_logs_to_a_private_file_and_only_when_asked() {
    let project = Project::new();
    project.offline().run(&["worktrees", "list"]).success();
    project.offline().env("DEPUTIZE_LOG", "").run(&["worktrees", "list"]).success();
    assert!(!project.exists(LOGS));

    for arguments in [["--debug", "worktrees", "list"], ["worktrees", "list", "--debug"]] {
        let run = project.after_shell("umask 0").run(&arguments).success();
        assert_has(log_of(&run), "git ran");
        assert_eq!(path_of(&run).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    for server in ["acp", "mcp"] {
        let run = project.offline().run(&[server, "--debug"]).success();
        assert_has(log_of(&run), "started");
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn the_variable_chooses_what_is_logged() {
    let project = Project::new();
    let list = |filter| project.offline().env("DEPUTIZE_LOG", filter).run(&["worktrees", "list"]);

    assert_has(log_of(&list("1").success()), "git ran");
    let only_git = log_of(&list("deputize::worktree=debug").success());
    assert_has(&only_git, "git ran");
    assert_lacks(&only_git, "started");
    assert_has(list("deputize=loud").exits(2).stderr, "DEPUTIZE_LOG=deputize=loud is no filter");
}

#[test]
fn secrets_and_control_characters_stay_out_of_the_log() {
    let project = Project::new();
    let saved = "sk-ant-saved-0123456789abcdefghij";
    let token = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB";
    project.write("~/.local/share/deputize/keys.json", json!({"anthropic": saved}).to_string());
    let name = format!("{saved} {token}\x1b[2J\nERROR forged");

    let program = project.offline().env("GITHUB_TOKEN", token);
    let log = log_of(&program.run(&["worktrees", "diff", &name, "--debug"]));

    assert_has(&log, "[masked key] [masked key]");
    for part in [saved, token, "\x1b", "\nERROR forged"] {
        assert_lacks(&log, part);
    }
}

#[test]
fn the_log_tells_what_became_of_each_agent_file() {
    let project = Project::new();
    let agent = |fields| format!("---\ndescription: d\n{fields}\n---\nx");
    project.agent("twin", &agent("")).user_agent("twin", &agent(""));
    project.agent("off", &agent("disabled: true")).agent("top", &agent("mode: primary"));
    project.agent("broken", &agent("maxTurns: many"));
    let model = Server::script([Reply::text("done")]);
    let log = log_of(&project.deputize(&model).args(&["--debug"]).ask("go").success());
    for (name, fate) in [
        ("twin", "loaded"),
        ("twin", "shadowed"),
        ("off", "disabled"),
        ("top", "left out of the listing"),
        ("broken", "must be a whole number"),
    ] {
        let name = format!("agent=\"{name}\"");
        assert!(log.lines().any(|line| line.contains(&name) && line.contains(fate)), "{log}");
    }
}

#[test]
fn the_log_alone_tells_why_a_call_or_an_agent_was_refused_and_what_the_provider_said() {
    let project = Project::new();
    project.agent("shy", "---\ndescription: Keeps quiet\ninvocation: strict\n---\nGo.");
    let model = Server::script([
        Reply::error(500, &format!("no luck with {KEY}")).header("request-id", "req_failed"),
        Reply::bash("git push").header("request-id", "req_answered"),
        Reply::delegate("shy", "Speak"),
        Reply::call(
            "Agent",
            json!({"subagent_type": "Explore", "description": "d", "prompt": "LOOK", "reason": "it only reads"}),
        ),
        Reply::text("Seen"),
        Reply::text("Done"),
    ]);
    let run =
        project.run(&model, &["-p", "Go", "--debug", "--disallowedTools", "Bash(git push *)"]);
    let log = log_of(&run.success());

    for parts in [
        &["refused", "git push", "Bash(git push *)"][..],
        &["shy", "strict"],
        &["Explore", "it only reads", "claude-haiku"],
        &["500", "no luck with [masked key]"],
        &["req_failed"],
        &["req_answered", "200"],
    ] {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        assert!(log.lines().any(has_all), "no line has {parts:?} in:\n{log}");
    }
    assert_lacks(log, KEY);
}
