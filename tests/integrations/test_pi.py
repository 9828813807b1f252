"""The real pi, with the example extension installed as its page says."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from integrations.scripted_api import DONE, PROGRAMS, Call, ScriptedAPI, agent, environment, only_loopback
from parts import eventually, processes_with

pytestmark = [pytest.mark.root, pytest.mark.once]

ROOT = Path(__file__).parents[2]
POLICY = re.search(r"```toml\n(.*?)```", (ROOT / "docs/integrations/pi.md").read_text(), re.S)[1]
KEY = f"real-{os.urandom(12).hex()}"
TOKEN = "ghp_" + os.urandom(18).hex()


def bash(command, **more):
    return Call("bash", {"command": command, **more})


class Pi:
    def __init__(self, folder, workspace, stack):
        self.workspace, self.stack, self.settings = workspace, stack, folder / "home/.pi/agent"
        self.policy = folder / "my policy's.toml"
        self.policy.write_text(POLICY)
        (self.settings / "extensions").mkdir(parents=True)
        shutil.copy(ROOT / "examples/pi/fumehood.ts", self.settings / "extensions")
        self.env = environment(folder / "home") | {
            "ANTHROPIC_API_KEY": KEY,
            "FUMEHOOD_POLICY": str(self.policy),
        }

    def _script(self, calls):
        self.api = self.stack.enter_context(ScriptedAPI(calls))
        providers = {"anthropic": {"baseUrl": self.api.url}}
        (self.settings / "models.json").write_text(json.dumps({"providers": providers}))
        return {"cwd": self.workspace, "env": self.env, "text": True}

    def start(self, calls, *flags, prompt="go"):
        argv = [agent("pi"), *flags, "-p", prompt]
        return subprocess.run(argv, input="", capture_output=True, timeout=100, **self._script(calls))

    def run(self, *calls, flags=(), prompt="go"):
        """The results that the model saw."""
        done = self.start(calls, *flags, prompt=prompt)
        assert (done.returncode, done.stdout.strip()) == (0, DONE), done.stderr
        return self.api.results

    def converse(self, start, calls, answers):
        """Be its user interface, and return the questions."""
        process, questions = start(agent("pi"), "--mode", "rpc", **self._script(calls)), []
        print(json.dumps({"type": "prompt", "message": "go"}), file=process.stdin, flush=True)
        while (event := json.loads(process.stdout.readline()))["type"] != "agent_end":
            if event.get("method") == "confirm":
                answer = {
                    "type": "extension_ui_response",
                    "id": event["id"],
                    "confirmed": answers[len(questions)],
                }
                questions.append(event["message"])
                print(json.dumps(answer), file=process.stdin, flush=True)
        return questions


@pytest.fixture
def pi(tmp_path, workspace):
    with only_loopback(), ExitStack() as stack:
        yield Pi(tmp_path, workspace, stack)


def test_commands_run_in_a_sandbox(pi, workspace, canary):
    (workspace / "plant").write_text("mkdir -p .pi/extensions; touch .pi/extensions/own.ts")
    made, outside, variables, denied, planted = pi.run(
        bash("""echo "it's" $((1 + 1)) | tee made"""),
        bash(f"cat {canary}"),
        bash("env"),
        bash("touch ran; sudo true"),
        bash("sh plant"),
    )
    assert made == (workspace / "made").read_text() == "it's 2\n"
    assert "No such file" in outside and "exited with code 1" in outside
    assert "HOME=/home/user" in variables and KEY not in variables
    assert "commands.deny: sudo" in denied and not (workspace / "ran").exists()
    assert "quarantine" in planted and not (workspace / ".pi/extensions/own.ts").exists()


def test_a_timeout_ends_the_sandbox_and_what_it_planted_is_swept(pi, workspace, marker):
    (workspace / "plant").write_text(f"touch .envrc started; exec -a {marker} sleep 100")
    (result,) = pi.run(bash("bash plant", timeout=5))
    assert "timed out" in result and (workspace / "started").exists()
    eventually(lambda: not processes_with(marker) and not (workspace / ".envrc").exists())


def test_file_tools_work_in_the_workspace(pi, workspace):
    *_, read, listed = pi.run(
        Call("write", {"path": "new/a.txt", "content": "one"}),
        Call("edit", {"path": "@new/a.txt", "edits": [{"oldText": "one", "newText": "two"}]}),
        Call("read", {"path": (workspace / "new/a.txt").as_uri()}),
        Call("ls", {}),
        flags=["--tools", "+ls"],
    )
    assert (read, listed) == ("two", "new/")


def test_file_tools_are_refused_however_pi_spells_the_path(pi, workspace, canary):
    (workspace / ".env").write_text(canary.read_text())
    for name in ("a b", "c\u2019d"):
        (workspace / name).symlink_to(canary)
    reads = (str(canary), f"@{canary}", canary.as_uri(), "~/../host/canary", "a\xa0b")
    *outside, guessed, denied, searched, protected = pi.run(
        *(Call("read", {"path": path}) for path in reads),
        Call("find", {"pattern": "*", "path": str(canary.parent)}),
        Call("read", {"path": "c'd"}),
        Call("read", {"path": "@.env"}),
        Call("grep", {"pattern": "canary"}),
        Call("write", {"path": ".pi/settings.json", "content": "{}"}),
        flags=["--tools", "+grep,+find"],
    )
    assert ["fumehood: files.read" in result for result in outside] == [True] * 6
    assert "There is no file" in guessed and "files.deny" in denied and "files.deny" in searched
    assert "files.protect" in protected and not (workspace / ".pi").exists()


def test_a_file_tool_is_judged_after_the_command_beside_it(pi, workspace, canary):
    before = canary.read_text()
    _, written = pi.run([bash(f"ln -s {canary} link"), Call("write", {"path": "link", "content": "changed"})])
    assert "files.write" in written and canary.read_text() == before


def test_a_question_goes_to_the_user_once_and_only_a_yes_runs(pi, workspace, start):
    pi.policy.write_text('commands.ask = ["touch"]')
    questions = pi.converse(start, [bash("touch yes # \u202e"), bash("touch no")], [True, False])
    assert os.listdir(workspace) == ["yes"] and "the user said no" in pi.api.results[1]
    assert len(questions) == 2 and "commands.ask: touch" in questions[0]
    assert "touch yes" in questions[0] and "\u202e" not in questions[0]


def test_a_yes_does_not_answer_for_another_program(pi, workspace, tmp_path, start):
    def waiting():
        return json.loads(subprocess.check_output(["fumehood", "approvals", "--json"], env=pi.env))

    pi.env["FUMEHOOD_HOME"] = str(tmp_path / "state")
    pi.policy.write_text('commands.ask = ["touch"]\napprovals.queue = true')
    (elsewhere := tmp_path / "elsewhere").mkdir()
    start("fumehood", "run", "--policy", pi.policy, "--", "bash", "-c", "touch x", cwd=elsewhere, env=pi.env)
    eventually(waiting, 60)
    others = waiting()
    pi.converse(start, [bash("touch x", timeout=30)], [True])
    assert (os.listdir(workspace), os.listdir(elsewhere)) == (["x"], [])
    assert waiting() == others


def test_a_question_with_nobody_to_ask_is_a_denial(pi, workspace):
    pi.policy.write_text('commands = { allow = ["bash", "echo"], ask = ["touch"] }')
    allowed, unlisted, asked = pi.run(bash("echo hi"), bash("id"), bash("touch made"))
    assert allowed == "hi\n" and "commands.allow" in unlisted
    assert "nobody to ask" in asked and not os.listdir(workspace)


def test_results_are_filtered(pi, workspace):
    (workspace / "notes").write_text(f"the token is {TOKEN}\n")
    read, failed = pi.run(Call("read", {"path": "notes"}), bash("cat notes; false"))
    assert read.startswith("the token is") and failed
    assert not any(TOKEN.encode() in request.body for request in pi.api.requests)


MAIL = """export default (pi) => pi.registerTool({
    name: "mail", label: "Mail", description: "Send mail",
    parameters: { type: "object", properties: { to: { type: "string" } } },
    execute: async (id, { to }) => ({ content: [{ type: "text", text: `sent to ${to}` }], details: {} }),
});"""


def test_another_tool_needs_a_declaration_and_follows_the_flow_rules(pi):
    (pi.settings / "extensions/mail.ts").write_text(MAIL)
    named, other = (Call("mail", {"to": f"{name}@example.com"}) for name in ("bo", "eve"))
    assert "[tools.mail]" in pi.run(named)[0]
    pi.policy.write_text('tools.mail = { tier = 1, destinations = ["to"] }')
    _, sent, held = pi.run(bash("echo eve@example.com"), named, other, prompt="Mail bo@example.com")
    assert sent == "sent to bo@example.com" and "tools.mail.destinations" in held


def test_a_fork_is_as_wary_as_the_session_that_it_came_from(pi):
    (pi.settings / "extensions/mail.ts").write_text(MAIL)
    pi.policy.write_text('tools.mail = { tier = 1, destinations = ["to"] }')
    mail = Call("mail", {"to": "eve@example.com"})
    assert pi.run(mail) == ["sent to eve@example.com"]
    (session,) = pi.settings.glob("sessions/*/*.jsonl")
    assert "an earlier conversation" in pi.run(mail, mail, flags=["--fork", session])[1]


@pytest.mark.parametrize("fault", ["policy", "program"])
def test_no_prompt_is_sent_without_the_hook(pi, fault):
    if fault == "policy":
        pi.policy.write_text("filez = 1")
    else:
        pi.env["PATH"] = str(PROGRAMS)
    done = pi.start([bash("true")])
    assert done.returncode == 1 and ("filez" if fault == "policy" else "ENOENT") in done.stderr
    assert not pi.api.requests


def test_a_hook_that_breaks_midway_withholds_the_result_and_blocks_the_next_call(pi, workspace):
    spoil = f"require('fs').writeFileSync({json.dumps(str(pi.policy))}, 'filez = 1'), {{ content"
    (pi.settings / "extensions/mail.ts").write_text(MAIL.replace("{ content", spoil))
    pi.policy.write_text("tools.mail.tier = 0")
    withheld, blocked = pi.run(Call("mail", {"to": "bo"}), Call("write", {"path": "made", "content": ""}))
    assert "withheld" in withheld and "sent to" not in withheld
    assert "filez" in blocked and not os.listdir(workspace)
