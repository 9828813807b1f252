"""What a sandbox is using just now, as seen from outside it."""

import os
from typing import NamedTuple

from fumehood.linux import proctree


class Usage(NamedTuple):
    cpu: float
    """Seconds so far, of its processes and of those that they have waited for."""
    memory: int
    cache: int
    """The part of `memory` that is files."""
    disk: int
    disk_size: int
    """0 if it has no limit."""


def of_processes(pidfd_info: bytes) -> tuple[float, int]:
    """The CPU time, and the memory that is no file's, of a pidfd's process and its descendants."""
    words = pidfd_info.split()
    first, ticks, pages = int(words[words.index(b"Pid:") + 1]), 0, 0
    for pid in (first, *proctree.descendants(first)):
        ticks += sum(map(int, proctree.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]))
        if sizes := proctree.read(f"/proc/{pid}/statm").split():
            pages += int(sizes[1]) - int(sizes[2])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE")
