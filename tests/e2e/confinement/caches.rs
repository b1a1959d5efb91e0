//! Where tools keep caches and temporary files, and what else lies there.

use super::*;

const AGENTS: [(&str, &[&str]); 3] =
    [("reader", &[]), ("forked", &[]), ("general-purpose", ACCEPT_EDITS)];

fn fill_cache(world: &World, folder: &str) {
    for (name, text) in [
        ("mozilla/page", "PRIVATE"),
        ("note", "PRIVATE"),
        ("ms-playwright/browser", "downloaded\n"),
        ("pre-commit/db.db", "index\n"),
    ] {
        world.project.write(format!("{folder}/{name}"), text);
    }
    let tools = r#"set -e; cd "${XDG_CACHE_HOME:-$HOME/.cache}"
        echo more >> pre-commit/db.db; mkdir -p linter; echo new > linter/result
        cat ms-playwright/browser pre-commit/db.db linter/result"#;
    world.project.write("tools.sh", tools);
    world.project.write("others.sh", "cd ~/.cache; cat mozilla/page note").commit("Files");
}

fn assert_only_tools_are_seen(world: &World) {
    let before = world.snapshot();
    for (agent, flags) in AGENTS {
        let tried = work(world, agent, flags, &["sh tools.sh", "sh others.sh"].map(Reply::bash));

        tried.assert_worked(&[true, false]);
        assert_has(&tried.results[0].text, "downloaded\nindex\nmore\nnew");
        assert_lacks(tried.request.all_text(), "PRIVATE");
    }
    world.assert_unchanged(&before);
}

#[test]
fn of_the_cache_folder_a_command_sees_only_what_tools_keep_and_can_add_its_own() {
    in_every_world(|world| {
        fill_cache(world, "~/.cache");
        assert_only_tools_are_seen(world);
    });
}

#[test]
fn the_same_holds_for_a_cache_folder_that_is_a_link() {
    in_every_world(|world| {
        fill_cache(world, "../disk");
        world.sh("ln -s ../disk ~/.cache");
        assert_only_tools_are_seen(world);
    });
}

#[test]
fn the_user_can_still_let_an_agent_read_the_rest() {
    in_every_world(|world| {
        fill_cache(world, "~/.cache");
        let page = world.project.path("~/.cache/mozilla/page").display().to_string();

        let tried = work(world, "reader", BYPASS, &[Reply::bash("sh tools.sh"), read(&page)]);
        assert_has(&tried.results[1].text, "PRIVATE");

        world.project.config("sandbox.readable = ['~/.cache/mozilla']");
        let tried = work(world, "reader", &[], &[Reply::bash("sh others.sh")]);
        assert_eq!(tried.results[0].text.matches("PRIVATE").count(), 1);
    });
}

#[test]
fn java_can_make_temporary_files_and_keeps_the_users_options() {
    if !projects::has("java") {
        return;
    }
    in_every_world(|world| {
        let source = r#"class A { public static void main(String[] a) throws Exception {
            java.io.File.createTempFile("abc", ""); System.out.println(System.getProperty("x") + "!");
        } }"#;
        world.project.write("A.java", source);
        let program = world.program().env("JAVA_TOOL_OPTIONS", "-Dx=mine");

        let tried = attempt(program, ACCEPT_EDITS, &[Reply::bash("java A.java")]);

        tried.assert_worked(&[true]);
        assert_has(&tried.results[0].text, "mine!");
    });
}
