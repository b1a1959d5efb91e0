//! Rate limits and faults, with many agents on one model.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use crate::delegation::{delegating, is_main, task};
use crate::support::*;

fn many(count: usize) -> Reply {
    Reply::calls("Agent", (0..count).map(|n| task("Explore", &format!("BRIEF-{n}."))))
}

fn glob(request: &Request) -> Reply {
    Reply::call("Glob", json!({"pattern": format!("*.{}", request.turn)}))
}

#[test]
fn two_hundred_subagents_all_report_once_while_a_fifth_of_requests_fail() {
    let mut random = fastrand::Rng::with_seed(7);
    let answered = Arc::new(AtomicU64::new(0));
    let counted = answered.clone();
    let model = Server::new(move |request| {
        let reply = match (is_main(request), request.turn) {
            (true, 0) => many(200),
            (true, _) => Reply::text("merged"),
            (false, 0 | 1) => glob(request),
            (false, _) => Reply::text(request.first_user_text.replace("BRIEF", "REPORT")),
        };
        let reply = reply.usage(100, 10);
        let fate = random.usize(..30);
        counted.fetch_add(u64::from(fate > 2), Ordering::Relaxed);
        match fate {
            0 => Reply::error(429, "slow down"),
            1 => Reply::error(500, "oops"),
            2 => Reply::overloaded(),
            3 => reply.cut(),
            4 => reply.stream_error(),
            5 => reply.stall(),
            _ => reply,
        }
    });
    let project = Project::new();
    project.config("[providers.anthropic]\nstall_timeout = \"5s\"\nmax_retries = 20");
    let run = project
        .deputize(&model)
        .args(&["--max-parallel", "200", "--fail-on-subagent"])
        .ask("go")
        .success();

    assert!(model.requests().len() > 700, "the faults did happen");
    let seen = model.last().all_text();
    assert!((0..200).all(|n| seen.matches(&format!("REPORT-{n}.")).count() == 1));
    let result = run.json();
    let sum = |pointer| {
        result["agents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.pointer(pointer).unwrap().as_f64().unwrap())
            .sum::<f64>()
    };
    // Answers that broke off are paid for, and refusals are not.
    let input = 100 * answered.load(Ordering::Relaxed);
    assert_eq!(
        (sum("/usage/input_tokens"), &result["usage"]["input_tokens"]),
        (input as f64, &json!(input))
    );
    assert!((sum("/cost_usd") - result["total_cost_usd"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn one_retry_after_pauses_every_agent_on_that_model() {
    let mut limited = false;
    let model = delegating(many(3), move |request| match request.turn {
        0 if request.asks("BRIEF-0.") && !std::mem::replace(&mut limited, true) => {
            Reply::rate_limited(3).when(|all| all.len() >= 4)
        }
        0 => glob(request).when(|all| all.len() >= 4).delay(Duration::from_millis(1500)),
        _ => Reply::text("ok"),
    });
    Project::new().deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    let requests = model.requests();
    assert!(
        requests[4..]
            .iter()
            .all(|later| later.arrived >= requests[3].arrived + Duration::from_secs(3))
    );
}

#[test]
fn children_that_give_up_on_a_rate_limit_say_so() {
    let project = Project::new();
    project.config("providers.anthropic.max_retries = 2");
    let model = delegating(many(16), |_| Reply::error(429, "slow down"));
    let run = project.deputize(&model).ask("go").success();
    assert_eq!(model.asked("BRIEF").len(), 16 * 3);
    for receipt in run.receipts("Explore") {
        assert_eq!(receipt["status"], "failed");
        assert_has(receipt["error"].as_str().unwrap(), "rate-limited");
    }
}

#[test]
fn requests_in_flight_come_down_to_what_an_endpoint_accepts() {
    let (mut open, refused) = (Vec::new(), Arc::new(AtomicUsize::new(0)));
    let count = refused.clone();
    let model = delegating(many(12), move |request| {
        const HELD: Duration = Duration::from_millis(40);
        open.retain(|arrived| *arrived + HELD > request.arrived);
        if open.len() >= 2 {
            count.fetch_add(1, Ordering::Relaxed);
            return Reply::error(429, "too many streams");
        }
        open.push(request.arrived);
        if request.turn < 9 { glob(request) } else { Reply::text("ok") }.delay(HELD)
    });
    Project::new().deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    assert!(refused.load(Ordering::Relaxed) < 60, "{refused:?} refusals for 120 answers");
}

#[test]
fn requests_in_flight_recover_once_the_refusals_stop() {
    let (mut refused, mut arrived) = (HashSet::new(), 0);
    let model = delegating(many(6), move |request| {
        if refused.insert(request.first_user_text.clone()) {
            return Reply::error(429, "busy");
        }
        if request.turn < 8 {
            return glob(request);
        }
        // Only a limit that has risen to six lets all the last turns be open together.
        arrived += 1;
        let is_last = |it: &&Arc<Request>| it.turn == 8;
        Reply::text(format!("ok {arrived}"))
            .when(move |all| all.iter().filter(is_last).count() == 6)
    });
    Project::new().deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
}

#[test]
fn a_providers_own_cap_queues_requests() {
    let project = Project::new();
    project.config("providers.anthropic.max_parallel = 2");
    let model = delegating(many(8), |_| {
        Reply::text("ok").when(|all| all.len() >= 3).delay(Duration::from_millis(20))
    });
    project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    assert_eq!(model.peak_in_flight(), 2);
}

#[test]
fn a_request_keeps_its_retries_while_its_providers_other_models_get_through() {
    let project = Project::new();
    project.config("providers.anthropic.max_retries = 1");
    let calls = Reply::calls("Agent", [task("Explore", "BRIEF starved"), task("Plan", "BRIEF")]);
    let mut tries = 0;
    let model = delegating(calls, move |request| {
        let (is_starved, arrived) = (request.asks("starved"), request.arrived);
        tries += usize::from(is_starved);
        match (is_starved, tries) {
            (_, 3) => Reply::text("ok"),
            // Each refusal comes after an answer to the other child.
            (true, _) => Reply::error(429, "too many streams")
                .when(move |seen| seen.iter().filter(|other| other.arrived > arrived).count() >= 2),
            (false, _) => glob(request).delay(Duration::from_millis(50)),
        }
    });
    project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
}

#[test]
fn a_turn_wider_than_the_queue_loses_no_call_to_an_interruption() {
    const COUNT: usize = 1100;
    let gate = Gate::default();
    let opened = gate.clone();
    let model = Server::new(move |request| match (is_main(request), request.turn) {
        (true, 0) => many(COUNT),
        (true, _) => Reply::text("merged"),
        _ => Reply::text(request.first_user_text.replace("BRIEF", "REPORT")).after(&opened),
    });
    let project = Project::new();
    project.config("[limits]\nmax_agents = 2000");
    let running = project.deputize(&model).spawn(&["-p", "go"]);
    model.wait_for(|requests| requests.len() > 16);
    running.interrupt().exits(130);
    gate.open();
    let run = project.run(&model, &["-p", "--continue", "--output-format", "json"]).success();
    assert_eq!(run.receipts("Explore").len(), COUNT);
    let results = &model.last().results;
    assert_eq!(results.len(), COUNT);
    for (n, result) in results.iter().enumerate() {
        assert!(result.text.starts_with(&format!("REPORT-{n}.")), "{n}: {}", result.text);
    }
}

#[test]
fn a_call_that_a_time_limit_kept_from_beginning_is_told_so() {
    let waiting = Reply::bash("sleep 600").and_call("Agent", task("Explore", "BRIEF"));
    let model = Server::script([waiting, Reply::text("Done")]);
    let project = Project::new();
    let flags = ["-p", "go", "--timeout", "5s", "--allowedTools", "Bash"];
    let cut = project.run(&model, &flags).exits(3);
    assert_has(&cut.stderr, "1 of its calls had not started a subagent");
    project.run(&model, &["-p", "--continue", "--timeout", "1h"]).success();
    let results = &model.last().results;
    assert_has(&results[0].text, "may have done all, some or none");
    assert_has(&results[1].text, "none of its work is done");
}
