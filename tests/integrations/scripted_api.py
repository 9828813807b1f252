"""A model that follows a script, for the real coding agents. Import from `integrations.scripted_api`.

    with only_loopback(), ScriptedAPI([Call("Bash", {"command": "ls"})]) as api:
        subprocess.run([agent("claude"), "-p", "go"], env=environment(home) | api.for_claude, ...)
    api.results  # What the agent reported of each call.

It speaks Anthropic's Messages API and OpenAI's Responses API, streamed. A conversation that holds N results
is answered with call N, and after the last call with `DONE`. In the Messages API the last may be a list of
calls, which are made at once.
"""

import ctypes
import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from egress.servers import Web
from parts import need

PROGRAMS = Path(__file__).parents[2] / ".agents-bin" / "bin"
DONE = "The script is done."

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


def agent(name):
    """The path of `claude`, `codex` or `pi`."""
    need((PROGRAMS / name).exists(), f"{name}, from scripts/install-agents")
    return str(PROGRAMS / name)


def environment(home):
    """All that an agent on the host starts with: its Node, `fumehood`, and no telemetry or updates."""
    return {
        "PATH": f"{PROGRAMS}:{Path(sys.executable).parent}:/usr/bin:/bin",
        "HOME": str(home),
        "FUMEHOOD_HOME": os.environ["FUMEHOOD_HOME"],
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
    }


@contextmanager
def only_loopback():
    """Give this thread, and what it starts, a network that has nothing but a loopback of its own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        need(libc.unshare(_CLONE_NEWNET) == 0, "root, for a network namespace")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


class Call(NamedTuple):
    tool: str
    arguments: dict


class ScriptedAPI(Web):
    def __init__(self, calls, name="127.0.0.1", context=None, port=0):
        self.calls, self.results, self.port = calls, [], port
        super().__init__(
            name, context, routes={"/v1/messages": self._messages, "/v1/responses": self._responses}
        )

    def server_bind(self):
        self.server_address = "127.0.0.1", self.port
        super().server_bind()

    @property
    def for_claude(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "not-a-key"}

    def _next(self, results):
        self.results = max(self.results, results, key=len)
        return self.calls[len(results)] if len(results) < len(self.calls) else None

    def _messages(self, handler):
        request = json.loads(handler.body)
        contents = [each["content"] for each in request["messages"] if isinstance(each["content"], list)]
        blocks = [block for content in contents for block in content if block["type"] == "tool_result"]
        step = self._next([_text(block["content"]) for block in blocks]) if request.get("tools") else None
        calls = step if isinstance(step, list) else [step]
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "content": []}
        return _stream(
            ("message_start", {"message": message | {"model": request["model"], "usage": usage}}),
            *(event for index, call in enumerate(calls) for event in _block(index, call, len(blocks))),
            ("message_delta", {"delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage}),
            ("message_stop", {}),
        )

    def _responses(self, handler):
        if handler.command != "POST":
            return 426, {}, b""  # How a server tells Codex that it has no WebSockets.
        items = json.loads(handler.body)["input"]
        outputs = [_text(item["output"]) for item in items if item.get("type", "").endswith("_call_output")]
        if call := self._next(outputs):
            item = {"type": "function_call", "call_id": f"call_{len(outputs)}", "name": call.tool}
            item["arguments"] = json.dumps(call.arguments)
        else:
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": DONE}],
            }
        response = {"response": {"id": f"resp_{len(self.requests)}"}}
        events = {"created": response, "output_item.done": {"item": item}, "completed": response}
        return _stream(*((f"response.{name}", fields) for name, fields in events.items()))


def _block(index, call, answered):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{answered + index}", "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    yield "content_block_start", {"index": index, "content_block": block}
    yield "content_block_delta", {"index": index, "delta": delta}
    yield "content_block_stop", {"index": index}


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _stream(*events):
    lines = (f"event: {name}\ndata: {json.dumps({'type': name} | rest)}\n\n" for name, rest in events)
    return 200, {"Content-Type": "text/event-stream"}, "".join(lines).encode()
