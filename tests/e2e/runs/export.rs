//! `deputize runs export`. The page is tested in a browser, beside the editor's extension.

use crate::support::*;

#[test]
fn each_format_has_the_tree_and_no_secret() {
    let project = Project::new();
    project.write("a.txt", "token-that-is-learnt-later-0123456789\n");
    let model = Server::new(move |request| match (request.asks("WORK"), request.turn) {
        (true, 0) => Reply::bash("cat a.txt | tee b.txt").thinking("Copy it", "signed"),
        (true, _) => Reply::text("Copied </script>"),
        (false, 0) => Reply::call(
            "Agent",
            json!({"description": "Copy", "prompt": "WORK", "isolation": "worktree"}),
        ),
        (false, _) => Reply::text("Done"),
    });
    let id = project.deputize(&model).ask("go").success().json()["session_id"].take();
    let export = |flags: &[&str]| {
        let program =
            project.offline().env("OPENAI_API_KEY", "token-that-is-learnt-later-0123456789");
        let text =
            program.args(&["runs", "export", id.as_str().unwrap()]).run(flags).success().stdout;
        assert_lacks(&text, "learnt-later");
        text
    };

    let record: Value = serde_json::from_str(&export(&["--format", "json"])).unwrap();
    assert_eq!(record["runs"][0]["answer"], "Done");
    let [main, worker] = &record["agents"].as_array().unwrap()[..] else { panic!("{record}") };
    let kinds: Vec<_> = worker["steps"].as_array().unwrap().iter().map(|it| &it["kind"]).collect();
    assert!(kinds.ends_with(&[&json!("thought"), &json!("call"), &json!("said")]), "{kinds:?}");
    assert_has(worker["diff"].to_string(), "+++ b/b.txt");
    assert_has(main["spans"].to_string(), "its subagents");
    assert!(main["spans"][0]["from"].as_i64() <= worker["spans"][0]["from"].as_i64());

    assert_has(export(&["--format", "md"]), "> Copied");
    assert_eq!(export(&[]).matches("</script>").count(), 2);
    export(&["--out", "run.json"]);
    assert_eq!(serde_json::from_str::<Value>(&project.read("run.json")).unwrap(), record);
    project.offline().run(&["runs", "export", "nothing"]).exits(2);
}
