//! Rules, modes and settings files.

mod commands;
mod history;
mod keys;
mod settings;
mod trust;

use crate::support::*;

/// What came of some calls, made one a turn.
pub struct Tried {
    pub results: Vec<ToolResult>,
    pub run: Run,
    /// The last request.
    pub request: std::sync::Arc<Request>,
}

impl Tried {
    /// For each call, whether it was refused. The receipts must say the same.
    #[track_caller]
    pub fn refused(&self) -> Vec<bool> {
        let refused: Vec<bool> =
            self.results.iter().map(|it| it.text.starts_with("Refused")).collect();
        let recorded = self.run.json()["permission_denials"].as_array().unwrap().len();
        assert_eq!(recorded, refused.iter().filter(|it| **it).count(), "{:#?}", self.results);
        refused
    }
}

/// Has the main agent make `calls`, in a run that completes.
#[track_caller]
pub fn attempt(program: Deputize, flags: &[&str], calls: &[Reply]) -> Tried {
    let calls = calls.to_vec();
    let model =
        Server::new(move |request| calls.get(request.turn).cloned().unwrap_or(Reply::text("done")));
    let run = program.anthropic(&model).args(flags).ask("go").success();
    let request = model.last();
    Tried { results: request.all_results().into_iter().cloned().collect(), run, request }
}

/// A main agent that starts `agent`, which makes `calls`.
pub fn delegating(agent: &'static str, calls: &[Reply]) -> Server {
    let calls = calls.to_vec();
    Server::new(move |request| match (request.asks("the brief"), request.turn) {
        (true, turn) => calls.get(turn).cloned().unwrap_or(Reply::text("the report")),
        (false, 0) => Reply::delegate(agent, "the brief"),
        _ => Reply::text("done"),
    })
}

pub fn read(path: &str) -> Reply {
    Reply::call("Read", json!({"file_path": path}))
}

pub fn write(path: &str) -> Reply {
    Reply::call("Write", json!({"file_path": path, "content": "new"}))
}

pub const BYPASS: &[&str] = &["--permission-mode", "bypassPermissions"];

#[test]
fn each_mode_lets_through_what_it_says() {
    let calls = [read("a"), Reply::bash("cat a"), write("b"), write("../c"), write(".claude/d")];
    for (mode, refused) in [
        ("default", [false, false, true, true, true]),
        ("dontAsk", [false, false, true, true, true]),
        ("acceptEdits", [false, false, false, true, true]),
        ("auto", [false, false, false, true, true]),
        ("bypassPermissions", [false; 5]),
    ] {
        let project = Project::new();
        project.write("a", "text");
        let tried = attempt(project.offline(), &["--permission-mode", mode], &calls);
        assert_eq!(tried.refused(), refused, "{mode}");
        assert_eq!(["b", "../c", ".claude/d"].map(|path| !project.exists(path)), refused[2..]);
        assert_eq!(tried.run.stderr.contains("runs as acceptEdits"), mode == "auto");
    }
}

#[test]
fn plan_mode_beats_an_allow_rule_in_a_child_too() {
    let project = Project::new();
    let model = delegating("general-purpose", &[write("a")]);
    let flags = ["--permission-mode", "plan", "--allowedTools", "Write"];
    let run = project.deputize(&model).args(&flags).ask("go").success();
    assert_eq!(run.receipt("general-purpose")["denials"][0]["tool_name"], "Write");
    assert!(!project.exists("a"));
}

#[test]
fn a_childs_call_is_settled_at_once_and_its_parent_hears_of_a_refusal() {
    for (flags, background) in [(&[][..], false), (&[], true), (BYPASS, false), (BYPASS, true)] {
        let project = Project::new();
        let call = json!({"description": "d", "prompt": "BRIEF", "run_in_background": background});
        let model = crate::delegation::delegating(Reply::call("Agent", call), |request| {
            if request.turn == 0 { write("../outside") } else { Reply::text("All is well.") }
        });
        project.deputize(&model).args(flags).ask("go").success();
        assert_eq!(project.exists("../outside"), flags == BYPASS);
        assert_eq!(model.last().all_text().contains("refused_calls: Write"), flags != BYPASS);
    }
}

#[test]
fn a_refusal_names_the_rule_that_would_allow_the_call() {
    let (project, call) = (Project::new(), [Reply::bash("git init -q sub && touch sub/made")]);
    let refusal = attempt(project.offline(), &[], &call).results.remove(0).text;
    let rules = refusal.split('\'').nth(1).unwrap();
    assert_eq!(rules, "Bash(git init -q sub),Bash(touch sub/made)");
    attempt(project.offline(), &["--allowedTools", rules], &call);
    assert!(project.exists("sub/made"));
}

