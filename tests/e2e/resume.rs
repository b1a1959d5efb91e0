//! Carrying a tree on after Ctrl-C or `kill -9`.

use std::time::Duration;

use crate::delegation::{is_main, task};
use crate::support::*;
use crate::tools::is_alive;

const UNASKED: [&str; 6] =
    ["-p", "go", "--permission-mode", "bypassPermissions", "--output-format", "json"];
const CARRY_ON: [&str; 4] = ["-p", "--continue", "--output-format", "json"];

/// One child finishes at once. The other runs a command that hangs until it is killed.
fn one_done_one_busy() -> Server {
    Server::new(|request| match request.turn {
        0 if is_main(request) => {
            Reply::calls("Agent", [task("Explore", "QUICK"), task("Bash", "SLOW")])
                .and_call("Glob", json!({"pattern": "*.x"}))
        }
        _ if request.last_user_text == "continue it" => {
            Reply::call("SendMessage", json!({"to": "agent-2", "message": "go on"}))
        }
        _ if is_main(request) => Reply::text("merged"),
        _ if request.asks("QUICK") => Reply::text("QUICK-REPORT").usage(5, 5),
        0 => Reply::bash("echo ran >> log; sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"),
        _ => Reply::text("SLOW-REPORT"),
    })
}

fn run_until_busy(project: &Project, model: &Server) -> Running {
    let program = project.deputize(model).spawn(&UNASKED);
    program.wait_for("[Explore agent-1] completed");
    wait_until("the command runs", || project.exists("pid"));
    let store =
        rusqlite::Connection::open(project.path("~/.local/share/deputize/store.sqlite")).unwrap();
    let finished = "SELECT 1 FROM events WHERE json GLOB '{\"finished\"*'";
    wait_until("the report is stored", || store.prepare(finished).unwrap().exists([]).unwrap());
    program
}

#[test]
fn after_a_kill_or_ctrl_c_the_tree_goes_on_and_nothing_is_done_twice() {
    for stop in [Running::kill, Running::interrupt] {
        let (project, model) = (Project::new(), one_done_one_busy());
        let stopped = stop(run_until_busy(&project, &model));
        if stopped.code != 137 {
            assert_has(&stopped.stderr, "--resume");
            assert_eq!(stopped.exits(130).receipt("Bash")["status"], "cancelled");
        }
        wait_until("the command is gone", || !is_alive(&project.read("pid")));

        let run = project.run(&model, &CARRY_ON).success();
        assert_eq!((project.read("log"), model.asked("QUICK").len()), ("ran\n".into(), 1));
        assert_has(&model.asked("SLOW")[1].result().text, "interrupted");
        let last = model.last();
        assert!(
            last.results[0].text.starts_with("QUICK-REPORT")
                && last.results[1].text.starts_with("SLOW-REPORT")
        );
        assert!(
            last.raw.starts_with(model.requests()[0].raw.strip_suffix(b"]}").unwrap()),
            "its prompt and tools are the same"
        );
        assert_eq!(run.receipt("Explore")["usage"]["output_tokens"], 5);

        let before = model.requests().len();
        assert_eq!(project.run(&model, &CARRY_ON).success().json()["result"], "merged");
        assert_eq!(model.requests().len(), before, "a finished run is not run again");
    }
}

#[test]
fn a_new_prompt_closes_open_calls_as_cancelled_and_the_child_can_be_continued() {
    for stop in [Running::kill, Running::interrupt] {
        let (project, model) = (Project::new(), one_done_one_busy());
        stop(run_until_busy(&project, &model));
        project.run(&model, &["-p", "continue it", "--continue"]).success();

        let first = &model.asked("go")[1];
        assert_eq!((first.results.len(), first.results[1].agent_id()), (3, "agent-2"));
        assert_has(&first.results[0].text, "QUICK-REPORT");
        assert_has(&first.results[1].text, "status: cancelled");
        assert_eq!(model.asked("SLOW")[1].turn, 1);
        assert_has(model.last().all_text(), "SLOW-REPORT");
        assert_eq!(project.read("log"), "ran\n");
    }
}

#[test]
fn a_conversation_has_one_owner_and_others_share_the_store() {
    let (project, model) = (Project::new(), one_done_one_busy());
    let _owner = run_until_busy(&project, &model);
    assert_has(
        project.run(&model, &CARRY_ON).exits(2).stderr,
        "in use by another deputize process",
    );
    project.run(&Server::script([Reply::text("hi")]), &["-p", "another"]).success();
}

