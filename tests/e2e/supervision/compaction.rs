//! Full contexts: compaction, and reports that would not fit.

use crate::delegation::{delegating, is_main, task};
use crate::support::*;

const SMALL: &str = "models.\"anthropic/claude-small\".context_window = 16000";

fn is_summary(request: &Request) -> bool {
    request.tools.is_empty()
}

#[test]
fn a_child_is_compacted_by_its_own_models_window_and_keeps_its_task() {
    let project = Project::new();
    project.config(SMALL).user_agent(
        "small",
        "---\nname: small\ndescription: d\nmodel: claude-small\ntools: Read\n---\nx",
    );
    project.write("big.txt", "some words on a line\n".repeat(5000));
    let mut reads = 0;
    let model = Server::new(move |request| {
        assert!(is_main(request) || request.raw.len() < 16_000 * 4, "a request overflowed");
        match request.turn {
            _ if is_summary(request) => Reply::text("SUMMARY"),
            0 if is_main(request) => Reply::delegate("small", "THE TASK"),
            _ if is_main(request) || reads == 12 => Reply::text("finished"),
            _ => {
                reads += 1;
                Reply::text("its own notes, which only a summary can shorten. ".repeat(150))
                    .and_call("Read", json!({"file_path": "big.txt", "offset": reads, "limit": 80}))
                    .usage(request.raw.len() as u64 / 4, 20)
            }
        }
    });
    let run = project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    assert_has(&run.stderr, "compacting");
    let requests = model.requests();
    assert!(
        requests
            .iter()
            .filter(|request| is_summary(request))
            .all(|request| request.model == "claude-small")
    );
    let last = &requests[requests.len() - 2].first_user_text;
    assert!(last.contains("THE TASK") && last.contains("SUMMARY"));
}

#[test]
fn old_output_goes_before_any_summary_and_stays_gone_when_the_agent_is_resumed() {
    let project = Project::new();
    project.config(SMALL).write("big.txt", "some words on a line\n".repeat(5000));
    let model = Server::new(|request| match request.turn {
        _ if !is_main(request) => Reply::text("A-LONG-REPORT ".repeat(60)),
        0 => Reply::delegate("Explore", "BRIEF"),
        turn @ 1..12 => {
            Reply::call("Read", json!({"file_path": "big.txt", "offset": turn, "limit": 200}))
        }
        _ => Reply::text("finished"),
    });
    let program = || project.deputize(&model).args(&["--main-model", "claude-small"]);
    program().ask("go").success();
    let texts = || -> Vec<String> {
        model.last().all_results().iter().map(|result| result.text.clone()).collect()
    };
    let before = texts();
    assert_has(&before[0], "A-LONG-REPORT");
    assert_has(&before[1], "was dropped");
    assert_has(&before[11], "some words");
    assert!(model.requests().iter().all(|it| !is_summary(it) && it.raw.len() < 16_000 * 3));

    program().args(&["--continue"]).ask("more").success();
    assert_eq!(texts(), before);
}

#[test]
fn a_provider_that_reports_an_overflow_is_asked_again_without_old_output() {
    let read = Reply::call("Read", json!({"file_path": "big.txt"}));
    let glob = Reply::call("Glob", json!({"pattern": "*"}));
    let model = Server::script([read, glob, Reply::context_too_long(), Reply::text("finished")]);
    let project = Project::new();
    project.write("big.txt", "some words on a line\n".repeat(1500));
    project.deputize(&model).ask("go").success();
    assert_has(&model.last().all_results()[0].text, "was dropped");
    assert_eq!(model.last().result().text, "big.txt");
}

#[test]
fn after_an_overflow_the_parent_still_knows_its_running_child_and_gets_its_report() {
    let model = Server::new(|request| match request.turn {
        _ if is_summary(request) => Reply::text("A summary that forgets the child."),
        _ if !is_main(request) => Reply::text("LATE-REPORT")
            .when(|requests| requests.iter().any(|it| it.asks("was compacted"))),
        _ if request.asks("was compacted") => Reply::text("waiting"),
        0 => Reply::call(
            "Agent",
            json!({"description": "slow job", "prompt": "x", "run_in_background": true}),
        ),
        _ => Reply::context_too_long(),
    });
    Project::new().deputize(&model).ask("THE TASK").success();
    let first = &model.asked("was compacted")[0].first_user_text;
    assert_has(first, "THE TASK");
    assert_has(first, "- agent-1: general-purpose (slow job)");
    assert_eq!(model.last().all_text().matches("LATE-REPORT").count(), 1);
}

