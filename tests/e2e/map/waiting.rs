//! A provider's limit: waiting it out, or pausing and going on.

use super::*;

/// Each item runs a command and then reports, which meets a limit until `reset` opens.
fn limited(reset: &Gate, at_once: usize) -> Server {
    let reset = reset.clone();
    Server::new(move |request| match request.turn {
        0 => Reply::bash(&format!("echo once >> {}.txt", item_of(request))),
        _ if reset.is_open() => Reply::text("done"),
        // A pause would interrupt a command that is still running.
        _ => Reply::rate_limited(3600)
            .when(move |seen| seen.iter().filter(|it| it.turn == 1).count() >= at_once),
    })
}

#[test]
fn a_map_says_once_what_its_items_wait_for() {
    let project = project_with(numbers(5));
    let model = Server::new(|_| Reply::rate_limited(3600));
    let running = map(&project, &model).spawn(&[]);
    running.wait_for("waiting for anthropic until");
    let run = running.interrupt().exits(130);
    assert_eq!(run.stderr.matches("waiting for").count(), 1);
    assert_has(run.stderr, "Rate limit reached");
}

#[test]
fn a_paused_map_takes_its_items_up_where_they_stood() {
    for isolation in [&[][..], &["--isolation", "worktree", "--merge"]] {
        let project = project_with(numbers(6));
        let reset = Gate::default();
        let model = limited(&reset, 2);
        let command = || {
            let flags = ["--max-wait", "1m", "--max-parallel", "2", "--allowedTools", "Bash"];
            map(&project, &model).args(&["--agent", "general-purpose"]).args(&flags).args(isolation)
        };

        let paused = command().run(&["--output-format", "json"]).exits(3);
        let resume_at: jiff::Timestamp =
            paused.json()["resume_at"].as_str().unwrap().parse().unwrap();
        assert!(resume_at > jiff::Timestamp::now());
        assert_has(paused.stderr, "run the same command again");
        assert!(lines(&project).is_empty());
        assert!(asked(&model).len() <= 2, "no further item was started");
        assert_has(command().run(&[]).exits(3).stdout, "Paused: ");

        reset.open();
        command().run(&[]).success();
        for item in numbers(6).lines() {
            assert_eq!(project.read(format!("{item}.txt")), "once\n");
            assert_eq!(line_of(&project, item)["receipt"]["turns"], 2);
        }
        assert_eq!(project.git(&["branch", "--list", "agent/*"]), "");
        assert!(!project.exists("~/out.running"));
    }
}

#[test]
fn the_items_of_a_paused_run_that_was_deleted_start_again() {
    let project = project_with("a\n");
    let reset = Gate::default();
    let model = limited(&reset, 1);
    map(&project, &model).run(&["--max-wait", "1m"]).exits(3);
    project.offline().run(&["runs", "delete", "--older-than", "0s"]).success();
    reset.open();
    map(&project, &model).run(&[]).success();
    assert_eq!(asked(&model), ["a", "a"]);
}
