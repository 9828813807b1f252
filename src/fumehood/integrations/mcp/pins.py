"""What each wrapped tool said about itself when it was first seen, and the changes that wait for the user.

In the state folder, `mcp/SERVER/TOOL.pin` holds a definition and `TOOL.new` the latest that differed. A
change is accepted by a digest of its text, so a server cannot show one text and have another accepted.
"""

import difflib
import hashlib
import json
import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fumehood.state import make_private, state_path


class Change(NamedTuple):
    pin: Path
    text: str

    @property
    def id(self) -> str:
        return _digest(self.pin.parent.name, self.pin.name, self.text)

    @property
    def tool(self) -> str:
        return self.pin.stem

    @property
    def server(self) -> str:
        return _read(self.pin.with_name("command"))

    def difference(self) -> list[str]:
        old, new = _read(self.pin).split("\n"), self.text.split("\n")
        return list(difflib.unified_diff(old, new, "pinned", "now", lineterm=""))

    def accept(self) -> None:
        _write(self.pin, self.text)
        self.pin.with_suffix(".new").unlink(missing_ok=True)


class Pins:
    """A server is known by its command line."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command, self._folder = command, _root() / _digest(*command)

    def compare(self, tool: str, definition: object) -> Change | None:
        """Pins it, if nothing is pinned yet. `tool` must be a name that a policy could declare."""
        text = json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False)
        pin, new = self._folder / f"{tool}.pin", self._folder / f"{tool}.new"
        if not pin.exists():
            for folder in (state_path(), _root(), self._folder):
                make_private(os.fspath(folder))
            with suppress(FileExistsError):
                _write(pin, text, replace=False)
        if _read(pin) == text:
            return None
        if not new.exists() or _read(new) != text:
            from fumehood import scan

            _write(self._folder / "command", scan.redact(shlex.join(self._command)))
            _write(new, text)
        return Change(pin, text)


def changes() -> Iterator[Change]:
    for new in sorted(_root().glob("*/*.new")):
        if (pin := new.with_suffix(".pin")).exists():
            yield Change(pin, _read(new))


def _root() -> Path:
    return Path(state_path(), "mcp")


def _digest(*parts: str) -> str:
    """Long enough that a server cannot make two texts with the same one."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:40]


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")


def _write(path: Path, text: str, *, replace: bool = True) -> None:
    """Whole or not at all, since several guards may run the same server."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="replace"))
        (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