#[test]
fn a_directly_mentioned_agent_and_a_background_command_survive_a_kill() {
    let project = Project::new();
    let mut asked = 0;
    let model = Server::new(move |request| {
        asked += 1;
        match asked {
            1 => Reply::call("Bash", json!({"command": "sleep 600", "run_in_background": true})),
            2 => Reply::never(),
            _ => Reply::text(&request.last_user_text),
        }
    });
    let program = project.deputize(&model).spawn(&["-p", "@Bash build", "--allowedTools", "Bash"]);
    model.wait_for(|requests| requests.len() == 2);
    program.kill();
    assert_has(
        project.run(&model, &["-p", "--continue"]).success().stdout,
        "was interrupted, and was not started again",
    );
    assert!(!model.requests().iter().any(|request| is_main(request)));
}

#[test]
fn a_run_that_hit_a_limit_goes_on_with_a_higher_one() {
    let project = Project::new();
    let model = Server::script([
        Reply::call("Glob", json!({"pattern": "*"})).usage(100, 1),
        Reply::text("done"),
    ]);
    let id = project.deputize(&model).args(&["--max-tokens", "50"]).ask("go").exits(3).json()["session_id"].clone();
    project.write("elsewhere/x", "");
    let run = project.deputize(&model).cwd("elsewhere").run(&[
        "-p",
        "--resume",
        &id.as_str().unwrap()[..8],
        "--max-tokens",
        "500",
    ]);
    assert_eq!(run.success().stdout, "done\n");
}

#[test]
fn a_later_change_of_agents_comes_as_a_message() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("ok")));
    project.run(&model, &["-p", "one"]).success();
    project.agent("newcomer", "---\nname: newcomer\ndescription: d\n---\nx");
    for prompt in ["two", "three"] {
        project.run(&model, &["-p", prompt, "--continue"]).success();
    }
    assert_eq!(model.last().system, model.requests()[0].system);
    assert_eq!(model.last().all_text().matches("- newcomer").count(), 1);
}

/// Three children, one in the background, each with two children. All nine make `STEPS` commands.
fn nested_work(request: &Request) -> Reply {
    const STEPS: usize = 8;
    let name = request.first_user_text.lines().next().unwrap();
    let children = match name.len() {
        2 => 3,
        3 => 2,
        _ => 0,
    };
    match request.turn {
        0 if children > 0 => Reply::calls(
            "Agent",
            (0..children).map(|n| json!({"description": "d", "prompt": format!("{name}{n}"), "run_in_background": n == 2})),
        ),
        step @ ..=STEPS if !is_main(request) => Reply::bash(&format!("echo {name}-{step} >> log; sleep 0.02")),
        _ => {
            let text = request.all_text();
            let reports = (0..children).map(|n| text.matches(&format!("<{name}{n} ")).count());
            Reply::text(format!("<{name} has {:?}>", reports.collect::<Vec<_>>()))
        }
    }
}

#[test]
fn fifty_kills_at_random_moments_give_an_unbroken_runs_result() {
    let outcome = |run: Run| {
        let result = run.success().json();
        let describe = |receipt: &Value| format!("{} {}", receipt["report"], receipt["status"]);
        let mut agents: Vec<String> =
            result["agents"].as_array().unwrap().iter().map(describe).collect();
        agents.sort();
        agents
    };
    let reference = Project::new();
    let unbroken = outcome(reference.run(&Server::new(nested_work), &UNASKED));
    assert_eq!(unbroken.len(), 10);

    let (mut random, mut kills) = (fastrand::Rng::with_seed(11), 0);
    while kills < 50 {
        let (project, model) = (Project::new(), Server::new(nested_work));
        let mut finished: Vec<(String, usize)> = Vec::new();
        let mut arguments = &UNASKED[..];
        let run = loop {
            let before = model.requests().len();
            let program = project.deputize(&model).spawn(arguments);
            let more = random.usize(1..12);
            wait_until("it has gone on a little", || {
                model.requests().len() >= before + more || !program.stdout().is_empty()
            });
            std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
            if !program.stdout().is_empty() {
                break program.wait();
            }
            program.kill();
            (kills, arguments) = (kills + 1, &CARRY_ON);
            // An agent whose report its parent has seen is finished.
            let requests = model.requests();
            let reported = requests
                .iter()
                .flat_map(|it| it.all_results())
                .filter_map(|it| it.text.strip_prefix('<')?.split(' ').next());
            finished.extend(reported.map(|name| (name.to_owned(), requests.len())));
        };
        assert_eq!(outcome(run), unbroken);

        let (requests, log) = (model.requests(), project.read("log"));
        for (name, since) in finished {
            assert!(
                requests[since..].iter().all(|request| request.first_user_text != name),
                "{name} ran again"
            );
        }
        for line in reference.read("log").lines() {
            let (name, step) = line.split_once('-').unwrap();
            let is_next = |request: &&std::sync::Arc<Request>| {
                request.first_user_text == name
                    && request.turn == step.parse::<usize>().unwrap() + 1
            };
            let was_interrupted =
                requests.iter().rfind(is_next).unwrap().result().text.contains("interrupted");
            let times = log.lines().filter(|logged| *logged == line).count();
            assert!(times == 1 || (times == 0 && was_interrupted), "{line} ran {times} times");
        }
    }
}

