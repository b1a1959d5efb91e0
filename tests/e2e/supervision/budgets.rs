//! Budgets are reserved before a request, and count estimates where a provider gives no figures.

use std::time::Duration;

use crate::delegation::{delegating, task};
use crate::support::*;

/// Long enough for requests that start together to overlap.
const SLOW: Duration = Duration::from_millis(40);

fn sixteen() -> Reply {
    Reply::calls("Agent", (0..16).map(|n| task("Plan", &format!("BRIEF {n}")))).usage(10, 10)
}

fn endless(request: &Request) -> Reply {
    Reply::call("Glob", json!({"pattern": format!("*.{}", request.turn)}))
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn sixteen_subagents_pass_a_limit_by_one_request_at_most() {
    // A million tokens of input cost $2, and a million of output $10.
    for (flag, limit, (input, output), sum, each) in [
        ("--max-budget-usd", 0.2, (20_000, 2_000), "/total_cost_usd", 0.06),
        ("--max-budget-usd", 5.0, (500_000, 3_500), "/total_cost_usd", 1.035),
        ("--max-budget-usd", 5.0, (2_000, 30_000), "/total_cost_usd", 0.304),
        ("--max-tokens", 500_000.0, (150_000, 1), "/usage/input_tokens", 150_000.0),
    ] {
        let model = delegating(sixteen(), move |it| endless(it).usage(input, output).delay(SLOW));
        let run = Project::new().deputize(&model).args(&[flag, &limit.to_string()]).ask("go");
        let total = figure(run.exits(3).json().pointer(sum).unwrap());
        assert!((limit..=limit + each).contains(&total), "{flag} {limit}: {total}");
    }
}

#[test]
fn an_agents_own_budget_holds_its_children_too() {
    let project = Project::new();
    project.user_agent("lead", "---\ndescription: Leads\nmaxCostUsd: 0.2\n---\nLead.");
    let model = delegating(sixteen(), |request| endless(request).usage(20_000, 2_000).delay(SLOW));
    project.run(&model, &["-p", "--agent", "lead", "go"]).exits(3);
    assert_eq!(model.asked("BRIEF").len(), 4);
}

#[test]
fn a_maps_items_share_one_reserved_budget() {
    let project = Project::new();
    project.write("~/items", (0..40).map(|n| format!("{n}\n")).collect::<String>());
    let model = Server::new(|_| Reply::text("done").usage(20_000, 2_000).delay(SLOW));
    let [items, out] = ["~/items", "~/out"].map(|it| project.path(it).display().to_string());
    let map = ["map", "--agent", "Plan", "--items", &items, "--out", &out, "-p", "{item}"];
    project.deputize(&model).args(&map).run(&["--max-budget-usd", "0.2"]).exits(3);
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_request_waits_for_what_others_have_reserved() {
    let model = delegating(sixteen(), |_| Reply::text("ok").usage(10, 10).delay(SLOW));
    let flags = ["--max-budget-usd", "0.01", "--fail-on-subagent"];
    Project::new().deputize(&model).args(&flags).ask("go").success();
    assert_eq!((model.asked("BRIEF").len(), model.peak_in_flight()), (16, 1));
}

#[test]
fn an_ample_budget_lets_all_run_at_once() {
    // Under the smaller one, they do so once an answer has shown what their requests take.
    for (limit, turn) in [("100", 0), ("10", 1)] {
        let model = delegating(sixteen(), move |request| match request.turn < turn {
            true => endless(request),
            false => Reply::text("ok").when(move |all| {
                all.iter().filter(|it| it.asks("BRIEF") && it.turn == turn).count() == 16
            }),
        });
        let flags = ["--max-budget-usd", limit, "--fail-on-subagent"];
        let run = Project::new().deputize(&model).args(&flags).ask("go").success();
        assert_lacks(run.stdout + &run.stderr, "estimated");
    }
}

#[test]
fn missing_usage_is_estimated_and_stops_a_run_at_its_budget() {
    for protocol in Protocol::ALL {
        let (project, model) = (Project::new(), Server::new(|it| endless(it).usage(0, 0)));
        project.config(&model.provider("lab", protocol));
        let run = project.offline().args(&["--model", "lab/m", "--max-tokens", "20000"]).ask("go");
        let receipt = run.exits(3).receipt("main");
        assert_eq!(receipt["status"], "budget");
        assert_eq!(receipt["usage_estimated"], true);
        let sent: usize = model.requests().iter().map(|request| request.raw.len()).sum();
        assert!((40_000..120_000).contains(&sent), "{sent} bytes were sent");
    }
}

#[test]
fn answers_that_break_off_are_paid_for() {
    for protocol in Protocol::ALL {
        let long = || Reply::bash(&"x".repeat(30_000));
        let model = Server::script([long().cut(), long().stream_error()]);
        let project = Project::new();
        project.config(&model.provider("lab", protocol));
        let run = project.offline().args(&["--model", "lab/m", "--max-tokens", "20000"]).ask("go");
        let receipt = run.exits(3).receipt("main");
        assert_eq!(receipt["usage_estimated"], true);
        assert!(figure(&receipt["usage"]["output_tokens"]) >= 20_000.0, "{receipt}");
    }
}

#[test]
fn a_refused_request_costs_nothing_and_one_that_is_cut_short_does() {
    let model = Server::script([Reply::overloaded(), Reply::text("ok").usage(7, 3)]);
    let receipt = Project::new().deputize(&model).ask("go").success().receipt("main");
    assert_eq!(receipt["usage"]["input_tokens"], 7);
    assert_eq!(receipt["usage_estimated"], Value::Null);

    let model = Server::script([Reply::text("Half").usage(7, 3).stall()]);
    let run = Project::new().deputize(&model).args(&["--timeout", "3s"]).ask("go").exits(3);
    assert_eq!(run.receipt("main")["usage"]["input_tokens"], 7);
    assert_eq!(run.receipt("main")["usage_estimated"], true);
}
