//! `deputize -p`: input, output formats and exit codes.

use crate::delegation::delegating;
use crate::support::*;

#[test]
fn the_answer_goes_to_stdout_and_piped_input_joins_the_prompt() {
    let model = Server::new(|request| Reply::text(&request.first_user_text));
    let project = Project::new();
    assert_eq!(
        project.deputize(&model).stdin("\u{feff}log line").run(&["-p", "explain"]).success().stdout,
        "explain\n\nlog line\n"
    );
    assert_eq!(
        project.deputize(&model).stdin("only piped").run(&["-p"]).success().stdout,
        "only piped\n"
    );
    assert_eq!(project.run(&model, &["-p", "doctor"]).success().stdout, "doctor\n");
    project.run(&model, &["-p", "x", "--append-system-prompt", "EXTRA"]).success();
    assert_has(&model.last().system, "EXTRA");
    assert_has(
        project.deputize(&model).stdin(vec![b'x'; 11 << 20]).run(&["-p", "x"]).exits(2).stderr,
        "over 10 MiB",
    );
}

#[test]
fn rules_may_follow_their_flag_as_separate_words() {
    let deny = ["--disallowedTools=Edit", "Write", "Task", "Bash(git push *),Grep", "mcp__db"];
    for (before, after) in [(&[][..], &[][..]), (&["Read it"], &[]), (&[], &["Read it"])] {
        let (project, model) = (Project::new(), Server::script([Reply::text("Done")]));

        project
            .deputize(&model)
            .stdin("Piped")
            .run(&[&["-p"], before, &deny, after].concat())
            .success();

        let request = model.last();
        let offered = ["Read", "Edit", "Write", "Grep"].map(|tool| request.has_tool(tool));
        assert_eq!(offered, [true, false, false, false]);
        assert_eq!(request.asks("Read it"), before != after);
        assert_lacks(request.all_text(), "mcp__db");
    }
}

#[test]
fn a_wrong_flag_or_value_is_named_with_the_fix() {
    for (flags, fix) in [
        (&["--verbose"][..], "leave it out"),
        (&["--dangerously-skip-permissions"], "--permission-mode bypassPermissions"),
        (&["--max-turns", "0"], "a whole number above 0"),
        (&["--timeout", "soon"], "such as 90s"),
    ] {
        assert_has(Project::new().offline().args(&["-p", "x"]).run(flags).exits(2).stderr, fix);
    }
}

#[test]
fn a_word_outside_the_quotes_is_named_with_the_fix() {
    for flags in [&["-p", "fix", "Edit"][..], &["-p", "x", "--model", "m", "Edit"]] {
        let stderr = Project::new().offline().run(flags).exits(2).stderr;
        assert_has(stderr, "unexpected argument 'Edit'. Put quotes around");
    }
}

#[test]
fn wrong_usage_exits_2_before_any_request_and_json_is_still_one_object() {
    let (project, model) = (Project::new(), Server::script([]));
    for flags in [
        &["-p"][..],
        &["-p", " "],
        &["-p", "x", "--no-such-flag"],
        &["-p", "x", "--max-parallel", "0"],
        &["-p", "x", "--max-budget-usd", "NaN"],
        &["-p", "x", "--timeout", "soon"],
        &["-p", "x", "--permission-mode", "yolo"],
        &["-p", "x", "--agent", "nobody"],
        &["-p", "x", "--agents", "{"],
        &["-p", "x", "--add-dir", "nowhere"],
        &["-p", "x", "--isolation", "worktree"],
        &["-p", "x", "--resume", "nothing"],
        &["-p", "--continue"],
    ] {
        let run = project.deputize(&model).args(flags).run(&["--output-format=json"]).exits(2);
        assert_eq!(run.events().len(), 1, "{flags:?}");
        assert_eq!(
            (&run.json()["type"], &run.json()["is_error"]),
            (&json!("result"), &json!(true))
        );
    }
}

