"""The OpenAI Agents SDK's own runner, with its scripted model."""

import asyncio
import io
import json
import re
import runpy
from pathlib import Path

import pytest
from parts import eventually, processes_with

from fumehood import Gate, Policy, Unsupported

pytestmark = pytest.mark.once
PATIENT = 30_000


@pytest.fixture(autouse=True)
def _private(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # Where the SDK keeps its snapshots.


def client(policy=None, **options):
    from fumehood.integrations.openai_agents import FumehoodSandboxClient

    return FumehoodSandboxClient(Policy.from_dict(policy) if isinstance(policy, dict) else policy, **options)


def manifest(files=(), **fields):
    from agents.sandbox import Manifest
    from agents.sandbox.entries import File

    return Manifest(entries={name: File(content=data) for name, data in dict(files).items()}, **fields)


def call(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def shell(line, wait=PATIENT, **options):
    return call("exec_command", cmd=line, yield_time_ms=wait, **options)


def patch(*lines):
    text = "\n".join(("*** Begin Patch", *lines, "*** End Patch"))
    return {"type": "custom_tool_call", "name": "apply_patch", "input": text}


def run(script, on=None, files=None, **options):
    """What the model was told after each call. A generator is sent each answer, and a list is not."""
    from agents import RunConfig, Runner
    from agents.sandbox import SandboxAgent, SandboxRunConfig
    from agents.testing import ModelStep, ScriptedModel, assistant_message
    from openai.types.responses import ResponseCustomToolCall, ResponseFunctionToolCall

    steps, heard = (step for step in script) if isinstance(script, list) else script, []

    def respond(asked):
        heard[:] = [item["output"] for item in asked.input if "output" in item]
        try:
            step = steps.send(heard[-1] if heard else None)
        except StopIteration:
            return [assistant_message("done")]
        kind = ResponseFunctionToolCall if step["type"] == "function_call" else ResponseCustomToolCall
        return [kind(call_id=f"call{len(heard)}", **step)]

    model = ScriptedModel([ModelStep.respond(respond)] * 200)
    agent = SandboxAgent(name="worker", model=model, default_manifest=files, **options)
    config = RunConfig(sandbox=SandboxRunConfig(client=on or client()), tracing_disabled=True)
    assert asyncio.run(Runner.run(agent, "Work.", run_config=config, max_turns=200)).final_output == "done"
    return heard


def number(answer):
    return int(re.search(r"running with session ID (\d+)", answer)[1])


def test_the_example_finishes(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/openai_agents_sandbox.py"))
    said = capsys.readouterr().out
    assert "Output:\n420\n" in said and "denied by commands.deny" in said
    assert said.endswith("may not push.\n")


def test_an_agent_mends_a_program():
    heard = run(
        [
            shell("sh main.sh", workdir="src"),
            patch("*** Update File: src/main.sh", "*** Move to: src/ok.sh", "@@", "-exit 3", "+echo $WORD"),
            patch("*** Add File: docs/note", "+mended"),
            patch("*** Add File: docs/note", "+again"),
            patch("*** Delete File: absent"),
            call("view_image", path="dot.png"),
            shell("sh src/ok.sh; cat docs/note -; echo; ls src"),
        ],
        files=manifest(
            {"src/main.sh": b"exit 3\n", "dot.png": b"\x89PNG\r\n\x1a\n"},
            environment={"value": {"WORD": "hi"}},
        ),
    )
    assert "exited with code 3" in heard[0]
    assert "already exists" in heard[3] and "absent" in heard[4]
    assert heard[5][0]["image_url"].startswith("data:image/png")
    assert heard[6].split("Output:")[1].split() == ["hi", "mended", "ok.sh"]


def test_the_policy_decides_what_is_seen_and_a_manifest_cannot(canary):
    steps = [shell(f"cat {canary}")]
    grant = manifest(extra_path_grants=[{"path": str(canary.parent)}])
    assert "No such file" in run(steps, files=grant)[0]
    assert canary.read_text() in run(steps, client({"files": {"read": [str(canary)]}}))[0]


def test_refusals_reach_the_model_and_the_run_goes_on():
    asked = []
    policy = Policy.from_dict({"commands": {"allow": ["echo"], "ask": ["printf"]}})
    gate = Gate(policy, approver=lambda request: asked.append(request) or True)
    steps = [
        shell("echo a"),
        shell("id"),
        shell("printf b"),
        shell("echo \0"),
        shell("id", shell="/bin/dash"),
    ]
    heard = run(steps, client(session=gate.session()))
    assert heard[0].endswith("Output:\na\n") and heard[2].endswith("Output:\nb") and len(asked) == 1
    for refused in (heard[1], heard[4]):
        assert "code 126" in refused and "denied by commands.allow" in refused
    assert "NUL" in heard[3]


def test_a_refused_edit_reaches_the_model(workspace):
    [heard] = run([patch("*** Add File: new", "+x")], client("untrusted", workspace=workspace))
    assert "Read-only" in heard and not list(workspace.iterdir())


def test_a_command_outlasts_the_wait_and_can_be_typed_at():
    def script():
        slow = number((yield shell("until [ -e go ]; do sleep 0.02; done; echo went", wait=0)))
        assert "stdin is not available" in (yield call("write_stdin", session_id=slow, chars="x"))
        asking = number((yield shell("read word; echo got-$word; touch go", wait=0, tty=True)))
        assert "got-it" in (yield call("write_stdin", session_id=asking, chars="it\n", yield_time_ms=PATIENT))
        assert "code 0\nOutput:\nwent" in (yield call("write_stdin", session_id=slow, yield_time_ms=PATIENT))
        assert "write_stdin failed" in (yield call("write_stdin", session_id=slow))

    assert len(run(script())) == 6


@pytest.mark.asyncio
async def test_the_oldest_command_makes_room(marker):
    async with await client().create() as session:
        await session.pty_exec_start(f"exec -a {marker} sleep 600", yield_time_s=0)
        await asyncio.gather(*(session.pty_exec_start("sleep 600", yield_time_s=0) for _ in range(63)))
        eventually(lambda: processes_with(marker))
        await session.pty_exec_start("true")
        eventually(lambda: not processes_with(marker))


def test_a_limit_is_named():
    [heard] = run([shell("sleep 600")], client({"limits": {"time": "0.3s"}}))
    assert "time limit" in heard and "exited with code" in heard


def test_output_is_bounded():
    long, endless = run([shell("seq 500000"), shell("yes", wait=0)])
    assert "left out" in long and long.endswith("\n500000\n") and "Output:\n1\n2\n" in long
    assert number(endless) and max(len(long), len(endless)) < 1_100_000


@pytest.mark.parametrize(("action", "told"), [("redact", "to [REDACTED"), ("block", "denied by filters")])
def test_output_filters_apply(action, told):
    on = client({"filters": {"output": [{"scan": "pii", "action": action}]}})
    [heard] = run([shell("echo to ada.byron@example.com")], on)
    assert told in heard and "ada.byron" not in heard


def test_a_secret_in_a_granted_file_is_scrubbed(workspace, monkeypatch, marker):
    monkeypatch.setenv("TOKEN", marker)
    (workspace / "notes").write_text(f"the key is {marker}\n")
    policy = {
        "network": {"allow": ["api.example.test"], "hosts": {"api.example.test": "127.0.0.1"}},
        "secrets": {"TOKEN": {"from": "env:TOKEN", "hosts": ["api.example.test"]}},
    }
    [heard] = run([shell("cat notes")], client(policy, workspace=workspace))
    assert "the key is" in heard and marker not in heard


def test_output_that_is_held_is_bounded_too():
    [heard] = run([shell("yes a | head -c 1500000")], client({"filters": {"output": ["secrets"]}}))
    assert "left out" in heard and len(heard) < 1_100_000


def test_input_that_is_not_read_does_not_end_the_run():
    def script():
        deaf = number((yield shell("sleep 600", wait=0, tty=True)))
        yield call("write_stdin", session_id=deaf, chars="a line\n" * 500_000)

    heard = run(script())[1]
    assert "did not read" in heard and number(heard)


@pytest.mark.parametrize("fails", [None, "model", "snapshot"])
def test_the_end_of_a_run_ends_its_processes(marker, fails):
    def script():
        yield shell(f"setsid bash -c 'exec -a {marker} sleep 60' &")
        eventually(lambda: processes_with(marker))
        if fails == "snapshot":
            yield shell("touch unreadable; chmod 0 unreadable")
        if fails == "model":
            raise LookupError("the model is away")

    if fails == "model":
        with pytest.raises(LookupError, match="away"):
            run(script())
    else:
        run(script())
    assert not processes_with(marker)


@pytest.mark.asyncio
async def test_a_session_resumes_from_its_snapshot(tmp_path):
    from agents.sandbox import LocalSnapshotSpec

    files = manifest({"gone": b"", "token": b"first"})
    files.entries["token"].ephemeral = True
    async with await client().create(manifest=files, snapshot=LocalSnapshotSpec(base_path=tmp_path)) as first:
        line = "rm gone; echo second > token; mkdir d; echo 'echo kept' > d/run; chmod +x d/run"
        assert (await first.exec(f"{line}; ln -s d/run link; ln -s /etc/passwd out")).ok()
        assert await first.running()
    assert not await first.running()
    saved = json.dumps(client().serialize_session_state(first.state))
    async with await client().resume(client().deserialize_session_state(json.loads(saved))) as second:
        found = await second.exec("./link; ls; cat token")
    assert found.stdout.split() == [b"kept", b"d", b"link", b"token", b"first"]


@pytest.mark.asyncio
async def test_a_host_folder_is_never_rolled_back(workspace, tmp_path):
    from agents.sandbox import LocalSnapshotSpec

    on, spec = client(workspace=workspace), LocalSnapshotSpec(base_path=tmp_path / "snapshots")
    async with await on.create(manifest=manifest({"a": b"old"}), snapshot=spec) as first:
        await first.write(Path("b"), io.BytesIO(b"made"))
    (workspace / "a").write_text("new")
    async with await on.resume(first.state) as second:
        assert (await second.exec("cat a b")).stdout == b"newmade"
    await on.delete(second)
    async with await client().create(snapshot=spec) as private:
        pass
    with pytest.raises(Unsupported, match="over a host folder"):
        await on.resume(private.state)
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]


@pytest.mark.asyncio
async def test_the_programs_own_calls_fail_as_the_sdk_says():
    from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError

    async with await client({"commands": {"deny": ["id"]}}).create() as session:
        with pytest.raises(ExecTimeoutError):
            await session.exec("sleep 600", timeout=0.1)
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("absent"))
        with pytest.raises(Unsupported, match="one user"):
            await session.exec("true", user="root")
        assert (await session.exec("id")).exit_code == 126


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"root": "/srv"}, "workspace="),
        ({"users": [{"name": "bo"}]}, "one user"),
        ({"extra_path_grants": [{"path": "/data", "host_path": "/srv/data"}]}, "files.read"),
    ],
)
def test_what_a_manifest_cannot_have_is_named(fields, cause):
    with pytest.raises(Unsupported, match=cause):
        run([], files=manifest(**fields))


def test_a_missing_extra_is_named(program):
    asked = program("sys.modules['agents'] = None; import fumehood.integrations.openai_agents")
    assert "pip install 'fumehood[openai-agents]'" in asked.communicate()[1].splitlines()[-1]
