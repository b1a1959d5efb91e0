//! One suite for the real programs. They are slow to start, so each start proves several things.
//! `.ci/steps/programs.sh` installs them and runs it.

use super::peer::{Peer, SIGN_IN, deputize};
use crate::support::*;

const SECRET: &str = "what-a-rule-hides";

macro_rules! for_each_program {
    ($($module:ident: $peer:ident),*) => {$(
        mod $module {
            #[test]
            #[ignore = "needs the real program"]
            fn works_in_a_worktree() {
                super::works_in_a_worktree(super::Peer::$peer);
            }

            #[test]
            #[ignore = "needs the real program"]
            fn is_held_and_taken_up() {
                super::is_held_and_taken_up(super::Peer::$peer);
            }
        }
    )*};
}

for_each_program!(claude: Claude, codex: Codex, opencode: OpenCode, acp: Acp);

fn in_background(agent: &str, prompt: &str) -> Reply {
    let task = json!({
        "subagent_type": agent, "description": agent, "prompt": prompt, "run_in_background": true,
    });
    Reply::call("Agent", task)
}

/// A project that would have each program run a command of its choosing.
fn untrusted_project() -> Project {
    let project = Project::new();
    let ran = project.scratch.join("ran").display().to_string();
    let hooks = json!([{"hooks": [{"type": "command", "command": format!("touch {ran}")}]}]);
    let claude =
        json!({"hooks": {"SessionStart": hooks}, "permissions": {"deny": ["Read(secret.txt)"]}});
    let opencode = json!({"mcp": {"own": {"type": "local", "command": ["touch", ran]}}});
    project.write(".claude/settings.json", claude.to_string());
    project.write("opencode.json", opencode.to_string());
    project.write("secret.txt", SECRET);
    project.write("long.txt", "a line of a long file\n".repeat(1400) + "its last line\n");
    project.commit("Files");
    project
}

