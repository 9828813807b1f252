"""From a plan to what Landlock grants, and to the user that the workload runs as. Landlock can only grant."""

import os
from collections.abc import Iterator
from functools import cache

from fumehood.backends.landlock.tools import settings
from fumehood.backends.local.system import Impossible, System
from fumehood.backends.plan import Plan
from fumehood.hostpaths import NEVER_IMPLIED, parents, within
from fumehood.linux import access

Rule = tuple[str, int]

_FACTS = """/proc/cpuinfo /proc/filesystems /proc/loadavg /proc/meminfo /proc/stat /proc/uptime /proc/version
    /proc/sys/vm /sys/devices/system/cpu /sys/kernel/mm"""
"""Of the machine, and of no process."""


def rules(system: System, plan: Plan, user: int | None) -> list[Rule]:
    """A rule for a folder has a path that ends in a slash."""
    wanted = {path: access.READ for path, (kind, _) in system.items.items() if kind == "system"}
    wanted |= dict.fromkeys([*_FACTS.split(), *settings()], access.READ)
    devices = ["/dev/ptmx", *(path for path, (kind, _) in system.items.items() if kind == "device")]
    wanted |= dict.fromkeys(devices, access.READ_AND_WRITE_FILES)
    wanted = {os.path.realpath(path): rights for path, rights in wanted.items() if os.path.exists(path)}
    wanted |= {path: access.READ for path, writable in plan.grants if not writable}
    hidden = {*plan.hidden}
    carved = {folder for path in (*hidden, scratch_base()) for folder in parents(path)}
    found = [(part, rights) for path, rights in wanted.items() for part in _around(path, hidden, carved)]
    found += [(path, access.ALL) for path in writable_folders(plan)]
    return [
        (path.rstrip("/") + "/" * os.path.isdir(path), rights)
        for path, rights in found
        if _reaches(user, path)
    ]


def writable_folders(plan: Plan) -> list[str]:
    return [path for path, writable in plan.grants if writable]


@cache
def scratch_base() -> str:
    """Where every sandbox's private folder lies. Not /tmp if we can help it, so that /tmp can be granted."""
    return os.path.realpath("/var/tmp" if os.access("/var/tmp", os.W_OK | os.X_OK) else "/tmp")


def check(plan: Plan) -> None:
    for path, writable in plan.grants:
        if path == scratch_base() or (writable and within(scratch_base(), path)):
            raise Impossible(
                f"{path} cannot be granted on the landlock back end, where {scratch_base()} holds each "
                "sandbox's private files. Grant a folder within it."
            )
        if (
            within(path, "/proc")
            or within(path, "/dev")
            or (writable and (path == "/" or within(path, "/sys")))
        ):
            raise Impossible(
                f"{path} cannot be granted on the landlock back end: it controls or shows the host"
            )


def _around(path: str, hidden: set[str], carved: set[str]) -> Iterator[str]:
    """A read-only folder with something hidden in it is granted as its other parts, and cannot be listed."""
    if not hidden.isdisjoint((path, *parents(path))):
        return
    if path not in carved:
        yield path
        return
    try:
        children = [os.path.join(path, name) for name in os.listdir(path)]
    except OSError:
        return
    for child in children:
        if child not in (*NEVER_IMPLIED, "/var/tmp", scratch_base()) and not os.path.islink(child):
            yield from _around(child, hidden, carved)


def identity(system: System, plan: Plan, stand_in: int | None) -> tuple[int, int] | None:
    """Who root's workload runs as: the owner of its writable folders, or else a stand-in. None for no change.

    With no mounts to map an owner, nobody else can work in root's folders, or reach what lies beneath them.
    """
    if stand_in is None:
        return None
    owners = {_owner(path) for path in writable_folders(plan)} or {(stand_in, stand_in)}
    (user, group), *others = owners
    needed = [*system.installation, *(path for path, _ in plan.grants)]
    if others or not user or not all(_reaches(user, path) for path in needed):
        return None
    return user, group or stand_in


def _owner(path: str) -> tuple[int, int]:
    try:
        return (found := os.stat(path)).st_uid, found.st_gid
    except OSError:
        return 0, 0  # We are about to make it.


def _reaches(user: int | None, path: str) -> bool:
    """None is ourselves."""
    return user is None or all(f.st_uid == user or f.st_mode & 0o001 for f in map(os.stat, parents(path)))
