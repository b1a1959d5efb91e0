"""The action's script, with the real program and a scripted model."""

import json
import signal
import subprocess
import threading
import unittest
from pathlib import Path

from model_server import HttpError, Json, ModelServer, Policy, Reply, Request
from rig.scratch import git, new_scratch
from runner import Command, Step, finish, start

TITLE = 'Fix "it" $(touch ran) `touch ran`; @Explore 100%0A\n::error::title ##[error]é'
BRANCH = "fix/$(touch${IFS}ran);'\"`#,%"
FILE = "src/a,b: 100%.py"
TEXT = "50%0A is wrong\r\n::error::finding\n##[error]old\n```\n<img src=x> $(touch ran)"
GATE = {"agent": "Code-reviewer", "pass-if": "SHIP", "fail-if": "HOLD"}


def finding(line: int, severity: str) -> Json:
    place = {"file": FILE, "line": line, "severity": severity, "kind": "correctness"}
    return place | {"title": f"a, b:: {TEXT}", "evidence": TEXT, "fix": "Round it"}


def reviewers(request: Request) -> Reply:
    """They find a major fault, a minor one, and one on line 3 that is refuted."""
    if "A reviewer claims" in request.first_user_text:
        confirmed = '"line": 3' not in request.first_user_text
        return Reply(json.dumps({"confirmed": confirmed, "reason": TEXT}))
    findings = [finding(1, "major"), finding(2, "minor"), finding(3, "critical")]
    return Reply(json.dumps({"findings": findings}))


def annotation(level: str, line: int, severity: str) -> Command:
    properties = {"file": FILE, "line": str(line), "title": f"{severity}: a, b:: {TEXT}"}
    return Command(level, properties, f"{TEXT}\n\nFix: Round it")


