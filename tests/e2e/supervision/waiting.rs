//! A provider's trouble: the tree waits, moves to another model, or pauses.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::delegation::{is_main, task};
use crate::support::*;

const STREAM: [&str; 2] = ["--output-format", "stream-json"];

/// What the provider says in place of any answer, while it is set.
#[derive(Clone, Default)]
struct Trouble(Arc<Mutex<Option<Reply>>>);

impl Trouble {
    fn set(&self, reply: impl Into<Option<Reply>>) {
        *self.0.lock().unwrap() = reply.into();
    }

    fn reply(&self) -> Option<Reply> {
        self.0.lock().unwrap().clone()
    }
}

/// `count` children take one step each and report, and the main agent repeats their reports.
fn fan_out(request: &Request, count: usize) -> Reply {
    let brief = &request.first_user_text;
    match (is_main(request), request.turn) {
        (true, 0) => {
            Reply::calls("Agent", (0..count).map(|n| task("Explore", &format!("BRIEF-{n}."))))
        }
        (true, _) => Reply::text(request.all_text()),
        (false, 0) => Reply::call("Glob", json!({"pattern": "*"})),
        (false, _) => Reply::text(brief.replace("BRIEF", "REPORT")),
    }
}

/// A provider that gives `fault` from the children's second turn on, until the trouble is unset.
fn failing_halfway(count: usize, fault: Reply) -> (Server, Trouble) {
    let trouble = Trouble::default();
    let shared = trouble.clone();
    let mut fault = Some(fault);
    let model = Server::new(move |request| {
        if request.turn == 1 && fault.is_some() {
            shared.set(fault.take());
        }
        shared.reply().unwrap_or_else(|| fan_out(request, count))
    });
    (model, trouble)
}

#[track_caller]
fn assert_all_reported(run: &Run, count: usize) {
    let answer = run.json()["result"].as_str().unwrap().to_owned();
    for n in 0..count {
        assert_eq!(answer.matches(&format!("REPORT-{n}.")).count(), 1, "{n}");
    }
    let receipts = run.receipts("Explore");
    assert_eq!(receipts.len(), count);
    assert!(receipts.iter().all(|it| it["status"] == "completed" && it["turns"] == 2));
}

fn carry_on(project: &Project, model: &Server) -> Run {
    project.run(model, &["-p", "--continue", "--output-format", "json"])
}

#[test]
fn two_hundred_subagents_outlast_an_outage_a_quota_and_a_kill() {
    let trouble = Trouble::default();
    let shared = trouble.clone();
    let mut answered = HashSet::new();
    let model = Server::new(move |request| {
        if let Some(fault) = shared.reply() {
            return fault;
        }
        if request.tools.is_empty() {
            return Reply::text("OK");
        }
        let is_new = answered.insert((request.first_user_text.clone(), request.turn));
        assert!(is_new, "a finished step was taken again");
        match answered.len() {
            60 => shared.set(Reply::error(503, "down")),
            250 => shared.set(Reply::rate_limited(3600)),
            _ => {}
        }
        fan_out(request, 200)
    });
    let project = Project::new();
    let running = project.deputize(&model).args(&STREAM).spawn(&["-p", "go"]);
    wait_until("the outage", || trouble.reply().is_some());
    let before = model.requests().len();
    model.wait_for(|seen| seen.len() > before + 3);
    running.wait_for("down");
    trouble.set(None);

    wait_until("the quota", || trouble.reply().is_some());
    // Every answer that was given has been stored once its agent has ended or asks again.
    let store = rusqlite::Connection::open(project.path("~/.local/share/deputize/store.sqlite"));
    let store = store.unwrap();
    let answers = r#"SELECT count(*) FROM events WHERE json LIKE '{"message":{"assistant"%'"#;
    wait_until("all wait", || store.query_row(answers, [], |row| row.get(0)) == Ok(250));
    running.kill();

    trouble.set(None);
    assert_all_reported(&carry_on(&project, &model).success(), 200);
}

