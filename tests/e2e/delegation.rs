//! Handing tasks to subagents: isolation, mentions, the choice of model, and receipts.

use crate::support::*;

/// A main agent that makes `call` and then repeats its results, and a child, briefed with
/// `BRIEF`, that follows `child`.
pub fn delegating(
    call: Reply,
    mut child: impl FnMut(&Request) -> Reply + Send + 'static,
) -> Server {
    Server::new(move |request| match (request.asks("BRIEF"), request.turn) {
        (true, _) => child(request),
        (false, 0) => call.clone(),
        (false, _) => Reply::text(
            request.results.iter().map(|result| &*result.text).collect::<Vec<_>>().join("\n")
                + &request.last_user_text,
        ),
    })
}

pub fn task(name: &str, prompt: &str) -> Value {
    json!({"subagent_type": name, "description": "a task", "prompt": prompt})
}

pub fn is_main(request: &Request) -> bool {
    request.system.starts_with("You are deputize")
}

#[test]
fn parent_and_child_see_nothing_of_each_others_steps() {
    let project = Project::new();
    project.write("a.txt", "CHILD-ONLY").write("CLAUDE.md", "HOUSE-RULE");
    let calls = Reply::calls("Agent", [task("Explore", "BRIEF e"), task("Verifier", "BRIEF v")]);
    let model = delegating(calls, |request| match request.turn {
        0 => Reply::call("Read", json!({"file_path": "a.txt"})),
        _ => Reply::text("REPORT"),
    });
    project.deputize(&model).ask("PARENT-ONLY").success();

    for request in model.asked("BRIEF") {
        assert_lacks(request.all_text(), "PARENT-ONLY");
        assert_has(&request.system, &format!("Working folder: {}", project.root.display()));
        assert_eq!(
            request.system.contains("HOUSE-RULE"),
            request.asks("BRIEF v"),
            "only Explore skips instructions"
        );
    }
    assert_lacks(model.last().all_text(), "CHILD-ONLY");
    assert_has(&model.last().system, "HOUSE-RULE");
    assert_eq!(model.last().results[0].text, "REPORT\n\nagent_id: agent-1\nstatus: completed");
}

#[test]
fn the_six_built_ins_have_their_tools_and_run_side_by_side() {
    let names = ["explorer", "Plan", "general-purpose", "Bash", "Verifier", "Code-reviewer"];
    let calls = Reply::calls("Agent", names.map(|name| task(name, &format!("BRIEF {name}."))));
    let model = delegating(calls, |_| Reply::text("ok").when(|requests| requests.len() >= 7));
    let run = Project::new().deputize(&model).ask("go").success();

    let tools = |name: &str| model.asked(&format!("BRIEF {name}."))[0].tools.join(" ");
    assert_eq!(tools("explorer"), "Read Glob Grep WebFetch WebSearch");
    assert_eq!(tools("Plan"), "Read Glob Grep Bash WebFetch WebSearch TodoWrite TaskStop");
    assert_eq!(tools("general-purpose"), model.last().tools.join(" "));
    assert_eq!(tools("Bash"), "Bash");
    assert_eq!([tools("Verifier"), tools("Code-reviewer")], ["Read Glob Grep Bash"; 2]);
    assert_eq!(run.receipt("Explore")["model"], "anthropic/claude-haiku-5-5");
    assert_eq!(run.receipt("Plan")["model_source"], "parent");
}

#[test]
fn an_unknown_type_lists_the_nearest_and_none_means_general_purpose() {
    let calls = Reply::calls(
        "Agent",
        [task("Verifer", "x"), json!({"description": "d", "prompt": "BRIEF"})],
    );
    let model = delegating(calls, |_| Reply::text("ok"));
    let run = Project::new().deputize(&model).ask("go").success();
    assert!(model.last().results[0].is_error);
    assert_has(&model.last().results[0].text, "Verifier");
    assert_eq!(run.receipt("general-purpose")["reason"], "d");
}

#[test]
fn the_nearest_names_leave_out_a_strict_agent() {
    let project = Project::new();
    project.agent("guard", "---\ndescription: Guards\ninvocation: strict\n---\nGuard.");
    let model = delegating(Reply::delegate("guart", "x"), |_| Reply::text("ok"));
    project.deputize(&model).ask("go").success();
    assert_has(&model.last().result().text, "the nearest are");
    assert_lacks(&model.last().result().text, "guard");
}

