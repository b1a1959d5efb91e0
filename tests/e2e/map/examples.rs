//! The scripts in `examples/map/`.

use super::*;

fn example(project: &Project, model: &Server, name: &str) -> Deputize {
    let script = format!("{}/examples/map/{name}", env!("CARGO_MANIFEST_DIR"));
    project.script(script).anthropic(model)
}

/// The word of the brief that follows `verb`.
fn object<'a>(request: &'a Request, verb: &str) -> &'a str {
    request.first_user_text.split_once(verb).unwrap().1.split_whitespace().next().unwrap()
}

#[test]
fn the_migration_merges_only_files_that_compile_and_are_done() {
    let (project, old) = (Project::new(), "names: List[str] = []\n");
    for name in ["good", "broken", "partial", "skipped"] {
        project.write(format!("{name}.py"), old);
    }
    project.write("modern.py", "pass\n").commit("Add the code");
    let model = Server::new(|request| match (request.turn, object(request, "Migrate")) {
        (0, "good.py") => Reply::bash("echo 'names: list[str] = []' > good.py"),
        (0, "broken.py") => Reply::bash("echo 'names: list[str = []' > broken.py"),
        (0, "partial.py") => Reply::bash("echo 'more: list[str] = []' >> partial.py"),
        _ => Reply::text("done"),
    });
    let run = example(&project, &model, "migrate.sh").run(&["--allowedTools", "Bash"]).exits(3);
    assert_has(run.stdout, "4 of 4 items, 3 check_failed, 1 completed, 1 merged");
    assert_eq!(project.git(&["status", "--porcelain"]), " M good.py");
    assert_eq!(project.read("good.py"), "names: list[str] = []\n");
}

#[test]
fn the_audit_prints_typed_findings_worst_first() {
    let project = Project::new();
    project.write("a.py", "").write("b.go", "").write("notes.txt", "").commit("Add the code");
    let model = Server::new(|request| {
        let severity = match (object(request, "Audit"), request.turn) {
            ("a.py", _) => "low",
            (_, 0) => "dreadful",
            _ => "high",
        };
        let finding = json!({"severity": severity, "line": 7, "problem": "P", "fix": "F"});
        Reply::text(json!({"findings": [finding]}).to_string())
    });
    let run = example(&project, &model, "audit.sh").run(&[]).success();
    assert_eq!(run.stdout, "high\tb.go:7\t\"P\"\nlow\ta.py:7\t\"P\"\n");
}

#[test]
fn rivals_each_keep_a_branch_and_none_is_merged() {
    let project = Project::new();
    let model = Server::new(|request| match request.turn {
        0 => Reply::call("Write", json!({"file_path": "way", "content": object(request, "aim:")})),
        _ => Reply::text("done"),
    });
    let run = example(&project, &model, "rivals.sh").run(&["Do it", "test -s way"]).success();
    for (branch, way) in [
        ("agent/1-smallest-diff", "smallest"),
        ("agent/2-fastest-at-run-time", "fastest"),
        ("agent/3-easiest-to-read", "easiest"),
    ] {
        assert_has(&run.stdout, branch);
        assert_eq!(project.git(&["show", &format!("{branch}:way")]), way);
    }
    assert!(!project.exists("way"));
}
