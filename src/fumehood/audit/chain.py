"""The format of a line, without I/O.

    {"v":1,"seq":7,"time":"...",<the caller's fields>,"prev":"<mac of 6>","mac":"<mac of 7>"}

The MAC is keyed BLAKE2b over the exact bytes before `,"mac"`, so nothing is ever re-encoded to be checked.
Because `prev` is spelled out, a line is authentic or not on its own. That is what lets the verifier tell an
edited record from a removed or a moved one, and carry on after it.

Lines are pure ASCII: no reader's idea of a line break, and no terminal, finds anything in them to act on.
"""

import re
from _blake2 import blake2b  # As `hashlib` has it, less the loading of OpenSSL.
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from fumehood.errors import AuditError

VERSION = 1
TORN = b" [torn]\n"  # Ends a fragment. A bare newline would leave it looking like a forged line.

_RESERVED = frozenset({"v", "seq", "time", "prev", "mac", "torn"})
_VERSION = re.compile(rb'\{"v":(\d{1,9}),')
_HEAD = re.compile(rb'\{"v":%d,"seq":(\d{1,16}),' % VERSION)
_FOOT = re.compile(rb',"prev":"([0-9a-f]{32})","mac":"([0-9a-f]{32})"\}')
_FOOT_BYTES = len(b',"prev":"","mac":""}') + 64
_UNSIGNED_BYTES = len(b',"mac":""}') + 32
_encode = msgspec.json.Encoder().encode


class Link(NamedTuple):
    """The place in the chain that a line claims."""

    seq: int
    prev: bytes
    mac: bytes


ORIGIN = Link(0, b"", b"0" * 32)


class Key:
    """Makes lines, and recognises the lines that it made."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = blake2b(key=secret, digest_size=16)

    def seal(self, seq: int, time: bytes, fields: bytes, prev: bytes) -> tuple[bytes, bytes]:
        """The line and its MAC."""
        signed = b'{"v":%d,"seq":%d,"time":"%b"%b,"prev":"%b"' % (VERSION, seq, time, fields, prev)
        mac = self._mac(signed)
        return b'%b,"mac":"%b"}\n' % (signed, mac), mac

    def made(self, line: bytes, link: Link) -> bool:
        return self._mac(line.removesuffix(b"\n")[:-_UNSIGNED_BYTES]) == link.mac

    def _mac(self, signed: bytes) -> bytes:
        state = self._keyed.copy()
        state.update(signed)
        return state.hexdigest().encode()


def encode_fields(record: Mapping[str, object]) -> bytes:
    """The record's members as JSON, each led by a comma."""
    if not _RESERVED.isdisjoint(record):
        raise ValueError(f"the log keeps these names for itself: {sorted(_RESERVED.intersection(record))}")
    try:
        text = _encode(record)
    except UnicodeEncodeError:  # A lone surrogate, as in a file name that is not UTF-8.
        text = _encode_ascii(record)
    if not text.isascii():
        text = _encode_ascii(msgspec.json.decode(text))
    return b"," + text[1:-1] if record else b""


def _encode_ascii(record: object) -> bytes:
    import json

    return json.dumps(record, separators=(",", ":"), allow_nan=False, default=msgspec.to_builtins).encode()


def recovery_fields(torn: bytes) -> bytes:
    """The members of the record that vouches for the torn lines just before it."""
    from hashlib import sha256

    digest = sha256(torn).hexdigest().encode()
    return b',"event":"recovery","torn":{"bytes":%d,"sha256":"%b"}' % (len(torn), digest)


def is_recovery(line: bytes) -> bool:
    return fields_of(line).startswith(b',"event":"recovery","torn":')


def fields_of(line: bytes) -> bytes:
    """What was given to `seal` as the fields of this authentic line."""
    return line.removesuffix(b"\n")[line.index(b'Z"') + 2 : -_FOOT_BYTES]


def parse(line: bytes) -> Link | None:
    """The link that a line claims, if it has the shape of a whole record. Its newline is optional."""
    end = len(line) - line.endswith(b"\n")
    head, foot = _HEAD.match(line), _FOOT.fullmatch(line, max(end - _FOOT_BYTES, 0), end)
    return Link(int(head[1]), foot[1], foot[2]) if head and foot else None


def claimed_seq(line: bytes) -> int | None:
    """The number at the start of a line, however damaged the rest."""
    return int(head[1]) if (head := _HEAD.match(line)) else None


def is_torn(line: bytes) -> bool:
    """Whether a crash can have left this line. A whole record never counts, so an edit cannot pose as one."""
    return (line.endswith(TORN) or not line.endswith(b"\n")) and not parse(line.removesuffix(TORN))


def refuse_newer(line: bytes, where: str) -> None:
    if (found := _VERSION.match(line)) and int(found[1]) > VERSION:
        raise AuditError(
            f"{where} has a record of audit format {int(found[1])}, and this fumehood knows format "
            f"{VERSION}. Upgrade fumehood; if no newer one has run here, the record was edited."
        )
