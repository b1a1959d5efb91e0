//! Hooks that are servers, prompts and agents, hooks in the background, and `CLAUDE_ENV_FILE`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::hooks::with_hooks;
use crate::permissions::{BYPASS, attempt, delegating, read, write};
use crate::support::*;

/// A server on loopback that gives every request this answer, and what it was sent.
fn listener(status: &'static str, body: Value) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let (sender, received) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut sent = head.join("\n") + "\n";
            reader.take(length.unwrap().parse().unwrap()).read_to_string(&mut sent).unwrap();
            let _ = sender.send(sent);
            let _ = write!(stream, "HTTP/1.0 {status}\r\n\r\n{body}");
        }
    });
    (url, received)
}

#[test]
fn a_server_decides_and_gets_only_the_variables_that_are_allowed() {
    let (refusing, received) = listener("200 OK", json!({"decision": "block", "reason": "frozen"}));
    let (failing, _) = listener("500 Oops", json!({"decision": "block"}));
    let headers = json!({"x-given": "$TEAM/${OTHER}/$ANTHROPIC_API_KEY."});
    let guard = json!({"type": "http", "url": refusing, "headers": headers, "allowedEnvVars": ["TEAM", "ANTHROPIC_API_KEY"]});
    let project = with_hooks(&[
        ("PreToolUse", "Write", guard),
        ("PreToolUse", "Bash", json!({"type": "http", "url": failing})),
    ]);
    let program = || project.offline().env("TEAM", "blue").env("OTHER", "private");
    let tried = attempt(program(), BYPASS, &[write("a"), Reply::bash("true")]);
    assert_eq!(tried.refused(), [true, false]);
    assert_has(&tried.results[0].text, "frozen");
    assert_has(&tried.run.stderr, "the server said 500");
    let sent = received.try_recv().unwrap();
    assert_has(&sent, "x-given: blue//.");
    assert_has(&sent, r#""tool_name":"Write""#);

    let trusted = || program().args(&["--trust"]);
    project.write(".claude/settings.json", json!({"httpHookAllowedEnvVars": []}).to_string());
    attempt(trusted(), BYPASS, &[write("a")]);
    assert_has(received.try_recv().unwrap(), "x-given: //.");
    project.write(".claude/settings.json", json!({"allowedHttpHookUrls": []}).to_string());
    assert_has(attempt(trusted(), BYPASS, &[write("a")]).run.stderr, "allowedHttpHookUrls");
    assert!(received.try_recv().is_err());
}

fn is_hooks(request: &Request) -> bool {
    request.system.starts_with("You decide a hook")
}

#[test]
fn a_model_can_refuse_a_call_but_approve_none_and_the_agent_pays() {
    let project = with_hooks(&[(
        "PreToolUse",
        "Write",
        json!({"type": "prompt", "prompt": "Judge $ARGUMENTS now"}),
    )]);
    let model = Server::new(|request| {
        let reply = match request.turn {
            _ if request.asks("/bad") => {
                Reply::text("So:\n```json\n{\"ok\": false, \"reason\": \"not there\"}\n```")
            }
            _ if request.asks("/odd") => Reply::text("Perhaps."),
            _ if is_hooks(request) => Reply::text(r#"{"ok": true}"#),
            turn @ 0..3 => write(["bad", "good", "odd"][turn]),
            _ => Reply::text("done"),
        };
        reply.usage(100, 1)
    });
    let run = project.deputize(&model).ask("go").success();
    let last = model.last();
    assert_has(&last.all_results()[0].text, "a hook blocked it: not there");
    assert_has(&last.all_results()[1].text, "needs approval");
    assert_has(&run.stderr, "the model said `Perhaps.`");
    let judged = &model.asked("Judge {")[0];
    assert!(judged.tools.is_empty() && judged.model.contains("haiku"));
    assert_eq!(run.receipt("main")["usage"]["output_tokens"], 7);
}

#[test]
fn a_model_can_drop_a_prompt_and_send_an_agent_back_to_work() {
    let project = with_hooks(&[
        ("UserPromptSubmit", "", json!({"type": "prompt", "prompt": "POLITE?"})),
        ("Stop", "", json!({"type": "prompt", "prompt": "DONE?"})),
    ]);
    let model = Server::new(|request| {
        let is_ok =
            !request.asks("rudely") && (request.asks("POLITE?") || request.asks("answer 1"));
        let verdict = json!({"ok": is_ok, "reason": "not yet"}).to_string();
        Reply::text(if is_hooks(request) { verdict } else { format!("answer {}", request.turn) })
            .usage(100, 1)
    });
    assert_has(
        project.run(&model, &["-p", "rudely"]).exits(1).stderr,
        "refused the prompt: not yet",
    );
    assert_eq!(model.requests().len(), 1);
    let run = project.deputize(&model).ask("THE-TASK").success();
    assert_eq!(run.json()["result"], "answer 1");
    assert_has(model.last().all_text(), "THE-TASK");
    assert_eq!(run.receipt("main")["usage"]["output_tokens"], 5);
}

#[test]
fn an_agent_hook_looks_for_itself_and_sets_off_no_other() {
    let project = with_hooks(&[
        ("SubagentStop", "", json!({"type": "agent", "prompt": "Is there a result?"})),
        ("PreToolUse", "Read", json!({"type": "prompt", "prompt": "NEVER-ASKED"})),
    ]);
    let model =
        Server::new(|request| match (is_hooks(request), request.asks("the brief"), request.turn) {
            (true, _, 0) => read("result"),
            (true, ..) => Reply::text(
                json!({"ok": !request.result().is_error, "reason": "write it"}).to_string(),
            ),
            (_, true, 1) => write("result"),
            (_, false, 0) => Reply::delegate("general-purpose", "the brief"),
            _ => Reply::text("done"),
        });
    let run =
        project.deputize(&model).args(BYPASS).args(&["--max-parallel", "1"]).ask("go").success();
    assert!(project.exists("result"));
    assert_eq!(run.receipts("hook").len(), 2);
    assert!(model.asked("NEVER-ASKED").is_empty());
    assert!(!model.asked("Is there a result?")[0].has_tool("Write"));
}

#[test]
fn a_background_hook_lets_the_agent_work_on_and_is_heard_before_it_ends() {
    let command = "until [ -e later ]; do sleep 0.01; done; echo A-FINDING >&2; exit 2";
    let handler = json!({"command": command, "asyncRewake": true, "rewakeMessage": "See to this:", "rewakeSummary": "found one"});
    let project = with_hooks(&[("PostToolUse", "Bash", handler)]);
    let tried = attempt(project.offline(), BYPASS, &[Reply::bash("true"), write("later")]);
    assert_has(tried.request.all_text(), "See to this:\nA-FINDING");
    assert_has(&tried.run.stderr, "found one");
}

#[test]
fn what_a_start_hook_exports_reaches_later_commands_of_subagents_too() {
    let export = |text: &str| json!({"command": format!("echo '{text}' > \"$CLAUDE_ENV_FILE\"")});
    let project = with_hooks(&[
        ("SessionStart", "startup", export(r#"export A=1 PATH="$PATH:$HOME/tools""#)),
        ("SessionStart", "startup", export("unset B; export DEPLOY_TOKEN=tok-8f3a91c07be24d55")),
    ]);
    project.write("~/tools/greet", "#!/bin/sh\necho hello").sh("chmod +x ~/tools/greet");
    let command = [Reply::bash(r#"echo "$(greet) A=$A B=$B T=$DEPLOY_TOKEN.""#)];
    for (agent, token) in [("general-purpose", "[masked key]"), ("Code-reviewer", "")] {
        let model = delegating(agent, &command);
        project.deputize(&model).env("B", "2").args(BYPASS).ask("go").success();
        assert_has(&model.asked("the brief")[1].result().text, &format!("hello A=1 B= T={token}."));
    }
    let model = Server::script([Reply::bash("echo A=$A"), Reply::text("done")]);
    project.deputize(&model).args(BYPASS).args(&["--continue"]).ask("more").success();
    assert_eq!(model.last().result().text, "A=1");
}

#[test]
fn a_typed_command_and_a_failed_run_have_their_events() {
    let project = with_hooks(&[
        (
            "UserPromptExpansion",
            "ship",
            json!({"command": "grep -o '\"command_args\":\"[a-z]*\"'"}),
        ),
        ("UserPromptExpansion", "drop", json!({"command": "echo never >&2; exit 2"})),
        ("StopFailure", "", json!({"command": "cat > failed", "colour": "red"})),
    ]);
    project
        .write("~/.claude/commands/ship.md", "Ship.")
        .write("~/.claude/commands/drop.md", "Drop.");
    let model = Server::script([Reply::text("done"), Reply::error(400, "a bad request")]);
    let run = project.deputize(&model).ask("/ship now").success();
    assert_has(model.last().all_text(), r#""command_args":"now""#);
    assert_has(run.stderr, "`colour` in a `StopFailure` hook has no effect");
    assert_has(project.run(&model, &["-p", "/drop"]).exits(1).stderr, "refused the prompt: never");
    assert!(!project.exists("failed"));
    project.run(&model, &["-p", "go"]).exits(1);
    assert_has(project.read("failed"), "a bad request");
}
