"""The built-in rules for commands that destroy what is hard to get back."""

from collections.abc import Iterator
from typing import NamedTuple

from fumehood.gate.commands.model import Part


class Danger(NamedTuple):
    name: str
    why: str


def dangers(part: Part) -> Iterator[Danger]:
    if part.hazard == "download":
        yield Danger("run-download", "it runs code straight from the network")
    elif part.kind == "unknown":
        yield Danger("unreadable", "what it runs cannot be read")
    elif part.argv[0].name == "rm" and any(w.text[:1] == "-" and "r" in w.text.lower() for w in part.argv):
        yield Danger("delete-tree", "it deletes whole folders")
