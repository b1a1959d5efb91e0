//! Grep and Glob find what is there, or say what they skipped.

use super::*;

fn grep(pattern: &str) -> Reply {
    Reply::call("Grep", json!({"pattern": pattern}))
}

fn glob(pattern: &str) -> Reply {
    Reply::call("Glob", json!({"pattern": pattern}))
}

#[track_caller]
fn assert_results(program: Deputize, cases: &[(Reply, &str)]) {
    let calls: Vec<Reply> = cases.iter().map(|(call, _)| call.clone()).collect();
    let tried = attempt(program, &[], &calls);
    let got: Vec<&str> = tried.results.iter().map(|result| result.text.trim_end()).collect();
    assert_eq!(got, cases.iter().map(|(_, wanted)| *wanted).collect::<Vec<_>>());
}

#[test]
fn files_that_are_not_plain_text_are_searched() {
    let project = Project::new();
    let utf16: Vec<u8> = "\u{feff}wide é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("log.txt", "one\0two\nstray\n").write("wide.txt", utf16);
    project.write("late.txt", "line\n".repeat(30_000) + "\0\nlate\n");
    project.write("program", b"\x7fELF\0\0\0\x01\0symbol\0");
    project.write("min.js", format!("{}far{}", "a".repeat(9000), "b".repeat(9000)));
    let far = format!("min.js:1:…{}far{}…", "a".repeat(100), "b".repeat(197));
    let cases = [
        (grep("stray"), "log.txt:2:stray"),
        (read("log.txt"), "1\tone\0two\n2\tstray"),
        (grep("late"), "late.txt:30002:late"),
        (grep("wide"), "wide.txt:1:wide é"),
        (read("wide.txt"), "1\twide é"),
        (grep("symbol"), "program: a binary file that matches"),
        (grep("far"), &far),
        (grep("absent"), "No matches."),
    ];
    assert_results(project.offline(), &cases);
}

#[test]
fn a_search_says_what_it_skipped() {
    let project = Project::new();
    project.write(".gitignore", "build/\n").write("build/report.txt", "FAILED\n");
    // It is outside the repository, so git does not obey it either.
    project.write("../.gitignore", "*\n").write("source.rs", "code\n");
    let ignored = "[Git-ignored files match, which `ignored: true` includes: build/report.txt]";
    let (no_text, no_files) =
        (format!("No matches.\n{ignored}"), format!("No files match.\n{ignored}"));
    let with_ignored = Reply::call("Grep", json!({"pattern": "FAILED", "ignored": true}));
    let cases = [
        (grep("code"), "source.rs:1:code"),
        (grep("FAILED"), &no_text),
        (glob("*.txt"), &no_files),
        (with_ignored, "build/report.txt:1:FAILED"),
    ];
    assert_results(project.offline(), &cases);

    project.write("../shared.md", "far\n").write(".env", "hidden\n");
    project.sh("ln -s ../shared.md linked.md; truncate -s 17M disk.img");
    let skipped = "No matches.\n[Not searched: disk.img (binary, and over 16 MiB)]\n\
        [Links not followed; give one as `path`: linked.md]\n\
        [Git-ignored files were skipped; `ignored: true` includes them.]\n\
        [Files that you may not read were skipped.]";
    let cases = [(grep("far|hidden"), skipped), (glob("*.md"), "linked.md")];
    assert_results(project.offline().args(&["--disallowedTools", "Read(.env)"]), &cases);
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_agent_finds_what_its_commands_wrote() {
    let project = Project::new();
    project.write(".gitignore", "build/\n").write("src/kept", "word\n");
    project.write("src/changed", "word old\n").write("src/deleted", "word\n").commit("Files");
    let verifier = || project.offline().args(&["--agent", "Verifier"]);
    let in_build = Reply::call("Grep", json!({"pattern": "FAILED", "path": "build"}));
    let mut cases = vec![
        (Reply::bash("mkdir -p build; echo FAILED > build/out"), None),
        (in_build, Some("build/out:1:FAILED")),
        (glob("build/*"), Some("build/out")),
        (
            grep("FAILED"),
            Some(
                "No matches.\n[Git-ignored files match, which `ignored: true` includes: build/out]",
            ),
        ),
    ];
    if project.offline().run(&["doctor"]).stdout.contains("namespaces:") {
        cases.extend([
            (Reply::bash("echo word new | tee src/changed src/made; rm src/deleted"), None),
            (grep("word"), Some("src/changed:1:word new\nsrc/kept:1:word\nsrc/made:1:word new")),
            (glob("src/*"), Some("src/changed\nsrc/kept\nsrc/made")),
            (grep("old"), Some("No matches.")),
        ]);
    }
    let (calls, wanted): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (result, wanted) in attempt(verifier(), &[], &calls).results.iter().zip(wanted) {
        assert!(!result.is_error, "{}", result.text);
        assert_eq!(result.text, wanted.unwrap_or(&result.text));
    }
}
