"""The sections of a policy, once read: frozen, hashable, and in plain units.

Presets are shared by every sandbox of a process, so nothing here can be changed in place.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal, NoReturn

from msgspec import Struct, field


class FrozenTable(dict[str, str]):
    """A mapping that hashes and cannot change. It is a dict so that every encoder takes it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, str]]]:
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


def passes(env: Env, name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in env.pass_)
