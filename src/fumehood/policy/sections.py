"""The sections of a policy, once read: frozen, hashable, and in plain units.

Presets are shared by every sandbox of a process, so nothing here can be changed in place.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal, NoReturn, TypeVar

from msgspec import Struct, field

V = TypeVar("V")

Ports = tuple[tuple[int, int], ...]
"""Spans of ports, in order, each with its first and its last."""
WEB_PORTS: Ports = ((80, 80), (443, 443))
EVERY_PORT: Ports = ((1, 65535),)


class FrozenTable(dict[str, V]):
    """A mapping that hashes and cannot change. It is a dict so that every encoder takes it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, V]]]:
        return FrozenTable, (dict(self),)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a policy cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class Files(Struct, frozen=True):
    """Entries are as written; `fumehood.policy.paths` gives them their meaning on a host."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    workspace: Literal["read", "write"] = "write"
    exec_tmp: bool = True
    toolchains: bool = True
    cache: tuple[str, ...] = ()
    protect: bool = True
    unprotect: tuple[str, ...] = ()


class Env(Struct, frozen=True):
    """The host's variables that enter, by name or `*` pattern, and the variables given a fixed value."""

    pass_: tuple[str, ...] = field(default=(), name="pass")
    set: Mapping[str, str] = field(default_factory=FrozenTable)


class Limits(Struct, frozen=True):
    """Times are in seconds and sizes in bytes. `None` is no limit."""

    time: float | None = None
    cpu_time: float | None = None
    lifetime: float | None = None
    memory: int | None = None
    disk: int | None = None
    file_size: int | None = None
    output: int | None = None
    cpus: float | None = None
    processes: int | None = None
    hard: bool = False


class Rate(Struct, frozen=True):
    """At most `count` requests in any window of `seconds`."""

    count: int
    seconds: float


ISOLATIONS = ("process", "user-space-kernel", "vm")
"""What can part a sandbox from the host, weakest first."""


class Rule(Struct, frozen=True):
    """`host` is `*`, `*.name`, a name, an address or a CIDR, normalised. No methods, or no paths, is any."""

    host: str
    ports: Ports = WEB_PORTS
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    rate: Rate | None = None
    bytes: int | None = None

    @staticmethod
    def parse(entry: str | Mapping[str, object]) -> "Rule":
        """Read one entry of `network.allow`."""
        from fumehood.policy.network import allow_rule

        return allow_rule(entry)

    def has_port(self, port: int) -> bool:
        return any(low <= port <= high for low, high in self.ports)

    def __str__(self) -> str:
        from fumehood.policy.network import spelled

        return spelled(self)


class Network(Struct, frozen=True):
    """`hosts` pins names to addresses. `publish` holds pairs of the host's port and the sandbox's."""

    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    hosts: Mapping[str, str] = field(default_factory=FrozenTable)
    ca_file: str | None = None
    registries: tuple[str, ...] = ()
    require_tls: bool = False
    bytes: int | None = None
    publish: tuple[tuple[int, int], ...] = ()
    ask_unlisted: bool = False


class Secret(Struct, frozen=True):
    """Where a value is kept, as "kind:place"; who may receive it; and the seconds until it is read again."""

    source: str
    hosts: tuple[Rule, ...]
    ttl: float | None = None


def passes(env: Env, name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in env.pass_)
