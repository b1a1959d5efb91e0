//! Going on after a kill, a pause or an edit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::*;

/// The last prompt depends on the order in which the agents before it have finished.
const STAGES: &str = "
    const order = []
    const items = [...Array(args.items).keys()]
    const done = await pipeline(items,
      n => agent(`find ${n}`),
      async found => { const checked = await agent(`check ${found}`); order.push(checked); return checked },
      async checked => (await sh(['echo', checked])).output.trim())
    await agent(`sum up\\n${order}`)
    return [done, await agent('again'), await agent('again')]";

/// How often each agent, by its first line, has been stored as completed.
fn completions(project: &Project) -> HashMap<String, usize> {
    let store =
        rusqlite::Connection::open(project.path("~/.local/share/deputize/store.sqlite")).unwrap();
    let query = "SELECT json ->> '$.finished.report' FROM events WHERE json GLOB '{\"finished\"*' \
        AND json ->> '$.finished.name' = 'general-purpose' AND json ->> '$.finished.status' = 'completed'";
    let mut counts = HashMap::new();
    for report in store.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap() {
        *counts.entry(report.unwrap()).or_default() += 1;
    }
    counts
}

#[test]
fn killed_thirty_times_and_paused_once_it_gives_the_same_result() {
    let flags = ["--args", r#"{"items": 40}"#, "--max-parallel", "3", "--max-wait", "1s"];
    let undisturbed = run(&with_script(STAGES), &echo(), &flags).success().json();

    let project = with_script(STAGES);
    let at_limit = Arc::new(AtomicBool::new(false));
    let (limited, mut delays) = (at_limit.clone(), fastrand::Rng::with_seed(1));
    let model = Server::new(move |request| match limited.load(Ordering::Relaxed) {
        true => Reply::rate_limited(3600),
        false => Reply::text(brief(request).to_uppercase())
            .delay(Duration::from_millis(delays.u64(..20))),
    });
    let mut random = fastrand::Rng::with_seed(2);
    let mut go_on = &flags[..];
    for round in 0..30 {
        let before = model.requests().len();
        let program = project.deputize(&model).args(&RUN).spawn(go_on);
        let is_over = || program.stdout().contains("\"result\"");
        wait_until("it asks, or ends", || model.requests().len() > before || is_over());
        std::thread::sleep(Duration::from_micros(random.u64(..12_000)));
        program.kill();
        go_on = &["--continue"];
        if round == 3 {
            at_limit.store(true, Ordering::Relaxed);
            let paused = run(&project, &model, go_on).exits(1);
            assert!(paused.json()["resume_at"].is_string());
            assert_has(&paused.stderr, "deputize workflow run flow.js --resume");
            at_limit.store(false, Ordering::Relaxed);
        }
    }
    let result = run(&project, &model, go_on).success().json();
    assert_eq!(result["structured_output"], undisturbed["structured_output"]);
    let mut counts = completions(&project);
    assert_eq!(counts.remove("AGAIN"), Some(2));
    assert_eq!((counts.len(), counts.values().max()), (81, Some(&1)));
}

#[test]
fn after_an_edit_only_the_new_calls_run() {
    let project = with_script(STAGES);
    let mut delays = [30, 20, 10].into_iter();
    let model = Server::new(move |request| {
        let delay = Duration::from_millis(delays.next().unwrap_or(0));
        Reply::text(brief(request).to_uppercase()).delay(delay)
    });
    let first = run(&project, &model, &["--args", r#"{"items": 3}"#]).success().json();
    let before = model.requests().len();

    project.run(&echo(), &["-p", "another conversation"]).success();
    project
        .write("flow.js", script("flow", &format!("phase('New'); await agent('new')\n{STAGES}")));
    let second = run(&project, &model, &["--continue"]).success().json();
    assert_eq!(second["structured_output"], first["structured_output"]);
    let asked: Vec<_> = model.requests()[before..].iter().map(|it| brief(it).to_owned()).collect();
    assert_eq!(asked, ["new"]);
}

#[test]
fn an_unfinished_agent_goes_on_from_its_last_step_and_a_command_is_not_repeated() {
    let body = "await sh('echo script >> log'); return agent('work', {schema: {required: ['n']}})";
    for (stop, code) in [(Running::kill as fn(Running) -> Run, 137), (Running::interrupt, 130)] {
        let (project, gate) = (with_script(body), Gate::default());
        let held = gate.clone();
        let model = Server::new(move |request| match request.turn {
            0 => Reply::bash("echo agent >> log"),
            _ => Reply::text(r#"{"n": 1}"#).after(&held),
        });
        let program = project.deputize(&model).args(&RUN).spawn(&["--allowedTools", "Bash"]);
        model.wait_for(|all| all.len() == 2);
        stop(program).exits(code);
        gate.open();
        let result =
            project.run(&model, &["-p", "--continue", "--output-format", "json"]).success().json();
        assert_eq!(result["structured_output"], json!({"n": 1}));
        assert_eq!((project.read("log"), model.last().turn), ("script\nagent\n".into(), 1));
    }
}

#[test]
fn going_on_tries_again_what_had_failed_or_met_a_limit() {
    let project = with_script("return pipeline(['a', 'b', 'c'], it => agent(it))");
    let mut is_first = true;
    let model = Server::new(move |request| match brief(request) {
        "a" if std::mem::take(&mut is_first) => Reply::error(400, "not today"),
        brief => Reply::text(brief).usage(10, 5),
    });
    let flags = ["--max-parallel", "1", "--max-tokens", "15"];
    let first = run(&project, &model, &flags).exits(3).json();
    assert_eq!(first["structured_output"], json!([null, "b", null]));
    let second = run(&project, &model, &["--continue", "--max-tokens", "1000000"]).success().json();
    assert_eq!(second["structured_output"], json!(["a", "b", "c"]));
    assert_eq!(model.requests().iter().filter(|it| brief(it) == "b").count(), 1);
}

#[test]
fn a_broken_edit_changes_nothing_and_a_first_run_cannot_go_on() {
    let (project, model) = (with_script("return agent('a')"), echo());
    assert_has(run(&project, &model, &["--continue"]).exits(2).stderr, "has no run to resume");
    run(&project, &model, &[]).success();
    project.write("flow.js", script("flow", "return agent('a'"));
    run(&project, &model, &["--continue"]).exits(2);
    project.write("flow.js", script("flow", "return agent('a', {label: 'A new label'})"));
    run(&project, &model, &["--continue"]).success();
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_command_runs_again_only_if_its_result_is_out_of_date() {
    let body = |more: &str, word: &str| {
        let steps = format!(
            "{more}; await agent('{word}')
            if ((await sh('echo ran >> log; test -f good -a ! -f bad -a -f ready')).exitCode) throw 'no'"
        );
        script("flow", &steps)
    };
    let model = Server::new(|request| match (brief(request), request.turn) {
        (file @ ("good" | "bad"), 0) => {
            Reply::call("Write", json!({"file_path": file, "content": "x"}))
        }
        _ => Reply::text("ok"),
    });
    let project = Project::new();
    project.write("flow.js", body("", "good"));
    run(&project, &model, &["--allowedTools", "Bash,Write"]).exits(1);
    project.write("ready", "");
    run(&project, &model, &["--continue"]).success();
    project.write("flow.js", body("await agent('look')", "good"));
    assert_has(run(&project, &model, &["--continue"]).success().stderr, "kept from before: 2");
    assert_eq!(project.read("log"), "ran\nran\n");
    project.write("flow.js", body("", "bad"));
    run(&project, &model, &["--continue"]).exits(1);
}
