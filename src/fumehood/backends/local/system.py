"""What every sandbox sees of the host: the system's programs, a few settings, and this Python."""

from __future__ import annotations

import os
import site
import sys

from fumehood import hostpaths
from fumehood.backends.toolchains.layouts import CONDA
from fumehood.backends.toolchains.survey import is_lib_alias, is_really_there
from fumehood.hostpaths import trace, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Items = dict[str, tuple[str, Any]]

HOME = "/home/user"
PACKAGE = os.path.dirname(hostpaths.__file__)

_NOT_ROOT = 1000
_PROGRAMS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"]
_SETTINGS = """alternatives crypto-policies fonts ld.so.cache localtime manpath.config mime.types
    os-release pki/ca-trust pki/tls/certs protocols services ssl/certs ssl/openssl.cnf terminfo"""
_DEVICES = ["null", "zero", "full", "random", "urandom", "tty"]
_PARTS_OF_A_PYTHON = "bin include lib lib64 pyvenv.cfg"
_TEXTS = {
    "passwd": "user:x:{uid}:{gid}::{home}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "user:x:{gid}:\nnogroup:x:65534:\n",
    "hostname": "fumehood\n",
    "hosts": "127.0.0.1 localhost fumehood\n::1 localhost\n",
}
_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
    "/etc/mtab": "/proc/self/mounts",
}


class Impossible(Exception):
    """The plan asks for a view of the host that would break a promise."""


class System:
    def __init__(self, toolchains: tuple[str, ...]) -> None:
        user_site = site.USER_SITE if site.ENABLE_USER_SITE else None
        self.sites = [user_site] if user_site and os.path.isdir(user_site) else []
        # The caller's own, which git's index and other caches hold. Many programs refuse to run as 0.
        self.ids = uid, gid = os.geteuid() or _NOT_ROOT, os.getegid() or _NOT_ROOT
        self.items: Items = {
            f"/etc/{name}": ("file", (0o644, text.format(uid=uid, gid=gid, home=HOME).encode()))
            for name, text in _TEXTS.items()
        }
        self.items |= {path: ("link", target) for path, target in _LINKS.items()}
        for name in _SETTINGS.split():
            if os.path.exists(path := f"/etc/{name}"):
                self.items[path] = ("system", os.path.isdir(path))
        for name in _DEVICES:
            if os.path.exists(path := f"/dev/{name}"):
                self.items[path] = ("device", False)
        prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
        own = [prefix for prefix in prefixes if prefix not in ("/", "/usr", "/usr/local")]
        for path in _PROGRAMS:
            self._show(path)
        for path in toolchains:
            self._show_as_surveyed(path)
        # Parts of each prefix, because a virtual environment's own folder may be a project with secrets.
        python = [path for prefix in own for path in _parts(prefix)]
        python += [
            os.path.normpath(sys.executable),
            os.path.dirname(os.__file__),
            *site.getsitepackages(),
            *self.sites,
            PACKAGE,
        ]
        self.installation = [path for named in python for path in self._show(named)]
        # On the path of an editable install, where a new sitecustomize.py would run at fumehood's next start.
        self.source = os.path.realpath(os.path.dirname(PACKAGE))

    def _show(self, named: str) -> list[str]:
        if not os.path.exists(named):
            return []
        real, links = trace(named)
        self.items[real] = ("system", os.path.isdir(real))
        self.items |= link_items(links, named)
        return [real, *links]

    def _show_as_surveyed(self, named: str) -> None:
        """A link is copied and never followed, so one that was planted since the survey shows nothing."""
        if os.path.exists(named):
            real, links = trace(named)
            if not links:
                self.items[real] = ("system", os.path.isdir(real))
            self.items |= {path: item for path, item in link_items(links, named).items() if path != HOME}

    def library_path(self) -> str:
        """Some builds of Python find their own library through this variable. Nothing else of it is kept."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        return ":".join(folder for folder in folders if any(within(folder, p) for p in self.installation))


def _parts(prefix: str) -> list[str]:
    """Not those that are links: a workload can make a part that its workspace's environment lacks."""
    parts = CONDA if os.path.isdir(f"{prefix}/conda-meta") else _PARTS_OF_A_PYTHON
    return [
        f"{prefix}/{part}"
        for part in parts.split()
        if is_really_there(prefix, part) or (part == "lib64" and is_lib_alias(prefix))
    ]


def link_items(links: dict[str, str], named: str) -> Items:
    """Where /home is a link, it must still be a folder inside, so the link moves one level down."""
    items: Items = {link: ("link", target) for link, target in links.items() if link != "/home"}
    if "/home" in links and named.startswith("/home/"):
        person = "/".join(named.split("/")[:3])
        items[person] = ("link", os.path.realpath(person))
    return items
