//! The `/commands`, and the first start.

use super::*;
use crate::programs::faults::{claude_says, install};

fn counting() -> Server {
    Server::new(|request| priced(Reply::text(format!("Answer {}", request.turn))))
}

#[test]
fn help_lists_the_commands_a_skill_is_one_and_a_wrong_one_reaches_no_model() {
    let (project, model) = (Project::new(), counting());
    let skill = "---\nname: greet\ndescription: Says hello\n---\nGreet $ARGUMENTS warmly.";
    project.write(".claude/skills/greet/SKILL.md", skill);
    let chat = Terminal::chat(&project, &model);
    assert_snapshot!("help", steady(&chat.enter("/help").sees("Ctrl-C twice").history()));
    chat.enter("/zzz").sees("no command, skill or workflow /zzz");
    chat.press("/gre").sees("Says hello").press("\t").enter("Ada").ends_with("Answer 0");
    assert_has(&model.requests()[0].first_user_text, "Greet Ada warmly.");
}

#[test]
fn cost_is_the_sum_over_the_tree_and_model_changes_the_main_agent() {
    let replies = [Reply::delegate("Explore", "BRIEF"), Reply::text("Found"), Reply::text("Done")];
    let model = Server::script(replies.map(priced).into_iter().chain([Reply::text("On haiku")]));
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    let screen = chat.enter("go").ends_with("● Done").enter("/cost").sees("Total").screen();
    assert_snapshot!("cost", screen[screen.find("› /cost").unwrap()..]);
    chat.enter("/model nowhere/x").sees("✗").enter("/model").sees("Fast and cheap");
    chat.enter("haiku").sees("The main agent runs on").enter("next").ends_with("On haiku");
    assert_has(&model.last().model, "haiku");
}

#[test]
fn rewind_undoes_a_subagent_s_edits_but_not_a_file_that_changed_since() {
    let model = Server::script([
        Reply::text("First answer"),
        Reply::delegate("general-purpose", "BRIEF"),
        write("a.txt", "new a\n")
            .and_call("Write", json!({"file_path": "b.txt", "content": "new b\n"})),
        Reply::text("Written"),
        Reply::text("Second answer"),
        Reply::text("Third answer"),
    ]);
    let project = Project::new();
    let chat = Terminal::chat(&project, &model);
    chat.press(SHIFT_TAB).enter("first").ends_with("First answer");
    chat.enter("second").ends_with("Second answer").enter("/diff").sees("Esc back");
    assert_snapshot!("diff", chat.screen());
    project.write("b.txt", "mine\n");
    chat.press("q").sees(IDLE).enter("/rewind").sees("Go back to before").enter("");
    chat.sees("b.txt was left alone").sees("Commits").enter(" try").ends_with("Third answer");
    assert!(!project.exists("a.txt"));
    assert_eq!(project.read("b.txt"), "mine\n");
    assert_has(&model.last().last_user_text, "second try");
    assert_has(model.last().all_text(), "First answer");
    assert_lacks(model.last().all_text(), "Second answer");
}

#[test]
fn clear_starts_anew_resume_goes_back_and_compact_summarises() {
    let replies = ["Apples", "Pears", "SUMMARY of fruit", "Plums"].map(Reply::text);
    let (project, model) = (Project::new(), Server::script(replies));
    let chat = Terminal::chat(&project, &model);
    chat.enter("first topic").ends_with("Apples").enter("/clear").sees("A new conversation");
    chat.enter("second topic").ends_with("Pears");
    assert_lacks(model.last().all_text(), "first topic");
    chat.enter("/resume").sees("type to filter").enter("first");
    wait_until("it is shown again", || chat.history().matches("Apples").count() == 2);
    chat.enter("/compact keep fruit").ends_with("summarised");
    assert_has(model.last().all_text(), "Apples");
    assert_has(model.last().all_text(), "keep fruit");
    chat.enter("more").ends_with("Plums");
    assert_has(model.last().all_text(), "SUMMARY of fruit");
}

