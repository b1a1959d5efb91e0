//! `deputize runs`: listing, showing, counting and deleting stored conversations.

mod export;
mod store;
mod versions;

use crate::support::*;

const DATA: &str = "~/.local/share/deputize";
const STORE: &str = "~/.local/share/deputize/store.sqlite";

fn runs(project: &Project, arguments: &[&str]) -> Run {
    project.offline().args(&["runs"]).run(arguments)
}

fn listed(project: &Project) -> Vec<Value> {
    runs(project, &["list", "--json"]).success().json().as_array().unwrap().clone()
}

fn id_of(run: &Run) -> String {
    run.json()["session_id"].as_str().unwrap().into()
}

fn echo() -> Server {
    Server::new(|request| Reply::text(format!("Heard {}", request.last_user_text.len())))
}

/// The main agent starts a lead and an explorer that fails. The lead starts one that reads.
fn team() -> Server {
    Server::new(|request| {
        let lead = json!({"description": "lead", "prompt": "LEAD", "reason": "It has two parts"});
        let doomed = json!({"description": "doomed", "prompt": "FAIL", "subagent_type": "Explore"});
        let reply = match request.turn {
            _ if request.asks("FAIL") => Reply::error(400, "no such luck"),
            0 if request.asks("READ") => Reply::call("Read", json!({"file_path": "a.txt"})),
            0 if request.asks("LEAD") => Reply::delegate("Explore", "READ a.txt"),
            0 => Reply::calls("Agent", [lead, doomed]),
            _ => Reply::text("Finished"),
        };
        reply.usage(100, 10)
    })
}

#[test]
fn show_gives_the_same_receipts_as_the_run_did_as_a_tree() {
    let project = Project::new();
    project.write("a.txt", "the content");
    let model = team();
    let run = project.deputize(&model).ask("First question").success();
    let id = id_of(&run);
    project.run(&model, &["-p", "--continue", "Second question"]).success();

    let shown = runs(&project, &["show", &id[..8], "--json"]).success().json();
    let stored = shown["runs"][0]["agents"].as_array().unwrap();
    assert_eq!(stored.len(), 4);
    assert!(run.json()["agents"].as_array().unwrap().iter().all(|it| stored.contains(it)));
    assert_eq!(shown["runs"][1]["prompt"], "Second question");
    assert_eq!(shown["runs"][1]["agents"][0]["turns"], 1);

    let text = runs(&project, &["show", &id]).success().stdout;
    let agents = text.lines().filter_map(|line| Some(line.split_once(" [")?.0)).collect::<Vec<_>>();
    assert_eq!(agents, ["main", "    general-purpose", "        Explore", "    Explore", "main"]);
    for part in ["auto: It has two parts", "] failed", "no such luck", "220 tokens, $0.00"] {
        assert_has(&text, part);
    }
}

#[test]
fn show_gives_any_agents_whole_transcript() {
    let project = Project::new();
    project.write("a.txt", "the content");
    let model = team();
    let run = project.deputize(&model).ask("Go").success();
    let reader =
        run.receipts("Explore").into_iter().find(|it| it["status"] == "completed").unwrap();
    let show = ["show", &id_of(&run), "--agent", reader["id"].as_str().unwrap()];

    let entries = runs(&project, &[&show[..], &["--json"]].concat()).success().json();

    let roles: Vec<_> = entries.as_array().unwrap().iter().map(|it| &it["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant"]);
    assert_eq!(entries[0]["text"], model.asked("READ")[0].system);
    let text = runs(&project, &show).success().stdout;
    for part in ["READ a.txt", r#"Read {"file_path":"a.txt"}"#, "the content", "Finished"] {
        assert_has(&text, part);
    }
}

#[test]
fn list_and_stats_add_up_every_conversation() {
    let project = Project::new();
    assert!(listed(&project).is_empty());
    let model = team();
    let first = project.deputize(&model).ask("Go\non").success();
    let second = project.deputize(&model).ask("FAIL").exits(1);

    let all = listed(&project);
    assert_eq!((&all[0]["id"], &all[0]["status"]), (&json!(id_of(&second)), &json!("failed")));
    assert_eq!((&all[1]["status"], &all[1]["subagents"]), (&json!("completed"), &json!(3)));
    assert_eq!(all[1]["usage"], first.json()["usage"]);
    assert_eq!(runs(&project, &["list"]).success().stdout.lines().count(), 3);

    let stats = runs(&project, &["stats", "--json"]).success().json();
    let explorers = first.receipts("Explore");
    let time = explorers.iter().map(|it| it["duration_ms"].as_u64().unwrap()).sum::<u64>() / 2;
    let explore = stats.as_array().unwrap().iter().find(|it| it["name"] == "Explore").unwrap();
    assert_eq!((&explore["runs"], &explore["completed"]), (&json!(2), &json!(1)));
    assert_eq!(explore["median_duration_ms"], time);
    assert_eq!(explore["usage"]["input_tokens"], 200);
    assert!(explore["cost_usd"].as_f64().unwrap() > 0.0);
    assert_has(runs(&project, &["stats"]).success().stdout, "general-purpose  1     1");
}