#[test]
fn an_agent_that_cannot_start_fails_in_the_open() {
    for (setting, cause) in [("model: nowhere/m", "no provider"), ("maxTurns: x", "did not load")] {
        let project = Project::new();
        project.agent("own", &format!("---\ndescription: Own\n{setting}\n---\nWork."));
        let model = delegating(Reply::delegate("own", "BRIEF"), |_| Reply::text("ok"));

        project.deputize(&model).ask("Please ask @own").exits(2);
        assert!(model.requests().is_empty());

        let run = project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").exits(3);
        assert_eq!(run.receipt("own")["status"], "failed");
        assert_has(&run.stderr, "the subagent own (agent-1) did not complete");
        assert_has(&model.last().result().text, cause);

        let stubborn = Server::new(|_| Reply::delegate("own", "BRIEF"));
        let run = project.deputize(&stubborn).args(&["--max-agents", "2"]).ask("go").exits(3);
        assert_eq!(run.receipts("own").len(), 2);
    }
}

#[test]
fn a_parent_learns_what_its_childs_own_subagents_did() {
    let project = Project::new();
    project.user_agent("lead", "---\ndescription: Leads\nmaxTokens: 1000\n---\nLead.");
    let model =
        Server::new(|request| match (request.asks("DEEP"), request.asks("LEAD"), request.turn) {
            (true, _, 0) => {
                Reply::call("Write", json!({"file_path": "deep", "content": "x"})).usage(1, 1)
            }
            (true, ..) => Reply::text("FINDINGS").usage(5000, 1),
            (_, true, _) => Reply::delegate("general-purpose", "DEEP").usage(1, 1),
            (.., 0) => Reply::delegate("lead", "LEAD"),
            _ => Reply::text("Done"),
        });

    project.deputize(&model).args(&["--permission-mode", "acceptEdits"]).ask("go").success();

    for fact in ["status: budget", "(completed):\nFINDINGS", "files_changed_below: deep"] {
        assert_has(&model.last().result().text, fact);
    }
}

#[test]
fn a_file_is_attached_when_its_mention_names_a_line() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Done")]));
    project.write("a.txt", "FIRST").write("b.txt", "SECOND");
    project.deputize(&model).ask("Compare @a.txt:1 with @b.txt#L1-2.").success();
    assert!(model.last().asks("FIRST") && model.last().asks("SECOND"));
}

#[test]
fn a_receipt_holds_what_happened_and_not_what_the_model_says() {
    let project = Project::new();
    let call = json!({"description": "fix it", "prompt": "BRIEF", "reason": "it edits"});
    let model = delegating(Reply::call("Agent", call), |request| match request.turn {
        0 => Reply::call("Write", json!({"file_path": "new.txt", "content": "x"}))
            .and_call("Bash", json!({"command": "exit 4"}))
            .and_call("Bash", json!({"command": "rm -r sub"})),
        _ => Reply::text("All tests pass and nothing changed."),
    });
    project.write("sub/keep", "");
    let run = project
        .deputize(&model)
        .cwd("sub")
        .args(&["--allowedTools", "Write,Bash(exit *)"])
        .ask("go")
        .success();

    let receipt = run.receipt("general-purpose");
    for (key, value) in [
        ("parent", json!("main")),
        ("trigger", json!("auto")),
        ("reason", json!("it edits")),
        ("turns", json!(2)),
        ("tool_calls", json!(3)),
        ("files_changed", json!(["sub/new.txt"])),
        ("files_changed_complete", json!(false)),
        ("commands", json!([{"command": "exit 4", "exit_code": 4}])),
        ("check", Value::Null),
        ("worktree", Value::Null),
    ] {
        assert_eq!(receipt[key], value, "{key}");
    }
    assert_eq!(run.json()["permission_denials"][0]["tool_input"]["command"], "rm -r sub");
    assert_eq!(run.json()["agents"][0]["parent"], Value::Null);
    for line in [
        "files_changed: sub/new.txt (may be incomplete",
        "failed_commands: `exit 4` (exit 4)",
        "refused_calls: Bash",
    ] {
        assert_has(&model.last().result().text, line);
    }
    assert_has(&run.stderr, "[general-purpose agent-1] started (auto: it edits)");
    assert_has(&run.stderr, "[general-purpose agent-1] completed");
}