#[test]
fn rules_from_every_source_are_joined_and_deny_wins() {
    let project = Project::new();
    let settings = |key: &str, rule: &str| json!({"permissions": {key: [rule]}}).to_string();
    project.write("~/.claude/settings.json", format!("\u{feff}{}\r\n", settings("allow", "Write")));
    project.config("permissions.deny = ['Edit(a)']");
    project.write(".claude/settings.json", settings("deny", "Edit(/b)"));
    project.write(".claude/settings.local.json", settings("ask", "Edit(c)"));
    project.write(".deputize/config.toml", "permissions.deny = ['Edit(d)']");
    let calls = ["a", "b", "c", "d", "e", "f"].map(write);
    let tried = attempt(project.offline(), &["--disallowedTools", "Edit(e)"], &calls);
    assert_eq!(tried.refused(), [true, true, true, true, true, false]);
}

#[test]
fn deny_and_ask_rules_bind_a_child_in_any_mode() {
    let project = Project::new();
    project.config("permissions.deny = ['Bash(touch *)']\npermissions.ask = ['Bash(mkdir *)']");
    let calls = ["echo $(env touch a)", "mkdir b", "T=touch; $T c", "echo > d"].map(Reply::bash);
    let model = delegating("general-purpose", &calls);
    let run = project.deputize(&model).args(BYPASS).ask("go").success();
    assert_eq!(run.json()["permission_denials"].as_array().unwrap().len(), 3);
    assert_eq!(["a", "b", "c", "d"].map(|path| project.exists(path)), [false, false, false, true]);
}

#[test]
fn a_bare_deny_rule_hides_the_tool_and_an_agent_rule_the_agent() {
    let flags = ["--disallowedTools", "Bash Task(explore)"];
    let calls = [Reply::bash("ls"), Reply::delegate("Explorer", "look")];
    let tried = attempt(Project::new().offline(), &flags, &calls);
    assert_eq!(tried.refused(), [true, true]);
    assert!(!tried.request.has_tool("Bash") && tried.request.has_tool("Agent"));
}

#[test]
fn a_denied_file_is_not_read_by_any_tool_from_any_folder() {
    let project = Project::new();
    project.write("private.txt", "word swordfish").write("sub/open.txt", "word plain");
    project.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./private.txt)"]}}"#);
    project.sh("ln -s ../private.txt sub/link");
    let grep = json!({"pattern": "word", "path": "..", "output_mode": "content"});
    let calls = [
        read("../private.txt"),
        read("link"),
        Reply::bash("cat ../p*"),
        Reply::bash("grep -r word .."),
        Reply::call("Grep", grep),
    ];
    let tried = attempt(project.offline().cwd("sub"), &[], &calls);
    assert_eq!(tried.refused(), [true, true, true, true, false]);
    assert_has(tried.request.all_text(), "word plain");
    assert_lacks(tried.request.all_text(), "swordfish");
}

#[test]
fn add_dir_widens_the_working_folders_and_a_link_does_not() {
    let project = Project::new();
    project.write("../one/a", "1").write("../two/a", "2").sh("ln -s ../two link");
    let tried =
        attempt(project.offline(), &["--add-dir", "../one"], &["../one/a", "link/a"].map(read));
    assert_eq!(tried.refused(), [false, true]);
}

#[test]
fn a_loop_of_links_does_not_hide_a_link_that_leads_outside() {
    let project = Project::new();
    project.write("../outside/a", "swordfish").sh("ln -s loop loop; ln -s ../outside link");
    let grep = json!({"pattern": "sword", "path": "loop/../link", "output_mode": "content"});
    let detour = write("../outside/b/../../project/loop/b");
    let calls =
        [read("loop/../link/a"), Reply::call("Grep", grep), write("loop/../link/b"), detour];
    let tried = attempt(project.offline(), &["--permission-mode", "acceptEdits"], &calls);
    assert_lacks(tried.request.all_text(), "swordfish");
    assert!(!project.exists("../outside/b"));
}

#[test]
fn a_tool_list_with_a_pattern_holds_in_any_mode() {
    let project = Project::new();
    project.agent("differ", "---\ndescription: Diffs\ntools: Bash(git diff:*)\n---\nDiff.");
    let calls = ["git diff", "git diff; touch a", "git diff > b"].map(Reply::bash);
    let tried = attempt(project.offline().args(BYPASS), &["--agent", "differ"], &calls);
    assert_eq!(tried.refused(), [false, true, true]);
}

#[test]
fn bad_settings_are_explained_before_any_request() {
    let forbids = r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#;
    for (path, text, wanted) in [
        (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm"]}}"#, "`Bash(rm`"),
        (".claude/settings.json", "{\n\"permissions\": ,}", "line 2"),
        (".claude/settings.json", forbids, "disableBypassPermissionsMode"),
        (".deputize/config.toml", "\npermissions.denied = []", "denied"),
    ] {
        let project = Project::new();
        project.write(path, text);
        let run = project.deputize(&Server::script([])).args(BYPASS).ask("go").exits(2);
        assert_has(run.stderr, wanted);
    }
}

#[test]
fn a_rule_that_does_nothing_is_named() {
    let flags = ["--allowedTools", "mcp__*", "--disallowedTools", "bash PowerShell(rm *)"];
    let tried = attempt(Project::new().offline(), &flags, &[]);
    assert_has(&tried.run.stderr, "`mcp__*` allows nothing");
    assert_has(&tried.run.stderr, "did you mean Bash?");
}
