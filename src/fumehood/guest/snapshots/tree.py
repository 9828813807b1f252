"""The private files, to records and back. No link is followed and no host folder is entered, either way."""

from __future__ import annotations

import errno
import os
import stat

from fumehood import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from fumehood.guest.snapshots.records import Reader, Writer

_HOSTS = "it belongs to the host"
_OFFSET = 8
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM)


class Tree:
    """`order` has the `host` paths that are granted, and the entries that HOME was `furnished` with."""

    def __init__(self, home: str, workspace: str, order: dict[str, Any]) -> None:
        self.workspace = workspace
        self.left_out: dict[str, str] = {} if order["private"] else {workspace: _HOSTS}
        self._top = os.path.realpath(workspace if order["private"] else home)
        self._host = order["host"]
        self._furnished = {name: (kind, content) for name, kind, content in order["furnished"]}
        self._is_private = os.access(self._top, os.W_OK) and not any(
            _beneath(self._top, path) is not None for path in self._host
        )

    def portable(self, path: str) -> tuple[str, str]:
        """A base and the rest, since these two folders are elsewhere in another sandbox."""
        bases = [("home", self._top), ("workspace", self.workspace)]
        for base, folder in sorted(bases, key=lambda each: -len(each[1])):
            if (rest := _beneath(path, folder)) is not None:
                return base, rest
        return "", path

    def local(self, place: list[str]) -> str:
        return {"home": self._top, "workspace": self.workspace, "": ""}[place[0]] + place[1]

    def save(self, writer: Writer) -> None:
        pending, first_names = [""], dict[tuple[int, int], str]()
        while pending:
            name = pending.pop()
            try:
                pending += self._save(writer, name, first_names)
            except FileNotFoundError:
                continue  # Removed since it was listed.
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EXDEV, errno.ENAMETOOLONG):
                    raise
                self._leave_out(name, error.strerror)

    def _save(self, writer: Writer, name: str, first_names: dict[tuple[int, int], str]) -> list[str]:
        """Returns the names within it. What can fail for one file is done before its record is begun."""
        path = self._path(name)
        found = os.lstat(path)
        self._refuse_if_hosts(path, found)
        head = {"name": name, "mode": stat.S_IMODE(found.st_mode), "time": found.st_mtime_ns}
        if stat.S_ISDIR(found.st_mode):
            children = sorted(os.listdir(path), reverse=True)
            writer.record(head | {"kind": "folder"})
            return [os.path.join(name, child) for child in children]
        if stat.S_ISLNK(found.st_mode):
            if self._furnished.get(name) != ("link", target := os.readlink(path)):
                writer.record(head | {"kind": "link", "target": self.portable(target)})
        elif not stat.S_ISREG(found.st_mode):
            self._leave_out(name, "it is not a file, a folder or a link")
        elif first := first_names.get((found.st_dev, found.st_ino)):
            writer.record(head | {"kind": "same", "as": first})
        else:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
                kind, content = self._furnished.get(name, ("", ""))
                if kind == "file" and file.read(len(text := os.fsencode(content)) + 1) == text:
                    return []  # The next sandbox is given its own.
                writer.record(head | {"kind": "file", "size": found.st_size})
                for at, data in _pieces(file.fileno(), found.st_size):
                    writer.write(at.to_bytes(_OFFSET, "little") + data)
            if found.st_nlink > 1:
                first_names[found.st_dev, found.st_ino] = name
        return []

    def restore(self, reader: Reader) -> Any:
        """Returns the head of the first record that is not a file's."""
        folders: dict[str, Any] = {}
        files: set[str] = set()
        while (head := reader.record())["kind"] != "interpreter":
            name = head["name"]
            if name and (os.path.dirname(name) not in folders or os.path.basename(name) in ("", ".", "..")):
                continue  # Its folder was left out.
            try:
                if head["kind"] == "same" and head["as"] not in files:
                    raise OSError(errno.ENOENT, "it is a hard link to a file that was left out")
                self._restore(reader, head)
            except OSError as error:
                if error.errno in _FULL:
                    raise
                self._leave_out(name, error.strerror)
                continue
            if head["kind"] == "folder":
                folders[name] = head
            elif head["kind"] == "file":
                files.add(name)
        for name, folder in reversed(folders.items()):  # Last, since filling them needs and changes these.
            _stamp(self._path(name), folder)
        return head

    def _restore(self, reader: Reader, head: dict[str, Any]) -> None:
        path, kind = self._path(head["name"]), head["kind"]
        if self._make_way(head["name"], for_folder=kind == "folder"):
            os.chmod(path, 0o700)
        elif kind == "folder":
            os.mkdir(path, 0o700)
        elif kind == "same":
            os.link(self._path(head["as"]), path, follow_symlinks=False)
        elif kind == "link":
            os.symlink(self.local(head["target"]), path)
            os.utime(path, ns=(head["time"],) * 2, follow_symlinks=False)
        else:
            _fill(path, head["size"], reader)
            _stamp(path, head)

    def _make_way(self, name: str, for_folder: bool) -> bool:
        """True if the folder is there already. One that holds something is never removed."""
        try:
            found = os.lstat(path := self._path(name))
        except FileNotFoundError:
            if not name:
                raise
            return False
        self._refuse_if_hosts(path, found)
        if stat.S_ISLNK(found.st_mode) and self._furnished.get(name) == ("link", os.readlink(path)):
            raise OSError(errno.EXDEV, _HOSTS)
        if stat.S_ISDIR(found.st_mode) and for_folder:
            return True
        (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(path)
        return False

    def _refuse_if_hosts(self, path: str, found: os.stat_result) -> None:
        mounted = stat.S_ISDIR(found.st_mode) and found.st_dev != os.stat(self._top).st_dev
        if mounted or path in self._host or not self._is_private:
            raise OSError(errno.EXDEV, _HOSTS)

    def _leave_out(self, name: str, why: str | None) -> None:
        if self._path(name) not in self.left_out:
            self.left_out[os.path.join("~", name).rstrip("/")] = why or "it cannot be used"

    def _path(self, name: str) -> str:
        return f"{self._top}/{name}" if name else self._top


def _beneath(path: str, folder: str) -> str | None:
    """What follows the folder's name, slash and all."""
    folder = folder.rstrip("/")
    return path[len(folder) :] if f"{path}/".startswith(f"{folder}/") and path else None


def _pieces(fd: int, size: int) -> Iterator[tuple[int, bytes]]:
    """Each fits one frame with its offset. The holes of a sparse file are passed over."""
    at = 0
    while at < size:
        try:
            at = os.lseek(fd, at, os.SEEK_DATA)
            hole = min(os.lseek(fd, at, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            if error.errno != errno.EINVAL:
                raise
            hole = size  # gVisor's tmpfs cannot tell where the holes are.
        while at < hole:
            if not (data := os.pread(fd, min(hole - at, wire.CHUNK - _OFFSET), at)):
                return
            yield at, data
            at += len(data)


def _fill(path: str, size: int, reader: Reader) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(fd, "wb") as file:
            file.truncate(size)
            while piece := reader.piece():
                file.seek(int.from_bytes(piece[:_OFFSET], "little"))
                file.write(piece[_OFFSET:])
    except BaseException:
        os.unlink(path)  # At its full size, a part would pass for the whole.
        raise


def _stamp(path: str, head: dict[str, Any]) -> None:
    os.utime(path, ns=(head["time"],) * 2)
    os.chmod(path, head["mode"] & 0o1777)