#[test]
fn a_new_check_gate_or_schema_is_applied_to_a_finished_run() {
    for prompt in ["go", "@Plan go"] {
        for terms in [["--check", "false"], ["--pass-if", "SHIP"], ["--json-schema", "{}"]] {
            let (project, model) = (Project::new(), Server::new(|_| Reply::text("done")));
            project.run(&model, &["-p", prompt]).success();
            project.deputize(&model).args(&CARRY_ON).run(&terms).exits(3);
            project.run(&model, &CARRY_ON).exits(3);
            let is_direct = !model.requests().iter().any(|request| is_main(request));
            assert_eq!(is_direct, prompt != "go", "the agent that answered is the one judged");
        }
    }
}

#[test]
fn terms_that_were_met_are_not_tried_again_until_their_file_changes() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("{}")));
    project.write("shape.json", "{}");
    let terms = ["--check", "true", "--json-schema", "shape.json"];
    project.deputize(&model).args(&terms).ask("go").success();
    project.deputize(&model).args(&terms).run(&CARRY_ON).success();
    assert_eq!(model.requests().len(), 1);
    project.write("shape.json", r#"{"required": ["risk"]}"#).run(&model, &CARRY_ON).exits(3);
}

#[test]
fn a_check_that_is_added_to_an_interrupted_run_stays_with_it() {
    let (project, silent) = (Project::new(), Server::script([Reply::never()]));
    let program = project.deputize(&silent).spawn(&["-p", "go"]);
    silent.wait_for(|requests| requests.len() == 1);
    program.kill();
    let model = Server::new(|_| Reply::text("done"));
    project.deputize(&model).args(&CARRY_ON).run(&["--check", "false"]).exits(3);
    assert_has(model.requests()[0].all_text(), "the runtime runs `false`");
    project.run(&model, &CARRY_ON).exits(3);
}

#[test]
fn compacting_leaves_a_run_as_it_ended() {
    let (project, compact) = (Project::new(), ["-p", "--continue", "/compact"]);
    let model = Server::script([
        Reply::call("Glob", json!({"pattern": "*"})),
        Reply::error(400, "no"),
        Reply::text("SUMMARY"),
        Reply::text("done"),
        Reply::text("SUMMARY"),
    ]);
    project.run(&model, &["-p", "THE PROMPT"]).exits(1);
    project.run(&model, &compact).success();
    assert_eq!(project.offline().run(&["runs", "list", "--json"]).json()[0]["status"], "failed");

    assert_eq!(project.run(&model, &CARRY_ON).success().json()["result"], "done");
    assert_has(
        &model.last().first_user_text,
        "# Your task\nTHE PROMPT\n\n# Summary so far\nSUMMARY",
    );
    project.run(&model, &compact).success();
    assert_eq!(project.run(&model, &CARRY_ON).success().json()["result"], "done");
}

#[test]
fn changed_instructions_reach_the_main_agent_once_each() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("Done")));
    let told_after = |instructions: &str| {
        project.write("AGENTS.md", instructions);
        project.run(&model, &["-p", "--continue", "more"]).success();
        model.last().all_text().matches("instructions have changed").count()
    };
    project.write("AGENTS.md", "ONE\n\nTWO").run(&model, &["-p", "first"]).success();

    assert_eq!(["ONE\n\nTWO", "ONE", "ONE", "THREE"].map(told_after), [0, 1, 1, 2]);
    assert_has(model.last().all_text(), "THREE");
    assert_eq!(model.last().system, model.requests()[0].system);
}
