//! Commands that run while their agent works on.

use super::*;
use crate::tools::is_alive;

const SERVER: &str = "import http.server, os
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
print(f'starting\\rprocess {os.getpid()} has port {server.server_port}', end='', flush=True)
server.serve_forever()
";

fn in_background(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command, "run_in_background": true}))
}

/// Starts a server, reads its log, and fetches a page from it. Gives its process id.
fn serve_and_fetch(program: Deputize, command: &'static str) -> String {
    let model = Server::new(move |request| {
        let results = request.all_results();
        let log = || path_after("log: ", &results[0].text);
        match request.turn {
            0 => in_background(command),
            1 => {
                let has_port = || std::fs::read_to_string(log()).unwrap().contains("port");
                wait_until("the server listens", has_port);
                read(log())
            }
            2 => {
                let port = path_after("port ", &results[1].text);
                Reply::bash(&format!("curl -sS http://127.0.0.1:{port}/page"))
            }
            3 => Reply::bash(&format!("grep -c 'GET /page' {}", log())),
            _ => Reply::text("done"),
        }
    });
    let run = program.anthropic(&model).ask("go").success();
    let last = model.last();
    let results = last.all_results();
    assert_eq!([&results[2].text, &results[3].text], ["PAGE", "1"]);
    assert_eq!(model.requests().len(), 5, "stopping it costs no turn");
    let receipt = &run.json()["agents"][0];
    assert_has(receipt["warnings"].to_string(), "was stopped");
    assert_eq!(receipt["commands"].as_array().unwrap().len(), 2, "a server's end is no failure");
    results[1].text.strip_prefix("1\tprocess ").unwrap().split(' ').next().unwrap().to_owned()
}

fn with_server() -> Project {
    let project = Project::new();
    project.write("serve.py", SERVER).write("page", "PAGE").commit("Files");
    project
}

#[test]
fn a_server_has_a_log_answers_later_commands_and_ends_with_its_agent() {
    for command in ["python3 serve.py", "python3 serve.py &"] {
        let process = serve_and_fetch(with_server().offline().args(BYPASS), command);
        wait_until("the server is gone", || !is_alive(&process));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_confined_agent_reaches_its_own_server() {
    for level in ["", "landlock"] {
        for agent in ["Verifier", "forked"] {
            let project = with_server();
            project.user_agent("forked", "---\ndescription: d\nisolation: worktree\n---\nWork.");
            let program = project.offline().env("DEPUTIZE_SANDBOX", level);
            serve_and_fetch(program.args(&["--agent", agent]), "python3 serve.py");
        }
    }
}

#[test]
fn an_agent_waits_for_a_command_when_it_asks_to() {
    let project = Project::new();
    let model = Server::new(|request| {
        let wait = || format!("wait {}", path_after("task_id: ", &request.all_results()[0].text));
        match request.turn {
            0 => in_background("sh job"),
            1 => Reply::call("Bash", json!({"command": wait(), "timeout": 1})),
            2 => Reply::bash("touch go").and_call("Bash", json!({"command": wait()})),
            3 => Reply::bash("wait job-000000"),
            _ => Reply::text("done"),
        }
    });
    project.write("job", "until [ -e go ]; do sleep 0.05; done; echo BUILT");
    let flags = ["--allowedTools", "Bash(sh job),Bash(touch go)"];
    project.deputize(&model).args(&flags).ask("go").success();
    let seen = model.last().all_text();
    for part in ["is still running", "exit code 0:\nBUILT", "no background command job-000000"] {
        assert_has(&seen, part);
    }
}

#[test]
fn tests_that_were_not_waited_for_count_as_failed() {
    let project = Project::new();
    project.write("pytest", "#!/bin/sh\nsleep 600\n").sh("chmod +x pytest");
    let calls = [in_background("./pytest 2>&1 | tail -5"), in_background("./pytest --watch")];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_eq!(
        tried.run.json()["agents"][0]["commands"],
        json!([{"command": "./pytest 2>&1 | tail -5", "exit_code": 137}])
    );

    let model = Server::new(|_| Reply::text("done"));
    project.deputize(&model).args(&["--continue"]).ask("And?").success();
    assert_has(model.last().all_text(), "was interrupted, and was not started again");
}
