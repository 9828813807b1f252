"""The caller's handle on one template. Making it starts the processes and does not wait for them."""

from __future__ import annotations

import _socket
import _thread
import fcntl
import os
import select
import sys
import weakref
from contextlib import suppress

from fumehood.backends.native import cgroups, layout
from fumehood.backends.native.system import PACKAGE, System
from fumehood.hostpaths import within
from fumehood.state import make_private, state_path
from fumehood.template import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fumehood.backends.plan import Plan

_START_PATIENCE = 120.0
_STAND_INS = (2_000_000_000, 65534)
"""Who root's workloads are on the host: an id that owns nothing, or else `nobody`."""

# Numerical libraries start threads on import, and a process with threads cannot be forked.
_ONE_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}


class SetUpFailed(Exception):
    """Carries the report of a step that failed, for `diagnosis` to explain."""


class Template:
    def __init__(self, preload: tuple[str, ...], toolchains: tuple[str, ...], *, cells: bool = True) -> None:
        """Without `cells` it starts sooner, for commands alone."""
        self._lock = _thread.allocate_lock()
        self._report: dict[str, Any] | None = None
        self.key = preload, toolchains
        self.system = System(toolchains)
        self._layout = layout.for_template(self.system)
        self.programs = [
            path + "/" * is_folder
            for kind, path, is_folder in self._layout
            if kind == "system" and not path.startswith("/etc/")
        ]
        self.host_id = _stand_in()
        make_private(state := state_path())
        self._lender, lender = messages.pair()
        self._server, server = messages.pair()
        self._output, output = messages.pair()
        try:
            launcher = _spawn_launcher([end.fileno() for end in (output, output, lender, server)])
        finally:
            for end in (output, lender, server):
                end.close()
        # Each sandbox refers to its template, so this runs after the last. At exit the launcher sees us go.
        ends = (self._lender, self._server, self._output)
        weakref.finalize(self, _shut_down, os.getpid(), launcher, *ends).atexit = False
        self.place = cgroups.Place(launcher)  # While the launcher starts, and before it has children.
        owner = os.pidfd_open(os.getpid())
        try:
            messages.send(self._lender, self._config(preload, cells, state), [owner])
        except ConnectionError:
            pass  # `ready` says why.
        finally:
            os.close(owner)

    def _config(self, preload: tuple[str, ...], cells: bool, state: str) -> dict[str, Any]:
        library_path = self.system.library_path()
        free = [
            place
            for place in ("/var/tmp", "/dev/shm")
            if not any(within(p, place) for p in self.system.items)
        ]
        return {
            "host_id": self.host_id,
            "cache": state,
            "cgroups": list(set(self.place.parents.values())),
            "layout": self._layout,
            "argv": [sys.executable, "-IB" if cells else "-IBS", "-X", "utf8", "-c", _boot("server")],
            "environment": _ONE_THREAD | ({"LD_LIBRARY_PATH": library_path} if library_path else {}),
            "server": {
                "preload": list(preload),
                "cells": cells,
                "sites": self.system.sites,
                "scratch": free[0],
                "attach": ["allowed", "everywhere"],
            },
        }

    def ready(self) -> dict[str, Any]:
        """Wait for the fork server, and return what it found out about the kernel."""
        if not self._report:
            with self._lock:
                self._report = self._report or self._await_report()
        if "failed" in self._report:
            raise SetUpFailed(self._report)
        return self._report

    def _await_report(self) -> dict[str, Any]:
        """If it dies without one, the end of what it printed is the report."""
        said, waiting = b"", select.poll()
        for end in (self._output, self._server):
            waiting.register(end, select.POLLIN)
        while dict(waiting.poll(_START_PATIENCE * 1000)).get(self._output.fileno()):
            if not (more := self._output.recv(1 << 16)):
                break
            said = (said + more)[-1000:]
        self._server.settimeout(1)
        try:
            return dict(messages.receive(self._server)[0])
        except OSError as error:
            return {
                "failed": "interpreter",
                "errno": None,
                "cause": said.decode(errors="replace") or str(error),
            }

    def fork(self, channel: int) -> None:
        """Raises ConnectionError if the fork server has died."""
        messages.send(self._server, None, [channel])

    def borrow(self, grants: dict[str, bool], plan: Plan) -> list[int]:
        wanted = [
            (path, writable, plan.overlay if path == plan.workspace else None)
            for path, writable in grants.items()
        ]
        with self._lock:
            try:
                messages.send(self._lender, (wanted, plan.epilogue))
                report, trees = messages.receive(self._lender)
            except BaseException:
                # An answer may be on its way, and must never be taken for the next sandbox's.
                self._server.shutdown(_socket.SHUT_RDWR)
                raise
        if report:
            raise SetUpFailed(report)
        return trees


def _shut_down(
    owner: int, launcher: int, lender: _socket.socket, server: _socket.socket, output: _socket.socket
) -> None:
    if os.getpid() == owner:  # Not in a fork of the caller, which has only copies to close.
        lender.shutdown(_socket.SHUT_RDWR)
        with suppress(ChildProcessError):  # The program may reap its children itself.
            os.waitpid(launcher, 0)
    lender.close()
    server.close()
    output.close()


def _boot(module: str) -> str:
    """Load this very package, whatever else the interpreter's path offers under its name."""
    return (
        f"import gc, sys; gc.disable(); sys.path.insert(0, {os.path.dirname(PACKAGE)!a}); "
        f"import fumehood; del sys.path[0]; import fumehood.template.{module} as m; m.main()"
    )


def _spawn_launcher(fds: list[int]) -> int:
    """`fds` become its 1, 2, 3 and 4. A session of its own keeps the terminal's signals from it."""
    clear = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 5) for fd in fds]
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(clear, 1)]
    actions.append((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0))
    argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _boot("launcher")]
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    try:
        return os.posix_spawn(
            argv[0],
            argv,
            environment,
            file_actions=actions,
            setsid=True,
            setsigmask=(),
            setsigdef=range(1, 32),
        )
    finally:
        for fd in clear:
            os.close(fd)


def _stand_in() -> int | None:
    """None for an ordinary user, whose workloads keep that user's id."""
    if os.geteuid() != 0:
        return None
    with open("/proc/self/uid_map", "rb") as file:
        ranges = [tuple(map(int, line.split())) for line in file]
    for candidate in _STAND_INS:
        if any(first <= candidate < first + count for first, _, count in ranges):
            return candidate
    if any(first == 0 and outside != 0 for first, outside, _ in ranges):
        return None  # Root only in name, within an ordinary user's namespace.
    raise SetUpFailed(
        {"failed": "identity", "errno": None, "cause": "root has no unprivileged id to run workloads as"}
    )
