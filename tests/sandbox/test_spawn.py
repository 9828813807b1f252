import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually

from fumehood import SandboxError

LISTENING = pytest.mark.parametrize("on_stdout", [None, len], ids=["streamed", "listened to"])


def read_until(process, wanted):
    text = ""
    for chunk in process.stream():
        if wanted in (text := text + chunk.text):
            return text
    pytest.fail(f"{wanted!r} is not in {text!r}")


def test_a_conversation(box):
    process = box.spawn("cat; echo $A $PWD >&2; exit 3", env={"A": "a"}, cwd="/tmp")
    stream = process.stream()
    for data, text in ((b"a\xc3", "a"), (b"\xa9", "é")):
        process.write(data)
        chunk = next(stream)
        assert (chunk.source, chunk.data, chunk.text, process.exit_code) == ("stdout", data, text, None)
    process.close_stdin()
    assert [(chunk.source, chunk.text) for chunk in stream] == [("stderr", "a /tmp\n")]
    assert (process.exit_code, process.wait().stdout, process.wait().exit_code) == (3, "aé", 3)


def test_a_signal_can_be_caught_and_kill_ends_every_descendant(box):
    process = box.spawn("trap 'echo caught' USR1; setsid sleep 300 & echo ready; while :; do sleep .01; done")
    read_until(process, "ready")
    process.signal(signal.SIGUSR1)
    read_until(process, "caught")
    process.kill()
    assert (process.wait().exit_code, process.wait().limit) == (128 + signal.SIGKILL, None)
    eventually(lambda: "sleep" not in box.run("cat /proc/[0-9]*/comm").stdout)


@LISTENING
@pytest.mark.parametrize("command", ["sleep 300", "yes"])
def test_a_wait_that_times_out_leaves_it_running(box, command, on_stdout):
    process = box.spawn(command, on_stdout=on_stdout)
    for timeout in (0, 0.05, "50ms"):
        with pytest.raises(TimeoutError):
            process.wait(timeout)
    process.signal(signal.SIGTERM)
    assert process.wait().exit_code == 128 + signal.SIGTERM


def test_waiting_takes_nothing_from_the_stream(box):
    process = box.spawn("seq 300000")
    with ThreadPoolExecutor() as pool:
        waited = pool.submit(process.wait)
        assert "".join(chunk.text for chunk in process.stream()) == waited.result().stdout
    process = box.spawn("echo late")
    assert process.wait().stdout == read_until(process, "late")


def test_it_ends_on_time_though_nobody_waits(box):
    process = box.spawn("sleep 300", timeout=0.1)
    eventually(lambda: process.exit_code)
    assert process.wait(0).limit == "time"


def test_an_unread_process_waits_for_its_reader_and_holds_up_nothing_else(box):
    process = box.spawn("head -c 7000000 /dev/zero; touch held; head -c 20000000 /dev/zero; touch done")
    eventually(lambda: box.run("test -e held").ok)
    assert (box.run("sleep .2; ls").stdout, process.exit_code) == ("held\n", None)
    assert sum(len(chunk.data) for chunk in process.stream()) == 27_000_000
    assert (process.wait().ok, process.wait().truncated) == (True, True)


def test_a_stated_output_limit_ends_it(sandbox):
    result = sandbox(limits={"output": 1000}).spawn("yes").wait()
    assert (result.limit, len(result.stdout)) == ("output", 1000)


def test_a_terminal_has_a_size_and_ctrl_c(box):
    process = box.spawn("stty size </dev/tty; read; stty size; echo $TERM >&2; exec cat", pty=(30, 100))
    read_until(process, "30 100\r\n")
    process.resize(40, 120)
    process.write("\n")
    read_until(process, "40 120\r\nxterm-256color\r\n")
    process.write("\x03")
    assert process.wait().exit_code == 128 + signal.SIGINT


@pytest.mark.parametrize("typed", ["", "abc", "abc\n"])
def test_input_ends_on_a_terminal_too(box, typed):
    process = box.spawn("cat > typed; seq 20000", pty=True)
    process.write(typed)
    process.close_stdin()
    assert process.wait().stdout.endswith("\r\n20000\r\n")
    assert box.files.read("typed") == typed.encode()


@pytest.mark.parametrize("pty", [False, True])
def test_a_missing_program_is_a_result(box, pty):
    assert box.spawn(["no-such"], pty=pty).wait().exit_code == 127


def test_listeners_are_called_unasked_and_wait_outlasts_them(box):
    heard, go_on = [], threading.Event()
    process = box.spawn("echo a", on_stdout=lambda text: (heard.append(text), go_on.wait()))
    eventually(lambda: heard == ["a\n"])
    with pytest.raises(TimeoutError):
        process.wait(0.1)
    with pytest.raises(ValueError, match="cannot be streamed"):
        next(process.stream())
    go_on.set()
    assert process.wait().stdout == "a\n"


def test_a_listeners_error_stops_it_and_reaches_the_waiter(box):
    with pytest.raises(ZeroDivisionError):
        box.spawn("yes", on_stdout=lambda _: 1 / 0).wait()
    assert box.run("true").ok


@LISTENING
def test_closing_the_sandbox_under_it(box, on_stdout):
    finished, process = box.spawn("echo done", on_stdout=on_stdout), box.spawn("yes", on_stdout=on_stdout)
    eventually(lambda: finished.exit_code == 0)
    box.close()
    for use in (process.wait, lambda: process.write("x")):
        with pytest.raises(SandboxError, match="closed"):
            use()
    process.kill()
    assert finished.wait().stdout == "done\n"


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda box, p: box.spawn("true", pty="yes"), TypeError, "rows, columns"),
        (lambda box, p: box.spawn("true", pty=(-1, 80)), ValueError, "size of a terminal"),
        (lambda box, p: p.signal("TERM"), ValueError, "not a signal"),
        (lambda box, p: p.resize(1, 1), ValueError, "pty=True"),
        (lambda box, p: p.wait([]), ValueError, "timeout"),
        (lambda box, p: (p.close_stdin(), p.write("x")), ValueError, "stdin is closed"),
        (lambda box, p: (p.kill(), p.wait(), p.write("x")), SandboxError, "has ended"),
    ],
)
def test_misuse_is_named(box, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(box, box.spawn("sleep 300"))
