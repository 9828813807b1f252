"""Is a path within a scope's folders?

Only a real path passes: absolute, with no link and no `..`. That means one file to every program, wherever it
runs. A tool that the gate runs has its paths `settled` into that form first.
"""

import os
from pathlib import PurePath

from fumehood.policy.spelling import quoted
from fumehood.state import state_path

_LONGEST = 4096


class Barred(ValueError):
    """No scope and no grant allows this path."""


def settled(path: str) -> str:
    try:
        return _real(path)
    except Barred:
        return path


def check(path: str, folders: tuple[str, ...], key: str) -> None:
    real = _real(path)
    # In lower case, since some file systems ignore it.
    place, state = PurePath(real.lower()), PurePath(os.path.realpath(state_path()).lower())
    if place.is_relative_to(state) or state.is_relative_to(place):
        raise Barred(f"{path!r:.200} is in fumehood's state folder, or holds it, so no scope can allow it")
    is_real = PurePath(path) == PurePath(real)
    if not any(map(PurePath(real).is_relative_to, folders)):
        where = ", ".join(folders) or "the scope, which is empty"
        reason = f"{real!r:.200} is outside {where:.300}; to allow it, add {quoted(real):.300} to {key}"
        raise ValueError(reason) if is_real else Barred(f"{reason}, and give it by that name")
    if not is_real:
        raise Barred(f'{path!r:.200} is relative, or goes through "~", ".." or a link; give it as {real!r}')


def _real(path: str) -> str:
    """The end of it need not exist. Unless strict, `realpath` passes over links that it fails to read."""
    if not 0 < len(path) < _LONGEST or "\0" in path:
        raise Barred(f"{path!r:.200} is not a path: it is empty, too long or holds a NUL")
    known = PurePath(os.path.expanduser(path) if path.partition("/")[0] == "~" else path)
    try:
        found, names = _existing(known)
        if ".." in names:
            raise Barred(f'{path!r:.200} has ".." after a folder that does not exist')
        return os.path.join(os.path.realpath(found, strict=True), *names)
    except FileNotFoundError:
        raise Barred(f"{path!r:.200} goes through a link that leads nowhere") from None
    except (OSError, UnicodeError, RecursionError) as error:
        cause = getattr(error, "strerror", "no file can have that name")
        raise Barred(f"{path!r:.200} cannot be followed: {cause}") from None


def _existing(path: PurePath) -> tuple[str, tuple[str, ...]]:
    """The longest start of it that is there, if only as a link, and the names that follow."""
    found = path.anchor or "."
    names = path.parts[bool(path.anchor) :]
    for index, name in enumerate(names):
        try:
            os.lstat(step := os.path.join(found, name))
        except FileNotFoundError:
            return found, names[index:]
        found = step
    return found, ()
