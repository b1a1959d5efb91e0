//! "Where is X defined?", in two code bases by other people.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use super::on_real_model;
use crate::support::*;

/// Symbols that are defined once, with the file.
type Symbols = [(&'static str, &'static str); 10];

const REGEX_SYNTAX: Symbols = [
    ("IntervalSet", "hir/interval.rs"),
    ("LookSet", "hir/mod.rs"),
    ("PreferenceTrie", "hir/literal.rs"),
    ("Translator", "hir/translate.rs"),
    ("is_meta_character", "lib.rs"),
    ("Spans", "error.rs"),
    ("Utf8Sequences", "utf8.rs"),
    ("NestLimiter", "ast/parse.rs"),
    ("SimpleCaseFolder", "unicode.rs"),
    ("canonical_gencat", "unicode.rs"),
];
const ASYNCIO: Symbols = [
    ("_ipaddr_info", "base_events.py"),
    ("TimerHandle", "events.py"),
    ("IncompleteReadError", "exceptions.py"),
    ("wrap_future", "futures.py"),
    ("BoundedSemaphore", "locks.py"),
    ("LifoQueue", "queues.py"),
    ("StreamReaderProtocol", "streams.py"),
    ("run_coroutine_threadsafe", "tasks.py"),
    ("DatagramProtocol", "protocols.py"),
    ("_SelectorSocketTransport", "selector_events.py"),
];

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().into()
}

/// The crate, in the version that this package's lock file has.
fn regex_syntax() -> Project {
    let listing = printed(Command::new(env!("CARGO")).args(["metadata", "--format-version=1"]));
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let packages = listing["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "regex-syntax").unwrap();
    copy_of(Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap())
}

/// The package in Python's standard library.
fn asyncio() -> Project {
    let script = "import asyncio; print(asyncio.__path__[0])";
    copy_of(&PathBuf::from(printed(Command::new("python3").args(["-c", script]))))
}

fn copy_of(folder: &Path) -> Project {
    let project = Project::new();
    let mut copy = project.command("cp");
    assert!(copy.arg("-R").arg(folder.join(".")).arg(".").status().unwrap().success());
    project.write(".gitignore", "__pycache__\n");
    project
}

/// Whether the first file that `answer` names is `file`.
fn names_first(answer: &str, file: &str) -> bool {
    let paths = regex::Regex::new(r"[\w/.-]+\.(rs|py)\b").unwrap();
    paths.find(answer).is_some_and(|path| Path::new(path.as_str()).ends_with(file))
}

#[test]
#[ignore = "needs a real model"]
fn explore_names_the_file_that_defines_a_symbol() {
    for (name, project, symbols) in
        [("regex-syntax", regex_syntax(), REGEX_SYNTAX), ("asyncio", asyncio(), ASYNCIO)]
    {
        let (mut right, mut seconds) = (0, Vec::new());
        for (symbol, file) in symbols {
            let (question, start) =
                (format!("@Explore where is {symbol} defined?"), Instant::now());
            let answer = on_real_model(&project).run(&["-p", &question]).stdout;
            let (is_right, took) = (names_first(&answer, file), start.elapsed().as_secs_f64());
            println!("= {is_right:5} {took:3.0} s  {symbol}");
            right += usize::from(is_right);
            seconds.push(took);
        }
        seconds.sort_by(f64::total_cmp);
        println!("= {name}: {right} of 10, median {:.0} s", seconds[4].midpoint(seconds[5]));
        assert!(right >= 8);
    }
}

#[test]
#[ignore = "needs a real model"]
fn the_main_agent_delegates_when_asked_in_words() {
    let (project, start) = (asyncio(), Instant::now());
    let run = on_real_model(&project).ask("Use the Explore subagent to find LifoQueue.").success();
    println!("= {:.0} s", start.elapsed().as_secs_f64());
    assert_eq!(run.receipt("Explore")["status"], "completed");
    assert!(names_first(run.json()["result"].as_str().unwrap(), "queues.py"));
}
