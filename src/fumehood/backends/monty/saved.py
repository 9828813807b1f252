"""A paused run, as bytes that may be kept anywhere: a line with the format, a `Header`, and the interpreter.

Monty trusts what it loads. So saving leaves a ticket in the state folder, named by the SHA-256 of all the
bytes, and only bytes that have a ticket are read. Resuming removes it, which only one process can do.
"""

import hashlib
import os
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec

from fumehood.errors import SandboxError, Unsupported
from fumehood.state import make_private, state_path

_MAGIC, _FORMAT = b"fumehood-paused ", b"1"
_DAYS = 30
_NO_TICKET = (
    f"this paused run has been resumed already, has been altered, is over {_DAYS} days old, "
    "or was saved under another state folder"
)


class Header(msgspec.Struct, frozen=True):
    id: str
    user: str
    tenant: str | None
    sessions: tuple[str, ...]
    labels: dict[str, str]
    tool: str
    arguments: str
    """A digest of them, as they were shown."""
    rules: tuple[str, ...]
    """Those that asked."""
    code_rules: str
    """Those that its cells were judged by."""
    last_lifted: float | None
    """When the stop that had last been lifted was issued."""
    paused: float = msgspec.field(default_factory=time.time)
    monty: str = msgspec.field(default_factory=lambda: version("pydantic-monty-runtime"))

    @property
    def expires(self) -> float:
        return self.paused + _DAYS * 86400


def save(header: Header, interpreter: bytes) -> bytes:
    saved = b"\n".join((_MAGIC + _FORMAT, msgspec.json.encode(header), interpreter))
    ticket = _ticket(saved)
    try:
        make_private(str(ticket.parent))
        for old in ticket.parent.iterdir():
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - _DAYS * 86400:
                    old.unlink()
        ticket.touch(0o600)
        _flush(ticket.parent)
    except OSError as error:
        raise SandboxError(f"cannot note the paused run in {ticket.parent}: {error}") from None
    return saved


def read(saved: bytes) -> tuple[Header, bytes]:
    """Spends nothing."""
    if not saved.startswith(_MAGIC):
        raise ValueError("that is not a paused run; pass the `saved` of a `Paused`")
    if not saved.startswith(_MAGIC + _FORMAT + b"\n"):
        raise Unsupported("this paused run has a format that this fumehood does not read; upgrade it")
    if not _ticket(saved).exists():
        raise SandboxError(_NO_TICKET)
    _, line, interpreter = saved.split(b"\n", 2)
    header = msgspec.json.decode(line, type=Header)
    if header.expires < time.time():
        raise SandboxError(_NO_TICKET)
    if header.monty != (ours := version("pydantic-monty-runtime")):
        raise Unsupported(f"this run was paused in pydantic-monty {header.monty}, and this is {ours}")
    return header, interpreter


def spend(saved: bytes) -> None:
    try:
        (ticket := _ticket(saved)).unlink()
        _flush(ticket.parent)  # Or a crash could bring it back after the call has run.
    except FileNotFoundError:
        raise SandboxError(_NO_TICKET) from None
    except OSError as error:
        raise SandboxError(f"cannot take the paused run's ticket: {error}") from None


def _ticket(saved: bytes) -> Path:
    return Path(state_path(), "paused", hashlib.sha256(saved).hexdigest())


def _flush(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