#[test]
fn an_agent_is_created_with_guidance_edited_and_used_at_once() {
    let model = Server::script([Reply::text("You count words."), Reply::text("Nine words")]);
    let project = Project::new();
    project.write("~/editor", "echo 'Be brief.' >> \"$1\"");
    let editor = format!("sh {}", project.path("~/editor").display());
    let chat = Terminal::start(launch(&project, &model).env("EDITOR", editor));
    assert_snapshot!(
        "agents",
        steady(&chat.sees(IDLE).enter("/agents").sees("New agent…").screen())
    );
    chat.enter("").sees("1 of 6").enter("").sees("2 of 6").enter("../bad").sees("✗");
    chat.enter("counter").sees("3 of 6").enter("Counts words").sees("4 of 6").enter("");
    chat.sees("5 of 6").enter(DOWN).sees("6 of 6").enter("").sees("Edit it now?").press("y");
    wait_until("it is edited", || {
        project.read(".deputize/agents/counter.md").contains("Be brief.")
    });
    chat.sees(IDLE)
        .enter("/agents")
        .sees("New agent…")
        .enter("counter")
        .sees("e edit")
        .sees("strict");
    chat.press("q").sees(IDLE).enter("@counter this file").ends_with("Nine words");
    assert_has(&model.last().system, "You count words.");
    assert_has(&model.last().system, "Be brief.");
}

#[test]
fn a_first_start_takes_a_pasted_key_and_never_shows_it() {
    let (project, model, key) = (Project::new(), counting(), "sk-ant-pasted-for-a-test");
    let start = || {
        // With no `PATH`, no coding agent of this machine is on offer.
        Terminal::start(launch(&project, &model).env_remove("ANTHROPIC_API_KEY").env_remove("PATH"))
    };
    let chat = start();
    chat.sees("Choose a model");
    #[cfg(feature = "local")]
    assert_snapshot!("first_start", steady(&chat.screen()));
    chat.enter("").sees("Your API key").paste(&format!("{key}\n")).enter("").sees("The key works");
    chat.sees(IDLE).enter("go").ends_with("Answer 0");
    assert_eq!(model.last().header("x-api-key"), Some(key));
    assert_lacks(chat.raw(), "pasted-for");
    start().sees(IDLE);
}

#[test]
fn a_first_start_offers_an_installed_agent_whose_process_then_serves_every_prompt() {
    let project = Project::new();
    let script = format!("while read -r _; do n=$((n + 1)); {}; done", claude_says("Prompt '$n'"));
    let path = install(&project, "claude", &script);
    let chat = Terminal::start(project.command(program()).env("PATH", path));
    chat.sees("Use claude-code").enter("claude-code").sees("runs on claude-code").sees(IDLE);
    chat.enter("one").ends_with("Prompt 1");
    chat.enter("two").ends_with("Prompt 2");
}

#[test]
fn rewind_restores_a_file_whose_secret_the_store_does_not_have() {
    let edit = json!({"file_path": "keys.txt", "old_string": "A=1", "new_string": "A=2"});
    let model = Server::script([
        Reply::call("Read", json!({"file_path": "keys.txt"})),
        Reply::call("Edit", edit),
        Reply::text("Edited"),
    ]);
    let (project, before) = (Project::new(), format!("KEY={KEY}\nA=1\n"));
    let chat = Terminal::chat(project.write("keys.txt", &before), &model);
    chat.press(SHIFT_TAB).enter("go").ends_with("Edited");
    chat.enter("/rewind").sees("Go back to before").enter("").sees("Restored keys.txt");
    assert_eq!(project.read("keys.txt"), before);
}

#[test]
fn a_patch_is_approved_file_by_file_and_rewound_whole() {
    let patch =
        "*** Begin Patch\n*** Update File: run.sh\n*** Move to: go.sh\n-old\n+new\n*** End Patch";
    let model = Server::script([
        Reply::call("Read", json!({"file_path": "run.sh"})),
        Reply::call("apply_patch", json!({"input": patch})),
        Reply::text("Patched"),
    ]);
    let project = Project::new();
    project.config("model = \"claude-p\"\nmodels.\"anthropic/claude-p\".apply_patch = true");
    project.write("run.sh", "old\n").sh("chmod 700 run.sh");
    let chat = Terminal::chat(&project, &model);
    chat.enter("go").sees("go.sh (new)").sees(ASKING).press("y").sees("- old").sees(ASKING);
    assert!(!project.exists("go.sh"));
    chat.press("y").ends_with("Patched");
    assert_eq!(project.sh("ls; cat go.sh"), "go.sh\nnew");
    chat.enter("/rewind").sees("Go back to before").enter("").sees("Restored go.sh");
    assert_eq!(project.sh("ls; cat run.sh; find run.sh -perm 700"), "run.sh\nold\nrun.sh");
}
