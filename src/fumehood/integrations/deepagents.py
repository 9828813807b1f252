"""A back end for LangChain's deepagents. Its base class reads, edits and searches by running scripts."""

import asyncio
import posixpath

from fumehood import Denied, FileError, Sandbox
from fumehood.integrations.remarks import REFUSED, remark, with_remarks

try:
    from deepagents.backends.protocol import (
        DeleteResult,
        ExecuteResponse,
        FileDownloadResponse,
        FileUploadResponse,
        LsResult,
    )
    from deepagents.backends.sandbox import BaseSandbox
except ImportError as error:
    raise ImportError("this adapter needs deepagents: pip install 'fumehood[deepagents]'") from error

__all__ = ["FumehoodSandbox"]

_FAILURES = (Denied, FileError, ValueError)
_CODES = (
    (FileNotFoundError, "file_not_found"),
    (PermissionError, "permission_denied"),
    (IsADirectoryError, "is_directory"),
    ((NotADirectoryError, ValueError), "invalid_path"),
)


class FumehoodSandbox(BaseSandbox):
    """Pass it to `create_deep_agent` as `backend`. The sandbox stays the caller's to close."""

    def __init__(self, sandbox: Sandbox) -> None:
        if not isinstance(sandbox, Sandbox):
            raise TypeError(f"sandbox must be a fumehood.Sandbox, not {type(sandbox).__name__}")
        self.sandbox = sandbox

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            result = self.sandbox.run(command, timeout=timeout or None)  # To the model, 0 means none.
        except (Denied, ValueError) as refusal:
            return ExecuteResponse(remark(refusal), REFUSED)
        output = result.stdout + result.stderr
        if result.ok:  # It may be one of the scripts, whose output is parsed.
            return ExecuteResponse(output, 0, result.truncated)
        return ExecuteResponse(with_remarks(output, result), result.exit_code or 1, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    # The base class would take a refused command for an empty folder, or for a missing file.

    def ls(self, path: str) -> LsResult:
        try:
            found = self.sandbox.files.list(path)
        except _FAILURES as failure:
            return LsResult(error=f"Path {path!r}: {_code(failure)}")
        return LsResult(
            entries=[{"path": posixpath.join(path, f.path), "is_dir": f.kind == "folder"} for f in found]
        )

    async def als(self, path: str) -> LsResult:
        return await asyncio.to_thread(self.ls, path)

    def delete(self, file_path: str) -> DeleteResult:
        if not file_path.strip("/"):
            return DeleteResult(error="Error: name a file or a folder other than '/'")
        try:
            self.sandbox.files.remove(file_path, recursive=True)
        except _FAILURES as failure:
            return DeleteResult(error=f"Error deleting {file_path!r}: {_code(failure)}")
        return DeleteResult(path=file_path)

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.sandbox.files.write(_absolute(path), content)
        except _FAILURES as failure:
            return FileUploadResponse(path, error=_code(failure))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, self.sandbox.files.read(_absolute(path)))
        except _FAILURES as failure:
            return FileDownloadResponse(path, error=_code(failure))


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path!r} is not absolute")
    return path


def _code(failure: Exception) -> str:
    """The framework's own word where it has one. A refusal keeps its text, which names the rule."""
    return next((code for kinds, code in _CODES if isinstance(failure, kinds)), str(failure))
