//! Files that the user saves while a merge is under way.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;

use super::*;

/// A project with the files `100` to `last`, and a job that gives each a new first line.
fn rewritten(last: usize) -> Project {
    let project = Project::new();
    for name in 100..=last {
        project.write(name.to_string(), original());
    }
    project.commit("Files");
    job(&project, ".", r#"for f in [0-9]*; do t=$(<$f); printf 'agent\n%s\n' "$t" > $f; done"#);
    project
}

fn original() -> String {
    (1..=9).map(|number| format!("{number}\n")).collect()
}

fn append(path: &Path, line: &str) {
    let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
    file.write_all(line.as_bytes()).unwrap();
}

#[cfg(target_os = "linux")]
fn is_kept(project: &Project) -> bool {
    !project.git(&["branch", "--list", "agent/job"]).is_empty()
}

#[test]
fn a_line_saved_into_a_file_that_the_merge_has_yet_to_reach_is_merged_too() {
    let project = rewritten(500);

    let running = project.offline().spawn(&["worktrees", "merge", "job"]);
    wait_until("the first file is merged", || project.read("100").starts_with("agent"));
    append(&project.path("500"), "mine\n");
    running.wait().success();

    assert_eq!(project.read("500"), format!("agent\n{}mine\n", original()));
    assert_none_left(&project);
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_that_clashes_takes_the_whole_merge_back() {
    let project = rewritten(500);
    // A merge waits for a file that is open for writing, so the save cannot come too late.
    let mut file = std::fs::File::options().write(true).open(project.path("500")).unwrap();

    let running = project.offline().spawn(&["worktrees", "merge", "job"]);
    wait_until("the first file is merged", || project.read("100").starts_with("agent"));
    file.write_all(b"X").unwrap();
    drop(file);

    assert_has(running.wait().exits(1).stderr, "\n  500\n");
    assert_eq!(project.git(&["status", "--short"]), " M 500");
    assert!(project.read("500").starts_with("X\n2\n") && is_kept(&project));
}

#[test]
#[cfg(target_os = "linux")]
fn a_merge_is_also_taken_back_from_a_file_that_was_saved_after_its_turn() {
    let project = rewritten(200);
    let mut file = std::fs::File::options().write(true).open(project.path("200")).unwrap();

    let running = project.offline().spawn(&["worktrees", "merge", "job"]);
    wait_until("two files are merged", || project.read("101").starts_with("agent"));
    append(&project.path("100"), "mine\n");
    file.write_all(b"X").unwrap();
    drop(file);

    running.wait().exits(1);
    assert_eq!(project.read("100"), original() + "mine\n");
    assert_eq!(project.git(&["status", "--short"]), " M 100\n M 200");
}

/// Writes numbered lines until told to stop, and returns them. Even files are appended to. Odd ones
/// are saved whole from a buffer, in either of the ways that editors have.
fn keep_saving(project: &Project, mut rng: Rng, last: usize, stop: &AtomicBool) -> Vec<String> {
    let mut buffers = vec![original(); last + 1];
    let mut lines = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let name = rng.usize(100..=last);
        let path = project.path(name.to_string());
        let line = format!("line {} of mine\n", lines.len());
        buffers[name] += &line;
        if name.is_multiple_of(2) {
            append(&path, &line);
        } else if rng.bool() {
            std::fs::write(&path, &buffers[name]).unwrap();
        } else {
            project.write("~/draft", &buffers[name]);
            std::fs::rename(project.path("~/draft"), &path).unwrap();
        }
        lines.push(line);
        std::thread::sleep(Duration::from_micros(rng.u64(..8000)));
    }
    lines
}

#[test]
fn every_line_written_during_merges_and_kills_is_there_afterwards() {
    const LAST: usize = 139;
    for seed in 0..6 {
        let (project, mut rng) = (rewritten(LAST), Rng::with_seed(seed));
        let (stop, saver) = (AtomicBool::new(false), rng.fork());
        let lines = std::thread::scope(|scope| {
            let saver = scope.spawn(|| keep_saving(&project, saver, LAST, &stop));
            for _ in 0..rng.usize(1..4) {
                let running = project.offline().spawn(&["worktrees", "merge", "job"]);
                let watched = rng.usize(100..=LAST).to_string();
                wait_until("the merge has come that far", || {
                    let has_ended = !(running.stdout() + &running.stderr()).is_empty();
                    has_ended || project.read(&watched).starts_with("agent")
                });
                drop(if rng.u8(..3) == 0 { running.wait() } else { running.kill() });
            }
            stop.store(true, Ordering::Relaxed);
            saver.join().unwrap()
        });
        // The first may only report a file that it had to keep in two versions.
        for _ in 0..2 {
            worktrees(&project, &["merge", "job"]);
        }

        let all = project.sh("cat [0-9]*") + "\n";
        for line in lines {
            assert!(all.contains(&line), "seed {seed} lost {line}");
        }
        for name in (100..=LAST).step_by(2) {
            assert!(
                project.read(name.to_string()).starts_with("agent\n1\n"),
                "seed {seed}: {name}"
            );
        }
        assert_lacks(project.git(&["status", "--short"]), ".deputize");
        assert_none_left(&project);
    }
}
