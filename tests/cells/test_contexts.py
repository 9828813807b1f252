"""Separate interpreters in one sandbox."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import AsyncSandbox, Gate, Policy, Sandbox, SandboxError, Unsupported


def test_contexts_share_files_and_no_variables(box):
    box.run_code("x = 'default'; open('shared', 'w').write('!')")
    box.run_code("x = 'a'", context="a")
    box.run_code("x=shell", language="bash", context="a")
    assert box.run_code("x + open('shared').read()", context="a").value == "a!"
    assert box.run_code("x", context="b").error.name == "NameError"
    assert box.run_code("x").value == "default"
    assert [box.run_code("echo $x", language="bash", context=c).stdout for c in ("a", None)] == [
        "shell\n",
        "\n",
    ]


def test_ending_one_takes_its_variables_and_processes_and_no_others(box):
    start = "import os, subprocess; x = 1; os.getpid(), subprocess.Popen(['sleep', '300']).pid"
    ended, kept = (box.run_code(start, context=name).value for name in "ab")
    box.run_code("x=1", language="bash", context="a")
    box.end_context("a")
    box.end_context("never-used")
    eventually(lambda: not any(box.run(f"kill -0 {pid}").ok for pid in ended))
    assert all(box.run(f"kill -0 {pid}").ok for pid in kept)
    again = box.run_code("x", context="a")
    assert (again.error.name, again.state_lost) == ("NameError", False)
    assert box.run_code("echo $x", language="bash", context="a").stdout == "\n"
    assert box.run_code("x", context="b").value == 1


def test_they_run_at_once(box):
    box.run("mkfifo meeting")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(box.run_code, "open('meeting').read()", context="a", timeout=30)
        box.run_code("with open('meeting', 'w') as f: f.write('hi')", timeout=30)
        assert reading.result().value == "hi"


def test_ending_one_ends_its_running_and_waiting_cells():
    async def scene():
        async with AsyncSandbox() as box:
            begun = asyncio.Event()
            code = "import time; print(); time.sleep(300)"
            cells = [box.run_code(code, context="a", on_stdout=lambda _: begun.set()) for _ in range(2)]
            results = asyncio.gather(*cells)
            await begun.wait()
            await box.end_context("a")
            return await results

    assert [(r.error.name, r.state_lost) for r in asyncio.run(scene())] == [("InterpreterDied", True)] * 2


def test_their_number_is_bounded(box):
    for number in range(16):
        assert box.run_code("1", context=str(number)).ok
    with pytest.raises(SandboxError, match="16 interpreters in all; end a context"):
        box.run_code("1", context="more")
    assert box.run_code("1").ok
    assert box.run_code("1", context="0").ok
    box.end_context("0")
    assert box.run_code("1", context="more").ok


@pytest.mark.parametrize(
    ("name", "error"), [("", ValueError), ("a b", ValueError), ("x" * 65, ValueError), (1, TypeError)]
)
def test_a_bad_name_is_refused(box, name, error):
    with pytest.raises(error, match="context"):
        box.run_code("1", context=name)
    with pytest.raises(error, match="context"):
        box.end_context(name)


def test_a_language_in_which_nothing_lasts_has_none():
    policy = Policy.from_dict({"code": {"interpreters": {"sh": "sh"}}})
    with Sandbox(policy) as box, pytest.raises(Unsupported, match="nothing lasts between sh cells"):
        box.run_code("true", language="sh", context="a")


def test_tools_work_in_each():
    gate = Gate(Policy.from_dict({"tools": {"double": {"tier": 0}}}))

    @gate.tool(tier=0)
    def double(n: int) -> int:
        return 2 * n

    with Sandbox(session=gate.session()) as box:
        assert [box.run_code("double(2)", context=name).value for name in (None, "a", "b")] == [4] * 3
        assert box.run_code("double 3", language="bash", context="a").stdout == "6\n"


def test_a_snapshot_holds_only_the_default_variables(sandbox, tmp_path):
    first, second = sandbox(), sandbox()
    first.run_code("x = 1")
    first.run_code("y = 2", context="a")
    second.run_code("z = 3", context="a")
    assert first.snapshot(tmp_path / "saved").variables == ("x",)
    second.restore(tmp_path / "saved")
    assert second.run_code("[name for name in 'xyz' if name in globals()]", context="a").value == ["z"]