#[test]
fn an_empty_report_is_asked_for_once_more_and_then_fails() {
    let model = delegating(Reply::delegate("Explore", "BRIEF"), |_| Reply::text(""));
    let run = Project::new().deputize(&model).ask("go").success();
    assert_eq!(model.asked("BRIEF").len(), 2);
    assert!(model.last().result().is_error);
    assert_eq!(run.receipt("Explore")["status"], "failed");
}

#[test]
fn an_answer_cut_by_the_output_limit_arrives_whole() {
    for background in [false, true] {
        let call = json!({"description": "d", "prompt": "BRIEF", "run_in_background": background});
        let model = delegating(Reply::call("Agent", call), |request| match request.turn {
            0 => Reply::text("first ha").and_raw_call("Bash", "{\"comm").stop(Stop::MaxTokens),
            _ => Reply::text("lf, second half"),
        });
        let run = Project::new().deputize(&model).ask("go").success();
        assert_has(run.json()["result"].as_str().unwrap(), "first half, second half");
    }
}

#[test]
fn a_long_report_is_cut_and_its_file_can_be_read() {
    let model = Server::new(|request| match (request.asks("BRIEF"), request.turn) {
        (true, _) => Reply::text("line\n".repeat(10_000) + "THE-END"),
        (false, 0) => Reply::delegate("Explore", "BRIEF"),
        (false, 1) => {
            assert!(request.result().text.len() < 34_000);
            let path = request.result().text.rsplit("full_report: ").next().unwrap();
            Reply::call("Read", json!({"file_path": path, "offset": 10_001}))
        }
        _ => Reply::text(&request.result().text),
    });
    assert_has(Project::new().run(&model, &["-p", "go"]).success().stdout, "THE-END");
}

#[test]
fn one_leading_mention_is_answered_with_no_main_model_and_enters_the_history() {
    let project = Project::new();
    project.write("notes.txt", "ATTACHED");
    let model = Server::script([Reply::text("in lib.rs"), Reply::text("yes")]);
    let run = project
        .deputize(&model)
        .stdin("PIPED @Verifier")
        .ask("@agent-EXPLORE where is X? See @notes.txt.")
        .success();

    assert_eq!(run.json()["result"], "in lib.rs");
    assert_eq!(
        (&run.receipt("Explore")["trigger"], &run.receipt("main")["turns"]),
        (&json!("manual"), &json!(0))
    );
    for part in ["where is X?", "ATTACHED", "PIPED"] {
        assert_has(&model.last().first_user_text, part);
    }
    project.run(&model, &["-p", "sure?", "--continue"]).success();
    for part in ["where is X?", "in lib.rs", "sure?"] {
        assert_has(model.last().all_text(), part);
    }
}

#[test]
fn the_mentioned_agents_status_is_the_runs() {
    let model = Server::script([Reply::error(400, "no")]);
    Project::new().deputize(&model).ask("@Explore x").exits(1);
}

#[test]
fn several_leading_mentions_start_at_once_and_the_main_agent_merges() {
    let model = Server::new(|request| match is_main(request) {
        true => Reply::text("merged"),
        false => Reply::text(format!("REPORT-{}", request.first_user_text))
            .when(|requests| requests.len() >= 2),
    });
    let run = Project::new().run(&model, &["-p", "@Explore one\r\n\r\n@verifier two"]).success();
    assert_eq!((run.stdout.trim(), model.requests().len()), ("merged", 3));
    for part in ["REPORT-one", "REPORT-two"] {
        assert_has(model.last().all_text(), part);
    }
}

#[test]
fn a_mention_that_the_main_agent_ignores_is_started_by_the_runtime() {
    for prompt in ["please have @Verifier check it", "@general-purpose check it"] {
        let model = Server::new(|request| {
            Reply::text(if is_main(request) {
                format!("turn {}", request.turn)
            } else {
                "CHECKED".into()
            })
        });
        let run = Project::new().deputize(&model).ask(prompt).success();
        assert!(is_main(&model.requests()[0]));
        assert_eq!(
            (&run.json()["agents"][1]["trigger"], &run.json()["result"]),
            (&json!("manual"), &json!("turn 1"))
        );
        assert_has(&model.last().last_user_text, "CHECKED");
    }
}

