"""`network.registries`: read-only access to the indexes that the user's own tools use, and to their files.

The indexes come from the machine's settings, never from the workspace. Their credentials stay outside, and
are added on the way. File hosts are learned from an index's replies, before the client can act on them.
"""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from fumehood.egress.registries import defaults, npm, pip
from fumehood.egress.registries.index import Index, locate
from fumehood.egress.registries.learning import Learner
from fumehood.egress.registries.links import HtmlLinks, JsonLinks
from fumehood.egress.registries.machine import Machine
from fumehood.egress.rules import Judge, Target
from fumehood.errors import Unsupported
from fumehood.policy import Rule

Headers = list[tuple[bytes, bytes]]

FINDERS = {"pip": pip.find, "npm": npm.find}

# Many indexes build their links from X-Forwarded-Host and its kin, which would let a workload choose them.
_PASSED = re.compile(
    rb"host|accept(-encoding)?|authorization|user-agent|range|if-[a-z-]+|cache-control|pragma|connection"
    rb"|content-length|transfer-encoding"
)


class Registries:
    """One for each sandbox. `hostile` holds the folders that a workload can write or a clone can fill."""

    def __init__(self, names: Iterable[str], judge: Judge, hostile: Iterable[str] = ()) -> None:
        machine = Machine(hostile)
        setups = [FINDERS[name](machine) for name in dict.fromkeys(names)]
        self._judge = judge
        hosts = {_inside(index).target.host: index.target.host for setup in setups for index in setup.indexes}
        self.aliases = {alias: host for alias, host in hosts.items() if alias != host}
        """A made-up name for each loopback index, and the host that it stands for."""
        self._indexes = [_inside(index) for setup in setups for index in setup.indexes]
        self._learner = Learner(self._indexes, self._allow)
        self.certificates = list(dict.fromkeys(path for setup in setups for path in setup.certificates))
        self.variables: dict[str, str] = {}
        for setup in setups:
            self.variables |= setup.switches
            for name, listed in setup.pointers.items():
                if listed:
                    self.variables[name] = " ".join(dict.fromkeys(_inside(i).url for i in listed))
        if plain := [i.authority for i in self._indexes if (i.tool, i.scheme) == ("pip", "http")]:
            self.variables["PIP_TRUSTED_HOST"] = " ".join(dict.fromkeys(plain))  # pip skips them otherwise.
        self.targets = frozenset(index.target for index in self._indexes)
        # The user or the tool chose these, so their addresses may be private, as behind a caching mirror.
        for target in (*self.targets, *(host for setup in setups for host in setup.file_hosts)):
            self._allow(target)
            judge.vouch(target)

    def authorise(
        self, target: Target, path: str, headers: Headers, method: bytes = b"GET", tls: bool = True
    ) -> Headers:
        """The headers to send on. `tls` says whether they will travel over verified TLS."""
        if method not in (b"GET", b"HEAD") or not (owner := self._owner(target, path)):
            return headers
        passed = [(name, value) for name, value in headers if _PASSED.fullmatch(name.lower())]
        if not (owner.authorization and owner.target == target and (tls or owner.scheme == "http")):
            return passed
        others = [(name, value) for name, value in passed if name.lower() != b"authorization"]
        return [*others, (b"authorization", owner.authorization.encode())]

    def watch(self, target: Target, path: str, status: int, headers: Headers) -> HtmlLinks | JsonLinks | None:
        """Learn from a reply's head. What is returned must be fed the body before the client is."""
        named = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers}
        return self._learner.watch(target, path, status, named)

    @property
    def credentials(self) -> list[str]:
        """What `authorise` may add, to be scrubbed from replies."""
        return list({i.authorization.partition(" ")[2] for i in self._indexes if i.authorization})

    def _owner(self, target: Target, path: str) -> Index | None:
        """The nearest index that the address lies under, else the one that pointed to it."""
        above = [index for index in self._indexes if index.target == target and _beneath(path, index.root)]
        above.sort(key=lambda index: (path.startswith(index.path), len(index.root)), reverse=True)
        return above[0] if above else self._learner.giver(target, path)

    def _allow(self, target: Target) -> None:
        self._judge.extend([Rule(target.host, ((target.port, target.port),), ("GET", "HEAD"))])


def owners(hostile: Iterable[str]) -> set[tuple[Target, str]]:
    """Each server, and a registry that covers it. A tool that is told of no index asks its default one."""
    machine = Machine(hostile)
    usual = {"pip": (defaults.pip_default(machine) or [""])[0], "npm": defaults.npm_default(machine) or ""}
    found = {(place[0], name) for name, url in usual.items() if (place := locate(url))}
    for name, find in FINDERS.items():
        with suppress(Unsupported):
            setup = find(machine)
            found |= {(_inside(index).target, name) for index in setup.indexes}
            found |= {(target, name) for target in setup.file_hosts}
    return found


def _inside(index: Index) -> Index:
    """A sandbox has a loopback of its own, so the host's goes by another name there."""
    if not _is_loopback(host := index.target.host):
        return index
    alias = f"host-{re.sub(r'[.:]+', '-', host).strip('-')}.fumehood.internal"
    return replace(index, target=Target(alias, index.target.port))


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _beneath(path: str, folder: str) -> bool:
    """However the server reads it: some decode `%2f`, or take `\\` and `;` as separators."""
    return path.startswith(folder) and ".." not in re.split(
        r"[/\\;]", unquote(unquote(path.partition("?")[0]))
    )
