"""Learn from the kernel which names have appeared in a set of folders."""

import os
import struct

from fumehood.linux import calls

IN_MOVED_TO, IN_CREATE, IN_Q_OVERFLOW, IN_IGNORED, IN_ISDIR = 0x80, 0x100, 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")


def start() -> int:
    return calls.syscall("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def watch(fd: int, folder: int) -> int:
    """The number by which events name the folder. One that is watched already keeps its number."""
    return calls.syscall("inotify_add_watch", fd, b"/proc/self/fd/%d" % folder, IN_CREATE | IN_MOVED_TO)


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
