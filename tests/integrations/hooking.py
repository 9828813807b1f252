"""Drive the hook as Claude Code does. Import from `integrations.hooking`."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

from fumehood.integrations.hook import answer

FUMEHOOD = [sys.executable, "-m", "fumehood"]


class Verdict(NamedTuple):
    effect: str | None = None
    reason: str = ""


def verdict(printed):
    said = json.loads(printed)["hookSpecificOutput"] if printed else {}
    return Verdict(said.get("permissionDecision"), said.get("permissionDecisionReason", ""))


class Hook:
    """Nothing lasts in memory between events, so most are answered in this process, which is quicker."""

    def __init__(self, workspace, patch):
        self.workspace, self.home = workspace, workspace.parent / "home"
        self.state, self.policy = self.home / "state", workspace / "policy.toml"
        self.home.mkdir()
        self.policy.touch()
        patch.chdir(workspace)
        patch.setenv("HOME", str(self.home))
        patch.setenv("FUMEHOOD_HOME", str(self.state))
        patch.delenv("CLAUDE_PROJECT_DIR", raising=False)
        patch.delenv("CLAUDE_CONFIG_DIR", raising=False)

    def event(self, name, **fields):
        return json.dumps({"hook_event_name": name, "session_id": "s1", "cwd": str(self.workspace)} | fields)

    def send(self, name, **fields):
        return answer(self.event(name, **fields).encode(), str(self.policy), None)

    def pre(self, tool, fields=None, /, **arguments):
        return verdict(self.send("PreToolUse", tool_name=tool, tool_input=arguments, **fields or {}))

    def post(self, tool, response="", fields=None, /, **arguments):
        fields = {"tool_name": tool, "tool_input": arguments, "tool_response": response} | (fields or {})
        return json.loads(self.send("PostToolUse", **fields) or "{}")

    def run(self, event, *flags, **variables):
        command = [*FUMEHOOD, "hook", "--policy", self.policy, "--deadline", "60", *flags]
        env = os.environ | variables
        return subprocess.run(command, input=event, env=env, capture_output=True, text=True)

    def records(self, action=None):
        lines = (line for log in self.state.glob("audit/*.jsonl") for line in log.read_text().splitlines())
        return [record for record in map(json.loads, lines) if action in (None, record.get("action"))]
