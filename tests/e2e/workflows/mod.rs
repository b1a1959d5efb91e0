//! Workflows: scripts that start subagents.

mod builtin;
mod durable;
mod globals;
mod mistakes;
mod named;
mod tool;
mod worktrees;

use crate::support::*;

pub const RUN: [&str; 5] = ["workflow", "run", "flow.js", "--output-format", "json"];

/// A script whose body starts on line 2.
pub fn script(name: &str, body: &str) -> String {
    format!("export const meta = {{name: '{name}', description: 'A test'}}\n{body}\n")
}

pub fn with_script(body: &str) -> Project {
    let project = Project::new();
    project.write("flow.js", script("flow", body));
    project
}

pub fn run(project: &Project, model: &Server, flags: &[&str]) -> Run {
    project.deputize(model).args(&RUN).run(flags)
}

/// The first line of an agent's brief.
pub fn brief(request: &Request) -> &str {
    request.first_user_text.lines().next().unwrap_or_default()
}

/// Says its brief in capitals, or fails for good if that starts with `fail`.
pub fn echo() -> Server {
    Server::new(|request| match brief(request) {
        brief if brief.starts_with("fail") => Reply::error(400, "no such thing"),
        brief => Reply::text(brief.to_uppercase()).usage(10, 5),
    })
}

/// Answers to the schema that it is given, if any.
pub fn obliging() -> Server {
    Server::new(|request| match request.first_user_text.split_once("matches this schema: ") {
        Some((_, schema)) => {
            let schema = serde_json::from_str(schema.lines().next().unwrap()).unwrap();
            Reply::text(instance(&schema).to_string())
        }
        None => Reply::text("Done."),
    })
}

fn instance(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("object") => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, schema)| (name.clone(), instance(schema))).collect()
        }
        Some("array") => json!([instance(&schema["items"])]),
        Some("number" | "integer") => json!(1),
        Some("boolean") => json!(true),
        _ => json!("true"),
    }
}

#[test]
fn every_script_in_the_manual_runs() {
    let pages = ["docs/workflows.md", "agents/prompts/workflow.md"];
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = pages.map(|page| std::fs::read_to_string(root.join(page)).unwrap()).concat();
    let blocks = text.split("```js\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut count = 0;
    for script in blocks {
        let (project, model) = (Project::new(), obliging());
        project.write("src/a.js", "").write("package.json", "{}").commit("code");
        project.write("flow.js", script);
        let args = json!({"files": ["src/a.js"], "check": "true"}).to_string();
        let run = run(&project, &model, &["--args", &args]).success();
        assert!(!model.requests().is_empty() && run.json()["result"] != "", "{script}");
        assert_lacks(&run.stderr, "warning");
        count += 1;
    }
    assert!(count >= 4);
}

/// `DEPUTIZE_WORKFLOWS` names a folder with the scripts of Anthropic's code-modernization plugin.
#[test]
#[ignore = "needs scripts that belong to others"]
fn scripts_that_were_written_for_claude_code_run_unchanged() {
    let folder = std::env::var("DEPUTIZE_WORKFLOWS").unwrap();
    let project = Project::new();
    let names =
        ["business-rules-extractor", "legacy-analyst", "scaffolder", "version-delta-analyst"];
    let agent =
        |name| (format!("code-modernization:{name}"), json!({"description": name, "prompt": name}));
    let agents = names.into_iter().map(agent).collect::<Value>().to_string();
    let args = json!({
        "system": "billing", "source": "Java 8", "target": "Java 21", "parentDir": "legacy",
        "systems": ["a", "b"], "services": [{"name": "ledger", "responsibilities": "Sums"}],
    });
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|it| it == "js")).collect();
    assert!(!scripts.is_empty());
    for file in scripts {
        let model = obliging();
        let flags = ["--agents", &agents, "--args", &args.to_string(), "--output-format", "json"];
        let command = project.deputize(&model).args(&["workflow", "run", file.to_str().unwrap()]);
        let run = command.run(&flags).success();
        assert!(run.json()["structured_output"].is_object() && !model.requests().is_empty());
        assert_lacks(&run.stderr, "warning");
    }
}