#[test]
fn a_subagent_that_is_continued_counts_once_and_so_do_its_tokens() {
    let project = Project::new();
    let again = || Reply::call("SendMessage", json!({"to": "agent-1", "message": "And more"}));
    let mut main = vec![
        Reply::delegate("Explore", "LOOK"),
        again(),
        Reply::text("Waiting").when(|all| all.iter().filter(|it| it.asks("LOOK")).count() == 2),
    ]
    .into_iter();
    let mut has_sent_later = false;
    let model = Server::new(move |request| {
        if request.asks("LOOK") {
            return Reply::text("Seen").usage(1000, 1);
        }
        let is_later = request.last_user_text.contains("Later");
        let reply = if is_later && !std::mem::replace(&mut has_sent_later, true) {
            again()
        } else {
            main.next().unwrap_or(Reply::text("Done"))
        };
        reply.usage(1, 1)
    });

    let first = project.deputize(&model).ask("Go").success();
    assert_eq!(first.receipt("Explore")["usage"]["input_tokens"], 2000);
    assert_has(&first.stderr, "1 subagent, 2.0k tokens");
    project.run(&model, &["-p", "--continue", "Later"]).success();

    let summary = listed(&project).remove(0);
    assert_eq!(summary["subagents"], 1);
    let of_main = model.requests().len() - 3;
    assert_eq!(summary["usage"]["input_tokens"], 3000 + of_main);
    let stats = runs(&project, &["stats", "--json"]).success().json();
    let of = |name| stats.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(of("Explore")["runs"], 1);
    assert_eq!(of("Explore")["usage"]["input_tokens"], 3000);
    assert_eq!(of("main")["runs"], 2);
}

#[test]
fn every_total_is_the_sum_over_the_tree() {
    let project = Project::new();
    project.config(
        "[models.'anthropic/claude-dear']\ninput_usd_per_mtok = 1000\noutput_usd_per_mtok = 0",
    );
    let run = project.deputize(&team()).args(&["--model", "claude-dear"]).ask("Go").success();

    // Three agents make two requests each, of 100 tokens in and 10 out.
    let is_the_sum = |cost: f64| assert!((cost - 0.6).abs() < 1e-9, "{cost}");
    is_the_sum(run.json()["total_cost_usd"].as_f64().unwrap());
    is_the_sum(listed(&project)[0]["cost_usd"].as_f64().unwrap());
    let stats = runs(&project, &["stats", "--json"]).success().json();
    is_the_sum(stats.as_array().unwrap().iter().map(|it| it["cost_usd"].as_f64().unwrap()).sum());
    let shown = project.run(&team(), &["-p", "Go", "--model", "claude-dear"]).success().stderr;
    assert_has(shown, "660 tokens, $0.60 in all");
}

#[test]
fn an_unknown_price_is_never_counted_as_nothing() {
    let project = Project::new();
    let model = echo();
    project.config(&model.provider("lab", Protocol::Chat));
    project.run(&model, &["-p", "Go"]).success();
    project.run(&model, &["-p", "Go", "--model", "lab/small"]).success();

    assert_eq!(runs(&project, &["stats", "--json"]).json()[0]["cost_usd"], Value::Null);
    assert_has(runs(&project, &["list"]).stdout, "$?");
}

#[test]
fn wrong_arguments_are_usage_errors() {
    let project = Project::new();
    let id = id_of(&project.deputize(&echo()).ask("Go").success());
    for (arguments, fix) in [
        (&["show", "nonesuch"][..], "runs list"),
        (&["show", &id, "--agent", "nonesuch"], "runs show"),
        (&["delete", ""], "runs list"),
        (&["delete", "%"], "runs list"),
        (&["delete"], "--older-than"),
        (&["delete", &id, "--older-than", "1d"], "--older-than"),
        (&["delete", "--older-than", "30"], "unit"),
    ] {
        assert_has(runs(&project, arguments).exits(2).stderr, fix);
    }
    assert_eq!(listed(&project).len(), 1);
}

#[test]
fn delete_frees_the_space_and_spares_unmerged_work() {
    let project = Project::new();
    let other = id_of(&project.deputize(&echo()).ask("Keep me").success());
    let model =
        Server::script([Reply::bash("touch made"), Reply::text("forget-me ".repeat(200_000))]);
    let options = ["--agent", "general-purpose", "--isolation", "worktree"];
    let run = project.deputize(&model).args(&options).ask("Make it").success();
    let (id, receipt) = (id_of(&run), run.receipt("general-purpose"));
    let branch = receipt["worktree"]["branch"].as_str().unwrap();
    let size = || project.run(&model, &["doctor"]).stdout;
    assert_lacks(size(), " 0.0 MB in");

    assert_has(runs(&project, &["delete", &id]).success().stdout, branch);

    assert_has(size(), " 0.0 MB in");
    assert_eq!(listed(&project).iter().map(|it| &it["id"]).collect::<Vec<_>>(), [&json!(other)]);
    assert!(project.path(STORE).metadata().unwrap().len() < 200_000);
    assert_eq!(project.sh(&format!("grep -rl forget-me {DATA} || true")), "");
    assert_eq!(project.sh(&format!("find {DATA} -name '{}*'", &id[..8])), "");
    project.offline().run(&["worktrees", "merge", branch]).success();
    assert!(project.exists("made"));
}

#[test]
fn delete_leaves_recent_conversations_and_those_in_use() {
    let project = Project::new();
    project.run(&echo(), &["-p", "Old"]).success();
    let model = Server::new(|_| Reply::never());
    let running = project.deputize(&model).spawn(&["-p", "Busy"]);
    wait_until("it is stored", || model.in_flight() == 1 && listed(&project).len() == 2);
    let busy = listed(&project).remove(0);
    assert_eq!(busy["status"], "unfinished");

    assert_has(runs(&project, &["delete", busy["id"].as_str().unwrap()]).exits(2).stderr, "in use");
    assert_has(runs(&project, &["delete", "--older-than", "30d"]).success().stdout, "Deleted 0");
    assert_has(runs(&project, &["delete", "--older-than", "1ms"]).success().stderr, "in use");

    assert_eq!(listed(&project).iter().map(|it| &it["title"]).collect::<Vec<_>>(), ["Busy"]);
    running.kill();
    assert_has(runs(&project, &["delete", "--older-than", "0s"]).success().stdout, "Deleted 1");
}
