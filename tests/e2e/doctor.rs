//! `deputize doctor`.

use crate::support::*;

/// Asserts that a line has this mark and topic, and holds `text`.
#[track_caller]
fn assert_finds(run: &Run, mark: &str, topic: &str, text: &str) {
    let is_it =
        |line: &str| line.split_whitespace().take(2).eq([mark, topic]) && line.contains(text);
    assert!(run.stdout.lines().any(is_it), "no `{mark} {topic} {text}` in:\n{}", run.stdout);
}

#[test]
fn a_sound_setup_is_described_with_no_request_and_no_key_shown() {
    let (project, model) = (Project::new(), Server::script([]));
    let run = project.run(&model, &["doctor"]).success();
    assert_finds(&run, "ok", "model", "anthropic/");
    assert_finds(&run, "ok", "provider", &model.url);
    assert_finds(&run, "ok", "git", "git version");
    assert_finds(&run, "ok", "trust", "not trusted");
    assert_finds(&run, "ok", "agents", "6 loaded");
    assert_finds(&run, "ok", "store", "0.0 MB");
    assert_lacks(&run.stdout, KEY);
}

#[test]
fn each_gap_comes_with_its_fix() {
    let project = Project::without_git();
    let lab = Server::script([]);
    project.config(&(lab.provider("lab", Protocol::Chat) + "api_key_env = 'LAB_KEY'"));
    project.agent("bad", "---\n").agent("a", "---\npermissionMode: acceptEdits\n---\nEdit.");
    project.write(".claude/skills/s/SKILL.md", "!`date`").write("file", "");
    let program = project.offline().env("DEPUTIZE_SANDBOX", "none").env("DEPUTIZE_HOME", "file");
    let run = program.run(&["doctor"]);
    assert_finds(&run, "error", "store", "DEPUTIZE_HOME");

    let run = project.offline().env("DEPUTIZE_SANDBOX", "none").run(&["doctor"]).success();
    assert_finds(&run, "error", "model", "no model is set up");
    assert_finds(&run, "warning", "provider", "set LAB_KEY");
    assert_finds(&run, "warning", "confinement", "unset it");
    assert_finds(&run, "warning", "git", "git init");
    assert_finds(&run, "warning", "trust", "skill s. Read them, then run `deputize trust`");
    assert_finds(&run, "warning", "agents", "deputize agents check");
    assert_finds(&run, "error", "agents", "bad.md");
}

#[test]
fn unreadable_settings_do_not_hide_the_rest() {
    let project = Project::new();
    let run =
        project.config("modle = 'x'").offline().env("PATH", "/nowhere").run(&["doctor"]).exits(2);
    assert_finds(&run, "error", "settings", "config.toml");
    assert_finds(&run, "warning", "git", "install git");
}

/// A model that does all that `doctor --model` asks, with its calls in one turn if `together`.
fn able(together: bool) -> Server {
    Server::new(move |request| {
        let results =
            || request.all_results().iter().map(|it| &*it.text).collect::<Vec<_>>().join(" ");
        let colours = ["red", "blue"].map(|colour| json!({"colour": colour}));
        match request.turn {
            0 if request.has_tool("get_code") => {
                Reply::calls("get_code", colours.into_iter().take(1 + usize::from(together)))
            }
            0 if request.has_tool("Agent") => Reply::delegate("keeper", "The code?"),
            0 if request.asks("The code?") => Reply::text(&request.system),
            0 if request.asks("Say OK") && together => {
                Reply::text("OK").usage(5, 1).cached(5000, 0)
            }
            0 => Reply::text("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20"),
            _ => Reply::text(results()),
        }
    })
}

#[test]
fn a_model_is_proved_step_by_step_with_nothing_of_the_project() {
    let (project, model) = (Project::new(), able(true));
    project.write("CLAUDE.md", "PRIVATE");
    let program = project.deputize(&model).env("DEPUTIZE_MODEL", "opus");
    let run = program.run(&["doctor", "--model", "haiku"]).success();
    assert_finds(&run, "ok", "streaming", "claude-haiku");
    assert_finds(&run, "ok", "tools", "used the result");
    assert_finds(&run, "ok", "parallel", "2 calls");
    assert_finds(&run, "ok", "subagent", "passed on its report");
    assert_finds(&run, "ok", "caching", "10000 tokens");
    assert_finds(&run, "ok", "usage", "8 requests");
    for request in model.requests() {
        assert_has(&request.model, "haiku");
        assert_lacks(request.body.to_string(), "PRIVATE");
    }
    assert!(!project.exists("~/.local/share/deputize"));
}

#[test]
fn each_step_that_a_model_fails_comes_with_its_fix() {
    let doctor = |model: Server| {
        let project = Project::new();
        project
            .config(&model.provider("lab", Protocol::Chat))
            .offline()
            .run(&["doctor", "--model", "lab/m"])
    };
    let run = doctor(able(false)).success();
    assert_finds(&run, "warning", "context", "context_window");
    assert_finds(&run, "warning", "parallel", "one call a turn");
    assert_finds(&run, "warning", "caching", "cache_control");
    assert_finds(&run, "warning", "usage", "input_usd_per_mtok");

    let run = doctor(Server::new(|_| Reply::text("I have no tools"))).exits(1);
    assert_finds(&run, "error", "tools", "--jinja");
    let run = doctor(Server::script([Reply::error(404, "what?")])).exits(1);
    assert_finds(&run, "error", "request", "Check the model's name");
    for (reply, advice) in [
        (Reply::error(503, "down"), "read the server's log"),
        (Reply::text("1 2").cut(), "no proxy cuts"),
        (Reply::error(400, "Missing required header X-Team"), "under `headers`"),
        (Reply::rate_limited(30), "in 30 seconds"),
        (Reply::rate_limited(3600), "Try again from 2"),
    ] {
        let run = doctor(Server::new(move |_| reply.clone())).exits(1);
        assert_finds(&run, "error", "request", advice);
    }
}

#[test]
fn rules_and_hooks_that_can_match_nothing_are_named() {
    let hook = json!({"command": "true"});
    let hooks = ["Terminal", "mcp__gone__.*", "Edit|Terminal", "mcp__shop__.*", "mcp__shop"];
    let mut hooks = hooks.map(|matcher| ("PreToolUse", matcher, hook.clone())).to_vec();
    hooks.extend([("SubagentStop", "nobody", hook.clone()), ("SessionStart", "begin", hook)]);
    let project = crate::hooks::with_hooks(&hooks);
    project.offline().run(&["mcp", "add", "shop", "--", "true"]).success();
    project.config(
        "[permissions]\nallow = ['bash(ls)', 'mcp__shop__*', 'Bash(git log *)']\n\
         deny = ['Terminal(rm *)', 'mcp__gone', 'mcp__shop__x', 'MultiEdit(.env)']",
    );
    let run = project.offline().run(&["doctor"]).success();
    let idle =
        ["bash(ls)", "Terminal(rm *)", "mcp__gone", "Terminal", "mcp__gone__.*", "nobody", "begin"];
    idle.iter().for_each(|it| assert_finds(&run, "warning", "settings", &format!("`{it}`")));
    assert_eq!(run.stdout.matches("warning settings").count(), idle.len(), "{}", run.stdout);
}
