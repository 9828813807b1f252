"""The real Claude Code and Codex, wholly inside `fumehood run`, as their page has it."""

import json
import os
import re
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
from egress.servers import CertificateAuthority
from integrations.scripted_api import DONE, Call, ScriptedAPI, agent, environment, only_loopback
from parts import eventually, need_program

from fumehood import Policy

pytestmark = [pytest.mark.root, pytest.mark.once]

PAGE = (Path(__file__).parents[2] / "docs/integrations/coding-agents.md").read_text()
HOSTS = {"claude-code": "api.anthropic.com", "codex": "api.openai.com"}
KEY = f"real-{os.urandom(12).hex()}"


class Desk:
    """A user's project and home, and the preset with its API pinned to a scripted one."""

    def __init__(self, folder, stack, preset, command):
        host, authority = HOSTS[preset], CertificateAuthority(folder)
        self.workspace, self.home, self.policy = folder / "ws", folder / "home", folder / "policy.json"
        self.home.mkdir()
        subprocess.run(["git", "init", "-q", self.workspace], check=True)
        network = {"hosts": {host: "127.0.0.1"}, "ca_file": str(authority.file)}
        self.policy.write_text(json.dumps({"extends": preset, "network": network}))
        self.env = environment(self.home) | {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
        call = (
            Call("exec_command", {"cmd": command})
            if preset == "codex"
            else Call("Bash", {"command": command})
        )
        self.api = stack.enter_context(ScriptedAPI([call], host, authority.context_for(host), port=443))
        self._stack = stack

    def shell(self, line):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 100}
        return subprocess.run(["bash", "-c", line], cwd=self.workspace, env=self.env, **options)

    def run(self, line):
        return self.shell(f"fumehood run --policy {self.policy} -- {line}")

    def set_codex_up(self):
        assert self.shell(re.search(r"fumehood run .*<<'END'\n(?s:.*?)\nEND", PAGE)[0]).returncode == 0

    def converse(self, program, *steps):
        """Start it on a terminal. Each step is text to wait for, then keys to press."""
        tmux = f"{need_program('tmux')} -u -S {self.home}/tmux"
        self.shell(f"{tmux} new -d -x 150 -y 50 fumehood run --policy {self.policy} -- {program}")
        self._stack.callback(self.shell, f"{tmux} kill-server")
        for text, keys in steps:
            eventually(lambda text=text: text in self.shell(f"sleep 0.2; {tmux} capture-pane -p").stdout, 60)
            self.shell(f"sleep 1; {tmux} send-keys {keys}")  # A dialog ignores keys at first.


@pytest.fixture
def desk(tmp_path):
    with only_loopback(), ExitStack() as stack:

        def desk(preset, command="true"):
            agent(preset.removesuffix("-code"))
            return Desk(tmp_path, stack, preset, command)

        yield desk


@pytest.mark.parametrize(
    ("preset", "line", "variable"),
    [
        ("claude-code", "claude --dangerously-skip-permissions -p go", "ANTHROPIC_AUTH_TOKEN"),
        (
            "codex",
            "codex -c analytics.enabled=false -c check_for_update_on_startup=false --disable plugins "
            "--disable api_key_model_discovery exec --sandbox danger-full-access go",
            "CODEX_API_KEY",
        ),
    ],
)
def test_the_agent_finishes_a_task_and_only_the_api_sees_the_key(desk, canary, preset, line, variable):
    (canary.parent / "note").write_text("granted")
    look = f"cat {canary.parent}/note {canary}; env; cat /proc/*/environ | tr '\\0' '\\n'"
    at = desk(preset, f"({look}) > seen; printenv {variable}")
    done = at.shell(f"fumehood run --policy {at.policy} --read {canary.parent}/note -- {line}")
    assert (done.returncode, done.stdout.strip()) == (0, DONE), done.stderr
    assert "network.allow" not in done.stderr
    assert {request.headers["Authorization"] for request in at.api.requests} == {f"Bearer {KEY}"}
    placeholder = re.search(r"fumehood_\w+", at.api.results[0])[0]
    seen = (at.workspace / "seen").read_text()
    assert seen.startswith("granted") and f"{variable}={placeholder}" in seen
    assert KEY not in seen and canary.read_text() not in seen


@pytest.mark.parametrize(
    ("preset", "first", "again"),
    [
        ("claude-code", "claude -p remember-me", "claude -p --continue more"),
        ("codex", "codex exec remember-me", "codex exec resume --last more"),
    ],
)
def test_a_session_lasts_and_the_users_own_folder_is_left_alone(desk, preset, first, again):
    at = desk(preset)
    if preset == "codex":
        at.set_codex_up()
    for line in (first, again):
        at.api.requests.clear()
        done = at.run(line)
        assert (done.returncode, done.stdout.strip()) == (0, DONE), done.stderr
        assert "fumehood:" not in done.stderr
    assert b"remember-me" in at.api.requests[-1].body
    assert os.listdir(at.home) == [".cache"]


def test_claude_code_starts_on_a_terminal_without_signing_in(desk):
    at = desk("claude-code", "touch made")
    greeting = ("text style", "Enter"), ("Security notes", "Enter")
    trust = ("No, exit", "Down"), ("\u276f Yes", "Enter")
    at.converse("claude --permission-mode acceptEdits go", *greeting, *trust)
    eventually((at.workspace / "made").exists, 60)


def test_codex_starts_on_a_terminal_without_signing_in(desk):
    at = desk("codex", "touch made")
    at.set_codex_up()
    at.converse("codex go", ("Trust this folder?", "Enter"))
    eventually((at.workspace / "made").exists, 60)


@pytest.mark.parametrize(("preset", "path"), [("claude-code", "/v1/messages"), ("codex", "/v1/responses")])
def test_the_rest_of_the_api_is_refused(desk, preset, path):
    at = desk(preset)
    at.api.routes.clear()
    post = f"{need_program('curl')} -so /dev/null -w '%{{http_code}}' -d x https://{HOSTS[preset]}"
    statuses = [at.run(post + each).stdout for each in (path, "/v1/files", f"{path}/batches")]
    assert (statuses, at.api.paths) == (["200", "403", "403"], [path])


@pytest.mark.parametrize(
    ("preset", "key"), [("claude-code", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")]
)
def test_a_missing_key_is_named(desk, preset, key):
    done = desk(preset).shell(f"env -u {key} fumehood run --policy {preset} -- true")
    assert done.returncode == 125 and key in done.stderr


@pytest.mark.parametrize("preset", HOSTS)
def test_a_back_end_without_a_proxy_refuses(desk, preset):
    done = desk(preset).shell(f"fumehood run --backend landlock --policy {preset} -- true")
    assert done.returncode == 125 and "NET-3" in done.stderr


def test_the_pages_policy_keeps_the_api():
    policy = Policy.from_dict(tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1]))
    assert policy.network.allow == Policy.preset("claude-code").network.allow
    assert [secret.source[:5] for secret in policy.secrets.values()] == ["file:"]
