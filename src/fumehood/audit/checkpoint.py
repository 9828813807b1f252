"""A checkpoint names one record and its MAC: `fumehood-audit-1:SEQ:MAC`.

A chain cannot show that its own end is missing. A checkpoint kept out of the attacker's reach can, and since
each MAC covers the one before, it pins every earlier record too. It reveals nothing about the key.
"""

import os
import re
from typing import NamedTuple

from fumehood.audit import chain, keyfile, segments
from fumehood.errors import AuditError

_PREFIX = "fumehood-audit-"
_TOKEN = re.compile(rf"{_PREFIX}1:([1-9][0-9]{{0,15}}):([0-9a-f]{{32}})(?![0-9a-z])")
_FILE_BYTES = 16 * 1024 * 1024


class Checkpoint(NamedTuple):
    seq: int
    mac: bytes

    def __str__(self) -> str:
        return f"{_PREFIX}1:{self.seq}:{self.mac.decode()}"


def take_checkpoint(state: str) -> Checkpoint:
    """The newest authentic record's."""
    folder = segments.log_folder(state)
    paths = segments.list_segments(folder)
    if any(map(os.path.getsize, paths)):
        key = keyfile.read_key(state)
        for line in segments.history(paths):
            if (link := chain.parse(line)) and key.made(line, link):
                return Checkpoint(link.seq, link.mac)
            chain.refuse_newer(line, folder)
    raise AuditError(f"{folder} holds no intact record to make a checkpoint of")


def read_checkpoints(token_or_file: str) -> list[Checkpoint]:
    """The token itself, or every token in the file of that name."""
    text = token_or_file
    if not text.strip().startswith(_PREFIX) or os.path.exists(text):
        text = _read(token_or_file)
    found = [Checkpoint(int(seq), mac.encode()) for seq, mac in _TOKEN.findall(text)]
    if not found or len(found) != text.count(_PREFIX):  # Skipping a damaged token would weaken the check.
        raise AuditError(
            f"{token_or_file!r} lacks a checkpoint or has a damaged one. "
            f"`fumehood audit checkpoint` prints them as {_PREFIX}1:NUMBER:<32 hex digits>."
        )
    return found


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except OSError as error:
        raise AuditError(f"{path!r} is neither a checkpoint nor a readable file: {error.strerror}") from error
    if len(data) > _FILE_BYTES:
        raise AuditError(f"{path!r} is too large to be a file of checkpoints")
    return data.replace(b"\0", b"").decode("latin-1")  # Tokens are ASCII, so this reads UTF-16 and -32 too.
