"""This process's live sandboxes, noted in the state folder so that `fumehood stop` can end them itself.

A note is one write, made before the sandbox's first action, so it is there however we are stuck afterwards.
We hold a lock on our file of notes, `live/N`. One that nobody holds is stale, and the next process takes it
over. A sandbox that lasts is also watched from here, by `vigil`.
"""

import fcntl
import itertools
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from fumehood import clock
from fumehood.gate.orders import Board

if TYPE_CHECKING:
    from fumehood.sandbox.life import Life

Note = tuple[str, str, tuple[str, ...], bool, tuple[int, int] | None]
"""A sandbox's id, user and sessions; whether it has a network; our pidfd for it, and the signal to send."""

_SLOT = 128
_YOUTH, _ERRAND = 0.25, 0.5


class Roster:
    def __init__(self, board: Board) -> None:
        self.board, self.path, self._fd = board, "", -1
        self._lock = threading.RLock()  # A signal handler may close a sandbox.
        self._live: dict[str, tuple[weakref.ref[Life], int, int]] = {}
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._end = 0
        self._is_watched = False
        self._errand = threading.RLock()
        self.bell = -1

    def add(self, life: "Life") -> None:
        handle = getattr(life.instance, "handle", None)
        note: Note = (life.id, life.caller.user, life.caller.sessions, bool(life.egress), handle)
        line = msgspec.json.encode(note)
        size = (len(line) // _SLOT + 1) * _SLOT
        with self._lock:
            if not self._free[size]:
                self._free[size].append(self._end)
                self._end += size
            self._live[life.id] = weakref.ref(life), (at := self._free[size].pop()), size
            with suppress(OSError):  # Then a stop has only our vigil to rely on.
                if self._fd < 0:
                    self._claim()
                os.pwrite(self._fd, line.ljust(size - 1) + b"\n", at)
            if not self._is_watched:
                self._is_watched = True
                clock.later(_YOUTH, self._watch)

    def remove(self, id: str) -> None:
        """Before its pidfd is closed, whose number could then be another's."""
        with self._lock:
            if entry := self._live.pop(id, None):
                _, at, size = entry
                self._free[size].append(at)
                with suppress(OSError):
                    os.pwrite(self._fd, b"\n".rjust(size), at)
                    if self.bell >= 0 and not self._live:
                        os.write(self.bell, b"!")
        if self._errand.acquire(timeout=_ERRAND):
            self._errand.release()

    @property
    def is_empty(self) -> bool:
        return not self._live

    def while_open(self, errand: Callable[[], object]) -> None:
        """Do it only if a sandbox is open, and have its close wait: the process may exit straight after."""
        with self._errand:
            if self._live:
                errand()

    def watched(self) -> "list[weakref.ref[Life]]":
        """With none, the vigil must end, and the next sandbox starts another."""
        with self._lock:
            self._is_watched = bool(self._live)
            if not self._live and self.bell >= 0:
                os.close(self.bell)
                self.bell = -1
            return [entry[0] for entry in self._live.values()]

    def _watch(self) -> None:
        def keep() -> None:
            from fumehood.sandbox import vigil

            vigil.keep(self)

        if self.watched():
            clock.detach(keep)

    def _claim(self) -> None:
        """The lock is a POSIX one: no fork inherits it, and the kernel tells who holds it."""
        with suppress(FileExistsError):
            os.mkdir(self.board.owners, 0o700)
        for number in itertools.count():
            fd = os.open(path := f"{self.board.owners}/{number}", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if stale := os.fstat(fd).st_size:  # Truncating would wait for the disk's journal.
                    os.pwrite(fd, b"\n" * stale, 0)
            except OSError as error:
                os.close(fd)
                if not isinstance(error, BlockingIOError | PermissionError):
                    raise
            else:
                self._fd, self.path = fd, path
                weakref.finalize(self, os.close, fd).atexit = False
                return


class _Rosters:
    """One for each state folder, since closing a second descriptor of our file would drop the lock."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._all: weakref.WeakValueDictionary[str, Roster] = weakref.WeakValueDictionary()
        self._latest: Roster | None = None

    def of(self, board: Board) -> Roster:
        with self._lock:
            if not (self._latest and self._latest.board is board):
                self._latest = self._all.setdefault(board.owners, Roster(board))
            return self._latest


_rosters = _Rosters()
roster_of = _rosters.of
os.register_at_fork(after_in_child=_rosters.reset)
