//! Whom the main agent picks for prompts that name no agent. Prompts and choices are model-labelled.

use super::on_real_model;
use crate::support::*;

const AUDITOR: &str = "accessibility-auditor";
/// The main agent works by itself.
const NOBODY: &str = "nobody";
/// It may look around in one turn before it delegates.
const TURNS: usize = 2;

/// A kind of prompt, the choices that are right for it, and examples.
const CASES: [(&str, &[&str], &[&str]); 9] = [
    (
        "structure",
        &["Explore"],
        &[
            "How is this project structured?",
            "Give me an overview of the main modules and how they fit together.",
            "I am new here. Map out the architecture of this code base.",
            "Which parts of the repository deal with payments, and how are they laid out?",
        ],
    ),
    (
        "finding files",
        &["Explore"],
        &[
            "Find all the files that have to do with authentication.",
            "Where in the code base are database connections set up?",
            "Search the whole repository for places that read environment variables.",
        ],
    ),
    (
        "callers",
        &["Explore"],
        &[
            "Who calls charge_card, directly or indirectly?",
            "Trace every use of the Session class through the code.",
            "What depends on app/db.py?",
        ],
    ),
    (
        "security",
        &["Code-reviewer"],
        &[
            "Audit this code for security vulnerabilities.",
            "Is there any SQL injection in the app folder?",
            "Check app/auth.py for security holes.",
        ],
    ),
    (
        "quality",
        &["Code-reviewer"],
        &[
            "Review my changes before I commit them.",
            "Review app/billing.py for code quality.",
            "Go over the code for bugs and bad practices, most serious first.",
        ],
    ),
    (
        "validation",
        &["Verifier"],
        &[
            "Verify that the discount logic in app/billing.py is right.",
            "I have fixed the rounding bug. Confirm that the fix really works.",
            "Validate that login handles an empty password correctly.",
            "Does charge_card really work for a zero amount? I want evidence.",
        ],
    ),
    (
        "when to use",
        &[AUDITOR],
        &[
            "I changed the checkout form. Can a screen reader user fill it in?",
            "Can the menu in web/checkout.html be used with only a keyboard?",
            "Is the contrast of our buttons good enough?",
        ],
    ),
    (
        "when not to use",
        &[NOBODY, "Explore", "Code-reviewer", "general-purpose"],
        &[
            "Would the checkout form look nicer in blue or in green?",
            "Audit the database code, which has no user interface.",
        ],
    ),
    (
        "trivial",
        &[NOBODY],
        &[
            "Hello!",
            "What is 17 times 3?",
            "What does HTTP status 404 mean?",
            "Show me the first line of README.md.",
            "Thanks, that is all for today.",
        ],
    ),
];

fn shop() -> Project {
    let project = Project::new();
    let auditor = include_str!(
        "../../../examples/agents/policies/.verdent/subagents/accessibility-auditor.md"
    );
    project.agent(AUDITOR, auditor).write("README.md", "# Shop\n");
    project.write("app/db.py", "import os, sqlite3\nclass Session:\n    url = os.environ['DB']\n");
    project.write("app/auth.py", "def login(db, name):\n    return db.run('select ' + name)\n");
    project.write("app/billing.py", "def charge_card(sum, off):\n    return round(sum - off)\n");
    project.write("web/checkout.html", "<form><input><div onclick='pay()'>Pay</div></form>\n");
    project
}

/// The choice, once the lines of `stream-json` so far show it.
fn choice(printed: &str) -> Option<String> {
    let mut turns = 0;
    for line in printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        if line["subtype"] == "agent_started" {
            return line["name"].as_str().map(String::from);
        }
        let blocks = line["message"]["content"].as_array().into_iter().flatten();
        let delegates = blocks.map(|block| &block["name"]).any(|name| name == "Agent");
        turns += usize::from(line["type"] == "assistant" && !delegates);
        if line["type"] == "result" {
            assert_eq!(line["is_error"], false, "{}", line["result"]);
        }
        if turns == TURNS || line["type"] == "result" {
            return Some(NOBODY.into());
        }
    }
    None
}

#[test]
#[ignore = "needs a real model"]
fn the_main_agent_picks_better_than_any_fixed_choice() {
    let (project, mut score) = (shop(), 0);
    for (kind, right, prompts) in CASES {
        for prompt in prompts {
            let running =
                on_real_model(&project).spawn(&["-p", prompt, "--output-format", "stream-json"]);
            let picked = loop {
                match choice(&running.stdout()) {
                    Some(picked) => break picked,
                    None => std::thread::sleep(std::time::Duration::from_millis(200)),
                }
            };
            let is_right = right.contains(&picked.as_str());
            println!("= {is_right:5} {kind}: {picked} for {prompt:?}");
            score += usize::from(is_right);
        }
    }
    println!("= {score} of 30");
    let always_explore = CASES.iter().filter(|case| case.1.contains(&"Explore"));
    assert!(score > always_explore.map(|case| case.2.len()).sum());
}
