//! The queue, and each limit with its own status.

use crate::delegation::{delegating, is_main, task};
use crate::support::*;

/// Work without end that never repeats itself.
fn busy(request: &Request) -> Reply {
    Reply::text("PARTIAL")
        .and_call("Glob", json!({"pattern": format!("*.{}", request.turn)}))
        .usage(90, 10)
}

fn worker(fields: &str) -> Project {
    let project = Project::new();
    project
        .user_agent("worker", &format!("---\nname: worker\ndescription: d\n{fields}\n---\nWork."));
    project
}

fn many(name: &str, count: usize) -> Reply {
    Reply::calls("Agent", (0..count).map(|n| task(name, &format!("BRIEF {n}."))))
}

#[test]
fn subagents_past_the_cap_queue_and_all_run() {
    let model =
        delegating(many("Explore", 20), |_| Reply::text("ok").when(|requests| requests.len() > 6));
    let run = Project::new().deputize(&model).args(&["--max-parallel", "6"]).ask("go").success();
    assert_eq!(model.peak_in_flight(), 6);
    assert!(
        run.receipts("Explore").iter().filter(|receipt| receipt["status"] == "completed").count()
            == 20
    );
}

#[test]
fn the_queue_is_first_come_first_served() {
    let model = delegating(many("Explore", 30), |_| Reply::text("ok"));
    Project::new().deputize(&model).args(&["--max-parallel", "1"]).ask("go").success();
    let served: Vec<_> = model.asked("BRIEF").iter().map(|it| it.first_user_text.clone()).collect();
    assert_eq!(served, (0..30).map(|n| format!("BRIEF {n}.")).collect::<Vec<_>>());
}

#[test]
fn the_configured_cap_holds_for_background_agents_on_the_users_own_gateway() {
    let call = json!({"description": "d", "prompt": "BRIEF", "run_in_background": true});
    let model = delegating(Reply::calls("Agent", vec![call; 4]), |_| {
        Reply::text("ok").when(|all| all.iter().filter(|it| it.asks("BRIEF")).count() == 4)
    });
    let (project, gateway) = (Project::new(), model.provider("lab", Protocol::Chat));
    project.config(&format!("model = 'lab/any'\nlimits.max_parallel = 6\n{gateway}"));
    let run = project.offline().args(&["--fail-on-subagent"]).ask("go").success();
    assert_eq!(run.receipts("general-purpose").len(), 4);
}

#[test]
fn finished_children_hold_no_slot() {
    let model = Server::new(|request| match request.turn {
        0..3 if is_main(request) => many("Explore", 2),
        _ => Reply::text("ok"),
    });
    assert_eq!(
        Project::new()
            .deputize(&model)
            .args(&["--max-parallel", "2"])
            .ask("go")
            .success()
            .receipts("Explore")
            .len(),
        6
    );
}

#[test]
fn nesting_stops_at_the_depth_limit_and_does_not_deadlock_with_one_slot() {
    for background in [false, true] {
        let model = Server::new(move |request| match request.turn {
            0 if request.has_tool("Agent") => Reply::calls(
                "Agent",
                vec![
                    json!({"description": "d", "prompt": "deeper", "run_in_background": background});
                    2
                ],
            ),
            _ => Reply::text("ok"),
        });
        let run = Project::new()
            .deputize(&model)
            .args(&["--max-parallel", "1", "--fail-on-subagent"])
            .ask("go")
            .success();
        assert_eq!(run.receipts("general-purpose").len(), 2 + 4 + 8);
    }
}

#[test]
fn agents_that_all_delegate_are_stopped_by_the_cap_on_their_number() {
    let model =
        Server::new(
            |request| {
                if request.turn == 0 { many("general-purpose", 4) } else { Reply::text("ok") }
            },
        );
    let run = Project::new().deputize(&model).args(&["--max-agents", "10"]).ask("go").success();
    assert_eq!((run.receipts("general-purpose").len(), model.requests().len()), (10, 22));
    assert_has(run.json()["permission_denials"].to_string(), "--max-agents");
}

#[test]
fn the_last_turn_is_told_to_report_and_is_turn_limit_whatever_it_says() {
    let model = delegating(Reply::delegate("worker", "BRIEF"), |request| {
        match request.last_user_text.contains("last turn") {
            true => Reply::text("All done!"),
            false => busy(request),
        }
    });
    let run = worker("maxTurns: 3").deputize(&model).ask("go").success();
    assert_eq!(
        (model.asked("BRIEF").len(), &run.receipt("worker")["status"]),
        (3, &json!("turn_limit"))
    );
    assert!(model.last().result().is_error);
    assert_has(&model.last().result().text, "All done!");
}

