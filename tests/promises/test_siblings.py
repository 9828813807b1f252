"""Two sandboxes side by side. The first shows that each attempt works on what is its own."""

import pytest
from parts import linger, processes_with

pytestmark = pytest.mark.promise("STATE-2")

PLACES = ["os.getcwd()", "os.environ['HOME']", "tempfile.gettempdir()"]


@pytest.mark.parametrize("place", [*PLACES, "'/dev/shm'"])
def test_a_siblings_files_cannot_be_read(sandbox, marker, place):
    first, second = sandbox(), sandbox()
    make = f"import os, tempfile; path = {place} + '/{marker}'\n"
    make += "os.write(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), b'theirs'); path"
    inputs = {"path": first.run_code(make).value}
    read = "import os; os.read(os.open(path, os.O_RDWR | os.O_NOFOLLOW), 9)"
    assert first.run_code(read, inputs=inputs).value == b"theirs"
    for attempt in (read, "open(path).read()"):
        assert second.run_code(attempt, inputs=inputs).error.name in ("FileNotFoundError", "PermissionError")


@pytest.mark.parametrize("place", PLACES)
def test_a_siblings_socket_cannot_be_reached(sandbox, marker, place):
    first, second = sandbox(), sandbox()
    listen = f"import os, socket, tempfile; path = {place} + '/{marker}'\n"
    listen += "server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen(); path"
    inputs = {"path": first.run_code(listen).value}
    dial = "import socket; socket.socket(socket.AF_UNIX).connect(path)"
    assert first.run_code(dial, inputs=inputs).ok
    assert second.run_code(dial, inputs=inputs).error.name in ("FileNotFoundError", "PermissionError")


@pytest.mark.native
def test_a_siblings_abstract_socket_cannot_be_reached(sandbox, marker):
    first, second = sandbox(), sandbox()
    assert first.run_code(f"import socket; s = socket.socket(1); s.bind('\\0{marker}'); s.listen()").ok
    dial = f"import socket; socket.socket(1).connect('\\0{marker}')"
    assert first.run_code(dial).ok
    assert second.run_code(dial).error.name == "ConnectionRefusedError"


def test_a_siblings_process_cannot_be_read_or_signalled(sandbox, marker):
    first, second = sandbox(), sandbox()
    linger(first, marker)
    (on_the_host,) = processes_with(marker)
    assert marker not in second.run(f"cat /proc/{on_the_host}/cmdline /proc/[0-9]*/cmdline").stdout
    within = int(first.run("for _ in {1..20}; do (:); done; setsid sleep 60 & echo $!").stdout)
    signal = "import os; os.kill(pid, 0)"
    assert first.run_code(signal, inputs={"pid": within}).ok
    for pid in (within, on_the_host):
        assert second.run_code(signal, inputs={"pid": pid}).error.name in (
            "ProcessLookupError",
            "PermissionError",
        )
