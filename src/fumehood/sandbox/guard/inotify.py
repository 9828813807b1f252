"""Follow a set of folders through inotify, within a fair share of what the user may watch."""

import os
import weakref

from fumehood.linux import inotify

_MOST_WATCHERS = 32  # A user commonly has 128, and the editor needs some.
_MOST_READS = 64  # A workload that is still running could keep us reading for ever.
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
        try:
            self._folders[inotify.watch(self._fd, fd)] = folder, depth
        except OSError:
            return False
        return len(self._folders) <= self._most

    def news(self) -> list[tuple[str, int, str, bool]] | None:
        """The folder, its depth, the name and whether that is a folder, for each. None if any is lost."""
        news: list[tuple[str, int, str, bool]] = []
        whole = True
        for _ in range(_MOST_READS):
            if not (events := inotify.read(self._fd)):
                return news if whole else None
            for watch, mask, name in events:
                if mask & inotify.IN_Q_OVERFLOW:
                    whole = False
                elif mask & inotify.IN_IGNORED:
                    self._folders.pop(watch, None)
                elif name and watch in self._folders:
                    news.append((*self._folders[watch], name, bool(mask & inotify.IN_ISDIR)))
        return None


def open_watcher() -> Watcher | None:
    """It takes at most half of the user's watches."""
    try:
        with open("/proc/sys/fs/inotify/max_user_watches", "rb") as limit:
            most = int(limit.read()) // 2
        return Watcher(inotify.start(), most) if len(_watchers) < _MOST_WATCHERS else None
    except OSError:
        return None
