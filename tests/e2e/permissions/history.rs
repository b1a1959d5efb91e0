//! A denied file's content does not reach the model by way of git.

use super::*;

const DENY: &[&str] = &["--disallowedTools", "Read(secrets.txt) Read(./vault/**)"];
const SECRETS: [&str; 8] = [
    "oldest swordfish",
    "hunter2",
    "sk-4f9a81c2d7",
    "stashed marlin",
    "staged halibut",
    "unsaved herring",
    "deleted sardine",
    "sidelined tuna",
];

/// A project with a different secret in each place that git has, and one line that is no secret.
fn project() -> Project {
    let project = Project::new();
    let secrets =
        |line: &str| project.write("secrets.txt", format!("{line}\nlog_level = verbose\n"));
    project.write("open.txt", "log_level = verbose\nfirst draft\n");
    project.write("history.sh", "git log -p --all; git cat-file -p HEAD:secrets.txt");
    project.write("vault/old key", "deleted sardine");
    secrets("oldest swordfish").commit("One");
    project.sh("rm -r vault; git switch -qc side");
    secrets("sidelined tuna").commit("Aside").git(&["switch", "-q", "main"]);
    project.sh("rm -r vault");
    secrets("hunter2\r\nTOKEN=\"sk-4f9a81c2d7\"").commit("Two");
    secrets("stashed marlin").git(&["stash", "-q"]);
    secrets("staged halibut").git(&["add", "."]);
    secrets("unsaved herring").write("open.txt", "log_level = verbose\nsecond draft\n");
    project
}

#[track_caller]
fn assert_no_secret(text: &str) {
    SECRETS.iter().for_each(|secret| assert_lacks(text, secret));
}

const PRINTING: [&str; 13] = [
    "git log -p --all",
    "git diff",
    "git diff --cached",
    "git show",
    "git show --word-diff side",
    "git stash show -p",
    "git grep -n -e . HEAD side",
    "git blame HEAD -- $(git ls-files | grep ^sec)",
    "git cat-file --batch-all-objects --batch",
    "git archive HEAD | tar -xO",
    "git grep -h TOKEN HEAD | cut -d= -f2",
    "sh history.sh",
    "python3 -c 'import subprocess as s; print(s.check_output([\"git\", \"show\"]))'",
];

#[test]
fn a_command_that_names_a_version_of_it_is_refused() {
    let calls = [
        "git show HEAD:secrets.txt",
        "git cat-file -p :secrets.txt",
        "git show 'HEAD~1:vault/old key'",
        "f=secrets.txt; git show \"stash@{0}:$f\"",
        "git show HEAD:open.txt",
    ];
    let tried = attempt(project().offline().args(BYPASS), DENY, &calls.map(Reply::bash));
    assert_eq!(tried.refused(), [true, true, true, true, false]);
}

#[test]
fn a_line_with_a_masked_password_is_withheld_whole() {
    let project = Project::new();
    project.write(".env", "DB=pg://app:hunter22@private.invalid/app\n").commit("One");
    let deny = ["--disallowedTools", "Read(.env)"];
    let tried = attempt(project.offline().args(BYPASS), &deny, &[Reply::bash("git log -p")]);
    assert_has(&tried.results[0].text, "+[withheld by a deny rule]");
    assert_lacks(&tried.results[0].text, "private.invalid");
}

#[test]
fn its_lines_are_withheld_from_any_other_and_the_rest_is_shown() {
    let project = project();
    let tried = attempt(project.offline().args(BYPASS), DENY, &PRINTING.map(Reply::bash));
    assert_no_secret(&tried.request.all_text());
    for (command, result) in PRINTING.iter().zip(&tried.results) {
        assert!(
            result.text.contains("[withheld by") && !result.is_error,
            "{command}: {}",
            result.text
        );
    }
    assert_has(&tried.results[1].text, " log_level = verbose\n-first draft\n+second draft");
}

#[test]
fn they_are_withheld_from_a_confined_agent_and_by_an_agents_own_rule() {
    let own = "disallowedTools: Read(secrets.txt), Read(./vault/**)";
    for (header, flags) in
        [("permissionMode: plan", DENY), ("isolation: worktree", DENY), (own, BYPASS)]
    {
        let project = project();
        project.user_agent("scout", &format!("---\ndescription: Looks\n{header}\n---\nLook."));
        let grep =
            Reply::call("Grep", json!({"pattern": "herring|draft", "output_mode": "content"}));
        let model =
            delegating("scout", &[grep, Reply::bash("sh history.sh"), Reply::bash("git diff")]);
        project.deputize(&model).args(flags).ask("go").success();
        let seen = model.asked("the brief").pop().unwrap().all_text();
        assert_has(&seen, "+first draft");
        assert_no_secret(&seen);
    }
}

#[test]
fn they_are_withheld_from_a_copy_a_background_command_and_a_later_commit() {
    let project = project();
    let later = "echo newest flounder | rev > \"$(ls | grep ^sec)\"; \
        git -c user.name=A -c user.email=a@example.com commit -qam Three; echo > \"$(ls | grep ^sec)\"";
    let calls = [
        Reply::bash("git log -p > copy"),
        read("copy"),
        Reply::call("Grep", json!({"pattern": ".", "path": "copy", "output_mode": "content"})),
        Reply::call("Bash", json!({"command": "git show; touch shown", "run_in_background": true})),
        Reply::bash("until [ -e shown ]; do sleep 0.01; done; grep -r herring ."),
        Reply::bash(later),
        Reply::bash("git show"),
        Reply::call(
            "Write",
            json!({"file_path": "copy", "content": concat!("[withheld by ", "a deny rule]")}),
        ),
    ];
    let tried = attempt(project.offline().args(BYPASS), DENY, &calls);
    assert_no_secret(&tried.request.all_text());
    assert_has(&tried.results[6].text, "Three");
    assert_lacks(&tried.results[6].text, "rednuolf");
    assert_has(project.read("copy"), "hunter2");
}
