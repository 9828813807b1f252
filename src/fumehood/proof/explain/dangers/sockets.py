"""Sockets in the grants that command the host. They are found by `stat`, and never connected to."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from fumehood.proof.explain.places import inside
from fumehood.proof.explain.situation import Situation

_MOST_ENTRIES = 50_000
"""Of each grant, nearest its top first."""
_ENGINES = "docker|podman|containerd|cri-?o|buildkit|lxd|incus|libvirt"
_SESSIONS = "ssh|gpg-agent|dbus|systemd|tmux|keyring"
# By a part of the socket's own name, or by the whole name of its folder.
_ENGINE = re.compile(rf"({_ENGINES})[^/]*$|/\.?({_ENGINES})(d|-desktop)?/[^/]+$")
_SESSION = re.compile(rf"({_SESSIONS})[^/]*$|/\.?({_SESSIONS})(-\d+)?/[^/]+$|/(bus|agent\.[^/]+)$")
_ENGINE_VARIABLES = ("DOCKER_HOST", "CONTAINER_HOST", "CONTAINERD_ADDRESS", "CONTAINER_RUNTIME_ENDPOINT")
_SESSION_VARIABLES = ("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS")
_USUAL = """/run/docker.sock /run/podman/podman.sock /run/containerd/containerd.sock /run/crio/crio.sock
    /run/dbus/system_bus_socket /run/user/{uid}/docker.sock /run/user/{uid}/podman/podman.sock
    /run/user/{uid}/bus ~/.docker/run/docker.sock ~/.docker/desktop/docker.sock"""


def of_engines(situation: Situation) -> list[str]:
    return _sockets(situation, _ENGINE, _ENGINE_VARIABLES)


def of_sessions(situation: Situation) -> list[str]:
    return _sockets(situation, _SESSION, _SESSION_VARIABLES)


def _sockets(situation: Situation, kind: re.Pattern[str], variables: tuple[str, ...]) -> list[str]:
    values = (re.search(r"/[^,;]*", os.environ.get(name, "").removeprefix("unix://")) for name in variables)
    named = [os.path.realpath(value[0]) for value in values if value]
    candidates = [*named, *filter(kind.search, _found(situation))]
    return sorted(path for path in candidates if situation.is_granted(path) and _is_socket(path))


@lru_cache(maxsize=1)
def _found(situation: Situation) -> list[str]:
    grants = [grant.path for grant in situation.plan.grants]
    usual = map(os.path.expanduser, _USUAL.format(uid=os.getuid()).split())
    walked = (path for grant in grants for path in _special_files(situation, grant))
    return [*grants, *(path for path in usual if inside(path, grants)), *walked]


def _special_files(situation: Situation, top: str) -> Iterator[str]:
    folders, seen = deque([top]), 0
    while folders and seen < _MOST_ENTRIES:
        if not situation.is_granted(folder := folders.popleft()):
            continue
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                seen += 1
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not entry.is_symlink() and not entry.is_file():
                    yield entry.path


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.lstat(path).st_mode)
    except OSError:
        return False
