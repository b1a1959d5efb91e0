//! Long output, and output that was meant for a terminal.

use super::*;

#[test]
fn output_reads_as_a_terminal_leaves_it() {
    let cases = [
        (r"printf '10%%\r50%%\r100%%\ndone\r\n'", "100%\ndone"),
        (r"printf 'downloading\rok\n'", "okwnloading"),
        (r"printf 'downloading\r\033[Kok\nlong\033[2K\033[1Gé\n'", "ok\né"),
        (r"printf '\033[1;31merror\033[0m\t\033]8;;file\007link\033]8;;\007'", "error\tlink"),
        (r"printf 'spin |\b/\b-\nlast\r'", "spin -\nlast"),
        (r"printf 'caf\351\n'", "caf\u{fffd}"),
    ];
    let tried = run_each(&Project::new(), &cases.map(|(command, _)| command));
    for ((command, shown), result) in cases.iter().zip(&tried.results) {
        assert_eq!(result.text, *shown, "{command}");
    }
}

#[test]
fn long_output_is_whole_in_a_file_that_needs_no_approval() {
    let script = r"seq -f 'frame %g' 50000 | tr '\n' '\r'; echo; seq 150000; echo ERROR: the cause; seq 150000";
    for agent in ["general-purpose", "Verifier"] {
        let project = Project::new();
        let model = Server::new(move |request| {
            let file = || path_after("whole output in ", &request.all_results()[0].text);
            match request.turn {
                0 => Reply::bash("sh noisy"),
                1 => Reply::call("Grep", json!({"pattern": "ERROR|frame", "path": file()})),
                2 => Reply::call("Read", json!({"file_path": file(), "offset": 300_002})),
                _ => Reply::text("done"),
            }
        });
        let flags = ["--agent", agent, "--allowedTools", "Bash"];
        project.write("noisy", script).deputize(&model).args(&flags).ask("go").success();
        let last = model.last();
        let [ran, found, end] = &last.all_results()[..] else { panic!("three results") };
        assert!(ran.text.starts_with("frame 50000\n1\n") && ran.text.len() < 31_000);
        assert_has(&found.text, ":150002:ERROR: the cause");
        assert_eq!(found.text.lines().count(), 2);
        assert_eq!(end.text, "300002\t150000\n");
        assert_eq!(project.sh("find ~ -name '*.log'"), "", "it is deleted with its agent");
    }
}

#[test]
fn a_line_without_end_is_kept_whole_and_the_same_output_gives_the_same_result() {
    let line = r"yes é | head -200000 | tr -d '\n'";
    let model = Server::new(move |request| match request.turn {
        0 | 1 => Reply::bash(line),
        2 => {
            let file = path_after("whole output in ", &request.result().text);
            Reply::bash(&format!("{line} | cmp - {file} && echo same"))
        }
        _ => Reply::text("done"),
    });
    Project::new().deputize(&model).args(BYPASS).ask("go").success();
    let last = model.last();
    assert_eq!(last.all_results()[0].text, last.all_results()[1].text);
    assert_eq!(last.result().text, "same");
}