#[test]
fn in_an_outage_one_request_at_a_time_tests_the_provider() {
    let slow_failure = Reply::error(503, "down").delay(Duration::from_millis(50));
    let (model, trouble) = failing_halfway(50, slow_failure);
    let project = Project::new();
    let flags = ["-p", "go", "--max-parallel", "50", "--output-format", "json"];
    let running = project.deputize(&model).spawn(&flags);
    // Each child's request that was under way fails, and then there are only tests.
    let (mut seen, mut alone) = (0, 0);
    wait_until("tests have come alone", || {
        let now = model.requests().len();
        if now != seen && trouble.reply().is_some() {
            alone = if now == seen + 1 && model.in_flight() <= 1 { alone + 1 } else { 0 };
        }
        seen = now;
        alone >= 3
    });
    trouble.set(None);
    assert_all_reported(&running.wait().success(), 50);
}

#[test]
fn nothing_is_sent_until_a_limit_resets() {
    let (model, trouble) = failing_halfway(8, Reply::rate_limited(10));
    let project = Project::new();
    let flags = ["-p", "go", "--max-parallel", "1", "--output-format", "json"];
    let running = project.deputize(&model).spawn(&flags);
    wait_until("the limit", || trouble.reply().is_some());
    trouble.set(None);
    assert_all_reported(&running.wait().success(), 8);
    let requests = model.requests();
    let refused = requests.iter().position(|request| request.turn == 1).unwrap();
    assert!(requests[refused + 1].arrived - requests[refused].arrived >= Duration::from_secs(9));
}

#[test]
fn a_wait_that_would_pass_its_bound_pauses_the_run_and_continue_takes_it_up() {
    let no_credit = Reply::error(400, "Your credit balance is too low to access the API");
    for (fault, variable, flags, resets) in [
        (Reply::rate_limited(7 * 3600), "OTHER", &[][..], Some(7 * 3600)),
        (Reply::rate_limited(3600), "CI", &[], Some(3600)),
        (Reply::rate_limited(5), "OTHER", &["--max-wait", "2s"], Some(5)),
        (Reply::error(503, "down"), "OTHER", &["--max-wait", "0s"], None),
        (no_credit, "OTHER", &[], None),
        (Reply::error(401, "invalid x-api-key"), "OTHER", &[], None),
    ] {
        let (model, trouble) = failing_halfway(20, fault);
        let project = Project::new();
        let began = SystemTime::now();
        let paused = project.deputize(&model).env(variable, "true").args(flags).ask("go").exits(1);
        let result = paused.json();
        assert_has(&paused.stderr, "deputize -p --resume");
        match resets.map(Duration::from_secs) {
            None => assert_eq!(result.get("resume_at"), Some(&Value::Null)),
            Some(wait) => {
                let at = humantime::parse_rfc3339(result["resume_at"].as_str().unwrap()).unwrap();
                let slack = Duration::from_secs(2);
                assert!(began + wait - slack <= at && at <= SystemTime::now() + wait + slack);
            }
        }
        assert!(paused.receipts("Explore").iter().all(|receipt| receipt["status"] != "failed"));

        trouble.set(None);
        assert_all_reported(&carry_on(&project, &model).success(), 20);
    }
}

#[test]
fn a_request_that_fails_on_a_provider_that_is_up_fails_only_its_agent() {
    let model = Server::new(|request| match request.asks("BRIEF-1.") {
        true => Reply::error(500, "cannot digest this"),
        false if request.tools.is_empty() => Reply::text("OK"),
        false => fan_out(request, 3),
    });
    let project = Project::new();
    project.config("[providers.anthropic]\nmax_retries = 2");
    let run = project.deputize(&model).ask("go").success();
    let statuses: Vec<_> = run.receipts("Explore").iter().map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, ["completed", "failed", "completed"]);
    assert_eq!(model.asked("BRIEF-1.").len(), 3);
}

#[test]
fn waiting_agents_move_to_the_fallback_model_and_their_receipts_say_so() {
    let (model, _) = failing_halfway(5, Reply::rate_limited(3600));
    let spare = Server::new(|request| fan_out(request, 5));
    let project = Project::new();
    project.config(&format!(
        "fallback_model = \"spare/m\"\n{}",
        spare.provider("spare", Protocol::Chat)
    ));
    let run = project.deputize(&model).ask("go").success();
    assert_all_reported(&run, 5);
    for receipt in run.receipts("Explore") {
        assert_eq!(
            (&receipt["model"], &receipt["model_source"]),
            (&json!("spare/m"), &json!("fallback"))
        );
        assert_has(receipt["warnings"].to_string(), "moved from anthropic/");
    }

    let unknown = project.deputize(&model).args(&["--fallback-model", "nowhere/m"]).ask("go");
    assert_has(unknown.exits(2).stderr, "--fallback-model: there is no provider `nowhere`");
}

