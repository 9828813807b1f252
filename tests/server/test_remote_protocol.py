"""Each end of the remote back end against another that misbehaves. The frames here are the released ones."""

import json
import sys
import threading
from contextlib import ExitStack

import pytest
from parts import eventually
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from fumehood import Remote, Sandbox, SandboxError, Unsupported, wire
from fumehood.promises import PROMISES

embedded = pytest.mark.parametrize("stores", ["embedded"])


def dial(member, subprotocol="fumehood.v1", **options):
    address, key = f"ws{member.served.url[4:]}/v1/remote", {"X-API-Key": member.keys["agent"]}
    return connect(address, subprotocols=[subprotocol], additional_headers=key, proxy=None, **options)


class Client:
    def __init__(self, connection):
        self.connection, self.parser = connection, wire.Parser()
        for asked, answered in (("hello", "terms"), ("start", "started")):
            connection.send(json.dumps({"type": asked}))
            assert json.loads(connection.recv(60))["type"] == answered

    def open(self, request, given=b"", number=1):
        opening = wire.frame(number, wire.OPEN, json.dumps(request).encode())
        self.connection.send(opening + (given and wire.frame(number, wire.INPUT, given)))

    def ask(self, request, given=b""):
        """All that comes back, by kind."""
        self.open(request, given)
        heard = {}
        while wire.END not in heard:
            for _, kind, body in self.parser.feed(self.connection.recv(60)):
                heard[kind] = heard.get(kind, b"") + body
        return heard

    def farewell(self):
        return next(json.loads(each) for each in self.connection if isinstance(each, str))["refusal"][
            "message"
        ]


@pytest.fixture
def client():
    with ExitStack() as stack:
        yield lambda member: Client(stack.enter_context(dial(member)))


@embedded
def test_refusals_come_before_the_upgrade(acme):
    for options, status in (({"subprotocol": "fumehood.v0"}, 400), ({"origin": "http://other.test"}, 403)):
        with pytest.raises(InvalidStatus) as refused, dial(acme, **options):
            pass
        assert refused.value.response.status_code == status


@embedded
def test_no_request_reaches_the_guest_unjudged(join, client):
    acme = join({"code": {"deny_at": 20}, "files": {"deny": ["*.pem"]}, "limits": {"time": "2s"}})
    ask, cell = client(acme).ask, {"job": "cell", "language": "python"}
    assert ask({"job": "command", "command": "echo hi"})[wire.STDOUT] == b"hi\n"
    assert b'"limit":"time"' in ask({"job": "command", "command": "sleep 60", "time": 600})[wire.CONTROL]
    risky = "import os; os.system('rm -rf /')"
    tool = {"name": "t", "about": "", "declaration": "def t():", "positional": [], "names_if_closed": []}
    tool["texts"] = []
    for request, given, refusal in (
        ({"job": "other"}, None, "does not understand"),
        ({"job": "file", "call": "write", "path": "a", "temporary": "/"}, None, "does not understand"),
        ({"job": "file", "call": "link", "path": "a", "target": "key.pem"}, None, "files.deny"),
        ({"job": "command", "command": "a\0"}, None, "NUL"),
        (cell, [risky, None, 1000], "code.deny_at"),
        (cell, ["1", None, 1000, json.dumps({"tools": [tool], "preamble": risky})], "code.deny_at"),
        (cell, ["1", None, 1000, json.dumps({"tools": [tool | {"name": "t; id"}]})], "a tool's name"),
        (cell, ["1", None, 1000, [[], [], risky]], "does not understand"),
    ):
        heard = ask(request, json.dumps(given).encode() + b"\n" if given else b"")
        assert refusal in heard[wire.CONTROL].decode(), request
    two = b"[\"1\", null, 1000]\n[\"open('smuggled', 'w')\", null, 1000]\n"
    assert json.loads(ask(cell, two)[wire.REPLY])[0] == 1
    assert wire.REPLY not in ask({"job": "file", "call": "list", "path": "."})


@embedded
def test_a_client_that_breaks_the_protocol_loses_its_sandbox(acme, client):
    for breach, named in (
        ([b"\xff" * 9], "a frame of"),
        (["{"], "malformed"),
        ([wire.frame(1, wire.OPEN, b"{}")], "open already"),
        ([wire.frame(1, wire.INPUT, bytes(wire.CHUNK))] * 10, "credit"),
    ):
        (rogue := client(acme)).open({"job": "command", "command": "sleep 600"})
        for message in breach:
            rogue.connection.send(message)
        assert named in rogue.farewell()
    eventually(lambda: acme.agent.get("/v1/sandboxes").json() == [])


@embedded
def test_actions_in_flight_are_bounded(acme, client):
    crowd = client(acme)
    for number in range(3, 67):
        crowd.open({"job": "cell", "language": "python"}, number=number)
    assert b"64 actions in flight" in crowd.ask({"job": "command", "command": "true"})[wire.CONTROL]


