"""Where the chain goes on, judged from the last lines of the log, without I/O.

Usually the last line is a record, and the next one follows it. Otherwise:

- A fragment, left by a crash or a full disk, is ended with a mark, and a recovery record vouches for it. The
  repair can itself be cut short anywhere; the mark lets the next writer take it up again.
- A whole record that lacks only its newline gets one.
- Any other line is left as it is, for the verifier to flag. If it looks like the record that was due, the
  chain goes on from it, so that its number is not given out twice and deleting it later leaves a gap.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fumehood.audit import chain
from fumehood.audit.chain import Key, Link


class Tail(NamedTuple):
    last: Link
    ending: bytes  # What the last line lacks.
    torn: bytes  # The lines, once ended, that a recovery record must vouch for.


def find_tail(newest_first: Iterable[bytes], key: Key, where: str) -> Tail | None:
    """None if there are records and the key made none of them."""
    ending = torn = b""
    last, doubtful, damaged = chain.ORIGIN, None, 0
    for index, line in enumerate(newest_first):
        link = chain.parse(line)
        fragment = not link and chain.is_torn(line)
        if index == 0 and not line.endswith(b"\n"):
            ending = chain.TORN if fragment else b"\n"
            line += ending
        if link and key.made(line, link):
            last = link
            break
        chain.refuse_newer(line, where)
        if fragment and not damaged:
            torn = line + torn
        else:
            damaged += 1
            doubtful = doubtful or link
    if doubtful and last is chain.ORIGIN:
        return None
    if doubtful and last.seq < doubtful.seq <= last.seq + damaged:
        last = doubtful
    return Tail(last, ending, torn)
