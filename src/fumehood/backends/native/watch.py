"""Limits that the kernel cannot cap here, watched from outside through the sandbox's own /proc.

The less room is left, the sooner the next look. A watch may overshoot by what is used between two looks.
"""

import os
import signal
import stat
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress

from fumehood import clock

_FASTEST_GROWTH = 2 << 30
"""Bytes a second."""
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Watch:
    name: str

    def __init__(self, proc: int, limit: int) -> None:
        self.strikes = 0
        self._limit = limit
        self._proc = self._own(proc)
        self._stopped = False
        self._timer = clock.later(self._delay(limit), self._tick)

    def stop(self) -> None:
        self._stopped = True
        self._timer.cancel()

    def _look(self) -> None:
        raise NotImplementedError

    def _own(self, fd: int) -> int:
        """A copy that lasts as long as we do, so that a look in progress never meets a reused number."""
        weakref.finalize(self, os.close, copy := os.dup(fd)).atexit = False
        return copy

    def _tick(self) -> None:
        try:
            self._look()
        except OSError:  # Out of descriptors, most likely. Never stop watching.
            self._again(0)

    def _again(self, room: int) -> None:
        if not self._stopped:
            self._timer = clock.later(self._delay(room), self._tick)

    def _delay(self, room: int) -> float:
        return min(max(room / _FASTEST_GROWTH, 0.01), 1.0)

    def _workloads(self) -> list[str]:
        return [name for name in self._list(".") if name.isdigit() and name != "1"]

    def _kill(self, pid: str) -> None:
        with suppress(FileNotFoundError, ProcessLookupError):
            fd = os.open(pid, os.O_RDONLY, dir_fd=self._proc)
            try:
                signal.pidfd_send_signal(fd, signal.SIGKILL)
            finally:
                os.close(fd)

    def _read(self, path: str) -> list[bytes]:
        try:
            with open(os.open(path, os.O_RDONLY, dir_fd=self._proc), "rb", 0) as file:
                return file.read().split()
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return []

    def _list(self, path: str) -> list[str]:
        try:
            fd = os.open(path, os.O_RDONLY, dir_fd=self._proc)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return []
        try:
            return os.listdir(fd)
        finally:
            os.close(fd)


class MemoryWatch(Watch):
    """Kills the largest processes, as the kernel would, until the rest fit."""

    name = "memory"

    def __init__(self, proc: int, limit: int, scratch: int) -> None:
        self._scratch = self._own(scratch)
        super().__init__(proc, limit)

    def _look(self) -> None:
        space = os.fstatvfs(self._scratch)
        files = (space.f_blocks - space.f_bfree) * space.f_frsize
        resident = dict(filter(None, map(self._resident, self._workloads())))
        mapped = {task: self._mapped(task) for task in resident}
        files += sum({inode: size for sizes in mapped.values() for inode, size in sizes.items()}.values())
        used = files + sum(resident.values())
        # That sum counts shared pages many times over, so take the slow, fair measure before killing.
        if used > self._limit:
            shares = {task: self._share(task, size) for task, size in resident.items()}
            used = sum(own for own, _ in shares.values()) + max(files, sum(s for _, s in shares.values()))
            for task in sorted(shares, key=lambda task: -sum(shares[task]) - sum(mapped[task].values())):
                if used <= self._limit:
                    break
                self.strikes += 1
                self._kill(task.partition("/")[0])
                used -= sum(shares[task]) + sum(mapped[task].values())
        self._again(self._limit - used)

    def _resident(self, pid: str) -> tuple[str, int] | None:
        """A process whose first thread has exited shows its memory only under the others."""
        if (sizes := self._read(f"{pid}/statm")) and sizes[1] != b"0":
            return pid, int(sizes[1]) * _PAGE
        for thread in self._list(f"{pid}/task"):
            if (sizes := self._read(f"{pid}/task/{thread}/statm")) and sizes[1] != b"0":
                return f"{pid}/task/{thread}", int(sizes[1]) * _PAGE
        return None

    def _mapped(self, task: str) -> dict[bytes, int]:
        """Shared anonymous mappings by inode, in full: their pages can stay in use and resident nowhere."""
        sizes: dict[bytes, int] = {}
        words = self._read(f"{task}/maps")
        for at in (at for at, word in enumerate(words) if word == b"/dev/zero"):
            with suppress(ValueError):  # A file's name can hold the same word.
                span, _, offset, _, inode = words[at - 5 : at]
                start, end = (int(address, 16) for address in span.split(b"-"))
                sizes[inode] = max(sizes.get(inode, 0), int(offset, 16) + end - start)
        return sizes

    def _share(self, task: str, resident: int) -> tuple[int, int]:
        """Its share of anonymous and of shared memory. One that hides them is charged all that it maps."""
        words = self._read(f"{task}/smaps_rollup")
        if b"Pss_Anon:" not in words:
            return resident, 0
        own, shared, swapped = (
            int(words[words.index(key) + 1]) << 10 for key in (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
        )
        return own + swapped, shared


class DiskWatch(Watch):
    """Kills every workload when the files changed since the start pass the limit, and whenever they grow on.

    Asking a file system for its free space is cheap, so the folders are walked only once enough has gone.
    """

    name = "disk"

    def __init__(self, proc: int, limit: int, folders: list[str]) -> None:
        self._folders = folders
        self._disks = {os.stat(folder).st_dev: folder for folder in folders}
        self._since = time.time() - 0.02  # File times come from a coarser clock.
        self._free = self._free_space()
        self._lost = 0
        self._walk_at = limit
        self._forgiven = limit
        super().__init__(proc, limit)

    def _free_space(self) -> int:
        return sum((space := os.statvfs(folder)).f_bfree * space.f_frsize for folder in self._disks.values())

    def _look(self) -> None:
        # Only falls count: space that others free must not pay for what the workload takes.
        free, self._free = self._free, self._free_space()
        self._lost += max(free - self._free, 0)
        if self._lost > self._walk_at:
            clock.detach(self._walk)
        else:
            self._again(self._walk_at - self._lost)

    def _walk(self) -> None:
        try:
            if (used := min(self._changed(), self._lost)) > self._forgiven:
                self.strikes += 1
                for _ in range(10):  # Each round catches what forked during the last.
                    for pid in self._workloads():
                        self._kill(pid)
                used = self._changed()
            self._forgiven = max(self._limit, used + (1 << 20) * (used > self._limit))
            self._walk_at = self._lost + max(self._forgiven - used, 1 << 20)
        finally:
            self._again(0)

    def _changed(self) -> int:
        try:
            found = {(f.st_dev, f.st_ino): f.st_blocks for f in self._files() if f.st_ctime >= self._since}
        except OSError:
            return self._lost  # Part of the tree was put out of our sight, so all that has gone is charged.
        return sum(found.values()) * 512

    def _files(self) -> Iterator[os.stat_result]:
        pending = list(self._folders)
        while pending:
            with suppress(FileNotFoundError, NotADirectoryError):
                yield (found := os.lstat(path := pending.pop()))
                # A folder that has been closed to us since before the start is closed to the workload too.
                if stat.S_ISDIR(found.st_mode) and (
                    found.st_ctime >= self._since or os.access(path, os.R_OK | os.X_OK)
                ):
                    pending += (os.path.join(path, name) for name in os.listdir(path))
        for pid in self._workloads():
            for fd in self._list(f"{pid}/fd"):
                with suppress(OSError):
                    found = os.stat(f"{pid}/fd/{fd}", dir_fd=self._proc)
                    if not found.st_nlink and found.st_dev in self._disks:  # Deleted, but still open.
                        yield found
