"""Workspaces for Pydantic AI: a back end over one sandbox, and a capability that makes one as needed."""

import errno
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from os import PathLike
from typing import Any, Self

from fumehood import AsyncSandbox, FileError, FileInfo, Policy
from fumehood.integrations.remarks import REFUSED, remark, translated, with_remarks

try:
    import anyio
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.workspaces import (
        CommandResult,
        FileEntry,
        WorkspaceCommand,
        WorkspaceOutputLimitError,
        WorkspaceRef,
        WorkspaceTimeoutError,
        WorkspaceUnavailableError,
    )
except ImportError as error:
    raise ImportError("this adapter needs Pydantic AI: pip install 'fumehood[pydantic-ai]'") from error

__all__ = ["FumehoodBackend", "FumehoodWorkspace"]

_PROVIDER = "fumehood"
_translated = partial(translated, WorkspaceUnavailableError)


class FumehoodBackend:
    """Pass it to a run as `workspace`. The sandbox stays the caller's to close."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        if not isinstance(sandbox, AsyncSandbox):
            raise TypeError(f"sandbox must be a fumehood.AsyncSandbox, not {type(sandbox).__name__}")
        self._sandbox = sandbox
        self._ref: WorkspaceRef | None = WorkspaceRef(provider=_PROVIDER, id=sandbox.id)

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    @property
    def sandbox(self) -> AsyncSandbox:
        return self._sandbox

    async def working_dir(self) -> str:
        return await self.realpath(".")

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a list of arguments shell=False")
        try:
            with _translated():
                result = await self.sandbox.run(command, cwd=cwd, env=env, timeout=timeout)
        except PermissionError as refusal:
            return CommandResult(exit_code=REFUSED, stdout="", stderr=remark(refusal.strerror))
        stdout, stderr = result.stdout, with_remarks(result.stderr, result)
        if result.limit == "time":
            raise WorkspaceTimeoutError("the command reached its time limit", stdout=stdout, stderr=stderr)
        if result.truncated:
            most = len(result.stdout_bytes) + len(result.stderr_bytes)
            message = f"the command printed more than {most} bytes (limits.output)"
            raise WorkspaceOutputLimitError(message, limit=most, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=result.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        with _translated():
            return await self.sandbox.files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with _translated():
            await self.sandbox.files.write(path, data)

    async def realpath(self, path: str) -> str:
        with _translated():
            return await self.sandbox.files.realpath(path)

    async def stat(self, path: str) -> FileEntry:
        with _translated():
            return _entry(path, await self.sandbox.files.stat(path, follow=True))

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except FileError as failure:
            if failure.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return False
        return True

    async def list_dir(self, path: str) -> list[FileEntry]:
        with _translated():
            found = await self.sandbox.files.list(path)
        return [await self._followed(posixpath.join(path, info.path), info) for info in found]

    async def make_dir(self, path: str) -> None:
        with _translated():
            await self.sandbox.files.mkdir(path)

    async def remove(self, path: str) -> None:
        folder, name = posixpath.split(posixpath.normpath(path))
        real = posixpath.normpath(posixpath.join(await self.realpath(folder), name))
        if posixpath.commonpath([real, await self.working_dir()]) == real:
            raise ValueError(f"{path!r} is the working folder or holds it, and cannot be removed")
        with _translated():
            await self.sandbox.files.remove(real, recursive=True)

    async def move(self, src: str, dst: str) -> None:
        try:
            with _translated():
                await self.sandbox.files.move(src, dst)
        except FileError as failure:
            if failure.errno != errno.EXDEV:
                raise
            if (moved := await self.run(["mv", "-T", "--", src, dst])).exit_code:
                raise OSError(errno.EXDEV, moved.stderr.strip(), src, None, dst) from None

    async def _followed(self, path: str, info: FileInfo) -> FileEntry:
        try:
            return await self.stat(path) if info.kind == "link" else _entry(path, info)
        except OSError:
            return _entry(path, info)


class FumehoodWorkspace(AbstractCapability[Any]):
    """A capability that gives each conversation a sandbox, until `destroy` or `close`.

    It takes the arguments of `Sandbox`. A ref leads only to a sandbox that this same object made.
    """

    def __init__(self, policy: Policy | str | PathLike[str] | None = None, **options: Any) -> None:
        self._make = partial(AsyncSandbox, policy, **options)
        self._make()  # It starts nothing, and a bad argument is reported here rather than in a tool.
        self._sandboxes: dict[str, AsyncSandbox] = {}

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> FumehoodBackend | None:
        return None if ref and ref.provider != _PROVIDER else self.attach(ref)

    def attach(self, ref: WorkspaceRef | None = None) -> FumehoodBackend:
        """The sandbox that `ref` names. Without one, a new sandbox that is made at its first use."""
        return _Attached(self._sandboxes, self._make, ref)

    async def destroy(self, ref: WorkspaceRef) -> None:
        await self._close([ref.id])

    async def close(self) -> None:
        await self._close(list(self._sandboxes))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _close(self, ids: Iterable[str]) -> None:
        with anyio.CancelScope(shield=True):
            async with AsyncExitStack() as stack:  # One that is interrupted must not leave the rest running.
                for id in ids:
                    if sandbox := self._sandboxes.pop(id, None):
                        stack.push_async_callback(sandbox.close)


class _Attached(FumehoodBackend):
    def __init__(
        self, sandboxes: dict[str, AsyncSandbox], make: Callable[[], AsyncSandbox], ref: WorkspaceRef | None
    ) -> None:
        self._sandboxes, self._make, self._ref = sandboxes, make, ref

    @property
    def sandbox(self) -> AsyncSandbox:
        """Nothing here is awaited, so first uses that come together share one."""
        if self._ref is None:
            made = self._make()
            self._sandboxes[made.id], self._ref = made, WorkspaceRef(provider=_PROVIDER, id=made.id)
        if self._ref.provider != _PROVIDER or self._ref.id not in self._sandboxes:
            raise WorkspaceUnavailableError(
                f"the sandbox {self._ref.id!r} was closed, or belongs to another FumehoodWorkspace; "
                "pass workspace='new' for a fresh one"
            )
        return self._sandboxes[self._ref.id]


def _entry(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.kind == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.kind == "folder", size=size)
