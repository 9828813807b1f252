"""Tell of the changes in a folder, as a file call that never ends. Loaded only when one is asked for."""

from __future__ import annotations

import errno
import os

from fumehood.linux import inotify
from fumehood.wire import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_KINDS = {
    inotify.IN_CREATE | inotify.IN_MOVED_TO: "create",
    inotify.IN_MODIFY: "write",
    inotify.IN_DELETE: "remove",
    inotify.IN_MOVED_FROM: "rename",
    inotify.IN_ATTRIB: "chmod",
}
_DRAFT = ".fumehood-"
_MOST_FOLDERS = 8192


def watch(top: str, recursive: bool, describe: Callable[[str], object]) -> Iterator[bytes | int | None]:
    """Lines of name, kind and description; the first is a "start". It waits by yielding a descriptor."""
    fd, folders, drafts = inotify.start(), dict[int, str](), set[int]()

    def follow(start: str) -> Iterator[None]:
        pending = [start]
        while pending:
            try:
                prefix = pending.pop()
                folders[inotify.watch_path(fd, f"{top}/{prefix}", sum(_KINDS))] = prefix
                with os.scandir(f"{top}/{prefix}") as entries:
                    within = (each for each in entries if recursive and each.is_dir(follow_symlinks=False))
                    pending += (f"{prefix}{each.name}/" for each in within)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                if not prefix:
                    raise
            if len(folders) > _MOST_FOLDERS:
                raise OSError(errno.EFBIG, f"More than {_MOST_FOLDERS} folders to watch")
            yield None

    try:
        yield from follow("")
        yield values.line(["", "start", None])
        while True:
            yield fd
            for number, mask, name in inotify.read(fd):
                if mask & inotify.IN_Q_OVERFLOW:
                    raise OSError(errno.EOVERFLOW, "Changes came faster than they were read")
                if mask & inotify.IN_IGNORED and folders.pop(number, None) == "":
                    raise OSError(errno.ENOENT, "The watched folder was removed")
                if not name or number not in folders:
                    continue
                if name.startswith(_DRAFT):  # A file call's write shows as that of the file it becomes.
                    drafts |= {number} if mask & inotify.IN_MOVED_FROM else set()
                    continue
                path, kinds = folders[number] + name, [kind for bits, kind in _KINDS.items() if mask & bits]
                if mask & inotify.IN_MOVED_TO and number in drafts:
                    drafts.remove(number)
                    kinds.append("write")
                if recursive and mask & inotify.IN_ISDIR and "create" in kinds:
                    yield from follow(path + "/")
                for kind in kinds:
                    yield values.line([path, kind, describe(path)])
    finally:
        os.close(fd)