#[test]
fn an_at_sign_elsewhere_is_text_and_a_near_miss_is_a_usage_error() {
    let (project, model) = (Project::new(), Server::new(|_| Reply::text("ok")));
    for prompt in [
        "what is `@Explore`?",
        "mail me@Explore.org",
        "```\n@Explore x\n```",
        "@param and @types/node",
        "@Plam x",
        "@",
        "@é\u{301}",
    ] {
        assert_eq!(
            project.deputize(&model).ask(prompt).success().json()["agents"]
                .as_array()
                .unwrap()
                .len(),
            1,
            "{prompt}"
        );
    }
    let before = model.requests().len();
    assert_has(
        project.deputize(&model).ask("@Exploer x").exits(2).stderr,
        "did you mean @Explore?",
    );
    assert_eq!(model.requests().len(), before);
}

#[test]
fn models_are_chosen_by_variable_then_flag_then_definition_then_parent() {
    let project = Project::new();
    project.agent("dear", "---\nname: dear\ndescription: d\nmodel: opus\n---\nx");
    let model =
        delegating(Reply::calls("Agent", [task("dear", "BRIEF"), task("Plan", "BRIEF")]), |_| {
            Reply::text("ok")
        });
    let chosen = |command: Deputize| {
        let run = command.ask("go").success();
        let describe = |name| {
            format!("{} {}", run.receipt(name)["model"], run.receipt(name)["model_source"])
                .replace(['"'], "")
        };
        (
            ["main", "dear", "Plan"].map(describe).join(", ").replace("anthropic/claude-", ""),
            run.stderr,
        )
    };
    let command = || project.deputize(&model);

    let (models, stderr) = chosen(command());
    assert_eq!(models, "sonnet-5-5 default, opus-5-5 definition, sonnet-5-5 parent");
    assert_eq!(stderr.matches("costs more").count(), 1);
    assert_eq!(
        chosen(command().args(&["--main-model", "haiku"])).0,
        "haiku-5-5 flag, opus-5-5 definition, haiku-5-5 parent"
    );
    assert_eq!(chosen(command().args(&["--model", "claude-x"])).0, "x flag, x flag, x flag");
    let (models, stderr) =
        chosen(command().args(&["--model", "claude-x"]).env("CLAUDE_MODEL", "claude-y"));
    assert_eq!(models, "y env, y env, y env");
    assert_has(stderr, "CLAUDE_MODEL=claude-y overrides --model claude-x");

    let before = model.requests().len();
    for private in ["local", "ollama/qwen3"] {
        command().args(&["--model", private]).env("DEPUTIZE_MODEL", "sonnet").ask("go").exits(2);
    }
    assert_eq!(model.requests().len(), before);
}

#[test]
fn a_call_may_choose_a_model_below_the_flag_and_within_its_provider() {
    let project = Project::new();
    let lab = Server::script([]);
    project.agent("dear", "---\nname: dear\ndescription: d\nmodel: opus\n---\nx");
    let chosen = |asked: &str, flags: &[&str]| {
        let mut call = task("dear", "BRIEF");
        call["model"] = json!(asked);
        let model = delegating(Reply::call("Agent", call), |_| Reply::text("ok"));
        let ollama = model.provider("ollama", Protocol::Chat);
        project.config(&(lab.provider("lab", Protocol::Responses) + &ollama));
        let receipt = project.deputize(&model).args(flags).ask("go").success().receipt("dear");
        let id = model.asked("BRIEF")[0].model.clone();
        format!("{id} {} {}", receipt["model_source"], receipt["warnings"]).replace('"', "")
    };
    assert_eq!(chosen("haiku", &[]), "claude-haiku-5-5 call []");
    assert_eq!(chosen("inherit", &[]), "claude-sonnet-5-5 call []");
    assert_eq!(chosen("", &[]), "claude-opus-5-5 definition []");
    assert_has(chosen("haiku", &["--model", "sonnet"]), "claude-sonnet-5-5 flag [it runs on");
    assert_has(chosen("lab/small", &[]), "claude-opus-5-5 definition [it runs on");
    assert!(lab.requests().is_empty());
    for hosted in ["anthropic/claude-haiku-5-5", "ollama/big-cloud"] {
        let private = chosen(hosted, &["--main-model", "ollama/qwen3"]);
        assert!(private.starts_with("qwen3 parent") && private.contains("private"), "{private}");
    }
}

