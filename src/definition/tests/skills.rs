//! Skills and their arguments.

use super::*;

pub fn skill(text: &str, trusted: bool) -> Skill {
    let scratch = Scratch::new();
    scratch.write(".claude/skills/s/SKILL.md", text);
    Skills::load(&scratch.places, trusted, &Default::default()).get("s").unwrap().clone()
}

#[test]
fn the_users_skill_wins_and_a_command_loses() {
    let scratch = Scratch::new();
    scratch
        .write("~/.claude/skills/a/SKILL.md", "User.")
        .write(".claude/skills/a/SKILL.md", "Project.");
    scratch
        .write(".agents/skills/b/SKILL.md", file("description: B\nwhen_to_use: often\nglobs: all"));
    scratch
        .write(".claude/commands/b.md", "Command.")
        .write(".claude/commands/c.md", file("disable-model-invocation: true"));
    let skills = Skills::load(&scratch.places, false, &Default::default());
    assert_eq!(skills.listing(), "- a: User.\n- b: B often");
    assert_has(&skills.get("/B").unwrap().warnings[0], "does not act on `globs`");
    assert!(skills.get("c").unwrap().user_invocable);

    (0..900).for_each(|n| _ = scratch.write(&format!(".claude/commands/command-{n}.md"), "Text."));
    let listing = Skills::load(&scratch.places, false, &Default::default()).listing();
    assert!(listing.len() < 6100 && listing.ends_with("more are not listed.)"));
}

#[test]
fn arguments_fill_placeholders_or_are_appended() {
    let text = |text: &str| Piece::Text(text.into());
    let named = skill("---\narguments: [who]\n---\n$who|$1|$ARGUMENTS[1]|$ARGUMENTS|$5", true);
    assert_eq!(named.expand("it's 'b c'", &[]), [text("it's|b c|b c|it's 'b c'|$5")]);
    assert_eq!(skill("Go.", true).expand("!`x`", &[]), [text("Go."), text("\n\nARGUMENTS: !`x`")]);
    assert_eq!(skill("Say $0", true).expand("!`x`", &[]), [text("Say !`x`")]);
    assert_eq!(skill("Use `println!` and `vec!`.", true).expand("", &[]).len(), 1);
}

#[test]
fn commands_and_approvals_wait_for_trust() {
    let text =
        "---\nallowed-tools: Bash(git log *) Read\n---\nLog: !`git log $ARGUMENTS`\n```!\nls\n```";
    let trusted = skill(text, true);
    assert_eq!(trusted.allowed_tools, ["Bash(git log *)", "Read"]);
    let pieces = trusted.expand("-1 a;b", &[]);
    assert_eq!(
        [&pieces[1], &pieces[3]],
        [&Piece::Command("git log -1 'a;b'".into()), &Piece::Command("ls".into())]
    );

    let untrusted = skill(text, false);
    assert_eq!((untrusted.allowed_tools.len(), untrusted.warnings.len()), (0, 2));
    assert!(untrusted.expand("", &[]).iter().all(|piece| matches!(piece, Piece::Text(_))));
}

#[test]
fn prices_awk_and_escapes_are_not_taken_for_placeholders() {
    let filled = |text: &str, arguments| {
        let header = "---\narguments: [x, y, z]\n---\n";
        skill(&format!("{header}{text}"), true).expand(arguments, &[]).remove(0)
    };
    let same = "$2 ${1} $@ $01 $1x $1_ $0.50 $1,000 US$1 R$1 awk '{print $1, $0}' \\$HOME";
    for (text, meant) in [
        (same, same),
        ("$0|a$1|$1.|$1/x|$x|$z|$ARGUMENTS", "A|ab c|b c.|b c/x|A||A \"b c\""),
        (r"\$1 \$ARGUMENTS \\$1", r"$1 $ARGUMENTS \\b c"),
        ("awk '{print}' $0", "awk '{print}' A"),
    ] {
        assert_eq!(filled(text, "A \"b c\""), Piece::Text(meant.into()));
    }
    assert_eq!(filled(same, ""), Piece::Text(same.into()));
}
