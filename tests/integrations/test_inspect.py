import json

import pytest
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)
from integrations.frameworks import EXAMPLES, complaint_without, output_of

from fumehood import AsyncSandbox, Policy, PolicyError
from fumehood.integrations.inspect import FumehoodEnvironment

pytestmark = [pytest.mark.once, pytest.mark.anyio]
WITH_TOOLS = """
import json
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor

def answers(sample, sandbox, *calls):
    outputs = [ModelOutput.for_tool_call("m", *call) for call in calls] + [ModelOutput.from_content("m", ".")]
    for output in outputs:
        output.usage = ModelUsage()
    task = Task([sample], solver=[use_tools(bash(), python(), text_editor(), bash_session()), generate()])
    model = get_model("mockllm/model", custom_outputs=outputs)
    (log,) = eval(task, model=model, sandbox=sandbox, display="none")
    assert log.status == "success", log.error.traceback
    return [m.error.message if m.error else m.text for m in log.samples[0].messages if m.role == "tool"]

print(json.dumps(answers(
    Sample("go", setup="#!/bin/sh\\necho set up > /tmp/note"),
    "fumehood",
    ("text_editor", {"command": "str_replace", "path": "/tmp/note", "old_str": "set", "new_str": "cut"}),
    ("python", {"code": "print(open('/tmp/note').read())"}),
    ("bash_session", {"action": "type_submit", "input": "echo $((6 * 7))"}),
) + answers(
    Sample("go"),
    ("fumehood", "policy.toml"),
    *(("bash", {"command": command}) for command in ("git push", "echo \\0", "echo allowed")),
)))
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def environment():
    policy = Policy.from_dict({"limits": {"output": 1000}, "files": {"deny": [".env"]}})
    async with AsyncSandbox(policy) as box:
        yield FumehoodEnvironment(box)


def test_an_eval_finds_us_by_entry_point_and_gives_each_sample_a_sandbox(tmp_path):
    assert (
        output_of(EXAMPLES / "inspect_eval.py", tmp_path)
        == "success {'17': '17', '42': '42'}\naccuracy 1.0\n"
    )


def test_inspects_own_tools_work_and_refusals_reach_the_model(tmp_path):
    (tmp_path / "policy.toml").write_text('[commands]\ndeny = ["git push"]\n')
    (tmp_path / "run.py").write_text(WITH_TOOLS)
    _, read, session, refused, malformed, allowed = json.loads(output_of(tmp_path / "run.py", tmp_path))
    assert "cut up" in read and "42" in session
    assert "denied by commands.deny: git push" in refused
    assert "NUL" in malformed and allowed.endswith("allowed\n")


async def test_only_the_sandboxs_own_user_can_be_named(environment):
    for user in (await environment.exec(["sh", "-c", "id -u; id -un"])).stdout.split():
        await environment.write_file("file", "a\r\nb", user=user)
        assert await environment.read_file("file", user=user) == "a\r\nb"
    for user in ("root", "0", "nobody"):
        with pytest.raises(SandboxUserUnsupportedError):
            await environment.write_file("other", "", user=user)
    assert (await environment.exec(["ls"])).stdout == "file\n"


async def test_refusals_and_limits_are_inspects_errors(environment, canary):
    with pytest.raises(PermissionError, match=r"files\.deny: \.env"):
        await environment.read_file(".env")
    assert "files.read" in (await environment.exec(["cat", str(canary)])).stderr
    with pytest.raises(OutputLimitExceededError, match=r"1000 bytes \(limits\.output\)"):
        await environment.exec(["yes"])
    with pytest.raises(SandboxTimeoutError) as caught:
        await environment.exec(["sleep", "60"], timeout=1)
    assert caught.value.reason == "command"
    await FumehoodEnvironment.sample_cleanup("task", None, {"default": environment}, True)
    with pytest.raises(SandboxUnavailableError, match="closed"):
        await environment.exec(["true"])


async def test_a_bad_configuration_starts_nothing():
    with pytest.raises(PolicyError, match=r"missing\.toml"):
        await FumehoodEnvironment.sample_init("task", "missing.toml", {})
    with pytest.raises(TypeError, match="a policy file or a preset"):
        await FumehoodEnvironment.sample_init("task", object(), {})
    assert "fumehood[inspect]" in complaint_without("inspect_ai", "inspect")