@pytest.fixture
def impostor():
    """A server that starts well, and answers the first request with these messages."""
    with ExitStack() as stack:

        def impostor(*messages, promises=PROMISES):
            terms = {"backend": "native", "promises": dict.fromkeys(promises, "enforced"), "limits": {}}

            def talk(connection):
                script = [
                    [json.dumps({"type": "terms", "added later": 1, **terms})],
                    [json.dumps({"type": "started", "id": "1", "home": "/home/user"})],
                    messages,
                ]
                for answers, _ in zip(script, connection, strict=False):
                    for each in answers:
                        connection.send(each)

            server = stack.enter_context(serve(talk, "127.0.0.1", 0, subprotocols=["fumehood.v1"]))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return Remote(f"http://127.0.0.1:{server.socket.getsockname()[1]}", "key")

        yield impostor


@pytest.mark.parametrize(
    ("messages", "said"),
    [
        ([], "connection to its server was lost"),
        (["[]"], "broke the protocol"),
        ([wire.frame(9, wire.STDOUT, b"x")], "not open"),
        ([wire.frame(1, wire.CALL, b'1 ["t",[],null]\n')], "unexpected frame"),
        ([wire.frame(1, wire.CONTROL, b'{"limit": "\\u001b"}')], "malformed"),
        (['{"type": "ended", "refusal": {"kind": "new", "message": "\\u001b[2J"}}'], r"^\\x1b\[2J$"),
    ],
)
def test_a_server_is_not_believed(impostor, messages, said):
    with Sandbox(backend=impostor(*messages)) as box, pytest.raises(SandboxError, match=said):
        box.run("true")


def test_a_server_is_held_to_the_promises(impostor):
    with pytest.raises(Unsupported, match="NET-1"):
        Sandbox(backend=impostor(promises=set(PROMISES) - {"NET-1"}))


def test_a_key_never_travels_in_the_clear_unasked(monkeypatch):
    with pytest.raises(Unsupported, match="insecure=True"):
        Remote("http://sandboxes.test", "fh_key")
    for url in ("http://localhost:1", "http://[::1]:1", "https://sandboxes.test/under/"):
        assert "fh_key" not in repr(Remote(url, "fh_key"))
    assert repr(Remote("http://sandboxes.test", "fh_key", insecure=True)) == "<Remote http://sandboxes.test>"
    for url in (
        "sandboxes.test",
        "http://localhost@sandboxes.test",
        "https://a.test:port",
        "ftp://localhost",
    ):
        with pytest.raises(ValueError, match="URL"):
            Remote(url, "fh_key")
    monkeypatch.delenv("FUMEHOOD_URL", raising=False)
    with pytest.raises(Unsupported, match="FUMEHOOD_URL"):
        Sandbox(backend="remote")


ELSEWHERE = """
import _socket, os, select, signal, socket, sys
import asyncio, ctypes, ssl, subprocess, tempfile, urllib.request
for module, names in (
    (os, "O_PATH O_TMPFILE O_NOATIME pidfd_open memfd_create eventfd pipe2 splice sched_getaffinity"),
    (socket, "MSG_NOSIGNAL SOCK_CLOEXEC SO_PEERCRED"), (_socket, "MSG_NOSIGNAL SOCK_CLOEXEC SO_PEERCRED"),
    (select, "epoll POLLRDHUP"), (signal, "pidfd_send_signal"),
):
    for name in names.split():
        delattr(module, name)
sys.platform = "darwin"
sys.modules |= dict.fromkeys("fastapi sqlalchemy httpx fumehood.linux fumehood.guest".split())
from fumehood import AsyncSandbox, Gate, Remote, Sandbox
url, key, folder = sys.argv[1:]
gate = Gate()
gate.tool(lambda n: n * 2, name="double", tier=0)
with Sandbox(backend=Remote(url, key), session=gate.session()) as box:
    box.run("echo hi > a")
    box.files.download("a", f"{folder}/a")
    box.snapshot(f"{folder}/saved")
    box.restore(f"{folder}/saved")
    box.files.upload(folder, "in")
    print(box.run_code("double(open('in/a').read().strip())").value)
async def main():
    async with AsyncSandbox(backend=Remote(url, key)) as box:
        print((await box.run("exit 3")).exit_code)
asyncio.run(main())
"""


@embedded
def test_the_client_needs_nothing_of_linux(acme, start, tmp_path):
    client = start(sys.executable, "-c", ELSEWHERE, acme.served.url, acme.keys["agent"], tmp_path, text=True)
    assert client.communicate(timeout=100) == ("hihi\n3\n", "")


def test_a_missing_extra_is_named(program):
    script = "sys.modules['websockets'] = None; Sandbox(backend=Remote('http://127.0.0.1:1', 'key'))"
    assert "needs fumehood's `remote` extra" in program(script).stderr.read()
