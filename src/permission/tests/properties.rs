use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

pub(in crate::permission) fn check<S: Strategy>(cases: S, test: impl Fn(S::Value)) {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&cases, |case| {
        test(case);
        Ok(())
    });
    result.unwrap();
}

pub(in crate::permission) fn joined(
    pieces: &'static [&'static str],
    separator: &'static str,
    most: usize,
) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 1..=most).prop_map(move |pieces| pieces.join(separator))
}

#[test]
fn a_command_is_found_however_it_is_nested() {
    #[rustfmt::skip]
    const AROUND: &[&str] = &[
        "make && @", "@ || make", "make | @", "make\n@", "( @ )", "{ @; }", "make $( @ )",
        "make \"a $( @ )\"", "make <( @ )", "if make; then @; fi", "while @; do make; done",
        "a=$( @ )", "for a in b; do @; done", "make > \"$( @ )\"", "f() { @; }",
    ];
    let world = World::new();
    let allow = world.allow("Bash(make *)");
    let deny = world.deny("Bash(x *)");
    check(prop::collection::vec(select(AROUND), 1..5), |layers| {
        let text = layers.iter().fold("x a".to_owned(), |inner, layer| layer.replace('@', &inner));
        world.expect(&allow, "Open", "Bash", &[&text]);
        world.expect(&deny, "Denied", "Bash", &[&text]);
    });
}

#[test]
fn suggested_rules_allow_the_call_and_no_other_program() {
    const PIECES: &[&str] =
        &["x", "y *", " ", " ", "'a b'", "\\*", ":*", " && ", "|", " > f", "$v", "(", ")", "é"];
    let world = World::new();
    check(joined(PIECES, "", 7).prop_map(|rest| format!("x {rest}")), |text| {
        let texts = world.with("Bash", &text, suggest_rules);
        let allow = texts.iter().map(|text| world.parse(text).unwrap()).collect();
        let rules = Rules { allow, ..Rules::default() };
        world.expect(&rules, "Allowed", "Bash", &[&text]);
        world.expect(&rules, "Open", "Bash", &["x other", "y other", &format!("z; {text}")]);
    });
}

#[test]
fn resolve_agrees_with_the_kernel() {
    let world = World::new();
    check(joined(&["..", ".", "src", "deep", "down", "out", "project"], "/", 5), |path| {
        let path = world.scope.cwd.join(path);
        assert_eq!(
            resolve(&path),
            path.canonicalize().unwrap_or_else(|_| resolve(&resolve(&path)))
        );
    });
}

#[test]
fn anchored_patterns_agree_with_gitignore() {
    let world = World::new();
    let patterns = joined(&["a", "b", "*", "**", "a*", "?.x", "[ab]"], "/", 4);
    check((patterns, joined(&["a", "b", "ab", "c.x"], "/", 4)), |(pattern, path)| {
        // Here `a/**` covers `a` itself too.
        let line = format!("/{}", pattern.trim_end_matches("/**"));
        let mut builder = ignore::gitignore::GitignoreBuilder::new(".");
        let git = builder.add_line(None, &line).unwrap().build().unwrap();
        let rules = world.deny(&format!("Read(/{pattern})"));
        let wanted = git.matched_path_or_any_parents(&path, false).is_ignore();
        assert_eq!(rules.hides(Path::new(&path), &world.scope), wanted);
    });
}

#[test]
fn no_text_makes_the_matcher_panic() {
    let world = World::new();
    let text = r#"[a-c~/.*?\[\]{}()$`'"\\<>|&;:=#! \né-]{0,20}"#;
    check(
        (select(&["Bash", "Read", "Edit", "Agent"][..]), text, text),
        |(tool, inside, subject)| {
            let rules = Vec::from_iter(world.parse(&format!("{tool}({inside})")));
            world.with(tool, &format!("cat {subject}"), |call| {
                let verdict = Rules { deny: rules.clone(), ..Rules::default() }.judge(call);
                let is_stopped = matches!(verdict, Verdict::Denied(_) | Verdict::AskRule(_));
                assert_eq!(catches(&rules, call).is_some(), is_stopped);
            });
        },
    );
}
