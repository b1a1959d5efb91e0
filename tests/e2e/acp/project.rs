//! Requests about a folder, with no session open.

use super::*;

#[test]
fn a_new_agent_is_drafted_written_and_offered() {
    let (project, model) = (Project::new(), Server::script([Reply::text("You check links.")]));
    let mut editor = Editor::connect(&project, &model);
    let agent = json!({"name": "linker", "description": "Checks links", "readOnly": true});
    let request = json!({"cwd": project.path("."), "agent": agent});
    let created = editor.call("_deputize/create", request.clone());
    let text = std::fs::read_to_string(created["result"]["path"].as_str().unwrap()).unwrap();
    ["You check links.", "Edit, Write"].iter().for_each(|part| assert_has(&text, part));
    let offered = editor.call("_deputize/agents", json!({"cwd": project.path(".")}));
    assert_has(offered.to_string(), r#""handle":"linker""#);

    assert_has(error(&editor.call("_deputize/create", request)), "already exists");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn problems_in_agent_files_come_with_their_lines() {
    let (project, model) = (Project::new(), Server::script([]));
    project.agent("odd", "---\nname: odd\ndescription: Odd\ntools: Read, Teleport\n---\nGo.");
    let mut editor = Editor::connect(&project, &model);
    let found = editor.call("_deputize/problems", json!({"cwd": project.path(".")}));
    let problem = &found["result"]["problems"][0];
    assert_eq!(problem["line"], 4);
    assert_has(problem["message"].to_string(), "Teleport");
}

#[test]
fn only_conversations_with_a_prompt_are_listed() {
    let (project, model) = (Project::new(), Server::script([Reply::text("Hi.")]));
    let mut editor = Editor::plain(&project, &model);
    let folder = json!({"cwd": project.path(".")});
    assert_eq!(editor.call("session/list", folder.clone())["result"]["sessions"], json!([]));
    editor.prompt("Say hello");
    let listed = &editor.call("session/list", folder)["result"]["sessions"][0];
    assert_eq!([&listed["sessionId"], &listed["title"]], [&editor.session, &json!("Say hello")]);
}
