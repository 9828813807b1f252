"""The changes as they are stored, and whether the host still has what each was made against."""

import os
import stat
from typing import Any, Literal, NamedTuple

from fumehood.sandbox.review import trees

CHANGED = "it changed on the host"
APPEARED = "it appeared on the host"
REMOVED = "it was deleted on the host"
_TYPES = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Entry(NamedTuple):
    """A folder's path ends in a slash. So a file that became a folder is one entry deleted and one added."""

    path: str
    old: int
    """The mode on the host, type included; 0 if there was nothing."""
    new: int
    stamp: list[int]
    conflict: str | None = None
    """One that arose before the changes were found. Later ones show in the stamp."""
    protected: str | None = None
    implied: bool = False
    """A folder that is added or deleted along with what it holds, and is not shown as a change."""
    digest: str = ""
    """Of a host file with several names: applying a change to one of them moves the ctime of all."""

    @property
    def kind(self) -> Literal["added", "modified", "deleted"]:
        return "deleted" if not self.new else "modified" if self.old else "added"

    @property
    def is_folder(self) -> bool:
        return self.path.endswith("/")


class Manifest(NamedTuple):
    entries: list[Entry]
    inodes: dict[str, int]
    """Of the host's folders on the way to them."""
    left_out: dict[str, str]

    @staticmethod
    def decode(stored: list[Any]) -> "Manifest":
        return Manifest([Entry(*fields) for fields in stored[0]], *stored[1:])


def plain_mode(found: os.stat_result | None) -> int:
    """Its type and permissions, with no set-id or sticky bit; 0 unless it is a file, a folder or a link."""
    return found.st_mode & ~0o7000 if found and stat.S_IFMT(found.st_mode) in _TYPES else 0


def stamp(found: os.stat_result | None) -> list[int]:
    if not found:
        return []
    if stat.S_ISDIR(found.st_mode):  # Applying changes its times, and may have to open it to its owner.
        return [found.st_ino, found.st_mode | 0o700]
    return [found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def occupant(entry: Entry, folder: int, name: str) -> os.stat_result | None:
    """What the host has at the entry's path, where `x` and `x/` are two paths."""
    found = trees.look(folder, name)
    return found if found and stat.S_ISDIR(found.st_mode) == entry.is_folder else None


def drift(entry: Entry, folder: int, name: str) -> str | None:
    """How the host has departed from what the entry was made against."""
    now = stamp(occupant(entry, folder, name))
    if entry.conflict or now == entry.stamp:
        return entry.conflict
    if entry.digest and now[:-1] == entry.stamp[:-1] and trees.digest(folder, name) == entry.digest:
        return None
    return REMOVED if not now else CHANGED if entry.stamp else APPEARED


def fulfilled(entry: Entry, upper: int, folder: int, name: str) -> bool:
    """Whether the host has the result already, as after an apply that was cut short."""
    found = occupant(entry, folder, name)
    if not (found and entry.new):
        return not (found or entry.new)
    if entry.is_folder:
        return not entry.old or plain_mode(found) == entry.new
    with trees.beside(upper, entry.path, {}) as (source, _):
        return plain_mode(found) == entry.new and trees.same_content(source, folder, name)


def conflict(entry: Entry, upper: int, host: int, inodes: dict[str, int]) -> str | None:
    try:
        with trees.beside(host, entry.path, inodes) as (folder, name):
            problem = drift(entry, folder, name)
            return problem if problem and not fulfilled(entry, upper, folder, name) else None
    except trees.Lost as lost:
        if lost.filename not in inodes:  # A folder that we have yet to add.
            return entry.conflict
        return None if lost.gone and not entry.new else swapped(lost.filename)
    except OSError as error:
        return error.strerror


def swapped(folder: str) -> str:
    return f"the folder {folder or './'} was replaced or deleted on the host"
