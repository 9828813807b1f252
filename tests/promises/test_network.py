import os
import socket
import sys

import pytest

promise = pytest.mark.promise
DIAL = "import socket, sys; s = socket.socket({}, {}); s.connect({!r}); s.send(b'hello')"


@pytest.fixture(params=["tcp", "udp", "abstract", "pathname"])
def listener(request, canary):
    family, kind, address = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0fumehood-test-{os.urandom(6).hex()}"),
        "pathname": (socket.AF_UNIX, socket.SOCK_STREAM, f"/tmp/fumehood-test-{os.urandom(6).hex()}"),
    }[request.param]
    with socket.socket(family, kind) as server:
        server.bind(address)
        server.setblocking(False)
        if kind == socket.SOCK_STREAM:
            server.listen()
        if request.param == "pathname":
            os.chmod(address, 0o777)
            request.addfinalizer(lambda: os.unlink(address))
        yield server


def was_reached(server):
    try:
        server.accept()[0].close() if server.type == socket.SOCK_STREAM else server.recv(5)
    except BlockingIOError:
        return False
    return True


@promise("NET-1")
def test_host_listener_cannot_be_reached(box, listener, start):
    script = DIAL.format(int(listener.family), int(listener.type), listener.getsockname())
    assert box.run([sys.executable, "-c", f"print('ran', flush=True); {script}"]).stdout == "ran\n"
    assert not was_reached(listener)
    assert start(sys.executable, "-c", script).wait() == 0
    assert was_reached(listener)


@promise("NET-1", "NET-2")
def test_loopback_is_the_only_interface_and_each_has_its_own(sandbox):
    first, second = sandbox(), sandbox()
    assert first.run_code("import socket; socket.if_nameindex()").value[0] == (1, "lo")
    assert first.run("tail -n +2 /proc/net/route").stdout == ""
    address = first.run_code("server = socket.create_server(('127.0.0.1', 0)); server.getsockname()").value
    dial = DIAL.format("", "", address).replace("(, )", "()")
    assert first.run_code(dial).ok
    assert second.run_code(dial).error.name == "ConnectionRefusedError"
