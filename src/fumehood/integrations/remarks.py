"""Refusals, limits and hints, for frameworks that have no field or exception of their own for them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from fumehood import Denied, FileError, Result, SandboxError
from fumehood.escape import printable

REFUSED = 126
"""The exit code of a command that was not run, as `fumehood run` gives it."""


def remark(text: object) -> str:
    return f"fumehood: {printable(str(text))}\n"


def with_remarks(output: str, result: Result) -> str:
    """The limit that it hit, what was refused meanwhile, and the lines of policy that would help."""
    limit = [f"the command reached its {result.limit} limit"] if result.limit else []
    remarks = "".join(map(remark, (*limit, *map(Denied, result.denials), *result.hints)))
    return f"{output}\n{remarks}" if remarks and output and not output.endswith("\n") else output + remarks


@contextmanager
def translated(unavailable: type[Exception]) -> Iterator[None]:
    """A refusal becomes a `PermissionError`, and a sandbox that has ended the framework's `unavailable`."""
    try:
        yield
    except FileError:
        raise
    except SandboxError as failure:  # Before `Denied`, since an emergency stop is both.
        raise unavailable(str(failure)) from failure
    except Denied as denied:
        raise PermissionError(errno.EACCES, str(denied)) from denied
