//! The commands of `docs/tutorial.md`, as they stand there, do what the page says.

use crate::support::*;

const PAGE: &str = include_str!("../../docs/tutorial.md");
const TESTS: &str = "python3 -m unittest";
const BUG: &str = "sum(prices) - discount";
const FIX: &str = "sum(prices) * (100 - discount) / 100";

fn blocks(language: &str) -> Vec<&'static str> {
    let fence = format!("```{language}\n");
    PAGE.split(fence.as_str()).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Searches and reads for real, and says that all is well whatever the tests do.
fn model() -> Server {
    Server::new(|request| match request.turn {
        0 if request.asks("where is the discount") => {
            Reply::call("Grep", json!({"pattern": "- discount"}))
        }
        _ if request.asks("where is the discount") => Reply::text(&request.result().text),
        0 if request.asks("docstring") => Reply::bash(TESTS),
        0 if request.system.contains("For each failure, give its cause") => {
            Reply::bash(&format!("touch stray; {TESTS}"))
        }
        _ if request.asks("run the tests") => Reply::text(&request.result().text),
        0 if request.asks("Do the tests pass?") || request.asks("suite red") => {
            Reply::delegate("test-runner", "Run them")
        }
        0 if request.asks("Where is total()") => Reply::delegate("Explore", "Find it"),
        0 if request.asks("Fix the discount") => Reply::text("It looks right to me."),
        1 if request.asks("Fix the discount") => Reply::bash(&format!(
            "printf 'def total(prices, discount=0):\\n    return {FIX}\\n' > prices.py"
        )),
        _ if request.asks("Review prices.py") => Reply::text("No rounding."),
        _ if request.asks("Review test_prices.py") => Reply::text("No empty basket."),
        _ if request.asks("Rank these") => Reply::text(&request.first_user_text),
        _ => Reply::text("All tests pass.\nSHIP"),
    })
}

#[test]
fn every_command_of_the_tutorial_has_its_effect() {
    let (project, model) = (Project::without_git(), model());
    project.write("~/.gitconfig", "[user]\nname = Reader\nemail = reader@example.com\n");
    let mut left = blocks("sh").into_iter();
    let mut next = |folder: &str| {
        let shell = project.script("bash").anthropic(&model).cwd(folder);
        shell.run(&["-ec", left.next().expect("another block of commands")]).success()
    };
    next(".");

    assert_has(next("shop").stdout, "prices.py:3");
    let commands = &next("shop").receipt("Verifier")["commands"];
    assert_eq!(commands, &json!([{"command": TESTS, "exit_code": 1}]));

    let written = next("shop");
    assert_has(&written.stdout, "FAIL: test_discount");
    assert_lacks(&written.stderr, "warning");
    assert!(!project.exists("shop/stray"), "the agent is read-only");

    assert_has(next("shop").stdout, blocks("text")[0]);

    assert_has(next("shop").stdout, &format!("+    return {FIX}"));
    assert_has(project.read("shop/prices.py"), BUG);
    assert_has(next("shop").stderr, "\nOK");
    assert_eq!(project.git(&["-C", "shop", "diff", "--name-only"]), "prices.py");
    assert_eq!(project.git(&["-C", "shop", "branch", "--list", "agent/*"]), "");

    assert_has(next("shop").stdout, "Deploying");
    assert_has(next("shop").stdout, "SHIP\nBlocked: exit 3");
    assert_has(project.read("shop/prices.py"), FIX);

    assert_has(next("shop").stdout, "No rounding.\n\nNo empty basket.");
    assert_eq!(left.next(), None, "a block of commands is not tested");
}
