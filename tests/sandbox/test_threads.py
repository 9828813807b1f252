import gc
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import Native, Sandbox, SandboxError


def work(box, number):
    data = os.urandom(number * 20_000)
    box.files.write(f"f{number}", data)
    assert box.run(f"cat f{number} -", stdin=data).stdout_bytes == data * 2
    assert box.spawn(f"exit {number}").wait().exit_code == number
    return box.run_code(f"{number} * 2").value


def test_many_threads_share_one_sandbox(box):
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, [box] * 48, range(48))) == list(range(0, 96, 2))


@pytest.mark.parametrize("spares", [0, 2])
def test_many_threads_make_many_sandboxes(spares):
    def alone(number):
        with Sandbox(backend=backend) as box:
            return work(box, number), [entry.path for entry in box.files.list()]

    backend = Native(spares=spares)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(alone, range(12))) == [(2 * n, [f"f{n}"]) for n in range(12)]
    backend.close()


def test_close_from_another_thread_wakes_every_caller(box):
    with ThreadPoolExecutor(8) as pool:
        calls = [
            pool.submit(box.run, "touch a; sleep 300"),
            pool.submit(box.run_code, "import os; os.system('touch b; sleep 300')"),
            pool.submit(box.spawn("touch c; sleep 300").write, bytes(4 << 20)),
            pool.submit(list, box.spawn("touch d; sleep 300").stream()),
        ]
        eventually(lambda: len(box.files.list()) == 4)
        assert [closing.result() for closing in [pool.submit(box.close) for _ in range(3)]] == [None] * 3
    assert [str(call.exception()) for call in calls] == ["the sandbox is closed"] * 4


def test_a_listener_may_close_the_sandbox(box):
    with pytest.raises(SandboxError, match="closed"):
        box.run("echo; sleep 300", on_stdout=lambda _: box.close())


def test_use_after_close(box):
    box.close()
    for use in (box.run, box.run_code, box.spawn, box.files.read, box.files.list, box.files.upload):
        with pytest.raises(SandboxError, match="closed"):
            use("x")


def test_closing_leaks_no_descriptor():
    def descriptors():
        with Sandbox(backend=backend) as box:
            box.spawn("sleep 300")
            work(box, 1)
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    backend = Native(spares=0)
    first = descriptors()
    for _ in range(5):
        descriptors()
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= first)
    backend.close()


ALARM = """
import signal
box = Sandbox()
signal.signal(signal.SIGALRM, {handler})
soon = lambda _: signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    box.{call}
except (KeyboardInterrupt, SandboxError) as error:
    print(repr(error))
"""


@pytest.mark.parametrize(
    "call",
    [
        "run('echo; exec sleep 300', on_stdout=soon)",
        "run_code('import time; print(flush=True); time.sleep(300)', on_stdout=soon)",
    ],
)
def test_ctrl_c_stops_the_call_and_leaves_the_sandbox_usable(program, call):
    after = "print(box.run_code('42').value)\nwhile 'sleep' in box.run('cat /proc/*/comm').stdout: pass"
    child = program(ALARM.format(handler="signal.default_int_handler", call=call) + after)
    assert child.communicate() == ("KeyboardInterrupt()\n42\n", "")


def test_a_signal_handler_may_close_the_sandbox(program):
    script = ALARM.format(handler="lambda *_: box.close()", call="run('echo; sleep 300', on_stdout=soon)")
    assert program(script).communicate() == ("SandboxError('the sandbox is closed')\n", "")


def test_a_signal_that_another_thread_takes_is_handled_too(program):
    elsewhere = "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    blocked = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])"
    script = ALARM.format(handler="lambda *_: box.close()", call="run('echo; sleep 300', on_stdout=soon)")
    process = program(f"{elsewhere}\n{blocked}{script}")
    assert process.communicate(timeout=50) == ("SandboxError('the sandbox is closed')\n", "")


def test_a_fork_cannot_use_or_close_its_parents_sandbox_and_can_make_its_own(program):
    child = program("""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
with Sandbox() as box:
    if not os.fork():
        try:
            box.run("true")
        except SandboxError as error:
            print("after a fork" in str(error), Sandbox().run_code("1").value)
        sys.exit()
    print(os.wait()[1], box.run_code("2").value)""")
    assert child.communicate() == ("True 1\n0 2\n", "")
