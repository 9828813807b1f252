"""Learn from the kernel what has happened in a set of folders."""

import os
import struct

from fumehood.linux import calls

IN_MOVED_TO, IN_CREATE, IN_Q_OVERFLOW, IN_IGNORED, IN_ISDIR = 0x80, 0x100, 0x4000, 0x8000, 0x40000000
IN_MODIFY, IN_ATTRIB, IN_MOVED_FROM, IN_DELETE = 0x2, 0x4, 0x40, 0x200
IN_DELETE_SELF, IN_MOVE_SELF = 0x400, 0x800
_EVENT = struct.Struct("iIII")


def start() -> int:
    return calls.syscall("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def watch(fd: int, folder: int) -> int:
    """The number by which events name the folder. One that is watched already keeps its number."""
    return watch_path(fd, f"/proc/self/fd/{folder}", IN_CREATE | IN_MOVED_TO)


def watch_path(fd: int, folder: str, events: int) -> int:
    return calls.syscall("inotify_add_watch", fd, os.fsencode(folder), events)


def read(fd: int) -> list[tuple[int, int, str]]:
    """Some of the waiting events, as `(watch, mask, name)`, or none if none waits."""
    try:
        data = os.read(fd, 1 << 16)
    except BlockingIOError:
        return []
    events, at = [], 0
    while at < len(data):
        number, mask, _, size = _EVENT.unpack_from(data, at)
        at += _EVENT.size + size
        events.append((number, mask, os.fsdecode(data[at - size : at].rstrip(b"\0"))))
    return events
