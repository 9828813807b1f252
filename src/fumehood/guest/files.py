"""File calls, made from inside the sandbox: a link leads only to what the workload could open itself.

Each call is a generator that yields between pieces, so a large one holds up no command or deadline. It
yields data to send, `None` to let others run, or `_INPUT` to wait for the caller's next piece.
"""

from __future__ import annotations

import errno
import json
import os
import stat

from fumehood import wire
from fumehood.guest.streams import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterator
    from typing import Any

    Work = Generator[bytes | None, bytes, None]

_INPUT = b""
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_BATCH = 16


class FileCall(Job):
    def start(self) -> None:
        path = self.request["path"]
        if path == "~" or path.startswith("~/"):
            path = self.guest.environment["HOME"] + path[1:]
        self._work = _CALLS[self.request["call"]](os.path.join(self.guest.workspace, path), self.request)
        self._step()

    def take(self, data: bytes) -> None:
        self.used(len(data))
        self._step(data)

    def control(self, order: dict[str, Any]) -> None:
        self.guest.loop.cancel(self._step)
        self.on_credit.clear()
        self._work.close()
        self.end(errno=errno.ECANCELED)

    def _step(self, data: bytes | None = None) -> None:
        try:
            for _ in range(_BATCH):
                piece = next(self._work) if data is None else self._work.send(data)
                if piece == _INPUT:
                    return
                data = None
                if piece:
                    self.send(wire.REPLY, piece)
                if self.credit <= 0:
                    self.on_credit.append(self._step)
                    return
            self.guest.loop.later(0, self._step)
        except StopIteration:
            self.end()
        except OSError as error:
            self.end(errno=error.errno or errno.EIO, message=error.strerror)
        except (MemoryError, RecursionError):
            self.end(errno=errno.ENOMEM)


def _open_regular(path: str, flags: int) -> int:
    """A FIFO or a device could block the supervisor, or never end."""
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)
    found = os.fstat(fd)
    if stat.S_ISREG(found.st_mode) and found.st_dev != os.stat("/proc").st_dev:
        return fd
    os.close(fd)
    if stat.S_ISDIR(found.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    raise OSError(errno.EINVAL, "Not a regular file")


def _read(path: str, request: dict[str, Any]) -> Work:
    with open(_open_regular(path, os.O_RDONLY), "rb", 0) as file:
        while data := file.read(wire.CHUNK):
            yield data


def _write(path: str, request: dict[str, Any]) -> Work:
    """Into a draft that replaces the file at the end, so that a failed write leaves the old content."""
    if path.endswith("/"):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    path, mode = os.path.realpath(path), request.get("mode")
    folder = os.path.dirname(path)
    try:
        os.close(_open_regular(path, os.O_WRONLY))
        mode = os.stat(path).st_mode if mode is None else mode
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.fumehood-{os.urandom(6).hex()}"
    if os.access(folder, os.W_OK) or not os.path.exists(path):
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    else:  # A single granted file cannot be replaced.
        fd, draft = _open_regular(path, os.O_WRONLY | os.O_TRUNC), path
    try:
        with open(fd, "wb") as file:
            if mode is not None:
                os.fchmod(fd, mode & 0o777)
            while data := (yield _INPUT):
                file.write(data)
        if draft != path:
            os.rename(draft, path)
    except BaseException:
        if draft != path:
            os.unlink(draft)
        raise


def _make_folder(path: str, request: dict[str, Any]) -> Work:
    os.makedirs(path, exist_ok=True)
    yield None


def _make_link(path: str, request: dict[str, Any]) -> Work:
    if os.path.lexists(path):
        os.unlink(path)
    os.symlink(request["target"], path)
    yield None


def _describe(path: str, name: str) -> bytes:
    found = os.lstat(path)
    kind = _KINDS.get(stat.S_IFMT(found.st_mode), "other")
    target = os.readlink(path) if kind == "link" else None
    return (
        json.dumps([name, kind, found.st_size, found.st_mode & 0o7777, found.st_mtime, target]).encode()
        + b"\n"
    )


def _stat(path: str, request: dict[str, Any]) -> Work:
    yield _describe(os.path.realpath(path) if request.get("follow") else path, "")


def _walk(top: str, recursive: bool) -> Iterator[tuple[str, bool]]:
    """Relative names, parents first, and whether each is a folder. Links are not followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(os.path.join(top, prefix)) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                yield prefix + entry.name, is_folder
                if recursive and is_folder:
                    pending.append(f"{prefix}{entry.name}/")


def _list(path: str, request: dict[str, Any]) -> Work:
    for name, _ in _walk(path, request["recursive"]):
        try:
            yield _describe(os.path.join(path, name), name)
        except FileNotFoundError:
            continue  # Removed since it was listed.


def _remove(path: str, request: dict[str, Any]) -> Work:
    path = path.rstrip("/") or "/"
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    folders = [path]
    for name, is_folder in _walk(path, recursive=True) if request["recursive"] else ():
        (folders.append if is_folder else os.unlink)(os.path.join(path, name))
        yield None
    for folder in reversed(folders):
        os.rmdir(folder)
        yield None


_CALLS: dict[str, Callable[[str, dict[str, Any]], Work]] = {
    "read": _read,
    "write": _write,
    "folder": _make_folder,
    "link": _make_link,
    "stat": _stat,
    "list": _list,
    "remove": _remove,
}
