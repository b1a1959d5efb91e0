//! The parser against bash itself.

use std::process::{Command, Stdio};

use proptest::prop_oneof;

use super::parse::parse;
use crate::permission::tests::properties::{check, joined};

/// With no program to be found, bash only logs what it would have run.
const PRELUDE: &str = r#"PATH=/nonexistent; IFS=$'\1'
command_not_found_handle() { printf %s "$*" > "$LOG/$BASHPID"; }
trap wait EXIT; eval -- "$1""#;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "p", "q", "p ", "q ", " ", " ", "\t", "\n", ";", "&&", "||", "|", "'", "\"", "\\", "\\\n", "`",
    "$", "$(", "(", ")", "{", "}", "[", "]", "#", "=", "==", "!", ",", "-", "2", ">", "<", ">&", "~",
    "$v", "${v}", "'r s'", "\"r s\"", "$(q)", "`q`", "\"$(q)\"", "<<E", "<<'E'", "\nE\n", "<<<",
];

/// Pieces that are whole in themselves, so that long scripts parse too.
#[rustfmt::skip]
const PHRASES: &[&str] = &[
    " ", " ", " q", "r", "\nq ", "\n", "; q ", " && q ", " | q ", " \\\n", "\\r", "\\ ", "\\'", "\\\"",
    "'\\'", "''", "\"\"", "\"'\"", "\"\\\\\"", "\"r\n#\"", "\" $v \"", "\"r$\"", "\"\\$(q)\"", "$'r'",
    "$'\\\\'", "#r", " #'\n", "{}", "[r]", " == ", " =~ ", "r=", "$v", "${v:-r}", "$(q r)", "`q`",
    "\"$(q \")\")\"", "$(q #)\n)", " <(q)", " >f", " 2>&1", "2", " <<<r", " <<E\nq\nE\n", "-",
    " <<'E' | q\n'\nE\n", " <<-E\n\tE\n", "; (q)", "; { q; }", "\n[ r = r ]", "\nv=r ", "\n! q",
];

#[test]
fn what_is_read_is_what_bash_runs() {
    let version = Command::new("bash").args(["-c", "((BASH_VERSINFO >= 4))"]).status();
    if !version.is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this needs bash 4 or later");
    }
    check(prop_oneof![joined(PIECES, "", 8), joined(PHRASES, "", 8)], |rest| {
        let text = format!("p {rest}");
        let script = parse(&text);
        if script.unreadable.is_some() {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let log = tempfile::tempdir().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["--norc", "-c", PRELUDE, "bash", &text])
            .current_dir(&folder)
            .stdin(Stdio::null());
        bash.env_clear().env("HOME", "~").env("LOG", log.path()).output().unwrap();

        for entry in log.path().read_dir().unwrap() {
            let ran = std::fs::read_to_string(entry.unwrap().path()).unwrap();
            let is_foreseen = script.commands.iter().any(|command| {
                let known = command.words.iter().take_while(|word| word.is_literal());
                let known: Vec<&str> = known.map(|word| word.text.as_str()).collect();
                let ran: Vec<&str> = ran.split('\u{1}').collect();
                ran == known || (known.len() < command.words.len() && ran.starts_with(&known))
            });
            assert!(is_foreseen, "{text:?} ran {ran:?}");
        }
        for made in folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
            let mut targets = script.redirects.iter().map(|(_, word)| word);
            let is_foreseen = targets.any(|word| !word.is_literal() || made == *word.text);
            assert!(is_foreseen, "{text:?} wrote {made:?}");
        }
    });
}
