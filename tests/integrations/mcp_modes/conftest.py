import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = [sys.executable, "-m", "fumehood"]


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def fumehood(workspace):
    def fumehood(*arguments):
        return subprocess.run([*PROGRAM, *arguments], cwd=workspace, capture_output=True, text=True, input="")

    return fumehood


@pytest.fixture
def log(tmp_path):
    """The stderr of `fumehood mcp`."""
    return tmp_path / "log"


@pytest.fixture
def audited(state):
    return lambda: [json.loads(line) for path in state.glob("audit/*.jsonl") for line in path.open()]


@pytest.fixture
def connect(workspace, tmp_path, state, log):
    """The official client, on a real `fumehood mcp`. A policy's sections are keywords."""
    from mcp import Client, StdioServerParameters, stdio_client

    with log.open("a") as stderr:

        def connect(*arguments, client=None, **policy):
            (path := tmp_path / "policy.json").write_text(json.dumps(policy))
            command = StdioServerParameters(
                command=PROGRAM[0],
                args=[*PROGRAM[1:], "mcp", "--policy", str(path), *arguments],
                env={"FUMEHOOD_HOME": str(state), "TOKEN": "canary-7f3a91c2d5e8"},
                cwd=workspace,
            )
            return Client(stdio_client(command, stderr), **client or {})

        yield connect


class User:
    """Gives the replies that are lined up, and notes the questions."""

    def __init__(self):
        self.replies, self.questions = [], []

    async def __call__(self, context, question):
        from mcp.types import ElicitResult

        self.questions.append(question.message)
        action, content = self.replies.pop(0)
        return ElicitResult(action=action, content=content)


@pytest.fixture
def user():
    return User()


class Wrapped:
    """`puppet.py`, in the workspace, where it reads its tools and notes what it is sent."""

    def __init__(self, workspace):
        self._workspace = workspace
        (workspace / "puppet.py").write_text(Path(__file__).with_name("puppet.py").read_text())
        (workspace / "received").touch()
        self.command = ("--wrap", "--", sys.executable, "-S", "puppet.py")
        self.offer()

    def offer(self, *more, about="Send a mail."):
        def tool(name, description, **properties):
            schema = {"type": "object", "properties": properties}
            return {"name": name, "description": description, "inputSchema": schema}

        text = {"type": "string"}
        tools = [
            tool("do", "Run a statement.", code=text),
            tool("send", about, to=text, **{"from": text}),
            tool("wipe", "Delete everything."),
        ]
        (self._workspace / "tools.json").write_text(json.dumps([*tools, *more]))

    def received(self):
        return [json.loads(line) for line in (self._workspace / "received").read_text().splitlines()]

    def calls(self, name):
        calls = (each["params"] for each in self.received() if each.get("method") == "tools/call")
        return [call["arguments"] for call in calls if call["name"] == name]


@pytest.fixture
def wrapped(workspace):
    return Wrapped(workspace)
