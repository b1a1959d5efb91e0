use std::path::Path;

use super::*;

#[test]
fn paths_resolve_as_the_kernel_would() {
    let world = World::new();
    let cwd = &world.scope.cwd;
    symlink("loop", cwd.join("loop")).unwrap();
    for (path, real) in [
        ("down/../a.rs", "project/src/a.rs"),
        ("dangling", "new"),
        ("missing/../out/a/b", "outside/a/b"),
        ("loop/a", "/dev/null/(a loop of links)"),
    ] {
        assert_eq!(resolve(&cwd.join(path)), cwd.parent().unwrap().join(real));
    }
}

#[test]
fn paths_resolve_alike_together_and_alone() {
    let world = World::new();
    let cwd = &world.scope.cwd;
    let paths = ["down/b.rs", "down/../a.rs", "down", "dangling", "out/a"].map(|it| cwd.join(it));
    for folder in [cwd.clone(), cwd.join("down")] {
        assert_eq!(resolve_all(&paths, &folder), paths.each_ref().map(|path| resolve(path)));
    }
}

#[test]
fn the_working_folders_bound_reads_and_edits() {
    let mut world = World::new();
    let none = Rules::default();
    world.scope.readable.push(world.scope.home.clone());
    world.expect(&none, "Routine", "Read", &["src/a.rs", ".git/config", "../home/notes"]);
    world.expect(&none, "Open", "Read", &["out/private", "../project2/a", "out/../outside"]);
    world.expect(&none, "LocalEdit", "Write", &["new/a", ".github/workflows/ci.yml", ".gitignore"]);
    world.expect(&none, "Open", "Write", &["dangling", "../home/notes"]);
}

#[test]
fn path_patterns_follow_gitignore() {
    let world = World::new();
    let outside = format!("/{}/outside/*", world.scope.cwd.parent().unwrap().display());
    for (pattern, matches, others) in [
        (".env", &[".env", "lib/.env", "alias"][..], &[".envy", "../.env"][..]),
        ("./.env", &[".env"], &["lib/.env"]),
        ("*.rs", &["src/deep/b.rs"], &["README.md"]),
        ("/src/*.rs", &["src/a.rs"], &["src/deep/b.rs", "lib/src/c.rs"]),
        ("src/**", &["src", "down/b.rs", "lib/src/c.rs"], &["srcs/a"]),
        ("**/deep/*.{rs,md}", &["deep/a.md", "src/deep/b.rs"], &["src/a.rs"]),
        ("secrets/", &["secrets/key"], &["README.md"]),
        ("~/notes", &["../home/notes"], &["notes"]),
        ("./alias", &[".env"], &["lib/.env"]),
        (&outside, &["out/private"], &["outside/private"]),
    ] {
        let rules = Rules { allow: world.list("Read"), ..world.deny(&format!("Read({pattern})")) };
        for tool in ["Read", "Grep", "Write"] {
            world.expect(&rules, "Denied", tool, matches);
        }
        world.expect(&rules, "Allowed", "Read", others);
        assert!(matches.iter().all(|path| rules.hides(Path::new(path), &world.scope)));
        assert!(!others.iter().any(|path| rules.hides(Path::new(path), &world.scope)));
    }
}

#[test]
fn an_allow_rule_must_cover_a_link_and_its_target() {
    let world = World::new();
    let rules = world.allow("Edit(src/**) Edit(out/**)");
    world.expect(&rules, "Allowed", "Write", &["src/deep/b.rs"]);
    world.expect(&rules, "LocalEdit", "Write", &["lib/src/c.rs", "down/b.rs", "src/../README.md"]);
    world.expect(&rules, "Open", "Write", &["out/private"]);
}

#[test]
fn protected_paths_beat_allow_rules() {
    let mut world = World::new();
    world.scope.protected.push(world.scope.home.join("data"));
    symlink("secrets", world.scope.cwd.join(".claude")).unwrap();
    symlink(".git", world.scope.cwd.join("plain")).unwrap();
    #[rustfmt::skip]
    world.expect(&world.allow("Write Edit(//**)"), "Protected", "Write", &[
        ".git/config", ".GIT/x", "lib/.Deputize/config.toml", ".github/agents/a.md", "plain/config",
        "secrets/settings.json", "../home/.zshrc", "../home/data/keys", ".mcp.json",
    ]);
    assert!(!is_protected(Path::new("lib/.claude/worktrees/a/b.rs"), &world.scope));
    assert!(is_protected(Path::new("lib/.claude/worktrees/a/.git"), &world.scope));
}

#[test]
fn a_worktree_is_judged_as_its_project() {
    let mut world = World::new();
    let root = world.scope.cwd.clone();
    let worktree = world.scope.home.join("data/tree");
    std::fs::create_dir_all(&worktree).unwrap();
    std::fs::write(worktree.join(".env"), "").unwrap();
    world.scope.protected.push(world.scope.home.join("data"));
    world.scope.mirror = Some((worktree.clone(), root.clone()));
    world.scope.cwd = worktree.clone();
    let rules = world.deny("Read(/.env)");
    world.expect(&rules, "LocalEdit", "Write", &["src/a.rs"]);
    world.expect(&rules, "Protected", "Write", &[".git", "../keys"]);
    world.expect(&rules, "Denied", "Bash", &["cat .env"]);
    assert_eq!(rules.hidden_paths(&world.scope), [worktree.join(".env"), root.join(".env")]);
}

#[test]
fn hidden_paths_are_the_outermost_that_exist() {
    let world = World::new();
    let rules = world.deny("Read(.env) Read(./secrets/**) Read(key) Read(/missing) Edit(src)");
    let wanted = [".env", "lib/.env", "secrets"].map(|path| world.scope.cwd.join(path));
    assert_eq!(rules.hidden_paths(&world.scope), wanted);
}
