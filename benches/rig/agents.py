"""How to configure, start and script each agent."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path

from model_server import Reply, ToolCall

from .scratch import Scratch

DUMMY_KEY = "dummy-key"


class Peer(ABC):
    """All that the rig knows about one agent."""

    name: str
    binary_glob: str  # Relative to the peers' folder; may start with "../".
    concurrency_setting: str  # What `configure` raises, for the report.

    def __init__(self, binary: Path) -> None:
        self.binary = binary

    @abstractmethod
    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        """Write any settings and return the environment. `children`: allow that many at once."""

    @abstractmethod
    def arguments(self, prompt: str) -> list[str]:
        """The command line of a headless run, after the binary."""

    @abstractmethod
    def read(self, path: Path) -> ToolCall:
        """A call that reads a file."""

    @abstractmethod
    def delegate(self, index: int, prompt: str) -> ToolCall:
        """A call that starts an Explore-like subagent with a fresh context."""

    def wait(self) -> Reply:
        """What the main agent says while some subagents have not reported."""
        return Reply("waiting")


class Deputize(Peer):
    name = "deputize"
    binary_glob = ""  # Given by --deputize.
    concurrency_setting = "--max-parallel, --max-agents"
    children: int | None = None

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        self.children = children
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY}

    def arguments(self, prompt: str) -> list[str]:
        limits = [f"--max-{what}={self.children}" for what in ("parallel", "agents")]
        return ["-p", prompt, "--output-format", "json", *(limits if self.children else [])]

    def read(self, path: Path) -> ToolCall:
        return ToolCall("Read", {"file_path": str(path)})

    def delegate(self, index: int, prompt: str) -> ToolCall:
        task = {"description": f"child {index}", "prompt": prompt, "subagent_type": "Explore"}
        return ToolCall("Agent", task)


class ClaudeCode(Peer):
    name = "claude-code"
    binary_glob = "node_modules/@anthropic-ai/claude-code-linux-*/claude"
    concurrency_setting = "CLAUDE_CODE_MAX_{CONCURRENT_SUBAGENTS,TOOL_USE_CONCURRENCY}"
    background = False

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        env = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_TMPDIR": str(scratch.tmp),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }
        if children:
            env["CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS"] = str(children)
            env["CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY"] = str(children)
        return env

    def arguments(self, prompt: str) -> list[str]:
        return ["-p", prompt, "--output-format", "json"]

    def read(self, path: Path) -> ToolCall:
        return ToolCall("Read", {"file_path": str(path)})

    def delegate(self, index: int, prompt: str) -> ToolCall:
        task = {"description": f"child {index}", "prompt": prompt, "subagent_type": "Explore"}
        return ToolCall("Agent", task | {"run_in_background": self.background})


class ClaudeCodeBackground(ClaudeCode):
    """Its default: the call returns at once, and each result wakes the main agent."""

    name = "claude-code-bg"
    background = True


class Codex(Peer):
    name = "codex"
    binary_glob = "node_modules/@openai/codex-linux-*/vendor/*/bin/codex"
    concurrency_setting = "agents.max_concurrent_threads_per_session"

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        settings = [
            'model_provider = "rig"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            'otel.metrics_exporter = "none"',
            "features.daemon_updates = false",
            "features.plugins = false",  # Its plugin catalogue is on the network.
            'model_providers.rig.name = "rig"',
            f'model_providers.rig.base_url = "{url}/v1"',
            'model_providers.rig.env_key = "RIG_KEY"',
            'model_providers.rig.wire_api = "responses"',
        ]
        if children:
            settings.append(f"{self.concurrency_setting} = {children}")
        (scratch.home / ".codex").mkdir(exist_ok=True)
        (scratch.home / ".codex" / "config.toml").write_text("\n".join(settings) + "\n")
        return {"RIG_KEY": DUMMY_KEY}

    def arguments(self, prompt: str) -> list[str]:
        return ["exec", "--json", prompt]

    def read(self, path: Path) -> ToolCall:
        return self.shell(f"cat {path}")  # It has no read tool.

    def shell(self, command: str) -> ToolCall:
        """Its default model reaches the shell only through a JavaScript tool."""
        call = f"await tools.exec_command({json.dumps({'cmd': command})})"
        return ToolCall("functions.exec", f"text(({call}).output)")

    def delegate(self, index: int, prompt: str) -> ToolCall:
        task = {"task_name": f"child_{index}", "message": prompt, "fork_turns": "none"}
        return ToolCall("collaboration.spawn_agent", task)

    def wait(self) -> Reply:
        return Reply(tool_calls=[ToolCall("collaboration.wait_agent")])


class OpenCode(Peer):
    name = "opencode"
    binary_glob = "node_modules/opencode-linux-*64/bin/opencode"
    concurrency_setting = "none"

    def configure(self, scratch: Scratch, url: str, children: int | None) -> dict[str, str]:
        settings = {
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY}}},
            "enabled_providers": ["anthropic"],
            "autoupdate": False,
            "share": "disabled",
        }
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        }

    def arguments(self, prompt: str) -> list[str]:
        return ["run", "--format", "json", prompt]

    def read(self, path: Path) -> ToolCall:
        return ToolCall("read", {"filePath": str(path)})

    def delegate(self, index: int, prompt: str) -> ToolCall:
        task = {"description": f"child {index}", "prompt": prompt, "subagent_type": "explore"}
        return ToolCall("task", task)


PEERS: list[type[Peer]] = [Deputize, ClaudeCode, ClaudeCodeBackground, Codex, OpenCode]
