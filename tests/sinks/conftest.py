import json
import os
import shutil
import signal
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from parts import eventually

from fumehood import Decision, Policy
from fumehood.audit.trail import Trail
from fumehood.cli.audit import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def senders(home):
    """The ids of the senders of this test's own state folder. They end with it."""

    def senders():
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes().split(b"\0")[-3:-2] == [bytes(home)]:
                    found.append(int(path.parent.name))
        return found

    def kill():
        for pid in senders():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not senders())

    senders.kill = kill
    yield senders
    kill()
    shutil.rmtree(home / "sinks", ignore_errors=True)


@pytest.fixture
def no_senders(monkeypatch):
    """Only a flush delivers, so a test knows each attempt that was made."""
    monkeypatch.setattr("fumehood.audit.sinks.waking._start_sender", lambda *_: None)


class Receiver(ThreadingHTTPServer):
    """`answer` gives a status for each request, or a status, headers and a body."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/hook/t0ken"
        self.requests, self.accepted = [], []
        self.answer = lambda request: 200

    def handle_error(self, request, address):
        """Senders are killed in the middle of requests."""

    @property
    def events(self):
        return [json.loads(request.body) for request in self.accepted]

    @property
    def kinds(self):
        return [event["type"].removeprefix("fumehood.") for event in self.events]

    @property
    def marks(self):
        return [event["data"].get("what", {}).get("mark", event["type"]) for event in self.events]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(
            request := SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        answer = self.server.answer(request)
        status, headers, reply = (answer, {}, b"") if isinstance(answer, int) else answer
        if status == 200:
            self.server.accepted.append(request)
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        for chunk in [reply] if isinstance(reply, bytes) else reply:
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ExitStack() as stack:

        def receiver(tls=None):
            server = stack.enter_context(Receiver())
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield receiver


@pytest.fixture
def hook(receiver):
    return receiver()


@pytest.fixture
def deny():
    """Record one denial for each mark, under a policy that has these sinks."""

    def deny(*marks, **audit):
        trail = Trail(Policy.from_dict({"audit": audit}), "ada")
        for mark in marks:
            trail.decision("run", {"mark": mark}, Decision.deny("commands.deny: x", "it is listed"))

    return deny


@pytest.fixture
def audit(capsys):
    return lambda *argv: (main([str(word) for word in argv]), capsys.readouterr().out)


@pytest.fixture
def flush(audit):
    """The report of the only sink, or of the first."""

    def flush(*argv):
        status, out = audit("flush", "--json", *argv)
        sinks = json.loads(out)["sinks"]
        assert status == any(sink["backlog"] for sink in sinks)
        return SimpleNamespace(**sinks[0])

    return flush
