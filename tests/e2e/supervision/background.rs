//! Background agents and commands, SendMessage, TaskStop and clones.

use crate::delegation::{delegating, is_main};
use crate::support::*;
use crate::tools::is_alive;

fn in_background(prompt: &str) -> Value {
    json!({"description": "a task", "prompt": prompt, "run_in_background": true})
}

fn unasked(project: &Project, model: &Server) -> Run {
    project.deputize(model).args(&["--permission-mode", "bypassPermissions"]).ask("go").success()
}

#[test]
fn a_run_waits_for_its_background_agents_and_each_report_arrives_once() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::calls("Agent", (0..4).map(|n| in_background(&format!("{n}")))),
        (true, _) => Reply::text("waiting"),
        (false, _) => Reply::text(format!("REPORT-{}", request.first_user_text))
            .when(|requests| requests.len() >= 6),
    });
    unasked(&Project::new(), &model);
    let first = &model.asked("go")[1];
    assert!(first.results.iter().all(|result| result.text.starts_with("agent_id: agent-")));
    for n in 0..4 {
        assert_eq!(model.last().all_text().matches(&format!("REPORT-{n}")).count(), 1);
    }
    assert!(model.asked("go").len() <= 6, "nobody polls");
}

#[test]
fn a_message_that_comes_as_the_child_finishes_still_reaches_it() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::call("Agent", in_background("BRIEF")),
        (true, 1) => Reply::call(
            "SendMessage",
            json!({"to": request.result().agent_id(), "message": "ALSO THIS"}),
        )
        .when(|requests| requests.iter().any(|request| request.asks("BRIEF"))),
        (true, _) => Reply::text("waiting"),
        (false, 0) => {
            Reply::text("done").when(|requests| requests.iter().any(|request| request.turn == 2))
        }
        (false, _) => Reply::text("done, and also that"),
    });
    unasked(&Project::new(), &model);
    assert_eq!(model.asked("BRIEF")[1].all_text().matches("ALSO THIS").count(), 1);
    assert_eq!(model.last().all_text().matches("done, and also that").count(), 1);
}

#[test]
fn a_finished_child_goes_on_with_its_history_in_this_run_or_a_later_one() {
    let again = || Reply::call("SendMessage", json!({"to": "agent-1", "message": "and now?"}));
    let model = Server::new(move |request| match (is_main(request), request.turn) {
        (true, 0) => Reply::delegate("Explore", "BRIEF"),
        (true, 1) => again(),
        (true, _) if request.last_user_text == "once more" => again(),
        (true, _) => Reply::text("ok"),
        (false, turn) => Reply::text(format!("ANSWER-{turn}")).usage(10, 1),
    });
    let project = Project::new();
    assert_eq!(unasked(&project, &model).receipt("Explore")["turns"], 2);
    assert_has(model.last().all_text(), "ANSWER-1");

    let run = project.deputize(&model).args(&["--continue"]).ask("once more").success();
    assert_has(model.last().all_text(), "ANSWER-2");
    assert_eq!(run.receipt("Explore")["usage"]["input_tokens"], 10, "a receipt covers one run");
}

#[test]
fn an_agent_cannot_command_one_that_is_not_its_own() {
    let model = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::delegate("general-purpose", "BRIEF"),
        (false, 0) => Reply::call("SendMessage", json!({"to": "main", "message": "x"})),
        _ => Reply::text(&request.result().text),
    });
    assert_has(unasked(&Project::new(), &model).stdout, "You have no subagent with the id `main`");
}