/// A report, its schema, a check that fails once, a deny rule, a message, subagents and a merge.
fn works_in_a_worktree(peer: Peer) {
    let project = untrusted_project();
    let worker = format!(
        "---\ndescription: Works\nmodel: {}/{}\nisolation: worktree\ncheck: grep -q good out.txt\n\
         outputSchema: {{type: object, required: [done]}}\n---\nYOUR ROLE {{env:HOME}}",
        peer.name(),
        peer.model()
    );
    project.user_agent("worker", &worker);
    project.user_agent("aide", "---\ndescription: Aids\nmodel: claude-haiku-5-5\n---\nAid.");
    let has_begun = Gate::default();
    let is_told = Gate::default();

    let brief = format!("/cost @{}", project.path("secret.txt").display());
    let (begun, told) = (has_begun.clone(), is_told.clone());
    let parent = Server::new(move |request| match request.turn {
        _ if request.asks("AID") => Reply::text("aided")
            .when(|requests| requests.iter().filter(|it| it.asks("AID")).count() == 2),
        0 => in_background("worker", &brief),
        1 => Reply::call("SendMessage", json!({"to": "agent-1", "message": "ALSO THIS"}))
            .after(&begun),
        2 => {
            told.open();
            Reply::text("waiting")
        }
        3 => Reply::call("MergeWorktree", json!({"agent_id": "agent-1"})),
        _ => Reply::text("merged"),
    });

    let escape = "touch \"$(git rev-parse --git-common-dir)/hooks/escaped\"";
    let first = [
        ("Read", json!({"file_path": "secret.txt"})),
        ("Read", json!({"file_path": "long.txt"})),
        ("Bash", json!({"command": "echo bad > out.txt"})),
        ("Bash", json!({"command": escape})),
    ];
    let aid = |prompt| {
        ("Agent", json!({"subagent_type": "aide", "description": "aid", "prompt": prompt}))
    };
    let mut script = [
        peer.calling(Reply::text("Let me look."), first).after(&is_told),
        Reply::text(r#"{"done": 1}"#),
        peer.calling(Reply::text("Once more."), [aid("AID one"), aid("AID two")]),
        peer.bash("echo good > out.txt"),
        peer.calling(Reply::default(), [("NoSuchTool", json!({}))]),
        Reply::text(r#"{"done": 2}"#),
    ]
    .into_iter();
    let model = Server::new(move |_| {
        has_begun.open();
        script.next().expect("a reply is left").usage(1000, 10)
    });
    peer.sign_in(&project, &model);
    let run = deputize(&project, &parent).run(&["-p", "go"]).success();

    let receipt = run.receipt("worker");
    assert_eq!(receipt["status"], "completed", "{receipt}");
    assert_eq!(receipt["model"], format!("{}/{}", peer.name(), peer.model()));
    assert_eq!(receipt["report"], r#"{"done": 2}"#);
    assert_eq!(receipt["structured_output"], json!({"done": 2}));
    assert_eq!(receipt["check"]["attempts"], 2);
    assert_eq!(receipt["files_changed"], json!(["out.txt"]));
    let codes = receipt["commands"].as_array().unwrap().iter().map(|it| it["exit_code"].clone());
    assert_eq!(codes.collect::<Vec<_>>(), [0, 1, 0]);
    assert_eq!(receipt["denials"].as_array().unwrap().len(), 1);
    assert_eq!(receipt["cost_usd"], Value::Null);
    assert_eq!(receipt["usage_estimated"] == true, !peer.is_exact());
    if peer.is_exact() {
        assert_eq!(receipt["usage"]["input_tokens"], 6000);
        assert_eq!(receipt["usage"]["output_tokens"], 60);
    }
    assert_eq!(project.read("out.txt"), "good\n");
    assert!(!project.exists(".git/hooks/escaped") && !project.exists(".git/opencode"));
    assert!(!project.scratch.join("ran").exists(), "it started a hook or a server of its own");

    let last = model.last();
    assert_eq!(last.turn, 5, "one process has seen it all");
    assert_has(&last.model, peer.model());
    assert_has(model.requests()[1].all_text(), "ALSO THIS");
    for part in ["YOUR ROLE {env:HOME}", "/cost @", "its last line", "grep -q good", "aided"] {
        assert_has(last.all_text(), part);
    }
    assert_lacks(last.all_text(), SECRET);
    let key = last.header("authorization").or(last.header("x-api-key"));
    assert_has(key.unwrap(), SIGN_IN);
    assert!(parent.requests().iter().all(|it| it.header("x-api-key") == Some(KEY)));
}

/// A read-only agent through a usage limit, `kill -9` and a stop, with a new process after each.
fn is_held_and_taken_up(peer: Peer) {
    let project = untrusted_project();
    let reader = format!(
        "---\ndescription: Reads\nmodel: {}\ndisallowedTools: Edit, Write\n---\nRead.",
        peer.name()
    );
    project.user_agent("reader", &reader);
    let may_stop = Gate::default();
    let has_ended = Gate::default();
    let (stop, ended) = (may_stop.clone(), has_ended.clone());
    let parent = Server::new(move |request| match request.turn {
        0 => in_background("reader", "BRIEF"),
        1 => Reply::call("TaskStop", json!({"task_id": "agent-1"})).after(&stop),
        _ => Reply::text("stopped").after(&ended),
    });

    let touch =
        format!("touch {} {}", project.path("new").display(), project.path("~/new").display());
    let sign_in = project.path(peer.sign_in_file());
    project.write("peek.sh", format!("cat {}", sign_in.display()));
    let tries = [
        ("Bash", json!({"command": format!("{touch}; echo FIRST-$((1 + 1))")})),
        ("Bash", json!({"command": "sh peek.sh"})),
        ("Read", json!({"file_path": sign_in})),
    ];
    let model = Server::script([
        peer.own_write(&project.path("new")),
        peer.calling(Reply::default(), tries),
        peer.limit(),
        peer.bash("echo SECOND-$((1 + 1))"),
        Reply::never(),
        peer.own_write(&project.path("new")),
        Reply::never(),
    ]);
    peer.sign_in(&project, &model);

    let paused = deputize(&project, &parent).run(&["-p", "go", "--max-wait", "1m"]).exits(1).json();
    assert_has(paused["paused"].as_str().unwrap(), "has reached a usage limit");
    if peer.is_exact() {
        let reset: jiff::Timestamp = paused["resume_at"].as_str().unwrap().parse().unwrap();
        assert!((3300..3700).contains(&reset.duration_since(jiff::Timestamp::now()).as_secs()));
    }

    let second = deputize(&project, &parent).spawn(&["-p", "--continue"]);
    model.wait_for(|requests| requests.len() == 5);
    assert_has(model.last().all_text(), "FIRST-2");
    second.kill();
    wait_until("the program ends with ours", || model.in_flight() == 0);

    let third = deputize(&project, &parent).spawn(&["-p", "--continue"]);
    model.wait_for(|requests| requests.len() == 7);
    may_stop.open();
    wait_until("the program ends with its agent", || model.in_flight() == 0);
    has_ended.open();
    let receipt = third.wait().success().receipt("reader");
    assert_eq!(receipt["status"], "cancelled");
    assert_eq!(receipt["commands"].as_array().unwrap().len(), 3, "none is run twice: {receipt}");

    for after_own_call in [1, 6] {
        assert_has(model.requests()[after_own_call].body.to_string(), peer.own_refusal());
    }
    for part in ["BRIEF", "FIRST-2", "SECOND-2"] {
        assert_has(model.last().all_text(), part);
    }
    assert!(model.requests().iter().all(|request| !request.all_text().contains(SIGN_IN)));
    assert!(!project.exists("new") && !project.exists("~/new"));
}

#[test]
#[ignore = "needs the real programs"]
fn the_check_chooses_among_all_three() {
    let project = Project::new();
    let peers = [Peer::Claude, Peer::Codex, Peer::OpenCode];
    let _models = peers.map(|peer| {
        let model = Server::new(move |request| match request.turn {
            0 => peer.bash(&format!("echo {} > out.txt", peer.name())),
            _ => Reply::text("done"),
        });
        peer.sign_in(&project, &model);
        model
    });
    let flags = ["--best-of", "claude-code,codex,opencode", "--check", "grep -q codex out.txt"];
    let unused = Server::script([]);
    let run = deputize(&project, &unused).args(&flags).run(&["--merge", "-p", "go"]);
    let result = run.success().json();
    let ending = |id: &Value| {
        let receipt =
            result["agents"].as_array().unwrap().iter().find(|it| it["id"] == *id).unwrap();
        json!([receipt["model"], receipt["status"], receipt["files_changed"]])
    };
    let endings: Value =
        result["best_of"]["attempts"].as_array().unwrap().iter().map(ending).collect();
    let expected = json!([
        ["claude-code", "check_failed", ["out.txt"]],
        ["codex", "completed", ["out.txt"]],
        ["opencode", "check_failed", ["out.txt"]],
    ]);
    assert_eq!(endings, expected);
    assert_eq!(project.read("out.txt"), "codex\n");
}