#[test]
fn a_subagent_that_did_not_complete_is_named_and_can_fail_the_run() {
    let model = delegating(Reply::delegate("Explore", "BRIEF"), |_| Reply::error(400, "no"));
    let project = Project::new();
    assert_has(
        project.run(&model, &["-p", "go"]).success().stderr,
        "Explore (agent-1) did not complete: failed",
    );
    assert_eq!(
        project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").exits(3).json()["is_error"],
        true
    );
}

#[test]
fn stream_json_tags_every_line_with_its_agent_and_ends_with_the_result() {
    let model = delegating(Reply::delegate("Explore", "BRIEF").call_id("toolu_1"), |_| {
        Reply::text("found")
    });
    let run = Project::new().run(&model, &["-p", "go", "--output-format", "stream-json"]).success();
    let lines = run.events();
    let describe = |line: &Value| {
        format!("{} {}", line["agent_id"], line.get("subtype").unwrap_or(&line["type"]))
            .replace('"', "")
    };
    assert_eq!(
        lines.iter().map(describe).collect::<Vec<_>>().join(", "),
        "main init, main user, main assistant, agent-1 agent_started, agent-1 user, agent-1 assistant, \
         agent-1 agent_finished, main user, main assistant, main success"
    );
    assert_eq!(lines[2]["message"]["content"][0]["type"], "tool_use");
    assert_eq!(lines[5]["parent_tool_use_id"], "toolu_1");
    assert_eq!(lines[7]["message"]["content"][0]["tool_use_id"], "toolu_1");
    assert!(lines.iter().all(|line| line["session_id"] == lines[0]["session_id"]));
}

#[test]
fn escape_sequences_from_a_model_are_shown_as_text_in_the_progress() {
    let call = json!({"description": "\u{1b}]0;title\u{7}", "prompt": "BRIEF"});
    let model = delegating(Reply::call("Agent", call), |_| Reply::text("ok"));
    let run = Project::new().run(&model, &["-p", "go"]).success();
    assert_has(&run.stderr, "␛]0;title␇");
    assert_lacks(&run.stderr, "\u{1b}");
}

#[test]
fn completions_are_printed() {
    assert_has(
        Project::new().offline().run(&["completions", "bash"]).success().stdout,
        "--allowedTools",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("ok")));
    project.write("items", "a\n");
    let map = "map --agent Explore --items items --out ../out -p {item}";
    let greeting = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"},
    }});
    for words in [
        "-p go",
        "-p go --output-format json",
        "-p go --output-format stream-json",
        map,
        &format!("{map} --output-format json"),
        "agents list",
        "agents list --json",
        "agents show Explore",
        "runs list",
        "runs stats --json",
        "worktrees list --json",
        "doctor",
        "completions bash",
        "--help",
        "--version",
    ] {
        let words: Vec<&str> = words.split(' ').collect();
        let run = project.after_shell("exec >/dev/full").anthropic(&model).run(&words);
        assert_eq!(run.code, 1, "{words:?}");
        assert_has(run.stderr, "cannot write to standard output");
    }
    for server in ["mcp", "acp"] {
        let program = project.after_shell("exec >/dev/full").anthropic(&model);
        let mut running = program.open_stdin().spawn(&[server]);
        running.send(&greeting.to_string());
        running.wait_for("error: ");
        running.wait().exits(1);
    }
}

#[test]
fn an_input_that_stays_open_and_silent_is_given_up() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("ok")));
    let running = project.deputize(&model).open_stdin().spawn(&["-p", "go"]);
    running.wait_for("goes on without it");
    wait_until("it answers", || running.stdout() == "ok\n");
    running.wait().success();
}

#[test]
fn input_that_comes_after_the_run_began_fails_it() {
    let gate = Gate::default();
    let (project, model) = (Project::new(), Server::script([Reply::text("ok").after(&gate)]));
    let mut running = project.deputize(&model).open_stdin().spawn(&["-p", "go"]);
    model.wait_for(|requests| requests.len() == 1);
    running.send("late");
    gate.open();
    assert_has(running.wait().exits(1).stderr, "after the run had begun without it");
}