#[test]
fn stopping_an_agent_stops_all_below_it_and_their_processes() {
    let (project, running) = (Project::new(), Gate::default());
    let gate = running.clone();
    let model = Server::new(move |request| match (is_main(request), request.turn) {
        (true, 0) => Reply::call("Agent", in_background("CHILD")),
        (true, 1) => {
            Reply::call("TaskStop", json!({"task_id": request.result().agent_id()})).after(&gate)
        }
        (true, _) => Reply::text(&request.last_user_text),
        _ if request.asks("CHILD") => Reply::delegate("Bash", "below"),
        _ => Reply::bash("echo $$ > pid.tmp; mv pid.tmp pid; sleep 600"),
    });
    let program = project.deputize(&model).spawn(&[
        "-p",
        "go",
        "--output-format",
        "json",
        "--permission-mode",
        "bypassPermissions",
    ]);
    wait_until("the command runs", || project.exists("pid"));
    running.open();
    let run = program.wait().success();

    assert_eq!(
        [&run.receipt("general-purpose")["status"], &run.receipt("Bash")["status"]],
        ["cancelled"; 2]
    );
    assert_has(run.json()["result"].as_str().unwrap(), "status: cancelled");
    wait_until("the command is gone", || !is_alive(&project.read("pid")));
}

#[test]
fn a_background_command_reports_its_end_and_can_be_stopped() {
    let project = Project::new();
    let job = |command: &str| json!({"command": command, "run_in_background": true});
    let model = Server::new(move |request| match request.turn {
        0 => Reply::calls(
            "Bash",
            [job("until [ -e go ]; do sleep 0.05; done; echo BUILT; exit 2"), job("sleep 600")],
        ),
        1 => {
            let id = |at: usize| request.results[at].text.split_whitespace().nth(1).unwrap();
            Reply::call("TaskStop", json!({"task_id": id(1)}))
                .and_call("Bash", json!({"command": "touch go"}))
                .and_call("Bash", json!({"command": format!("wait {}", id(0))}))
        }
        _ => Reply::text("waiting"),
    });
    unasked(&project, &model);
    for once in ["ended with exit code 2:\nBUILT", "`sleep 600`, was stopped"] {
        assert_eq!(model.last().all_text().matches(once).count(), 1, "{}", model.last().all_text());
    }
}

#[test]
fn a_detached_process_that_holds_the_output_open_does_not_hold_up_a_child() {
    let project = Project::new();
    project.write("stay", "");
    // It ends with the test, whose folder is then removed.
    let daemon = "setsid --fork sh -c 'touch begun; while [ -e stay ]; do sleep 0.1; done'; \
                  until [ -e begun ]; do sleep 0.05; done; echo back";
    let model = delegating(Reply::delegate("Bash", "BRIEF"), |request| match request.turn {
        0 => Reply::bash(daemon),
        _ => Reply::text("ok"),
    });
    unasked(&project, &model);
    assert_eq!(model.asked("BRIEF")[1].result().text, "back");
}

#[test]
fn a_clone_goes_on_from_a_copy_of_its_parents_history() {
    let model = Server::new(|request| match request.turn {
        0 => Reply::delegate("clone", "YOUR PART").and_call("Glob", json!({"pattern": "*"})),
        _ if request.last_user_text.contains("YOUR PART") => Reply::text("CLONE-REPORT"),
        _ => Reply::text(&request.results[0].text),
    });
    let run = Project::new().deputize(&model).ask("SHARED-CONTEXT").success();
    let requests = model.requests();
    assert!(
        requests[1].raw.starts_with(requests[0].raw.strip_suffix(b"]}").unwrap()),
        "it shares the parent's prefix"
    );
    assert_has(run.json()["result"].as_str().unwrap(), "CLONE-REPORT");
    assert_eq!(run.receipt("clone")["turns"], 1);
}

#[test]
fn a_parent_is_told_of_a_message_that_its_failed_child_never_read() {
    let start = json!({"description": "d", "prompt": "BRIEF", "run_in_background": true});
    let is_queued = |seen: &[std::sync::Arc<Request>]| seen.iter().any(|it| it.turn == 2);
    let model = Server::new(move |request| match (request.asks("BRIEF"), request.turn) {
        (true, _) => Reply::error(400, "no").when(is_queued),
        (false, 0) => Reply::call("Agent", start.clone()),
        (false, 1) => Reply::call("SendMessage", json!({"to": "agent-1", "message": "More"}))
            .when(|seen| seen.iter().any(|it| it.asks("BRIEF"))),
        _ => Reply::text("Over"),
    });
    Project::new().deputize(&model).ask("go").success();
    assert_has(model.last().all_text(), "unread: it did not get to its last message");
}
