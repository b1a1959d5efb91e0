use super::*;

#[test]
fn deny_beats_ask_and_ask_beats_allow() {
    let world = World::new();
    let rules = Rules { ask: world.list("Bash(git *)"), ..world.deny("Bash(git push *)") };
    world.expect(&rules, "Denied(\"the deny rule `Bash(git push *)`", "Bash", &["git push"]);
    world.expect(&rules, "AskRule", "Bash", &["git status"]);
}

#[test]
fn a_bare_name_is_about_that_tool_alone() {
    let world = World::new();
    world.expect(&world.deny("Edit"), "Denied", "Edit", &["a"]);
    world.expect(&world.deny("Edit"), "LocalEdit", "Write", &["a"]);
    world.expect(&world.deny("Write(a)"), "Denied", "Edit", &["a"]);
    let rule = world.parse("Task(*)").unwrap();
    assert!(rule.names("Agent") && rule.is_bare() && !rule.names("AgentSearch"));
    assert_eq!(rule.to_string(), "Task(*)");
}

#[test]
fn domains() {
    let world = World::new();
    let rules =
        world.allow("WebFetch(domain:A.test) WebFetch(domain:*.b.test) WebFetch(domain:::1)");
    let allowed = ["http://a.TEST./x", "http://a.test:81", "http://x.y.b.test", "http://[::1]"];
    world.expect(&rules, "Allowed", "WebFetch", &allowed);
    let open = ["http://x.a.test", "http://b.test", "http://a.test@c.test", "http://xb.test"];
    world.expect(&rules, "Open", "WebFetch", &open);
    assert!(rules.allows_host("a.test") && rules.allows_host("[::1]"));
    assert!(!rules.allows_host("x.b.test"));
    assert!(!world.allow("WebFetch WebFetch(domain:*)").allows_host("a.test"));
}

#[test]
fn mcp_servers_and_tools() {
    let world = World::new();
    for rule in ["mcp__my_db", "mcp__my.db", "mcp__my_db__*", "mcp__my_db__get"] {
        world.expect(&world.allow(rule), "Allowed", "mcp__my_db__get", &[""]);
        world.expect(&world.allow(rule), "Open", "mcp__my_db2__get", &[""]);
    }
    for wide in ["*", "mcp__*", "mcp__*__get"] {
        world.expect(&world.allow(wide), "Open", "mcp__db__get", &[""]);
        world.expect(&world.deny(wide), "Denied", "mcp__db__get", &[""]);
    }
    let long = format!("mcp__db__{}", "a".repeat(80));
    world.expect(&world.deny(&long), "Denied", &valid_tool_name(&long), &[""]);
}

#[test]
fn agents_and_inputs() {
    let world = World::new();
    let rules = world.deny("Agent(explore, api:expert) Agent(model:opus) mcp__a__b(force:true)");
    world.expect(&rules, "Denied", "Agent", &["Explore", "api:expert", r#"{"model":"opus"}"#]);
    world.expect(&rules, "Routine", "Agent", &["Plan", r#"{"model":"haiku"}"#]);
    world.expect(&rules, "Denied", "mcp__a__b", &[r#"{"force":true}"#]);
    world.expect(
        &world.allow("mcp__a__b(force:true)"),
        "Open",
        "mcp__a__b",
        &[r#"{"force":true}"#],
    );
}

#[test]
fn a_specifier_of_another_product_only_restricts() {
    let world = World::new();
    world.expect(&world.deny("PowerShell(rm *)"), "Denied", "PowerShell", &[""]);
    world.expect(&world.allow("PowerShell(ls *)"), "Open", "PowerShell", &[""]);
}

#[test]
fn a_malformed_rule_is_an_error_that_quotes_it() {
    let world = World::new();
    #[rustfmt::skip]
    let malformed = [
        "", "Bash(ls", "Bash()", "git diff", "Read(a[)", "Read(!a)", "WebFetch(a.test)",
        "WebFetch(domain:https://a.test)", "bash(rm:*)",
    ];
    for text in malformed {
        assert!(world.parse(text).unwrap_err().to_string().starts_with(&format!("`{text}`")));
    }
}
