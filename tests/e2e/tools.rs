//! The built-in tools, each called by a scripted model.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Makes each call in a turn of its own, with nothing asking, and returns their results.
fn results(project: &Project, calls: &[(&str, Value)]) -> Vec<ToolResult> {
    let turns = calls.iter().map(|(name, input)| Reply::call(name, input.clone()));
    let model = Server::script(turns.chain([Reply::text("done")]));
    project.run(&model, &["-p", "go", "--permission-mode", "bypassPermissions"]).success();
    model.last().all_results().into_iter().cloned().collect()
}

fn texts(project: &Project, calls: &[(&str, Value)]) -> Vec<String> {
    results(project, calls).into_iter().map(|result| result.text.trim_end().to_owned()).collect()
}

fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

#[test]
fn read_shows_ranges_and_says_what_it_cannot_show() {
    let project = Project::new();
    project
        .write("lines.txt", "\u{feff}one\r\ntwo\r\nthree\r\nfour")
        .write("long.txt", "x".repeat(100_000) + "\nend\n");
    project.write("empty.txt", "").write("blob.bin", [1, 0, 2]).sh("mkfifo pipe");
    let range = ("Read", json!({"file_path": "lines.txt", "offset": 2, "limit": 2}));
    let past = ("Read", json!({"file_path": "lines.txt", "offset": 9}));
    let calls =
        ["lines.txt", "long.txt", "empty.txt", "blob.bin", "pipe", ".", "nope.txt"].map(read);
    let got = texts(&project, &[&calls[..], &[range, past]].concat());

    assert_eq!(got[0], "1\tone\n2\ttwo\n3\tthree\n4\tfour");
    assert_eq!(got[1], format!("1\t{} [line cut]\n2\tend", "x".repeat(2000)));
    for (text, part) in
        got[2..].iter().zip(["empty", "binary", "not a regular file", "folder", "No such file"])
    {
        assert_has(text, part);
    }
    assert_eq!(got[7], "2\ttwo\n3\tthree\n[More follows. Read on with offset 4.]");
    assert_eq!(got[8], "The file has only 4 lines.");
}

#[test]
fn an_image_reaches_a_model_that_takes_images_and_no_other() {
    for protocol in Protocol::ALL {
        for takes in [true, false] {
            let project = Project::new();
            let model = Server::script([
                Reply::call("Read", json!({"file_path": "a.png"})),
                Reply::text("seen"),
            ]);
            let config = format!(
                "model = \"lab/m\"\nmodels.\"lab/m\".images = {takes}\n{}",
                model.provider("lab", protocol)
            );
            project
                .write("a.png", b"\x89PNG\r\n\x1a\n\0")
                .config(&config)
                .offline()
                .ask("go")
                .success();
            assert_eq!(model.last().body.to_string().contains("iVBORw0KGgoA"), takes);
            assert_eq!(model.last().all_text().contains("takes none"), !takes);
        }
    }
}

