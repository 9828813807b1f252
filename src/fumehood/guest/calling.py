"""A caller's connection to the `switchboard`. Run as a script, this is a tool's command in a bash cell.

So it imports nothing of ours, and little else: it starts once for each call.
"""

from __future__ import annotations

import _socket
import os
import sys

_CHUNK = 1 << 16
_TAG = b"0 "
_DENIED = 126


def connect(door: int) -> _socket.socket:
    ours, theirs = _socket.socketpair()
    knocker = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, door)
    try:
        knocker.setblocking(True)  # Whatever default timeout the cell has set.
        ours.setblocking(True)
        enclosed = theirs.fileno().to_bytes(4, sys.byteorder)
        knocker.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, enclosed)])
    finally:
        knocker.detach()
        theirs.close()
    return ours


def ask(connection: _socket.socket, request: bytes) -> None:
    connection.sendall(_TAG + request)


def hear(connection: _socket.socket) -> bytes:
    pieces = []
    while piece := connection.recv(_CHUNK):
        pieces.append(piece)
        if piece.endswith(b"\n"):
            return b"".join(pieces)[len(_TAG) :]
    raise ConnectionError("the call was cut off: too many callers at once, or its interpreter has ended")


def _command(door: str, name: str, *words: str) -> int:
    import json

    try:
        connection = connect(int(door))
        ask(connection, json.dumps([name, words, None]).encode() + b"\n")
        kind, *parts = json.loads(hear(connection).decode(errors="replace"))
    except OSError as error:
        kind, parts = "error", ["cannot reach the host", str(error)]
    if kind == "ok":
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(parts[0].encode(errors="replace"))
        return 0
    os.write(
        2, f"{name}: {'denied by ' * (kind == 'denied')}{parts[0]}: {parts[1]}\n".encode(errors="replace")
    )
    return _DENIED if kind == "denied" else 1


if __name__ == "__main__":
    __import__("_signal").signal(13, 0)  # SIGPIPE ends it quietly, as it does any command.
    sys.exit(_command(*sys.argv[1:]))
