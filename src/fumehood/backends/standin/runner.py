"""A runner is a process that holds one interpreter, so that a cell can always be ended by killing it.

It reads lines: its settings, then each cell's request and the answers to that cell's calls. It writes frames:
the lanes of `wire`, and then `READY` for another cell or `SPENT`. This is its own side, which starts afresh
for each sandbox and so imports little.
"""

import os
import signal
import sys
import threading
import time
from typing import Any, NoReturn

from fumehood import wire
from fumehood.wire import values

READY, SPENT, SAVED = wire.EOF, wire.END, wire.CONTROL
PAUSE = b"pause\n"
"""In place of an answer: send the interpreter in the lane `SAVED`."""
_GLANCE = 0.2
_turn = threading.Lock()


def begin() -> dict[str, Any]:
    settings: dict[str, Any] = values.unpack(hear(), tagged=False)
    threading.Thread(target=_end_with, args=(settings["owner"],), daemon=True).start()
    return settings


def hear() -> bytes:
    return sys.stdin.buffer.readline() or _end()


def say(lane: int, data: bytes = b"") -> None:
    with _turn:
        for at in range(0, len(data) or lane <= wire.EOF, wire.CHUNK):
            sys.stdout.buffer.write(wire.frame(0, lane, data[at : at + wire.CHUNK]))
        sys.stdout.buffer.flush()


def ask(request: bytes) -> bytes:
    say(wire.CALL, request)
    return hear()


def give_up(reason: str) -> NoReturn:
    say(SPENT, reason.encode(errors="replace")[:2000])
    _end()


def _end_with(owner: int) -> None:
    """A busy cell reads nothing, and a fork of the owner may hold the stream open."""
    while os.getppid() == owner:
        time.sleep(_GLANCE)
    _end()


def _end() -> NoReturn:
    os.killpg(os.getpid(), signal.SIGKILL)
    raise SystemExit
