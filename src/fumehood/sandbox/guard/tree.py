"""Keep track of the marks in the guarded folders: the entries whose names could begin a protected path.

A small tree is walked each time. Once the walks have cost as much as inotify does, the kernel is asked for
new names instead. A folder is watched before it is listed, and walked again when it is moved, so no name can
slip between the two. Whenever the kernel loses count, the whole tree is walked.
"""

from __future__ import annotations

import errno
import os

from fumehood.policy.protected import PACKAGES, STARTING_WITH
from fumehood.sandbox.guard.disk import EXHAUSTED, Disk
from fumehood.sandbox.guard.scope import Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from fumehood.sandbox.guard.inotify import Watcher

_MARKS = {name.lower(): name for name in (*STARTING_WITH, ".git", "HEAD")}
_FOLDER_COST, _WATCHER_COST = 15, 15_000  # In entries listed, each of which takes under a microsecond.
_TRIVIAL = 200


class Tree:
    def __init__(self, scope: Scope, *, may_watch: bool = True) -> None:
        self._scope, self._may_watch = scope, may_watch
        self._marks: set[str] = set()
        self._watcher: Watcher | None = None
        self._unseen: dict[str, int] | None = None
        """The folders that are owed a walk, or None for all."""
        self._spent = 0

    def marks(self, disk: Disk) -> list[str]:
        """`disk` must be fresh: what it has open may have moved before the news was read."""
        unseen, self._unseen = self._unseen, None
        news = self._watcher.news() if self._watcher and unseen is not None else None
        if news is None or unseen is None:
            unseen = dict(self._scope.roots)
        for folder, depth, name, is_folder in news or ():
            self._note(folder, name)
            if is_folder and depth and (path := f"{folder}/{name}") not in self._scope.skip:
                unseen[path] = max(depth - 1, self._scope.roots.get(path, 0))
        self._unseen = self._walk(disk, unseen)
        self._marks = {mark for mark in self._marks if not disk.is_gone(mark)}
        granted = [root for root in self._scope.roots if os.path.basename(root) in STARTING_WITH]
        return sorted({*self._marks, *granted})

    def other_names(self, disk: Disk, files: set[tuple[int, int]]) -> Iterator[str]:
        """The hard links to these devices and inodes."""
        inodes = {inode for _, inode in files}
        for folder, entries in self._listings(disk, dict(self._scope.roots), {}):
            for path in [f"{folder}/{entry.name}" for entry in entries if entry.inode() in inodes]:
                if (found := disk.stat(path)) and (found.st_dev, found.st_ino) in files:
                    yield path

    def close(self) -> None:
        watcher, self._watcher, self._may_watch = self._watcher, None, False
        if watcher:
            watcher.close()

    def _walk(self, disk: Disk, starts: dict[str, int]) -> dict[str, int]:
        failed: dict[str, int] = {}
        before = self._spent
        for folder, entries in self._listings(disk, starts, failed):
            for name in [entry.name for entry in entries if entry.name.lower() in _MARKS]:
                self._note(folder, name)
            self._spent += _FOLDER_COST + len(entries)
            if self._may_watch and self._spent > max(_WATCHER_COST, before + _TRIVIAL):
                from fumehood.sandbox.guard.inotify import open_watcher

                self._watcher, self._may_watch = open_watcher(), False
                if self._watcher:
                    disk.forget()
                    return self._walk(disk, dict(self._scope.roots))
        return failed

    def _listings(
        self, disk: Disk, starts: dict[str, int], failed: dict[str, int]
    ) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
        roots, skip = self._scope.roots, self._scope.skip
        pending = [(path.rstrip("/"), depth) for path, depth in starts.items()]
        while pending:
            folder, depth = pending.pop()
            try:
                fd = disk.folder(folder)
                with os.scandir(fd) as listing:  # It reads nothing until it is asked.
                    if self._watcher and not self._watcher.add(fd, folder, depth):
                        self.close()
                    entries = list(listing)
                below = [e.name for e in entries if e.is_dir(follow_symlinks=False)] if depth else []
            except OSError as error:
                if error.errno in EXHAUSTED:
                    raise
                if folder in roots or error.errno not in (errno.ENOENT, errno.ENOTDIR):
                    failed[folder] = depth
                continue
            for name in below:
                if (path := f"{folder}/{name}") not in skip and path not in starts:
                    pending.append((path, max(depth - 1, roots.get(path, 0))))
            yield folder, entries

    def _note(self, folder: str, name: str) -> None:
        if spelling := _MARKS.get(name.lower()):  # It will exist only if the file system ignores case.
            below = folder.removeprefix(self._scope.workspace).split("/")
            if spelling not in STARTING_WITH or PACKAGES.isdisjoint(below):
                self._marks.add(f"{folder}/{spelling}")