#[test]
fn a_slow_command_in_a_pipeline_is_waited_for() {
    let (project, model) = (Project::new(), Server::new(|it| Reply::text(&it.first_user_text)));
    let script = "(sleep 5; echo slow) | tail -1 | deputize -p explain";
    let run = project.script("sh").anthropic(&model).run(&["-c", script]);
    assert_eq!(run.success().stdout, "explain\n\nslow\n");
}

#[test]
fn piped_utf_16_reads_like_utf_8() {
    let model = Server::new(|request| Reply::text(&request.first_user_text));
    let bytes: Vec<u8> = "\u{feff}héllo".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Project::new().deputize(&model).stdin(bytes).run(&["-p"]).stdout, "héllo\n");
}

#[test]
fn a_wait_is_told_once_for_all_its_agents_and_so_is_its_end() {
    let project = Project::new();
    let mut outage = 12;
    let model = Server::new(move |request| match request.turn {
        _ if request.asks("PART") && outage > 0 => {
            outage -= 1;
            Reply::overloaded()
        }
        0 if !request.asks("PART") => {
            Reply::calls("Agent", (0..10).map(|_| json!({"description": "part", "prompt": "PART"})))
        }
        _ => Reply::text("Done"),
    });
    let run = project.run(&model, &["-p", "Go", "--output-format", "stream-json"]).success();

    for told in ["waiting for anthropic to answer again: ", "anthropic answers again"] {
        assert_eq!(run.stderr.matches(told).count(), 1, "{told}");
    }
    let mut lines = run.events();
    lines.retain(|line| line["provider"] == "anthropic");
    assert_eq!(Vec::from_iter(lines.iter().map(|it| &it["subtype"])), ["waiting", "waiting_over"]);
    assert_has(lines[0]["reason"].to_string(), "Overloaded");
    assert_eq!(run.json()["resume_at"], Value::Null);
}

#[test]
fn a_pause_exits_1_and_says_how_to_go_on_with_the_same_flags() {
    let project = Project::new();
    let model = Server::script([
        Reply::delegate("Explore", "LOOK"),
        Reply::rate_limited(24 * 3600),
        Reply::error(400, "no such luck"),
        Reply::call("Write", json!({"file_path": "made", "content": ""})),
        Reply::text("Done"),
    ]);
    let flags = ["--fail-on-subagent", "--permission-mode", "acceptEdits"];
    let paused = project.deputize(&model).args(&flags).ask("Go").exits(1);

    let result = paused.json();
    let resume_at: jiff::Timestamp = result["resume_at"].as_str().unwrap().parse().unwrap();
    let hours = (resume_at.as_second() - jiff::Timestamp::now().as_second() + 1800) / 3600;
    assert_eq!(hours, 24);
    assert_has(result["paused"].to_string(), "Rate limit reached");
    assert_has(&paused.stderr, "To resume from ");
    assert_has(paused.stderr, &format!("--resume {}", result["session_id"].as_str().unwrap()));

    project.run(&model, &["-p", "--continue"]).exits(3);
    assert!(project.exists("made"));
}

#[test]
fn the_model_is_told_the_local_date() {
    for (zone, hours) in [("EAST-13", 13), ("WEST+12", -12)] {
        let zone_of_test = jiff::tz::TimeZone::fixed(jiff::tz::offset(hours));
        let today = || jiff::Timestamp::now().to_zoned_datetime(zone_of_test.clone()).date();
        let (model, before) = (Server::script([Reply::text("Hi")]), today());
        Project::new().deputize(&model).env("TZ", zone).ask("go").success();
        let is_told = |date| model.last().system.contains(&format!("\nDate: {date}\n"));
        assert!(is_told(before) || is_told(today()), "{zone}");
    }
}
