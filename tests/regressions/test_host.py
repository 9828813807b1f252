"""A way to the host that needs no path grant: a socket, a descriptor, or the interpreter's own insides."""

import os
import socket
import subprocess
import sys
import tempfile

import pytest
from promises.test_network import was_reached

promise = pytest.mark.promise


@pytest.fixture(params=["pathname", "abstract"])
def service(request, marker):
    """Like a session bus or a container engine, and open to anybody."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/bus" if request.param == "pathname" else f"\0{marker}")
        for path in (folder, *(f"{folder}/{name}" for name in os.listdir(folder))):
            os.chmod(path, 0o777)
        server.listen()
        server.setblocking(False)
        yield server


@promise("NET-4")
@pytest.mark.parametrize("files", [{}, {"read": ["/"]}], ids=["no grant", "a grant of /"])
def test_a_host_socket_cannot_be_reached(sandbox, service, start, files):
    dial = f"import socket; print('ran', flush=True); socket.socket(1).connect({service.getsockname()!r})"
    result = sandbox(files=files).run([sys.executable, "-Sc", dial])
    assert (result.stdout, result.exit_code, was_reached(service)) == ("ran\n", 1, False)
    assert start(sys.executable, "-Sc", dial).wait() == 0 and was_reached(service)


KINDS = """
import os, socket, stat
for fd in list(filter(os.path.exists, range(4096))):
    found = os.stat(fd)
    null = os.path.samestat(found, os.stat("/dev/null"))
    kind = {stat.S_IFIFO: "pipe", stat.S_IFREG: "regular"}.get(stat.S_IFMT(found.st_mode))
    if stat.S_ISSOCK(found.st_mode):  # A cell's way to its tools, which the supervisor made.
        maker = socket.socket(fileno=os.dup(fd)).getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
        kind = "pipe" if maker == os.getppid() else "socket"
    print("null" if null else kind)
"""


@promise("ENV-2")
def test_no_descriptor_is_inherited(sandbox, fresh, canary):
    with canary.open() as leaked:
        os.set_inheritable(leaked.fileno(), True)
        assert "regular" in subprocess.check_output([sys.executable, "-c", KINDS], close_fds=False, text=True)
        box = sandbox(backend=fresh)
    for result in (box.run([sys.executable, "-c", KINDS]), box.run_code(KINDS)):
        assert set(result.stdout.split()) == {"null", "pipe"}


ESCAPE = """
wrapper = next(kind for kind in ().__class__.__base__.__subclasses__() if kind.__name__ == "_wrap_close")
system = wrapper.__init__.__globals__
libc = system["sys"].modules["builtins"].__import__("ctypes").CDLL(None)
[
    system["system"]("exit 7") >> 8,
    libc.open(path, system["O_RDONLY"]) >= 0,
    libc.open(path, system["O_WRONLY"]) >= 0,
    system["system"](b"cat " + path) == 0,
]
"""


@promise("FS-1", "FS-2")
def test_leaving_the_interpreter_does_not_leave_the_sandbox(sandbox, canary):
    """The cell does get a shell and the C library. No promise rests on keeping them from it."""
    inputs = {"path": bytes(canary)}
    granted = sandbox(files={"write": [str(canary.parent)]})
    assert granted.run_code(ESCAPE, inputs=inputs).value == [7, True, True, True]
    assert sandbox().run_code(ESCAPE, inputs=inputs).value == [7, False, False, False]
