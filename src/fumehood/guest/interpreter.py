"""The process that runs cells, as a notebook's kernel does. It is a workload like any other.

A request is `[code, inputs, room]`, and its reply `[value, error, outputs, truncated, cpu_time]`, each one
line of `wire.values`. Output goes through descriptors 1 and 2, so that subprocesses and C code are heard.
"""

from __future__ import annotations

import ast
import builtins
import ctypes
import fcntl
import io
import linecache
import os
import resource
import sys
import time
import traceback
import types

from fumehood import wire
from fumehood.guest import display
from fumehood.guest.family import die_first
from fumehood.linux import calls
from fumehood.linux.signals import signal
from fumehood.wire import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Iterator
    from typing import Any, NoReturn

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_CO_COROUTINE = 0x80
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_LONGEST_TEXT = 1 << 15
_REHEARSALS = 20
_PRACTICE = "pass; 1 + len([])"
"""What runs, as cell 0, for a request with no code."""
_FIRST_PRIVATE_FD = 200  # Clear of the small numbers that scripts like to dup2 onto.
_flush_c_streams = ctypes.CDLL(None).fflush


def main(
    requests: int, replies: int, stdout: int, stderr: int, environment: dict[str, str], workspace: str
) -> NoReturn:
    status = 1
    try:
        requests, replies = _take_descriptors(requests, replies, stdout, stderr)
        kernel.begin()
        _become_fresh(environment, workspace)
        for request in _lines(requests):
            reply = memoryview(kernel.answer(request))
            while reply:
                reply = reply[os.write(replies, reply) :]
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _lines(fd: int) -> Iterator[bytes]:
    """The next request is sent only after our reply, so a read never holds parts of two."""
    pieces = []
    while piece := os.read(fd, wire.CHUNK):
        pieces.append(piece)
        if piece.endswith(b"\n"):
            line, pieces = b"".join(pieces), []
            yield line


def _take_descriptors(requests: int, replies: int, stdout: int, stderr: int) -> tuple[int, int]:
    """Above all, let go of the supervisor's stream to the caller."""
    signal.set_wakeup_fd(-1)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    low, high = sorted((requests, replies))
    os.closerange(3, low)
    os.closerange(low + 1, high)
    os.closerange(high + 1, 2**31 - 1)
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _FIRST_PRIVATE_FD) for fd in (requests, replies)]
    os.close(requests)
    os.close(replies)
    return moved[0], moved[1]


def _become_fresh(environment: dict[str, str], workspace: str) -> None:
    """Look like a Python that has just started here, and share no secret with a sibling."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    calls.prctl(calls.PR_SET_DUMPABLE, 1)
    calls.set_name(b"python")
    die_first("self")
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    if "TZ" in environment:
        time.tzset()
    os.chdir(workspace)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")
    if extra := environment.get("PYTHONPATH"):
        at = sys.path.index("") + 1
        sys.path[at:at] = filter(None, extra.split(":"))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile).update(tempdir=None)


class Kernel:
    """There is one, made on import, so that a template makes it once for all its sandboxes."""

    def __init__(self) -> None:
        self._main = types.ModuleType("__main__")
        self._names = vars(self._main)
        self._names["__builtins__"] = builtins
        self._pid = os.getpid()
        self._count = 0
        self._in_cell = False
        self._loop: asyncio.AbstractEventLoop | None = None
        # After the standard library, so that a stray `types.py` in the workspace breaks nothing.
        at = next((at for at, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
        self._path = [*sys.path[:at], "", *sys.path[at:]]

    def rehearse(self) -> None:
        """Run the code of a cell until CPython has specialised it, which would otherwise copy its pages."""
        for _ in range(_REHEARSALS):
            self.answer(values.line([None, None, _LONGEST_TEXT]))

    def begin(self) -> None:
        self._pid = os.getpid()
        sys.modules["__main__"] = self._main  # Where pickle looks.
        sys.argv, sys.path[:] = [""], self._path
        display.install()
        signal.signal(signal.SIGINT, self._interrupt)

    def answer(self, request: bytes) -> bytes:
        started, value, error, room = _cpu_time(), None, None, _LONGEST_TEXT
        try:
            self._in_cell = True
            code, inputs, room = values.unpack(request)
            self._names.update(inputs or ())
            result = self._run(code)
            display.note(result)
            value = display.plain(result)
            self._in_cell = False
        except BaseException as raised:
            self._in_cell = False
            if not (isinstance(raised, SystemExit) and not raised.code):
                error = _describe(raised)
        _flush()
        if os.getpid() != self._pid:  # The cell forked, and this is its child.
            os._exit(1 if error else 0)
        reply = [value, error, display.collect(), False, _cpu_time() - started]
        return _fit(reply, room)

    def _interrupt(self, number: int, frame: object) -> None:
        if self._in_cell:
            raise KeyboardInterrupt

    def _run(self, code: str | None) -> Any:
        self._count += code is not None
        name, code = f"<cell {self._count}>", _PRACTICE if code is None else code.removeprefix("\ufeff")
        linecache.cache[name] = (len(code), None, io.StringIO(code, None).readlines(), name)
        tree = compile(code, name, "exec", _FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        body = compile(tree, name, "exec", _FLAGS, dont_inherit=True) if tree.body else None
        ending = last and compile(ast.Expression(last.value), name, "eval", _FLAGS, dont_inherit=True)
        if body:
            self._evaluate(body)
        return self._evaluate(ending) if ending else None

    def _evaluate(self, code: types.CodeType) -> Any:
        result = eval(code, self._names)
        if not code.co_flags & _CO_COROUTINE:
            return result
        import asyncio

        if not self._loop or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()  # Kept, so that tasks and clients last between cells.
        task = self._loop.create_task(result)
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()


def _cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # The cell closed or replaced it.
    _flush_c_streams(None)


def _describe(error: BaseException) -> list[str]:
    """The traceback starts at the cell's own first line, and shows none of ours."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_FOLDER)]
    try:
        message = str(error)
    except Exception:
        message = "<its message cannot be printed>"
    return [type(error).__name__[:200], _shorten(message), _shorten("".join(report.format()))]


def _shorten(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n...\n{text[-half:]}"


def _fit(reply: list[Any], room: int) -> bytes:
    """Within the caller's room: drop what is too large, the last outputs first, and say so."""
    line = values.line(reply)
    if len(line) <= room:
        return line
    value, error, outputs, _, cpu_time = reply
    room -= len(values.line([None, error, [], True, cpu_time]))
    if (size := len(values.line(value))) > room:
        value, size = None, 0
    kept = []
    for output in outputs:
        if (size := size + len(values.line(output))) > room:
            break
        kept.append(output)
    return values.line([value, error, kept, True, cpu_time])


kernel = Kernel()
