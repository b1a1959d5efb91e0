//! Full contexts: compaction, and reports that would not fit.

use crate::delegation::{delegating, is_main, task};
use crate::support::*;

const SMALL: &str = "models.\"anthropic/claude-small\".context_window = 16000";

fn is_summary(request: &Request) -> bool {
    request.tools.is_empty()
}

#[test]
fn a_child_is_compacted_by_its_own_models_window_and_keeps_its_task() {
    let project = Project::new();
    project.config(SMALL).user_agent(
        "small",
        "---\nname: small\ndescription: d\nmodel: claude-small\ntools: Read\n---\nx",
    );
    project.write("big.txt", "some words on a line\n".repeat(5000));
    let mut reads = 0;
    let model = Server::new(move |request| {
        assert!(is_main(request) || request.raw.len() < 16_000 * 4, "a request overflowed");
        match request.turn {
            _ if is_summary(request) => Reply::text("SUMMARY"),
            0 if is_main(request) => Reply::delegate("small", "THE TASK"),
            _ if is_main(request) || reads == 12 => Reply::text("finished"),
            _ => {
                reads += 1;
                Reply::call("Read", json!({"file_path": "big.txt", "offset": reads, "limit": 400}))
                    .usage(request.raw.len() as u64 / 4, 20)
            }
        }
    });
    let run = project.deputize(&model).args(&["--fail-on-subagent"]).ask("go").success();
    assert_has(&run.stderr, "compacting");
    let requests = model.requests();
    assert!(
        requests
            .iter()
            .filter(|request| is_summary(request))
            .all(|request| request.model == "claude-small")
    );
    let last = &requests[requests.len() - 2].first_user_text;
    assert!(last.contains("THE TASK") && last.contains("SUMMARY"));
}

#[test]
fn after_an_overflow_the_parent_still_knows_its_running_child_and_gets_its_report() {
    let model = Server::new(|request| match request.turn {
        _ if is_summary(request) => Reply::text("A summary that forgets the child."),
        _ if !is_main(request) => Reply::text("LATE-REPORT")
            .when(|requests| requests.iter().any(|it| it.asks("was compacted"))),
        _ if request.asks("was compacted") => Reply::text("waiting"),
        0 => Reply::call(
            "Agent",
            json!({"description": "slow job", "prompt": "x", "run_in_background": true}),
        ),
        _ => Reply::context_too_long(),
    });
    Project::new().deputize(&model).ask("THE TASK").success();
    let first = &model.asked("was compacted")[0].first_user_text;
    assert_has(first, "THE TASK");
    assert_has(first, "- agent-1: general-purpose (slow job)");
    assert_eq!(model.last().all_text().matches("LATE-REPORT").count(), 1);
}

#[test]
fn an_overflow_that_compaction_cannot_mend_fails_clearly() {
    let model = Server::script([Reply::context_too_long()]);
    assert_has(Project::new().deputize(&model).ask("go").exits(1).stderr, "does not fit");
}

#[test]
fn reports_that_together_overflow_are_cut_to_fit_and_short_ones_stay_whole() {
    let calls = Reply::calls("Agent", (0..8).map(|n| task("Explore", &format!("BRIEF {n}"))));
    let model = delegating(calls, |request| {
        Reply::text(if request.asks("BRIEF 0") { "short".into() } else { "word ".repeat(6000) })
    });
    Project::new()
        .config(SMALL)
        .deputize(&model)
        .args(&["--main-model", "claude-small"])
        .ask("go")
        .success();
    let last = model.last();
    assert!(last.raw.len() < 16_000 * 3, "{}", last.raw.len());
    assert!(last.results[0].text.starts_with("short\n\nagent_id"));
    assert!(
        last.results[1..]
            .iter()
            .all(|result| result.text.contains("[Report cut")
                && result.text.contains("full_report: "))
    );
}

#[test]
fn the_pre_compact_hook_runs_first_and_can_prevent_it() {
    for (code, compacted) in [(0, true), (2, false)] {
        let project = Project::new();
        let hook = json!([{"hooks": [{"command": format!("cat > heard; exit {code}")}]}]);
        project
            .write("~/.claude/settings.json", json!({"hooks": {"PreCompact": hook}}).to_string());
        let model = Server::new(|request| match request.turn {
            _ if is_summary(request) || request.asks("was compacted") => Reply::text("ok"),
            0 => Reply::call("Glob", json!({"pattern": "*"})),
            _ => Reply::context_too_long(),
        });

        project.deputize(&model).ask("go").exits(if compacted { 0 } else { 1 });

        assert_has(project.read("heard"), r#""trigger":"auto""#);
        assert_eq!(model.requests().iter().any(|request| is_summary(request)), compacted);
    }
}

#[test]
fn the_to_do_list_outlasts_a_compaction() {
    let todos = json!({"todos": [{"content": "MILK", "status": "pending"}]});
    let model = Server::script([
        Reply::call("TodoWrite", todos),
        Reply::call("Glob", json!({"pattern": "*"})),
        Reply::error(400, "prompt is too long"),
        Reply::text("A summary that forgets the list."),
        Reply::text("Done"),
    ]);
    Project::new().deputize(&model).ask("go").success();
    assert_has(&model.last().first_user_text, "# Your to-do list\n[{\"content\":\"MILK\"");
}
