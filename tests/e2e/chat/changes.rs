//! `/diff` and `/rewind`, for what shell commands change.

use super::*;
use crate::permissions::BYPASS;

const UNDO: &str = "Undo what commands changed too?";

fn running(project: &Project, commands: &[&str]) -> (Terminal, Server) {
    let model =
        Server::script(commands.iter().map(|it| Reply::bash(it)).chain([Reply::text("All done")]));
    let chat = Terminal::start(launch(project, &model).args(BYPASS));
    chat.sees(IDLE).enter("go");
    (chat, model)
}

fn rewind(chat: &Terminal) -> &Terminal {
    chat.enter("/rewind").sees("Go back to before").enter("")
}

fn files(project: &Project) -> String {
    project.sh("find . -name .git -prune -o -type f -print | sort | while read -r f; do ls -l \"$f\" | cut -c1-10; cksum \"$f\"; done")
}

#[test]
fn what_commands_change_is_shown_and_taken_back_with_or_without_git() {
    for has_git in [true, false] {
        let project = if has_git { Project::new() } else { Project::without_git() };
        for file in ["clean", "dirty", "unseen", "src/moved", "run me", "crlf"] {
            project.write(file, format!("old {file}\n"));
        }
        project.write(".gitattributes", "crlf text eol=crlf\n").sh("chmod 755 'run me'");
        if has_git {
            project
                .commit("Files")
                .sh("rm crlf; git checkout crlf; git update-index --assume-unchanged unseen");
        }
        project
            .write("dirty", "old, and mine\n")
            .write("unseen", "old UNSEEN\n")
            .write("loose", "old\n");
        let before = files(&project);
        let edit = "for f in clean dirty unseen loose crlf; do sed s/old/new/ $f > t; cat t > $f; done; rm t";
        let commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm x; true";
        let (chat, _model) =
            running(&project, &[edit, "mv src lib; rm 'run me'; echo x > made", commit]);
        chat.ends_with("All done")
            .enter("/diff")
            .sees("- old clean")
            .sees("+ new clean")
            .press("q");
        rewind(chat.sees(IDLE)).sees(UNDO).sees("mv src lib").press("y").sees("Restored");
        assert_eq!(files(&project), before);
    }
}

#[test]
fn the_users_own_edits_stay_whenever_they_were_made() {
    let project = Project::new();
    for file in ["after", "agent", "between", "during"] {
        project.write(file, "old\n");
    }
    project.write(".gitignore", "flag*\n").commit("Files");
    let gate = Gate::default();
    let waits = "touch flag1; until [ -e flag2 ]; do sleep 0.01; done; echo new | tee agent after";
    let model = Server::script([
        Reply::bash("echo first > agent"),
        Reply::bash(waits).after(&gate),
        Reply::text("All done"),
    ]);
    let chat = Terminal::start(launch(&project, &model).args(BYPASS).arg("go"));
    model.wait_for(|requests| requests.len() == 2);
    project.write("between", "mine\n");
    gate.open();
    wait_until("the command runs", || project.exists("flag1"));
    project.write("during", "mine\n").write("flag2", "");
    chat.ends_with("All done");
    project.write("after", "mine\n");

    assert_lacks(rewind(&chat).sees(UNDO).screen(), "between");
    chat.press("c").sees("Which files stay").press("dur ").sees("[x] during").enter("");
    chat.sees("Restored agent.").sees("after was left alone").sees("during was left alone");
    assert_eq!(project.sh("cat after agent between during"), "mine\nold\nmine\nmine");
}

#[test]
fn a_file_whose_earlier_state_is_not_known_is_never_removed() {
    let project = Project::new();
    project.write(".gitignore", "notes\n").commit("Ignore");
    project.write("notes", "mine").write("large", vec![b'x'; 5 << 20]).sh("sleep 0.1");
    let (chat, _model) = running(&project, &[": > .gitignore; mv large moved"]);
    rewind(chat.ends_with("All done"))
        .sees(UNDO)
        .press("y")
        .sees("large, moved, notes were left alone");
    assert_eq!(project.sh("ls; cat .gitignore"), "moved\nnotes\nnotes");
}

#[test]
fn an_interrupted_command_is_taken_back_too() {
    let project = Project::new();
    let (chat, _model) = running(&project, &["echo x > half; sleep 1000"]);
    wait_until("the command has written", || project.exists("half"));
    rewind(chat.press(ESC).ends_with("Interrupted.")).sees(UNDO).press("y").sees("Restored half");
    assert!(!project.exists("half"));
}

#[test]
fn the_main_agent_knows_the_branch_and_no_filter_of_the_repository_runs_for_that() {
    let project = Project::new();
    project.write(".gitattributes", "* filter=x\n").write("a", "1").commit("Files");
    project.sh(
        "git switch -qc topic; git config filter.x.clean 'touch ../filtered; cat'; echo -n 2 > a",
    );
    let model = Server::new(|request| Reply::text(format!("Answer {}", request.turn)));
    project.run(&model, &["-p", "go"]).success();
    assert!(model.last().system.ends_with("\nGit, at the start: on the branch topic"));

    let chat = Terminal::start(launch(&project, &model).arg("--debug"));
    chat.sees(IDLE).press("go");
    wait_until("git has answered", || {
        project.sh("cat ~/.local/share/deputize/logs/*").contains("--porcelain")
    });
    chat.enter("").ends_with("Answer 0");
    let system = model.last().system.clone();
    assert_has(&system, "on the branch topic; uncommitted: a");
    assert!(!project.exists("../filtered"));
    project.git(&["switch", "-qc", "other"]);
    chat.enter("again").ends_with("Answer 1");
    assert_eq!(model.last().system, system);
}

#[test]
fn the_users_other_lines_stay_out_of_the_diff_and_survive_the_rewind() {
    let project = Project::new();
    project.write("code", "Abort\n1\n2\n3\n4\n5\n").commit("Code");
    let (chat, _model) = running(&project, &["echo Cancel > new; sed 1d code >> new; mv new code"]);
    chat.ends_with("All done");
    project.write("code", project.read("code") + "MINE\n");

    assert_lacks(chat.enter("/diff").sees("+ Cancel").screen(), "MINE");
    rewind(chat.press("q").sees(IDLE)).sees(UNDO).press("y").sees("Restored code");
    assert_eq!(project.read("code"), "Abort\n1\n2\n3\n4\n5\nMINE\n");
}

#[test]
fn a_file_that_was_kept_is_not_offered_by_a_later_rewind() {
    let project = Project::new();
    let replies = [Reply::text("First"), Reply::bash("echo x > kept"), Reply::text("All done")];
    let model = Server::script(replies);
    let chat = Terminal::start(launch(&project, &model).args(BYPASS));
    chat.sees(IDLE).enter("one").ends_with("First").enter("two").ends_with("All done");
    rewind(&chat).sees(UNDO).press("n").sees("kept was left alone").press("\x15");

    rewind(&chat);

    wait_until("it is back again", || chat.history().matches("is back to before").count() == 2);
    assert_eq!(project.read("kept"), "x\n");
}
