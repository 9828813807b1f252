"""Whether one `deny` pattern matches all that another does, in any workspace. It does no I/O."""

import os
from fnmatch import fnmatchcase
from functools import cache

from fumehood.policy.overlap import fits
from fumehood.policy.paths import composed


def is_relative(entry: str) -> bool:
    return not os.path.expanduser(entry).startswith("/")


def covered(entry: str, patterns: tuple[str, ...]) -> bool:
    alike = (pattern for pattern in patterns if is_relative(pattern) == is_relative(entry))
    return any(_covers(_parts(pattern), _parts(entry)) for pattern in alike)


def _parts(entry: str) -> tuple[str, ...]:
    path = os.path.normpath(composed(os.path.expanduser(entry)))
    return tuple(name for name in path.split("/") if name not in ("", "."))


@cache
def _covers(outer: tuple[str, ...], inner: tuple[str, ...]) -> bool:
    if inner[:1] == ("..",):
        return outer[:1] == ("..",) and _covers(outer[1:], inner[1:])
    if not outer:
        return True
    if outer[0] == "**":
        return _covers(outer[1:], inner) or (bool(inner) and _covers(outer, inner[1:]))
    return bool(inner) and _covers_name(outer[0], inner[0]) and _covers(outer[1:], inner[1:])


def _covers_name(outer: str, inner: str) -> bool:
    if inner == "**":
        return False
    if outer in (inner, "*"):
        return True
    if not {*"*?["} & {*inner}:
        return fnmatchcase(inner, outer.replace("[^", "[!"))
    return "[" not in outer + inner and "?" not in outer and fits(outer, inner)
