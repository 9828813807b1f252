"""Real programs in real sandboxes, through the proxy."""

from types import SimpleNamespace

import pytest
from egress.test_proxy_rig import read_all
from parts import need_program

pytestmark = pytest.mark.promise("NET-3")

WEBSOCKET = r"""
import socket, ssl, sys
name, port = sys.argv[1:]
peer = ssl.create_default_context().wrap_socket(socket.create_connection((name, port)), server_hostname=name)
peer.sendall(f"GET /ws HTTP/1.1\r\nHost: {name}:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             "Sec-WebSocket-Key: a2V5\r\n\r\n".encode())
file = peer.makefile("rb")
while file.readline().strip():
    pass
peer.sendall(b"\x81\x82\0\0\0\0hi")
print(file.read(4))
"""
HALF_CLOSE = """
import socket, sys
peer = socket.create_connection(tuple(sys.argv[1:]))
file = peer.makefile()
peer.sendall(file.readline().encode())
peer.shutdown(socket.SHUT_WR)
print(file.read(), end="")
"""
HTTP2_SERVER = """
const pem = require("fs").readFileSync(process.argv[1]);
const server = require("http2").createSecureServer({key: pem, cert: pem}, (q, a) => a.end(q.httpVersion));
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
"""
HTTP2_CLIENT = """
const session = require("http2").connect(process.argv[1]);
session.request().on("end", () => session.close()).pipe(process.stdout);
"""


@pytest.mark.parametrize("rule", [{}, {"paths": ["/ws"]}])
def test_websocket(sandbox, https, network, rule):
    server = https()
    box = sandbox(network=network(server, allow=[{"host": server.address, **rule}]))
    result = box.run(["python3", "-c", WEBSOCKET, server.name, str(server.port)])
    assert result.stdout == "b'\\x81\\x02hi'\n", result.stderr


def test_server_speaks_first_and_answers_after_a_half_close(sandbox, tcp, network):
    server = tcp(lambda peer: (peer.sendall(b"banner\n"), peer.sendall(read_all(peer).upper())))
    result = sandbox(network=network(server)).run(
        ["python3", "-c", HALF_CLOSE, server.name, str(server.port)]
    )
    assert result.stdout == "BANNER\n", result.stderr


def test_http2_in_a_tunnel(sandbox, start, ca, network):
    node = need_program("node")
    port = int(start(node, "-e", HTTP2_SERVER, ca.issue("two.test")).stdout.readline())
    server = SimpleNamespace(name="two.test", address=f"two.test:{port}")
    result = sandbox(network=network(server)).run([node, "-e", HTTP2_CLIENT, f"https://{server.address}"])
    assert result.stdout == "2.0", result.stderr


def test_redirect_to_an_unlisted_host(sandbox, http, network):
    curl = need_program("curl")
    listed, unlisted = http(), http("unlisted.test")
    box = sandbox(network=network(listed, unlisted, allow=[listed.address]))
    assert box.run([curl, "-sL", f"{listed.url}/redirect?to={listed.url}/"]).stdout == "hello"
    result = box.run([curl, "-sL", f"{listed.url}/redirect?to={unlisted.url}/"])
    assert not result.ok and unlisted.connections == 0
    assert "unlisted.test" in repr(result.denials)
