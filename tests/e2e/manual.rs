//! The manual agrees with the files and flags that exist.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let files = ignore::Walk::new(env!("CARGO_MANIFEST_DIR")).flatten().map(|it| it.into_path());
    let is_page = |path: &PathBuf| {
        let in_docs = path.parent().is_some_and(|folder| folder.ends_with("docs"));
        path.ends_with("README.md") || in_docs && path.extension().is_some_and(|it| it == "md")
    };
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    files.filter(is_page).map(read).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let text = std::fs::read_to_string(page).unwrap();
    text.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let (mut links, mut broken) = (0, Vec::new());
    for (page, text) in pages() {
        for event in Parser::new(&text) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            if !is_there && !dest_url.contains("://") {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
            links += 1;
        }
    }
    assert!(links > 50 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_flag_of_a_run_is_in_the_manual() {
    let help = Project::new().offline().run(&["--help"]).success().stdout;
    let manual: String = pages().into_iter().map(|(_, text)| text).collect();
    let flags = regex::Regex::new(r"(?m)^ {6}(--[\w-]+)").unwrap();
    assert!(flags.find_iter(&help).count() > 20);
    for flag in flags.find_iter(&help) {
        assert_has(&manual, flag.as_str().trim());
    }
}

#[test]
fn each_commands_help_starts_with_its_line_in_the_list() {
    let help = |words: &[&str]| Project::new().offline().run(words).success().stdout;
    let all = help(&["--help"]);
    let listed = regex::Regex::new(r"(?m)^  ([a-z]+) {2,}([A-Z]\w+ ?\w*)").unwrap();
    assert!(listed.find_iter(&all).count() > 10);
    for (_, [name, about]) in listed.captures_iter(&all).map(|it| it.extract()) {
        let words = if name == "help" { ["help", name] } else { [name, "--help"] };
        assert!(help(&words).starts_with(about), "{name}");
    }
}
