"""Learn from the kernel which names have appeared in a set of folders."""

import ctypes
import os
import struct
import weakref

IN_MOVED_TO, IN_CREATE, IN_Q_OVERFLOW, IN_IGNORED, IN_ISDIR = 0x80, 0x100, 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_MOST_WATCHERS = 32  # A user commonly has 128, and the editor needs some.
_MOST_READS = 64  # A workload that is still running could keep us reading for ever.
_libc = ctypes.CDLL(None)
_watchers: "weakref.WeakSet[Watcher]" = weakref.WeakSet()


class Watcher:
    def __init__(self, fd: int, most: int) -> None:
        self._fd, self._most = fd, most
        self._folders: dict[int, tuple[str, int]] = {}
        self.close = weakref.finalize(self, os.close, fd)
        self.close.atexit = False  # A sandbox may yet be closed at exit.
        _watchers.add(self)

    def add(self, fd: int, folder: str, depth: int) -> bool:
        """False if watches have run out. A folder that is watched already takes the new path."""
        watch = _libc.inotify_add_watch(self._fd, b"/proc/self/fd/%d" % fd, IN_CREATE | IN_MOVED_TO)
        self._folders[watch] = folder, depth
        return watch >= 0 and len(self._folders) <= self._most

    def news(self) -> list[tuple[str, int, str, bool]] | None:
        """The folder, its depth, the name and whether that is a folder, for each. None if any is lost."""
        news: list[tuple[str, int, str, bool]] = []
        whole = True
        for _ in range(_MOST_READS):
            try:
                events, at = os.read(self._fd, 1 << 16), 0
            except BlockingIOError:
                return news if whole else None
            while at < len(events):
                watch, mask, _, size = _EVENT.unpack_from(events, at)
                at += _EVENT.size + size
                if mask & IN_Q_OVERFLOW:
                    whole = False
                elif mask & IN_IGNORED:
                    self._folders.pop(watch, None)
                elif size and watch in self._folders:
                    name = os.fsdecode(events[at - size : at].rstrip(b"\0"))
                    news.append((*self._folders[watch], name, bool(mask & IN_ISDIR)))
        return None


def open_watcher() -> Watcher | None:
    """It takes at most half of the user's watches."""
    try:
        with open("/proc/sys/fs/inotify/max_user_watches", "rb") as limit:
            most = int(limit.read()) // 2
    except OSError:
        return None
    fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if len(_watchers) < _MOST_WATCHERS else -1
    return Watcher(fd, most) if fd >= 0 else None
