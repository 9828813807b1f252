"""Limits, and interpreters that die or misbehave."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import AsyncSandbox, SandboxError

DEAF = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf'); time.sleep(300)"
WRITE_REPLY = "import os, time; os.write(201, line); time.sleep(300)"


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("while x: id(x)", "while x"),
        ("time.sleep(300)", "time.sleep(300)"),
        ("await asyncio.sleep(300)", "await asyncio.sleep(300)"),
        ("subprocess.run(['sleep', '300'], check=True)", "subprocess.run"),
        ("os.system('sleep 300')", ""),
        ("try: time.sleep(300)\n    except KeyboardInterrupt: pass", ""),
        ("try: time.sleep(300)\n    except KeyboardInterrupt: time.sleep(301)", "time.sleep(301)"),
    ],
)
def test_a_timeout_keeps_the_state_and_the_output(box, value, code, shown):
    value("import asyncio, os, subprocess, time")
    result = box.run_code(f"x = 1; print('before')\ntry:\n    {code}\nfinally: print('after')", timeout=0.3)
    assert (result.limit, result.error.name, result.state_lost) == ("time", "TimeoutError", False)
    assert result.stdout == "before\nafter\n"
    assert shown in result.error.traceback and "fumehood/guest" not in result.error.traceback
    assert value("await asyncio.sleep(0.01, x)") == 1


def test_a_timeout_ends_only_that_cells_processes(box, value):
    value("from subprocess import Popen; import time; old = Popen(['sleep', '300'])")
    code = "new = Popen(['sleep', '300'], start_new_session=True); time.sleep(300)"
    assert box.run_code(code, timeout=0.3).limit == "time"
    assert value("old.poll(), new.wait()") == (None, -9)


def test_waiting_for_a_turn_is_not_timed(box):
    with ThreadPoolExecutor() as pool:
        pool.submit(box.run_code, "import time; open('busy', 'w'); time.sleep(2.2); x = 1")
        eventually(lambda: box.run("test -e busy").ok)
        result = box.run_code("x", timeout=0.5)
    assert (result.value, result.limit) == (1, None)


def test_the_cpu_limit_counts_each_cell_alone(sandbox):
    box = sandbox(limits={"cpu_time": "0.3s"})
    result = box.run_code("x = 1\nwhile True: pass")
    assert (result.limit, result.error.name) == ("cpu", "TimeoutError")
    assert box.run_code("import time; time.sleep(0.3); x").value == 1


@pytest.mark.parametrize(
    ("code", "timeout", "name", "exit_code"),
    [
        (DEAF, 0.3, "TimeoutError", 137),
        ("import os; os._exit(3)", None, "InterpreterDied", 3),
        ("import os; os._exit(0)", None, "InterpreterDied", 1),
        ("import ctypes; ctypes.string_at(0)", None, "InterpreterDied", 139),
        ("import os; os.execvp('true', ['true'])", None, "InterpreterDied", 1),
        ("import os; os.closerange(3, 1000)", None, "InterpreterDied", 1),
    ],
)
def test_a_dead_interpreter_loses_its_variables_and_nothing_else(box, value, code, timeout, name, exit_code):
    value("x = 1; open('kept', 'w').write('kept')")
    result = box.run_code(f"print('last words'); {code}", timeout=timeout)
    assert (result.error.name, result.exit_code, result.state_lost) == (name, exit_code, True)
    assert result.stdout.startswith("last words\n")
    assert box.files.read("kept") == box.run("cat kept").stdout_bytes == b"kept"
    after = box.run_code("'x' in dir()")
    assert (after.value, after.state_lost) == (False, False)


def test_a_death_between_cells_is_reported_by_the_next(box, value):
    pid = value("import os; os.getpid()")
    assert box.run(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done").ok
    result = box.run_code("1")
    assert (result.ok, result.value, result.state_lost) == (True, 1, True)


def test_the_death_of_a_cancelled_cell_is_reported_by_the_next():
    async def main():
        async with AsyncSandbox() as box:
            cell = asyncio.create_task(box.run_code(DEAF, on_stdout=lambda text: cell.cancel()))
            await asyncio.wait([cell])
            return [(await box.run_code("1")).state_lost for _ in range(2)]

    assert asyncio.run(main()) == [True, False]


@pytest.mark.parametrize("line", [b"garbage\n", b"[1,2]\n", b'[{"pickle":""},null,[],false,0]\n', b"\xff\n"])
def test_a_malformed_reply_costs_the_interpreter(box, line):
    with pytest.raises(SandboxError, match="malformed reply"):
        box.run_code(WRITE_REPLY, inputs={"line": line})
    result = box.run_code("'line' in dir()")
    assert (result.value, result.state_lost) == (False, True)


def test_an_endless_reply_ends_the_sandbox(sandbox):
    box = sandbox(limits={"output": "1KB"})
    with pytest.raises(SandboxError, match="larger reply"):
        box.run_code(WRITE_REPLY, inputs={"line": b"x" * 3_000_000})


@pytest.mark.parametrize(
    "flood", ["while True: print('y')", "import os; os.system('yes')", "print('y\\n' * 999)"]
)
def test_a_flood_ends_the_cell(sandbox, flood):
    box = sandbox(limits={"output": 1000})
    result = box.run_code(f"x = 1\n{flood}")
    assert (result.limit, result.error.name, result.truncated) == ("output", "OutputLimitError", True)
    assert result.stdout == "y\n" * 500
    assert box.run_code("print(x)").stdout == "1\n"


@pytest.mark.parametrize("huge", ["bytes(150_000_000)", "['x' * 1000] * 2000"])
def test_a_huge_value_is_dropped_and_the_state_kept(sandbox, huge):
    box = sandbox(limits={"output": "1MB", "memory": "256MB"})
    result = box.run_code(f"x = {huge}; display(1); x")
    assert (result.value, result.truncated, result.limit) == (None, True, "output")
    assert [output.text for output in result.outputs] == ["1"]
    assert box.run_code("len(x) > 0").value is True


def test_outputs_are_kept_while_they_fit(sandbox):
    result = sandbox(limits={"output": "1MB"}).run_code("display(1, 'x' * 2_000_000, 3); 4")
    assert ([output.text for output in result.outputs], result.value, result.truncated) == (["1"], 4, True)


def test_a_huge_message_keeps_its_ends(box):
    error = box.run_code("raise ValueError('<' + '😀' * 1_000_000 + '>')").error
    assert len(error.message) < 40_000 and error.message[0] + error.message[-1] == "<>"


def test_running_out_of_memory_leaves_the_sandbox_usable(sandbox):
    box = sandbox(limits={"memory": "128MB"})
    result = box.run_code("hoard = []\nwhile True: hoard.append(b'x' * 10_000_000)")
    assert (result.limit, result.error.name) == ("memory", "MemoryError")
    assert box.run_code("hoard = 1; hoard").value == 1
