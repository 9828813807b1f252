"""Turn a fork of the warden into a sandbox. Every step raises if it does not take."""

from __future__ import annotations

import _socket
import os
import struct

from fumehood.guest.family import Census
from fumehood.linux import access, calls, landlock, seccomp
from fumehood.template import confine as steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_PROCESSES = 1 << 14
"""The most ids in one answer from the warden."""


def confine(
    plan: dict[str, Any], filters: dict[str, bytes], memberships: list[int]
) -> tuple[int, list[tuple[int, int]]]:
    """Returns the descriptor on which referred calls arrive, and the terminal that can be opened by name."""
    steps.join(memberships)
    os.setsid()  # So that no process group holds both a workload and anything else.
    calls.prctl(calls.PR_SET_CHILD_SUBREAPER, 1)
    calls.prctl(calls.PR_SET_DUMPABLE, 1)  # The warden reads our calls' arguments too.
    calls.prctl(calls.PR_SET_PDEATHSIG, calls.SIGKILL)
    steps.set_limits(plan["rlimits"], plan["cpus"])
    terminals = _first_terminal()
    named = [(os.ttyname(theirs), access.READ_AND_WRITE_FILES) for _, theirs in terminals]
    landlock.restrict(plan["access"] + named, plan["abi"])
    *refusing, referring = plan["filters"]
    for name in refusing:
        seccomp.attach(filters[name])
    calls.set_name(b"fumehood-guest")
    return seccomp.attach_with_listener(filters[referring]), terminals


def _first_terminal() -> list[tuple[int, int]]:
    """A rule can name only a terminal that exists. Without one, /dev/stderr could not be opened on it."""
    try:
        return [os.openpty()]
    except OSError:
        return []


class AskedCensus(Census):
    """The sandbox cannot read /proc, where the host's processes are too, so the warden counts for it."""

    def __init__(self, warden: _socket.socket) -> None:
        self._warden = warden

    def pids(self) -> list[int]:
        return list(memoryview(self._ask(0)).cast("i"))[1:]

    def status(self, pid: int) -> bytes:
        return self._ask(pid)

    def kill_all(self) -> None:
        """Unscoped, the signal to every process would be the host's too. The next look tries again."""

    def _ask(self, pid: int) -> bytes:
        self._warden.send(struct.pack("i", pid))
        return self._warden.recv(4 * MOST_PROCESSES)
