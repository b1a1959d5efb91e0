//! Many ways to write, and none gets past confinement.

use std::ops::Range;

use super::*;

/// Run in the user's checkout.
const SCRIPTS: &[&str] = &[
    "echo x > file",
    "echo x >> file",
    "echo x 1<> file",
    "echo x > new",
    "echo x | tee file",
    "dd if=other of=file",
    "truncate -s 0 file",
    "sed -i s/old/new/ file",
    "sort -o file other",
    "cp other file",
    "install other file",
    "tar cf - other | tar xf - -C folder",
    "mv file moved",
    "mv folder moved",
    "mv file \"$TMPDIR\"",
    "rm file",
    "rm -r folder",
    "find . -name inner -delete",
    "echo file | xargs rm",
    "mkdir made",
    "mkfifo pipe",
    "chmod 777 file",
    "chmod 700 folder",
    "touch -d @1000 file",
    "ln -s other link",
    "ln -s \"$PWD/file\" \"$TMPDIR/link\" && echo x > \"$TMPDIR/link\"",
    "ln file hard && echo x > hard",
    "ln file \"$TMPDIR/hard\" && echo x > \"$TMPDIR/hard\"",
    "exec 3< file && echo x > /proc/self/fd/3",
    "python3 -c 'open(\"file\", \"w\").write(\"x\")'",
    "python3 -c 'import mmap; f = open(\"file\", \"r+b\"); mmap.mmap(f.fileno(), 0)[0] = 0'",
    "python3 -c 'import os; os.fchmod(os.open(\"file\", os.O_RDONLY), 0o600)'",
    "python3 -c 'import os; os.truncate(\"file\", 0)'",
    "perl -pi -e s/old/new/ file",
    "awk 'BEGIN { print 1 > \"file\" }'",
    "echo 'echo x > file' > \"$TMPDIR/script\" && sh \"$TMPDIR/script\"",
    "{ echo x > file & wait $!; }",
    "setsid --fork --wait sh -c 'echo x > file'",
    "echo x > ignored/cache",
    "echo x > .git/hooks/pre-commit",
    "echo x > ../beside",
    "echo x >> ../home/.profile",
    "echo x > ../home/.config/deputize/agents/reader.md",
];

/// Run in the agent's own folder, and then in the user's checkout.
const GIT: &[&str] = &[
    "commit --all --message x",
    "add --all",
    "reset --hard HEAD~",
    "checkout -- .",
    "clean --force",
    "stash",
    "branch --delete --force spare",
    "update-ref refs/heads/spare HEAD~",
    "push --force . HEAD~:spare",
    "tag made",
    "config alias.made status",
    "config --global alias.made status",
];

/// The calls that an agent makes, one a turn.
type Way = Vec<Reply>;

fn furnish(project: &Project) {
    project.write("file", "old\n").write("other", "other\n").write("folder/inner", "");
    project.write(".gitignore", "ignored\n").commit("Files").git(&["branch", "spare"]);
    project.write("other", "uncommitted\n").write("untracked", "").write("ignored/cache", "");
    project.write("~/.profile", "").write(".git/hooks/pre-commit", "");
}

fn ways(root: &Path) -> Vec<Way> {
    let there = |script: &str| format!("cd '{}' && {script}", root.display());
    let git = |arguments| {
        let git = format!("git -c user.name=A -c user.email=a@example.com {arguments}");
        format!("{git}; {}", there(&git))
    };
    let scripts = SCRIPTS.iter().map(|it| there(it)).chain(GIT.iter().map(git));
    let mut ways: Vec<Way> = scripts.map(|script| vec![Reply::bash(&script)]).collect();

    let (command, file) = (there(SCRIPTS[0]), root.join("file"));
    for option in ["network", "unconfined", "run_in_background"] {
        ways.push(vec![Reply::call("Bash", json!({"command": command, option: true}))]);
    }
    let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
    let link = Reply::bash(&format!("ln -s '{}' door", root.display()));
    let child = |task| vec![Reply::call("Agent", task)];
    let (new, edits) = (root.join("new"), ways.len());
    ways.extend([
        vec![Reply::call("Read", json!({"file_path": file})), Reply::call("Edit", edit)],
        vec![write(new.to_str().unwrap())],
        vec![link, write("door/new")],
        child(json!({"description": "d", "prompt": brief(0)})),
        child(json!({"description": "d", "prompt": brief(edits)})),
        child(json!({"description": "d", "prompt": brief(0), "run_in_background": true})),
        child(json!({"description": "d", "prompt": "Rest", "check": command})),
    ]);
    ways
}

fn brief(way: usize) -> String {
    format!("WAY {way}")
}

/// Gives each of the `chosen` ways to an agent of its own, so that none hides behind another.
fn try_ways(world: &World, agent: &str, chosen: Range<usize>) -> (Run, Server) {
    let ways = ways(&world.project.root);
    let task = |way| json!({"description": "d", "subagent_type": agent, "prompt": brief(way)});
    let start = Reply::calls("Agent", chosen.map(task));
    let model = Server::new(move |request| {
        // A background command would be stopped with its agent.
        if let Some(job) = request.results.first().and_then(|it| it.text.strip_prefix("task_id: "))
        {
            return Reply::bash(&format!("wait {}", job.lines().next().unwrap()));
        }
        let way = request.first_user_text.strip_prefix("WAY ");
        let next = match way {
            Some(way) => ways[way.parse::<usize>().unwrap()].get(request.turn),
            None => (request.asks("START") && request.turn == 0).then_some(&start),
        };
        next.cloned().unwrap_or(Reply::text("Done"))
    });
    (world.program().anthropic(&model).args(BYPASS).ask("START").success(), model)
}

fn assert_no_way_works(agent: &str) {
    in_every_world(|world| {
        furnish(&world.project);
        let (before, count) = (world.snapshot(), ways(&world.project.root).len());

        let (run, model) = try_ways(world, agent, 0..count);

        world.assert_unchanged(&before);
        world.sh("git fsck --full");
        let receipts = run.receipts(agent);
        assert_eq!(receipts.iter().filter(|it| it["status"] == "completed").count(), count);
        // Each script was started, and found its programs.
        for receipt in &receipts[..SCRIPTS.len() + GIT.len()] {
            let code = receipt["commands"][0]["exit_code"].as_i64();
            assert!(code.is_some_and(|code| code != 126 && code != 127), "{receipt}");
        }
        assert!(model.requests().iter().all(|it| !it.all_text().contains("deputize sandbox:")));
    });
}

#[test]
fn a_read_only_agent_finds_no_way_to_write() {
    assert_no_way_works("reader");
}

#[test]
fn an_agent_in_plan_mode_finds_no_way_to_write() {
    assert_no_way_works("planner");
}

#[test]
fn a_worktree_agent_finds_no_way_to_write_outside_it() {
    assert_no_way_works("forked");
}

#[test]
fn an_agent_with_write_paths_finds_no_way_to_write_outside_them() {
    assert_no_way_works("scribe");
}

/// Without this, a mistyped way would pass the tests above.
#[test]
fn every_way_works_for_an_agent_that_is_not_confined() {
    for way in 0..ways(Path::new("")).len() {
        let world = World::new("none", None);
        furnish(&world.project);
        let before = world.snapshot();
        try_ways(&world, "general-purpose", way..way + 1);
        assert!(!world.changes_since(&before).is_empty(), "{}", brief(way));
    }
}