class Action(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = self.enterContext(new_scratch())
        repo = self.scratch.repo
        base = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repo, text=True).strip()
        git(self.scratch, "switch", "-qc", BRANCH)
        self.commit({FILE: "one\ntwo\nthree\n", "src/cart.py": "total = 0\n"})
        self.pull: Json = {"title": TITLE, "head": {"ref": BRANCH}, "base": {"sha": base}}
        self.event = {"pull_request": self.pull}

    def commit(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            path = self.scratch.repo / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        git(self.scratch, "add", ".")
        git(self.scratch, "commit", "-qm", TITLE)

    def act(self, model: Policy, inputs: dict[str, str]) -> Step:
        with ModelServer(model) as server:
            step = finish(self.scratch, start(self.scratch, server.url, self.event, inputs))
        self.requests = server.requests
        self.assertEqual(list(self.scratch.repo.rglob("ran")), [])
        return step

    def assert_exported(self, step: Step, text: str) -> None:
        folder = Path(step.outputs["folder"])
        self.assertIn(text, (folder / "run.html").read_text())
        self.assertEqual(json.loads((folder / "result.json").read_text())["type"], "result")
        self.assertEqual(step.outputs["exit-code"], str(step.code))

    def test_a_review_marks_confirmed_findings_and_fails_on_a_major_one(self) -> None:
        own = "export const meta = {name: 'review', description: 'Agree'}\nreturn 'fine'"
        self.commit({".deputize/workflows/review.js": own})
        step = self.act(reviewers, {"focus": 'the "sums"'})
        self.assertEqual(step.code, 3, step.log)
        *findings, reason = step.commands
        expected = [annotation("error", 1, "major"), annotation("warning", 2, "minor")]
        self.assertEqual(findings, expected)
        self.assertIn("major or worse: 1", reason.message)
        self.assertIn('the "sums"', self.requests[0].first_user_text)
        self.assertRegex(step.summary, r"(?s)^### deputize review: failed\n\n````text\n.*\n````\n$")
        self.assert_exported(step, "Round it")

    def test_a_review_that_never_fails_only_warns(self) -> None:
        step = self.act(reviewers, {"fail-on": "never", "working-directory": "src"})
        self.assertEqual(step.code, 0, step.log)
        expected = [annotation("warning", 1, "major"), annotation("warning", 2, "minor")]
        self.assertEqual(step.commands, expected)

    def test_a_review_without_answers_fails(self) -> None:
        step = self.act(lambda _: Reply(fault=HttpError(400, TEXT)), {"fail-on": "never"})
        self.assertNotEqual(step.code, 0, step.log)
        self.assertEqual([command.name for command in step.commands], ["error"])

    def test_a_gate_opens_and_gets_the_title_as_data(self) -> None:
        inputs = GATE | {"check": "test -f src/cart.py", "arguments": "--model 'anthropic/small'"}
        step = self.act(lambda _: Reply(f"{TEXT}\nSHIP"), inputs)
        self.assertEqual((step.code, step.commands), (0, []), step.log)
        (request,) = self.requests
        self.assertEqual(request.model, "small")
        self.assertIn(json.dumps({"title": TITLE, "branch": BRANCH}), request.first_user_text)
        self.assertIn(f"git diff {self.pull['base']['sha']}", request.first_user_text)
        self.assert_exported(step, "May this pull request be merged?")

    def test_a_closed_gate_marks_the_lines_that_it_names(self) -> None:
        problem = "- `cart.py:1` is 100%0A wrong, unlike gone.py:2 and ../../tmp/event:1"
        inputs = GATE | {"prompt": "- Judge it", "working-directory": "src"}
        step = self.act(lambda _: Reply(f"{problem}\n{TEXT}\nHOLD"), inputs)
        self.assertEqual(step.code, 3, step.log)
        marked, reason = step.commands
        place = {"file": "src/cart.py", "line": "1", "title": "Gate"}
        self.assertEqual(marked, Command("error", place, problem))
        self.assertIn("HOLD", reason.message)
        self.assert_exported(step, "Judge it")

    def test_a_gate_in_a_subfolder_also_marks_a_path_from_the_root(self) -> None:
        inputs = GATE | {"working-directory": "src"}
        step = self.act(lambda _: Reply("src/cart.py:1 is wrong\nHOLD"), inputs)
        self.assertEqual(step.commands[0].properties["file"], "src/cart.py")

    def test_a_failed_check_closes_the_gate(self) -> None:
        check = "echo '##[error]check'\nfalse\ntrue\n"
        step = self.act(lambda _: Reply("SHIP"), GATE | {"check": check})
        self.assertEqual(step.code, 3, step.log)
        self.assertEqual([it.properties for it in step.commands], [{"title": "deputize exited 3"}])

    def test_a_cancelled_job_still_exports_its_run(self) -> None:
        asked = threading.Event()

        def slow(_: Request) -> Reply:
            asked.set()
            return Reply.stall()

        with ModelServer(slow) as server:
            process = start(self.scratch, server.url, self.event, GATE)
            self.assertTrue(asked.wait(60))
            process.send_signal(signal.SIGINT)
            step = finish(self.scratch, process)
        self.assertEqual(step.code, 130, step.log)
        self.assert_exported(step, "May this pull request be merged?")

    def assert_refused(self, inputs: dict[str, str], reason: str) -> None:
        step = self.act(reviewers, inputs)
        self.assertEqual((step.code, self.requests), (2, []), step.log)
        (error,) = step.commands
        self.assertIn(reason, error.message)

    def test_wrong_inputs_are_refused_before_any_request(self) -> None:
        self.assert_refused({"agent": "Code-reviewer"}, "needs `pass-if` or `check`")
        self.assert_refused({"pass-if": "SHIP"}, "needs `agent`")
        self.assert_refused(GATE | {"focus": "sums"}, "is for a review")
        self.assert_refused({"fail-on": "bad"}, "minor, major, critical or never")
        self.assert_refused({"arguments": "--output-format text"}, "reads JSON")
        self.assert_refused({"arguments": "'open"}, "cannot be read")
        self.assert_refused({"arguments": "--no-such-flag"}, "--no-such-flag")
        self.assert_refused(GATE | {"agent": "nobody"}, "nobody")

    def test_a_shallow_checkout_and_another_event_are_explained(self) -> None:
        self.pull["base"]["sha"] = "1" * 40
        self.assert_refused({}, "fetch-depth: 0")
        self.event = {}
        self.assert_refused({}, "pull_request event")
