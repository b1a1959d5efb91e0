//! Failures that a script's own exit code would hide.

use super::*;
use crate::permissions::delegating;

fn project() -> Project {
    let project = Project::new();
    project.write("pytest", "#!/bin/sh\necho '1 failed'; exit 4\n").write("sub/f", "a\nb\n");
    project.write("flaky_test.sh", "#!/bin/sh\ntest -e tried || { touch tried; exit 1; }\n");
    project.write("many.py", "for n in range(10**6): print(n)\n");
    project.sh("chmod +x pytest flaky_test.sh; seq 1 300000 > big");
    project
}

#[test]
fn a_hidden_failure_is_on_the_receipt_and_an_ordinary_pipe_is_a_success() {
    let cases = [
        ("./pytest 2>&1 | tail -5", 4),
        ("./pytest |& head -50", 4),
        ("cd . && ./pytest 2>&1 | grep failed | tail -1", 4),
        ("./pytest | tail; echo done", 4),
        ("./pytest; echo \"exit $?\"", 4),
        ("./pytest 2>/dev/null || true", 4),
        ("out=$(./pytest); echo \"$out\"", 4),
        ("(cd sub && ../pytest) | tee log", 4),
        ("time A=1 ./pytest | cat", 4),
        ("set -e; trap 'echo bye' EXIT; ./pytest | cat", 4),
        ("for n in 1 2; do ./pytest $n; done | cat", 4),
        ("python3 - <<'EOF' 2>&1 | tail -1\nraise SystemExit(7)\nEOF", 7),
        ("python3 -c '1/0' 2>&1 | head -20", 1),
        ("cat missing | wc -l", 1),
        ("grep a missing | wc -l", 2),
        ("no-such-program | cat", 127),
        ("false | true", 1),
        ("yes | head -1", 0),
        ("cat big | head", 0),
        ("cat big | sort -n | head -1", 0),
        ("git log | head", 0),
        ("echo big | xargs cat | head -1", 0),
        ("grep absent big | wc -l", 0),
        ("echo big | xargs grep absent | wc -l", 0),
        ("diff big sub/f | tail -1", 0),
        ("ls missing 2>/dev/null | wc -l", 0),
        ("python3 many.py | head -1", 0),
        ("python3 many.py 2>&1 | head -1", 0),
        ("if ./pytest | grep -q failed; then echo seen; fi", 0),
        ("while false | grep -q x; do :; done", 0),
        ("! ./pytest | grep -q passed", 0),
        ("cat missing | grep -q x || echo none", 0),
        ("rm missing || true; cat missing; echo done", 0),
        ("for f in sub big; do [ -d $f ] && echo $f; done | sort", 0),
        ("for n in 1 2; do ./flaky_test.sh && break; done; echo", 0),
    ];
    let tried = run_each(&project(), &cases.map(|(command, _)| command));
    let commands = tried.run.json()["agents"][0]["commands"].clone();
    for (at, (command, code)) in cases.into_iter().enumerate() {
        let result = &tried.results[at];
        assert_eq!(commands[at], json!({"command": command, "exit_code": code}), "{}", result.text);
        assert_eq!(result.is_error, code != 0, "{command}");
    }
    assert_has(&tried.results[0].text, "1 failed\nExit code 4 from `./pytest 2>&1`");
}

#[test]
fn a_watched_script_does_what_it_does_in_plain_bash() {
    let scripts = [
        "./pytest | tail -1 && echo then",
        "./pytest | cat; echo $? ${PIPESTATUS[@]}",
        "./pytest; echo $? | cat",
        "set -e; ./pytest | cat; echo on; ./pytest; echo never",
        "set -o pipefail; ./pytest | cat || echo caught $?",
        "set -e; f() { false; echo never; }; f | cat; echo on",
        "cd sub && cat f 2>&1 | wc -l; basename $PWD; cd ..",
        "false || cat sub/f 2>&1 | wc -l",
        "set -- x y; cat sub/f | sed \"s/a/$1/\"; ./pytest \"$@\"; echo $#",
        "cat <<EOF | tr a-z A-Z | sort\n$(echo é | cat) a | b\nEOF\necho after",
        "cat sub/f \\\n  | sort -r | # why\n  head -1; echo `cat sub/f | wc -l` \"a | b\"",
        "case b in a|b) cat sub/f|wc -l;; esac; echo $((1|2))",
        "exec 9>lock; ./pytest | cat; wc -c < lock",
        "A=1 ./pytest > out 2>&1; <out cat | wc -l",
    ];
    let project = project();
    let tried = run_each(&project, &scripts);
    for (script, result) in scripts.iter().zip(&tried.results) {
        let plain = project.command("bash").args(["-c", script]).output().unwrap();
        let printed = result.text.split("\nExit code").next().unwrap();
        assert_eq!(printed, String::from_utf8_lossy(&plain.stdout).trim_end(), "{script}");
    }
}

#[test]
fn the_footer_shows_a_failure_inside_a_pipe() {
    let model = delegating("general-purpose", &[Reply::bash("./pytest 2>&1 | tail -5")]);
    project().deputize(&model).args(BYPASS).ask("go").success();
    assert_has(&model.last().result().text, "failed_commands: `./pytest 2>&1 | tail -5` (exit 4)");
}

#[test]
fn a_check_fails_inside_a_pipe_unless_its_author_allows_that() {
    for (check, code) in [
        ("./pytest | tail", 3),
        ("./pytest | tail || exit 1", 3),
        ("./pytest; echo done", 3),
        ("diff big sub/f | tail -1", 3),
        ("./pytest || true", 0),
        ("./pytest; test $? = 4", 0),
        ("yes | head -1", 0),
    ] {
        let model = Server::new(|_| Reply::text("done"));
        assert_eq!(project().run(&model, &["-p", "go", "--check", check]).code, code, "{check}");
    }
}
