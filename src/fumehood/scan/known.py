"""The values of a policy's secrets, as far as this process can know them, and plain data without them."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from fumehood.policy import Secret
from fumehood.scan.redactor import Redactor

_SHORTEST, _LONGEST = 8, 16384
_reported: dict[str, bytes] = {}


def report(source: str, value: bytes) -> None:
    """What a source has just given."""
    _reported[source] = value


def values(secrets: Mapping[str, Secret]) -> dict[str, bytes]:
    """By name. It never raises or runs a command, so a value that needs one is known only once reported."""
    found = {name: _read(secret.source) or _reported.get(secret.source) for name, secret in secrets.items()}
    return {name: value for name, value in found.items() if value}


def scrubber(secrets: Mapping[str, Secret]) -> Callable[[Any], Any]:
    """It puts `[secrets.NAME]` in place of each value, as that is at the time."""
    return lambda data: scrubbed(data, _redactor(tuple(values(secrets).items())).fresh())


def scrubbed(value: Any, redactor: Redactor) -> Any:
    """Plain data and results, with a stand-in in place of each value."""
    if isinstance(value, str):
        return redactor.text(value)
    if isinstance(value, bytes | bytearray):
        return type(value)(redactor.feed(bytes(value)) + redactor.flush())
    if isinstance(value, dict):
        return {scrubbed(key, redactor): scrubbed(item, redactor) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(scrubbed(item, redactor) for item in value)
    if isinstance(value, tuple):
        return type(value)(*(scrubbed(item, redactor) for item in value))
    if isinstance(value, msgspec.Struct):
        return type(value)(**{k: scrubbed(v, redactor) for k, v in msgspec.structs.asdict(value).items()})
    return value


@lru_cache(maxsize=32)
def _redactor(known: tuple[tuple[str, bytes], ...]) -> Redactor:
    return Redactor({value: f"[secrets.{name}]".encode() for name, value in known})


def _read(source: str) -> bytes | None:
    kind, _, where = source.partition(":")
    data = b""
    with suppress(OSError, ValueError):
        if kind == "env":
            data = os.fsencode(os.environ.get(where, ""))
        elif kind == "file" and stat.S_ISREG(os.stat(where).st_mode):
            with open(where, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
                data = file.read(_LONGEST + 1) or b""
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            data = data.decode("utf-16").encode()
    value = data.removeprefix(b"\xef\xbb\xbf").strip()
    return value if _SHORTEST <= len(value) <= _LONGEST else None
