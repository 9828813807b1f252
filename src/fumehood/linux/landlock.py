"""Landlock: a process gives up every file access but those that its rules grant."""

import os
import struct

from fumehood.linux.access import ALL, EXECUTE, READ_AND_WRITE_FILES, TRUNCATE
from fumehood.linux.calls import syscall

_FOR_FILES = EXECUTE | READ_AND_WRITE_FILES
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_RULE_PATH_BENEATH = 1


def abi() -> int:
    """The kernel's Landlock version, or 0 where it has none."""
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def restrict(rules: list[tuple[str, int]], version: int) -> None:
    """The path of a folder ends in a slash."""
    handled = ALL if version >= 3 else ALL & ~TRUNCATE
    settings = struct.pack("QQQ", handled, 0, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = syscall("landlock_create_ruleset", settings, len(settings), 0)
    for path, access in rules:
        fd = os.open(path, os.O_PATH)
        access &= handled if path.endswith("/") else handled & _FOR_FILES
        syscall(
            "landlock_add_rule", ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", access, fd), 0, path=path
        )
        os.close(fd)
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
