"""What a cell prints."""

import pytest


@pytest.mark.parametrize(
    ("code", "stdout", "stderr"),
    [
        ("print('é', end=''); print('b', end='', file=sys.stderr)", "é", "b"),
        ("print(1); os.system('echo 2; echo e >&2'); print(3)", "1\n2\n3\n", "e\n"),
        ("import ctypes; ctypes.CDLL(None).printf(b'from C')", "from C", ""),
        ("sys.stdout.buffer.write(b'a\\xff')", "a\ufffd", ""),
        ("print('\\ud800')", "\\ud800\n", ""),
        ("import logging; logging.warning('w')", "", "WARNING:root:w\n"),
        ("print('x' * 1_000_000)", "x" * 1_000_000 + "\n", ""),
    ],
    ids=["print", "subprocess", "C", "bytes", "surrogate", "logging", "long"],
)
def test_output_belongs_to_its_cell(box, code, stdout, stderr):
    result = box.run_code(f"import os, sys; {code}")
    assert (result.stdout, result.stderr) == (stdout, stderr)
    assert box.run_code("print('next')").stdout == "next\n"


def test_output_arrives_while_the_cell_runs(box):
    """The cell can end only once its first line has been heard."""
    heard, complaints = [], []

    def listen(text):
        heard.append(text)
        box.files.write("heard", "")

    code = """import os, time
print('one'); os.write(1, b'\\xc3')
while not os.path.exists('heard'): time.sleep(0.005)
os.write(1, b'\\xa9'); os.write(2, b'two')"""
    result = box.run_code(code, on_stdout=listen, on_stderr=complaints.append, timeout=20)
    assert result.ok
    assert ("".join(heard), result.stdout, complaints) == ("one\né", "one\né", ["two"])


def test_a_listener_that_raises_stops_the_cell(box, value):
    with pytest.raises(ZeroDivisionError):
        box.run_code("x = 1\nwhile True: print('x' * 1000)", on_stdout=lambda text: 1 / 0)
    assert value("x") == 1


@pytest.mark.parametrize(
    "damage",
    [
        "sys.stdout.close(); sys.stderr.close()",
        "del sys.stdout, sys.stderr",
        "sys.stdout = sys.stderr = None",
        "sys.stdout.detach()",
        "for _ in 1, 2: sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "with open('log', 'w') as sys.stdout: pass",
        "print('pending', end=''); os.close(1)",
    ],
)
def test_the_next_cell_gets_back_a_broken_stream(box, value, damage):
    value(f"import io, os, sys\n{damage}")
    result = box.run_code("print('out'); print('err', file=sys.stderr)")
    assert (result.stdout.removeprefix("pending"), result.stderr) == ("out\n", "err\n")


@pytest.mark.parametrize("stream", ["io.StringIO()", "types.SimpleNamespace(write=len)"])
def test_a_replaced_stream_lasts(box, value, stream):
    value(f"import io, sys, types; sys.stdout = {stream}")
    assert box.run_code("print(1); sys.stdout = sys.__stdout__; print(2)").stdout == "2\n"


def test_a_background_process_outlives_its_cell(value):
    value("from subprocess import *; cat = Popen('cat', stdin=PIPE, stdout=PIPE)")
    assert value("cat.communicate(b'alive')[0]") == b"alive"
