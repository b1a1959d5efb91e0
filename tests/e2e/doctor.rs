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
fn each_gap_comes_with_its_cure() {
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
