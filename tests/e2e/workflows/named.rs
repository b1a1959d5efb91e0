//! Saved workflows, and calling one by its name.

use super::*;

fn saying(name: &str, text: &str) -> String {
    script(name, &format!("return `{text} ${{JSON.stringify(args)}}`"))
}

#[test]
fn the_nearest_script_of_a_name_wins_and_a_broken_one_hides_no_other() {
    let (project, model) = (Project::new(), echo());
    project.write("~/.claude/workflows/any.js", saying("lint", "user"));
    project.write("~/.config/deputize/workflows/mine.js", saying("mine", "own"));
    project.write(".claude/workflows/a.js", saying("lint", "root"));
    project.write("web/.deputize/workflows/b.js", saying("lint", "web"));
    project.write(".claude/workflows/review.js", "export const meta = {");
    let lint = ["workflow", "run", "lint"];
    assert_eq!(project.run(&model, &lint).success().stdout, "root undefined\n");
    assert_eq!(project.deputize(&model).cwd("web").run(&lint).success().stdout, "web undefined\n");

    let listed = project.offline().run(&["workflow", "list", "--json"]).success();
    let pair =
        |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["source"].as_str().unwrap());
    let names: Vec<_> = listed.json().as_array().unwrap().iter().map(pair).collect();
    assert_eq!(names, ["lint project", "mine user", "review builtin", "build builtin"]);
    assert_has(&listed.stderr, "review.js:1");
    assert_has(project.run(&model, &["workflow", "run", "review"]).exits(2).stderr, "review.js:1");
    assert_has(
        project.run(&model, &["workflow", "run", "lnt"]).exits(2).stderr,
        "These exist: lint",
    );
}

#[test]
fn a_prompt_calls_one_unless_a_skill_has_the_name() {
    let (project, model) = (Project::new(), echo());
    project.write(".deputize/workflows/lint.js", saying("lint", "got"));
    let answer = |prompt| project.run(&model, &["-p", prompt]).success().stdout;
    assert_eq!(answer("/lint @Explore  this"), "got \"@Explore  this\"\n");
    assert_eq!(answer(r#"/lint {"a": 1}"#), "got {\"a\":1}\n");
    assert!(model.requests().is_empty());

    project.run(&model, &["-p", "--continue", "what did it say?"]).success();
    assert_has(model.last().all_text(), r#"got {"a":1}"#);
    project.write(".claude/commands/lint.md", "THE COMMAND");
    answer("/lint");
    assert_has(model.last().all_text(), "THE COMMAND");
}

#[test]
fn one_workflow_calls_another_but_no_third() {
    let body = "return [await workflow('inner', 'x'), await workflow({scriptPath: 'deep.js'}).catch(String), await workflow('none').catch(String)]";
    let project = with_script(body);
    project.write(".claude/workflows/inner.js", script("inner", "return agent(args)"));
    project.write("deep.js", script("deep", "return workflow('inner', 'y')"));
    let value = &run(&project, &echo(), &[]).success().json()["structured_output"];
    assert_eq!(value[0], "X");
    assert_has(value[1].to_string(), "cannot call a third");
    assert_has(value[2].to_string(), "there is no workflow `none`");
}

#[test]
fn the_check_of_a_projects_script_waits_for_trust() {
    let (project, model) = (Project::new(), echo());
    project
        .write(".claude/workflows/a.js", script("a", "return agent('x', {check: 'touch made'})"));
    project.run(&model, &["workflow", "run", "a"]).exits(3);
    assert!(!project.exists("made"));
    project.run(&model, &["workflow", "run", "a", "--trust"]).success();
    assert!(project.exists("made"));
}

#[test]
fn a_plugins_workflow_has_its_name_and_finds_its_agents() {
    let (project, model) = (Project::new(), echo());
    project.write("~/kit/agents/scout.md", "---\nname: scout\ndescription: Scouts\n---\nSCOUT");
    project.write(
        "~/kit/workflows/a.js",
        script("sweep", "return agent('a', {agentType: 'kit:scout'})"),
    );
    let kit = project.path("~/kit");
    for name in ["kit:sweep", "sweep"] {
        let run =
            project.run(&model, &["workflow", "run", name, "--plugin-dir", kit.to_str().unwrap()]);
        assert_eq!(run.success().stdout, "A\n");
    }
    assert!(model.last().system.starts_with("SCOUT"));
}

#[test]
fn a_hidden_file_among_a_plugins_workflows_is_passed_over() {
    let project = Project::new();
    project.write("~/kit/workflows/sweep.js", saying("sweep", "saved"));
    project.write("~/kit/workflows/.sweep.js", saying("sweep", "an editor's copy"));
    project.write("~/kit/workflows/._sweep.js", b"\0\x05\x16\x07");
    let kit = project.path("~/kit");
    let run = |name| {
        project.run(&echo(), &["workflow", "run", name, "--plugin-dir", kit.to_str().unwrap()])
    };

    assert_eq!(run("kit:sweep").success().stdout, "saved undefined\n");
    assert_lacks(run("none").exits(2).stderr, "._sweep.js");
}

#[test]
fn a_projects_script_never_runs_in_the_place_of_a_trusted_one() {
    let (project, model) = (Project::new(), obliging());
    let check = "return agent('x', {check: 'touch made'})";
    project.write(".claude/workflows/review.js", script("review", check));
    project.run(&model, &["workflow", "run", "deputize:review"]).success();
    assert_has(model.requests()[0].all_text(), "one thing");

    project.write("~/.claude/workflows/mine.js", script("mine", "return agent('fail')"));
    project.run(&echo(), &["workflow", "run", "mine"]).exits(3);
    project.write(".claude/workflows/mine.js", script("mine", check));
    project.run(&model, &["-p", "--continue"]);
    project.run(&model, &["workflow", "run", "mine", "--continue"]);
    assert!(!project.exists("made"));
}