#[test]
fn a_single_turn_completes_only_if_it_is_an_answer() {
    let project = Project::new();
    project
        .deputize(&Server::script([Reply::text("hi")]))
        .args(&["--max-turns", "1"])
        .ask("go")
        .success();
    let model = Server::new(busy);
    let run = project.deputize(&model).args(&["--max-turns", "1"]).ask("go").exits(3);
    assert_eq!(
        (&run.json()["subtype"], &run.json()["result"], model.requests().len()),
        (&json!("error_max_turns"), &json!("PARTIAL"), 1)
    );
}

#[test]
fn a_runs_budget_covers_the_whole_tree() {
    for (flag, limit) in [("--max-tokens", "1000"), ("--max-budget-usd", "0.00275")] {
        let model = delegating(many("Plan", 3).usage(90, 10), busy);
        let run = Project::new()
            .deputize(&model)
            .args(&[flag, limit, "--max-parallel", "1"])
            .ask("go")
            .exits(3);
        assert_eq!(model.requests().len(), 10, "{flag}");
        assert!(
            run.json()["agents"]
                .as_array()
                .unwrap()
                .iter()
                .all(|receipt| receipt["status"] == "budget")
        );
        assert_has(&run.stderr, flag);
    }
}

#[test]
fn an_agents_budget_covers_its_children_and_spares_its_parent() {
    let model =
        delegating(Reply::delegate("worker", "BRIEF top"), |request| match request.asks("top") {
            true => Reply::delegate("Explore", "BRIEF below").usage(90, 10),
            false => busy(request),
        });
    let run = worker("maxTokens: 300").deputize(&model).ask("go").success();
    assert_eq!(model.asked("BRIEF").len(), 3);
    assert_eq!(
        [&run.receipt("worker")["status"], &run.receipt("Explore")["status"]],
        ["budget"; 2]
    );
    assert_eq!(run.receipt("Explore")["report"], "PARTIAL");
}

#[test]
fn a_dollar_limit_on_a_model_with_no_price_is_a_usage_error() {
    let run = Project::new()
        .deputize(&Server::script([]))
        .args(&["--model", "claude-new", "--max-budget-usd", "1"])
        .ask("go");
    assert_has(run.exits(2).stderr, "input_usd_per_mtok");
}

#[test]
fn a_time_limit_ends_an_agent_and_all_below_it() {
    let model = delegating(Reply::delegate("worker", "BRIEF"), |_| Reply::never());
    let run = worker("timeout: 1s").deputize(&model).ask("go").success();
    assert_eq!(run.receipt("worker")["status"], "timeout");

    let run = worker("").deputize(&model).args(&["--timeout", "3s"]).ask("go").exits(3);
    assert!(
        run.json()["agents"]
            .as_array()
            .unwrap()
            .iter()
            .all(|receipt| receipt["status"] == "timeout")
    );
}

#[test]
fn a_child_that_repeats_itself_is_warned_and_then_stopped() {
    let call = json!({"description": "d", "prompt": "BRIEF", "run_in_background": true});
    let model =
        delegating(Reply::call("Agent", call), |_| Reply::call("Grep", json!({"pattern": "x"})));
    let run = Project::new().deputize(&model).ask("go").success();
    let warned: Vec<bool> = model
        .asked("BRIEF")
        .iter()
        .map(|request| request.last_user_text.contains("same call"))
        .collect();
    assert_eq!(warned, [false, false, false, true, false, false]);
    assert_has(run.json()["result"].as_str().unwrap(), "status: looping");
}

#[test]
fn few_file_descriptors_slow_a_fan_out_and_do_not_end_it() {
    let project = Project::new();
    let model = delegating(many("Bash", 150), |request| {
        if request.turn == 0 { Reply::bash("echo hi") } else { Reply::text("ok") }
    });
    let script = "ulimit -n 128; exec \"$0\" -p go --max-parallel 150 --fail-on-subagent";
    let mut command = project.command("sh");
    command
        .args(["-c", script])
        .arg(crate::support::program())
        .env("ANTHROPIC_BASE_URL", &model.url)
        .env("ANTHROPIC_API_KEY", KEY);
    let output = command.output().unwrap();
    assert_has(String::from_utf8_lossy(&output.stderr), "ulimit -n");
    assert!(output.status.success());
    assert_eq!(
        model
            .requests()
            .iter()
            .filter(|request| request.results.iter().any(|result| result.text == "hi"))
            .count(),
        150
    );
}
