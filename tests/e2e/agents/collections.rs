//! The examples, and a corpus of other people's files.

use std::path::{Path, PathBuf};

use super::{agents, listed};
use crate::support::*;

#[test]
fn every_example_loads_cleanly_and_runs() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/agents");
    let mut ran = 0;
    for example in
        examples.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let project = Project::new();
        assert!(
            project
                .command("cp")
                .arg("-R")
                .arg(example.join("."))
                .arg(".")
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(
            agents(&project, &["check", "--json"]).success().json(),
            json!([]),
            "{example:?}"
        );
        for agent in listed(&project) {
            let (name, model) =
                (agent["name"].as_str().unwrap(), Server::new(|_| Reply::text("Done.")));
            let run = project.deputize(&model).ask(&format!("@{name} Go")).success();
            assert_eq!(run.receipt(name)["status"], "completed");
            ran += 1;
        }
    }
    assert_eq!(ran, 13);
}

/// The folder holds `agents/`, `rules/` (AGENTS.md files) and `expected.json`.
#[test]
#[ignore = "needs DEPUTIZE_CORPUS, a folder of real agent files; run it with --ignored"]
fn a_corpus_of_real_files_reads_as_labelled() {
    let corpus =
        PathBuf::from(std::env::var_os("DEPUTIZE_CORPUS").expect("DEPUTIZE_CORPUS is set"));
    let labels = std::fs::read(corpus.join("expected.json")).unwrap();
    let labels: serde_json::Map<String, Value> = serde_json::from_slice(&labels).unwrap();
    assert!(!labels.is_empty());
    for (path, label) in &labels {
        let project = Project::without_git();
        let folder = match label["format"].as_str().unwrap_or("claude") {
            "copilot" => "github",
            format => format,
        };
        let name = path.rsplit('/').next().unwrap();
        project
            .write(format!(".{folder}/agents/{name}"), std::fs::read(corpus.join(path)).unwrap());
        let found = agents(&project, &["list", "--json", "--trust"]).success().json();
        let found = found.as_array().unwrap().iter().find(|agent| agent["source"] == "project");
        assert_eq!(found.is_some(), label.is_object(), "{path}");
        found.inspect(|agent| compare(agent, label, path));
    }

    let mut sprouted = Vec::new();
    for file in corpus
        .join("rules")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
    {
        let project = Project::without_git();
        sprouted.extend(listed(project.write("AGENTS.md", std::fs::read(file).unwrap())));
    }
    assert!(sprouted.len() <= 1, "{sprouted:?}");
}

fn compare(agent: &Value, label: &Value, path: &str) {
    let words: Vec<_> = agent["description"].as_str().unwrap().split_whitespace().collect();
    let opening: String = words.join(" ").chars().take(60).collect();
    assert_eq!(opening, label["description"].as_str().unwrap_or_default(), "{path}");
    assert_eq!([&agent["name"], &agent["format"]], [&label["name"], &label["format"]], "{path}");
    let model = label["model"].as_str().filter(|model| *model != "inherit");
    assert_eq!(agent["model"].as_str(), model, "{path}");
    assert!(label["read_only"] != true || agent["read_only"] == true, "{path}");
    assert_eq!(agent["tools"].is_null(), label["tools"].is_null(), "{path}");

    // Labels hold names as written. Those that are ours must be kept, and if all are, no more.
    let ours =
        ["read", "write", "edit", "glob", "grep", "bash", "webfetch", "websearch", "todowrite"];
    let is_ours = |rule: &String| {
        ours.contains(&rule.split('(').next().unwrap()) || rule.starts_with("mcp__")
    };
    let rules = |list: &Value| -> Vec<String> {
        let rules = list.as_array().into_iter().flatten().map(|rule| rule.as_str().unwrap());
        rules.map(|rule| rule.trim_end_matches("__*").to_lowercase()).collect()
    };
    for key in ["tools", "disallowed_tools"] {
        let (written, read) = (rules(&label[key]), rules(&agent[key]));
        assert!(
            written.iter().filter(|rule| is_ours(rule)).all(|rule| read.contains(rule)),
            "{path}: {read:?}"
        );
        if key == "tools" && label["format"] == "claude" && written.iter().all(is_ours) {
            assert!(read.iter().all(|rule| written.contains(rule)), "{path}: {read:?}");
        }
    }
}
