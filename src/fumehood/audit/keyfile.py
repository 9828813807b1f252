"""The chain's key: 32 random bytes, in hex, in `audit.key` beside the log's folder.

It appears whole or not at all, and is never replaced: a new key would make every stored record look forged.
"""

import contextlib
import os

from fumehood.audit.chain import Key
from fumehood.errors import AuditError


def key_path(state: str) -> str:
    return os.path.join(state, "audit.key")


def read_key(state: str) -> Key:
    try:
        with open(key_path(state), "rb") as file:
            secret = bytes.fromhex(file.read(256).decode("ascii"))
    except FileNotFoundError:
        raise bad_key(state, "is missing") from None
    except ValueError:
        secret = b""
    if len(secret) != 32:
        raise bad_key(state, "is damaged: it should hold 64 hex digits")
    return Key(secret)


def create_key(state: str) -> None:
    """Make a key unless there is one. Of several processes that try at once, the first to link wins."""
    path = key_path(state)
    if os.path.lexists(path):
        return
    draft = f"{path}.{os.urandom(8).hex()}"
    file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        with file:
            file.write(os.urandom(32).hex().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())  # Records must not reach the disk without their key.
        with contextlib.suppress(FileExistsError):
            os.link(draft, path)
    finally:
        os.unlink(draft)


def bad_key(state: str, fault: str) -> AuditError:
    return AuditError(
        f"the audit key {key_path(state)} {fault}. Restore it from a backup, or start a new log by "
        f"moving the key and the folder {os.path.join(state, 'audit')} elsewhere."
    )