#[test]
fn an_overflow_that_compaction_cannot_mend_fails_clearly() {
    let model = Server::script([Reply::context_too_long()]);
    assert_has(Project::new().deputize(&model).ask("go").exits(1).stderr, "does not fit");
}

#[test]
fn reports_that_together_overflow_are_cut_to_fit_and_short_ones_stay_whole() {
    let calls = Reply::calls("Agent", (0..8).map(|n| task("Explore", &format!("BRIEF {n}"))));
    let model = delegating(calls, |request| {
        Reply::text(if request.asks("BRIEF 0") { "short".into() } else { "word ".repeat(6000) })
    });
    Project::new()
        .config(SMALL)
        .deputize(&model)
        .args(&["--main-model", "claude-small"])
        .ask("go")
        .success();
    let last = model.last();
    assert!(last.raw.len() < 16_000 * 3, "{}", last.raw.len());
    assert!(last.results[0].text.starts_with("short\n\nagent_id"));
    assert!(
        last.results[1..]
            .iter()
            .all(|result| result.text.contains("[Report cut")
                && result.text.contains("full_report: "))
    );
}

#[test]
fn the_pre_compact_hook_runs_first_and_can_prevent_it() {
    for (code, compacted) in [(0, true), (2, false)] {
        let project = Project::new();
        let hook = json!([{"hooks": [{"command": format!("cat > heard; exit {code}")}]}]);
        project
            .write("~/.claude/settings.json", json!({"hooks": {"PreCompact": hook}}).to_string());
        let model = Server::new(|request| match request.turn {
            _ if is_summary(request) || request.asks("was compacted") => Reply::text("ok"),
            0 => Reply::call("Glob", json!({"pattern": "*"})),
            _ => Reply::context_too_long(),
        });

        project.deputize(&model).ask("go").exits(if compacted { 0 } else { 1 });

        assert_has(project.read("heard"), r#""trigger":"auto""#);
        assert_eq!(model.requests().iter().any(|request| is_summary(request)), compacted);
    }
}

#[test]
fn the_to_do_list_outlasts_a_compaction() {
    let todos = json!({"todos": [{"content": "MILK", "status": "pending"}]});
    let model = Server::script([
        Reply::call("TodoWrite", todos),
        Reply::call("Glob", json!({"pattern": "*"})),
        Reply::error(400, "prompt is too long"),
        Reply::text("A summary that forgets the list."),
        Reply::text("Done"),
    ]);
    Project::new().deputize(&model).ask("go").success();
    assert_has(&model.last().first_user_text, "# Your to-do list\n[{\"content\":\"MILK\"");
}

fn values(count: usize) -> String {
    (0..count).map(|n| format!("value {n} is {}", n * 7919)).collect::<Vec<_>>().join("\n")
}

/// Works, overflows and is summarised twice over, and then reports.
fn compacted_twice() -> impl FnMut(&Request) -> Reply {
    let mut summaries = 0;
    move |request| match request.turn {
        _ if is_summary(request) => {
            summaries += 1;
            Reply::text("A summary that forgets the values.")
        }
        _ if summaries == 2 => Reply::text("finished"),
        0 => Reply::call("Glob", json!({"pattern": "*"})),
        _ => Reply::context_too_long(),
    }
}

#[test]
fn a_long_brief_is_in_every_request_word_for_word() {
    let (project, brief) = (Project::new(), format!("BRIEF\n{}", values(900)));
    project
        .config(SMALL)
        .user_agent("small", "---\ndescription: d\nmodel: claude-small\ntools: Read, Glob\n---\nx");
    let model = delegating(Reply::delegate("small", &brief), compacted_twice());
    project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    let requests = model.asked("BRIEF");
    assert_eq!(requests.iter().filter(|request| is_summary(request)).count(), 2);
    for request in requests {
        assert_eq!(request.all_text().matches(&brief).count(), 1);
        assert!(request.raw.len() < 16_000 * 3);
    }
}

#[test]
fn the_users_prompts_outlast_a_failure_and_compactions() {
    let (project, prompt) = (Project::new(), values(400));
    project.run(&Server::script([Reply::text("Noted")]), &["-p", "AN EARLIER WISH"]).success();
    project.run(&Server::script([Reply::error(400, "no")]), &["-p", "-c", &prompt]).exits(1);
    let model = Server::new(compacted_twice());
    project.run(&model, &["-p", "--continue"]).success();
    assert!(model.requests().iter().all(|request| request.all_text().contains(&prompt)));
    assert_has(&model.last().first_user_text, "# Earlier prompts\n[user] AN EARLIER WISH");
}

#[test]
fn a_message_to_a_running_agent_outlasts_compactions() {
    let mut work = compacted_twice();
    let model = Server::new(move |request| match (is_main(request), request.turn) {
        (true, 0) => Reply::call(
            "Agent",
            json!({"description": "d", "prompt": "x", "run_in_background": true}),
        ),
        (true, 1) => Reply::call("SendMessage", json!({"to": "agent-1", "message": "USE PORT 81"})),
        (true, _) => Reply::text("ok"),
        _ => work(request).when(|all| all.iter().any(|it| is_main(it) && it.turn == 2)),
    });
    Project::new().deputize(&model).ask("go").success();
    let last = model.asked("was compacted").pop().unwrap();
    assert_has(last.first_user_text.split("# Summary so far").next().unwrap(), "USE PORT 81");
}

fn named_file(request: &Request, key: &str) -> String {
    let mut lines = request.first_user_text.lines();
    lines.find_map(|line| line.strip_prefix(key)).expect("a file is named").to_owned()
}

#[test]
fn input_that_is_larger_than_the_window_is_whole_in_a_file() {
    let input = values(50_000);
    for prompt in ["THE QUESTION", "@Plan THE QUESTION"] {
        let project = Project::new();
        let model = Server::new(|request| match request.turn {
            0 => {
                let path = named_file(request, "full_text: ");
                Reply::call("Read", json!({"file_path": path, "offset": 25_000, "limit": 5}))
            }
            _ => Reply::text(&request.result().text),
        });
        let program = project.config(SMALL).deputize(&model).args(&["--model", "claude-small"]);
        let run = program.stdin(input.clone()).run(&["-p", prompt]).success();
        assert_has(run.stdout, "value 25000 is");
        assert!(project.read(named_file(&model.last(), "full_text: ")).ends_with(&input));
        assert!(model.requests().iter().all(|it| it.asks("THE QUESTION") && it.raw.len() < 48_000));
    }
}

#[test]
fn a_brief_of_one_huge_line_can_be_read_to_its_middle() {
    let brief = format!("BRIEF {0} NEEDLE {0}", "hay ".repeat(20_000));
    let model = delegating(Reply::delegate("small", &brief), |request| match request.turn {
        0 => {
            let path = named_file(request, "full_text_in_short_lines: ");
            Reply::call("Read", json!({"file_path": path, "offset": 42, "limit": 3}))
        }
        _ => Reply::text(&request.result().text),
    });
    let project = Project::new();
    project.user_agent("small", "---\ndescription: d\nmodel: claude-small\ntools: Read\n---\nx");
    assert_has(project.config(SMALL).run(&model, &["-p", "go"]).success().stdout, "NEEDLE");
}

#[test]
fn too_much_input_for_an_agent_that_cannot_read_files_is_refused() {
    let project = Project::new();
    project.user_agent("small", "---\ndescription: d\nmodel: claude-small\ntools: Glob\n---\nx");
    let model = Server::script([]);
    let program = project.config(SMALL).deputize(&model).stdin(values(50_000));
    assert_has(program.run(&["-p", "--agent", "small", "go"]).exits(1).stderr, "does not fit");

    let model = Server::new(|_| Reply::text("ok"));
    project.run(&model, &["-p", "--continue", "something short"]).success();
    assert!(model.last().raw.len() < 48_000);
}
