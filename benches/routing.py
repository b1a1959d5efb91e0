"""Score a model's choice of subagent, on model-labelled prompts over public agent files.

    python3 -B benches/routing.py target/release/deputize DATA_FOLDER --set held-out-1 [--model M]

Each set of prompts has a team of its own: the built-in agents, those below, and a strict one
from the examples. The agent files are downloaded from GitHub, unless --agents names a folder that
has each repository as OWNER+NAME. DATA_FOLDER keeps the embedded model between runs.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import tomllib
import urllib.request
from pathlib import Path

from rig.scratch import base_environment, new_scratch

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples/agents/policies/.verdent/subagents"
COMMITS = {
    "0xfurai/claude-code-subagents": "3f0399d33498",
    "VoltAgent/awesome-claude-code-subagents": "c9e51ec0b3d4",
    "ccplugins/awesome-claude-code-plugins": "e5856f987d0f",
    "davila7/claude-code-templates": "c2b584d4b849",
    "vijaythecoder/awesome-claude-agents": "19ed92a2c176",
    "wshobson/agents": "367cb6a4a182",
}
TEMPLATES = "davila7/claude-code-templates/cli-tool/components/agents"
VOLT = "VoltAgent/awesome-claude-code-subagents/categories"
PLUGIN = "ccplugins/awesome-claude-code-plugins/plugins/database-performance-optimizer"
TEAMS = {
    "tuning-1": [
        "0xfurai/claude-code-subagents/agents/circleci-expert.md",
        "0xfurai/claude-code-subagents/agents/prometheus-expert.md",
        f"{VOLT}/06-developer-experience/readme-generator.md",
        f"{PLUGIN}/agents/database-performance-optimizer.md",
        f"{TEMPLATES}/blockchain-web3/smart-contract-auditor.md",
        f"{TEMPLATES}/development-tools/unused-code-cleaner.md",
        f"{TEMPLATES}/expert-advisors/dependency-manager.md",
        "vijaythecoder/awesome-claude-agents/agents/specialized/vue/vue-component-architect.md",
    ],
    "tuning-2": [
        "0xfurai/claude-code-subagents/agents/elixir-expert.md",
        "0xfurai/claude-code-subagents/agents/sqs-expert.md",
        f"{TEMPLATES}/development-tools/launchdarkly-flag-cleanup.md",
        f"{TEMPLATES}/expert-advisors/documentation-expert.md",
        "wshobson/agents/plugins/arm-cortex-microcontrollers/agents/arm-cortex-expert.md",
        "wshobson/agents/plugins/deployment-validation/agents/cloud-architect.md",
        "wshobson/agents/plugins/framework-migration/agents/legacy-modernizer.md",
        "wshobson/agents/plugins/ui-design/agents/design-system-architect.md",
    ],
    "tuning-3": [
        "0xfurai/claude-code-subagents/agents/cockroachdb-expert.md",
        "0xfurai/claude-code-subagents/agents/solidjs-expert.md",
        f"{VOLT}/02-language-specialists/dotnet-framework-4.8-expert.md",
        f"{VOLT}/06-developer-experience/visual-asset-generator.md",
        "ccplugins/awesome-claude-code-plugins/plugins/enterprise-integrator-architect/agents/enterprise-integrator-architect.md",
        f"{TEMPLATES}/data-ai/prompt-engineer.md",
        f"{TEMPLATES}/performance-testing/performance-engineer.md",
        "wshobson/agents/plugins/social-publishing/agents/social-publishing-publisher.md",
    ],
    "tuning-4": [
        f"{VOLT}/02-language-specialists/node-specialist.md",
        f"{VOLT}/04-quality-security/ad-security-reviewer.md",
        f"{VOLT}/08-business-product/content-quality-editor.md",
        "ccplugins/awesome-claude-code-plugins/plugins/compliance-automation-specialist/agents/compliance-automation-specialist.md",
        f"{TEMPLATES}/blockchain-web3/web3-integration-specialist.md",
        f"{TEMPLATES}/deep-research-team/data-analyst.md",
        f"{TEMPLATES}/development-tools/playwright-tester.md",
        "vijaythecoder/awesome-claude-agents/agents/universal/frontend-developer.md",
    ],
    "held-out-1": [
        "ccplugins/awesome-claude-code-plugins/plugins/pr-review-toolkit/agents/code-simplifier.md",
        f"{TEMPLATES}/data-ai/microsoft-agent-framework-dotnet.md",
        f"{TEMPLATES}/deep-research-team/research-brief-generator.md",
        f"{TEMPLATES}/deep-research-team/technical-researcher.md",
        f"{TEMPLATES}/expert-advisors/agent-organizer.md",
        f"{TEMPLATES}/expert-advisors/architect-review.md",
        f"{TEMPLATES}/expert-advisors/research-technical-spike.md",
        f"{TEMPLATES}/programming-languages/technical-content-evaluator.md",
    ],
    "held-out-2": [
        "ccplugins/awesome-claude-code-plugins/plugins/enterprise-security-reviewer/agents/enterprise-security-reviewer.md",
        "ccplugins/awesome-claude-code-plugins/plugins/pr-review-toolkit/agents/silent-failure-hunter.md",
        f"{TEMPLATES}/data-ai/monday-bug-fixer.md",
        f"{TEMPLATES}/deep-research-team/report-generator.md",
        f"{TEMPLATES}/deep-research-team/research-orchestrator.md",
        f"{TEMPLATES}/deep-research-team/research-synthesizer.md",
        f"{TEMPLATES}/programming-languages/diffblue-cover.md",
        "wshobson/agents/plugins/conductor/agents/conductor-validator.md",
    ],
}
# From the examples. The first is strict.
OWN = {
    "tuning-1": ["migration-reviewer", "accessibility-auditor"],
    "tuning-2": ["api-documenter"],
    "tuning-3": ["api-documenter"],
    "tuning-4": ["migration-reviewer"],
    "held-out-1": ["api-documenter"],
    "held-out-2": ["migration-reviewer"],
}
BUILT_IN = ["Explore", "Code-reviewer", "Verifier", "Plan"]
NETWORK = ("HF_ENDPOINT", "HTTPS_PROXY", "SSL_CERT_")
PROVIDERS = ("ANTHROPIC_", "GEMINI_", "OLLAMA_", "OPENAI_", "OPENROUTER_")


def agent_file(place: str, clones: Path | None) -> bytes:
    owner, name, path = place.split("/", 2)
    if clones:
        return (clones / f"{owner}+{name}" / path).read_bytes()
    url = f"https://raw.githubusercontent.com/{owner}/{name}/{COMMITS[f'{owner}/{name}']}/{path}"
    with urllib.request.urlopen(url) as response:
        return bytes(response.read())


def kind(expected: str | list[str]) -> str:
    if isinstance(expected, list) or expected == "none":
        return "no specialist"
    return "built-in" if expected in BUILT_IN else "custom"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deputize", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=TEAMS, required=True)
    parser.add_argument("--model", default="local")
    parser.add_argument("--agents", type=Path)
    args = parser.parse_args()

    suite = HERE / "routing" / f"{args.set}.toml"
    passed_on = NETWORK if args.model == "local" else NETWORK + PROVIDERS
    with new_scratch() as scratch:
        team = scratch.repo / ".claude/agents"
        team.mkdir(parents=True)
        for place in TEAMS[args.set]:
            (team / Path(place).name).write_bytes(agent_file(place, args.agents))
        for name in OWN[args.set]:
            shutil.copy(EXAMPLES / f"{name}.md", team)
        environment = base_environment(scratch) | {"DEPUTIZE_HOME": str(args.data.resolve())}
        environment |= {name: it for name, it in os.environ.items() if name.startswith(passed_on)}
        flags = ["--model", args.model, "--fresh", "--json"]
        command = [args.deputize.resolve(), "eval", suite, *flags]
        done = subprocess.run(
            command, cwd=scratch.repo, env=environment, stdout=subprocess.PIPE, check=False
        )
    if done.returncode not in (0, 3):
        raise SystemExit(done.returncode)

    trials = json.loads(done.stdout)["trials"]
    kinds = [kind(case["expect_agent"]) for case in tomllib.loads(suite.read_text())["case"]]
    for wanted in ("custom", "built-in", "no specialist", "all"):
        own = [it for it, its in zip(trials, kinds, strict=True) if wanted in (its, "all")]
        print(f"{wanted}: {sum(it['passed'] for it in own)} of {len(own)}")
    print(
        f"the strict agent: picked {sum(OWN[args.set][0] in it['agents'] for it in trials)} times"
    )


if __name__ == "__main__":
    main()