#[test]
fn edit_keeps_line_ends_mode_and_links() {
    let project = Project::new();
    project
        .write("run.sh", "\u{feff}a\r\nb\r\nc\nd\n")
        .sh("chmod 750 run.sh; ln -s run.sh link.sh");
    results(
        &project,
        &[read("link.sh"), edit("link.sh", "a\nb", "a\nnew\nb"), edit("run.sh", "c", "c\nmore")],
    );

    assert_eq!(project.read("run.sh"), "\u{feff}a\r\nnew\r\nb\r\nc\nmore\nd\n");
    assert_eq!(project.path("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(project.path("link.sh").is_symlink());
    assert_eq!(
        project.sh("ls -A").split_whitespace().collect::<Vec<_>>(),
        [".git", "link.sh", "run.sh"]
    );
}

#[test]
fn edits_that_could_lose_something_are_refused() {
    let project = Project::new();
    project.write("a.txt", "x x\n").write("latin.txt", b"caf\xe9 x\n");
    let overwrite = ("Write", json!({"file_path": "a.txt", "content": "gone"}));
    let all = (
        "Edit",
        json!({"file_path": "a.txt", "old_string": "x", "new_string": "y", "replace_all": true}),
    );
    let got = texts(
        &project,
        &[
            overwrite.clone(),
            read("a.txt"),
            edit("a.txt", "x", "y"),
            edit("a.txt", "z", "y"),
            all,
            bash("echo theirs >> a.txt"),
            overwrite,
            read("latin.txt"),
            edit("latin.txt", "x", "y"),
        ],
    );
    for (at, part) in [
        (0, "Read it first"),
        (2, "occurs 2 times"),
        (3, "not in the file"),
        (6, "has changed"),
        (8, "not UTF-8"),
    ] {
        assert_has(&got[at], part);
    }
    assert_eq!(project.read("a.txt"), "y y\ntheirs\n");
}

#[test]
fn write_makes_folders_and_keeps_a_files_line_ends() {
    let project = Project::new();
    let write = |path: &str| ("Write", json!({"file_path": path, "content": "a\nb\n"}));
    results(
        project.write("dos.txt", "old\r\n"),
        &[write("new/deep/é.txt"), read("dos.txt"), write("dos.txt")],
    );
    assert_eq!(
        (project.read("new/deep/é.txt"), project.read("dos.txt")),
        ("a\nb\n".into(), "a\r\nb\r\n".into())
    );
}

#[test]
fn glob_and_grep_search_as_ripgrep_does() {
    let project = Project::new();
    project.write(".gitignore", "built/\n").write("built/out.rs", "needle\n");
    project
        .write("src/a.rs", "one\nNeedle\nneedle two\n")
        .write("src/deep/b.rs", "needle\n")
        .write(".github/ci.yml", "needle\n");
    let (glob, grep) = (|input| ("Glob", input), |input| ("Grep", input));
    let cases = [
        (glob(json!({"pattern": "**/*.rs"})), "src/a.rs\nsrc/deep/b.rs"),
        (glob(json!({"pattern": "src/*.rs"})), "src/a.rs"),
        (glob(json!({"pattern": "b.rs", "path": "src"})), "src/deep/b.rs"),
        (
            glob(json!({"pattern": format!("{}/**/*.yml", project.root.display())})),
            ".github/ci.yml",
        ),
        (glob(json!({"pattern": "*.py"})), "No files match."),
        (
            grep(json!({"pattern": "needle"})),
            ".github/ci.yml:1:needle\nsrc/a.rs:3:needle two\nsrc/deep/b.rs:1:needle",
        ),
        (
            grep(json!({"pattern": "needle", "glob": "*.rs", "output_mode": "files_with_matches"})),
            "src/a.rs\nsrc/deep/b.rs",
        ),
        (
            grep(json!({"pattern": "needle", "path": "src", "glob": "src/deep/*"})),
            "src/deep/b.rs:1:needle",
        ),
        (
            grep(
                json!({"pattern": "needle", "path": "src/a.rs", "-i": true, "output_mode": "count"}),
            ),
            "src/a.rs:2",
        ),
        (grep(json!({"pattern": "^Needle$", "-B": 1})), "src/a.rs-1-one\nsrc/a.rs:2:Needle"),
        (
            grep(json!({"pattern": "one.Needle", "multiline": true})),
            "src/a.rs:1:one\nsrc/a.rs:2:Needle",
        ),
        (
            grep(json!({"pattern": "needle", "type": "rust", "head_limit": 1})),
            "src/a.rs:3:needle two\n[1 of 2 shown. Narrow the search to see others.]",
        ),
    ];
    let (calls, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(texts(&project, &calls), expected);
    assert_has(&texts(&project, &[grep(json!({"pattern": "f("}))])[0], "Bad pattern");
}

#[test]
fn bash_reports_output_exit_codes_and_its_folder() {
    let project = Project::new();
    project.write("sub/x", "");
    let got = results(
        &project,
        &[
            bash("echo out; echo err >&2; exit 3"),
            bash("cd sub"),
            bash("basename \"$PWD\"; echo \"$#\"; cat"),
            bash("cd /"),
            bash("seq 1 200000"),
        ],
    );
    assert_eq!((&*got[0].text, got[0].is_error), ("out\nerr\nExit code 3", true));
    assert_eq!(got[2].text, "sub\n0");
    assert_has(&got[3].text, "still");
    assert!(
        got[4].text.starts_with("1\n2\n")
            && got[4].text.ends_with("200000")
            && got[4].text.len() < 31_000
    );
}

#[test]
fn bash_returns_when_its_command_does_and_kills_what_is_left() {
    let project = Project::new();
    let slow = (
        "Bash",
        json!({"command": "sleep 600 & echo $! > slow; echo begun; wait", "timeout": 3000}),
    );
    let got = texts(&project, &[bash("sleep 600 & echo $! > left; echo back"), slow]);
    assert_eq!(got[0], "back");
    assert_has(&got[1], "Timed out");
    for file in ["left", "slow"] {
        wait_until("the process is gone", || !is_alive(&project.read(file)));
    }
}

/// Whether the process with this id runs. A zombie does not.
pub fn is_alive(id: &str) -> bool {
    let ps = std::process::Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output();
    ps.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[test]
fn writes_keep_their_order_within_a_turn() {
    let project = Project::new();
    let turn = Reply::bash("sleep 0.2; echo 1 > log")
        .and_call("Read", json!({"file_path": "log"}))
        .and_call("Edit", json!({"file_path": "log", "old_string": "1", "new_string": "2"}))
        .and_call("Bash", json!({"command": "cat log"}));
    let model = Server::script([turn, Reply::text("done")]);
    project.run(&model, &["-p", "go", "--permission-mode", "bypassPermissions"]).success();
    let last = model.last();
    assert_eq!(
        last.results.iter().map(|result| result.text.trim()).collect::<Vec<_>>(),
        ["(no output)", "1\t1", "Updated log", "2"]
    );
}

#[test]
fn a_wrong_call_is_told_what_is_right() {
    let todos = json!({"todos": [{"content": "a", "status": "completed", "activeForm": "a"}, {"content": "b", "status": "pending"}]});
    let got = texts(
        &Project::new(),
        &[("Read", json!({"name": "a"})), ("Fly", json!({})), ("TodoWrite", todos)],
    );
    assert_has(&got[0], "{file_path: string, offset?: integer, limit?: integer}");
    assert_has(&got[1], "no tool `Fly`; it has: Read, Write");
    assert_has(&got[2], "1 of 2 done");
}

/// A web server on loopback. `answer` gives the status line, headers and body for a request line.
fn web_server(answer: impl Fn(&str, u16) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let _ = write!(stream, "HTTP/1.0 {}", answer(&head[0], address.port()));
        }
    });
    format!("http://{address}")
}

#[test]
fn web_fetch_gives_markdown_and_keeps_off_private_addresses_unless_a_rule_names_them() {
    let site = web_server(|request, port| {
        match request.split(' ').nth(1).unwrap() {
        "/page" => "200 OK\r\ncontent-type: text/html\r\n\r\n<h1>Title</h1><script>x()</script><p>A <b>word</b></p>".into(),
        "/near" => "302 Found\r\nlocation: /page\r\n\r\n".into(),
        "/far" => format!("302 Found\r\nlocation: http://localhost:{port}/page\r\n\r\n"),
        "/deep" => format!("200 OK\r\ncontent-type: text/html\r\n\r\n{}nested", "<span>".repeat(30_000)),
        _ => "404 Not Found\r\n\r\n".into(),
    }
    });
    let fetch = |path: &str| ("WebFetch", json!({"url": format!("{site}{path}"), "prompt": "all"}));
    let project = Project::new();
    assert_has(&texts(&project, &[fetch("/page")])[0], "private address");

    project.config("permissions.allow = [\"WebFetch(domain:127.0.0.1)\"]");
    let got = texts(
        &project,
        &[
            fetch("/near"),
            fetch("/far"),
            fetch("/none"),
            ("WebFetch", json!({"url": format!("file://{}", project.path("a").display())})),
        ],
    );
    assert_eq!(got[0], "# Title\n\nA **word**");
    assert_has(&got[1], "localhost is a private address");
    assert_has(&got[2], "404");
    assert_has(&got[3], "https://");
    assert_has(&texts(&project, &[fetch("/deep")])[0], "nested");
}

#[test]
fn web_search_uses_searxng_or_the_provider_and_is_not_offered_without_either() {
    let project = Project::new();
    let model = Server::new(|request| {
        match (request.body["tools"][0]["name"] == "web_search", request.turn) {
            (true, _) => Reply::text("found at https://example.org").usage(50, 5),
            (false, 0) => Reply::call("WebSearch", json!({"query": "a&b c"})).usage(1, 1),
            (false, _) => Reply::text(&request.result().text).usage(1, 1),
        }
    });
    let search = || {
        project.deputize(&model).args(&["--allowedTools", "WebSearch"]).ask("go").success().json()
    };
    let hosted = search();
    assert_eq!(
        (&hosted["result"], &hosted["usage"]["input_tokens"]),
        (&json!("found at https://example.org"), &json!(52))
    );

    project.offline().openai(&model).ask("go").success();
    assert!(!model.last().has_tool("WebSearch"));

    let site = web_server(|request, _| {
        format!(
            "200 OK\r\n\r\n{}",
            json!({"results": [{"title": "T", "url": "u", "content": request}]})
        )
    });
    project.config(&format!("search.searxng_url = \"{site}\""));
    assert_eq!(search()["result"], "T\nu\nGET /search?q=a%26b+c&format=json HTTP/1.1");
}

#[test]
fn a_hosted_search_that_fails_is_an_error() {
    let block = json!({"type": "web_search_tool_result", "content": {"error_code": "unavailable"}});
    let events = [
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ];
    let failure = Reply::sse(events.map(|event| format!("data: {event}\n\n")).concat());
    let model = Server::script([
        Reply::call("WebSearch", json!({"query": "x"})),
        failure,
        Reply::text("Done"),
    ]);
    Project::new().deputize(&model).args(&["--allowedTools", "WebSearch"]).ask("go").success();
    assert_eq!(model.last().result().text, "The search failed: unavailable");
}