#[test]
fn a_child_goes_to_its_own_provider_with_its_own_key_or_falls_back_with_a_warning() {
    let (project, lab) = (Project::new(), Server::new(|_| Reply::text("from the lab")));
    project.config(&(lab.provider("lab", Protocol::Responses) + "api_key_env = \"LAB_KEY\""));
    project.agent("far", "---\nname: far\ndescription: d\nmodel: lab/small\n---\nx");
    project.agent("lost", "---\nname: lost\ndescription: d\nmodel: gpt-5\n---\nx");
    let model = delegating(
        Reply::calls("Agent", [task("far", "BRIEF far"), task("lost", "BRIEF lost")]),
        |_| Reply::text("ok"),
    );
    let run = project.deputize(&model).env("LAB_KEY", "the-labs-own-key").ask("go").success();

    assert!(model.asked("BRIEF far").is_empty());
    assert_eq!(
        (&*lab.last().model, lab.last().header("authorization")),
        ("small", Some("Bearer the-labs-own-key"))
    );
    assert_eq!(lab.last().header("x-api-key"), None);
    assert_eq!(run.receipt("lost")["model_source"], "fallback");
    assert_has(run.receipt("lost")["warnings"][0].as_str().unwrap(), "OPENAI_API_KEY");
}

#[test]
fn the_first_requests_stay_small() {
    let project = Project::new();
    let model = Server::script([
        Reply::delegate("Explore", "Look"),
        Reply::text("Seen"),
        Reply::text("Done"),
    ]);
    project.deputize(&model).ask("Go").success();
    let folder = project.path("").as_os_str().len();
    let size = |n: usize| model.requests()[n].body.to_string().len() - folder;
    assert!(size(0) <= 7600 && size(1) <= 2600, "{} and {} bytes", size(0), size(1));
}

#[test]
fn siblings_of_one_type_share_their_prefix() {
    let model = delegating(
        Reply::calls("Agent", [task("Plan", "BRIEF 1"), task("Plan", "BRIEF 2")]),
        |_| Reply::text("ok"),
    );
    Project::new().deputize(&model).ask("go").success();
    let [one, two] = ["BRIEF 1", "BRIEF 2"]
        .map(|brief| String::from_utf8_lossy(&model.asked(brief)[0].raw).replace(brief, ""));
    assert_eq!(one, two);
}

#[test]
fn two_agents_that_edit_one_file_never_lose_an_edit() {
    let project = Project::new();
    project.write("f.txt", "a\nb\n");
    let calls = Reply::calls(
        "Agent",
        ["a", "b"].map(|line| task("general-purpose", &format!("BRIEF {line}"))),
    );
    let model = delegating(calls, |request| {
        let line = request.first_user_text.trim_start_matches("BRIEF ");
        match request.turn {
            0 => Reply::call("Read", json!({"file_path": "f.txt"})),
            1 => Reply::call("Write", json!({"file_path": "f.txt", "content": line}))
                .when(|requests| requests.len() >= 5),
            _ => Reply::text(&request.result().text),
        }
    });
    let run =
        project.deputize(&model).args(&["--permission-mode", "acceptEdits"]).ask("go").success();
    let answer = run.json()["result"].as_str().unwrap().to_owned();
    assert_eq!(
        (answer.matches("Updated").count(), answer.matches("has changed since").count()),
        (1, 1),
        "{answer}"
    );
}

#[test]
fn a_cut_answer_whose_continuation_is_empty_is_not_completed() {
    let model = Server::script([
        Reply::text("PART").stop(Stop::MaxTokens),
        Reply::text(""),
        Reply::text(""),
    ]);
    let main = Project::new().deputize(&model).ask("go").exits(1).receipt("main");
    assert_eq!(main["report"], "PART");
}
