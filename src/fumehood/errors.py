"""What fumehood refuses or cannot do. What a workload does wrong is a `Result`, never an exception."""

import errno
import os
import sys

from fumehood.decision import Decision


class FumehoodError(Exception):
    """The root of every exception that fumehood raises on purpose."""


class FumehoodWarning(UserWarning):
    """Something that the user should know, though the work went ahead."""


class PolicyError(FumehoodError):
    """A policy cannot be read, or says something that makes no sense. Nothing ran."""


class Denied(FumehoodError):
    """The policy refuses this action."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return f"denied by {self.decision.rule}: {self.decision.reason}"


class Unsupported(FumehoodError):
    """This host or back end cannot do what was asked, or cannot keep a required promise."""


class SandboxError(FumehoodError):
    """A sandbox could not start, has ended, or broke the protocol."""


class AuditError(SandboxError):
    """The audit log cannot be written or read. An action that cannot be recorded does not run."""


class FileError(SandboxError, OSError):
    """A file call failed. Where Python has a class for the cause, the error is of that class too."""


class _Missing(FileError, FileNotFoundError): ...


class _Forbidden(FileError, PermissionError): ...


class _Exists(FileError, FileExistsError): ...


class _IsFolder(FileError, IsADirectoryError): ...


class _NotFolder(FileError, NotADirectoryError): ...


_FILE_ERRORS: dict[int, type[FileError]] = {
    errno.ENOENT: _Missing,
    errno.EACCES: _Forbidden,
    errno.EPERM: _Forbidden,
    errno.EROFS: _Forbidden,
    errno.EEXIST: _Exists,
    errno.EISDIR: _IsFolder,
    errno.ENOTDIR: _NotFolder,
}


def file_error(number: int, path: str, message: str | None = None) -> FileError:
    return _FILE_ERRORS.get(number, FileError)(number, message or os.strerror(number), path)


def refuse_windows() -> None:
    if sys.platform == "win32":
        raise Unsupported(
            "fumehood needs POSIX calls that Windows lacks; run it in WSL 2, which reaches Docker Desktop"
        ) from None
