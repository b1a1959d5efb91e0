//! A store of each released format still opens, reads the same, and can be carried on.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use super::*;
use crate::delegation::{is_main, task};

/// Written by [`record`], in the release that brought each format. They never change.
const RELEASED: [&[u8]; 3] = [
    include_bytes!("../../fixtures/store-v1.sqlite"),
    include_bytes!("../../fixtures/store-v2.sqlite"),
    include_bytes!("../../fixtures/store-v3.sqlite"),
];
/// Written by [`record_notes`], with the program of the release that had format 1.
const NOTES_IN_FORMAT_1: &[u8] = include_bytes!("../../fixtures/store-v1-notes.sqlite");

/// A first run that causes every kind of event that `-p` can, and a second in which one child
/// finishes and the other, if `hangs`, waits for its model after one command.
fn model(hangs: bool) -> Server {
    let (agent, bash) = (|it| Reply::call("Agent", it), |it| Reply::call("Bash", it));
    let mut first_run = vec![
        Reply::call("TodoWrite", json!({"todos": [{"content": "Fix", "status": "pending"}]})),
        Reply::call("Write", json!({"file_path": "src/a", "content": "new"})).thinking("Hm", "sig"),
        Reply::bash("cd src"),
        Reply::bash("rm a"),
        bash(json!({"command": "exit 3", "run_in_background": true})),
        Reply::delegate("clone", "COPY"),
        agent(json!({"subagent_type": "fixer", "description": "fix", "prompt": "FIX"})),
    ]
    .into_iter();
    Server::new(move |request| {
        let reply = match (&*request.first_user_text, request.turn) {
            _ if request.last_user_text.contains("COPY") => Reply::text("COPIED"),
            _ if request.last_user_text == "Second" => {
                Reply::delegate("Explore", "QUICK").and_call("Agent", task("Bash", "SLOW"))
            }
            _ if is_main(request) && request.all_text().contains("SLOW") => Reply::text("Merged"),
            _ if is_main(request) => first_run.next().unwrap_or(Reply::text("Fixed")),
            ("QUICK", _) => Reply::text("QUICK-REPORT"),
            ("SLOW", 0) => Reply::bash("echo STEP-2"),
            ("SLOW", _) if hangs => Reply::never(),
            ("SLOW", _) => Reply::text("SLOW-REPORT"),
            (_, 0) => Reply::bash("touch made"),
            _ => Reply::text("FIX-REPORT"),
        };
        reply.usage(100, 10)
    })
}

/// The store that this build leaves when the second run is interrupted.
fn record() -> Vec<u8> {
    let (project, model) = (Project::new(), model(true));
    let fields = "description: Fixes\nisolation: worktree\ncheck: cat made\nskills: [missing]";
    project.user_agent("fixer", &format!("---\n{fields}\n---\nFix things."));
    let flags = ["--permission-mode", "bypassPermissions", "--disallowedTools", "Bash(rm *)"];
    project.deputize(&model).args(&flags).ask("First").success();

    let running = project.deputize(&model).args(&flags).spawn(&["-p", "Second", "--continue"]);
    running.wait_for("] completed");
    model.wait_for(|seen| seen.iter().any(|it| it.asks("SLOW") && it.turn == 1));
    running.interrupt().exits(130);
    store_of(&project)
}

fn store_of(project: &Project) -> Vec<u8> {
    let store = Connection::open(project.path(STORE)).unwrap();
    store.pragma_update(None, "wal_checkpoint", "TRUNCATE").unwrap();
    fs::read(project.path(STORE)).unwrap()
}

/// A project with a recorded store, and the format that this was in.
fn restored(file: &[u8]) -> (Project, usize) {
    let project = Project::new();
    let store = Connection::open(project.write(STORE, file).path(STORE)).unwrap();
    let version: u32 = store.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    // The folder that it was recorded in is gone.
    store.execute("UPDATE conversations SET folder = ?", [project.root.to_str()]).unwrap();
    (project, version as usize)
}

/// Reads a recorded store and carries its run on. Returns the format that it was in.
fn use_store(file: &[u8]) -> usize {
    let (project, version) = restored(file);
    let listed = listed(&project).remove(0);
    assert_eq!((&listed["title"], &listed["status"]), (&json!("First"), &json!("unfinished")));
    let id = listed["id"].as_str().unwrap();
    let first = runs(&project, &["show", id, "--json"]).success().json()["runs"][0].take();
    for (field, value) in [
        ("0/report", json!("Fixed")),
        ("0/files_changed", json!(["src/a"])),
        ("0/denials/0/tool_name", json!("Bash")),
        ("1/report", json!("COPIED")),
        ("2/check", json!({"command": "cat made", "exit_code": 0, "attempts": 1})),
        ("2/worktree/branch", json!("agent/fix")),
        ("2/commands", json!([{"command": "touch made", "exit_code": 0}])),
        ("2/usage/input_tokens", json!(200)),
    ] {
        assert_eq!(first["agents"].pointer(&format!("/{field}")), Some(&value), "{field}");
    }
    let transcript = runs(&project, &["show", id, "--agent", "agent-2"]).success().stdout;
    for text in ["Fix things.", "touch made", "FIX-REPORT"] {
        assert_has(&transcript, text);
    }

    let model = model(false);
    assert_eq!(project.run(&model, &["-p", "--continue"]).success().stdout, "Merged\n");
    let [child, main] = &model.requests()[..] else { panic!("a finished step was taken again") };
    assert_eq!(child.result().text, "STEP-2");
    assert_has(String::from_utf8_lossy(&main.raw), r#""signature":"sig""#);
    for text in ["ended with exit code 3", "FIX-REPORT", "QUICK-REPORT", "SLOW-REPORT"] {
        assert_eq!(main.all_text().matches(text).count(), 1, "{text}");
    }
    version
}

#[test]
fn a_store_of_every_released_format_is_read_and_carried_on() {
    for (index, file) in RELEASED.iter().enumerate() {
        assert_eq!(use_store(file), index + 1);
    }
}

#[test]
fn the_present_format_has_a_fixture() {
    let (file, saved) = (record(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("store.sqlite"));
    fs::write(&saved, &file).unwrap();
    assert_eq!(use_store(&file), RELEASED.len(), "add {} to the fixtures", saved.display());
}

/// The store of a run in plan mode, killed between the parts of a report that the output limit cut.
fn record_notes() -> Vec<u8> {
    let project = Project::new();
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, _) => Reply::delegate("Explore", "BRIEF"),
        (false, 0) => Reply::text("ONE-").stop(Stop::MaxTokens),
        (false, 1) => Reply::text("TWO-").stop(Stop::MaxTokens),
        (false, _) => Reply::never(),
    });
    let running = project.deputize(&model).spawn(&["-p", "go", "--permission-mode", "plan"]);
    model.wait_for(|seen| seen.len() == 4);
    running.kill();
    store_of(&project)
}

#[test]
fn the_runtimes_notes_keep_their_meaning_in_a_store_of_any_format() {
    let present = record_notes();
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("notes.sqlite"), &present).unwrap();
    for (file, format) in [(NOTES_IN_FORMAT_1, 1), (&present, RELEASED.len())] {
        let (project, version) = restored(file);
        assert_eq!(version, format);
        let model = Server::script([Reply::text("THREE"), Reply::text("planned")]);
        project.run(&model, &["-p", "--continue"]).success();
        assert_has(&model.last().result().text, "ONE-TWO-THREE");
        assert_eq!(model.last().all_text().matches("Plan mode is on").count(), 1);
    }
}
