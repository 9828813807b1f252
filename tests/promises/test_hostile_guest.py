"""A real sandbox whose stream the test has taken over, as a subverted guest would."""

import asyncio
import socket
import struct
import threading
from contextlib import closing, suppress

import pytest
from parts import eventually

from fumehood import AsyncSandbox, Gate, Native, Sandbox, SandboxError, Unsupported, wire
from fumehood.promises import Keeping
from fumehood.sandbox import execution

pytestmark = pytest.mark.native


class Subverted:
    name = "subverted"

    def __init__(self, frames, unkept=()):
        self.native, self.frames, self.unkept = Native(spares=0), frames, unkept

    def keeps(self, plan):
        return self.native.keeps(plan) | dict.fromkeys(
            self.unkept, Keeping("unkept", "it is off", "Turn it on.")
        )

    def start(self, plan):
        self.instance = self.native.start(plan)
        self.real = self.instance.stream
        self.instance.stream, theirs = socket.socketpair()
        threading.Thread(target=self.speak, args=[theirs], daemon=True).start()
        return self.instance

    def speak(self, stream):
        with stream, closing(self.real), suppress(OSError):
            stream.recv(1 << 16)
            for frame in self.frames:
                stream.sendall(frame)
            while stream.recv(1 << 16):
                pass


def frame(kind, body=b"", channel=1):
    return wire.frame(channel, kind, body)


BREACHES = {
    "garbage": [b"GET / HTTP/1.1\r\n\r\n"],
    "oversized frame": [struct.pack("<IIB", 2**32 - 1, 1, wire.STDOUT)],
    "unknown kind": [frame(99)],
    "unknown channel": [frame(wire.STDOUT, b"x", channel=7)],
    "a request of its own": [frame(wire.OPEN, b"{}", channel=2)],
    "input": [frame(wire.INPUT, b"x")],
    "short credit": [frame(wire.CREDIT, b"x")],
    "unasked reply": [frame(wire.REPLY, b"x")],
    "unasked tool call": [frame(wire.CALL, b'1 ["add",[],null]\n')],
    "outcome that is no JSON": [frame(wire.END, b"\x80\x04K\x01.")],
    "outcome of the wrong type": [frame(wire.END, b'{"exit_code": "0"}')],
    "outcome nested without end": [frame(wire.END, b'{"message":' + b"[" * 500_000)],
}


@pytest.mark.parametrize("breach", BREACHES)
def test_a_breach_ends_that_sandbox_and_no_other(sandbox, breach):
    backend = Subverted(BREACHES[breach])
    sibling, box = sandbox(backend=backend.native), sandbox(backend=backend)
    sibling.run_code("x = 42")
    for _ in range(2):
        with pytest.raises(SandboxError, match="was ended"):
            box.run("true")
    eventually(backend.instance.has_ended)
    assert sibling.run_code("x").value == 42


CALL_BREACHES = {
    "too many at once": [frame(wire.CALL, b'1 ["ping",[],null]\n' * (wire.MOST_CALLS + 1))],
    "one without end": [frame(wire.CALL, b"x" * wire.CHUNK)] * 70,
}


@pytest.mark.parametrize("breach", CALL_BREACHES)
def test_tool_calls_are_bounded_from_outside(breach):
    gate, calls = Gate(), []
    gate.tool(lambda: calls.append(1), name="ping", tier=0)
    box = Sandbox(session=gate.session(), backend=Subverted(CALL_BREACHES[breach]))
    with box, pytest.raises(SandboxError, match="more or larger tool calls"):
        box.run_code("1")
    assert not calls


def test_a_breach_under_asyncio():
    async def main():
        async with AsyncSandbox(backend=Subverted(BREACHES["oversized frame"])) as box:
            return await asyncio.gather(box.run("true"), box.run_code("1"), return_exceptions=True)

    assert [type(error) for error in asyncio.run(main())] == [SandboxError] * 2


@pytest.mark.promise("RES-8")
def test_a_guest_cannot_send_more_than_its_credit(sandbox):
    box = sandbox(backend=Subverted([frame(wire.STDOUT, bytes(wire.MAX_BODY))] * 100))
    process = box.spawn("true")
    eventually(lambda: box._core.link.failure)
    with pytest.raises(SandboxError, match="credit"):
        process.wait()


@pytest.mark.promise("RES-1")
@pytest.mark.parametrize("chatter", [0, 10**7])
def test_the_deadline_is_kept_from_outside(sandbox, monkeypatch, chatter):
    monkeypatch.setattr(execution, "SLACK", 0.1)
    monkeypatch.setattr(execution, "GRACE", 0.1)
    backend = Subverted(frame(wire.CREDIT, bytes(4)) for _ in range(chatter))
    assert sandbox(backend=backend).run("true", timeout=0.1).limit == "time"
    eventually(backend.instance.has_ended)


def test_a_missing_promise_refuses_the_start_or_is_named(sandbox, recwarn):
    with pytest.raises(Unsupported, match=r"NET-1 .* Turn it on\.$"):
        sandbox(backend=Subverted([], unkept=["NET-1"]))
    lacking = Subverted([], unkept=["RES-4"])
    with pytest.raises(Unsupported, match=r'accept_unenforced = \["RES-4"\]'):
        sandbox(backend=lacking, limits={"memory": "1GB"})
    sandbox(backend=lacking, limits={"memory": "1GB"}, accept_unenforced=["RES-4"])
    assert not recwarn
    sandbox(backend=lacking), sandbox(backend=lacking)
    assert [str(warning.message)[:5] for warning in recwarn] == ["RES-4"]