#[test]
fn a_move_to_the_fallback_names_the_model_that_a_skill_had_chosen() {
    let skill = Reply::call("Skill", json!({"skill": "brief"}));
    let model = Server::script([skill, Reply::rate_limited(3600)]);
    let spare = Server::script([Reply::text("done")]);
    let project = Project::new();
    project.config(&spare.provider("spare", Protocol::Chat));
    project.write("~/.claude/skills/brief/SKILL.md", "---\ndescription: d\nmodel: haiku\n---\nGo.");

    let run = project.deputize(&model).args(&["--fallback-model", "spare/m"]).ask("go").success();

    assert_has(run.receipt("main")["warnings"].to_string(), "from anthropic/claude-haiku");
}

#[test]
fn an_agent_on_a_private_model_is_not_moved_to_a_hosted_one() {
    let private = Server::new(|_| Reply::rate_limited(3600));
    let hosted = Server::script([]);
    let project = Project::new();
    project.config(&private.provider("ollama", Protocol::Chat));
    let flags = ["--model", "ollama/m", "--fallback-model", "sonnet", "--max-wait", "1m"];
    let run = project.deputize(&hosted).args(&flags).ask("go").exits(1);
    assert_has(run.receipt("main")["warnings"].to_string(), "off this machine");
    assert!(hosted.requests().is_empty());
}

#[test]
fn agents_on_other_providers_go_on_and_an_agents_own_timeout_leaves_the_wait_out() {
    let main = Server::new(|request| match (is_main(request), request.turn) {
        (true, 0) => Reply::calls("Agent", [task("limited", "FIRST"), task("Explore", "SECOND")]),
        _ => Reply::text("done"),
    });
    let limited = Server::script([Reply::rate_limited(12), Reply::text("late")]);
    let project = Project::new();
    project.config(&limited.provider("lab", Protocol::Chat));
    project.user_agent("limited", "---\ndescription: d\nmodel: lab/m\ntimeout: 10s\n---\nWork.");
    let run = project.deputize(&main).args(&["--max-parallel", "1"]).ask("go").success();
    assert_eq!(run.receipt("limited")["status"], "completed");
    assert!(main.asked("SECOND")[0].arrived < limited.last().arrived);
}

#[test]
fn the_fallback_may_be_another_model_of_the_provider_and_serves_from_the_first_request() {
    for fault in [Reply::rate_limited(3600), Reply::overloaded()] {
        for (failing, flags) in [("haiku", &[][..]), ("opus", &["--model", "opus"])] {
            let fault = fault.clone();
            let model = Server::new(move |request| match request.model.contains(failing) {
                true => fault.clone(),
                false => fan_out(request, 3),
            });
            let project = Project::new();
            project.config("providers.anthropic.max_retries = 1\nfallback_model = \"sonnet\"");
            let run = project.deputize(&model).args(&["--max-wait", "1m"]).args(flags).ask("go");
            assert_all_reported(&run.success(), 3);
        }
    }
}

#[test]
fn a_fallback_that_fails_leaves_its_agents_waiting_for_their_own_model() {
    for fault in [Reply::error(401, "invalid_api_key"), Reply::rate_limited(9000)] {
        let (model, trouble) = failing_halfway(4, Reply::rate_limited(3600));
        let spare = Server::new(move |_| fault.clone());
        let project = Project::new();
        project.config(&spare.provider("spare", Protocol::Chat));
        let flags = ["--fallback-model", "spare/m", "--max-wait", "1m"];
        let paused = project.deputize(&model).args(&flags).ask("go").exits(1);
        assert_has(&paused.stderr, "not moved to the fallback model");
        assert_has(paused.json()["paused"].to_string(), "anthropic/");
        trouble.set(None);
        assert_all_reported(&carry_on(&project, &model).success(), 4);
    }
}
