"""Copy a file or a folder between the host and a sandbox, a piece at a time.

Links inside a folder are copied as links, and never followed. What cannot be copied safely is left out, and
its name is returned: devices, sockets and FIFOs; what `files.deny` matches; and on the way out, a link that
could lead out of the copy.
"""

import errno
import os
import stat
from functools import partial

from fumehood.errors import FileError, file_error
from fumehood.gate import Action
from fumehood.policy import format_size
from fumehood.policy.paths import denying
from fumehood.sandbox import hostfiles
from fumehood.sandbox.commands import c_text
from fumehood.sandbox.core import Core, PathLike
from fumehood.sandbox.files import call, describe, entries, inside
from fumehood.sandbox.results import FileInfo
from fumehood.sandbox.sources import Feed
from fumehood.sandbox.steps import Blocking, Steps


def upload(core: Core, source: PathLike, destination: PathLike | None) -> Steps[list[str]]:
    outer = os.path.abspath(os.path.expanduser(c_text(source, "the source")))
    inner = os.path.basename(outer) if destination is None else c_text(destination, "the destination")
    copy = _Copy(core, inner, outer)
    return copy.act("files.upload", {"path": inner, "from": outer}, copy.upload())


def download(core: Core, source: PathLike, destination: PathLike) -> Steps[list[str]]:
    inner = c_text(source, "the source")
    outer = os.path.abspath(os.path.expanduser(c_text(destination, "the destination")))
    copy = _Copy(core, inner, outer)
    return copy.act("files.download", {"path": inner, "to": outer}, copy.download())


class _Copy:
    def __init__(self, core: Core, inner: str, outer: str) -> None:
        self._core, self._inner, self._outer = core, inner, outer
        self._left_out: list[str] = []
        self._bytes = 0

    def act(self, name: str, what: dict[str, object], work: Steps[None]) -> Steps[list[str]]:
        def resolved() -> Steps[list[str]]:
            try:
                self._outer = hostfiles.resolve(self._outer, self._core.plan)
                if self._denied(self._outer):
                    raise OSError(errno.EACCES, "It matches files.deny", self._outer)
                yield from work
            except OSError as error:
                if isinstance(error, FileError):
                    raise
                raise file_error(error.errno or errno.EIO, self._outer, error.strerror) from error
            return self._left_out

        action = Action(name, what, (inside(self._core, self._inner), self._outer))
        return self._core.act(action, resolved(), lambda _: {"ok": True, "bytes": self._bytes})

    def upload(self) -> Steps[None]:
        mode, _ = yield Blocking(partial(hostfiles.describe, self._outer))
        if not stat.S_ISDIR(mode):
            if self._inner.endswith("/") or self._inner in ("", "."):
                self._inner = os.path.join(self._inner, os.path.basename(self._outer))
            yield from self._send_file(self._outer, self._inner, mode)
            return
        pending = [""]
        while pending:
            name = pending.pop()
            outer, inner = _join(self._outer, name), _join(self._inner, name)
            mode, target = yield Blocking(partial(hostfiles.describe, outer))
            if self._denied(outer) or self._denied(inside(self._core, inner)):
                self._left_out.append(name)
            elif stat.S_ISDIR(mode):
                children = yield Blocking(partial(hostfiles.names_in, outer))
                if name and outer == inside(self._core, self._inner):
                    continue  # The copy itself, within a shared folder.
                yield from call(self._core, "folder", inner)
                pending += (os.path.join(name, child) for child in reversed(children))
            elif stat.S_ISREG(mode):
                yield from self._send_file(outer, inner, mode)
            elif target is not None:
                yield from call(self._core, "link", inner, target=target)
            else:
                self._left_out.append(name)

    def download(self) -> Steps[None]:
        top = yield from describe(self._core, self._inner, follow=True)
        if top.kind != "folder":
            if os.path.isdir(self._outer):
                self._outer = os.path.join(self._outer, os.path.basename(inside(self._core, self._inner)))
            yield from self._fetch_file(self._inner, self._outer, top)
            return
        listing = yield from entries(self._core, "list", self._inner, recursive=True)
        yield Blocking(partial(hostfiles.make_folder, self._outer))
        for entry in listing:
            outer, inner = _join(self._outer, entry.path), _join(self._inner, entry.path)
            if self._denied(outer) or self._denied(inside(self._core, inner)):
                self._left_out.append(entry.path)
            elif entry.kind == "folder":
                yield Blocking(partial(hostfiles.make_folder, outer))
            elif entry.kind == "file":
                yield from self._fetch_file(inner, outer, entry)
            elif entry.target and _stays_inside(entry.path, entry.target):
                yield Blocking(partial(hostfiles.make_link, outer, entry.target))
            else:
                self._left_out.append(entry.path)

    def _send_file(self, outer: str, inner: str, mode: int) -> Steps[None]:
        with (yield Blocking(partial(hostfiles.open_to_read, outer))) as file:
            yield from call(self._core, "write", inner, feed=(feed := Feed(file)), mode=mode & 0o777)
        self._bytes += feed.sent

    def _fetch_file(self, inner: str, outer: str, entry: FileInfo) -> Steps[None]:
        """A sparse file costs the sandbox nothing, so the disk limit also bounds what one download writes."""
        most = self._core.policy.limits.disk

        def store(data: bytes) -> None:
            self._bytes += len(data)
            if most and self._bytes > most:
                raise file_error(errno.EFBIG, inner, f"The download passes limits.disk ({format_size(most)})")
            file.write(data)

        with hostfiles.replacing(outer, executable=bool(entry.mode & 0o100)) as file:
            yield from call(self._core, "read", inner, sink=store, sink_blocks=True)

    def _denied(self, path: str) -> bool:
        return denying(self._core.policy.files, path, self._core.workspace) is not None


def _join(folder: str, name: str) -> str:
    return os.path.join(folder, name) if name else folder


def _stays_inside(path: str, target: str) -> bool:
    """A `..` after a name is refused, because that name could be a link itself."""
    parts = target.split("/")
    up = next((at for at, part in enumerate(parts) if part != ".."), len(parts))
    return (
        not target.startswith("/") and "\0" not in target and ".." not in parts[up:] and up <= path.count("/")
    )
