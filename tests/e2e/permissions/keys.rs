//! Provider keys: saving one, and keeping it from everything else.

use std::os::unix::fs::MetadataExt;

use super::*;

const KEYS: &str = "~/.local/share/deputize/keys.json";

fn login(project: &Project, model: &Server, key: &str) -> Run {
    project.offline().env("ANTHROPIC_BASE_URL", &model.url).stdin(key).run(&["login"])
}

#[test]
fn login_saves_a_key_that_later_runs_use_and_no_tool_shows() {
    let (project, key) = (Project::new(), "sk-ant-saved-dummy");
    let path = project.path(KEYS).display().to_string();
    let model = Server::new(move |request| match request.turn {
        0 if request.asks("go") => {
            read(&path).and_call("Bash", json!({"command": format!("cat {path}")}))
        }
        _ => Reply::text("done"),
    });
    let run = login(&project, &model, &format!("{key}\r\n")).success();
    assert_lacks(run.stdout + &run.stderr, key);
    assert_eq!(project.path(KEYS).metadata().unwrap().mode() & 0o777, 0o600);

    project.offline().env("ANTHROPIC_BASE_URL", &model.url).args(BYPASS).ask("go").success();
    assert_eq!(model.last().header("x-api-key"), Some(key));
    assert_lacks(model.last().all_text(), key);
}

#[test]
fn login_saves_nothing_that_it_could_not_test() {
    let (project, model) = (Project::new(), Server::script([]));
    assert_has(login(&project, &model, "whose-is-this").exits(2).stderr, "name the provider");
    let broken = project.offline().env("ANTHROPIC_BASE_URL", format!("{}/wrong", model.url));
    broken.stdin("sk-ant-dummy").run(&["login"]).exits(1);
    assert!(!project.exists(KEYS));
}

#[test]
fn a_key_reaches_no_command_hook_or_stored_file() {
    let project = Project::new();
    let hook = json!([{"hooks": [{"command": "env >> seen; cat >> seen"}]}]);
    project.write("~/.claude/settings.json", json!({"hooks": {"PostToolUse": hook}}).to_string());
    project.write("leaked.txt", KEY);
    let program = project.offline().env("A_COPY", format!("Bearer {KEY}")).env("PLAIN", "kept");
    let tried = attempt(program, BYPASS, &[Reply::bash("env >> seen"), read("leaked.txt")]);
    assert_eq!(project.read("seen").matches("PLAIN=kept").count(), 3);
    assert_has(&tried.results[1].text, "[masked key]");
    assert_lacks(project.read("seen") + &tried.run.stdout + &tried.run.stderr, KEY);
    assert_has(project.sh("grep -rl 'masked key' ~"), "deputize");
    assert_eq!(project.sh(&format!("grep -rl {KEY} ~ \"$TMPDIR\" || true")), "");
}

#[test]
fn the_mask_is_never_written_over_the_key() {
    let project = Project::new();
    project.write(".env", format!("KEY={KEY}\nA=1\n"));
    let calls = [
        read(".env"),
        Reply::call("Write", json!({"file_path": ".env", "content": "KEY=[masked key]\nA=2\n"})),
        Reply::call("Edit", json!({"file_path": ".env", "old_string": "A=1", "new_string": "A=3"})),
    ];
    let tried = attempt(project.offline(), BYPASS, &calls);
    assert_has(&tried.results[1].text, "would overwrite it");
    assert_eq!(project.read(".env"), format!("KEY={KEY}\nA=3\n"));
}

#[test]
fn a_subfolders_env_file_is_masked_however_it_is_reached() {
    const TOKEN: &str = "q7Zr9XkP2mVw4TnB8sLc6HdJ";
    let grep = Reply::call("Grep", json!({"pattern": "=", "path": "web/.env"}));
    let commands = ["cat 'web/.env'|head", "(cd web && cat .env)", "cat */.e*", "grep -r = web"];
    for call in [read("web/.env"), grep].into_iter().chain(commands.map(Reply::bash)) {
        let project = Project::new();
        project.write(".gitignore", ".env\n");
        let settings = format!("API_TOKEN={TOKEN}\nDB_PASSWORD=shop_dev\nPORT=3000\n");
        project.write("web/.env", settings).write("web/db.py", "NAME = 'shop_dev'\n");
        let tried = attempt(project.offline(), BYPASS, &[call, read("web/db.py")]);
        assert_has(&tried.results[0].text, "DB_PASSWORD=[masked key]");
        assert_has(&tried.results[0].text, "PORT=3000");
        assert_has(&tried.results[1].text, "shop_dev");
        assert_lacks(tried.request.all_text(), TOKEN);
    }
}

#[test]
fn secrets_in_far_hidden_and_ignored_folders_are_masked() {
    const TOKEN: &str = "q7Zr9XkP2mVw4TnB8sLc6HdJ";
    for (file, call) in [
        (".devcontainer/.env", Reply::bash("grep -r API_ .")),
        ("scratch/.env", Reply::bash("(cd scratch; cat .env)")),
        ("scratch/.env", Reply::call("Grep", json!({"pattern": "API_", "ignored": true}))),
        ("a/b/c/d/e/.env", Reply::bash("cat a/b/c/d/e/.e*")),
        ("a/b/c/d/e/.env", Reply::bash("cat link")),
        ("a/b/c/d/e/.env", read("link")),
        ("web/.dev.vars", Reply::bash("cat */.dev*")),
    ] {
        let project = Project::new();
        project.write(".gitignore", ".env\nscratch\n").write(file, format!("API_TOKEN={TOKEN}\n"));
        project.sh(&format!("ln -s {file} link"));
        let tried = attempt(project.offline(), BYPASS, &[call]);
        assert_has(&tried.results[0].text, "API_TOKEN=[masked key]");
        assert_lacks(tried.request.all_text(), TOKEN);
    }
}

#[test]
fn a_key_in_the_prompt_is_masked_too() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Done")]));
    let run = project.deputize(&model).ask(&format!("Is {KEY} valid?")).success();
    assert_lacks(run.stdout + &model.last().all_text(), KEY);
}
