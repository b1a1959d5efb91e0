//! `deputize agents`.

use super::{agents, file, listed};
use crate::support::*;

#[test]
fn list_gives_the_winners_and_what_they_shadow() {
    let project = Project::new();
    project.write(
        ".claude/agents/a.md",
        file("plan", "model: opus\ntools: read_file\ninvocation: strict"),
    );
    project.user_agent("p", &file("Plan", "")).agent("bad", "---\n");
    assert_eq!(
        listed(&project),
        [json!({
            "name": "plan", "description": "Does plan work.", "source": "project",
            "path": project.path(".claude/agents/a.md"), "format": "claude", "tools": ["Read"],
            "disallowed_tools": [], "model": "opus", "invocation": "strict", "read_only": true,
            "warnings": [],
        })]
    );
    let run = agents(&project, &["list"]).success();
    for part in
        ["opus", "strict", "shadows ~/.config/deputize/agents/p.md, the built-in", "Code-reviewer"]
    {
        assert_has(&run.stdout, part);
    }
    assert_has(run.stderr, "bad.md");
}

#[test]
fn show_gives_the_agent_as_it_will_run() {
    let (project, model) = (Project::new(), Server::script([]));
    let header = "model: haiku\ntools: Read, Edit, Bash\ndisallowedTools: Edit, Write\n\
                  hooks: {Stop: [{hooks: [{command: ./notify}]}]}";
    project.agent("a", &(file("a", header) + "\x1b[2J"));
    let shown = project.run(&model, &["agents", "show", "@A"]).success().stdout;
    for part in
        ["anthropic/claude-haiku", "Read, Bash\n", "read-only", "deputize trust", "You are a."]
    {
        assert_has(&shown, part);
    }
    ["./notify", "\x1b"].iter().for_each(|part| assert_lacks(&shown, part));
    assert_has(agents(&project, &["show", "a", "--trust"]).success().stdout, "Stop: ./notify");
    assert_has(agents(&project, &["show", "explor"]).exits(2).stderr, "Explore");
}

#[test]
fn check_names_the_place_and_the_fix() {
    let project = Project::new();
    assert_eq!(agents(&project, &["check", "--json"]).success().json(), json!([]));
    project.write(".claude/skills/style/SKILL.md", "Be brief.");
    project
        .agent("a", &file("a", "modle: haiku\ntools: Raed, Bash\nskills: styl\nmcpServers: [db]"));
    project
        .agent("b", "---\nname: A\n---\nTwin.")
        .agent("c", "---\nname: c\nmodel: nowhere/big\n---\nVague.");
    project
        .write(".verdent/subagents/v.md", file("v", ""))
        .write("AGENTS.md", "## reviewer\nReviews.");
    let said = agents(&project, &["check"]).stdout;
    for (place, message) in [
        ("agents/a.md:4", "did you mean `model`?"),
        ("agents/a.md:5", "did you mean `Read`?"),
        ("agents/a.md:5", "can still write through Bash"),
        ("agents/a.md:6", "no skill `styl`; did you mean `style`?"),
        ("agents/a.md:7", "no MCP server `db`"),
        ("agents/b.md:2", "duplicate name"),
        ("agents/c.md:2", "no `description`"),
        ("agents/c.md:3", "nowhere"),
        ("subagents/v.md:2", "no invocation policy"),
        ("AGENTS.md:1", "# Subagents"),
    ] {
        let is_it = |report: &str| report.contains(place) && report.contains(message);
        assert!(said.split("\n\n").any(is_it), "{place} {message} in:\n{said}");
    }
    agents(&project, &["check", ".deputize/agents/a.md", "AGENTS.md"]).success();

    project.write("draft.md", file("d", "maxTurns: lots"));
    let problems = agents(&project, &["check", "--json", "draft.md", "gone.md"]).exits(1).json();
    assert_eq!([&problems[0]["path"], &problems[0]["level"]], ["draft.md", "error"]);
    assert_has(problems[1]["message"].to_string(), "cannot be read");
}

#[test]
fn new_writes_a_file_that_loads_and_never_overwrites() {
    let project = Project::new();
    let description = "Use when: \"anything\" #1\n---\ntools: Bash";
    let new = |name: &str, more: &[&str]| {
        agents(
            &project,
            &[&["new", name, "--description", description, "--prompt", "Look."], more].concat(),
        )
    };
    new(
        "scout",
        &["--tools", "Read,Bash(git log *)", "--model", "haiku", "--read-only", "--strict"],
    )
    .success();
    let agent = listed(&project).remove(0);
    assert_eq!(
        [&agent["description"], &agent["model"], &agent["invocation"]],
        [description, "haiku", "strict"]
    );
    assert_eq!(
        (&agent["tools"], &agent["read_only"]),
        (&json!(["Read", "Bash(git log *)"]), &json!(true))
    );

    let before = project.read(".deputize/agents/scout.md");
    assert_has(new("scout", &[]).exits(2).stderr, "already");
    assert_eq!(project.read(".deputize/agents/scout.md"), before);
    new("../out", &[]).exits(2);
    assert_has(
        new("mine", &["--user", "--tools", "Raed"]).success().stdout,
        "did you mean `Read`?",
    );
    assert!(project.exists("~/.config/deputize/agents/mine.md"));
    assert_has(agents(&project, &["new", "vague"]).exits(2).stderr, "--describe");
}

#[test]
fn new_has_the_model_draft_the_prompt() {
    let (project, model) = (Project::new(), Server::script([Reply::text("You hunt typos.")]));
    project.run(&model, &["agents", "new", "typos", "--describe", "Finds typos in docs"]).success();
    assert!(model.last().asks("Finds typos in docs") && model.last().tools.is_empty());
    assert!(project.read(".deputize/agents/typos.md").ends_with("---\nYou hunt typos.\n"));

    let model = Server::new(|_| Reply::error(400, "not today"));
    assert_has(
        project.run(&model, &["agents", "new", "x", "--describe", "y"]).exits(1).stderr,
        "not today",
    );
    assert!(!project.exists(".deputize/agents/x.md"));
}
