"""The interpreter's side of snapshots. It is imported for the first one, and not before.

A snapshot takes a cell's turn, and so has a cell's limits and is stopped as a cell is. Its request and its
reply are each one line, which is streamed: a body of `records` and some JSON, with `BOUNDARY` between.

    request  ! order BOUNDARY body      with no body for a save
    reply    body BOUNDARY report       with no body for a restore
"""

from __future__ import annotations

import json
import os
import sys

from fumehood.guest.snapshots import tree
from fumehood.guest.snapshots.records import BOUNDARY, Reader, Writer
from fumehood.guest.tracebacks import describe
from fumehood.linux.signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def serve(
    start: bytes,
    requests: int,
    replies: int,
    home: str,
    workspace: str,
    names: dict[str, Any],
    path: list[str],
) -> bytes:
    """`start` is what has been read of the request, and `path` what `sys.path` was before any cell.

    Returns what is left to write of the reply.
    """
    reader, working = Reader(requests, start), False

    def interrupt(number: int, frame: object) -> None:
        if working:
            raise KeyboardInterrupt

    report: dict[str, Any]
    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        working = True
        order = json.loads(reader.order())
        files = tree.Tree(home, workspace, order)
        report = (
            _save(Writer(replies), files, names, path) if order["save"] else _restore(reader, files, names)
        )
        working = False
    except BaseException as error:
        working = False
        report = {"failure": reason(error)}
    reader.drain()  # Or the rest would be taken for the next cell.
    signal.signal(signal.SIGINT, signal.SIG_DFL if usual is None else usual)
    return BOUNDARY + json.dumps(report).encode() + b"\n"


def reason(error: BaseException) -> str:
    name, message, _ = describe(error)
    return f"{name}: {message}"[:300].removesuffix(": ")


def _save(writer: Writer, files: tree.Tree, names: dict[str, Any], usual: list[str]) -> dict[str, Any]:
    from fumehood.guest.snapshots import variables

    files.save(writer)
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = files.workspace
    path = [
        (at, files.portable(new)) for at, new in enumerate(sys.path) if type(new) is str and new not in usual
    ]
    writer.record({"kind": "interpreter", "cwd": files.portable(cwd), "path": path})
    saved, failures = variables.save(writer, names)
    writer.flush()
    return _report(saved, failures, files)


def _restore(reader: Reader, files: tree.Tree, names: dict[str, Any]) -> dict[str, Any]:
    import importlib

    from fumehood.guest.snapshots import variables

    settings = files.restore(reader)  # First, so that the workspace's modules can be imported.
    try:
        os.chdir(cwd := files.local(settings["cwd"]))
    except OSError:
        files.left_out[cwd] = "the working directory cannot be entered here"
    for at, place in settings["path"]:
        if (entry := files.local(place)) not in sys.path:
            sys.path.insert(at, entry)
    importlib.invalidate_caches()
    return _report(*variables.restore(reader, names), files)


def _report(done: list[str], failures: dict[str, str], files: tree.Tree) -> dict[str, Any]:
    return {"variables": done, "skipped": failures, "left_out": files.left_out}
