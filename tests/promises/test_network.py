import socket
import sys

import pytest

promise = pytest.mark.promise
DIAL = "import socket, sys; s = socket.socket({}, {}); s.connect({!r}); s.send(b'hello')"


@pytest.fixture(params=["tcp", "udp"])
def listener(request):
    with socket.socket(type=socket.SOCK_STREAM if request.param == "tcp" else socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        if request.param == "tcp":
            server.listen()
        yield server


def was_reached(server):
    try:
        server.accept()[0].close() if server.type == socket.SOCK_STREAM else server.recv(5)
    except BlockingIOError:
        return False
    return True


@promise("NET-1", "NET-5")
def test_host_listener_cannot_be_reached(box, listener, start):
    """A name server is such a listener, and those on Unix sockets are among the regressions."""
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
