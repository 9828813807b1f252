"""Every key of a policy: how it is read, how it merges, and when it counts as stated.

A document is checked into `Settings`, a flat mapping from dotted key to value. A new section needs its
struct, its rows in `KEYS`, a field of `Policy` and a rule in `narrowing`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fumehood.policy import values
from fumehood.policy.mistakes import Mistake, closest, shown, suggestion
from fumehood.policy.sections import FrozenTable

Settings = dict[str, Any]


def accumulate(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(old + new))


class Key(NamedTuple):
    read: Callable[[object], Any]
    restricts: Callable[[Any], bool] = lambda value: False
    merge: Callable[[Any, Any], Any] = lambda old, new: new


KEYS = {
    "extends": Key(values.parent),
    "accept_unenforced": Key(values.list_of(values.waiver)),
    "files.read": Key(values.list_of(values.grant)),
    "files.write": Key(values.list_of(values.grant)),
    "files.deny": Key(values.list_of(values.denial), restricts=bool, merge=accumulate),
    "files.workspace": Key(values.access, restricts=lambda access: access == "read"),
    "files.exec_tmp": Key(values.boolean, restricts=lambda allowed: not allowed),
    "files.toolchains": Key(values.boolean, restricts=lambda shown: not shown),
    "files.cache": Key(values.list_of(values.cache)),
    "files.protect": Key(values.boolean, restricts=bool),
    "files.unprotect": Key(values.list_of(values.denial)),
    "env.pass": Key(values.list_of(values.passed_name)),
    "env.set": Key(values.variables, merge=lambda old, new: FrozenTable({**old, **new})),
    "limits.time": Key(values.duration, restricts=bool),
    "limits.cpu_time": Key(values.duration, restricts=bool),
    "limits.lifetime": Key(values.duration, restricts=bool),
    "limits.memory": Key(values.memory, restricts=bool),
    "limits.disk": Key(values.size, restricts=bool),
    "limits.file_size": Key(values.size, restricts=bool),
    "limits.output": Key(values.size, restricts=bool),
    "limits.cpus": Key(values.cpus, restricts=bool),
    "limits.processes": Key(values.processes, restricts=bool),
    "limits.hard": Key(values.boolean, restricts=bool),
}

_SECTIONS = tuple(dict.fromkeys(key.partition(".")[0] for key in KEYS if "." in key))
_UNSUPPORTED = ("network", "secrets", "commands", "code", "tools", "approvals", "filters")

# What other tools call the same thing, where the spelling gives no clue.
_SYNONYMS = {
    "timeout": "limits.time",
    "ram": "limits.memory",
    "mem": "limits.memory",
    "pids": "limits.processes",
    "preset": "extends",
    "environment": "env",
    "filesystem": "files",
    "resources": "limits",
}


def check(document: object) -> Settings:
    """The settings that one document makes, apart from whatever it extends."""
    settings = {}
    for key, value in _entries(document, ()):
        dotted = ".".join(key)
        try:
            settings[dotted] = KEYS[dotted].read(value)
        except Mistake as mistake:
            raise Mistake(mistake.problem, key + mistake.key) from None
    return settings


def _entries(table: object, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if table is None and place:  # A YAML heading with nothing under it.
        return
    if not isinstance(table, Mapping):
        raise Mistake(f"expected a table of keys and values, not {shown(table)}", place)
    for name, value in table.items():
        key = (*place, str(name))
        if not place and name in _SECTIONS:
            yield from _entries(value, key)
        elif not place and name in _UNSUPPORTED:
            raise Mistake("this version of fumehood does not support the section; remove it", key)
        elif ".".join(key) in KEYS and "." not in key[-1]:
            yield key, value
        else:
            raise Mistake(f"unknown key; {_fix(key[-1], ''.join(place))}", key)


def _fix(name: str, section: str) -> str:
    homes = {leaf: home for home, _, leaf in (key.rpartition(".") for key in (*KEYS, *_SECTIONS))}
    leaf = name.rpartition(".")[2]
    leaf = _SYNONYMS.get(leaf.lower(), leaf).rpartition(".")[2]
    neighbours = [other for other, home in homes.items() if home == section]
    meant = leaf if leaf in homes else closest(leaf, neighbours) or closest(leaf, homes)
    if meant is None:
        hint = '; a variable goes in set, like set = { TZ = "UTC" }' if section == "env" else ""
        return suggestion(name, neighbours) + hint
    if homes[meant] == section:
        return f'did you mean "{meant}"?'
    if homes[meant]:
        return f'"{meant}" belongs under [{homes[meant]}]'
    return f'"{meant}" belongs at the top level, which in TOML is above the first [section]'
